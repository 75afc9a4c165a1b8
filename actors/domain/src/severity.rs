//! How much an event matters to the people who watch a rollout.

use serde::{Deserialize, Serialize};

use crate::{Ending, Event, Finding};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Severity {
    /// Worth a Kubernetes Event, and no alert.
    Routine,
    Info,
    Warning,
    Error,
}

impl Severity {
    /// As the type of a Kubernetes Event.
    pub fn event_type(self) -> &'static str {
        if self >= Severity::Warning {
            "Warning"
        } else {
            "Normal"
        }
    }
}

impl Event {
    /// None for the small moves that only the log keeps.
    pub fn severity(&self) -> Option<Severity> {
        Some(match self {
            Event::PlanAccepted { .. }
            | Event::WorkloadTakenOver {}
            | Event::RoutesTakenOver {}
            | Event::SetupStarted { .. }
            | Event::TeardownStarted {}
            | Event::TaskStarted { .. }
            | Event::TaskCompleted { .. }
            | Event::StepStarted { .. }
            | Event::BatchStarted { .. }
            | Event::BatchProgressed { .. }
            | Event::RoutingStarted { .. }
            | Event::ChecksStarted { .. }
            | Event::ChecksMeasured {
                finding: Finding::Passed,
                ..
            }
            | Event::PauseElapsed { .. }
            | Event::StepsPassed {}
            | Event::ReroutingCompleted {}
            | Event::StateRecorded(_)
            | Event::Delivered { .. } => return None,
            Event::ReleaseFailed { .. }
            | Event::ReleaseHeld { .. }
            | Event::FailureReported { .. }
            | Event::PromotionFailed { .. } => Severity::Error,
            // A fleet that moves in is no reason to alert each of its teams.
            Event::Adopted { checkpoint, .. } if checkpoint.mark.peer().is_some() => {
                Severity::Routine
            }
            Event::Adopted { .. }
            | Event::Blocked(_)
            | Event::ConfirmationWaived {}
            | Event::TaskWaived { .. }
            | Event::EditOverruled(_)
            | Event::GateRefused { .. }
            | Event::GateRedefined { .. }
            | Event::ReleaseAborted(_)
            | Event::UndoStarted(_)
            | Event::PromotionRequested(_)
            | Event::StepJumped { .. }
            | Event::HandBackStarted { .. }
            | Event::RollbackOrdered {}
            | Event::ReleaseAbandoned {}
            | Event::ReleaseSkipped { .. }
            | Event::CommandRefused { .. } => Severity::Warning,
            Event::SetupCompleted {}
            | Event::ReleaseStarted { .. }
            | Event::RollbackWindowEntered {}
            | Event::PauseStarted { until: None, .. }
            | Event::ReleaseEnded {
                outcome: Ending::Promoted | Ending::RolledBack,
            } => Severity::Info,
            _ => Severity::Routine,
        })
    }
}
