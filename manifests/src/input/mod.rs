//! From paths to Kubernetes objects that remember where each of their fields was written.

mod files;
mod json;
mod node;
mod objects;
mod scalar;
mod text;
mod yaml;

pub use self::files::{Source, read};
pub(crate) use self::node::Position;
pub(crate) use self::objects::Written;
pub(crate) use self::text::{UNRENDERED, is_helm};

/// What keeps a document from being read, or from having one meaning.
pub(crate) struct Flaw {
    pub(crate) at: Option<Position>,
    pub(crate) message: String,
}

impl Flaw {
    fn at(at: Position, message: impl Into<String>) -> Flaw {
        Flaw {
            at: Some(at),
            message: message.into(),
        }
    }
}

/// A bad document does not hide the others.
pub(crate) fn parse(bytes: &[u8]) -> (Vec<Written>, Vec<Flaw>) {
    let text = match text::decode(bytes) {
        Ok(text) => text,
        Err(flaw) => return (Vec::new(), vec![flaw]),
    };
    let mut stream = yaml::Stream::default();
    if !json::read(&text, &mut stream) {
        stream.read(&text, Position::START);
    }
    let broken = stream.first_broken_line;
    if let Some(template) = broken.and_then(|line| text::template(&text, line)) {
        return (Vec::new(), vec![template]);
    }
    stream
        .flaws
        .extend(broken.and_then(|line| text::no_break_space(&text, line)));
    (objects::of(&stream.documents), stream.flaws)
}
