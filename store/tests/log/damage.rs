//! Damage is an error: never a panic, and never silent.

use std::fs::{self, File};
use std::path::Path;

use tranche_store::{Error, Log, Selection};

use crate::support::{SUBJECT, await_sled_closed, closed_log, event_key, open_sled};

/// Changes the records of a three-event stream, and returns the seq at which reading it fails.
async fn first_bad_seq(tamper: impl FnOnce(&sled::Db)) -> u64 {
    let (dir, _) = closed_log(3).await;
    tamper(&open_sled(dir.path()));
    let log = Log::open(dir.path()).unwrap();
    let seq_in = |last| match last {
        Some(Err(Error::BrokenStream { seq, .. })) => seq,
        other => panic!("the read ended with {other:?}"),
    };
    let seq = seq_in(log.read("a", 0).last());
    for after in 0..seq {
        let walked: Vec<_> = (log.walk(Selection::Subject(SUBJECT.into()), after, 3)).collect();
        assert!(walked.len() as u64 >= seq - after, "it left out {walked:?}");
        assert_eq!(seq_in(walked.into_iter().last()), seq);
    }
    seq
}

fn replace(database: &sled::Db, key: &[u8], from: &str, to: &str) {
    let value = database.get(key).unwrap().unwrap();
    let changed = str::from_utf8(&value).unwrap().replace(from, to);
    database.insert(key, changed.as_bytes()).unwrap();
}

#[tokio::test]
async fn an_edited_event_breaks_the_chain() {
    let edit = |database: &sled::Db| replace(database, &event_key(2), "alice", "carol");
    assert_eq!(first_bad_seq(edit).await, 2);
}

#[tokio::test]
async fn a_removed_event_is_noticed_wherever_it_was() {
    for seq in 1..=3 {
        let remove = |database: &sled::Db| drop(database.remove(event_key(seq)).unwrap());
        assert_eq!(first_bad_seq(remove).await, seq);
    }
}

#[tokio::test]
async fn garbage_in_place_of_an_event_is_an_error() {
    for garbage in [
        &b""[..],
        b"\"}",
        &[0xff; 4096],
        &[&[0xff; 80][..], b"\"}"].concat(),
    ] {
        let overwrite = |database: &sled::Db| drop(database.insert(event_key(2), garbage).unwrap());
        assert_eq!(first_bad_seq(overwrite).await, 2);
    }
}

#[tokio::test]
async fn a_last_event_that_disagrees_with_the_head_is_an_error() {
    let edit = |database: &sled::Db| replace(database, b"h\0\x01a", "\"}", "0\"}");
    assert_eq!(first_bad_seq(edit).await, 3);
}

#[tokio::test]
async fn a_lost_stream_is_noticed_at_open() {
    let (dir, _) = closed_log(3).await;
    open_sled(dir.path()).remove(b"h\0\x01a").unwrap();
    assert!(matches!(Log::open(dir.path()), Err(Error::Damaged { .. })));
}

#[tokio::test]
async fn a_cut_tail_is_refused_at_every_open() {
    let (dir, written) = closed_log(20).await;
    await_sled_closed(dir.path());
    let path = dir.path().join("sled/db");
    let bytes = fs::read(&path).unwrap();
    let id = written[19].id.to_string();
    let last_event = bytes
        .windows(id.len())
        .position(|window| window == id.as_bytes())
        .unwrap();
    File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .set_len(last_event as u64)
        .unwrap();

    for open in [Log::open, Log::open_existing] {
        let error = open(dir.path()).unwrap_err();
        assert!(
            matches!(
                error,
                Error::EventsLost {
                    acknowledged: 20,
                    ..
                }
            ),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_missing_file_is_named_and_not_replaced() {
    for name in ["log.json", "acknowledged", "sled/db"] {
        let (dir, _) = closed_log(1).await;
        fs::remove_file(dir.path().join(name)).unwrap();
        let message = Log::open(dir.path()).unwrap_err().to_string();
        assert!(
            message.contains(name) && message.contains("is missing"),
            "{message}"
        );
        assert!(!dir.path().join(name).exists());
    }
}

#[tokio::test]
async fn a_flipped_bit_gives_an_error_or_the_whole_stream() {
    for name in ["log.json", "acknowledged", "sled/conf", "sled/db"] {
        for eighth in 0..8 {
            let (dir, written) = closed_log(20).await;
            await_sled_closed(dir.path());
            flip_bit(&dir.path().join(name), eighth);
            let read = Log::open(dir.path())
                .and_then(|log| log.read("a", 0).collect::<Result<Vec<_>, _>>());
            assert!(
                read.ok().is_none_or(|events| events == written),
                "{name} at {eighth}/8"
            );
        }
    }
}

fn flip_bit(path: &Path, eighth: usize) {
    let mut bytes = fs::read(path).unwrap();
    let used = bytes.iter().rposition(|&byte| byte != 0).unwrap();
    bytes[used * eighth / 8] ^= 1;
    fs::write(path, bytes).unwrap();
}
