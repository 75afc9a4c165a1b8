//! S4: we lift a workload's hold only on its stable template, or on the exact one that passed every
//! step, unless the user has skipped steps, or disabled or deleted the Rollout, or it returns within a
//! rollback window.

use super::hold::{is_claimed, is_free};
use super::plan::Style;
use super::release::Release;
use super::replay::Moment;
use super::world::{replicas, template};

pub(super) fn judge(moment: &Moment, release: &Release) -> Option<String> {
    let lets_go = release.changes_workload(moment) && lets_go(moment, release);
    let rolled = template(moment.new);
    if !lets_go || release.overridden || release.is_stable(rolled, moment.before) {
        return None;
    }
    if release.tried_template != Some(rolled) {
        return Some("it was let go on a template that the copy did not run, nor any batch".into());
    }
    let passed = release.steps_passed(moment.change.latest);
    let steps = release.steps();
    (passed < steps && !release.hurried && !moment.returns_within_the_window())
        .then(|| format!("it was let go after {passed} of {steps} steps had passed"))
}

fn lets_go(moment: &Moment, release: &Release) -> bool {
    let drops_claim = is_claimed(moment.old) && !is_claimed(moment.new) && is_free(moment.new);
    match release.style() {
        Style::Canary => moment.lets_roll(),
        _ if replicas(moment.new) == 0 => false,
        // A batch of every pod takes the partition to 0 as well, but keeps the claim.
        Style::Partition if is_claimed(moment.new) => {
            moment.lets_roll()
                && release.highest_batch(moment.change.latest, release.largest_size)
                    < replicas(moment.new)
        }
        Style::Partition | Style::BlueGreen => moment.lets_roll() || drops_claim,
    }
}
