//! Walks one stream, checking each event against the one before it.

use crate::database::{Database, Head};
use crate::{Envelope, Error, chain};

pub struct Reader {
    stream: String,
    /// Events beyond this position were not yet durable when the read began.
    acknowledged: u64,
    /// The last event that the caller has.
    seq: u64,
    state: State,
}

enum State {
    Unstarted,
    Reading { head: Head, previous_hash: String },
    Finished,
}

impl Reader {
    pub fn new(stream: &str, after_seq: u64, acknowledged: u64) -> Self {
        Self {
            stream: stream.to_owned(),
            acknowledged,
            seq: after_seq,
            state: State::Unstarted,
        }
    }

    /// The next event. Nothing follows an error, since nothing after it can be checked.
    pub fn next(&mut self, database: &Database) -> Result<Option<Envelope>, Error> {
        let (head, previous_hash) = match std::mem::replace(&mut self.state, State::Finished) {
            State::Unstarted => match database.head(&self.stream)? {
                Some(head) if head.seq > self.seq => (head, self.starting_hash(database)?),
                _ => return Ok(None),
            },
            State::Reading {
                head,
                previous_hash,
            } => (head, previous_hash),
            State::Finished => return Ok(None),
        };
        self.seq += 1;
        let envelope = chain::verify(&self.line(database)?, &previous_hash)
            .map_err(|reason| self.broken(reason))?;
        if envelope.stream != self.stream || envelope.seq != self.seq {
            let Envelope { stream, seq, .. } = envelope;
            return Err(self.broken(format!("seq {seq} of stream {stream} is in its place")));
        }
        if envelope.position > self.acknowledged {
            return Ok(None);
        }
        if self.seq < head.seq {
            self.state = State::Reading {
                head,
                previous_hash: envelope.hash.clone(),
            };
        } else if envelope.hash != head.hash {
            return Err(self.broken("the hash is not the one in the stream's head"));
        }
        Ok(Some(envelope))
    }

    fn starting_hash(&self, database: &Database) -> Result<String, Error> {
        if self.seq == 0 {
            return Ok(chain::ORIGIN.to_owned());
        }
        let line = self.line(database)?;
        chain::claimed_hash(&line)
            .map(str::to_owned)
            .map_err(|reason| self.broken(reason))
    }

    fn line(&self, database: &Database) -> Result<Vec<u8>, Error> {
        let line = database.line(&self.stream, self.seq)?;
        line.ok_or_else(|| self.broken("the event, or a part of it, is missing"))
    }

    fn broken(&self, reason: impl Into<String>) -> Error {
        Error::BrokenStream {
            stream: self.stream.clone(),
            seq: self.seq,
            reason: reason.into(),
        }
    }
}
