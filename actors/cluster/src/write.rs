//! One change to one object, as a value. It names the version that it was worked out from.

use json_patch::jsonptr::PointerBuf;
use json_patch::{PatchOperation, RemoveOperation, TestOperation};
use serde_json::Value;

use crate::{Kind, Object, WriteError, authors, json, names};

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
    /// Bookkeeping, which is no repair even when it follows a confirmed wish.
    pub routine: bool,
    pub stakes: Stakes,
    /// The other field manager whose values it replaces.
    pub overwrites: Option<String>,
}

/// What it means if the API server refuses a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stakes {
    /// It is tried again.
    Needed,
    /// As invalid, its wish has failed for good.
    Decisive,
    /// The work goes on without it.
    Dispensable,
    /// It changes nothing, and is made until it has landed or been refused.
    Probe,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Value),
    Patch(Value),
    /// A JSON patch that tests what it relies on, instead of the whole object's version.
    TestedPatch(json_patch::Patch),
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
        let patch = json::merge_patch(object, &edited(object, edit))?;
        Some(Write {
            overwrites: authors::overwritten(object, &patch),
            ..Write::to(kind, object, verb, Action::Patch(patch))
        })
    }

    /// As [`Write::edit`], but only a change of the object's spec makes it stale. For objects that
    /// others write so often that a lagging watch would never show their newest version.
    pub fn edit_busy(
        kind: Kind,
        object: &Object,
        verb: &str,
        edit: impl FnOnce(&mut Value),
    ) -> Option<Write> {
        let edited = Some(edited(object, edit)).filter(|edited| *edited != **object)?;
        let changes = json_patch::diff(object, &edited);
        let patch = spec_tests(object).chain(changes.0).collect();
        let action = Action::TestedPatch(json_patch::Patch(patch));
        Some(Write {
            overwrites: json::merge_patch(object, &edited)
                .and_then(|patch| authors::overwritten(object, &patch)),
            ..Write::to(kind, object, verb, action)
        })
    }

    /// Changes nothing, and is stale if the object's spec has changed.
    pub fn probe(kind: Kind, object: &Object) -> Write {
        let action = Action::TestedPatch(json_patch::Patch(spec_tests(object).collect()));
        Write {
            stakes: Stakes::Probe,
            ..Write::to(kind, object, "check", action).routinely()
        }
    }

    /// Gives up the fields that we have written, or a server-side apply that changes one of them
    /// would be refused as a conflict.
    pub fn disown(kind: Kind, object: &Object) -> Option<Write> {
        let index = authors::our_claim(object)?.to_string();
        let path = PointerBuf::from_tokens(["metadata", "managedFields", &index]);
        let test = PatchOperation::Test(TestOperation {
            path: path.with_trailing_token("manager"),
            value: names::FIELD_MANAGER.into(),
        });
        let patch = json_patch::Patch(vec![test, PatchOperation::Remove(RemoveOperation { path })]);
        let write = Write::to(
            kind,
            object,
            "give up the fields of",
            Action::TestedPatch(patch),
        );
        Some(Write {
            stakes: Stakes::Dispensable,
            ..write.routinely()
        })
    }

    /// Whether it is not to be asked for again, after this result.
    pub fn is_given_up(&self, result: &Result<(), WriteError>) -> bool {
        match result {
            Ok(()) => self.stakes == Stakes::Probe,
            Err(WriteError::Stale) => false,
            Err(error) if self.stakes == Stakes::Probe => error.is_final(),
            Err(_) => self.stakes == Stakes::Dispensable,
        }
    }

    /// Whether it was to change something, and left the object at the version that was read.
    pub fn was_undone(&self, written: Option<&str>) -> bool {
        self.stakes != Stakes::Probe && written.is_some() && written == self.read_at.as_deref()
    }

    /// Whether a cache that holds this shows what became of the version that was read. The versions
    /// of one object count upwards.
    pub fn is_settled_by(&self, cached: Option<&Object>, written: Option<&str>) -> bool {
        let version = cached.map(Object::version);
        let number = |version: Option<&str>| version?.parse::<u64>().ok();
        let is_older = (number(version).zip(number(written))).is_some_and(|(a, b)| a < b);
        let changed_nothing = written.is_some() && written == self.read_at.as_deref();
        changed_nothing || (version != self.read_at.as_deref() && !is_older)
    }

    /// Whether it can land on a later version than the one that was read. If its answer is lost, or is
    /// that of a repeat, only the live version says how far the cache has to come.
    pub fn may_land_later(&self) -> bool {
        matches!(self.action, Action::TestedPatch(_))
    }

    /// The same for two writes that do the same, whichever versions they were worked out from.
    pub(crate) fn gist(&self) -> String {
        let changes = match &self.action {
            Action::Patch(patch) => json::fingerprint(patch),
            Action::TestedPatch(patch) => {
                let changes = patch
                    .iter()
                    .filter(|op| !matches!(op, PatchOperation::Test(_)));
                json::fingerprint(&changes.map(|op| serde_json::json!(op)).collect())
            }
            _ => String::new(),
        };
        format!("{}{changes}", self.purpose)
    }

    pub fn routinely(self) -> Write {
        Write {
            routine: true,
            ..self
        }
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
            routine: false,
            stakes: Stakes::Needed,
            overwrites: None,
        }
    }
}

fn spec_tests(object: &Object) -> impl Iterator<Item = PatchOperation> {
    ["uid", "generation"].into_iter().filter_map(|field| {
        let value = object["metadata"].get(field)?.clone();
        let path = PointerBuf::from_tokens(["metadata", field]);
        Some(PatchOperation::Test(TestOperation { path, value }))
    })
}

fn edited(object: &Object, edit: impl FnOnce(&mut Value)) -> Value {
    let mut edited = Value::clone(object);
    edit(&mut edited);
    edited
}
