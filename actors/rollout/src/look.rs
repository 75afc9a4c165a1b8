//! One look at the cache, on which a decision and the status after it are both based.

use jiff::Timestamp;
use tranche_cluster::role::Scene;
use tranche_cluster::{
    Kind, Object, Owner, Sighting, View, apis, command, departure, direct_abort, flagger, kruise,
    names, status,
};
use tranche_domain::{Checkpoint, Command, Mode, Observation, Policy, ProblemKind, State};
use tranche_routing::Obstacle;

use crate::takeover::{self, Takeover};

pub(crate) struct Look {
    /// Absent once it is gone, as when somebody removed our finalizer.
    pub(crate) rollout: Option<Object>,
    pub(crate) observation: Observation,
    pub(crate) sighting: Option<Sighting>,
    /// What its user should know, although no step waits for it.
    pub(crate) cautions: Vec<String>,
    pub(crate) batch_release: Option<Object>,
    /// The `ReleaseCommand`s for this rollout, oldest first.
    pub(crate) commands: Vec<Object>,
    /// Its status is a peer's and cannot be gone on from, for this reason if there is one to show.
    pub(crate) awaits_takeover: Option<Option<String>>,
}

impl Look {
    /// With `log`, the id of ours, the object's checkpoint is compared with it.
    pub(crate) fn take(
        view: &View,
        owner: &Owner,
        state: &State,
        defaults: &Policy,
        log: Option<&str>,
        now: Timestamp,
    ) -> Look {
        let rollout = view.find(owner);
        let takeover = (rollout.as_ref().and(log))
            .and_then(|_| takeover::of(view, owner, rollout.as_ref()?, (state, defaults), now));
        // What this log knows of it is from before the peer had it.
        let forgotten = State::default();
        let state = if takeover.is_some() {
            &forgotten
        } else {
            state
        };
        let translated =
            (rollout.as_ref()).map(|found| apis::plan(owner.kind, found, view, defaults, state));
        let (mut written, bad_policy) = translated.unzip();
        let is_kruises = owner.kind == Kind::Rollout;
        let scene = |plan| Scene::new(owner, plan, state.progress.release.as_ref(), view);
        let plan = written.as_ref().and_then(|plan| plan.as_ref().ok());
        let sighting =
            (plan.or(state.plan.as_deref())).and_then(|plan| tranche_workload::sync(&scene(plan)));
        let mode = rollout
            .as_ref()
            .map_or(Mode::Deleted, |found| apis::mode(owner.kind, found));
        let verdict = match &written {
            Some(Ok(plan)) if !mode.lets_go() => verify(&scene(plan)),
            Some(Err(why)) if !mode.lets_go() => Err(ProblemKind::InvalidPlan.because(why).into()),
            _ => Ok(Vec::new()),
        };
        // A primary takes the traffic over, so nothing is built before all that it needs is known.
        let has_checkpoint = |found| matches!(status::checkpoint(found), Ok(Some(_)));
        let is_to_be_adopted =
            takeover.is_some() || (state.plan.is_none() && rollout.iter().any(has_checkpoint));
        let is_new = !is_kruises && !state.progress.set_up && !is_to_be_adopted;
        let is_unverified = is_new && view.awaits_replies();
        let verdict = verdict.and_then(|all| {
            if is_unverified {
                Err(Obstacle::Loading)
            } else {
                Ok(all)
            }
        });
        let checkpoint = (rollout.as_ref().zip(log)).map_or(Ok(None), |(found, log)| {
            let is_ahead = |at: &Checkpoint| at.mark.log != log || at.mark.seq > state.seq;
            // The choice of whoever uninstalls it beats the release's policy.
            let adapted = |at: Checkpoint| Checkpoint {
                policy: at.policy.filter(|_| !departure::is_handed_back(found)),
                ..at
            };
            status::checkpoint(found).map(|at| at.filter(is_ahead).map(adapted))
        });
        let (problem, cautions) = match verdict {
            Ok(cautions) => (bad_policy.flatten().filter(|_| !mode.lets_go()), cautions),
            Err(Obstacle::Problem(problem)) => (Some(problem), Vec::new()),
            // Nothing is known for a moment, so a release keeps the routes that it has. Those in
            // a log that is behind are not the ones.
            Err(Obstacle::Loading) => {
                let is_behind = matches!(checkpoint, Ok(Some(_)));
                written.take_if(|_| (state.has_claim() && !is_behind) || is_unverified);
                (state.problem.clone(), Vec::new())
            }
        };
        let edited_by = rollout
            .as_ref()
            .and_then(|r| r.annotation(names::CHANGED_BY));
        let mut commands = view.children(Kind::ReleaseCommand, &owner.namespace, &owner.uid);
        commands.sort_by(|a, b| a.created().cmp(b.created()));
        let mut look = Look {
            observation: Observation {
                plan: written.and_then(Result::ok),
                mode,
                edited_by: edited_by.map(str::to_owned),
                workload: sighting.as_ref().map(|seen| seen.workload.clone()),
                ready_new_pods: sighting.as_ref().map_or(0, |seen| seen.ready_new_pods),
                problem,
                checkpoint: None,
                direct_abort: rollout.as_ref().and_then(direct_abort::read),
                promotion_is_untold: false,
            },
            rollout,
            sighting,
            cautions,
            batch_release: kruise::batch_release::find(view, owner).filter(|_| is_kruises),
            commands,
            awaits_takeover: None,
        };
        match takeover {
            None => look.offer(checkpoint, state),
            Some(Takeover::From(checkpoint)) => look.observation.checkpoint = Some(*checkpoint),
            Some(Takeover::NotYet(why)) => look.awaits_takeover = Some(why),
        }
        look
    }

    fn offer(&mut self, checkpoint: serde_json::Result<Option<Checkpoint>>, state: &State) {
        let seen = &mut self.observation;
        match checkpoint {
            Ok(at) => seen.checkpoint = at,
            // With neither a log nor a checkpoint, going on would start the release over.
            Err(error) if state.plan.is_none() && !seen.mode.lets_go() => {
                seen.plan = None;
                seen.problem = Some(ProblemKind::CheckpointUnreadable.because(format!(
                    "the log has nothing on this rollout, and status.tranche.checkpoint is not \
                     readable ({error}); restore the log, or remove that field to start over"
                )));
            }
            Err(_) => {}
        }
    }

    /// Few enough at a time that the state remembers each until its answer is written.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = &Object> {
        let unanswered = self.commands.iter().filter(|c| c["status"].is_null());
        unanswered.take(State::REMEMBERED_COMMANDS / 2)
    }

    /// Whether status holds something that the next write of it would wipe out.
    pub(crate) fn has_input_in_status(&self) -> bool {
        let mut patched = self.rollout.iter().flat_map(kruise::patched_commands);
        let seen = &self.observation;
        seen.direct_abort.is_some() || seen.checkpoint.is_some() || patched.next().is_some()
    }

    pub(crate) fn steering(&self) -> impl Iterator<Item = Command> {
        let commands = self.unanswered().filter_map(command::translate);
        commands.chain(self.rollout.iter().flat_map(kruise::patched_commands))
    }
}

fn verify(scene: &Scene) -> Result<Vec<String>, Obstacle> {
    tranche_workload::verify(scene)?;
    let mut cautions = Vec::new();
    match scene.owner.kind {
        Kind::Canary => {
            let canary = flagger::Canary::find(scene.view, scene.owner);
            cautions = flagger::warnings(&canary, scene.view.settings());
        }
        _ => kruise::batch_release::verify(scene.view, scene.owner)?,
    }
    cautions.extend(tranche_routing::initialize(scene)?);
    tranche_analysis::verify(scene)?;
    cautions.extend(tranche_notify::caution(scene));
    Ok(cautions)
}
