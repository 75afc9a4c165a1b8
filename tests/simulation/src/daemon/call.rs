//! One write, as the guarded writer makes it: it returns only when the cache shows what became of it.

use tranche_cluster::{Cache, Write, WriteError};
use tranche_domain::Worker;

use super::Outside;
use crate::agenda::Task;

#[derive(Clone, Copy)]
pub enum Caller {
    Rollout,
    Reactor(Worker),
}

pub enum Answer {
    /// With the object's new version, if it still exists.
    Written(Option<String>),
    Conflict,
    /// It may have landed all the same.
    Failure,
}

pub(super) struct Call {
    write: Write,
    pub(super) answer: Option<Answer>,
}

impl Call {
    pub(super) fn send(write: Write, caller: Caller, outside: &mut Outside) -> Call {
        let arrival = Task::Arrival(outside.life, caller, Box::new(write.clone()));
        outside.agenda.after(1..=15, arrival);
        Call {
            write,
            answer: None,
        }
    }

    /// Takes the call away once it has returned.
    pub(super) fn finish(
        call: &mut Option<Call>,
        cache: &Cache,
        outside: &Outside,
    ) -> Option<(Write, Result<(), WriteError>)> {
        let Call { write, answer } = call.take_if(|call| call.has_returned(cache, outside))?;
        let failed = |cause: &str| WriteError::Failed {
            purpose: write.purpose.clone(),
            cause: cause.to_owned(),
            for_good: false,
        };
        let result = match answer? {
            Answer::Written(version) if write.was_undone(version.as_deref()) => {
                Err(failed("it had no effect"))
            }
            Answer::Written(_) => Ok(()),
            Answer::Conflict => Err(WriteError::Stale),
            Answer::Failure => Err(failed("the server is unwell")),
        };
        Some((write, result))
    }

    fn has_returned(&self, cache: &Cache, outside: &Outside) -> bool {
        let Write {
            kind,
            namespace,
            name,
            read_at,
            ..
        } = &self.write;
        let live = outside.api.get(*kind, name);
        let written = match &self.answer {
            None => return false,
            Some(Answer::Written(version)) => version.as_deref(),
            Some(_) if self.write.may_land_later() => live.as_ref().map(|live| live.version()),
            Some(_) => None,
        };
        self.write
            .is_settled_by(cache.get(*kind, namespace, name).as_ref(), written)
            || live.as_ref().map(|live| live.version()) == read_at.as_deref()
    }
}
