//! Keeps one loop running for the awaited gate and one for the step's checks, and a lookout for
//! forbidden addresses. A newer wish drops a loop with whatever call it has under way, so nothing
//! waits for a slow server.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use actix::prelude::*;
use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tranche_cluster::reactor::{Committed, Stop};
use tranche_cluster::role::Scene;
use tranche_cluster::{Owner, tripwire};
use tranche_domain::{Measurement, Round, Verdict, Wanted, Worker};

use crate::measure::Bench;
use crate::{Instruments, look_ahead};

/// A provider that is down is asked ever more rarely, down to this part of the usual rate.
const MOST_BACKOFF: u32 = 8;
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

#[derive(Message)]
#[rtype("()")]
pub enum Finding {
    Round(Round),
    Gate(u64, Measurement),
}

pub struct AnalysisActor {
    owner: Owner,
    instruments: Instruments,
    rollout: Recipient<Finding>,
    gate: Option<Loop>,
    rounds: Option<Loop>,
    lookout: Option<Loop>,
}

struct Loop {
    seq: u64,
    wanted: watch::Sender<Wanted>,
    task: JoinHandle<()>,
}

impl Drop for Loop {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Work {
    seq: u64,
    owner: Owner,
    instruments: Instruments,
    rollout: Recipient<Finding>,
    wanted: watch::Receiver<Wanted>,
}

impl AnalysisActor {
    pub fn new(owner: Owner, instruments: Instruments, rollout: Recipient<Finding>) -> Self {
        AnalysisActor {
            owner,
            instruments,
            rollout,
            gate: None,
            rounds: None,
            lookout: None,
        }
    }

    fn keep<F: Future<Output = ()> + 'static>(
        &self,
        running: Option<Loop>,
        seq: Option<u64>,
        wanted: &Wanted,
        work: fn(Work) -> F,
        actor: Addr<Self>,
    ) -> Option<Loop> {
        let seq = seq?;
        if let Some(running) =
            running.filter(|running| running.seq == seq && !running.task.is_finished())
        {
            running.wanted.send_replace(wanted.clone());
            return Some(running);
        }
        let (sender, wanted) = watch::channel(wanted.clone());
        let (owner, instruments, rollout) = (
            self.owner.clone(),
            self.instruments.clone(),
            self.rollout.clone(),
        );
        let work = work(Work {
            seq,
            owner,
            instruments,
            rollout,
            wanted,
        });
        // A loop that panics takes the actor with it, or its gate would be awaited for ever.
        let task = actix::spawn(async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                actor.do_send(Stop);
            }
        });
        Some(Loop {
            seq,
            wanted: sender,
            task,
        })
    }
}

impl Actor for AnalysisActor {
    type Context = Context<Self>;
}

impl Handler<Committed> for AnalysisActor {
    type Result = ();

    fn handle(&mut self, Committed(wanted): Committed, ctx: &mut Context<Self>) {
        let (gate, rounds) = (self.gate.take(), self.rounds.take());
        self.gate = self.keep(
            gate,
            wanted.gate.as_ref().map(|wish| wish.seq),
            &wanted,
            Work::ask_gate,
            ctx.address(),
        );
        self.rounds = self.keep(
            rounds,
            wanted.checks.as_ref().map(|wish| wish.seq),
            &wanted,
            Work::make_rounds,
            ctx.address(),
        );
        let lookout = self.lookout.take();
        // The same one serves every wish.
        let seq = wanted.plan.policy.analysis.as_ref().map(|_| 0);
        self.lookout = self.keep(lookout, seq, &wanted, Work::look_out, ctx.address());
    }
}

impl Handler<Stop> for AnalysisActor {
    type Result = ();

    fn handle(&mut self, _: Stop, ctx: &mut Context<Self>) {
        ctx.stop();
    }
}

impl Work {
    fn bench(&self) -> Bench<'_> {
        tripwire::panic_if_asked(
            &self.instruments.cache,
            &self.owner,
            Worker::Analysis.name(),
        );
        Bench {
            owner: &self.owner,
            instruments: &self.instruments,
            wanted: self.wanted.borrow().clone(),
            seq: self.seq,
        }
    }

    async fn look_out(mut self) {
        let (cache, owner) = (&self.instruments.cache, &self.owner);
        let mut reader = cache.reader();
        loop {
            let wanted = self.wanted.borrow_and_update().clone();
            let view = reader.view();
            let scene = Scene::new(owner, &wanted.plan, wanted.release.as_ref(), &view);
            look_ahead(&scene, &self.instruments);
            tokio::select! {
                () = reader.changed() => {}
                Ok(()) = self.wanted.changed() => {}
            }
        }
    }

    async fn ask_gate(self) {
        loop {
            let bench = self.bench();
            let Some(gate) = &bench.wanted.gate else {
                return;
            };
            let answer = bench.hook(&gate.value).await;
            let is_open = answer.verdict == Verdict::Pass;
            self.rollout.do_send(Finding::Gate(self.seq, answer));
            if is_open {
                return std::future::pending().await;
            }
            sleep(bench.interval()).await;
        }
    }

    async fn make_rounds(mut self) {
        let (awake_since, mut backoff) = (Timestamp::now(), 1);
        let mut began = awake_since;
        loop {
            let bench = self.bench();
            let (measurements, interval) = (bench.round(began).await, bench.interval());
            let is_down = measurements
                .iter()
                .any(|one| one.verdict == Verdict::ProviderDown);
            backoff = if is_down {
                MOST_BACKOFF.min(2 * backoff)
            } else {
                1
            };
            if !measurements.is_empty() {
                self.rollout.do_send(Finding::Round(Round {
                    seq: self.seq,
                    measurements,
                    began,
                    awake_since,
                }));
            }
            self.rest(
                began,
                (interval * backoff).min(LONGEST_BACKOFF.max(interval)),
            )
            .await;
            began = Timestamp::now();
        }
    }

    /// Until the next round is due, by the interval or by the wish.
    async fn rest(&mut self, last: Timestamp, interval: Duration) {
        let usual = last.checked_add(interval).unwrap_or(Timestamp::MAX);
        loop {
            let wished = self
                .wanted
                .borrow_and_update()
                .checks
                .as_ref()
                .and_then(|wish| wish.value.due);
            let due = wished
                .filter(|due| *due > last)
                .map_or(usual, |due| due.min(usual));
            let Ok(left) = Duration::try_from(due.duration_since(Timestamp::now())) else {
                return;
            };
            if let Ok(Err(_)) = timeout(left, self.wanted.changed()).await {
                return std::future::pending().await;
            }
        }
    }
}
