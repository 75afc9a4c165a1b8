//! Where Kruise Rollouts or Flagger had got to with a rollout that Tranche takes over.

use std::fmt;

use jiff::Timestamp;

use crate::{Mark, Revision, Stable, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Kruise,
    Flagger,
}

/// What a peer's status and objects say.
#[derive(Clone, Debug, PartialEq)]
pub struct Legacy {
    pub peer: Peer,
    /// Identifies that status.
    pub id: String,
    pub is_set_up: bool,
    pub release: Option<Inherited>,
}

/// A release that has not ended, or that has failed and still holds its revision back.
#[derive(Clone, Debug, PartialEq)]
pub struct Inherited {
    /// The peer's own name for it, if the workload has had another template since.
    pub revision: Revision,
    pub stable: Option<Stable>,
    pub pod_hash: Option<String>,
    pub reached: Reached,
    /// The new version's share of traffic.
    pub weight: Weight,
    pub new_pods: u32,
    pub ready_new_pods: u32,
    pub failed_checks: u32,
    /// See [`Release::kept`](crate::Release).
    pub kept: Option<u32>,
    /// When it reached that.
    pub since: Timestamp,
}

/// Steps are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reached {
    Opening,
    /// The step has begun, and an earlier one's traffic may be in force.
    Pods(usize),
    Traffic(usize),
    Pause(usize),
    /// Every step has passed.
    Gates,
    /// The old pods are all there still.
    Promotion,
    /// They are being replaced.
    Replacement,
    /// They have been, and the traffic has returned.
    CleanUp,
    Rollback,
    /// It has failed its checks, and still has its traffic.
    Failing,
    Failure,
    /// The new pods have all the traffic, since the stable side could not be updated.
    FailedPromotion,
}

impl Peer {
    pub const ALL: [Peer; 2] = [Peer::Kruise, Peer::Flagger];

    /// In flags, labels and marks.
    pub fn key(self) -> &'static str {
        match self {
            Peer::Kruise => "kruise",
            Peer::Flagger => "flagger",
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Peer::Kruise => "Kruise Rollouts",
            Peer::Flagger => "Flagger",
        })
    }
}

const UNRECORDED: &str = "flagger-";

impl Stable {
    /// What Flagger's primary ran before it was updated. Nothing has kept that template.
    pub fn unrecorded(flaggers_hash: &str) -> Stable {
        let name = format!("{UNRECORDED}{flaggers_hash}");
        Stable {
            revision: Revision(name.clone()),
            pod_hash: name,
        }
    }

    pub(crate) fn is_unrecorded(&self) -> bool {
        self.revision.0.starts_with(UNRECORDED)
    }
}

impl Mark {
    pub fn of_peer(peer: Peer, status_id: &str) -> Mark {
        Mark {
            log: format!("{}/{status_id}", peer.key()),
            seq: 0,
        }
    }

    /// The peer whose status stood in for a log.
    pub fn peer(&self) -> Option<Peer> {
        let (key, _) = self.log.split_once('/')?;
        Peer::ALL.into_iter().find(|peer| peer.key() == key)
    }
}

impl fmt::Display for Reached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reached::Opening => f.write_str("before its first step"),
            Reached::Pods(step) => write!(f, "starting step {step}"),
            Reached::Traffic(step) => write!(f, "at step {step}"),
            Reached::Pause(step) => write!(f, "paused at step {step}"),
            Reached::Gates => f.write_str("waiting for promotion"),
            Reached::Promotion | Reached::Replacement | Reached::CleanUp => {
                f.write_str("being promoted")
            }
            Reached::Rollback | Reached::Failing => f.write_str("being rolled back"),
            Reached::Failure => f.write_str("failed"),
            Reached::FailedPromotion => f.write_str("failed in its promotion"),
        }
    }
}
