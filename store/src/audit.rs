//! Checks a whole log, given its lines in order. It knows nothing of where they are stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use crate::head::{self, Cut, Head, Heads};
use crate::keys::MAX_NAME_BYTES;
use crate::reader::NOT_THE_HEAD;
use crate::record::Record;
use crate::{Envelope, Error, Note, chain};

/// A log at one moment, as its storage describes it.
pub struct Outline {
    pub id: Uuid,
    pub position: u64,
    pub heads: Heads,
    pub cuts: Vec<Cut>,
}

/// A log that was found whole.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub id: Uuid,
    pub position: u64,
    pub digest: String,
    pub streams: u64,
    pub events: u64,
    /// By retention.
    pub removed: u64,
    /// To damage, as recoveries found.
    pub lost: u64,
    /// The gaps, recoveries and accepted rewrites on record.
    pub incidents: Vec<Incident>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Incident {
    pub time: Timestamp,
    #[serde(flatten)]
    pub note: Note,
}

#[derive(Default)]
pub struct Audit {
    heads: Heads,
    position: u64,
    events: u64,
    /// The cuts from which streams begin, and those that the log's own stream records.
    cuts: BTreeMap<String, Cut>,
    recorded_cuts: BTreeMap<String, Cut>,
    incidents: Vec<Incident>,
}

impl Audit {
    /// Call it before any event.
    pub fn cut(&mut self, cut: Cut) {
        self.heads.insert(cut.stream.clone(), cut.head());
        self.cuts.insert(cut.stream.clone(), cut);
    }

    /// Whether retention has removed the event. It can still be in a chunk that awaits its rewrite.
    pub fn is_removed(&self, record: &Record) -> bool {
        (self.cuts.get(&record.stream)).is_some_and(|cut| record.seq <= cut.through.seq)
    }

    /// Takes the next event. One that is refused changes nothing.
    pub fn admit(&mut self, record: &Record) -> Result<Envelope, Error> {
        let head = self.heads.get(&record.stream);
        let (before, hash) = head.map_or((0, chain::ORIGIN), |head| (head.seq, &head.hash));
        let seq = before.saturating_add(1);
        let broken = |reason| Error::broken(&record.stream, seq, reason);
        if record.seq != seq {
            return Err(broken(format!("seq {} is in its place", record.seq)));
        }
        let envelope = chain::verify(&record.line, hash).map_err(broken)?;
        let Envelope {
            stream,
            subject,
            position,
            ..
        } = &envelope;
        let is_in_place = (stream.as_str(), envelope.seq) == record.key()
            && *position == record.position
            && (self.position + 1..=MAX_POSITION).contains(position)
            && head.is_none_or(|head| head.subject == *subject)
            && [stream, subject]
                .iter()
                .all(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
        if !is_in_place {
            return Err(broken(format!(
                "it does not belong after position {}",
                self.position
            )));
        }
        let head = Head {
            subject: subject.clone(),
            seq,
            hash: envelope.hash.clone(),
        };
        self.heads.insert(stream.clone(), head);
        (self.position, self.events) = (*position, self.events + 1);
        match Note::of(&envelope) {
            Some(Note::EventsRemoved { cuts }) => {
                self.recorded_cuts
                    .extend(cuts.into_iter().map(|cut| (cut.stream.clone(), cut)));
            }
            Some(note) => self.incidents.push(Incident {
                time: envelope.time,
                note,
            }),
            None => {}
        }
        Ok(envelope)
    }

    pub fn heads(&self) -> &Heads {
        &self.heads
    }

    /// Checks that the streams ended where the storage says that they do.
    pub fn compare(&self, stored: &Heads) -> Result<(), Error> {
        let mut streams = stored.keys().chain(self.heads.keys());
        let Some(stream) = streams.find(|stream| stored.get(*stream) != self.heads.get(*stream))
        else {
            return Ok(());
        };
        let [found, wanted] =
            [&self.heads, stored].map(|heads| heads.get(stream).map_or(0, |head| head.seq));
        Err(match found < wanted {
            true => Error::broken(stream, found + 1, "the event is missing"),
            false => Error::broken(stream, found, NOT_THE_HEAD),
        })
    }

    /// Checks that whatever is missing is on record.
    pub fn finish(&self, id: Uuid) -> Result<Summary, Error> {
        let mut cuts = self.cuts.iter();
        if let Some((stream, cut)) =
            cuts.find(|(stream, cut)| self.recorded_cuts.get(*stream) != Some(cut))
        {
            let reason = "the events up to it are gone, and no removal is on record";
            return Err(Error::broken(stream, cut.through.seq, reason));
        }
        let removed =
            (self.cuts.values()).fold(0, |sum: u64, cut| sum.saturating_add(cut.through.seq));
        let lost = self
            .incidents
            .iter()
            .rev()
            .find_map(|incident| match incident.note {
                Note::LogRecovered { lost, .. } => Some(lost),
                _ => None,
            });
        let lost = lost.unwrap_or(0);
        let counted = self.events.saturating_add(removed).saturating_add(lost);
        if counted != self.position {
            return Err(Error::Unaccounted {
                position: self.position,
                counted,
            });
        }
        Ok(Summary {
            id,
            position: self.position,
            digest: head::digest(&self.heads),
            streams: self.heads.len() as u64,
            events: self.events,
            removed,
            lost,
            incidents: self.incidents.clone(),
        })
    }
}

/// Far beyond any real log, and far from overflowing.
const MAX_POSITION: u64 = 1 << 53;

/// Checks every event, and passes on each line that is good.
pub fn run(
    outline: &Outline,
    records: impl Iterator<Item = Result<Record, Error>>,
    mut take: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<Summary, Error> {
    let mut audit = Audit::default();
    outline.cuts.iter().for_each(|cut| audit.cut(cut.clone()));
    for record in records {
        let record = record?;
        if !audit.is_removed(&record) {
            audit.admit(&record)?;
            take(&record.line)?;
        }
    }
    audit.compare(&outline.heads)?;
    audit.finish(outline.id)
}
