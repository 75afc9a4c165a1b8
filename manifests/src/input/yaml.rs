//! Builds documents from the YAML parser's events, with aliases and merges as kubectl has them.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::node::{Content, Node};
use super::{Flaw, Position, scalar};
use crate::report::without_url;

const DEEPEST: usize = 128;
const MOST_ALIASED_MEBIBYTES: usize = 16;
const MERGE: &str = "<<";

#[derive(Default)]
pub(super) struct Parsed {
    pub(super) nodes: Vec<Node>,
    /// Those that reading went on from.
    pub(super) flaws: Vec<Flaw>,
    pub(super) fatal: Option<Flaw>,
    /// In the whole file so far.
    pub(super) aliased_bytes: usize,
}

/// `origin` is where in the file this text begins.
pub(super) fn read(text: &str, origin: Position, aliased_bytes: usize) -> Parsed {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        parser: Parser::new_from_str_with_options(text, options),
        origin,
        anchors: HashMap::new(),
        parsed: Parsed {
            aliased_bytes,
            ..Parsed::default()
        },
    };
    builder.parsed.fatal = builder.documents().err();
    builder.parsed
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    origin: Position,
    anchors: HashMap<usize, Node>,
    parsed: Parsed,
}

impl<'a> Builder<'a> {
    fn documents(&mut self) -> Result<(), Flaw> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentStart(..), _) => {
                    let document = self.node(0)?;
                    self.parsed.nodes.extend(document);
                }
                _ => {}
            }
        }
    }

    /// None at the end of a list or a map.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Flaw> {
        let (event, at) = self.next()?;
        if depth > DEEPEST {
            return Err(too_deep(at));
        }
        let (anchor, content) = match event {
            Event::Alias(anchor) => return self.alias(anchor, at, depth).map(Some),
            Event::Scalar(text, style, anchor, tag) => {
                let value = typed(&text, style, tag.as_deref());
                (
                    anchor,
                    Content::Scalar(value.map_err(|why| Flaw::at(at, why))?),
                )
            }
            Event::SequenceStart(_, anchor, _) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (anchor, Content::List(items.collect::<Result<_, _>>()?))
            }
            Event::MappingStart(_, anchor, _) => (anchor, Content::Map(self.fields(depth + 1)?)),
            _ => return Ok(None),
        };
        let node = Node::new(at, content);
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Node, Flaw> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Flaw::at(at, "this alias is inside what it stands for"));
        };
        self.parsed.aliased_bytes += node.size;
        if self.parsed.aliased_bytes > MOST_ALIASED_MEBIBYTES << 20 {
            let why =
                format!("the aliases up to here expand to more than {MOST_ALIASED_MEBIBYTES} MiB");
            return Err(Flaw::at(at, why));
        }
        if depth + node.depth > DEEPEST {
            return Err(too_deep(at));
        }
        Ok(Node { at, ..node.clone() })
    }

    /// What comes later wins, even a merge over a key before it.
    fn fields(&mut self, depth: usize) -> Result<BTreeMap<String, Node>, Flaw> {
        let (mut fields, mut lines) = (BTreeMap::new(), HashMap::new());
        loop {
            let is_quoted = self.is_quoted_next()?;
            let Some(key) = self.node(depth)? else {
                break;
            };
            let (name, at) = (key_name(&key)?, key.at);
            let Some(value) = self.node(depth)? else {
                break;
            };
            if name == MERGE && !is_quoted {
                merge(&mut fields, &value)?;
                continue;
            }
            if let Some(line) = lines.insert(name.clone(), at.line) {
                let name = without_url(&name);
                let why = format!("duplicate key {name:?}; it is also on line {line}");
                self.parsed.flaws.push(Flaw::of_syntax(at, why));
            }
            fields.insert(name, Node { at, ..value });
        }
        Ok(fields)
    }

    fn is_quoted_next(&mut self) -> Result<bool, Flaw> {
        match self.parser.peek() {
            Some(Ok((Event::Scalar(_, style, ..), _))) => Ok(*style != ScalarStyle::Plain),
            Some(Err(error)) => Err(self.explain(&error)),
            _ => Ok(false),
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Position), Flaw> {
        match self.parser.next_event() {
            None => Ok((Event::StreamEnd, self.origin)),
            Some(Ok((event, span))) => Ok((event, self.position(&span.start))),
            Some(Err(error)) => Err(self.explain(&error)),
        }
    }

    fn explain(&self, error: &ScanError) -> Flaw {
        let at = self.position(error.marker());
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => too_deep(at),
            _ => Flaw::of_syntax(at, format!("not valid YAML: {}", error.info())),
        }
    }

    fn position(&self, marker: &Marker) -> Position {
        let lines = marker.line().saturating_sub(1);
        Position {
            line: self.origin.line + lines,
            column: marker.col() + if lines == 0 { self.origin.column } else { 1 },
        }
    }
}

fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    match tag.map(Tag::core_suffix) {
        None if style == ScalarStyle::Plain => scalar::resolve(text),
        Some(Some("int" | "float" | "bool" | "null")) => scalar::resolve(text),
        _ => Ok(text.into()),
    }
}

fn key_name(key: &Node) -> Result<String, Flaw> {
    match &*key.content {
        Content::Scalar(Value::String(name)) => Ok(name.clone()),
        Content::Scalar(other) if !other.is_null() => Ok(other.to_string()),
        _ => Err(Flaw::at(key.at, "a key must be text")),
    }
}

/// Of several maps, the first wins.
fn merge(fields: &mut BTreeMap<String, Node>, merged: &Node) -> Result<(), Flaw> {
    let maps = match &*merged.content {
        Content::List(maps) => maps.as_slice(),
        _ => std::slice::from_ref(merged),
    };
    for map in maps.iter().rev() {
        let Content::Map(more) = &*map.content else {
            return Err(Flaw::at(map.at, "<< takes a map, or a list of maps"));
        };
        fields.extend(more.clone());
    }
    Ok(())
}

fn too_deep(at: Position) -> Flaw {
    Flaw::at(
        at,
        format!("this is nested more than {DEEPEST} levels deep"),
    )
}
