//! Drives each Deployment that asks for a partition by annotation alone.

use serde::{Deserialize, Serialize};
use tranche_cluster::role::Unfinished;
use tranche_cluster::workloads::{self, Subject, strategy};
use tranche_cluster::{Kind, Object, View};
use tranche_domain::{Amount, Event, ProblemKind, Revision};

use crate::lone::{Moment, Next, Told};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Annotated {
    request: Option<Event>,
    reached: bool,
    last: Option<Revision>,
    /// The one that the newest revision replaced. A return to it leaves it so.
    earlier: Option<Revision>,
}

impl Annotated {
    /// Whether it pauses, only scales, or is for the revision before the newest.
    fn goes_no_further(&self, request: &Event) -> bool {
        let Some((revision, partition, paused)) = aim(request) else {
            return false;
        };
        paused
            || self.request.as_ref().and_then(aim) == Some((revision, partition, paused))
            || self.earlier.as_ref() == Some(revision)
    }
}

fn aim(request: &Event) -> Option<(&Revision, Amount, bool)> {
    match request {
        Event::PartitionRequested {
            revision,
            partition,
            paused,
            ..
        } => Some((revision, *partition, *paused)),
        _ => None,
    }
}

impl Told for Annotated {
    const KIND: Kind = Kind::Deployment;

    fn objects(view: &View) -> Vec<Object> {
        // The annotation is a part of Kruise's API.
        match view.settings().fleet.without_kruise {
            true => Vec::new(),
            false => view.marked(Self::KIND),
        }
    }

    fn note(&mut self, event: Event) {
        if let Some((revision, ..)) = aim(&event)
            && self.last.as_ref() != Some(revision)
        {
            let last = self.last.replace(revision.clone());
            if self.earlier != self.last {
                self.earlier = last;
            }
        }
        self.reached = matches!(event, Event::PartitionReached { .. });
        if !self.reached {
            self.request = Some(event).filter(|event| *event != Event::PartitionLifted {});
        }
    }

    fn next(&self, &Moment { view, owner, .. }: &Moment) -> Next {
        let found = view.find(owner).filter(strategy::is_taken_over);
        let rollout = workloads::rollout_of(view, owner.kind, &owner.namespace, &owner.name);
        let is_released_by_rollout =
            |found: &Object| rollout.is_some() && workloads::is_held(found);
        let subject = match found {
            Some(found) if !found.is_deleting() && !is_released_by_rollout(&found) => {
                Subject::deployment(view, found)
            }
            _ if self.request.is_some() => return Next::Record(Event::PartitionLifted {}),
            Some(_) => return Next::Wait(None),
            None => return Next::Stop,
        };
        let asked = strategy::read(&subject.object);
        let request = match &asked {
            Ok(asked) => Event::PartitionRequested {
                revision: subject.revision.clone(),
                images: workloads::images(&subject.object),
                partition: asked.partition,
                paused: asked.paused,
                replicas: subject.replicas(),
            },
            Err(why) => Event::Blocked(ProblemKind::InvalidPlan.because(why)),
        };
        if self.request.as_ref() != Some(&request) {
            return match self.goes_no_further(&request) {
                true => Next::RecordUrgently(request),
                false => Next::Record(request),
            };
        }
        match asked.map(|asked| tranche_workload::follow_annotation(view, &subject, &asked)) {
            Ok(Ok(pods)) if !self.reached => Next::Record(Event::PartitionReached { pods }),
            Ok(Err(Unfinished::Write(write))) => Next::Write(write),
            _ => Next::Wait(None),
        }
    }
}
