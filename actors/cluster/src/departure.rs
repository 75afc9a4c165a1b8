//! A Rollout, Canary or `TrafficRouting` that `tranche uninstall` has taken from the daemon.

use serde_json::Value;
use tranche_domain::{OnDeletion, Peer, Plan};

use crate::json::{self, entries, items};
use crate::{Kind, Object, Write, names};

/// What such a write is called.
pub const UNMARK: &str = "take Tranche's notes off";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    /// Its workload goes back to its user, as if it were deleted under a policy that chooses this.
    Back(OnDeletion),
    To(Peer),
}

impl Departure {
    const ALL: [Departure; 5] = [
        Departure::Back(OnDeletion::Hold),
        Departure::Back(OnDeletion::RollBack),
        Departure::Back(OnDeletion::HandBack),
        Departure::To(Peer::Kruise),
        Departure::To(Peer::Flagger),
    ];

    pub fn of(object: &Object) -> Option<Departure> {
        let label = object.label(names::UNINSTALLED_LABEL)?;
        Departure::ALL.into_iter().find(|it| it.label() == label)
    }

    /// The value of [`names::UNINSTALLED_LABEL`].
    pub fn label(self) -> &'static str {
        match self {
            Departure::Back(OnDeletion::Hold) => "true",
            Departure::Back(OnDeletion::RollBack) => "undo",
            Departure::Back(OnDeletion::HandBack) => "ship",
            Departure::To(peer) => peer.key(),
        }
    }
}

pub fn is_handed_back(object: &Object) -> bool {
    matches!(Departure::of(object), Some(Departure::Back(_)))
}

/// Whether all that Tranche has done for it is to be undone.
pub fn is_going(object: &Object) -> bool {
    object.is_deleting() || is_handed_back(object)
}

/// No hook or chat is called from the machine of whoever uninstalls.
pub(crate) fn adapt(mut plan: Plan, object: &Object) -> Plan {
    if let Some(Departure::Back(choice)) = Departure::of(object) {
        plan.policy.on_deletion = choice;
        (plan.policy.analysis, plan.policy.listeners) = (None, Vec::new());
    }
    plan
}

/// Takes away our annotations, and the second owner of what we have created.
pub fn unmark(object: &mut Value) {
    let annotations = &object["metadata"]["annotations"];
    let is_ours = annotations[names::CREATED_FOR].is_string();
    let keys = entries(annotations).map(|(key, _)| key.clone());
    for key in Vec::from_iter(keys.filter(|key| key.starts_with("tranche.dev/"))) {
        json::remove(object, &["metadata", "annotations", &key]);
    }
    let mut owners = items(&object["metadata"]["ownerReferences"]).to_vec();
    owners.retain(|owner| owner["controller"] == true || owner["apiVersion"] != "apps/v1");
    if is_ours && !owners.is_empty() {
        json::set(object, &["metadata", "ownerReferences"], owners);
    }
}

pub fn unmarking(kind: Kind, object: &Object) -> Option<Write> {
    Write::edit(kind, object, UNMARK, unmark)
}
