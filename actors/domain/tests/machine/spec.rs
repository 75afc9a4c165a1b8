//! Given, when, then. Inputs are given as the rollout actor gives them.

use jiff::{SignedDuration, Timestamp};
use tranche_domain::{
    Command, Event, Facts, Input, Measurement, Observation, Outcome, Plan, PodCount, Revision,
    Round, Stable, State, Verb, Verdict, Via, Wanted, Worker, Workload, decide, evolve, wanted,
};

#[derive(Clone)]
pub struct Spec {
    pub state: State,
    pub seen: Observation,
    pub now: Timestamp,
    /// When the daemon last started.
    pub awake_since: Timestamp,
    pub log: Vec<(Event, Timestamp)>,
    /// Where in the log the last `when` began.
    mark: usize,
}

pub fn revision(name: &str) -> Revision {
    Revision(name.into())
}

pub fn command(id: &str, verb: Verb, revision: &str, step: usize) -> Command {
    Command {
        id: id.into(),
        verb,
        revision: Some(self::revision(revision)),
        step: Some(step),
        reason: None,
        by: "operator".into(),
        via: Via::ReleaseCommand,
        gate: None,
        objection: None,
    }
}

impl Spec {
    /// A new rollout, whose workload serves `v1`.
    pub fn given(plan: Plan) -> Spec {
        let workload = Workload {
            revision: revision("v1"),
            held: false,
            bypassed: false,
            stable_is_unseen: false,
            available: true,
            new_pods_serve: true,
            stable: Some(Stable {
                revision: revision("v1"),
                pod_hash: "old".into(),
            }),
            replicas: 10,
            stable_pods: 10,
            rollout_id: None,
            images: vec!["app:v1".into()],
            changes: Vec::new(),
            annotations: Default::default(),
            changed_by: Some("ci".into()),
            overruled: None,
        };
        Spec {
            state: State::default(),
            seen: Observation {
                plan: Some(plan),
                workload: Some(workload),
                ..Observation::default()
            },
            now: Timestamp::UNIX_EPOCH,
            awake_since: Timestamp::UNIX_EPOCH,
            log: Vec::new(),
            mark: 0,
        }
    }

    pub fn at_rest(plan: Plan) -> Spec {
        Spec::given(plan).when_seen(|_| {}).when_all_done()
    }

    /// With `v2` as far as it gets by itself.
    pub fn releasing(plan: Plan) -> Spec {
        Spec::at_rest(plan).when_template("v2").when_all_done()
    }

    pub fn when(mut self, input: Input) -> Spec {
        self.mark = self.log.len();
        self.give(&input);
        self
    }

    pub fn when_seen(mut self, change: impl FnOnce(&mut Observation)) -> Spec {
        change(&mut self.seen);
        let observed = self.observed();
        self.when(observed)
    }

    pub fn when_plan(self, edit: impl FnOnce(&mut Plan)) -> Spec {
        self.when_seen(|seen| edit(seen.plan.as_mut().unwrap()))
    }

    /// Admission holds the workload with this template.
    pub fn when_template(self, name: &str) -> Spec {
        self.when_seen(|seen| {
            let workload = seen.workload.as_mut().unwrap();
            (workload.revision, workload.held) = (revision(name), true);
        })
    }

    pub fn when_told(self, verb: Verb) -> Spec {
        let release = self.state.progress.release.clone().unwrap();
        let id = format!("command-{}", self.state.seq);
        self.when(Input::Commanded(command(
            &id,
            verb,
            &release.revision.0,
            release.step,
        )))
    }

    pub fn when_seconds_pass(mut self, seconds: i64) -> Spec {
        self.now += SignedDuration::from_secs(seconds);
        self.when(Input::TimePassed)
    }

    pub fn when_answered(self, outcome: Outcome) -> Spec {
        let answer = self.answer(outcome).expect("nobody is awaited");
        self.when(answer)
    }

    /// The awaited gate says this, or else every running check does.
    pub fn when_measured(self, verdict: Verdict) -> Spec {
        let measured = self.measured(verdict);
        self.when(measured)
    }

    pub fn round(&self, verdict: Verdict) -> Round {
        let wish = self.wanted().checks.expect("no check is running");
        let checks = wish.value.checks.iter();
        Round {
            seq: wish.seq,
            measurements: checks
                .map(|check| Measurement::plain(check, verdict))
                .collect(),
            began: self.now,
            awake_since: self.awake_since,
        }
    }

    /// The awaited actor is done.
    pub fn when_done(mut self) -> Spec {
        self.mark = self.log.len();
        assert!(self.do_the_work(), "nobody is awaited");
        self
    }

    /// Each awaited actor is done in turn, up to a pause, a drain or the end.
    pub fn when_all_done(mut self) -> Spec {
        self.mark = self.log.len();
        while self.do_the_work() {}
        self
    }

    /// The events since the last `when`, by type. A task shows only as it starts, by its own name.
    #[track_caller]
    pub fn then(self, expected: &[&str]) -> Spec {
        let name = |event: &Event| match event {
            Event::TaskStarted { task, .. } => Some(format!("{task:?}")),
            Event::TaskCompleted { .. } => None,
            Event::ReleaseEnded { outcome } => Some(format!("ReleaseEnded({outcome:?})")),
            _ => serde_json::json!(event)["type"].as_str().map(str::to_owned),
        };
        let shorten = |name: String| match name.split_once('"') {
            Some((_, rest)) => format!("Gate({})", rest.split('"').next().unwrap()),
            None => name.replace("Weight(", "").replace("))", ")"),
        };
        let names: Vec<_> = self.news().iter().filter_map(name).map(shorten).collect();
        assert_eq!(names, expected);
        self
    }

    pub fn news(&self) -> Vec<Event> {
        self.log[self.mark..]
            .iter()
            .map(|(event, _)| event.clone())
            .collect()
    }

    pub fn wanted(&self) -> Wanted {
        wanted(&self.state).unwrap()
    }

    /// As a restarted daemon has it: from the log's JSON alone.
    pub fn replayed(mut self) -> Spec {
        let stored = serde_json::to_string(&self.log).unwrap();
        let log: Vec<(Event, Timestamp)> = serde_json::from_str(&stored).unwrap();
        let fold = |state, (event, at): &(Event, Timestamp)| evolve(state, event, *at);
        let replayed = log.iter().fold(State::default(), fold);
        assert_eq!(replayed, self.state);
        self.state = replayed;
        self
    }

    fn do_the_work(&mut self) -> bool {
        let facts = Facts {
            pod_hash: Some("new".into()),
            pods: PodCount {
                wanted: 2,
                required: 2,
                ready: 2,
            },
            labelled: None,
        };
        let Some(answer) = self
            .answer(Outcome::Done(facts))
            .filter(|_| !self.state.is_halted())
        else {
            return false;
        };
        let lifts_the_hold = matches!(
            self.state.progress.pods.value,
            Some(tranche_domain::Pods::Promoted | tranche_domain::Pods::Finalized)
        );
        let release = self.state.running();
        if let (Some(workload), Some(release)) = (&mut self.seen.workload, release)
            && lifts_the_hold
            && (workload.revision == release.revision || release.is_stable(&workload.revision))
        {
            workload.held = false;
        }
        self.give(&answer);
        true
    }

    fn measured(&self, verdict: Verdict) -> Input {
        match self.wanted().gate {
            Some(gate) => Input::Gated {
                seq: gate.seq,
                measurement: Measurement::plain(&gate.value, verdict),
            },
            None => Input::Measured {
                round: self.round(verdict),
                pods_are_ready: true,
            },
        }
    }

    fn answer(&self, outcome: Outcome) -> Option<Input> {
        let worker = self.state.progress.stage.awaits()?;
        if worker == Worker::Analysis {
            return Some(self.measured(Verdict::Pass));
        }
        let seq = self.state.wish_seq(worker);
        Some(Input::Answered {
            worker,
            seq,
            outcome,
        })
    }

    fn observed(&self) -> Input {
        Input::Observed(Box::new(self.seen.clone()))
    }

    fn give(&mut self, input: &Input) {
        let mut events = decide(&self.state, input, self.now);
        for _ in 0..10 {
            if events.is_empty() {
                return;
            }
            for event in events {
                self.state = evolve(self.state.clone(), &event, self.now);
                self.log.push((event, self.now));
            }
            // Any state may become a snapshot.
            let stored = serde_json::to_string(&self.state).unwrap();
            assert_eq!(serde_json::from_str::<State>(&stored).unwrap(), self.state);
            events = decide(&self.state, &self.observed(), self.now);
        }
        panic!("one observation keeps making events: {events:?}");
    }
}
