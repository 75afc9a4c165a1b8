//! Moves a Deployment's pods by scaling its ReplicaSets.

use serde_json::Value;
use tranche_cluster::json::count;
use tranche_cluster::role::{Reaction, Unfinished, ensure, not_yet};
use tranche_cluster::workloads::deployment::{replica_sets, replicas};
use tranche_cluster::workloads::{Batch, Subject, is_observed, strategy};
use tranche_cluster::{Kind, Object, View, Write, pod};

use super::rolling::{self, Bounds, Pool};
use crate::batch::trouble;
use crate::replica_sets as sets;

/// A Deployment's ReplicaSets, in the parts that they play.
pub(super) struct Sets<'a> {
    subject: &'a Subject<'a>,
    /// That of its template.
    pub(super) new: Option<Object>,
    /// The others that are active or stable: the stable one, and then from the oldest.
    pub(super) old: Vec<Object>,
    bounds: Bounds,
}

impl<'a> Sets<'a> {
    pub(super) fn of(
        view: &View,
        subject: &'a Subject,
        stable: Option<&str>,
    ) -> Reaction<Sets<'a>> {
        let strategy = strategy::read(&subject.object).map_err(Unfinished::NotYet)?;
        let (mut old, hash) = (replica_sets(view, &subject.object), subject.template_hash());
        let new = old
            .iter()
            .position(|set| Some(sets::hash(set)) == hash.as_deref());
        let new = new.map(|index| old.remove(index));
        let is_stable = |set: &Object| Some(sets::hash(set)) == stable;
        old.retain(|set| replicas(set) > 0 || is_stable(set));
        old.sort_by_key(|set| (!is_stable(set), set.created().to_owned()));
        let bounds = Bounds {
            total: subject.replicas(),
            surge: strategy.max_surge,
            unavailable: strategy.max_unavailable,
        };
        Ok(Sets {
            subject,
            new,
            old,
            bounds,
        })
    }

    /// Makes the next move towards this many new pods. With no old ones to keep, all are new.
    pub(super) fn advance(&self, new_pods: u32) -> Reaction<()> {
        let total = self.bounds.total;
        let new_pods = if self.old.is_empty() {
            total
        } else {
            new_pods.min(total)
        };
        if new_pods < total && self.new_size() >= total {
            self.keep_kubernetes_out()?;
        }
        let mut old: Vec<_> = self.old.iter().map(|set| self.pool(Some(set), 0)).collect();
        rolling::keep_old(&mut old, total.saturating_sub(new_pods));
        let pools = [vec![self.pool(self.new.as_ref(), new_pods)], old].concat();
        let sets: Vec<_> = [self.new.as_ref()]
            .into_iter()
            .chain(self.old.iter().map(Some))
            .collect();
        let note = |set: &mut Value| sets::note_totals(set, total, self.bounds.surge);
        match self.next(&pools, &sets) {
            Some((Some(set), size)) => sets::scale(set, size, note),
            Some((None, size)) => {
                let mut set = sets::of_template(self.subject, size);
                note(&mut set);
                Err(Write::create(Kind::ReplicaSet, set).into())
            }
            None => Ok(()),
        }
    }

    /// Follows a change of replicas, and starts no new pod.
    pub(super) fn keep_size(&self) -> Reaction<()> {
        self.advance(self.new_size())
    }

    /// Writes the batch and its progress where Kruise's users look for them.
    pub(super) fn report(&self, batch: Option<&Batch>, expected: u32) -> Reaction<()> {
        let ready = self.new.as_ref().map_or(0, |set| self.ready_pods(set));
        let write = Write::edit_busy(
            Kind::Deployment,
            &self.subject.object,
            "report on",
            |edited| {
                if let Some(batch) = batch {
                    self.subject.shape.open(edited, batch);
                }
                strategy::report(edited, ready, expected);
            },
        );
        ensure(write.map(Write::routinely))
    }

    /// Brings the stable ReplicaSet to full size at once, beside whatever else runs. Without room
    /// for that, it takes the places of all but one of the pods labelled `routed`.
    pub(super) fn reinforce(&self, stable: &Object, routed: Option<&str>) -> Reaction<()> {
        self.keep_kubernetes_out()?;
        let total = self.bounds.total;
        if self.bounds.surge > 0 {
            sets::scale(stable, total, |_| {})?;
        }
        if !self.subject.can_surge(sets::hash(stable)) {
            let old_pods = replicas(stable).max(total.saturating_sub(1));
            self.roll_back(stable, old_pods, routed)?;
        }
        match trouble(stable) {
            trouble if trouble.is_empty() => Ok(()),
            trouble => not_yet(format!("old pods cannot start{trouble}")),
        }
    }

    /// Rolls back to the stable ReplicaSet. Done when no other has a pod.
    pub(super) fn retreat(&self, stable: &Object) -> Reaction<()> {
        self.keep_kubernetes_out()?;
        self.roll_back(stable, self.bounds.total, None)?;
        let (_, others) = self.subject.pods_by(sets::hash(stable));
        let is_asked = |set: &Object| set.uid() != stable.uid() && replicas(set) > 0;
        if others.is_empty() && !self.new.iter().chain(&self.old).any(is_asked) {
            return Ok(());
        }
        let (ready, total) = (self.ready_pods(stable), self.bounds.total);
        not_yet(format!(
            "{ready} of {total} old pods are ready{}",
            trouble(stable)
        ))
    }

    /// Lets this many more pods be missing than the Deployment's own bounds do.
    pub(super) fn excusing(mut self, pods: u32) -> Sets<'a> {
        self.bounds.unavailable = self.bounds.unavailable.saturating_add(pods);
        self
    }

    fn roll_back(&self, stable: &Object, old_pods: u32, spared: Option<&str>) -> Reaction<()> {
        let sets: Vec<_> = self.new.iter().chain(&self.old).map(Some).collect();
        let wanted = |set: &Object| match set.uid() == stable.uid() {
            true => old_pods,
            false => replicas(set).min((Some(sets::hash(set)) == spared).into()),
        };
        let pools = sets
            .iter()
            .flatten()
            .map(|set| self.pool(Some(set), wanted(set)));
        match self.next(&pools.collect::<Vec<_>>(), &sets) {
            Some((Some(set), size)) => sets::scale(set, size, |_| {}),
            _ => Ok(()),
        }
    }

    /// A status that is behind may count pods that are gone, so nothing shrinks on its word.
    fn next<'s>(
        &self,
        pools: &[Pool],
        sets: &[Option<&'s Object>],
    ) -> Option<(Option<&'s Object>, u32)> {
        let (index, size) = rolling::next(pools, self.bounds)?;
        let grows = size > pools.get(index)?.size;
        let is_current = sets.iter().flatten().all(|set| is_observed(set));
        (grows || is_current).then_some((*sets.get(index)?, size))
    }

    /// Kubernetes empties every other ReplicaSet once that of the template is complete, which it
    /// tells by its noted total. That would take pods that are to stay, or still have traffic.
    fn keep_kubernetes_out(&self) -> Reaction<()> {
        self.new.iter().try_for_each(sets::forget_total)
    }

    fn new_size(&self) -> u32 {
        self.new.as_ref().map_or(0, |set| replicas(set))
    }

    fn pool(&self, set: Option<&Object>, wanted: u32) -> Pool {
        let counted = |field| set.map_or(0, |set| count(&set["status"][field]));
        let reported = Pool {
            size: set.map_or(0, |set| replicas(set)),
            ready: counted("readyReplicas"),
            available: counted("availableReplicas"),
            wanted,
        };
        reported.with_ready_pods(set.map_or(0, |set| self.ready_pods(set)))
    }

    fn ready_pods(&self, set: &Object) -> u32 {
        pod::count_ready(&self.subject.pods_by(sets::hash(set)).0)
    }
}
