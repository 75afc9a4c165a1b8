//! Follows a release in the styles where the workload itself runs the new pods.

use jiff::Timestamp;
use serde_json::Value;

use super::Release;
use crate::history::Author;
use crate::invariants::hold::{is_claimed, is_free, max_unavailable};
use crate::invariants::replay::Moment;
use crate::invariants::world::{World, is_held, is_live, replicas, template};
use crate::json::{self, scaled_up};

impl<'h> Release<'h> {
    /// The ready pods that need not be waited for: those older than the release that are unready
    /// and, on the way back, as many as the plan tolerates.
    pub(in crate::invariants) fn excused_pods(&self, world: &World<'h>) -> u64 {
        let pods = world.pods_of(self.workload_in(world)).into_iter();
        let sick =
            pods.filter(|pod| !json::is_ready_pod(pod) && self.elders.contains(&json::uid(pod)));
        sick.count() as u64
            + if self.retreating {
                self.tolerated_failures()
            } else {
                0
            }
    }

    pub(in crate::invariants) fn tolerated_failures(&self) -> u64 {
        let steps = self.plans.iter().flat_map(|plan| &plan.steps);
        steps
            .map(|step| scaled_up(step.failure_threshold, self.largest_size))
            .max()
            .unwrap_or(0)
    }

    pub(in crate::invariants) fn first_had_all_traffic(&self) -> Option<Timestamp> {
        let mut standings = self.standings.iter();
        standings
            .find(|standing| standing.weight == 100)
            .map(|standing| standing.since)
    }

    pub(super) fn observe_own_pods(&mut self, moment: &Moment<'h>) {
        if !is_live(moment.new) {
            return;
        }
        let current = template(moment.new);
        let begins = is_held(moment.new) && !is_held(moment.old);
        if begins && !is_claimed(moment.old) {
            self.make_stable(template(moment.old));
            self.max_unavailable = max_unavailable(self.kind, moment.old);
            self.claimed_template.get_or_insert(template(moment.old));
        }
        if begins || (is_claimed(moment.new) && self.tried_template != Some(current)) {
            self.start_over(Some(current));
            self.retreating = !begins;
            self.smallest_size = replicas(moment.new);
            self.elders = moment
                .after
                .pods_of(moment.new)
                .into_iter()
                .map(json::uid)
                .collect();
        }
        if matches!(moment.change.author, Author::User(_)) {
            self.max_unavailable = self
                .max_unavailable
                .max(max_unavailable(self.kind, moment.new));
        }
        let is_final = || !is_claimed(moment.new) || self.may_finish(moment.change.latest);
        if is_free(moment.new) && is_final() {
            self.make_stable(current);
        }
    }

    /// The ending of the release before may still bring old pods back.
    pub(super) fn observe_pod(&mut self, pod: &'h Value) {
        let has_begun = || self.standings.iter().any(|standing| standing.new_pods > 0);
        // A pod's age is known only to the second.
        let is_as_old = || {
            let created = json::text(&pod["metadata"]["creationTimestamp"]).parse::<Timestamp>();
            let began = self.standings.first().map(|standing| standing.since);
            pod["status"]["phase"] == "Running"
                && (created.ok().zip(began)).is_some_and(|(at, began)| at <= began)
                && self.stable_template.map(json::image_tag) == Some(json::image_tag(pod))
        };
        if self.tried_template.is_some()
            && ((json::is_ready_pod(pod) && !has_begun()) || is_as_old())
        {
            self.elders.push(json::uid(pod));
        }
    }

    fn make_stable(&mut self, template: &'h Value) {
        if self.stable_template != Some(template) {
            let outgoing = self.stable_template.replace(template);
            self.outgoing_templates.extend(outgoing);
        }
    }
}
