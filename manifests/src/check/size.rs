//! How many pods a workload in the files has.

use tranche_cluster::Object;
use tranche_cluster::flagger::target;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::Subject;

/// The workload's size, if the files tell it.
pub(super) fn of(scene: &Scene) -> Option<u32> {
    let workload = Subject::find(scene).filter(|found| is_readable(&found.object))?;
    let (object, is_daemon) = (&workload.object, scene.plan.workload.kind == "DaemonSet");
    match workload.replicas() {
        // An export shows a Canary's target at rest.
        0 if target::is_taken_over(object) => target::number(object, &target::REPLICAS),
        // Whoever leaves the size out has an autoscaler, which the files need not hold.
        0 if is_daemon || object["spec"]["replicas"].is_null() => None,
        size => Some(size),
    }
}

/// No API server has checked it, and the drivers would take anything else for 0.
pub(super) fn is_readable(workload: &Object) -> bool {
    let written = &workload["spec"]["replicas"];
    written.is_null() || written.is_u64()
}
