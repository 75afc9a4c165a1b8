//! Rebuilds a damaged log from what is whole in it: each stream, up to its first bad event.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use uuid::Uuid;

use crate::audit::Audit;
use crate::builder::Builder;
use crate::directory::Lock;
use crate::record::Record;
use crate::salvage::Salvage;
use crate::watermark::Watermark;
use crate::{Cut, Envelope, Error, Log, Note, Summary, chain, manifest, notes, replace};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    /// What was wrong. If nothing was, nothing has changed.
    pub damage: Option<String>,
    pub set_aside: Option<PathBuf>,
    /// The subjects that are known to have lost events. Any that are left are in the files set aside.
    pub shortened: BTreeSet<String>,
    /// The log as it is now.
    pub log: Summary,
}

pub fn recover(dir: &Path) -> Result<Recovery, Error> {
    let mut set_aside = None;
    if replace::is_under_way(dir) {
        let _lock = Lock::acquire(dir)?;
        set_aside = replace::finish(dir)?;
    }
    let damage = match Log::open_existing(dir).and_then(|log| log.verify()) {
        Ok(log) => {
            return Ok(Recovery {
                damage: None,
                set_aside,
                shortened: BTreeSet::new(),
                log,
            });
        }
        Err(error) if error.is_damage() => error.cause(),
        Err(error) => return Err(error),
    };
    let _lock = Lock::acquire(dir)?;
    let ((log, shortened), set_aside) = replace::with(dir, |new| rebuild(dir, new, &damage))?;
    Ok(Recovery {
        damage: Some(damage),
        set_aside,
        shortened,
        log,
    })
}

fn rebuild(dir: &Path, new: &Path, damage: &str) -> Result<(Summary, BTreeSet<String>), Error> {
    let id = manifest::read_id(dir)
        .ok()
        .flatten()
        .unwrap_or_else(Uuid::now_v7);
    let acknowledged = Watermark::open(dir, id)
        .ok()
        .map(|watermark| watermark.position());
    let salvage = Salvage::search(dir, &new.join("scratch"))?;
    // Only acknowledged events are sealed, so a chunk can show the watermark to be an older copy.
    let acknowledged = acknowledged.map(|position| position.max(salvage.sealed_position()));
    let end = acknowledged.unwrap_or(u64::MAX);
    let (mut audit, mut builder) = (Audit::default(), Builder::new(new, id)?);
    let (mut kept, mut removed, mut position) = (0, 0, acknowledged.unwrap_or(0));
    let (cuts, unrecorded) = find_cuts(&salvage, end)?;
    for cut in cuts {
        removed += cut.through.seq;
        builder.cut(&cut);
        audit.cut(cut);
    }
    let mut shortened = BTreeSet::new();
    salvage.each(|mut candidates| {
        // What lies beyond the watermark was never acknowledged, and may be half an append.
        candidates.retain(|record| record.position <= end && !audit.is_removed(record));
        for record in &candidates {
            if let Ok(envelope) = audit.admit(record) {
                (kept, position) = (kept + 1, position.max(record.position));
                return builder.event(record.clone(), &envelope);
            }
        }
        let envelopes = candidates
            .iter()
            .map(|record| serde_json::from_slice::<Envelope>(&record.line));
        shortened.extend(envelopes.flatten().take(1).map(|envelope| envelope.subject));
        Ok(())
    })?;
    let lost = position.saturating_sub(kept + removed);
    for (stream, head) in salvage.heads.iter().filter(|_| lost > 0) {
        if (audit.heads().get(stream)).is_none_or(|left| left.seq < head.seq) {
            shortened.insert(head.subject.clone());
        }
    }
    let recovered = Note::LogRecovered {
        damage: match acknowledged {
            Some(_) => damage.to_owned(),
            None => format!("{damage}; nothing says where it ended, so more may be lost"),
        },
        kept,
        lost,
    };
    for note in Note::of_cuts(&unrecorded).chain([recovered]) {
        position += 1;
        let record = link(&note, &audit, position)?;
        let envelope = audit.admit(&record)?;
        builder.event(record, &envelope)?;
    }
    let summary = audit.finish(id)?;
    builder.finish(&summary, audit.heads())?;
    Ok((summary, shortened))
}

/// Where retention has cut each stream, and those cuts whose record the damage has taken. Without
/// its cut, nothing of a stream would chain.
fn find_cuts(salvage: &Salvage, end: u64) -> Result<(Vec<Cut>, Vec<Cut>), Error> {
    let (mut notes, mut recorded) = (Audit::default(), BTreeMap::new());
    // By the event that would prove them.
    let mut claimed = BTreeMap::<_, Vec<Cut>>::new();
    salvage.each(|candidates| {
        let own = |record: &&Record| record.stream == notes::STREAM && record.position <= end;
        for record in candidates.iter().filter(own) {
            let is_whole = notes.admit(record).is_ok();
            for cut in cuts_in(record) {
                if is_whole {
                    recorded.insert(cut.stream.clone(), cut);
                } else {
                    let next = (cut.stream.clone(), cut.through.seq.saturating_add(1));
                    claimed.entry(next).or_default().push(cut);
                }
            }
        }
        Ok(())
    })?;
    let mut found = salvage.cuts.clone();
    if !claimed.is_empty() {
        salvage.each(|candidates| {
            for record in candidates {
                let cuts = claimed.get(&(record.stream.clone(), record.seq));
                let proved = cuts.into_iter().flatten().find(|cut| follows(&record, cut));
                found.extend(proved.cloned());
            }
            Ok(())
        })?;
    }
    let mut all = recorded.clone();
    for cut in found {
        if (all.get(&cut.stream)).is_none_or(|known| known.through.seq < cut.through.seq) {
            all.insert(cut.stream.clone(), cut);
        }
    }
    let mut unrecorded: Vec<_> = all.values().cloned().collect();
    unrecorded.retain(|cut| recorded.get(&cut.stream) != Some(cut));
    Ok((all.into_values().collect(), unrecorded))
}

fn cuts_in(record: &Record) -> Vec<Cut> {
    let envelope = serde_json::from_slice(&record.line).ok();
    match envelope.as_ref().and_then(Note::of) {
        Some(Note::EventsRemoved { cuts }) => cuts,
        _ => Vec::new(),
    }
}

fn follows(record: &Record, cut: &Cut) -> bool {
    let mut audit = Audit::default();
    audit.cut(cut.clone());
    audit.admit(record).is_ok()
}

fn link(note: &Note, audit: &Audit, position: u64) -> Result<Record, Error> {
    let head = audit.heads().get(notes::STREAM);
    let (seq, hash) = head.map_or((0, chain::ORIGIN), |head| (head.seq, &head.hash));
    let mut append = note.append(seq);
    let envelope =
        append
            .events
            .remove(0)
            .placed(&append.stream, &append.subject, seq + 1, position, hash);
    let (Envelope { stream, seq, .. }, line) =
        chain::link(envelope).map_err(|reason| Error::InvalidAppend {
            stream: append.stream,
            reason,
        })?;
    Ok(Record {
        stream,
        seq,
        position,
        line,
    })
}
