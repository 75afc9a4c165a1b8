//! The log's own stream, which tells what has happened to the log itself. It is never cut.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Append, Cut, Envelope, NewEvent, Witness};

/// Its name and its subject.
pub const STREAM: &str = "log";
/// Keeps the event that records them small.
pub(crate) const CUTS_AT_ONCE: usize = 64;

/// These types are part of the format: add to them, never change them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all_fields = "camelCase")]
pub enum Note {
    /// The log, which ended at `position`, lacks events that had been witnessed.
    GapFound {
        witness: Witness,
        position: u64,
    },
    /// The log contradicts a witness, and an operator has had it used all the same.
    RewriteAccepted {
        witness: Witness,
    },
    LogRecovered {
        damage: String,
        kept: u64,
        lost: u64,
    },
    EventsRemoved {
        cuts: Vec<Cut>,
    },
}

impl Note {
    /// `None` for an event of another stream, or of a later release.
    pub fn of(envelope: &Envelope) -> Option<Note> {
        let tagged = (envelope.stream == STREAM)
            .then(|| json!({ "type": envelope.kind, "data": envelope.data }));
        serde_json::from_value(tagged?).ok()
    }

    pub(crate) fn of_cuts(cuts: &[Cut]) -> impl Iterator<Item = Note> {
        (cuts.chunks(CUTS_AT_ONCE)).map(|cuts| Note::EventsRemoved { cuts: cuts.into() })
    }

    pub(crate) fn append(&self, expected_seq: u64) -> Append {
        let mut tagged = json!(self);
        let event = NewEvent {
            id: Uuid::now_v7(),
            time: Timestamp::now(),
            kind: tagged["type"].as_str().unwrap_or_default().to_owned(),
            version: 1,
            actor: "tranche".into(),
            release: None,
            cause: None,
            data: tagged.get_mut("data").map(Value::take).unwrap_or_default(),
        };
        Append {
            stream: STREAM.into(),
            subject: STREAM.into(),
            expected_seq,
            events: vec![event],
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Note::GapFound { witness, position } if witness.position <= *position => write!(
                f,
                "events are missing: log {} had reached position {}, and this one, at {position}, cannot be shown to hold them",
                witness.log, witness.position
            ),
            Note::GapFound { witness, position } => write!(
                f,
                "events are missing: log {} had reached position {}, and this one went on from {position}",
                witness.log, witness.position
            ),
            Note::RewriteAccepted { witness } => write!(
                f,
                "the log was accepted although its events up to position {} had been changed",
                witness.position
            ),
            Note::LogRecovered { damage, kept, lost } => {
                write!(
                    f,
                    "the log was recovered with {kept} events kept and {lost} lost ({damage})"
                )
            }
            Note::EventsRemoved { cuts } => write!(f, "retention cut {} streams", cuts.len()),
        }
    }
}
