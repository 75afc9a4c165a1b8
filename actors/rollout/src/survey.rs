//! What the daemon would make of a rollout, for commands that have neither it nor its log.

use jiff::Timestamp;
use tranche_cluster::role::Scene;
use tranche_cluster::{Kind, Object, Owner, Sighting, View, apis, direct_abort, peers, status};
use tranche_domain::{Legacy, Plan, Policy, Problem, State, evolve};

use crate::look::Look;

pub struct Survey {
    pub owner: Owner,
    pub object: Object,
    /// As written, or what is wrong with it.
    pub plan: Result<Plan, String>,
    /// By its checkpoint and any abort that is yet to be recorded, with that plan.
    pub state: State,
    /// The first, and then any of its checks.
    pub problems: Vec<Problem>,
    pub cautions: Vec<String>,
    pub sighting: Option<Sighting>,
    pub legacy: Option<Legacy>,
}

impl Survey {
    /// None if it is gone.
    pub fn of(view: &View, owner: &Owner, now: Timestamp) -> Option<Survey> {
        let object = view.find(owner)?;
        let (kind, defaults) = (owner.kind, Policy::default());
        let (plan, _) = apis::plan(kind, &object, view, &defaults, &State::default());
        let checkpoint = status::checkpoint(&object).ok().flatten();
        let mut state = State {
            plan: plan.clone().ok().map(|plan| plan.with_checks().into()),
            mode: apis::mode(kind, &object),
            progress: checkpoint.map(|at| at.progress).unwrap_or_default(),
            ..State::default()
        };
        if let Some(event) = direct_abort::read(&object).and_then(|abort| abort.judge(&state)) {
            state = evolve(state, &event, now);
        }
        let look = Look::take(view, owner, &state, &defaults, None, now);
        let scene = plan
            .as_ref()
            .map(|plan| Scene::new(owner, plan, None, view));
        let scene = scene.ok();
        let mut problems = Vec::from_iter(look.observation.problem);
        problems.extend(
            scene
                .as_ref()
                .and_then(|it| tranche_analysis::verify(it).err()),
        );
        problems.dedup();
        let theirs = (scene.as_ref().zip(look.sighting.as_ref()))
            .filter(|_| peers::has_peers_status(kind, &object));
        Some(Survey {
            legacy: theirs.and_then(|(it, seen)| tranche_workload::legacy(it, &object, seen, now)),
            owner: owner.clone(),
            cautions: look.cautions,
            sighting: look.sighting,
            object,
            plan,
            state,
            problems,
        })
    }

    pub fn is_a_canary(&self) -> bool {
        self.owner.kind == Kind::Canary
    }

    /// None without a valid plan.
    pub fn scene<'a>(&'a self, view: &'a View<'a>) -> Option<Scene<'a>> {
        let progress = &self.state.progress;
        let plan = self.state.plan.as_deref()?;
        Some(Scene {
            is_set_up: progress.set_up,
            tidies: true,
            ..Scene::new(&self.owner, plan, progress.release.as_ref(), view)
        })
    }
}
