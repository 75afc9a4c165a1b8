//! The checkpoint that Tranche would have had where a peer has stopped.

use std::sync::Arc;

use crate::{
    Amount, CheckRole, Checkpoint, Ending, Event, Inherited, Legacy, Mark, Part, Peer, Plan, Pods,
    Promotion, Reached, Release, Routes, Stage, State, Task, TaskList, Traffic, Weight, Workload,
};

impl Legacy {
    /// `before` is what this log knows, from an earlier time under Tranche.
    pub fn checkpoint(&self, plan: &Plan, workload: &Workload, before: &State) -> Checkpoint {
        let plan = plan.clone().with_checks();
        let mut state = State {
            plan: Some(Arc::new(plan.clone())),
            ..State::default()
        };
        // Its number goes on counting.
        state.progress.release = before.progress.release.clone().map(|last| Release {
            ending: last
                .ending
                .filter(|_| !before.has_claim())
                .or(Some(Ending::HandedBack)),
            ended_at: last.ended_at.or(Some(last.changed_at)),
            reason: match before.has_claim() {
                true => Some(format!("{} went on with it", self.peer)),
                false => last.reason.clone(),
            },
            ..last
        });
        state.rest(self.is_set_up);
        state.progress.template = Some(workload.revision.clone());
        if self.is_set_up && state.has_primary() {
            state.wish_routes(routes_after(Routes::default(), &plan.setup));
            state.progress.undrained = false;
        }
        let last = before.progress.release.as_ref();
        // A status of ours that has lost its checkpoint looks like a peer's.
        let rejected =
            last.filter(|it| it.has_claim() && workload.held && it.rejects(&workload.revision));
        match (&self.release, rejected) {
            (None, None) => {}
            (None, Some(_)) => state.progress = before.progress.clone(),
            (Some(release), _) => {
                let read_again = rejected.and_then(|it| release.as_rejected(it, self.peer));
                let release = read_again.as_ref().unwrap_or(release);
                state.start_as(release, &plan, workload);
                state.go_to(release, &plan);
                state.settle(release, rejected, self.peer);
            }
        }
        // What it takes to make the peer's objects ours is no drift.
        state.progress.pods.open |= state.has_primary() && self.is_set_up;
        Checkpoint {
            mark: Mark::of_peer(self.peer, &self.id),
            progress: state.progress,
            policy: None,
        }
    }
}

impl Inherited {
    /// The status of a release that was aborted can read as that of another ending.
    fn as_rejected(&self, rejected: &Release, peer: Peer) -> Option<Inherited> {
        let is_misread = match self.reached {
            Reached::Rollback | Reached::Promotion => true,
            Reached::Replacement => peer == Peer::Kruise,
            _ => false,
        };
        is_misread.then(|| Inherited {
            revision: rejected.revision.clone(),
            stable: rejected.stable.clone(),
            reached: Reached::Pods(rejected.step.max(1)),
            ..self.clone()
        })
    }
}

impl State {
    fn start_as(&mut self, release: &Inherited, plan: &Plan, workload: &Workload) {
        let last = self.progress.release.as_ref();
        let started = Event::ReleaseStarted {
            release: last.map_or(1, |last| last.number.saturating_add(1)),
            revision: release.revision.clone(),
            stable: release.stable.clone(),
            replicas: Some(workload.replicas),
            images: Vec::new(),
            changes: Vec::new(),
            annotations: Default::default(),
            rollout_id: workload.rollout_id.clone(),
            kept: release.kept,
            cuts_rollback_short: false,
            plan: Box::new(plan.clone()),
            by: None,
        };
        self.apply(&started, release.since);
        self.learn(&release.pod_hash);
        self.update(|ours| {
            ours.is_inherited = true;
            ours.tally.counts.failed = release.failed_checks;
        });
        self.progress.weight = release.weight;
    }

    fn go_to(&mut self, release: &Inherited, plan: &Plan) {
        let (last, promotion) = (plan.steps.len(), TaskList::Ending(Ending::Promoted));
        let tasks = plan.tasks(promotion);
        let place_of = |task: Task| tasks.iter().rposition(|its| *its == task).unwrap_or(0);
        match release.reached {
            Reached::Failure => {}
            Reached::Opening | Reached::Failing => self.leave_routes_as_they_are(plan),
            Reached::Pods(step) => {
                self.have_pods(step.saturating_sub(1), release, plan);
                self.leave_routes_as_they_are(plan);
                self.apply(&Event::StepStarted { step }, release.since);
            }
            Reached::Traffic(step) => self.have_step(step, release, plan),
            Reached::Pause(step) => {
                self.have_step(step, release, plan);
                // Checks that the peer did not make come before the pause.
                if let Some(step) = plan.step(step).filter(|step| step.checks.is_empty()) {
                    let (since, until) = (release.since, step.pause.until(release.since));
                    self.enter(Stage::Paused { since, until });
                }
            }
            Reached::Gates => {
                self.have_step(last, release, plan);
                let checks = plan.step(last).map(|step| step.checks.clone());
                let (step, checks) = (last, checks.unwrap_or_default());
                self.apply(&Event::ChecksStarted { step, checks }, release.since);
                self.begin(TaskList::BeforePromotion);
            }
            Reached::Promotion | Reached::Replacement | Reached::CleanUp => {
                self.have_pods(last, release, plan);
                self.leave_routes_as_they_are(plan);
                self.end(Ending::Promoted, None);
                let (next, done) = match release.reached {
                    Reached::Promotion => return,
                    Reached::CleanUp => (place_of(Task::ShiftTraffic(Weight::NONE)), true),
                    _ if self.has_primary() => {
                        let promote = place_of(Task::Promote);
                        let stepped_back = step_back_to(tasks, promote, release.weight);
                        (stepped_back.unwrap_or(promote), stepped_back.is_some())
                    }
                    _ => (place_of(Task::UnpinStableService), false),
                };
                self.update(|ours| {
                    ours.promotion = if done {
                        Promotion::Done
                    } else {
                        Promotion::Started
                    };
                });
                self.wish_pods(done.then_some(Pods::Promoted));
                let list = promotion;
                self.enter(Stage::Between { list, next });
            }
            Reached::Rollback => {
                self.leave_routes_as_they_are(plan);
                self.apply(&Event::RollbackStarted { by: None }, release.since);
            }
            Reached::FailedPromotion => {
                self.have_pods(last, release, plan);
                self.wish_routes(self.progress.routes.value.with(Weight::ALL.into()));
                self.update(|ours| ours.promotion = Promotion::Started);
            }
        }
    }

    fn settle(&mut self, release: &Inherited, rejected: Option<&Release>, peer: Peer) {
        let reason = format!("it had failed under {peer}");
        let is_in_its_steps = self.in_steps().is_some();
        match (
            release.reached,
            rejected.and_then(|it| Some((it.ending?, &it.reason))),
        ) {
            (Reached::Failure, _) => self.have_ended(Ending::Failed, reason, release),
            (Reached::FailedPromotion, _) => {
                self.have_ended(Ending::PromotionFailed, reason, release);
            }
            (Reached::Failing, _) => self.end(Ending::Failed, Some(&reason)),
            (_, Some((ending, reason))) if is_in_its_steps => self.end(ending, reason.as_deref()),
            _ => {}
        }
    }

    /// Those of the steps up to this one, and any more that a jump has left.
    fn have_pods(&mut self, step: usize, release: &Inherited, plan: &Plan) {
        if let Some(step) = plan.step(step) {
            self.wish_pods(Some(Pods::Batch(step.replicas)));
        }
        let has_primary = self.has_primary();
        self.update(|ours| {
            let asked = ours.reach.of(ours.replicas.unwrap_or_default());
            if !has_primary && ours.kept.is_none() && release.new_pods > asked {
                ours.reach.extend(Amount::Count(release.new_pods));
                ours.note_reach();
            }
            (ours.step, ours.required_pods) = (step, asked.min(release.ready_new_pods));
            ours.most_ready = release.ready_new_pods;
        });
    }

    fn have_step(&mut self, number: usize, release: &Inherited, plan: &Plan) {
        self.have_pods(number, release, plan);
        let step = plan.step(number).filter(|_| plan.routing.is_some());
        // Kruise has restored the routes for a step that names no traffic.
        let routed = step.and_then(|step| Some((&step.before, step.traffic.as_ref()?)));
        let mut routes = self.progress.routes.value.clone();
        if let Some((before, traffic)) = routed {
            routes = routes_after(routes, before).with(Traffic::clone(traffic));
        }
        if plan.shared_routes.is_some() {
            routes.shared = Part::Present(());
        }
        if routes != Routes::default() {
            self.wish_routes(routes);
        }
        self.progress.weight = routed.map_or(Weight::NONE, |(_, traffic)| traffic.weight);
        // A Canary's peer has called these. A Rollout's has called none.
        let checks = plan.policy.analysis.iter().flat_map(|it| &it.checks);
        let passed = checks.filter(|it| self.has_primary() && it.role == CheckRole::PreRollout);
        let passed = passed.map(|gate| gate.name.clone()).collect();
        self.update(|ours| ours.tally.passed_gates = passed);
        self.enter(Stage::Routed);
    }

    /// Its status does not say how far it had got with them.
    fn leave_routes_as_they_are(&mut self, plan: &Plan) {
        let mut routes = Routes::default();
        if plan.routing.is_some() {
            (routes.pin, routes.canary_service) = (Part::AsItIs, Part::AsItIs);
            (routes.traffic, self.progress.undrained) = (Part::AsItIs, true);
        }
        if plan.shared_routes.is_some() {
            routes.shared = Part::AsItIs;
        }
        if routes != Routes::default() {
            self.wish_routes(routes);
        }
    }

    fn have_ended(&mut self, ending: Ending, reason: String, release: &Inherited) {
        self.update(|ours| {
            (ours.ending, ours.reason) = (Some(ending), Some(reason));
            ours.ended_at = Some(release.since);
        });
        self.rest(true);
    }
}

/// The last step back that keeps at least this share, if the traffic has begun to return.
fn step_back_to(tasks: &[Task], promote: usize, share: Weight) -> Option<usize> {
    let keeps_it = |task: &Task| matches!(task, Task::ShiftTraffic(to) if *to >= share);
    let place = tasks.iter().rposition(keeps_it)?;
    (share > Weight::NONE && place > promote).then_some(place)
}

fn routes_after(routes: Routes, tasks: &[Task]) -> Routes {
    tasks.iter().fold(routes, |routes, task| routes.after(task))
}
