//! What is wrong with one object, by field. One mistake is reported once.

use std::sync::LazyLock;

use regex::Regex;

use crate::Severity;

/// More would help nobody, and each is compared with those before it.
const MOST: usize = 100;

/// The validators start each complaint with its field, and join them with semicolons.
static COMPLAINT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?:^|; )((?:spec|metadata)(?:[.\[][^ :]*)?): ").ok());

#[derive(Clone)]
pub(super) struct Fault {
    pub(super) severity: Severity,
    pub(super) field: String,
    pub(super) message: String,
}

#[derive(Clone, Default)]
pub(super) struct Faults {
    pub(super) all: Vec<Fault>,
    /// Fields that are misspelt or unusable. What follows from that is no news.
    explained: Vec<String>,
}

impl Faults {
    pub(super) fn has_errors(&self) -> bool {
        (self.all.iter()).any(|fault| fault.severity == Severity::Error)
    }

    pub(super) fn error(&mut self, field: &str, message: impl Into<String>) {
        self.add(Severity::Error, field, message.into());
    }

    pub(super) fn warn(&mut self, field: &str, message: impl Into<String>) {
        self.add(Severity::Warning, field, message.into());
    }

    /// An error that explains any later complaint about this field.
    pub(super) fn reject(&mut self, field: &str, message: impl Into<String>) {
        self.error(field, message);
        self.explain(field);
    }

    pub(super) fn explain(&mut self, field: &str) {
        if self.explained.len() < MOST {
            self.explained.push(field.to_owned());
        }
    }

    pub(super) fn is_explained(&self, field: &str) -> bool {
        let is_inside = |inner: &str, outer: &str| {
            let rest = inner.strip_prefix(outer);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        (self.explained.iter()).any(|known| is_inside(field, known) || is_inside(known, field))
    }

    /// Takes a validator's text apart. What names no field is about `otherwise`.
    pub(super) fn complain(&mut self, severity: Severity, text: &str, otherwise: &str) {
        let (mut field, mut start, mut complaints) = (otherwise, 0, Vec::new());
        for found in COMPLAINT.iter().flat_map(|regex| regex.captures_iter(text)) {
            let (Some(whole), Some(next)) = (found.get(0), found.get(1)) else {
                continue;
            };
            complaints.push((field, text.get(start..whole.start())));
            (field, start) = (next.as_str(), whole.end());
        }
        complaints.push((field, text.get(start..)));
        for (field, message) in complaints {
            if let Some(message) =
                message.filter(|text| !text.is_empty() && !self.is_explained(field))
            {
                self.add(severity, field, message.to_owned());
            }
        }
    }

    fn add(&mut self, severity: Severity, field: &str, message: String) {
        if self.all.len() < MOST || !self.has_errors() {
            let field = field.to_owned();
            self.all.push(Fault {
                severity,
                field,
                message,
            });
        }
    }
}

/// The path of a field inside another.
pub(super) fn within(parent: &str, key: &str) -> String {
    match parent {
        _ if key.is_empty() || key.contains(['.', '[', '/']) => format!("{parent}[{key}]"),
        "" => key.to_owned(),
        _ => format!("{parent}.{key}"),
    }
}
