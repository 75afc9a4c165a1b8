//! How far the daemon has got, and what is wrong with it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::{Arbiter, ArbiterHandle};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tracing::{info, warn};
use tranche_cluster::{Fence, Kind, broken_watches};
use tranche_store::Log;

const FULL: &str = "the log's disk is full, so only aborts and endings go on; free some space, or enlarge the volume";
const DAMAGED: &str = "the log is damaged; `tranche store verify` says where";
const UNREACHABLE: &str = "the log's database does not answer, so releases wait";
const STARTING: &str = "the daemon is starting";
const STANDING_BY: &str = "this replica stands by";
const FENCED: &str = "the daemon cannot renew its Lease, so it does nothing";
const STUCK: &str = "the actors' thread does not answer";
/// Within the probe's own five seconds.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Health(Arc<Signs>);

struct Signs {
    /// Set once it leads, with caches that are filled.
    log: OnceLock<Log>,
    /// Until then, and only if the log is in one.
    database_answers: OnceLock<AtomicBool>,
    has_stood_by: AtomicBool,
    is_damaged: AtomicBool,
    peers: watch::Sender<Vec<String>>,
    fence: Fence,
    actors: ArbiterHandle,
}

impl Health {
    /// Call it on the actors' thread.
    pub fn new(fence: Fence) -> Health {
        Health(Arc::new(Signs {
            log: OnceLock::new(),
            database_answers: OnceLock::new(),
            has_stood_by: AtomicBool::new(false),
            is_damaged: AtomicBool::new(false),
            peers: watch::Sender::default(),
            fence,
            actors: Arbiter::current(),
        }))
    }

    /// It could take over at once.
    pub fn set_standing_by(&self) {
        self.0.has_stood_by.store(true, Ordering::Relaxed);
    }

    pub fn set_leading(&self, log: Log) {
        actix::spawn(narrate(self.0.log.get_or_init(|| log).clone()));
    }

    pub fn set_database_answers(&self, answers: bool) {
        let sign = self.0.database_answers.get_or_init(|| answers.into());
        sign.store(answers, Ordering::Relaxed);
    }

    /// None for a data directory that is not in use yet.
    pub fn is_log_reachable(&self) -> Option<bool> {
        let probed = || Some(self.0.database_answers.get()?.load(Ordering::Relaxed));
        self.0.log.get().map(Log::is_reachable).or_else(probed)
    }

    pub fn set_damaged(&self, is_damaged: bool) {
        self.0.is_damaged.store(is_damaged, Ordering::Relaxed);
    }

    /// In words, each.
    pub fn set_peers(&self, troubles: Vec<String>) {
        self.0.peers.send_replace(troubles);
    }

    pub fn is_damaged(&self) -> bool {
        self.0.is_damaged.load(Ordering::Relaxed)
    }

    pub fn leads(&self) -> bool {
        self.log().is_ok() && self.0.fence.is_open()
    }

    /// Or why this replica has no history to show.
    pub fn log(&self) -> Result<&Log, &'static str> {
        self.0.log.get().ok_or_else(|| {
            match self.0.has_stood_by.load(Ordering::Relaxed) && !self.0.fence.is_open() {
                true => STANDING_BY,
                false => STARTING,
            }
        })
    }

    /// Fails only for what a restart would mend.
    pub async fn liveness(&self) -> Result<String, &'static str> {
        let (answer, answered) = oneshot::channel();
        self.0.actors.spawn_fn(|| _ = answer.send(()));
        match timeout(PATIENCE, answered).await {
            Ok(Ok(())) => Ok(self.verdict()),
            _ => Err(STUCK),
        }
    }

    /// Fails while it neither moves releases on nor could take over.
    pub fn readiness(&self) -> Result<String, &'static str> {
        match self.log() {
            Ok(_) if !self.0.fence.is_open() => Err(FENCED),
            _ if self.is_log_reachable() == Some(false) => Err(UNREACHABLE),
            Err(STANDING_BY) => Ok(match blindness() {
                None => "standing by".into(),
                Some(trouble) => format!("standing by; degraded: {trouble}"),
            }),
            Err(why) => Err(why),
            Ok(_) => Ok(self.verdict()),
        }
    }

    /// For a probe that passes all the same: a restart mends none of these, and aborts need admission.
    fn verdict(&self) -> String {
        let log = self.log();
        let troubles = [
            (log.is_ok_and(Log::is_full), FULL),
            (self.is_damaged(), DAMAGED),
            (self.is_log_reachable() == Some(false), UNREACHABLE),
        ];
        let troubles = troubles.into_iter().filter(|(has, _)| *has);
        let troubles = troubles.map(|(_, what)| what.to_owned());
        let troubles: Vec<_> = troubles
            .chain(blindness())
            .chain(self.0.peers.borrow().clone())
            .collect();
        match troubles.is_empty() {
            true => "ok".into(),
            false => format!("degraded: {}", troubles.join("; ")),
        }
    }
}

fn blindness() -> Option<String> {
    let kinds: Vec<_> = broken_watches().iter().map(Kind::to_string).collect();
    (!kinds.is_empty()).then(|| format!("cannot watch {}", kinds.join(", ")))
}

/// Logs each time that the disk fills or empties.
async fn narrate(log: Log) {
    let mut full = log.watch_full();
    while full.wait_for(|is_full| *is_full).await.is_ok() {
        warn!("{FULL}");
        if full.wait_for(|is_full| !is_full).await.is_ok() {
            info!("the log's disk has room again");
        }
    }
}
