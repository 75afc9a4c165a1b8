//! What a state asks of the cluster. Wishes are absolute, so repeating one is harmless.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Amount, Check, Plan, Release, Stage, State, Task, Traffic, Weight, Worker, is_default,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub plan: Arc<Plan>,
    pub release: Option<Release>,
    /// An actor with no wish leaves its objects alone.
    pub pods: Option<Wish<Pods>>,
    pub routes: Option<Wish<Routes>>,
    pub gate: Option<Wish<Check>>,
    pub checks: Option<Wish<Measuring>>,
    /// Restored routes count only once the proxies confirm them. Not so if traffic never moved,
    /// or they have been waited for long enough.
    pub awaits_proxies: bool,
    pub is_set_up: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wish<T> {
    /// The event that made the wish. An answer to any other `seq` is stale.
    pub seq: u64,
    pub value: T,
    /// Not yet confirmed. Once it has been, a further write for it is a repair.
    pub open: bool,
}

impl<T> Wish<T> {
    pub(crate) fn at(seq: u64, value: T) -> Wish<T> {
        Wish {
            seq,
            value,
            open: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pods {
    Established,
    Prepared,
    Batch(Amount),
    Promoted,
    /// As many old pods as can be had without taking the last new one.
    Reinforced,
    Retreated,
    Reverted,
    CleanedUp,
    Finalized,
    Restored,
    Dismantled,
    CaughtUp,
    /// A peer's workloads have our marks, and nothing else is done.
    Inherited,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Routes {
    pub pin: Part<()>,
    pub canary_service: Part<()>,
    pub traffic: Part<Traffic>,
    /// The new version's share falls as old pods get ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub receding: bool,
    /// Without traffic, the routes name the new version all the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub introduced: bool,
    /// Our place among the rollouts that share routes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: Part<()>,
}

/// One of our changes to the network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part<T> {
    #[default]
    Absent,
    Present(T),
    /// Neither built nor undone: an ending will get to it, and must not wait for it.
    AsItIs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measuring {
    pub checks: Vec<Check>,
    /// Before this, a query could blame the new version for what an earlier one did.
    pub metrics_from: Timestamp,
    /// A round at this time can end a wait, whatever the interval.
    pub due: Option<Timestamp>,
}

pub fn wanted(state: &State) -> Option<Wanted> {
    let plan = state.plan.clone()?;
    let progress = &state.progress;
    let pods = progress.pods.value.map(|value| Wish {
        seq: progress.pods.seq,
        value,
        open: progress.pods.open,
    });
    let routes_concern_us = progress.routes.value != Routes::default()
        || progress.stage.awaits() == Some(Worker::Routing);
    let acts = !state.is_suspended();
    // Admission goes by those marks, so even a suspended Canary gets them.
    let is_unmarked = progress.pods.open && state.taken_over_at == Some(progress.pods.seq);
    let marks = is_unmarked.then_some(Wish {
        seq: progress.pods.seq,
        value: Pods::Inherited,
        open: true,
    });
    Some(Wanted {
        release: progress.release.clone(),
        pods: if acts { pods } else { marks },
        routes: (routes_concern_us && acts).then(|| progress.routes.clone()),
        gate: (state.gate().filter(|_| acts).cloned())
            .map(|check| Wish::at(progress.stage_seq, check)),
        checks: state.rounds().and_then(|rounds| {
            let checks = plan.step(rounds.step)?.checks.clone();
            let due = match progress.stage {
                Stage::Checking => Some(state.settled_at(rounds.since)),
                Stage::Paused { until, .. } => until,
                _ => None,
            };
            let metrics_from =
                state.settled_at(state.running()?.tally.metrics_since.unwrap_or(rounds.since));
            Some(Wish::at(
                rounds.seq,
                Measuring {
                    checks,
                    metrics_from,
                    due,
                },
            ))
        }),
        awaits_proxies: progress.undrained && !progress.waived,
        is_set_up: progress.set_up,
        plan,
    })
}

impl Task {
    pub(crate) fn worker(&self) -> Option<Worker> {
        match self {
            Task::Drain | Task::Wait(_) => None,
            Task::Gate(_) => Some(Worker::Analysis),
            Task::ReturnTraffic => Some(Worker::Routing),
            _ if self.pods().is_some() => Some(Worker::Workload),
            _ => Some(Worker::Routing),
        }
    }

    pub(crate) fn restores_routes(&self) -> bool {
        matches!(self, Task::RestoreRoutes | Task::ShiftTraffic(Weight::NONE))
    }

    pub(crate) fn pods(&self) -> Option<Pods> {
        match self {
            Task::Establish => Some(Pods::Established),
            Task::Prepare => Some(Pods::Prepared),
            Task::FillUp => Some(Pods::Batch(Amount::Percent(Weight::ALL))),
            Task::ReturnTraffic | Task::Reinforce => Some(Pods::Reinforced),
            Task::Restore => Some(Pods::Restored),
            Task::Dismantle => Some(Pods::Dismantled),
            Task::CatchUp => Some(Pods::CaughtUp),
            Task::Promote => Some(Pods::Promoted),
            Task::Retreat => Some(Pods::Retreated),
            Task::Revert => Some(Pods::Reverted),
            Task::CleanUp => Some(Pods::CleanedUp),
            Task::Finalize => Some(Pods::Finalized),
            _ => None,
        }
    }
}

impl Routes {
    /// These routes, changed by a task.
    pub(crate) fn after(&self, task: &Task) -> Routes {
        let mut routes = self.clone();
        routes.receding = *task == Task::ReturnTraffic;
        match task {
            Task::PinStableService => routes.pin = Part::Present(()),
            Task::UnpinStableService => routes.pin = Part::Absent,
            Task::CreateCanaryService => routes.canary_service = Part::Present(()),
            Task::RemoveCanaryService => routes.canary_service = Part::Absent,
            Task::ShiftTraffic(weight) => return self.with((*weight).into()),
            Task::IntroduceCanary => routes.introduced = self.traffic == Part::Absent,
            Task::RestoreRoutes => (routes.traffic, routes.introduced) = (Part::Absent, false),
            Task::LeaveSharedRoutes => routes.shared = Part::Absent,
            _ => {}
        }
        routes
    }

    pub(crate) fn with(&self, traffic: Traffic) -> Routes {
        Routes {
            canary_service: Part::Present(()),
            traffic: Part::Present(traffic),
            receding: false,
            introduced: false,
            ..self.clone()
        }
    }

    /// Whether the route objects may carry edits of ours.
    pub(crate) fn are_edited(&self) -> bool {
        self.introduced || self.traffic != Part::Absent
    }

    pub(crate) fn frozen(&self) -> Routes {
        fn freeze(part: &Part<()>) -> Part<()> {
            match part {
                Part::Absent => Part::Absent,
                Part::Present(()) | Part::AsItIs => Part::AsItIs,
            }
        }
        Routes {
            pin: freeze(&self.pin),
            canary_service: freeze(&self.canary_service),
            traffic: if self.are_edited() {
                Part::AsItIs
            } else {
                Part::Absent
            },
            receding: false,
            introduced: false,
            shared: freeze(&self.shared),
        }
    }
}
