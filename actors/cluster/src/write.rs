//! One change to one object, as a value. It names the version that it was worked out from.

use serde_json::Value;

use crate::{Kind, Object, json};

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// The `resourceVersion` that was read; none if the object was absent.
    pub read_at: Option<String>,
    pub action: Action,
    /// What it does, to follow "to": `pin Service web`.
    pub purpose: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Value),
    Patch(Value),
    PatchStatus(Value),
    Delete,
}

impl Write {
    pub fn create(kind: Kind, object: Value) -> Write {
        let named = Object::from(object.clone());
        let mut write = Write::to(kind, &named, "create", Action::Create(object));
        write.read_at = None;
        write
    }

    pub fn delete(kind: Kind, object: &Object) -> Write {
        Write::to(kind, object, "delete", Action::Delete)
    }

    /// The patch that makes an edit, unless the object is already that way.
    pub fn edit(
        kind: Kind,
        object: &Object,
        verb: &str,
        edit: impl FnOnce(&mut Value),
    ) -> Option<Write> {
        let mut edited = Value::clone(object);
        edit(&mut edited);
        let patch = json::merge_patch(object, &edited)?;
        Some(Write::to(kind, object, verb, Action::Patch(patch)))
    }

    pub fn drop_finalizer(kind: Kind, object: &Object, finalizer: &str) -> Option<Write> {
        Write::edit(kind, object, "let go of", |edited| {
            let finalizers = object.finalizers_with(finalizer, false);
            json::set(edited, &["metadata", "finalizers"], finalizers);
        })
    }

    /// The next write towards removing an object that our finalizer guards.
    pub fn remove(kind: Kind, object: &Object, finalizer: &str) -> Option<Write> {
        Write::drop_finalizer(kind, object, finalizer)
            .or_else(|| (!object.is_deleting()).then(|| Write::delete(kind, object)))
    }

    pub fn status(kind: Kind, object: &Object, status: &Value) -> Option<Write> {
        let changes = json::merge_patch(&object["status"], status)?;
        let action = Action::PatchStatus(serde_json::json!({ "status": changes }));
        Some(Write::to(kind, object, "update the status of", action))
    }

    fn to(kind: Kind, object: &Object, verb: &str, action: Action) -> Write {
        Write {
            kind,
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
            read_at: Some(object.version().to_owned()),
            action,
            purpose: format!("{verb} {kind} {}", object.name()),
        }
    }
}
