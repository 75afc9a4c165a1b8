//! How a start depends on the length of the history: `cargo bench -p tranche-journal`.
//!
//! Each log is written by one process, which is killed, and then started from by others. The events
//! are those of a real release, under new revisions. It fails if a target is missed.

#[path = "../tests/replay/fixture.rs"]
mod fixture;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;
use std::{env, fs};

use futures::future::join_all;
use jiff::Timestamp;
use tranche_domain::{Event, Input};
use tranche_journal::{Decided, Fold, Journal, decode, keep, replay};
use tranche_store::{Log, Options};
use uuid::Uuid;

const ROLLOUTS: u64 = 1000;
const STARTS: usize = 5;
/// Two more releases of each rollout, and a dozen sealings.
const MORE_EVENTS: u64 = 100_000;
const MB: f64 = 1e6;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [part, dir, events] = &arguments[..] else {
        return compare();
    };
    let log = Log::open_with(Path::new(dir), Options::with_ballast()).unwrap();
    let events = events.parse().unwrap();
    match part.as_str() {
        "write" => write(&log, start(&log, 0), events),
        "start" => drop(start(&log, events)),
        "verify" => assert_eq!(log.verify().unwrap().events, events),
        _ => {
            let journals = start(&log, events);
            log.verify().unwrap();
            write(&log, journals, events + MORE_EVENTS);
        }
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    println!("{}", peak.trim().trim_end_matches(" kB"));
    // Until it is killed, so that the log is never closed in good order.
    loop {
        std::thread::park();
    }
}

fn stream(rollout: u64) -> String {
    let scattered = u128::from(rollout + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    Uuid::from_u128(scattered).to_string()
}

/// The decisions of the fixture's first release.
fn a_release() -> Vec<Vec<Event>> {
    let (_dir, log) = fixture::open();
    let all: Vec<_> = log
        .read(&fixture::rollouts()[0].0, 0)
        .map(Result::unwrap)
        .collect();
    let release: Vec<_> = all
        .into_iter()
        .filter(|event| event.release.as_deref() == Some("1"))
        .collect();
    let decisions = release.chunk_by(|a, b| a.time == b.time);
    decisions
        .map(|decision| {
            decision
                .iter()
                .map(|event| decode(event).unwrap())
                .collect()
        })
        .collect()
}

/// Makes what differs between releases differ, so that it compresses no better than it would.
fn vary(event: &mut Event, number: u32, name: &str) {
    match event {
        Event::ReleaseStarted {
            release,
            revision,
            stable,
            images,
            ..
        } => {
            (*release, revision.0, *images) = (
                number,
                name[..10].into(),
                vec![format!("web:{}", &name[3..])],
            );
            stable
                .iter_mut()
                .for_each(|stable| stable.revision.0 = name[5..].into());
        }
        Event::StepApproved {
            command, revision, ..
        } => {
            (*command, revision.0) = (Uuid::now_v7().to_string(), name[..10].into());
        }
        Event::BatchReady {
            pod_hash: Some(hash),
            ..
        }
        | Event::TaskCompleted {
            pod_hash: Some(hash),
            ..
        } => {
            *hash = name[2..12].into();
        }
        Event::TaskStarted {
            until: Some(until), ..
        }
        | Event::PauseStarted {
            until: Some(until), ..
        } => {
            *until = Timestamp::now();
        }
        _ => {}
    }
}

/// All rollouts write at once, so that every chunk has events of each: the worst case for reading.
fn write(log: &Log, journals: Vec<Journal>, events: u64) {
    let release = a_release();
    let one = async |(rollout, mut journal): (u64, Journal)| {
        let stream = stream(rollout);
        for number in 1.. {
            let name = Uuid::now_v7().simple().to_string().split_off(17);
            for decision in &release {
                let mut decision = decision.clone();
                decision.truncate((events / ROLLOUTS - journal.state.seq) as usize);
                if decision.is_empty() {
                    return;
                }
                decision
                    .iter_mut()
                    .for_each(|event| vary(event, number, &name));
                let decided = Decided {
                    input: &Input::TimePassed,
                    events: &decision,
                    time: Timestamp::now(),
                };
                let (append, _) =
                    journal.draft(&stream, format!("rollout/shop/web-{rollout}"), decided);
                let envelopes = log.append(append).await.unwrap();
                for (event, envelope) in decision.iter().zip(&envelopes) {
                    journal.fold(event, envelope);
                }
                keep(log, Journal::NAME, &envelopes, &journal);
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime.block_on(join_all((0..).zip(journals).map(one)));
    log.witness().unwrap();
}

/// What the daemon does with its log before its actors run.
fn start(log: &Log, events: u64) -> Vec<Journal> {
    log.standing(&[log.witness().unwrap()]).unwrap();
    let replayed =
        (0..ROLLOUTS).map(|rollout| replay(log, &stream(rollout), Journal::NAME).unwrap());
    let journals: Vec<Journal> = replayed.collect();
    assert!(
        journals
            .iter()
            .all(|journal| journal.state.seq == events / ROLLOUTS)
    );
    journals
}

/// Runs a process until it has done its part, and returns the seconds and its peak memory in MB.
fn measure(part: &str, dir: &Path, events: u64) -> (f64, f64) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg(part).arg(dir).arg(events.to_string());
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(child.stdout.take().unwrap()).lines().next();
    let seconds = began.elapsed().as_secs_f64();
    child.kill().unwrap();
    child.wait().unwrap();
    let kibibytes: f64 = said.expect("it failed").unwrap().parse().unwrap();
    (seconds, kibibytes * 1024.0 / MB)
}

/// In MB, in whole blocks.
fn size(path: &Path) -> f64 {
    let metadata = fs::metadata(path).unwrap();
    if !metadata.is_dir() {
        return metadata.len().next_multiple_of(4096) as f64 / MB;
    }
    fs::read_dir(path)
        .unwrap()
        .map(|entry| size(&entry.unwrap().path()))
        .sum()
}

/// Prints the figures for a log, and returns its size, its slowest start, and its memory at work.
fn report(events: u64) -> (f64, f64, f64) {
    let temporary = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let dir = temporary.path();
    let row = |what: &str, (seconds, memory): (f64, f64)| {
        println!("  {what:<26}{seconds:7.2} s {memory:7.1} MB")
    };
    println!("{events} events over {ROLLOUTS} rollouts");
    row("writing", measure("write", dir, events));
    let (disk, parts) = (size(dir), ["chunks", "sled", "snapshots", "ballast"]);
    let parts = parts.map(|part| format!("{part} {:.1}", size(&dir.join(part))));
    println!("  {:<36}{disk:7.1} MB ({})", "on disk", parts.join(", "));
    let starts = [(); STARTS].map(|()| measure("start", dir, events));
    starts.into_iter().for_each(|start| row("start", start));
    row("verify", measure("verify", dir, events));
    fs::remove_dir_all(dir.join("snapshots")).unwrap();
    row("start without snapshots", measure("start", dir, events));
    let (_, at_work) = measure("work", dir, events);
    println!("  {:<36}{at_work:7.1} MB", "start, verify and go on");
    let slowest = starts
        .into_iter()
        .map(|(seconds, _)| seconds)
        .fold(0.0, f64::max);
    (disk, slowest, at_work)
}

fn compare() -> ExitCode {
    let ((_, _, base), (disk, seconds, memory)) = (report(100_000), report(1_000_000));
    let targets = [
        ("MB on disk", disk, 200.0),
        ("s to start", seconds, 1.0),
        ("% more memory", 100.0 * (memory / base - 1.0), 10.0),
    ];
    for (what, measured, most) in targets {
        println!("{measured:.2} {what}; the target is at most {most}");
    }
    ExitCode::from(u8::from(
        targets.iter().any(|(_, measured, most)| measured > most),
    ))
}
