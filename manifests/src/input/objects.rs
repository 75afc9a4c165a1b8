//! The objects in documents, with `List`s unpacked.

use serde_json::Value;
use tranche_cluster::json;

use super::Position;
use super::node::{Content, Node};

pub(crate) struct Written {
    pub(crate) value: Value,
    node: Node,
}

impl Written {
    /// Where a field is, or else its nearest ancestor.
    pub(crate) fn locate(&self, field: &str) -> Position {
        let (Ok(node) | Err(node)) = self.node.find(field);
        node.at
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        self.node.find(field).is_ok()
    }
}

pub(super) fn of(documents: &[Node]) -> Vec<Written> {
    let mut objects = Vec::new();
    for document in documents {
        unpack(document, None, &mut objects);
    }
    objects
}

fn unpack(node: &Node, list: Option<&Node>, objects: &mut Vec<Written>) {
    match &*node.content {
        Content::Scalar(_) => {}
        Content::List(items) => items.iter().for_each(|item| unpack(item, list, objects)),
        Content::Map(_) if listed_kind(node).is_some() => {
            if let Some(items) = node.child("items") {
                unpack(items, Some(node), objects);
            }
        }
        Content::Map(_) => {
            let mut value = node.value();
            // The items of a RolloutList need not say what they are.
            let kind = list.and_then(listed_kind).filter(|kind| !kind.is_empty());
            if kind.is_some() && value["kind"].is_null() && value["apiVersion"].is_null() {
                json::set(&mut value, &["kind"], kind);
                json::set(
                    &mut value,
                    &["apiVersion"],
                    list.and_then(|list| list.text("apiVersion")),
                );
            }
            let node = node.clone();
            objects.push(Written { value, node });
        }
    }
}

fn listed_kind(node: &Node) -> Option<&str> {
    node.text("kind")?.strip_suffix("List")
}
