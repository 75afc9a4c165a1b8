//! Walks through a history, showing each change with the world before and after it.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::Value;

use super::hold::is_free;
use super::world::{World, is_live, template};
use crate::history::{Author, Change, History, Kind};
use crate::json;

/// How far Tranche's caches may lag behind what others do.
const CACHE_LAG: SignedDuration = SignedDuration::from_secs(1);
const LARGEST_WINDOW: usize = 20;

pub(super) struct Replay<'h> {
    changes: Vec<&'h Change>,
    /// One before each change, and one after the last.
    worlds: Vec<World<'h>>,
    /// Where each watch is known to lag by itself, by how much at most.
    pub lag: Option<SignedDuration>,
}

pub(super) struct Moment<'h> {
    pub change: &'h Change,
    pub before: &'h World<'h>,
    pub after: &'h World<'h>,
    /// The changed object as it was, or null.
    pub old: &'h Value,
    /// The changed object as it is now, or null.
    pub new: &'h Value,
    past_changes: &'h [&'h Change],
    past_worlds: &'h [World<'h>],
    lag: Option<SignedDuration>,
}

impl<'h> Replay<'h> {
    pub(super) fn of(history: &'h History) -> Self {
        let (mut changes, mut worlds) = (Vec::new(), vec![World::default()]);
        for change in &history.changes {
            let before = &worlds[changes.len()];
            if !only_changes_managers(change, before) {
                worlds.push(before.after(change));
                changes.push(change);
            }
        }
        Self {
            changes,
            worlds,
            lag: None,
        }
    }

    pub(super) fn moments(&self) -> impl Iterator<Item = Moment<'_>> {
        self.changes.iter().enumerate().map(|(index, &change)| {
            let (before, after) = (&self.worlds[index], &self.worlds[index + 1]);
            Moment {
                change,
                before,
                after,
                old: before.get(change.kind, change.name()),
                new: after.get(change.kind, change.name()),
                past_changes: &self.changes[..index],
                past_worlds: &self.worlds[..=index],
                lag: self.lag,
            }
        })
    }
}

/// Such a write decides nothing, and shows nothing of what its author had seen.
fn only_changes_managers(change: &Change, world: &World) -> bool {
    let old = world.get(change.kind, change.name());
    let rest = |object: &Value| {
        let mut rest = object.clone();
        json::remove(&mut rest["metadata"], "managedFields");
        json::remove(&mut rest["metadata"], "resourceVersion");
        rest
    };
    !change.deleted
        && old["metadata"]["managedFields"] != change.object["metadata"]["managedFields"]
        && rest(old) == rest(&change.object)
}

impl<'h> Moment<'h> {
    pub(super) fn is_ours(&self) -> bool {
        self.change.author == Author::Tranche
    }

    pub(super) fn begins_deletion(&self) -> bool {
        is_live(self.old) && !is_live(self.new)
    }

    /// Whether it lifts the last thing that kept a workload from rolling.
    pub(super) fn lets_roll(&self) -> bool {
        is_live(self.old) && !is_free(self.old) && is_free(self.new)
    }

    /// Each earlier change, with the world after it, the latest first.
    pub(super) fn past(
        &self,
    ) -> impl DoubleEndedIterator<Item = (&'h Change, &'h World<'h>)> + use<'h> {
        let worlds = &self.past_worlds[1..];
        self.past_changes.iter().copied().zip(worlds).rev()
    }

    /// Of any ReleasePolicy that the namespace has had, since a release keeps the one it began with.
    pub(super) fn a_policy_says(&self, pointer: &str, value: impl Into<Value>) -> bool {
        let value = value.into();
        let mut policies = self
            .past_changes
            .iter()
            .filter(|past| past.kind == Kind::ReleasePolicy);
        policies.any(|policy| policy.object["spec"].pointer(pointer) == Some(&value))
    }

    /// Whether a policy's rollback window holds the changed workload's template.
    pub(super) fn returns_within_the_window(&self) -> bool {
        let mut served: Vec<_> = (self.past_changes.iter())
            .filter(|past| past.kind == self.change.kind && past.name() == self.change.name())
            .filter(|past| is_free(&past.object))
            .map(|past| template(&past.object))
            .collect();
        served.dedup();
        let distance = served
            .iter()
            .rev()
            .position(|past| *past == template(self.new));
        distance.is_some_and(|distance| {
            (distance.max(1)..=LARGEST_WINDOW)
                .any(|size| self.a_policy_says("/rollbackWindow", size))
        })
    }

    /// Seeing its own write on one watch, Tranche may not have seen a user's on another.
    pub(super) fn may_be_unaware_of(&self, past: &Change) -> bool {
        let age = self.change.earliest.duration_since(past.latest);
        matches!(past.author, Author::User(_)) && self.lag.is_some_and(|lag| age <= lag)
    }

    /// The world in which the pods that got ready within a known lag are not ready yet.
    pub(super) fn before_pods_got_ready(&self) -> Option<World<'h>> {
        let lag = self.lag?;
        let age = |past: &Change| self.change.earliest.duration_since(past.latest);
        let (mut world, mut unseen) = (self.before.clone(), BTreeSet::new());
        for (past, _) in self.past().filter(|(past, _)| past.kind == Kind::Pod) {
            if unseen.remove(past.name()) {
                world = world.after(past);
            }
            if age(past) <= lag && json::is_ready_pod(&past.object) {
                unseen.insert(past.name());
            }
        }
        Some(world)
    }

    /// The worlds that Tranche may have seen when it decided on this write. A pod that crashed an
    /// instant ago is no breach, but Tranche must know what it has done itself.
    pub(super) fn possible_views(&self) -> &'h [World<'h>] {
        let age = |past: &Change| self.change.earliest.duration_since(past.latest);
        let is_old = |past: &Change| age(past) > self.lag.unwrap_or(CACHE_LAG);
        let must_be_known = |past: &&Change| {
            (past.author == Author::Tranche && !past.kind.is_rollout()) || is_old(past)
        };
        let last_known = self.past_changes.iter().rposition(must_be_known);
        let recent = self.past_changes.iter().enumerate().rev();
        let unseen = recent
            .take_while(|(_, past)| !is_old(past))
            .filter(|(_, past)| self.may_be_unaware_of(past));
        let first = unseen
            .map(|(index, _)| index)
            .chain([last_known.map_or(0, |index| index + 1)]);
        &self.past_worlds[first.min().unwrap_or(0)..]
    }
}
