//! The contract between the workload actor and a style of release.
//!
//! Each method is asked again whenever what it read changes, until it is done, and afterwards too.

use tranche_cluster::Sighting;
use tranche_cluster::role::{Reaction, Scene};
use tranche_cluster::workloads::Subject;
use tranche_domain::{Amount, Facts, Problem, Revision};

use crate::{batch, claim, labels, sighting};

/// How an ending leaves the workload.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leave<'a> {
    Held,
    /// Free to roll, if this is its template. One that arrived since has passed no gate.
    Rolling(&'a Revision),
    /// No longer ours, but as still as we held it.
    Paused,
}

/// The defaults suit the styles whose new pods run in the workload itself.
pub(crate) trait Driver {
    /// Whether this workload can follow this plan.
    fn verify(&self, _scene: &Scene, _subject: &Subject) -> Result<(), Problem> {
        Ok(())
    }

    /// What the workload is now. The domain compares it with what was recorded.
    fn sync(&self, scene: &Scene, subject: &Subject) -> Sighting {
        sighting::by_pods(scene, subject)
    }

    /// Makes what a peer has left fit for the other methods. It comes before each that acts on a wish.
    fn inherit(&self, scene: &Scene) -> Reaction<()> {
        claim::renew_lapsed_hold(scene)
    }

    /// Builds what exists at rest.
    fn establish(&self, scene: &Scene) -> Reaction<()> {
        claim::enrol(&claim::get(scene)?)
    }

    /// Claims the workload and holds it, with no new pod yet. Returns the new pods' label.
    fn prepare(&self, scene: &Scene) -> Reaction<String>;

    /// Asks for the pods of the largest batch reached, counted against the live workload.
    fn upgrade_batch(&self, scene: &Scene, size: Amount) -> Reaction<()>;

    /// Leaves it fit for the next batch. Returns the rollout id that its new pods carry.
    fn finalize_batch(&self, scene: &Scene) -> Reaction<String> {
        let subject = claim::at_revision(scene)?;
        let (new_pods, _) = subject.pods_by(&claim::pod_hash(&subject)?);
        labels::by_batch(scene, &subject, &new_pods)
    }

    /// Done when enough new pods are ready.
    fn check_batch(&self, scene: &Scene, size: Amount) -> Reaction<Facts> {
        batch::check(scene, &claim::at_revision(scene)?, size)
    }

    /// Makes exactly the release's revision stable.
    fn promote(&self, scene: &Scene) -> Reaction<()> {
        claim::promote(scene)
    }

    /// Brings back as many old pods as it can without taking the last new one.
    fn reinforce(&self, _scene: &Scene) -> Reaction<()> {
        Ok(())
    }

    /// Brings the pods back to stable.
    fn retreat(&self, scene: &Scene) -> Reaction<()>;

    /// Gives the workload its stable template again, unless its user has given it another.
    fn revert(&self, scene: &Scene) -> Reaction<()> {
        claim::revert(scene)
    }

    /// Removes what the release created, and gives back what it borrowed.
    fn finalize(&self, scene: &Scene, leave: Leave) -> Reaction<()>;

    /// Makes the workload serve by itself again, where something else does at rest.
    fn restore(&self, _scene: &Scene) -> Reaction<()> {
        Ok(())
    }

    /// See [`crate::hand_over`].
    fn hand_over(&self, scene: &Scene) -> Reaction<()> {
        claim::hand_over(scene)
    }

    /// Removes what exists at rest.
    fn dismantle(&self, _scene: &Scene) -> Reaction<()> {
        Ok(())
    }
}
