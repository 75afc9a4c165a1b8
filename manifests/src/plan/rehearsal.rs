//! Runs the real machine through a release in which pods are ready at once, every check passes and
//! every approval comes at once. So its tasks and times are the daemon's, and not a copy of them.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tranche_domain::{
    Amount, Check, CheckRole, Command, Event, Facts, Input, Measurement, Observation, Outcome,
    Plan, Revision, Round, Stable, Stage, State, Task, TaskList, Verb, Verdict, Via, Workload,
    decide, evolve, wanted,
};

const OLD: &str = "old";
const NEW: &str = "new";

pub(super) struct Run {
    /// With its policy's gates and checks in their places.
    pub(super) plan: Arc<Plan>,
    /// Those that were not passed over, in order: of the set-up, the release and an abort.
    pub(super) tasks: Vec<(TaskList, Task)>,
    pub(super) steps: Vec<StepRun>,
    pub(super) seconds: u64,
    /// The step that the abort came in.
    pub(super) aborted_in: usize,
}

pub(super) struct StepRun {
    /// The largest so far.
    pub(super) batch: Amount,
    pub(super) seconds: u64,
}

/// None if the machine stops short of the end.
pub(super) fn run(plan: &Plan, replicas: Option<u32>) -> Option<Run> {
    // Where there is most to undo.
    let routed = (1..=plan.steps.len()).rfind(|step| plan.traffic_at(*step).is_some());
    let aborted_in = routed.unwrap_or(plan.steps.len());
    let mut machine = Machine {
        state: State::default(),
        now: Timestamp::UNIX_EPOCH,
        replicas: replicas.unwrap_or(1),
        tasks: Vec::new(),
        steps: Vec::new(),
        step_began: None,
        fork_in: aborted_in,
        fork: None,
    };
    machine.finish(machine.observation(plan, OLD))?;
    let began = machine.now;
    machine.finish(machine.observation(plan, NEW))?;
    let (seconds, steps) = (machine.since(began), std::mem::take(&mut machine.steps));
    machine.state = machine.fork.take()?;
    machine.finish(machine.command(Verb::Abort))?;
    Some(Run {
        plan: machine.state.plan?,
        tasks: machine.tasks,
        steps,
        seconds,
        aborted_in,
    })
}

struct Machine {
    state: State,
    now: Timestamp,
    replicas: u32,
    tasks: Vec<(TaskList, Task)>,
    steps: Vec<StepRun>,
    step_began: Option<Timestamp>,
    fork_in: usize,
    /// The state at the end of that step.
    fork: Option<State>,
}

impl Machine {
    /// Gives it this input, and then whatever it waits for, until it is at rest.
    fn finish(&mut self, mut input: Input) -> Option<()> {
        loop {
            let events = decide(&self.state, &input, self.now);
            if matches!(events.first()?, Event::CommandRefused { .. }) {
                return None;
            }
            events.iter().for_each(|event| self.record(event));
            if self.state.progress.stage == Stage::Idle {
                return Some(());
            }
            input = self.awaited()?;
        }
    }

    fn record(&mut self, event: &Event) {
        let ends_a_step = matches!(
            event,
            Event::StepStarted { .. } | Event::StepsPassed {} | Event::PromotionStarted {}
        );
        if let Some(began) = self.step_began.take_if(|_| ends_a_step)
            && let Some(release) = self.state.running()
        {
            let (batch, seconds) = (release.reach.at(self.replicas), self.since(began));
            self.steps.push(StepRun { batch, seconds });
            if release.step == self.fork_in {
                self.fork = Some(self.state.clone());
            }
        }
        self.state = evolve(std::mem::take(&mut self.state), event, self.now);
        match (event, self.state.progress.stage.list()) {
            (Event::StepStarted { .. }, _) => self.step_began = Some(self.now),
            (Event::TaskStarted { task, .. }, Some(list)) => self.tasks.push((list, task.clone())),
            _ => {}
        }
    }

    fn awaited(&mut self) -> Option<Input> {
        let stage = self.state.progress.stage.clone();
        Some(match (&stage, stage.awaits()) {
            (Stage::Paused { until: None, .. }, _) => self.command(Verb::Approve),
            (Stage::Checking, _) => self.round()?,
            (
                Stage::Working {
                    task: Task::Gate(gate),
                    ..
                },
                Some(worker),
            ) => Input::Gated {
                seq: self.state.wish_seq(worker),
                measurement: Measurement::plain(gate, Verdict::Pass),
            },
            (_, Some(worker)) => Input::Answered {
                worker,
                seq: self.state.wish_seq(worker),
                outcome: Outcome::Done(Facts::default()),
            },
            (_, None) => match self.state.deadline() {
                Some(deadline) => {
                    self.now = deadline;
                    Input::TimePassed
                }
                // Only measured time passes a pause that has checks.
                None => self.round()?,
            },
        })
    }

    /// The next round that counts.
    fn round(&mut self) -> Option<Input> {
        let wish = wanted(&self.state)?.checks?;
        let interval = self
            .state
            .plan
            .as_ref()?
            .policy
            .analysis
            .as_ref()?
            .interval_seconds;
        let has_one = self.state.running()?.tally.counts.passed > 0;
        if has_one && self.state.progress.stage == Stage::Checking {
            let next = self
                .now
                .checked_add(SignedDuration::from_secs(interval.into()));
            self.now = next.unwrap_or(Timestamp::MAX);
        }
        self.now = self.now.max(wish.value.due.unwrap_or(self.now));
        let favourable = |check: &Check| match check.role {
            CheckRole::Rollback => Measurement::plain(check, Verdict::Fail),
            _ => Measurement::plain(check, Verdict::Pass),
        };
        let round = Round {
            seq: wish.seq,
            measurements: wish.value.checks.iter().map(favourable).collect(),
            began: self.now,
            awake_since: Timestamp::UNIX_EPOCH,
        };
        Some(Input::Measured {
            round,
            pods_are_ready: true,
        })
    }

    fn command(&self, verb: Verb) -> Input {
        Input::Commanded(Command {
            id: self.state.seq.to_string(),
            verb,
            revision: Some(Revision(NEW.into())),
            step: self.state.running().map(|release| release.step),
            reason: None,
            by: String::new(),
            via: Via::ReleaseCommand,
            gate: None,
            objection: None,
        })
    }

    fn observation(&self, plan: &Plan, revision: &str) -> Input {
        let workload = Workload {
            revision: Revision(revision.into()),
            held: revision == NEW,
            bypassed: false,
            stable_is_unseen: false,
            stable: Some(Stable {
                revision: Revision(OLD.into()),
                pod_hash: OLD.into(),
            }),
            available: true,
            new_pods_serve: false,
            replicas: self.replicas,
            stable_pods: self.replicas,
            images: Vec::new(),
            changes: Vec::new(),
            annotations: Default::default(),
            rollout_id: None,
            changed_by: None,
            overruled: None,
        };
        Input::Observed(Box::new(Observation {
            plan: Some(plan.clone()),
            workload: Some(workload),
            ..Observation::default()
        }))
    }

    fn since(&self, start: Timestamp) -> u64 {
        self.now.duration_since(start).as_secs().unsigned_abs()
    }
}
