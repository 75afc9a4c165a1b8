//! S6: after any ending, users' objects are as they last wrote them, and nothing of ours is left but
//! what the contract names.

use std::collections::BTreeMap;

use serde_json::Value;

use super::footprint::{self, Ending};
use super::hold::is_free;
use super::network_leftovers::{self, Network};
use super::plan::{Plan, Style};
use super::replay::{Moment, Replay};
use super::users_intent::{UsersIntent, differences, writable_part};
use super::world::{World, is_copy_of, is_held, is_live, template};
use super::{Invariant, Violation};
use crate::history::Kind;
use crate::json::{self, condition, text};

pub(super) fn check(replay: &Replay) -> Vec<Violation> {
    let mut violations: Vec<Violation> = Vec::new();
    let mut intent = UsersIntent::default();
    let mut rollouts = BTreeMap::new();
    for moment in replay.moments() {
        intent.observe(&moment);
        if moment.change.kind == Kind::Rollout
            && let Some(plan) = Plan::of(&moment.change.object)
        {
            rollouts
                .entry(plan.rollout)
                .or_insert_with(Watched::default)
                .follow(plan);
        }
        let mut reasons = network_leftovers::of_a_traffic_routing(&moment, &intent);
        for watched in rollouts.values_mut() {
            let Some(ending) = watched.ending_to_judge(&moment) else {
                continue;
            };
            let is_deleted = !is_live(moment.after.get(Kind::Rollout, watched.rollout));
            let is_left_held = is_deleted
                && (moment.a_policy_says("/onDeletion", "Hold")
                    || (moment.a_policy_says("/onDeletion", "RollBack")
                        && watched.has_a_later_template(&moment)));
            let ending = if is_left_held {
                Ending::LeftHeld
            } else {
                ending
            };
            reasons.extend(watched.leftovers(ending, moment.after, &intent));
        }
        for reason in reasons {
            if violations.iter().all(|known| known.reason != reason) {
                violations.push(Invariant::S6.broken_by(moment.change, reason));
            }
        }
    }
    violations
}

/// One Rollout and its objects.
#[derive(Default)]
struct Watched<'h> {
    rollout: &'h str,
    kind: Kind,
    workload: &'h str,
    style: Style,
    network: Network<'h>,
    /// Nothing has been held since the last ending.
    at_rest: bool,
    /// The status reports an ending late, perhaps after the user has begun the next release. The
    /// remaining fields tell that case apart.
    let_go: bool,
    held_again: bool,
    template_when_copied: Option<&'h Value>,
    abandoned_template: Option<&'h Value>,
}

impl<'h> Watched<'h> {
    fn follow(&mut self, plan: Plan<'h>) {
        (self.rollout, self.workload) = (plan.rollout, plan.workload);
        (self.kind, self.style) = (plan.kind, plan.style);
        if let Some(routing) = &plan.routing {
            self.network.add(routing);
        }
    }

    fn ending_to_judge(&mut self, moment: &Moment<'h>) -> Option<Ending> {
        let current_template = template(moment.after.get(self.kind, self.workload));
        if moment.change.kind == self.kind {
            self.observe_workload(moment, current_template);
        } else if self.style != Style::Canary
            && moment.old.is_null()
            && moment.new["spec"]["verb"] == "abort"
        {
            self.abandoned_template = Some(current_template);
        }
        let is_its_rollout =
            moment.change.kind == Kind::Rollout && moment.change.name() == self.rollout;
        let Some(ending) = ending_reported(moment).filter(|_| is_its_rollout) else {
            let is_steering = matches!(moment.change.kind, Kind::Rollout | Kind::ReleaseCommand);
            return (self.at_rest && moment.is_ours() && !is_steering)
                .then_some(Ending::HandedBack);
        };
        if self.is_released_by_another(moment.after) {
            return None;
        }
        let is_overtaken = match ending {
            Ending::HandedBack | Ending::LeftHeld => self.held_again && !moment.new.is_null(),
            Ending::Aborted => {
                let views = moment.possible_views().iter();
                let mut ended = (views.map(|view| template(view.get(self.kind, self.workload))))
                    .chain(self.abandoned_template);
                self.held_again
                    || was_just_retried(moment)
                    || ended.any(|template| template != current_template)
            }
        };
        if ending == Ending::HandedBack {
            (self.let_go, self.held_again, self.abandoned_template) = (false, false, None);
            self.at_rest = !is_overtaken;
        }
        (!is_overtaken).then_some(ending)
    }

    /// A rollback is tried once, and leaves alone a template that its user wrote meanwhile.
    fn has_a_later_template(&self, moment: &Moment) -> bool {
        let workload = moment.after.get(self.kind, self.workload);
        // A promotion that another template cut short has shipped nothing.
        let mut past = moment
            .past()
            .filter(|(_, world)| {
                world.get(Kind::Rollout, self.rollout)["status"]["phase"] != "Progressing"
            })
            .map(|(_, world)| world.get(self.kind, self.workload));
        // A batch of every pod leaves no partition, and still its template has not shipped.
        let had_shipped = |earlier| is_free(earlier) && !is_held(earlier);
        !past.any(|earlier| had_shipped(earlier) && template(earlier) == template(workload))
    }

    fn is_released_by_another(&self, world: &World) -> bool {
        let active = world
            .all(Kind::Rollout)
            .filter(|r| r["status"]["phase"] == "Progressing");
        active
            .filter_map(Plan::of)
            .any(|plan| plan.workload == self.workload && plan.rollout != self.rollout)
    }

    fn observe_workload(&mut self, moment: &Moment<'h>, current_template: &'h Value) {
        if moment.change.name() == self.workload {
            let drops_hold = is_held(moment.old) && !is_held(moment.new);
            if is_held(moment.new) && !is_held(moment.old) {
                (self.at_rest, self.held_again) = (false, self.let_go);
            } else if moment.is_ours() && (moment.lets_roll() || drops_hold) {
                (self.let_go, self.held_again) = (true, false);
            }
        } else if moment.is_ours() && is_copy_of(&moment.change.object, self.workload) {
            if moment.old.is_null() {
                self.template_when_copied = Some(current_template);
            } else if moment.begins_deletion() {
                self.abandoned_template = self.template_when_copied;
            }
        }
    }

    fn leftovers(&self, ending: Ending, world: &World<'h>, intent: &UsersIntent) -> Vec<String> {
        let copies = world.copies_of(self.workload);
        let mut found: Vec<_> = copies
            .map(|copy| format!("Deployment {} is left", json::name(copy)))
            .collect();
        found.extend(self.network.leftovers(Some(self.rollout), world, intent));
        let autoscalers = intent
            .autoscalers_of(self.workload)
            .map(|name| (Kind::HorizontalPodAutoscaler, name));
        let workload = (self.kind, self.workload);
        for (kind, name) in autoscalers.chain([workload]) {
            let Some(mut intended) = intent.get(kind, name).cloned() else {
                continue;
            };
            let mut actual = writable_part(world.get(kind, name));
            if (kind, name) == workload {
                for part in [&mut intended, &mut actual] {
                    footprint::drop_what_may_stay(part, kind, self.style, ending);
                }
            }
            found.extend(differences(
                &format!("{}/{name}", kind.name()),
                &intended,
                &actual,
            ));
        }
        found
    }
}

fn was_just_retried(moment: &Moment) -> bool {
    let mut recent = moment
        .past()
        .filter(|(change, _)| moment.may_be_unaware_of(change));
    recent.any(|(change, _)| change.object["spec"]["verb"] == "retry")
}

/// The ending that this change of a Rollout makes known.
fn ending_reported(moment: &Moment) -> Option<Ending> {
    let [from, to] = [moment.old, moment.new].map(|rollout| text(&rollout["status"]["phase"]));
    let comes_to_rest =
        matches!(from, "Progressing" | "Disabling") && matches!(to, "Healthy" | "Disabled");
    // A user who takes our finalizer off has not waited for the ending.
    let finalizers = json::items(&moment.old["metadata"]["finalizers"]);
    let is_forced = !moment.is_ours() && finalizers.contains(&"rollouts.kruise.io/rollout".into());
    if (moment.new.is_null() && !is_forced) || comes_to_rest {
        Some(Ending::HandedBack)
    } else {
        (is_aborted(moment.new) && !is_aborted(moment.old)).then_some(Ending::Aborted)
    }
}

fn is_aborted(rollout: &Value) -> bool {
    rollout["status"]["phase"] == "Progressing"
        && condition(rollout, "Succeeded")["status"] == "False"
        && json::release_status(&rollout["status"])["finalisingStep"] == "END"
}
