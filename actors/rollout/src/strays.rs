//! What a deposed leader was still creating for a release that has since been cleaned up. A create
//! has no precondition to fail.

use tranche_cluster::role::Scene;
use tranche_cluster::{Kind, Owner, View, Write};
use tranche_domain::{Routes, State};

use crate::crew;

/// Only for a state whose ending this process has seen. One that was adopted may be out of date,
/// and the objects those of a later release.
pub(crate) fn removal(view: &View, owner: &Owner, state: &State) -> Option<Write> {
    let progress = &state.progress;
    let is_at_rest = crew::is_at_rest(state) && progress.routes.value == Routes::default();
    let plan = (state.plan.as_deref()).filter(|_| is_at_rest && owner.kind == Kind::Rollout)?;
    let scene = Scene::new(owner, plan, progress.release.as_ref(), view);
    tranche_routing::remove_stray(&scene).or_else(|| tranche_workload::remove_stray(&scene))
}
