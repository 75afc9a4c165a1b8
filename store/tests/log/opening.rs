//! Creating, finding and locking a log.

use std::fs;

use serde_json::json;
use tranche_store::{Error, IfOccupied, Log, import};

use crate::support::{append, closed_log, exported, new_log, read_all};

#[test]
fn open_creates_missing_directories() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("var/data");
    let id = Log::open(&dir).unwrap().id();
    assert_eq!(Log::open_existing(&dir).unwrap().id(), id);
}

#[test]
fn open_existing_creates_nothing() {
    let dir = tempfile::tempdir().unwrap();
    for path in [dir.path(), &dir.path().join("absent")] {
        assert!(matches!(Log::open_existing(path), Err(Error::NoLog { .. })));
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn a_second_opener_is_refused_until_the_last_handle_is_dropped() {
    fn shareable(handle: impl Send + Sync + 'static) -> impl Sized {
        handle
    }
    let (dir, log) = new_log();
    let last_handle = shareable(log.clone());
    drop(log);
    for open in [Log::open, Log::open_existing] {
        let message = open(dir.path()).unwrap_err().to_string();
        assert!(message.contains("in use by another process"), "{message}");
    }
    drop(last_handle);
    Log::open(dir.path()).unwrap();
}

#[test]
fn a_newer_format_is_refused_before_sled_is_opened() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(
        dir.path().join("log.json"),
        r#"{"format":2,"id":{"new":"shape"}}"#,
    )
    .unwrap();
    for open in [Log::open, Log::open_existing] {
        let message = open(dir.path()).unwrap_err().to_string();
        for expected in ["format version 2", "up to version 1", "run a newer release"] {
            assert!(message.contains(expected), "{message}");
        }
    }
    assert!(!dir.path().join("sled").exists());
}

#[test]
fn an_interrupted_creation_starts_over() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("log.json.creating"), "{").unwrap();
    fs::create_dir(dir.path().join("sled")).unwrap();
    fs::write(dir.path().join("sled/conf"), "half written").unwrap();
    assert!(matches!(
        Log::open_existing(dir.path()),
        Err(Error::NoLog { .. })
    ));
    Log::open(dir.path()).unwrap();
}

#[tokio::test]
async fn a_commit_that_a_crash_left_unacknowledged_is_kept() {
    let (dir, _) = closed_log(1).await;
    let watermark = dir.path().join("acknowledged");
    let before = fs::read(&watermark).unwrap();
    Log::open(dir.path())
        .unwrap()
        .append(append("a", 1, [json!(2)]))
        .await
        .unwrap();
    let after = fs::read(&watermark).unwrap();
    fs::write(&watermark, before).unwrap();

    assert_eq!(read_all(&Log::open(dir.path()).unwrap(), "a").len(), 2);
    assert_eq!(fs::read(&watermark).unwrap(), after);
}

#[test]
fn a_log_stays_locked_without_its_lock_file() {
    let (dir, log) = new_log();
    fs::remove_file(dir.path().join("lock")).unwrap();
    let refusal = import(dir.path(), exported(&log).as_bytes(), IfOccupied::SetAside);
    assert!(matches!(refusal, Err(Error::InUse { .. })));
}

#[test]
fn what_a_crash_left_half_built_goes_at_the_next_start() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir_all(dir.path().join("new.building/chunks")).unwrap();
    Log::open(dir.path()).unwrap();
    assert!(!dir.path().join("new.building").exists());
}
