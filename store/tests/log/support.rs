//! What the tests share.

use std::fs::File;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use tranche_store::{Append, Envelope, Log, NewEvent};

pub const SUBJECT: &str = "rollout/shop/web";

pub fn new_log() -> (TempDir, Log) {
    let dir = tempfile::tempdir().unwrap();
    let log = Log::open(dir.path()).unwrap();
    (dir, log)
}

/// A closed log whose stream `a` has `count` events, each from its own commit.
pub async fn closed_log(count: u64) -> (TempDir, Vec<Envelope>) {
    let (dir, log) = new_log();
    for seq in 0..count {
        log.append(append("a", seq, [json!({ "weight": 20 })]))
            .await
            .unwrap();
    }
    (dir, read_all(&log, "a"))
}

pub fn append(stream: &str, expected_seq: u64, data: impl IntoIterator<Item = Value>) -> Append {
    let event = |data| NewEvent {
        id: uuid::Uuid::now_v7(),
        time: "2026-03-01T12:00:00.5Z".parse().unwrap(),
        kind: "Noted".into(),
        version: 1,
        actor: "alice".into(),
        release: Some("r1".into()),
        cause: None,
        data,
    };
    Append {
        stream: stream.into(),
        subject: SUBJECT.into(),
        expected_seq,
        events: data.into_iter().map(event).collect(),
    }
}

pub fn read_all(log: &Log, stream: &str) -> Vec<Envelope> {
    log.read(stream, 0).collect::<Result<_, _>>().unwrap()
}

/// Opens a closed log's database behind its back.
pub fn open_sled(dir: &Path) -> sled::Db {
    await_sled_closed(dir);
    sled::open(dir.join("sled")).unwrap()
}

/// sled's threads can outlive its last handle by a moment.
pub fn await_sled_closed(dir: &Path) {
    let file = File::open(dir.join("sled/db")).unwrap();
    file.lock().unwrap();
    file.unlock().unwrap();
}

/// The key of the first part of an event of stream `a`.
pub fn event_key(seq: u64) -> Vec<u8> {
    [&b"s\0\x01a"[..], &seq.to_be_bytes(), &[0; 4]].concat()
}
