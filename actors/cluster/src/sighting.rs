//! What a workload driver hands to the status projections.

use std::collections::BTreeMap;

use tranche_domain::Workload;

/// What a driver sees of a workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub workload: Workload,
    pub uid: String,
    pub generation: i64,
    /// Its revision is a stand-in, while a config that is part of it cannot be read.
    pub is_in_doubt: bool,
    /// The label of the pods that have its template.
    pub pod_hash: Option<String>,
    /// What its user should know, although no step waits for it.
    pub caution: Option<String>,
    pub new_pods: u32,
    pub ready_new_pods: u32,
    pub stable_pods: u32,
    pub ready_stable_pods: u32,
    /// The checksums of the ConfigMaps and Secrets that are part of its revision.
    pub configs: Option<BTreeMap<String, String>>,
    /// A size that somebody asks for, and that is not kept.
    pub overruled_size: Option<String>,
}
