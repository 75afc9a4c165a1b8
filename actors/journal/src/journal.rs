//! One rollout's stream, and what its next append needs to know of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tranche_domain::{Event, Input, State, evolve};
use tranche_store::{Append, Envelope};
use uuid::Uuid;

use crate::{Fold, new_event};

/// So that a release that runs for months can be cut too.
const MOST_EVENTS_BETWEEN_STATES: u64 = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub state: State,
    /// The event that entered the present stage: the cause of whatever ends it.
    stage_event: Option<Uuid>,
}

/// Events, and what led to them.
pub struct Decided<'a> {
    pub input: &'a Input,
    pub events: &'a [Event],
    pub time: Timestamp,
}

impl Journal {
    /// The name of its snapshots.
    pub const NAME: &str = "journal";

    /// What to append for a decision, and the journal once that is durable.
    pub fn draft(&self, stream: &str, subject: String, decided: Decided) -> (Append, Journal) {
        let Decided {
            input,
            events,
            time,
        } = decided;
        let mut next = self.clone();
        let mut cause = match input {
            Input::Commanded(command) => Some(command.id.clone()),
            Input::Answered { .. }
            | Input::Measured { .. }
            | Input::Gated { .. }
            | Input::TimePassed => self.stage_event.map(String::from),
            Input::Observed(_) | Input::Wrote { .. } => None,
        };
        let mut draft = |event: &Event| {
            let id = Uuid::now_v7();
            // A retry comes after the end of the release that it is about.
            let retried = (next.state.progress.release.as_ref())
                .filter(|_| matches!(event, Event::RetryRequested(_)));
            let before = next.release().or(retried.map(|release| release.number));
            next.advance(event, id, time);
            new_event(
                event,
                id,
                time,
                next.release().or(before),
                cause.replace(id.to_string()),
            )
        };
        let append = Append {
            stream: stream.to_owned(),
            subject,
            expected_seq: self.state.seq,
            events: events.iter().map(&mut draft).collect(),
        };
        (append, next)
    }

    /// The event to add to a decision so that retention can cut the stream there, if one is due.
    pub fn whole_state_after(&self, events: &[Event], time: Timestamp) -> Option<Event> {
        let stretch = |seq: u64| seq / MOST_EVENTS_BETWEEN_STATES;
        let is_due = events
            .iter()
            .any(|event| matches!(event, Event::ReleaseEnded { .. }))
            || stretch(self.state.seq + events.len() as u64 + 1) > stretch(self.state.seq);
        is_due.then(|| {
            let state = (events.iter()).fold(self.state.clone(), |state, event| {
                evolve(state, event, time)
            });
            Event::StateRecorded(Box::new(state))
        })
    }

    fn release(&self) -> Option<u32> {
        self.state.running().map(|release| release.number)
    }

    fn advance(&mut self, event: &Event, id: Uuid, time: Timestamp) {
        self.state = evolve(std::mem::take(&mut self.state), event, time);
        // A replay may begin with the whole state, and so could know of no earlier event.
        if self.state.progress.stage_seq == self.state.seq
            || matches!(event, Event::StateRecorded(_))
        {
            self.stage_event = Some(id);
        }
    }
}

impl Fold for Journal {
    fn after(seq: u64) -> Journal {
        Journal {
            state: State::after(seq),
            stage_event: None,
        }
    }

    fn fold(&mut self, event: &Event, envelope: &Envelope) {
        self.state.seq = envelope.seq - 1;
        self.advance(event, envelope.id, envelope.time);
    }
}

impl Fold for State {
    fn after(seq: u64) -> State {
        State {
            seq,
            ..State::default()
        }
    }

    fn fold(&mut self, event: &Event, envelope: &Envelope) {
        // Retention may have overtaken the reader, which then goes on from the whole state.
        self.seq = envelope.seq - 1;
        *self = evolve(std::mem::take(self), event, envelope.time);
    }
}
