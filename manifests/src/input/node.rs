//! A document as it was written: its values, and where each of them is.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl Position {
    pub(super) const START: Position = Position { line: 1, column: 1 };

    pub(super) fn after(self, text: &str) -> Position {
        let (last_line, from) =
            (text.rsplit_once('\n')).map_or((text, self.column), |(_, last)| (last, 1));
        Position {
            line: self.line + text.matches('\n').count(),
            column: from + last_line.chars().count(),
        }
    }
}

/// A field is where its key is. An alias shares its anchor's content.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) at: Position,
    pub(super) content: Rc<Content>,
    /// About how many bytes it takes with its aliases spelt out.
    pub(super) size: usize,
    pub(super) depth: usize,
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    pub(super) fn new(at: Position, content: Content) -> Node {
        let (mut size, mut depth) = (size_of::<Value>(), 0);
        let mut add = |key: &str, child: &Node| {
            size += key.len() + child.size;
            depth = depth.max(child.depth + 1);
        };
        match &content {
            Content::Scalar(value) => size += value.as_str().map_or(0, str::len),
            Content::List(items) => items.iter().for_each(|item| add("", item)),
            Content::Map(fields) => fields.iter().for_each(|(key, field)| add(key, field)),
        }
        Node {
            at,
            content: Rc::new(content),
            size,
            depth,
        }
    }

    pub(super) fn value(&self) -> Value {
        match &*self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Node::value).collect(),
            Content::Map(fields) => (fields.iter())
                .map(|(key, field)| (key.clone(), field.value()))
                .collect(),
        }
    }

    pub(super) fn child(&self, key: &str) -> Option<&Node> {
        match &*self.content {
            Content::Scalar(_) => None,
            Content::List(items) => items.get(key.parse::<usize>().ok()?),
            Content::Map(fields) => fields.get(key),
        }
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        match &*self.child(key)?.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// A field such as `spec.steps[1].labels[a.b/c]`, or else its nearest ancestor.
    pub(super) fn find(&self, path: &str) -> Result<&Node, &Node> {
        if path.is_empty() {
            return Ok(self);
        }
        let path = path.strip_prefix('.').unwrap_or(path);
        let (key, rest) = match path.strip_prefix('[') {
            Some(inside) => inside.split_once(']').unwrap_or((inside, "")),
            None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
        };
        self.child(key).ok_or(self)?.find(rest)
    }
}
