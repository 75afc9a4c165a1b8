//! Following objects as they change. Always list, then watch: our etcd predates streaming lists.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request};
use kube::core::WatchEvent;
use serde_json::Value;

use super::{ApiClient, ObjectRef, status_code};
use crate::json;
use crate::wait::PATIENCE;

pub(crate) struct Snapshot {
    pub objects: Vec<Value>,
    pub resource_version: u64,
}

/// A watch that resumes where the server ends it, and so misses nothing unless it fails.
pub(crate) struct Watch {
    api: ApiClient,
    path: String,
    resource_version: u64,
    events: Option<BoxStream<'static, kube::Result<WatchEvent<Value>>>>,
}

pub(crate) struct Event {
    pub object: Value,
    pub deleted: bool,
}

impl Watch {
    pub(crate) async fn next(&mut self) -> Result<Event> {
        loop {
            // Taken, so that the call after a failure opens a new stream.
            let Some(mut events) = self.events.take() else {
                let separator = if self.path.contains('?') { '&' } else { '?' };
                let request = Request::get(format!(
                    "{}{separator}watch=true&allowWatchBookmarks=true&resourceVersion={}",
                    self.path, self.resource_version
                ));
                let events = self
                    .api
                    .client
                    .request_events::<Value>(request.body(Vec::new())?);
                self.events = Some(events.await?.boxed());
                continue;
            };
            let event = events.try_next().await?;
            if !matches!(event, None | Some(WatchEvent::Error(_))) {
                self.events = Some(events);
            }
            let (object, deleted) = match event {
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => (object, false),
                Some(WatchEvent::Deleted(object)) => (object, true),
                Some(WatchEvent::Error(status)) => return Err(kube::Error::Api(status).into()),
                Some(WatchEvent::Bookmark(bookmark)) => {
                    self.resource_version = bookmark.metadata.resource_version.parse()?;
                    continue;
                }
                None => continue,
            };
            self.resource_version = json::resource_version(&object);
            return Ok(Event { object, deleted });
        }
    }
}

impl ApiClient {
    /// Returns the object as soon as `holds` is true of it; it need not exist yet. After
    /// [`PATIENCE`] the error gives the `description` and the last state seen.
    pub async fn until(
        &self,
        object: &ObjectRef,
        description: &str,
        holds: impl FnMut(&Value) -> bool,
    ) -> Result<Value> {
        self.until_within(PATIENCE, object, description, holds)
            .await
    }

    pub async fn until_within(
        &self,
        timeout: Duration,
        object: &ObjectRef,
        description: &str,
        mut holds: impl FnMut(&Value) -> bool,
    ) -> Result<Value> {
        let exists_and_holds = |state: &Value| !state.is_null() && holds(state);
        self.until_state(timeout, object, description, exists_and_holds)
            .await
    }

    pub async fn until_gone(&self, object: &ObjectRef) -> Result<()> {
        self.until_state(PATIENCE, object, "gone", Value::is_null)
            .await?;
        Ok(())
    }

    /// The state of an object that does not exist is null.
    async fn until_state(
        &self,
        timeout: Duration,
        object: &ObjectRef,
        description: &str,
        mut holds: impl FnMut(&Value) -> bool,
    ) -> Result<Value> {
        let mut state = Value::Null;
        let following = async {
            loop {
                match self.follow(object, &mut state, &mut holds).await {
                    // The server no longer has the version that we resumed from.
                    Err(error) if status_code(&error) == Some(410) => {}
                    result => return result,
                }
            }
        };
        match tokio::time::timeout(timeout, following).await {
            Ok(result) => result.map(|()| state),
            Err(_) => bail!(
                "waited {timeout:?} for {object}: {description}\nlast seen: {}",
                readable(state)
            ),
        }
    }

    async fn follow(
        &self,
        object: &ObjectRef,
        state: &mut Value,
        holds: &mut impl FnMut(&Value) -> bool,
    ) -> Result<()> {
        let (collection, name) = (object.collection_path(), &object.name);
        let path = format!("{collection}?fieldSelector=metadata.name%3D{name}");
        let mut snapshot = self.snapshot(&path).await?;
        *state = snapshot.objects.pop().unwrap_or_default();
        let mut watch = self.watch(&path, snapshot.resource_version);
        while !holds(state) {
            let event = watch.next().await?;
            *state = if event.deleted {
                Value::Null
            } else {
                event.object
            };
        }
        Ok(())
    }

    pub(crate) async fn snapshot(&self, path: &str) -> Result<Snapshot> {
        let mut list = self.call(Method::GET, path, &Value::Null).await?;
        let mut objects: Vec<Value> = serde_json::from_value(list["items"].take())?;
        // Lists of built-in kinds leave the type out of their items.
        let kind = json::text(&list["kind"]).trim_end_matches("List");
        for object in &mut objects {
            object["apiVersion"] = list["apiVersion"].clone();
            object["kind"] = kind.into();
        }
        Ok(Snapshot {
            objects,
            resource_version: json::resource_version(&list),
        })
    }

    pub(crate) fn watch(&self, path: &str, after_resource_version: u64) -> Watch {
        Watch {
            api: self.clone(),
            path: path.to_owned(),
            resource_version: after_resource_version,
            events: None,
        }
    }
}

fn readable(mut state: Value) -> String {
    if state.is_null() {
        return "it does not exist".into();
    }
    json::remove(&mut state["metadata"], "managedFields");
    format!("{state:#}")
}
