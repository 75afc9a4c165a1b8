//! A Kubernetes object as plain JSON, so that fields newer than our types survive.

use std::any::{Any, TypeId};
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::Value;

use crate::json::items;

#[derive(Clone)]
pub struct Object(Arc<Tree>);

struct Tree {
    value: Arc<Value>,
    /// See [`Object::once`].
    derived: Mutex<Vec<(TypeId, Box<dyn Any + Send>)>>,
}

/// An object, for as long as anybody has it.
pub(crate) struct WeakObject(Weak<Tree>);

impl From<Value> for Object {
    fn from(value: Value) -> Object {
        Arc::new(value).into()
    }
}

impl From<Arc<Value>> for Object {
    fn from(value: Arc<Value>) -> Object {
        Object(Arc::new(Tree {
            value,
            derived: Mutex::default(),
        }))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.value
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Object").field(&**self).finish()
    }
}

impl WeakObject {
    pub(crate) fn upgrade(&self) -> Option<Object> {
        self.0.upgrade().map(Object)
    }
}

impl Object {
    /// Set in the cache on a Service that we created. It carries no mark of ours but its owner,
    /// and `kubectl delete --cascade=orphan` takes that away.
    pub(crate) const IS_OURS: &str = "createdByTranche";

    pub fn name(&self) -> &str {
        self.metadata("name")
    }

    pub fn namespace(&self) -> &str {
        self.metadata("namespace")
    }

    pub fn uid(&self) -> &str {
        self.metadata("uid")
    }

    pub fn version(&self) -> &str {
        self.metadata("resourceVersion")
    }

    pub fn created(&self) -> &str {
        self.metadata("creationTimestamp")
    }

    pub fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or(0)
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        items(&self["metadata"]["finalizers"]).contains(&name.into())
    }

    /// Its finalizers, with or without this one.
    pub fn finalizers_with(&self, name: &str, present: bool) -> Value {
        let mut finalizers = items(&self["metadata"]["finalizers"]).to_vec();
        if !present {
            finalizers.retain(|finalizer| finalizer != name);
        } else if !self.has_finalizer(name) {
            finalizers.push(name.into());
        }
        if finalizers.is_empty() {
            Value::Null
        } else {
            finalizers.into()
        }
    }

    pub fn controller_uid(&self) -> Option<&str> {
        let owners = items(&self["metadata"]["ownerReferences"]);
        owners.iter().find(|owner| owner["controller"] == true)?["uid"].as_str()
    }

    /// Works something out once for all who share this version. The result is remembered by the
    /// function's type, so it must depend on the object alone.
    pub(crate) fn once<T, F>(&self, derive: F) -> T
    where
        T: Clone + Send + 'static,
        F: FnOnce(&Object) -> T + 'static,
    {
        let key = TypeId::of::<F>();
        let derived = || (self.0.derived.lock()).unwrap_or_else(PoisonError::into_inner);
        let known = (derived().iter().find(|(of, _)| *of == key))
            .and_then(|(_, value)| value.downcast_ref().cloned());
        known.unwrap_or_else(|| {
            let value = derive(self);
            derived().push((key, Box::new(value.clone())));
            value
        })
    }

    pub(crate) fn downgrade(&self) -> WeakObject {
        WeakObject(Arc::downgrade(&self.0))
    }

    fn metadata(&self, field: &str) -> &str {
        self["metadata"][field].as_str().unwrap_or_default()
    }
}
