//! The contract between the workload actor and a kind of workload.
//!
//! Each method is asked again whenever what it read changes, until it is done, and afterwards too.

use tranche_cluster::Sighting;
use tranche_cluster::role::{Reaction, Scene};
use tranche_domain::{Amount, Problem, Revision};

pub(crate) trait Driver {
    /// Whether this workload can follow this plan.
    fn verify(&self, scene: &Scene) -> Result<(), Problem>;

    /// What the workload is now. The domain compares it with what was recorded.
    fn sync(&self, scene: &Scene) -> Option<Sighting>;

    /// Builds what exists at rest.
    fn establish(&self, scene: &Scene) -> Reaction<()>;

    /// Claims the workload and holds it, with no new pod yet.
    fn prepare(&self, scene: &Scene) -> Reaction;

    /// Asks for the batch's pods, counted against the live workload.
    fn upgrade_batch(&self, scene: &Scene, size: Amount) -> Reaction<()>;

    /// Done when enough new pods are ready, and the workload is fit for the next batch.
    fn check_batch(&self, scene: &Scene, size: Amount) -> Reaction;

    /// Makes exactly the release's revision stable.
    fn promote(&self, scene: &Scene) -> Reaction<()>;

    /// Brings the pods back to stable.
    fn retreat(&self, scene: &Scene) -> Reaction<()>;

    /// Gives the workload its stable template again, unless its user has given it another.
    fn revert(&self, scene: &Scene) -> Reaction<()>;

    /// Removes what the release created, and lifts the hold if the template is `may_roll`.
    fn finalize(&self, scene: &Scene, may_roll: Option<&Revision>) -> Reaction<()>;
}
