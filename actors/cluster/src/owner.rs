//! A rollout, as the owner of what it creates.

use serde_json::{Value, json};

use crate::{Kind, Object, View, names};

/// The rollout on whose behalf an actor works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Owner {
    pub fn of(kind: Kind, object: &Object) -> Owner {
        Owner {
            kind,
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
        }
    }

    pub fn reference(&self) -> Value {
        let resource = self.kind.resource();
        json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": self.name,
            "uid": self.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    /// The beginning of an object that this rollout creates.
    pub fn new_object(&self, kind: Kind, name: &str) -> Value {
        let resource = kind.resource();
        json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {
                "name": name,
                "namespace": self.namespace,
                "annotations": { names::CREATED_FOR: self.uid },
                "ownerReferences": [self.reference()],
            },
        })
    }

    /// The object of this name, if this rollout created it.
    pub fn find(&self, view: &View, kind: Kind, name: &str) -> Option<Object> {
        let found = view.get(kind, &self.namespace, name);
        found.filter(|found| self.created(found))
    }

    /// Whether somebody else's object has this name.
    pub fn is_taken(&self, view: &View, kind: Kind, name: &str) -> bool {
        let found = view.get(kind, &self.namespace, name);
        found.is_some_and(|found| !self.created(&found))
    }

    pub fn created(&self, object: &Object) -> bool {
        let marks = [
            object.annotation(names::CREATED_FOR),
            object.controller_uid(),
        ];
        marks.contains(&Some(&self.uid)) || (marks == [None; 2] && object[Object::IS_OURS] == true)
    }
}
