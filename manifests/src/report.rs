//! What was found, and where. These types are the output for programs: add to them, never change them.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub files: usize,
    /// Those of the kinds that are checked.
    pub objects: usize,
    pub errors: usize,
    pub warnings: usize,
    /// Paths that could not be read. Each is an error too.
    pub unreadable: usize,
    /// In the order of the files, and of their lines.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub object: Option<ObjectName>,
    pub field: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ObjectName {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Report {
    pub fn summary(&self) -> String {
        let files = counted(self.files, "file");
        let (objects, errors, warnings) = (
            counted(self.objects, "object"),
            counted(self.errors, "error"),
            counted(self.warnings, "warning"),
        );
        match (self.objects, self.findings.is_empty()) {
            (0, true) => {
                format!("Nothing to check in {files}: no object is of a kind that Tranche serves")
            }
            (_, true) => format!("Checked {objects} in {files}: no problems"),
            _ => format!("Checked {objects} in {files}: {errors}, {warnings}"),
        }
    }
}

impl Finding {
    /// As editors and CI systems read it.
    pub fn place(&self) -> String {
        match self.line.zip(self.column) {
            Some((line, column)) => format!("{}:{line}:{column}", self.file),
            None => self.file.clone(),
        }
    }

    /// The message, after its object and field.
    pub fn detail(&self) -> String {
        let object = self.object.as_ref().map(ToString::to_string);
        let parts = [object.as_ref(), self.field.as_ref(), Some(&self.message)];
        let parts: Vec<_> = parts.into_iter().flatten().map(String::as_str).collect();
        parts.join(": ")
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
        })
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.kind, self.name).trim())
    }
}

pub(crate) fn counted(count: impl fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A key or a field's path, fit to be shown. A URL that lacks its key is read as one, and can hold
/// a secret.
pub(crate) fn without_url(field: &str) -> String {
    let parts = field.split_once("://");
    match parts.map(|(before, _)| before.rsplit_once('[')) {
        None => field.to_owned(),
        Some(None) => "<URL>".to_owned(),
        Some(Some((parent, _))) => format!("{parent}[<URL>]"),
    }
}
