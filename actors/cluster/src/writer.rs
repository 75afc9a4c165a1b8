//! The one way in which the daemon changes what it watches.
//!
//! Every write is guarded by the version, or the fields, that it was worked out from, and returns
//! only when the cache shows its result. So whoever reads the cache next never acts on the time
//! before its own write.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::request::{self, Request};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::watch::Unread;
use crate::write::{Action, Stakes};
use crate::{Backoff, Cache, Fence, Write, json, names};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a watch may lag before the API server is asked whether it really does.
const WATCH_PATIENCE: Duration = Duration::from_secs(5);
/// The same after a conflict, which need not mean that the object changed: a quota can cause one.
const CONFLICT_PATIENCE: Duration = Duration::from_millis(500);
const CONCURRENT_CALLS: usize = 16;

#[derive(Clone)]
pub struct Writer {
    client: Client,
    cache: Cache,
    calls: Arc<Semaphore>,
    urgent_calls: Arc<Semaphore>,
    fence: Fence,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The object had changed. The cache has its new version, so look again.
    #[error("the object changed meanwhile")]
    Stale,
    #[error("cannot {purpose}: {cause}")]
    Failed {
        purpose: String,
        cause: String,
        for_good: bool,
    },
}

/// The little that is read of the API server's answer.
#[derive(Deserialize)]
struct Receipt {
    #[serde(default)]
    metadata: Stamp,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    resource_version: Option<String>,
    deletion_timestamp: Option<String>,
    finalizers: Option<Vec<String>>,
}

impl WriteError {
    pub fn is_final(&self) -> bool {
        matches!(self, WriteError::Failed { for_good: true, .. })
    }
}

impl Writer {
    pub fn new(client: Client, cache: Cache) -> Writer {
        Writer {
            client,
            cache,
            calls: Arc::new(Semaphore::new(CONCURRENT_CALLS)),
            urgent_calls: Arc::new(Semaphore::new(CONCURRENT_CALLS)),
            fence: Fence::default(),
        }
    }

    pub fn behind(self, fence: Fence) -> Writer {
        Writer { fence, ..self }
    }

    /// One whose writes queue only behind others of its like.
    pub fn urgently(&self) -> Writer {
        Writer {
            calls: self.urgent_calls.clone(),
            ..self.clone()
        }
    }

    pub async fn apply(&self, write: &Write) -> Result<(), WriteError> {
        debug!(namespace = write.namespace, "{}", write.purpose);
        let failed = |cause: String| WriteError::Failed {
            purpose: write.purpose.clone(),
            cause,
            for_good: false,
        };
        let refused = |cause: String| WriteError::Failed {
            purpose: write.purpose.clone(),
            cause,
            for_good: write.stakes == Stakes::Probe,
        };
        // A refusal would count as "look again", and whoever asks for this would ask at once.
        let cached = || self.cache.get(write.kind, &write.namespace, &write.name);
        if write.read_at.is_none() && cached().is_some() {
            return Err(failed("it exists already".into()));
        }
        let permit = self.calls.acquire().await;
        self.fence.pass().await;
        let result = timeout(CALL_TIMEOUT, self.send(write)).await;
        drop(permit);
        let written = result.as_ref().ok().and_then(|sent| sent.as_ref().ok());
        let mut written = written.cloned().flatten();
        let (patience, result) = match result {
            Ok(Ok(version)) if write.was_undone(version.as_deref()) => {
                return Err(failed("it had no effect; is a webhook undoing it?".into()));
            }
            Ok(Ok(_)) => (WATCH_PATIENCE, Ok(())),
            Ok(Err(kube::Error::Api(status))) => match status.code {
                409 => (CONFLICT_PATIENCE, Err(WriteError::Stale)),
                // A test that fails has no cause to name, as an invalid field has.
                422 if write.may_land_later()
                    && (status.details.as_ref()).is_none_or(|found| found.causes.is_empty()) =>
                {
                    let live = self.live_version(write).await;
                    self.catch_up(write, live.as_deref(), WATCH_PATIENCE).await;
                    // Nor need a webhook's refusal have one, but then the object is as it was.
                    let is_as_read = cached()
                        .is_some_and(|found| Some(found.version()) == write.read_at.as_deref());
                    return Err(if is_as_read {
                        refused(status.message)
                    } else {
                        WriteError::Stale
                    });
                }
                404 if write.read_at.is_some() => (WATCH_PATIENCE, Err(WriteError::Stale)),
                422 if write.stakes == Stakes::Decisive => {
                    let (purpose, cause) = (write.purpose.clone(), status.message);
                    return Err(WriteError::Failed {
                        purpose,
                        cause,
                        for_good: true,
                    });
                }
                400 | 403 | 422 => return Err(refused(status.message)),
                ..500 => return Err(failed(status.message)),
                _ => (Duration::ZERO, Err(failed(status.message))),
            },
            // It may have landed all the same.
            Ok(Err(error)) => (Duration::ZERO, Err(failed(error.to_string()))),
            Err(_) => (Duration::ZERO, Err(failed("no answer in time".into()))),
        };
        if write.may_land_later() && result.is_err() {
            written = self.live_version(write).await;
        }
        self.catch_up(write, written.as_deref(), patience).await;
        result
    }

    /// Returns the object's new version, if it still exists.
    async fn send(&self, write: &Write) -> kube::Result<Option<String>> {
        let request = self.request(write).map_err(kube::Error::BuildRequest)?;
        let Receipt { metadata } = self.client.request(request).await?;
        // Removing the last finalizer deletes the object, and answers with its old version.
        let remains = metadata.deletion_timestamp.is_none()
            || metadata.finalizers.is_some_and(|left| !left.is_empty());
        let remains = remains && write.action != Action::Delete;
        Ok(metadata.resource_version.filter(|_| remains))
    }

    fn request(&self, write: &Write) -> Result<http::Request<Vec<u8>>, request::Error> {
        let (api, name) = (Request::new(self.api(write).resource_url()), &write.name);
        let field_manager = Some(names::FIELD_MANAGER.to_owned());
        let patching = PatchParams {
            field_manager: field_manager.clone(),
            ..PatchParams::default()
        };
        let guarded = |patch: &Value| {
            let mut patch = patch.clone();
            let version = write.read_at.clone();
            json::set(&mut patch, &["metadata", "resourceVersion"], version);
            Patch::Merge(patch)
        };
        match &write.action {
            Action::Create(object) => {
                let creating = PostParams {
                    field_manager,
                    dry_run: false,
                };
                api.create(&creating, object.to_string().into_bytes())
            }
            Action::Patch(patch) => api.patch(name, &patching, &guarded(patch)),
            Action::TestedPatch(patch) => {
                api.patch(name, &patching, &Patch::<Value>::Json(patch.clone()))
            }
            Action::PatchStatus(patch) => {
                api.patch_subresource("status", name, &patching, &guarded(patch))
            }
            Action::Delete => {
                let deleting = DeleteParams::background().preconditions(Preconditions {
                    resource_version: write.read_at.clone(),
                    uid: None,
                });
                api.delete(name, &deleting)
            }
        }
    }

    /// Waits until the cache shows what became of the version that was read, or is known to be right.
    async fn catch_up(&self, write: &Write, written: Option<&str>, mut patience: Duration) {
        let mut reader = self.cache.reader();
        loop {
            let cached = reader.view().get(write.kind, &write.namespace, &write.name);
            if write.is_settled_by(cached.as_ref(), written) {
                return;
            }
            let ask = async {
                sleep(patience).await;
                self.live_version(write).await
            };
            tokio::select! {
                () = reader.changed() => {}
                live = ask => match live == write.read_at {
                    true => return,
                    false => patience = WATCH_PATIENCE,
                },
            }
        }
    }

    /// None if the object does not exist. It asks until it is told.
    async fn live_version(&self, write: &Write) -> Option<String> {
        let mut backoff = Backoff::default();
        loop {
            let cause = match timeout(CALL_TIMEOUT, self.api(write).get_opt(&write.name)).await {
                Ok(Ok(live)) => return Some(live?.version().to_owned()),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "no answer in time".into(),
            };
            warn!(
                namespace = write.namespace,
                "cannot tell whether the write to {} landed: {cause}", write.purpose
            );
            sleep(backoff.next_delay()).await;
        }
    }

    fn api(&self, write: &Write) -> Api<Unread> {
        let resource = self.cache.resource(write.kind);
        Api::namespaced_with(self.client.clone(), &write.namespace, &resource)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::future::pending;

    use futures::future::join_all;
    use kube::client::Body;
    use serde_json::json;
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;
    use crate::{Kind, Object};

    #[tokio::test]
    async fn writes_are_bounded_and_an_urgent_one_passes_those_that_queue() {
        let (arrivals, mut arrived) = unbounded_channel();
        let never_answers = tower::service_fn(move |request: http::Request<Body>| {
            arrivals.send(request.uri().path().to_owned()).unwrap();
            pending::<Result<http::Response<Body>, Infallible>>()
        });
        let writer = Writer::new(Client::new(never_answers, "shop"), Cache::default());
        let removal = |name| {
            let metadata = json!({"namespace": "shop", "name": name, "resourceVersion": "1"});
            Write::delete(
                Kind::Ingress,
                &Object::from(json!({ "metadata": metadata })),
            )
        };
        let (usual, urgent, ahead) = (removal("usual"), removal("urgent"), writer.urgently());
        let writes = (0..100)
            .map(|_| writer.apply(&usual))
            .chain([ahead.apply(&urgent)]);
        let before_it = async {
            let mut count = 0;
            while arrived.recv().await.unwrap().ends_with("usual") {
                count += 1;
            }
            count
        };
        tokio::select! {
            count = before_it => assert_eq!(count, CONCURRENT_CALLS),
            _ = join_all(writes) => unreachable!("the urgent one was not sent"),
        }
    }
}
