//! The changes of state that events are made of.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    Answer, CheckRole, Ending, Part, Plan, Pods, Policy, Promotion, Release, Routes, Stage, State,
    Task, TaskList, Weight, Wish, Worker,
};

impl State {
    pub(super) fn accept(&mut self, plan: &Plan) {
        let old = self.plan.replace(Arc::new(plan.clone()));
        let is_opening = self.progress.stage.list() == Some(TaskList::Opening);
        match old {
            Some(old) if old.workload != plan.workload => self.rest(false),
            Some(old) if is_opening && old.opening != plan.opening => self.begin(TaskList::Opening),
            _ => {}
        }
        self.ask_again();
    }

    pub(super) fn note_progress(&mut self, at: Timestamp) {
        let deadline = self.plan.as_ref().and_then(|plan| {
            (plan.policy.progress_deadline_seconds).or(plan.policy.approval_deadline_seconds)
        });
        if deadline.is_some() {
            self.update(|release| release.progressed_at = Some(at));
        }
    }

    /// What was rolled back from is not kept, or it could come back unchecked.
    pub(super) fn retire_stable(&mut self) {
        let (Some(release), earlier) = (&self.progress.release, &mut self.progress.once_stable)
        else {
            return;
        };
        match earlier
            .iter()
            .position(|revision| *revision == release.revision)
        {
            Some(index) => earlier.truncate(index),
            None => earlier.extend(release.stable.iter().map(|stable| stable.revision.clone())),
        }
        earlier.drain(
            ..earlier
                .len()
                .saturating_sub(Policy::LARGEST_ROLLBACK_WINDOW),
        );
    }

    /// Answers given under another plan or log no longer count.
    pub(super) fn ask_again(&mut self) {
        self.progress.pods.seq = self.seq;
        self.progress.routes.seq = self.seq;
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        self.progress.stage = stage;
        self.progress.stage_seq = self.seq;
    }

    pub(super) fn begin(&mut self, list: TaskList) {
        self.enter(Stage::Between { list, next: 0 });
    }

    pub(super) fn rest(&mut self, set_up: bool) {
        self.progress.set_up = set_up;
        self.wish_pods(set_up.then_some(Pods::Established));
        self.progress.pods.open = false;
        self.enter(Stage::Idle);
    }

    pub(super) fn start(&mut self, task: &Task, index: usize, until: Option<Timestamp>) {
        let Some(list) = self.progress.stage.list() else {
            return;
        };
        if let Some(pods) = task.pods() {
            self.wish_pods(Some(pods));
        }
        if task.worker() == Some(Worker::Routing) {
            self.wish_routes(self.progress.routes.value.after(task));
        }
        if *task == Task::Promote {
            // From here on, the pods that count are the promoted ones.
            let most_ready = self.has_primary().then_some(0);
            self.update(|release| {
                release.promotion = Promotion::Started;
                release.most_ready = most_ready.unwrap_or(release.most_ready);
            });
        }
        let task = task.clone();
        self.enter(Stage::Working {
            list,
            index,
            task,
            until,
        });
    }

    pub(super) fn complete(&mut self, task: &Task, pod_hash: &Option<String>) {
        match task.worker() {
            Some(Worker::Workload) => self.progress.pods.open = false,
            Some(Worker::Routing) => self.confirm_routes(),
            Some(Worker::Analysis) => {}
            None if *task == Task::Drain => {
                (self.progress.undrained, self.progress.waived) = (false, false);
            }
            None => {}
        }
        self.learn(pod_hash);
        if *task == Task::Promote {
            self.update(|release| release.promotion = Promotion::Done);
        }
        if *task == Task::FillUp && !self.has_primary() {
            self.require_all_pods();
        }
        // Once only: a template that comes after the undo is its user's own.
        if *task == Task::Revert {
            self.update(|release| (release.requests.undo, release.reverted) = (false, true));
            self.wish_pods(None);
        }
        if let Task::Gate(check) = task
            && check.role == CheckRole::PreRollout
        {
            self.update(|release| release.tally.passed_gates.push(check.name.clone()));
        }
        self.leave_task();
    }

    /// For one that has started on record, and nowhere else.
    pub(crate) fn call_off_promotion(&mut self) {
        self.update(|release| {
            if (release.ending, release.promotion) == (Some(Ending::Promoted), Promotion::Started) {
                release.promotion = Promotion::NotStarted;
            }
        });
    }

    fn require_all_pods(&mut self) {
        if let (Some(plan), Some(release)) = (&self.plan, &mut self.progress.release) {
            let all = release.replicas.unwrap_or_default();
            let required = all.saturating_sub(plan.tolerance.of(all));
            release.required_pods = release.required_pods.max(required);
        }
    }

    pub(super) fn leave_task(&mut self) {
        self.update(|release| release.tally.refusal = None);
        if let Stage::Working { list, index, .. } = self.progress.stage {
            let next = index.saturating_add(1);
            self.enter(Stage::Between { list, next });
        }
    }

    pub(super) fn route(&mut self, step: usize) {
        let (plan, routes) = (self.plan.as_ref(), &self.progress.routes.value);
        let traffic = plan.and_then(|plan| plan.traffic_at(step));
        let mut wish = traffic.map(|traffic| routes.with(traffic.clone()));
        if plan.is_some_and(|plan| plan.shared_routes.is_some()) {
            wish.get_or_insert_with(|| routes.clone()).shared = Part::Present(());
        }
        match wish {
            Some(wish) => {
                self.wish_routes(wish);
                self.enter(Stage::Routing);
            }
            None => self.enter(Stage::Routed),
        }
    }

    pub(super) fn end(&mut self, ending: Ending, reason: Option<&str>) {
        self.update(|release| {
            release.ending = Some(ending);
            release.reason = reason.map(str::to_owned);
            release.ended_at = None;
            release.requests.undo = false;
        });
        // What was still being built may never be: the ending must not wait for it.
        if ending != Ending::Promoted {
            self.wish_pods(None);
            self.freeze_routes();
        }
        self.begin(TaskList::Ending(ending));
    }

    pub(super) fn confirm_routes(&mut self) {
        self.progress.routes.open = false;
        match &self.progress.routes.value.traffic {
            Part::Present(traffic) => self.progress.weight = traffic.weight,
            Part::Absent => self.progress.weight = Weight::NONE,
            Part::AsItIs => {}
        }
    }

    pub(super) fn freeze_routes(&mut self) {
        let mut frozen = self.progress.routes.value.frozen();
        // A restore that has not happened waits too: the next list may have to unpin first.
        if self.progress.routes.open && self.progress.undrained {
            frozen.traffic = Part::AsItIs;
        }
        if self.may_have_unknown_routes() {
            self.progress.undrained = true;
            (frozen.pin, frozen.canary_service, frozen.traffic) =
                (Part::AsItIs, Part::AsItIs, Part::AsItIs);
        }
        if frozen != self.progress.routes.value {
            self.wish_routes(frozen);
        }
    }

    pub(super) fn wish_pods(&mut self, value: Option<Pods>) {
        if let Some(Pods::Batch(size)) = value {
            self.update(|release| {
                release.reach.extend(size);
                release.note_reach();
            });
        }
        self.progress.pods = self.wish(value);
    }

    pub(super) fn wish_routes(&mut self, value: Routes) {
        let moves = value.traffic != self.progress.routes.value.traffic;
        self.progress.undrained |= value.introduced || (moves && value.traffic != Part::AsItIs);
        self.progress.routes = self.wish(value);
        self.spare_unknown_routes();
    }

    pub(super) fn wish<T>(&self, value: T) -> Wish<T> {
        Wish::at(self.seq, value)
    }

    pub(super) fn update(&mut self, change: impl FnOnce(&mut Release)) {
        if let Some(release) = &mut self.progress.release {
            change(release);
        }
    }

    pub(super) fn learn(&mut self, pod_hash: &Option<String>) {
        if pod_hash.is_some() {
            self.update(|release| release.pod_hash = pod_hash.clone());
        }
    }

    pub(super) fn remember(&mut self, command: &str, refusal: Option<&String>) {
        if self.answers.len() == State::REMEMBERED_COMMANDS {
            self.answers.pop_front();
        }
        self.answers.push_back(Answer {
            command: command.to_owned(),
            refusal: refusal.cloned(),
        });
    }
}
