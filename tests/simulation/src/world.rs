//! The cluster, the daemon and the users, moved on one task at a time.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use tranche_cluster::{Kind, Write, status};
use tranche_test_cluster::history::Author;

use crate::agenda::{Agenda, Millis, Task, pick};
use crate::api::{Api, kind_of};
use crate::controllers::{self, Controllers};
use crate::daemon::{Answer, Caller, Daemon, Log, Outside, Signal};
use crate::faults::{BadWrite, Faults, Strike};
use crate::scenario::{NAME, Scenario};
use crate::users::{Action, User};

const START: Timestamp = Timestamp::constant(1_767_225_600, 0);
/// A watch's lag without faults.
const USUAL_LAG: Millis = 5;

pub struct World {
    pub scenario: Scenario,
    pub agenda: Agenda,
    pub api: Api,
    pub log: Log,
    pub faults: Faults,
    /// What users choose from, and how many more times.
    pub actions: Vec<Action>,
    pub actions_left: u32,
    pub has_overridden_gates: bool,
    /// Status has asked for an abort and a retry.
    pub owes_retry: bool,
    /// What users and faults did, for the reader.
    pub diary: Vec<(Timestamp, String)>,
    /// How often each thing happened.
    pub tally: BTreeMap<&'static str, u64>,
    /// The most by which a write's grounds can be out of date.
    pub staleness: SignedDuration,
    controllers: Controllers,
    daemon: Option<Daemon>,
    life: u32,
    /// How far the daemon's clock is behind the cluster's.
    skew: SignedDuration,
    tags: Vec<String>,
}

fn duration(millis: Millis) -> SignedDuration {
    SignedDuration::from_millis(millis as i64)
}

impl World {
    /// With the faults that are to come.
    pub fn new(seed: u64) -> (World, Faults) {
        let mut rng = Rng::with_seed(seed);
        let (faults, latency) = (Faults::draw(&mut rng), pick(&mut rng, &[10, 10, 150]));
        let world = World {
            scenario: Scenario::draw(seed, &mut rng),
            actions: Action::draw(&mut rng),
            actions_left: 0,
            has_overridden_gates: false,
            owes_retry: false,
            agenda: Agenda::new(rng),
            api: Api::new(START),
            log: Log::default(),
            faults: Faults::default(),
            diary: Vec::new(),
            tally: BTreeMap::new(),
            // A pod's news reaches a workload's status through two controllers.
            staleness: duration(faults.staleness() + 2 * latency + 100),
            controllers: Controllers::new(latency),
            daemon: None,
            life: 0,
            skew: SignedDuration::ZERO,
            tags: vec!["v1".into()],
        };
        (world, faults)
    }

    pub fn user(&mut self) -> (User<'_>, &mut Rng) {
        let user = User {
            api: &mut self.api,
            cache: self.daemon.as_ref().map(|daemon| &daemon.cache),
            scenario: &self.scenario,
        };
        (user, &mut self.agenda.rng)
    }

    /// Grows with each change of the cluster, each event and each write, even one that fails.
    pub fn effects(&self) -> u64 {
        self.api.version + self.log.all.len() as u64 + self.tally.get("writes").unwrap_or(&0)
    }

    pub fn run_for(&mut self, millis: Millis) {
        let limit = self.agenda.now + millis;
        loop {
            self.spread_news();
            let before = self.agenda.now;
            let task = self.agenda.next_until(limit);
            self.api.now += duration(self.agenda.now - before);
            let Some(task) = task else {
                return;
            };
            let (events, is_write) = (self.log.all.len(), matches!(task, Task::Arrival(..)));
            self.run(task);
            if is_write || self.log.all.len() > events {
                self.after_an_effect();
            }
        }
    }

    pub fn note(&mut self, what: &'static str, detail: String) {
        *self.tally.entry(what).or_default() += 1;
        self.diary.push((self.api.now, format!("{what} {detail}")));
    }

    pub fn act(&mut self, action: Action) {
        self.note("actions", format!("{action:?}"));
        self.has_overridden_gates |= action.overrides_gates();
        let mut tags = std::mem::take(&mut self.tags);
        let (mut user, rng) = self.user();
        user.act(action, &mut tags, rng);
        self.tags = tags;
    }

    fn run(&mut self, task: Task) {
        match task {
            Task::Chore(chore) => self.controllers.run(&chore, &mut self.api),
            Task::Signal(life, signal) if life == self.life => self.in_daemon(|daemon, outside| {
                daemon
                    .as_mut()
                    .expect("it is alive")
                    .handle(signal, outside);
            }),
            Task::Signal(..) => {}
            Task::Arrival(life, caller, write) => self.serve(life, caller, &write),
            Task::StartDaemon => {
                self.in_daemon(|daemon, outside| *daemon = Some(Daemon::start(outside)))
            }
            Task::Fault if !self.faults.strikes.is_empty() => {
                self.agenda.after(1..=4000, Task::Fault);
                let strike = pick(&mut self.agenda.rng, &self.faults.strikes);
                self.strike(strike);
            }
            Task::Action if self.actions_left > 0 => {
                self.actions_left -= 1;
                let action = pick(&mut self.agenda.rng, &self.actions);
                self.act(action);
            }
            Task::Approval if self.actions_left > 0 => {
                self.agenda.after(100..=2500, Task::Approval);
                let (mut user, rng) = self.user();
                user.approve(rng);
            }
            Task::Fault | Task::Action | Task::Approval => {}
        }
    }

    fn in_daemon(&mut self, work: impl FnOnce(&mut Option<Daemon>, &mut Outside)) {
        let mut outside = Outside {
            life: self.life,
            now: self.api.now - self.skew,
            agenda: &mut self.agenda,
            api: &self.api,
            log: &mut self.log,
            faults: &self.faults,
        };
        work(&mut self.daemon, &mut outside);
    }

    fn spread_news(&mut self) {
        for notice in std::mem::take(&mut self.api.notices) {
            self.controllers.notice(&notice, &mut self.agenda);
            if let Some(daemon) = &mut self.daemon {
                daemon.watches.notice(
                    notice,
                    self.faults.lag.max(USUAL_LAG),
                    self.life,
                    &mut self.agenda,
                );
            }
        }
    }

    /// The narrowest windows follow an effect, so crashes and users aim there.
    fn after_an_effect(&mut self) {
        if self.agenda.one_in(self.faults.crash) {
            self.crash();
        }
        if self.actions_left > 0 && self.agenda.one_in(Some(30)) {
            self.agenda.after(0..=20, Task::Action);
        }
    }

    fn serve(&mut self, life: u32, caller: Caller, write: &Write) {
        let is_bad = self.agenda.one_in(self.faults.bad_write);
        let fault = is_bad.then(|| pick(&mut self.agenda.rng, &BadWrite::ALL));
        *self
            .tally
            .entry(if is_bad { "bad writes" } else { "writes" })
            .or_default() += 1;
        if matches!(fault, Some(BadWrite::AnswerLost | BadWrite::Repeated)) {
            self.api.apply(write).ok();
        }
        let answer = match fault {
            Some(BadWrite::Refused | BadWrite::AnswerLost) => Answer::Failure,
            Some(BadWrite::Conflict) => Answer::Conflict,
            Some(BadWrite::Repeated) | None => self
                .api
                .apply(write)
                .map_or(Answer::Conflict, Answer::Written),
        };
        self.agenda
            .after(1..=10, Task::Signal(life, Signal::Answered(caller, answer)));
    }

    fn crash(&mut self) {
        if self.daemon.take().is_none() {
            return;
        }
        self.life += 1;
        self.agenda.after(50..=2500, Task::StartDaemon);
        self.note("crashes", String::new());
        if !self.agenda.one_in(self.faults.log_loss) {
        } else if self.agenda.rng.bool() {
            self.log.lose();
            self.note("lost logs", String::new());
        } else {
            let kept = self.agenda.rng.usize(..=self.log.appends.len());
            let rollout = self.api.get(kind_of(&self.scenario.rollout), NAME);
            let checkpoint = rollout.and_then(|found| status::checkpoint(&found).ok()?);
            let lost = self.log.restore(kept, checkpoint.map(|found| found.mark));
            self.note("restored logs", format!("{lost} appends older"));
        }
    }

    fn strike(&mut self, strike: Strike) {
        let rng = &mut self.agenda.rng;
        let (kind, until) = (
            pick(rng, &self.api.kinds()),
            self.agenda.now + rng.u64(1..=Faults::LONGEST_STALL),
        );
        let jump = duration(pick(rng, &[700, 5_000, 60_000]));
        let pod = rng.choice(self.api.all(Kind::Pod).cloned().collect::<Vec<_>>());
        match (strike, &mut self.daemon, pod) {
            (Strike::Crash, ..) => self.crash(),
            (Strike::StalledWatch, Some(daemon), _) => {
                daemon.watches.stall(kind, until);
                self.note("stalled watches", kind.to_string());
            }
            (Strike::ExpiredWatch, Some(daemon), _) => {
                daemon
                    .watches
                    .expire(kind, until, self.life, &mut self.agenda);
                self.note("expired watches", kind.to_string());
            }
            (Strike::ClockForward, ..) => {
                self.api.jump(jump, self.staleness);
                self.note("clock jumps", format!("{jump:#}"));
            }
            (Strike::ClockBack, ..) => {
                self.skew += jump;
                self.note("clock jumps", format!("{jump:#} back"));
            }
            (Strike::PodCrash, _, Some(pod)) => {
                controllers::crash(&mut self.api, &pod, &mut self.agenda);
                self.note("pod crashes", pod.name().into());
            }
            (Strike::Eviction, _, Some(pod)) => {
                self.api
                    .delete(Kind::Pod, pod.name(), Author::User("eviction".into()));
                self.note("evictions", pod.name().into());
            }
            _ => {}
        }
    }
}
