//! Reads the streams of chosen subjects together, in the order of the log.

use std::collections::{BTreeSet, HashMap};

use crate::database::Database;
use crate::reader::{After, NOT_THE_HEAD, Reader};
use crate::record::Record;
use crate::{Envelope, Error, chain, sealing};

const TAIL_AT_ONCE: u64 = 512;

pub enum Selection {
    Subject(String),
    Subjects(Box<dyn Fn(&str) -> bool + Send>),
}

impl Selection {
    fn has(&self, subject: &str) -> bool {
        match self {
            Selection::Subject(chosen) => chosen == subject,
            Selection::Subjects(chooses) => chooses(subject),
        }
    }
}

/// Sealing and retention may go on meanwhile.
pub(crate) struct Walk {
    selection: Selection,
    after: u64,
    /// Everything up to here is returned, or in `unpacked`.
    position: u64,
    last: u64,
    unpacked: std::vec::IntoIter<Record>,
    /// Every chosen stream. For several subjects that is costly, and the tail does without.
    streams: Option<BTreeSet<String>>,
    /// The `seq` and hash last returned, by stream.
    previous: HashMap<String, (u64, String)>,
}

impl Walk {
    pub fn new(selection: Selection, after: u64, last: u64) -> Walk {
        Walk {
            selection,
            after,
            position: after,
            last,
            unpacked: Vec::new().into_iter(),
            streams: None,
            previous: HashMap::new(),
        }
    }

    /// Nothing follows an error.
    pub fn next(&mut self, database: &Database) -> Result<Option<Envelope>, Error> {
        self.advance(database).inspect_err(|_| {
            (self.position, self.unpacked) = (self.last, Vec::new().into_iter());
            self.previous.clear();
        })
    }

    fn advance(&mut self, database: &Database) -> Result<Option<Envelope>, Error> {
        if let (Selection::Subject(subject), None) = (&self.selection, &self.streams) {
            let streams = database.streams_of(subject, self.last)?;
            // Damage from before its first event is none of its concern.
            let before = (streams.first()).map_or(self.last, |(_, began)| began.saturating_sub(1));
            self.position = self.position.max(before);
            self.streams = Some(streams.into_iter().map(|(stream, _)| stream).collect());
        }
        loop {
            if let Some(record) = self.unpacked.next() {
                match self.verify(database, &record)? {
                    Some(envelope) => return Ok(Some(envelope)),
                    None => continue,
                }
            }
            if self.position >= self.last {
                return self.compare_heads(database).map(|()| None);
            }
            // The tail first: what leaves it is in a chunk by then.
            if !self.unpack_tail(database)? {
                self.unpack_chunk(database)?;
            }
        }
    }

    /// No later event vouches for a stream's last.
    fn compare_heads(&mut self, database: &Database) -> Result<(), Error> {
        for (stream, (seq, hash)) in std::mem::take(&mut self.previous) {
            if (database.head(&stream)?).is_some_and(|head| head.seq == seq && head.hash != hash) {
                return Err(Error::broken(&stream, seq, NOT_THE_HEAD));
            }
        }
        Ok(())
    }

    /// False if the next position is not in the tail.
    fn unpack_tail(&mut self, database: &Database) -> Result<bool, Error> {
        let (first, mut records) = (self.position + 1, Vec::new());
        let last = self.last.min(self.position + TAIL_AT_ONCE);
        for (position, stream) in database.streams_at(first..=last)? {
            if position != self.position + 1 {
                break;
            }
            if self.wants(database, &stream)? {
                match database.record(position) {
                    Ok(Some(record)) => records.push(record),
                    // The events before a damaged one are returned first.
                    Err(error) if records.is_empty() => return Err(error),
                    Ok(None) | Err(_) => break,
                }
            }
            self.position = position;
        }
        self.unpacked = records.into_iter();
        Ok(self.position >= first)
    }

    fn unpack_chunk(&mut self, database: &Database) -> Result<(), Error> {
        let wanted = self.position + 1..=self.last;
        let chunk = database.chunk_after(self.position)?;
        let chunk = chunk.ok_or_else(|| sealing::missing(database, self.position + 1))?;
        let mut records = match chunk.read_streams(database.dir(), self.streams(database)?) {
            // Retention has replaced the file.
            Err(_) if database.chunk_after(self.position)?.as_ref() != Some(&chunk) => {
                return Ok(());
            }
            records => records?,
        };
        records.retain(|record| wanted.contains(&record.position));
        (self.unpacked, self.position) = (records.into_iter(), chunk.last);
        Ok(())
    }

    fn wants(&self, database: &Database, stream: &str) -> Result<bool, Error> {
        Ok(match &self.streams {
            Some(streams) => streams.contains(stream),
            None => (database.head(stream)?).is_some_and(|head| self.selection.has(&head.subject)),
        })
    }

    fn streams(&mut self, database: &Database) -> Result<&BTreeSet<String>, Error> {
        if self.streams.is_none() {
            let mut heads = database.heads()?;
            heads.retain(|_, head| self.selection.has(&head.subject));
            self.streams = Some(heads.into_keys().collect());
        }
        Ok(self.streams.get_or_insert_default())
    }

    /// None for an event that retention has removed, although its chunk still holds it.
    fn verify(&mut self, database: &Database, record: &Record) -> Result<Option<Envelope>, Error> {
        let Record { stream, seq, .. } = record;
        let before = seq.saturating_sub(1);
        let hash = match self.previous.remove(stream) {
            Some((returned, hash)) if returned == before => Some(hash),
            returned => {
                let cut = database.cut(stream)?.map(|cut| cut.through);
                let cut = cut.unwrap_or_default();
                if *seq <= cut.seq {
                    return Ok(None);
                } else if before == cut.seq {
                    Some(cut.hash)
                } else if returned.is_some() || self.after == 0 {
                    let missing = returned.map_or(0, |(seq, _)| seq).max(cut.seq) + 1;
                    return Err(Error::broken(stream, missing, "the event is missing"));
                } else {
                    self.look_up_hash(database, stream, before)?
                }
            }
        };
        let envelope = match hash {
            Some(hash) => chain::verify(&record.line, &hash),
            None => chain::decode(&record.line),
        };
        let envelope = envelope.map_err(|reason| Error::broken(stream, *seq, reason))?;
        (self.previous).insert(stream.clone(), (*seq, envelope.hash.clone()));
        Ok(Some(envelope))
    }

    /// That searches the chunks, which is too slow for each stream of several subjects.
    fn look_up_hash(
        &self,
        database: &Database,
        stream: &str,
        seq: u64,
    ) -> Result<Option<String>, Error> {
        let head = match self.selection {
            Selection::Subject(_) => database.head(stream)?,
            Selection::Subjects(_) => None,
        };
        let mut reader = Reader::new(stream, After::Seq(seq), self.last);
        (head.map(|head| reader.claimed_hash(database, &head, seq))).transpose()
    }
}
