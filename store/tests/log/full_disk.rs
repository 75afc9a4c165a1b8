//! A real full disk: a small tmpfs, in a mount namespace in which the test binary runs itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use futures::poll;
use serde_json::json;
use tranche_store::{Error, Keeper, Limits, Log, Options, recover};

use crate::support::*;

const DISK_VARIABLE: &str = "TRANCHE_TEST_DISK";
const OPTIONS: Options = Options {
    chunk_events: 100,
    ballast_bytes: 8 << 20,
};

/// In the child, the disk. In the parent, `None` once the child has passed.
fn on_a_small_disk(test: &str) -> Option<PathBuf> {
    if let Some(disk) = env::var_os(DISK_VARIABLE) {
        return Some(disk.into());
    }
    let disk = tempfile::tempdir().unwrap();
    let script = format!(r#"mount -t tmpfs -o size=40m tmpfs "${DISK_VARIABLE}" && exec "$@""#);
    let child = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &format!("full_disk::{test}")])
        .env(DISK_VARIABLE, disk.path())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&child.stdout) + String::from_utf8_lossy(&child.stderr);
    assert!(
        child.status.success() && said.contains("1 passed"),
        "{said}"
    );
    None
}

struct Nothing;

impl Keeper for Nothing {
    fn holds_whole_state(&self, _: &tranche_store::Envelope) -> bool {
        false
    }

    fn is_in_use(&self, _: &str) -> bool {
        false
    }
}

fn fill(file: &Path) {
    let error = io::copy(&mut io::repeat(1), &mut fs::File::create(file).unwrap()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

async fn until_full(log: &Log, is_full: bool) {
    log.watch_full()
        .wait_for(|now| *now == is_full)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_ballast_makes_room_and_then_appends_wait_for_more() {
    let Some(disk) = on_a_small_disk("the_ballast_makes_room_and_then_appends_wait_for_more")
    else {
        return;
    };
    let (dir, ballast) = (disk.join("log"), disk.join("log/ballast"));
    let log = Log::open_with(&dir, OPTIONS).unwrap();
    log.append(append("a", 0, [json!("roomy")])).await.unwrap();
    assert!(!log.is_full() && ballast.exists());
    fs::remove_file(&ballast).unwrap();
    log.append(append("b", 0, [json!("roomy")])).await.unwrap();
    assert!(ballast.exists());

    fill(&disk.join("first"));
    log.append(append("a", 1, [json!("urgent")])).await.unwrap();
    assert!(log.is_full() && !ballast.exists());

    fill(&disk.join("second"));
    let mut waiting = Box::pin(log.append(append("a", 2, [json!("waits")])));
    assert!(poll!(&mut waiting).is_pending());
    // Two jobs later, the writer has considered it.
    assert_eq!([(); 2].map(|()| log.witness().unwrap().position), [3, 3]);
    let everything = Limits {
        older_than: Some(jiff::Timestamp::MAX),
        max_bytes: None,
    };
    let refusal = log.apply_retention(everything, &Nothing).unwrap_err();
    assert!(matches!(refusal, Error::DiskFull { .. }), "{refusal}");
    for name in ["first", "second"] {
        fs::remove_file(disk.join(name)).unwrap();
    }
    waiting.await.unwrap();
    until_full(&log, false).await;
    assert!(ballast.exists());
    assert_eq!(log.verify().unwrap().events, 4);
}

#[tokio::test]
async fn a_write_that_runs_out_of_space_is_made_again() {
    let Some(disk) = on_a_small_disk("a_write_that_runs_out_of_space_is_made_again") else {
        return;
    };
    let log = Log::open_with(&disk.join("log"), OPTIONS).unwrap();
    let mut written = log.append(append("a", 0, [json!("small")])).await.unwrap();
    // This leaves enough not to count as full, and too little for the event.
    fs::write(disk.join("other"), vec![1; 25 << 20]).unwrap();
    let large = log.append(append("a", 1, [json!("x".repeat(8 << 20))]));
    let make_room = async {
        until_full(&log, true).await;
        fs::remove_file(disk.join("other")).unwrap();
    };
    written.extend(tokio::join!(large, make_room).0.unwrap());
    drop(log);
    assert!(read_all(&Log::open(&disk.join("log")).unwrap(), "a") == written);
}

#[tokio::test]
async fn a_log_opens_on_a_full_disk_and_a_new_one_says_why_it_cannot() {
    let Some(disk) = on_a_small_disk("a_log_opens_on_a_full_disk_and_a_new_one_says_why_it_cannot")
    else {
        return;
    };
    let log = Log::open_with(&disk.join("log"), OPTIONS).unwrap();
    log.append(append("a", 0, [json!(1)])).await.unwrap();
    drop(log);
    fill(&disk.join("other"));
    let refusal = Log::open_with(&disk.join("new"), OPTIONS).unwrap_err();
    assert!(matches!(refusal, Error::DiskFull { .. }), "{refusal}");

    // sled would erase whatever follows a damaged byte, with no copy kept.
    let refusal = recover(&disk.join("log")).unwrap_err().to_string();
    assert!(
        refusal.starts_with("cannot keep a safe copy of"),
        "{refusal}"
    );

    let log = Log::open_with(&disk.join("log"), OPTIONS).unwrap();
    assert!(log.is_full());
    log.append(append("a", 1, [json!(2)])).await.unwrap();
    assert_eq!(log.verify().unwrap().events, 2);
}
