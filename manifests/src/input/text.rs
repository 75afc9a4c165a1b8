//! Bytes to text, and what is text but no manifest yet.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Flaw, Position};

pub(crate) const UNRENDERED: &str = "this is an unrendered template; render it first, as in: helm template CHART | tranche lint -f -";

/// A metric's query has braces too, but never these.
static HELM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\{\{[^{}]*\.(Values|Release|Chart)\b|\{\{-?\s*(include|template|tpl|toYaml)\s")
        .ok()
});

/// An action, or the opening of one that goes on below. The group matches if it starts its line.
static ACTION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?m)(^[ \t]*)?\{\{(?:.*?\}\})?").ok());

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

/// The action nearest to a line that could not be read: on it or above it, or else below.
pub(super) fn template(text: &str, origin: Position, broken_line: usize) -> Option<Flaw> {
    let nearest = outside_comments(text, origin, "{{")
        .min_by_key(|at| (at.line > broken_line, at.line.abs_diff(broken_line)))?;
    Some(Flaw::at(nearest, UNRENDERED))
}

/// Each action becomes a word of its length, or a comment where it starts a line.
pub(super) fn without_actions(text: &str) -> Cow<'_, str> {
    let mask = |found: &Captures| {
        let indent = found.get(1).map(|indent| format!("{}#", indent.as_str()));
        let mut masked = indent.unwrap_or_default();
        let length = found.get_match().as_str().chars().count();
        masked.extend(std::iter::repeat_n(
            'x',
            length.saturating_sub(masked.len()),
        ));
        masked
    };
    (ACTION.as_ref()).map_or(text.into(), |action| action.replace_all(text, mask))
}

/// What is pasted from a web page can have one, and the parser stumbles on that line or the next.
pub(super) fn no_break_space(text: &str, origin: Position, broken_line: usize) -> Option<Flaw> {
    let near = outside_comments(text, origin, "\u{a0}")
        .find(|at| (at.line..=at.line + 1).contains(&broken_line))?;
    let why = "this is a no-break space, which YAML does not take for a space";
    Some(Flaw::of_syntax(near, why))
}

/// Where `wanted` first occurs in each line.
fn outside_comments(text: &str, origin: Position, wanted: &str) -> impl Iterator<Item = Position> {
    let mut next = origin;
    text.split_inclusive('\n').filter_map(move |line| {
        let start = next;
        next = start.after(line);
        let (before, _) = line.split_once(wanted)?;
        (!before.contains('#')).then(|| start.after(before))
    })
}
