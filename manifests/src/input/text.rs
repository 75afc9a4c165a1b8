//! Bytes to text, and what is text but no manifest yet.

use std::sync::LazyLock;

use regex::Regex;

use super::{Flaw, Position};

pub(crate) const UNRENDERED: &str = "this is an unrendered template; render it first, as in: helm template CHART | tranche lint -f -";

/// A metric's query has braces too, but never these.
static HELM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\{\{[^{}]*\.(Values|Release|Chart)\b|\{\{-?\s*(include|template|tpl|toYaml)\s")
        .ok()
});

/// As for kubectl, it is UTF-8 unless a BOM says otherwise, and a stray byte in a comment is no error.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Flaw> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined keep their BOMs.
    let text = text.replace("\n\u{feff}", "\n");
    let before_control = text.split_once(|c| c < ' ' && !matches!(c, '\t' | '\n' | '\r'));
    match before_control {
        None => Ok(text),
        Some((before, _)) => Err(Flaw::at(
            Position::START.after(before),
            "this is a control character, so the file is not text in UTF-8, or in UTF-16 with a BOM",
        )),
    }
}

pub(crate) fn is_helm(text: &str) -> bool {
    HELM.as_ref().is_some_and(|helm| helm.is_match(text))
}

/// The first action of a template, if one explains why that line could not be read.
pub(super) fn template(text: &str, broken_line: usize) -> Option<Flaw> {
    (1..).zip(text.lines()).find_map(|(line, content)| {
        let (before, _) = content.split_once("{{")?;
        let is_to_blame = !before.contains('#') && (line == broken_line || is_helm(content));
        is_to_blame.then(|| Flaw::at(Position { line, column: 1 }.after(before), UNRENDERED))
    })
}

/// What is pasted from a web page can have one, and the parser stumbles on that line or the next.
pub(super) fn no_break_space(text: &str, broken_line: usize) -> Option<Flaw> {
    let mut near = (1..=broken_line)
        .zip(text.lines())
        .skip(broken_line.saturating_sub(2));
    near.find_map(|(line, content)| {
        let (before, _) = content.split_once('\u{a0}')?;
        let why = "this is a no-break space, which YAML does not take for a space";
        (!before.contains('#')).then(|| Flaw::at(Position { line, column: 1 }.after(before), why))
    })
}
