//! An object as the API server sent it. Most of that text is never needed, so little is parsed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::Resource;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tracing::warn;

use crate::authors::{self, Managed};
use crate::{Kind, Object, flagger, json, names, pod};

#[derive(Clone, Debug)]
pub(crate) struct Unread {
    /// Only its name, its namespace and its version.
    metadata: ObjectMeta,
    controller_uid: String,
    text: Box<RawValue>,
}

#[derive(Deserialize)]
struct Outline {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
    owner_references: Option<Vec<OwnerReference>>,
}

#[derive(Deserialize)]
struct OwnerReference {
    uid: Option<String>,
    controller: Option<bool>,
}

impl<'de> Deserialize<'de> for Unread {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Unread, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Outline { metadata } = serde_json::from_str(text.get()).map_err(D::Error::custom)?;
        let mut owners = metadata.owner_references.into_iter().flatten();
        let controller = owners.find(|owner| owner.controller == Some(true));
        Ok(Unread {
            metadata: ObjectMeta {
                name: metadata.name,
                namespace: metadata.namespace,
                resource_version: metadata.resource_version,
                ..ObjectMeta::default()
            },
            controller_uid: controller.and_then(|it| it.uid).unwrap_or_default(),
            text,
        })
    }
}

impl Unread {
    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub(crate) fn version(&self) -> &str {
        (self.metadata.resource_version.as_deref()).unwrap_or_default()
    }

    /// Empty if it has none.
    pub(crate) fn controller_uid(&self) -> &str {
        &self.controller_uid
    }

    /// As the cache keeps it.
    pub(crate) fn read(&self, kind: Kind) -> Object {
        let mut top = fields(&self.text);
        let mut metadata = top.remove("metadata").map(fields).unwrap_or_default();
        top.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind"));
        top.retain(|key, _| kind != Kind::Pod || key == "status");
        // They are most of an object's size.
        let managed = metadata.remove("managedFields");
        let managed = || Managed::all(managed);
        let mut object = parsed(top);
        json::set(&mut object, &["metadata"], parsed(metadata));
        match kind {
            Kind::Pod => object = pod::trim(&object),
            Kind::Rollout => {
                let entries = authors::of_status(&managed());
                json::set(&mut object, &["metadata", "managedFields"], entries);
            }
            _ if kind.has_rivals() => {
                let summary = authors::summarise(&managed());
                // We write the ports only of a Service that we create, or whose own we have saved.
                let was_users = &object["metadata"]["annotations"][names::ORIGINAL_CONFIGURATION];
                if kind == Kind::Service
                    && was_users.is_null()
                    && authors::have_ours(&summary, "ports")
                {
                    json::set(&mut object, &[Object::IS_OURS], true);
                }
                json::set(&mut object, &[authors::KEY], summary);
            }
            _ => {}
        }
        if kind == Kind::Secret && !flagger::is_tracked_type(&object["type"]) {
            json::remove(&mut object, &["data"]);
        }
        object.into()
    }
}

fn fields(object: &RawValue) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(object.get()).unwrap_or_default()
}

/// A field that is nested too deeply is null. The brackets stand for the levels around it, with
/// which the cache will parse it again.
fn parsed(fields: BTreeMap<String, &RawValue>) -> Value {
    let parse = |(key, text): (String, &RawValue)| {
        let [[value]] = serde_json::from_str(&format!("[[{text}]]")).unwrap_or_else(|error| {
            warn!(%error, "cannot read an object's {key}");
            [[Value::Null]]
        });
        (key, value)
    };
    Map::from_iter(fields.into_iter().map(parse)).into()
}

impl Resource for Unread {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cache;

    #[test]
    fn however_deep_a_field_is_the_rest_of_its_object_is_kept() {
        for depth in 120..135 {
            let deep = "[".repeat(depth) + &"]".repeat(depth);
            let text = format!(r#"{{"metadata": {{"name": "odd"}}, "spec": {deep}}}"#);
            let cache = Cache::default();
            cache.take_in(Kind::CloneSet, &serde_json::from_str(&text).unwrap());
            assert_eq!(cache.each(Kind::CloneSet).next().unwrap().name(), "odd");
        }
    }
}
