//! Old events move into chunks, and nothing that reads them can tell.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::json;
use tranche_store::{Bookmark, Error, Log};

use crate::support::*;

#[tokio::test]
async fn only_the_tail_stays_in_the_database() {
    let (dir, written) = sealed_log().await;
    assert_eq!(chunks(dir.path()).len(), 3);
    let counts = ["s", "g"].map(|prefix| open_sled(dir.path()).scan_prefix(prefix).count());
    assert_eq!(counts, [5, 5]);

    let log = Log::open(dir.path()).unwrap();
    assert_eq!(read_streams(&log), written);
    assert_eq!(log.streams_of(SUBJECT).unwrap(), STREAMS);
    assert_eq!(log.verify().unwrap().events, 35);
}

#[tokio::test]
async fn a_read_can_begin_at_any_sealed_event() {
    let (dir, _) = sealed_log().await;
    let log = Log::open(dir.path()).unwrap();
    let all = read_all(&log, "b");
    for (index, event) in all.iter().enumerate() {
        let by_seq: Vec<_> = log.read("b", event.seq).map(Result::unwrap).collect();
        let by_bookmark: Vec<_> = log
            .read_after("b", &Bookmark::from(event))
            .map(Result::unwrap)
            .collect();
        assert_eq!([by_seq, by_bookmark], [&all[index + 1..]; 2]);
    }
}

#[tokio::test]
async fn a_log_that_was_never_sealed_catches_up_and_goes_on_from_an_empty_tail() {
    let (dir, written) = closed_log(20).await;
    let log = open_sealing(dir.path(), 5);
    while !dir.path().join("chunks").exists() || chunks(dir.path()).len() < 4 {
        log.witness().unwrap();
    }
    drop(log);

    let log = Log::open(dir.path()).unwrap();
    assert_eq!(read_all(&log, "a"), written);
    assert_eq!(
        log.append(append("a", 20, [json!(1)])).await.unwrap()[0].position,
        21
    );
    log.verify().unwrap();
}

#[tokio::test]
async fn readers_see_every_event_while_it_is_being_sealed() {
    let dir = tempfile::tempdir().unwrap();
    let (log, is_done) = (open_sealing(dir.path(), 3), AtomicBool::new(false));
    let read = || {
        while !is_done.load(Ordering::Acquire) {
            let acknowledged = log.position();
            assert!(read_all(&log, "a").len() as u64 >= acknowledged);
            assert!(log.verify().unwrap().events >= acknowledged);
        }
    };
    thread::scope(|scope| {
        scope.spawn(read);
        let mut appends =
            (0..90).map(|seq| log.append(append("a", seq, [json!("x".repeat(5000))])));
        let runtime = || {
            tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap()
        };
        let wrote = scope
            .spawn(move || appends.all(|one| runtime().block_on(one).is_ok()))
            .join();
        is_done.store(true, Ordering::Release);
        assert!(wrote.unwrap());
    });
}

#[tokio::test]
async fn a_file_that_a_crash_left_before_its_chunk_was_recorded_is_ignored() {
    let (dir, written) = sealed_log().await;
    let leftover = dir
        .path()
        .join(format!("chunks/{:020}-{:020}.0.zst", 31, 35));
    fs::write(&leftover, "half a chu").unwrap();
    assert_eq!(read_streams(&Log::open(dir.path()).unwrap()), written);
    assert!(!leftover.exists());
}

#[tokio::test]
async fn a_chunk_that_cannot_be_written_loses_nothing_and_stops_no_append() {
    let dir = tempfile::tempdir().unwrap();
    let log = open_sealing(dir.path(), 2);
    fs::write(dir.path().join("chunks"), "in the way").unwrap();
    for seq in 0..6 {
        log.append(append("a", seq, [json!(seq)])).await.unwrap();
    }
    assert_eq!(log.verify().unwrap().events, 6);
}

#[tokio::test]
async fn a_missing_or_cut_chunk_is_named_at_open() {
    let (dir, _) = sealed_log().await;
    let chunk = &chunks(dir.path())[1];
    let refusal = || Log::open(dir.path()).unwrap_err().to_string();
    edit(chunk, |bytes| bytes.truncate(100));
    assert!(
        refusal().contains("with positions 11 to 20, has 100 of its"),
        "{}",
        refusal()
    );
    fs::remove_file(chunk).unwrap();
    assert!(refusal().contains(
        "with positions 11 to 20, is missing; with the daemon stopped, restore a backup"
    ));
}

#[tokio::test]
async fn every_flipped_byte_of_a_chunk_is_noticed() {
    let (dir, _) = sealed_log().await;
    let (log, chunk) = (Log::open(dir.path()).unwrap(), &chunks(dir.path())[0]);
    for at in 0..fs::read(chunk).unwrap().len() {
        let flip = |bytes: &mut Vec<u8>| bytes[at] ^= 1 << (at % 8);
        edit(chunk, flip);
        assert!(log.verify().unwrap_err().is_damage(), "byte {at}");
        assert!(log.read("a", 0).last().unwrap().unwrap_err().is_damage());
        edit(chunk, flip);
    }
}

#[tokio::test]
async fn verify_names_the_first_bad_event() {
    let (dir, _) = closed_log(5).await;
    for seq in [4, 2] {
        let database = open_sled(dir.path());
        let line = database.get(event_key(seq)).unwrap().unwrap();
        let changed = str::from_utf8(&line).unwrap().replace("alice", "carol");
        database.insert(event_key(seq), changed.as_bytes()).unwrap();
    }
    let error = Log::open(dir.path()).unwrap().verify().unwrap_err();
    assert!(
        matches!(&error, Error::BrokenStream { stream, seq: 2, .. } if stream == "a"),
        "{error}"
    );
}

#[tokio::test]
async fn zstd_alone_prints_a_chunks_lines() {
    let (dir, written) = sealed_log().await;
    let mut first = written[..10].to_vec();
    first.sort_by_key(|event| event.stream.clone());
    let lines: String = first
        .iter()
        .map(|event| serde_json::to_string(event).unwrap() + "\n")
        .collect();
    let file = fs::File::open(&chunks(dir.path())[0]).unwrap();
    assert_eq!(zstd::decode_all(file).unwrap(), lines.as_bytes());
}

#[tokio::test]
async fn events_that_a_crash_left_in_both_places_are_read_once_and_swept_out() {
    let (dir, written) = closed_log(10).await;
    let tail: Vec<_> = open_sled(dir.path()).iter().map(Result::unwrap).collect();
    open_sealing(dir.path(), 10).witness().unwrap();
    let database = open_sled(dir.path());
    for (key, value) in tail {
        database.insert(key, value).unwrap();
    }
    drop(database);

    let log = Log::open_existing(dir.path()).unwrap();
    assert_eq!(
        (log.verify().unwrap().events, read_all(&log, "a")),
        (10, written)
    );
    drop(log);
    Log::open(dir.path()).unwrap().witness().unwrap();
    assert_eq!(chunks(dir.path()).len(), 1);
    assert_eq!(open_sled(dir.path()).scan_prefix("s").count(), 0);
}
