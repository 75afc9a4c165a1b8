//! What a new template changes. Of its values, only images enter the log.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Such as `containers[app].env[LOG_LEVEL]`.
    pub field: String,
    pub how: How,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum How {
    Added,
    Removed,
    Changed,
}

impl Change {
    pub fn of(field: String, how: How) -> Change {
        Change {
            field,
            how,
            from: None,
            to: None,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self.how {
            How::Added => "added",
            How::Removed => "removed",
            How::Changed => "changed",
        };
        match (&self.from, &self.to) {
            (Some(from), Some(to)) => write!(f, "{}: {from} -> {to}", self.field),
            (Some(only), None) | (None, Some(only)) => write!(f, "{} {how}: {only}", self.field),
            (None, None) => write!(f, "{} {how}", self.field),
        }
    }
}
