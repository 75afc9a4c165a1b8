//! The story in `kubectl describe`. Kubernetes Events are a courtesy: the log is the record, so
//! one that cannot be sent is dropped.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Event as KubeEvent, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tracing::{info, warn};
use tranche_cluster::{Fence, Owner, names};
use tranche_domain::Event;
use tranche_store::Envelope;

/// What comes within this time is sent together, and out of the way of the work that it tells of.
const GATHERING: Duration = Duration::from_secs(1);
/// Events of these reasons replace one another.
const PROGRESS: [&str; 2] = ["BatchReady", "RoutesEnsured"];
const QUEUE: usize = 4096;
const CONCURRENT_CALLS: usize = 4;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_MESSAGE: usize = 1024;

#[derive(Clone)]
pub struct Announcer(Sender<KubeEvent>);

impl Announcer {
    pub fn start(client: Client) -> Announcer {
        Announcer::start_behind(client, Fence::default())
    }

    /// One that creates no Event.
    pub fn silent() -> Announcer {
        Announcer(channel(1).0)
    }

    pub fn start_behind(client: Client, fence: Fence) -> Announcer {
        let (sender, queue) = channel(QUEUE);
        let send = move |event: KubeEvent| {
            let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
            let api = Api::namespaced(client.clone(), namespace);
            let fence = fence.clone();
            async move {
                fence.pass().await;
                let params = PostParams {
                    field_manager: Some(names::FIELD_MANAGER.into()),
                    dry_run: false,
                };
                match tokio::time::timeout(CALL_TIMEOUT, api.create(&params, &event)).await {
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) => warn!(%error, "cannot create an Event"),
                    Err(error) => warn!(%error, "cannot create an Event"),
                }
            }
        };
        let events = stream::unfold(queue, gather).flat_map(stream::iter);
        tokio::spawn(events.for_each_concurrent(CONCURRENT_CALLS, send));
        Announcer(sender)
    }

    /// In the daemon's log too.
    pub(crate) fn tell(&self, owner: &Owner, events: &[Event], envelopes: &[Envelope]) {
        for (event, envelope) in events.iter().zip(envelopes) {
            let said = event.to_string();
            info!(
                namespace = owner.namespace,
                rollout = owner.name,
                said,
                "{}",
                envelope.kind
            );
            self.announce(owner, event, envelope);
        }
    }

    fn announce(&self, owner: &Owner, event: &Event, envelope: &Envelope) {
        let Some(severity) = event.severity() else {
            return;
        };
        let resource = owner.kind.resource();
        let mut message = event.to_string();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let announcement = KubeEvent {
            metadata: ObjectMeta {
                // Times are whole seconds, and kubectl breaks ties by name: these sort by time.
                name: Some(format!("tranche.{}", envelope.id.simple())),
                namespace: Some(owner.namespace.clone()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(resource.api_version),
                kind: Some(resource.kind),
                namespace: Some(owner.namespace.clone()),
                name: Some(owner.name.clone()),
                uid: Some(owner.uid.clone()),
                ..ObjectReference::default()
            },
            type_: Some(severity.event_type().into()),
            reason: Some(envelope.kind.clone()),
            message: Some(message),
            count: Some(1),
            first_timestamp: Some(Time(envelope.time)),
            last_timestamp: Some(Time(envelope.time)),
            source: Some(EventSource {
                component: Some(names::FIELD_MANAGER.into()),
                host: None,
            }),
            ..KubeEvent::default()
        };
        if let Err(TrySendError::Full(_)) = self.0.try_send(announcement) {
            warn!("too many Events are waiting; dropped one");
        }
    }
}

type Queue = Receiver<KubeEvent>;

async fn gather(mut queue: Queue) -> Option<(Vec<KubeEvent>, Queue)> {
    let first = queue.recv().await?;
    tokio::time::sleep(GATHERING).await;
    let more = std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUE);
    let all = fold([first].into_iter().chain(more));
    Some((all, queue))
}

/// Of an unbroken run of a rollout's progress, keeps the last Event of each reason, with the count of all.
fn fold(events: impl Iterator<Item = KubeEvent>) -> Vec<KubeEvent> {
    let mut all = Vec::<Option<KubeEvent>>::new();
    let mut runs = HashMap::<_, HashMap<_, _>>::new();
    for mut event in events {
        let reason = PROGRESS
            .iter()
            .find(|it| event.reason.as_deref() == Some(it));
        let places = runs.entry(event.involved_object.uid.clone()).or_default();
        if reason.is_none() {
            places.clear();
        }
        let place = reason.and_then(|reason| places.insert(reason, all.len()));
        if let Some(earlier) = place.and_then(|place| all.get_mut(place)?.take()) {
            event.count = earlier.count.map(|count| count + 1);
            event.first_timestamp = earlier.first_timestamp;
        }
        all.push(Some(event));
    }
    all.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_unbroken_progress_of_one_rollout_is_folded() {
        let events = [
            ("a", "BatchReady"),
            ("b", "BatchReady"),
            ("a", "BatchReady"),
            ("a", "StepApproved"),
            ("a", "StepApproved"),
            ("a", "BatchReady"),
        ];
        let events = events
            .into_iter()
            .enumerate()
            .map(|(index, (uid, reason))| {
                let event = json!({
                    "metadata": {},
                    "involvedObject": {"uid": uid},
                    "reason": reason,
                    "message": index.to_string(),
                    "count": 1,
                });
                serde_json::from_value(event).unwrap()
            });
        let left = fold(events)
            .into_iter()
            .map(|it| json!([it.message, it.count]));
        let expected = json!([["1", 1], ["2", 2], ["3", 1], ["4", 1], ["5", 1]]);
        assert_eq!(left.collect::<serde_json::Value>(), expected);
    }
}
