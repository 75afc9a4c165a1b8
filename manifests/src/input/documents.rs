//! Reads a file's documents one by one, so that each is judged by its own text.

use super::node::Node;
use super::{Flaw, Position, text, yaml};
use crate::Severity;

pub(super) struct Documents {
    pub(super) nodes: Vec<Node>,
    pub(super) flaws: Vec<Flaw>,
    is_ours: fn(&str) -> bool,
    aliased_bytes: usize,
}

impl Documents {
    pub(super) fn new(is_ours: fn(&str) -> bool) -> Documents {
        Documents {
            nodes: Vec::new(),
            flaws: Vec::new(),
            is_ours,
            aliased_bytes: 0,
        }
    }

    /// Like kubectl, it cuts at the markers before it parses.
    pub(super) fn read_all(&mut self, text: &str) {
        let (mut document, mut origin, mut has_begun) = (String::new(), Position::START, false);
        let mut end = |document: &mut String| {
            self.read(document, origin);
            origin = origin.after(document);
            document.clear();
        };
        for line in text.split_inclusive('\n') {
            if has_begun && is_marker(line, "---") {
                end(&mut document);
            }
            document.push_str(line);
            // Directives belong to the document after them.
            let content = line.trim_start();
            has_begun |= !content.is_empty() && !content.starts_with(['%', '#']);
            if is_marker(line, "...") {
                end(&mut document);
                has_begun = false;
            }
        }
        end(&mut document);
    }

    /// `origin` is where in the file this document begins.
    pub(super) fn read(&mut self, text: &str, origin: Position) {
        let aliased_before = self.aliased_bytes;
        let mut parsed = yaml::read(text, origin, aliased_before);
        self.aliased_bytes = parsed.aliased_bytes;
        if let Some(fatal) = parsed.fatal {
            let line = fatal.at.unwrap_or(origin).line;
            // Braces can be mere text, so they are to blame only if the fault goes with them.
            if let Some(template) = text::template(text, origin, line) {
                let masked = yaml::read(&text::without_actions(text), origin, aliased_before);
                self.aliased_bytes = self.aliased_bytes.max(masked.aliased_bytes);
                if masked.fatal.as_ref() != Some(&fatal) {
                    return self.flaws.push(template);
                }
            }
            parsed
                .flaws
                .extend(text::no_break_space(text, origin, line));
            match parsed.nodes.is_empty() {
                true => self.lose(text, fatal),
                false => parsed.flaws.push(fatal),
            }
        }
        self.nodes.extend(parsed.nodes);
        self.note(text, parsed.flaws);
    }

    /// Notes why nothing came of this text.
    pub(super) fn lose(&mut self, text: &str, mut flaw: Flaw) {
        if flaw.severity == Severity::Warning && !(self.is_ours)(text) {
            flaw.message += "; this document is passed over";
        }
        self.note(text, vec![flaw]);
    }

    fn note(&mut self, text: &str, mut flaws: Vec<Flaw>) {
        if !flaws.is_empty() && (self.is_ours)(text) {
            for flaw in &mut flaws {
                flaw.severity = Severity::Error;
            }
        }
        self.flaws.extend(flaws);
    }
}

fn is_marker(line: &str, marker: &str) -> bool {
    let rest = line.strip_prefix(marker);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n']))
}
