//! Recovery keeps what is whole, sets the rest aside, and says what is lost.

use std::fs;
use std::path::Path;

use serde_json::json;
use tranche_store::{Envelope, Error, IfOccupied, Log, Note, Recovery, import, recover};

use crate::support::*;

/// Recovers after a failed start, and returns what is left of the streams.
async fn recovered(dir: &Path) -> (Recovery, Vec<Envelope>) {
    assert!(
        Log::open(dir)
            .and_then(|log| log.verify())
            .unwrap_err()
            .is_damage()
    );
    let recovery = recover(dir).unwrap();
    let log = Log::open_existing(dir).unwrap();
    assert_eq!(log.verify().unwrap(), recovery.log);
    assert!(
        matches!(log.last_note().unwrap(), Some(Note::LogRecovered { lost, .. }) if lost == recovery.log.lost)
    );
    let left = read_streams(&log);
    let seq = read_all(&log, "a").len() as u64;
    log.append(append("a", seq, [json!("afterwards")]))
        .await
        .unwrap();
    let copy = tempfile::tempdir().unwrap();
    import(copy.path(), exported(&log).as_bytes(), IfOccupied::Refuse).unwrap();
    assert_eq!(
        Log::open(copy.path()).unwrap().verify().unwrap(),
        log.verify().unwrap()
    );
    (recovery, left)
}

fn offset_of(bytes: &[u8], event: &Envelope) -> usize {
    let id = event.id.to_string();
    bytes
        .windows(id.len())
        .position(|window| window == id.as_bytes())
        .unwrap()
}

#[tokio::test]
async fn a_whole_log_is_left_alone() {
    let (dir, _) = sealed_log().await;
    let before = files(dir.path());
    let recovery = recover(dir.path()).unwrap();
    assert_eq!((recovery.damage, recovery.log.events), (None, 35));
    assert_eq!(files(dir.path()), before);
}

#[test]
fn what_is_not_damage_is_not_recovered() {
    let (dir, log) = new_log();
    assert!(matches!(recover(dir.path()), Err(Error::InUse { .. })));
    drop(log);
    fs::write(dir.path().join("log.json"), r#"{"format":2}"#).unwrap();
    assert!(matches!(
        recover(dir.path()),
        Err(Error::NewerFormat { .. })
    ));
    assert!(matches!(
        recover(&dir.path().join("absent")),
        Err(Error::NoLog { .. })
    ));
}

#[tokio::test]
async fn without_its_small_files_a_log_loses_no_event() {
    for name in ["log.json", "acknowledged"] {
        let (dir, written) = sealed_log().await;
        fs::remove_file(dir.path().join(name)).unwrap();
        let (recovery, left) = recovered(dir.path()).await;
        assert_eq!((recovery.log.lost, left), (0, written));
    }
}

#[tokio::test]
async fn without_its_database_a_log_keeps_its_chunks_and_its_id() {
    let (dir, written) = sealed_log().await;
    let id = Log::open(dir.path()).unwrap().id();
    fs::remove_dir_all(dir.path().join("sled")).unwrap();
    let (recovery, left) = recovered(dir.path()).await;
    assert_eq!(
        (recovery.log.id, recovery.log.lost, &left[..]),
        (id, 5, &written[..30])
    );
}

#[tokio::test]
async fn a_cut_tail_loses_only_what_was_cut() {
    let (dir, written) = closed_log(20).await;
    await_sled_closed(dir.path());
    edit(&dir.path().join("sled/db"), |bytes| {
        bytes.truncate(offset_of(bytes, &written[19]))
    });
    let (recovery, left) = recovered(dir.path()).await;
    assert_eq!((recovery.log.lost, &left[..]), (1, &written[..19]));
}

#[tokio::test]
async fn a_flipped_byte_ends_one_stream_and_the_damaged_file_is_kept_as_it_was() {
    let (dir, log) = new_log();
    let mut written = Vec::new();
    for (stream, seq) in [("a", 0), ("b", 0), ("a", 1), ("b", 1), ("a", 2), ("b", 2)] {
        written.extend(log.append(append(stream, seq, [json!(seq)])).await.unwrap());
    }
    drop(log);
    await_sled_closed(dir.path());
    let database = dir.path().join("sled/db");
    edit(&database, |bytes| {
        // In every copy, for sled leaves old ones behind.
        let id = written[2].id.to_string();
        while let Some(at) = bytes
            .windows(id.len())
            .position(|window| window == id.as_bytes())
        {
            bytes[at] ^= 1;
        }
    });
    let damaged = fs::read(&database).unwrap();

    let (recovery, left) = recovered(dir.path()).await;
    written.retain(|event| event.stream == "b" || event.seq == 1);
    assert_eq!((recovery.log.lost, left), (2, written));
    assert_eq!(Vec::from_iter(recovery.shortened), [SUBJECT]);
    assert!(fs::read(recovery.set_aside.unwrap().join("sled.as-found/db")).unwrap() == damaged);
}

#[tokio::test]
async fn a_chunk_with_a_damaged_index_loses_nothing() {
    let (dir, written) = sealed_log().await;
    let chunk = &chunks(dir.path())[1];
    edit(chunk, |bytes| bytes.truncate(bytes.len() - 10));
    let damaged = fs::read(chunk).unwrap();
    let (recovery, left) = recovered(dir.path()).await;
    assert_eq!((recovery.log.lost, left), (0, written));
    assert_eq!(
        fs::read(&chunks(&recovery.set_aside.unwrap())[1]).unwrap(),
        damaged
    );
}

#[tokio::test]
async fn a_lost_chunk_spares_the_streams_that_had_nothing_in_it() {
    let dir = tempfile::tempdir().unwrap();
    let (log, mut written) = (open_sealing(dir.path(), 2), Vec::new());
    for (stream, seq) in [("a", 0), ("b", 0), ("a", 2), ("b", 2), ("c", 0)] {
        written.extend(
            log.append(append(stream, seq, [json!(1), json!(2)]))
                .await
                .unwrap(),
        );
    }
    drop(log);
    // The database goes too, since its old pages can still have copies.
    fs::remove_dir_all(dir.path().join("sled")).unwrap();
    fs::remove_file(&chunks(dir.path())[1]).unwrap();

    let (recovery, left) = recovered(dir.path()).await;
    written.retain(|event| event.stream != "b");
    assert_eq!((recovery.log.lost, left), (4, written));
}

#[tokio::test]
async fn a_stream_that_lost_only_its_last_events_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let log = open_sealing(dir.path(), 1);
    for (stream, seq, data) in [("a", 0, "first"), ("a", 1, "doomed"), ("b", 0, "other")] {
        log.append(append(stream, seq, [json!(data)]))
            .await
            .unwrap();
    }
    drop(log);
    remove_chunk_with(dir.path(), "doomed");
    shed_old_pages(dir.path());

    let (recovery, left) = recovered(dir.path()).await;
    assert_eq!((recovery.log.lost, left.len()), (1, 2));
    assert_eq!(Vec::from_iter(recovery.shortened), [SUBJECT]);
}

#[tokio::test]
async fn long_events_survive_damage_elsewhere() {
    let (dir, log) = new_log();
    let written = log
        .append(append("a", 0, [json!("x".repeat(10_000))]))
        .await
        .unwrap();
    drop(log);
    fs::write(dir.path().join("acknowledged"), "garbage").unwrap();
    assert_eq!(recovered(dir.path()).await.1, written);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_bad_sector_is_damage_and_costs_only_its_file() {
    let (dir, written) = sealed_log().await;
    shed_old_pages(dir.path());
    let (log, last) = (Log::open(dir.path()).unwrap(), &chunks(dir.path())[2]);
    fs::remove_file(last).unwrap();
    // A process has nothing at its lowest addresses, so reading them fails as a bad disk does.
    std::os::unix::fs::symlink("/proc/self/mem", last).unwrap();
    let error = log.verify().unwrap_err();
    assert!(
        error.is_damage() && error.to_string().contains("os error 5"),
        "{error}"
    );
    drop(log);
    assert_eq!(recovered(dir.path()).await.1, written[..20]);
}

#[tokio::test]
async fn a_recovery_that_cannot_count_its_losses_says_so() {
    let (dir, _) = sealed_log().await;
    fs::remove_file(dir.path().join("acknowledged")).unwrap();
    let note = recovered(dir.path()).await.0.log.incidents[0]
        .note
        .to_string();
    assert!(note.contains("more may be lost"), "{note}");
}
