//! Allowing for what a lost log may have done since its last checkpoint.

use crate::{Ending, Part, Plan, Release, Stage, State, Task, TaskList};

impl State {
    /// More may have been done than a checkpoint says, even by the next release.
    pub(super) fn doubt(&mut self, plan: &Plan) {
        let last = self.progress.release.as_ref().map_or(0, |last| last.number);
        self.progress.in_doubt_through = last.saturating_add(1);
        self.update(|release| {
            let size = release.replicas.unwrap_or_default();
            let takes_all = plan.steps.iter().any(|step| step.replicas.of(size) == size);
            release.took_all |= release.ended_at.is_none() && takes_all;
        });
        self.spare_unknown_routes();
        self.spare_unknown_share();
        let takes_pods_away = |list: &TaskList| match list {
            // The next release may have routes already, which need a drain of their own.
            TaskList::Ending(ending) => matches!(
                ending,
                Ending::Superseded | Ending::Aborted | Ending::Failed | Ending::RolledBack
            ),
            // So may a Canary's first step. A peer's checkpoint allows for that already.
            TaskList::Opening => self.has_primary() && self.taken_over_at.is_none(),
            _ => false,
        };
        if let Some(list) = self.progress.stage.list().filter(takes_pods_away)
            && self.may_have_unknown_routes()
        {
            self.wish_pods(None);
            self.freeze_routes();
            self.begin(list);
        }
    }

    /// The batch may have got its traffic since, and the old pods may be too few to take it back.
    fn spare_unknown_share(&mut self) {
        let precedes_traffic = matches!(
            self.progress.stage,
            Stage::Upgrading
                | Stage::Working {
                    task: Task::CreateCanaryService | Task::IntroduceCanary,
                    ..
                }
        );
        let is_in_doubt = precedes_traffic && self.may_have_unknown_routes();
        let routes = &mut self.progress.routes.value;
        if is_in_doubt
            && (&routes.canary_service, &routes.traffic) == (&Part::Present(()), &Part::Absent)
        {
            (routes.traffic, routes.introduced) = (Part::AsItIs, false);
        }
    }

    /// A Canary's opening takes its target's pods away, and a lost log may have given them traffic.
    pub(super) fn spare_unknown_target(&mut self) {
        if self.has_primary() && self.may_have_unknown_routes() {
            self.freeze_routes();
        }
    }

    pub(super) fn may_have_unknown_routes(&self) -> bool {
        let is_in_doubt = |release: &Release| release.number <= self.progress.in_doubt_through;
        self.running().is_some_and(is_in_doubt)
            && self
                .plan
                .as_ref()
                .is_some_and(|plan| plan.routing.is_some())
    }

    /// The pin comes first, and would remove what follows it, undrained.
    pub(super) fn spare_unknown_routes(&mut self) {
        let (is_in_doubt, routes) = (
            self.may_have_unknown_routes(),
            &mut self.progress.routes.value,
        );
        if is_in_doubt
            && (&routes.pin, &routes.canary_service) == (&Part::Present(()), &Part::Absent)
        {
            (routes.canary_service, routes.traffic) = (Part::AsItIs, Part::AsItIs);
        }
    }
}
