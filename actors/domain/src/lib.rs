//! The rules of a release, as pure functions.
//!
//! [`decide`] turns an input into events, [`evolve`] folds events into a [`State`], and [`wanted`]
//! says what that state asks of the cluster. Nothing here does I/O or reads a clock.

mod amount;
mod bypass;
mod change;
mod checks;
mod decide;
mod event;
mod evolve;
mod input;
mod legacy;
mod narrate;
mod plan;
mod policy;
mod routing;
mod severity;
mod standing;
mod state;
mod tally;
mod urgency;
mod wanted;

pub use amount::{Amount, InvalidAmount, Reach, Weight};
pub use change::{Change, How};
pub use checks::{
    Analysis, Bounds, Check, CheckRole, Finding, Measurement, Number, OnDoubt, Verdict,
};
pub use decide::{DirectAbort, decide};
pub use event::{Event, HandBackCause, Steered, Via};
pub use evolve::evolve;
pub use input::{
    Checkpoint, Command, Facts, Input, Mark, Mode, Observation, Outcome, Overruled, PodCount,
    Problem, ProblemKind, Round, Verb, Worker, Workload,
};
pub use legacy::{Inherited, Legacy, Peer, Reached};
pub use plan::{Ending, Pause, Plan, PodMetadata, Step, Style, Task, TaskList, WorkloadRef};
pub use policy::{Interest, Listener, OnDeletion, OnFailure, Policy};
pub use routing::{
    Header, HeaderChanges, ObjectRef, PathMatch, RequestMatch, Route, Router, Routing, Traffic,
    ValueMatch,
};
pub use severity::Severity;
pub use standing::{Fate, Standing};
pub use state::{Answer, Progress, Promotion, Release, Requests, Revision, Stable, Stage, State};
pub use tally::{Counts, LastRound, Rounds, Tally};
pub use urgency::urgent_events;
pub use wanted::{Measuring, Part, Pods, Routes, Wanted, Wish, wanted};

/// A field that was added to the log's format is left out where it says nothing.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
