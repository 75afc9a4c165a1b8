//! Builds documents from the YAML parser's events, with aliases and merges as kubectl has them.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::node::{Content, Node};
use super::{Flaw, Position, scalar};

const DEEPEST: usize = 128;
const MOST_ALIASED_MEBIBYTES: usize = 16;
const MERGE: &str = "<<";

/// One file's documents.
#[derive(Default)]
pub(super) struct Stream {
    pub(super) documents: Vec<Node>,
    pub(super) flaws: Vec<Flaw>,
    pub(super) first_broken_line: Option<usize>,
    aliased_bytes: usize,
}

impl Stream {
    /// `origin` is where in the file this text begins.
    pub(super) fn read(&mut self, text: &str, origin: Position) {
        let mut options = Options::default();
        options.set_emit_comments(false);
        let mut builder = Builder {
            parser: Parser::new_from_str_with_options(text, options),
            origin,
            anchors: HashMap::new(),
            stream: self,
        };
        while let Err(flaw) = builder.documents() {
            let stream = &mut *builder.stream;
            stream.first_broken_line = stream.first_broken_line.or(flaw.at.map(|at| at.line));
            stream.flaws.push(flaw);
            if builder.parser.proceed_next_document() != Ok(true) {
                break;
            }
        }
    }
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    origin: Position,
    anchors: HashMap<usize, Node>,
    stream: &'a mut Stream,
}

impl<'a> Builder<'a> {
    fn documents(&mut self) -> Result<(), Flaw> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentStart(..), _) => {
                    let document = self.node(0)?;
                    self.stream.documents.extend(document);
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
        self.stream.aliased_bytes += node.size;
        if self.stream.aliased_bytes > MOST_ALIASED_MEBIBYTES << 20 {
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
        while let Some(key) = self.node(depth)? {
            let (name, at) = (key_name(&key)?, key.at);
            let Some(value) = self.node(depth)? else {
                break;
            };
            if name == MERGE {
                merge(&mut fields, &value)?;
                continue;
            }
            if let Some(line) = lines.insert(name.clone(), at.line) {
                let why = format!("duplicate key {name:?}; it is also on line {line}");
                self.stream.flaws.push(Flaw::at(at, why));
            }
            fields.insert(name, Node { at, ..value });
        }
        Ok(fields)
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
            _ => Flaw::at(at, format!("not valid YAML: {}", error.info())),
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
