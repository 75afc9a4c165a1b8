//! From paths to Kubernetes objects that remember where each of their fields was written.

mod documents;
mod files;
mod json;
mod node;
mod objects;
mod scalar;
mod text;
mod yaml;

use self::documents::Documents;
pub use self::files::{Source, read};
pub(crate) use self::node::Position;
pub(crate) use self::objects::Written;
pub(crate) use self::text::{UNRENDERED, is_helm};
use crate::Severity;

/// What keeps a document from being read, or from having one meaning.
#[derive(PartialEq)]
pub(crate) struct Flaw {
    pub(crate) at: Option<Position>,
    pub(crate) severity: Severity,
    pub(crate) message: String,
}

impl Flaw {
    fn at(at: Position, message: impl Into<String>) -> Flaw {
        Flaw {
            at: Some(at),
            severity: Severity::Error,
            message: message.into(),
        }
    }

    /// kubectl's parser may accept it, so it is an error only in a document of ours.
    fn of_syntax(at: Position, message: impl Into<String>) -> Flaw {
        Flaw {
            severity: Severity::Warning,
            ..Flaw::at(at, message)
        }
    }
}

/// A bad document does not hide the others. `is_ours` is asked about its text.
pub(crate) fn parse(bytes: &[u8], is_ours: fn(&str) -> bool) -> (Vec<Written>, Vec<Flaw>) {
    let text = match text::decode(bytes) {
        Ok(text) => text,
        Err(flaw) => return (Vec::new(), vec![flaw]),
    };
    let mut documents = Documents::new(is_ours);
    if !json::read(&text, &mut documents) {
        documents.read_all(&text);
    }
    (objects::of(&documents.nodes), documents.flaws)
}
