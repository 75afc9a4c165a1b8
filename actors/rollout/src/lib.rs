//! The rollout actor, and the registry that spawns, replays and respawns it.

mod actor;
mod annotated;
mod announce;
mod conductor;
mod crew;
mod deliveries;
mod headcount;
mod keeper;
mod lone;
mod look;
mod meters;
mod packed;
mod patience;
mod policies;
mod publish;
mod questions;
mod registry;
mod shared;
mod strays;
mod stream;
mod survey;
mod takeover;
mod warm_up;

use tokio::sync::mpsc::UnboundedSender;
use tranche_cluster::{Cache, Fence, Kind, Object, Owner, Writer, peers};
use tranche_domain::Policy;
use tranche_store::{Append, Envelope, Log};

pub use announce::Announcer;
pub use conductor::{Conductor, Settled, Turn};
pub use keeper::Needs;
pub use meters::Meters;
pub use registry::Registry;
pub use stream::subject;
pub use survey::Survey;
pub use tranche_journal::{JournalError, decode};
pub use warm_up::warm_up;

/// What every rollout's actors share.
#[derive(Clone)]
pub struct Services {
    pub log: Log,
    /// Retention is on, and needs events that hold the whole state.
    pub records_states: bool,
    pub client: kube::Client,
    pub cache: Cache,
    pub writer: Writer,
    /// Appends pass it. The writer, the instruments and the announcer have their own copies.
    pub fence: Fence,
    pub instruments: tranche_analysis::Instruments,
    pub announcer: Announcer,
    pub meters: Meters,
    /// What holds where no `ReleasePolicy` chooses.
    pub defaults: Policy,
    /// A program that calls [`tranche_routing::lua::serve`].
    pub script_runner: fn() -> tokio::process::Command,
    /// Told when the log can take no more. Nothing may act after that, so the daemon must end.
    pub fatal: UnboundedSender<tranche_store::Error>,
}

impl Services {
    async fn append(&self, append: Append) -> Result<Vec<Envelope>, tranche_store::Error> {
        self.fence.pass().await;
        self.meters.time_append(self.log.append(append)).await
    }

    /// Not another object of the same name.
    fn find(&self, owner: &Owner) -> Option<Object> {
        let found = self.cache.get(owner.kind, &owner.namespace, &owner.name);
        found.filter(|found| found.uid() == owner.uid)
    }

    /// Whether the object is there, and no longer this daemon's to drive.
    fn has_passed_on(&self, owner: &Owner) -> bool {
        self.find(owner)
            .is_some_and(|found| !self.drives(owner.kind, &found))
    }

    fn drives(&self, kind: Kind, object: &Object) -> bool {
        let is_a_peers =
            self.cache.is_peer_running(peers::of_kind(kind)) && !peers::has_our_status(object);
        self.cache.settings().fleet.drives(object)
            && !self.cache.is_forbidden(object.namespace())
            && !is_a_peers
    }
}
