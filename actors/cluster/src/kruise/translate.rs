//! From a `Rollout` to a [`Plan`]. The order of the tasks is what keeps requests from being lost.

use std::collections::BTreeMap;

use tranche_domain::{
    Amount, Ending, Pause, Plan, PodMetadata, Step, Style, Task, Traffic, Weight, WorkloadRef,
};

use super::validate::{CANARY, Complaints};
use super::{api, read, traffic};
use crate::Object;

/// The plan, or everything that is wrong with the spec.
pub fn plan(rollout: &Object) -> Result<Plan, String> {
    let spec = read::spec(rollout)?;
    let mut complaints = Complaints::default();
    let canary = complaints.strategy(rollout, &spec);
    let plan = canary.and_then(|canary| canary_plan(&spec.workload_ref, canary, &mut complaints));
    complaints.or(plan)
}

fn canary_plan(
    workload: &api::ObjectRef,
    canary: &api::Canary,
    complaints: &mut Complaints,
) -> Option<Plan> {
    let routing = canary.traffic_routings.first();
    let routing = routing.and_then(|entry| traffic::routing(entry, complaints));
    let steps = steps(canary, complaints);
    let tolerance = match &canary.failure_threshold {
        Some(value) => complaints.amount(&format!("{CANARY}.failureThreshold"), value)?,
        None => Amount::Count(0),
    };
    Some(Plan {
        workload: WorkloadRef {
            api_version: workload.api_version.clone(),
            kind: workload.kind.clone(),
            name: workload.name.clone(),
        },
        style: Style::Canary,
        routing,
        tolerance,
        pod_metadata: (canary.patch_pod_template_metadata.clone())
            .map(
                |api::PodMetadata {
                     labels,
                     annotations,
                 }| PodMetadata {
                    labels,
                    annotations,
                },
            )
            .unwrap_or_default(),
        setup: vec![Task::Establish],
        opening: vec![Task::Prepare],
        steps,
        endings: endings(),
        rerouting: unroute(),
        teardown: Vec::new(),
    })
}

fn steps(canary: &api::Canary, complaints: &mut Complaints) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for (index, written) in canary.steps.iter().enumerate() {
        let at = format!("{CANARY}.steps[{index}]");
        let traffic = traffic::of_step(&at, written, canary.traffic_routings.first(), complaints);
        if let Some(step) = step(&at, written, traffic, steps.last(), complaints) {
            steps.push(step);
        }
    }
    // As under Kruise: with every pod new, there is nothing left to wait for.
    if let Some(last) = steps.last_mut()
        && last.replicas == Amount::Percent(Weight::ALL)
    {
        last.pause = Pause::None;
    }
    steps
}

fn step(
    at: &str,
    written: &api::Step,
    traffic: Option<Traffic>,
    previous: Option<&Step>,
    complaints: &mut Complaints,
) -> Option<Step> {
    let pause = match written.pause.as_ref().and_then(|pause| pause.duration) {
        None => Pause::UntilApproved,
        Some(0) => Pause::None,
        Some(seconds) => {
            Pause::Seconds(complaints.non_negative(&format!("{at}.pause.duration"), seconds)?)
        }
    };
    let field = format!("{at}.replicas");
    let Some(replicas) = &written.replicas else {
        complaints.add(field, "is required");
        return None;
    };
    let replicas = complaints.amount(&field, replicas)?;
    complaints.batch_size(&field, replicas, previous.map(|step| step.replicas));
    // The canary Service comes before its pods, so that proxies know it before it has weight.
    let split = vec![Task::PinStableService, Task::CreateCanaryService];
    let routed = traffic.is_some() || previous.is_some_and(|step| step.before == split);
    Some(Step {
        // There is something to undo only after a jump back.
        before: if routed { split } else { unroute() },
        replicas,
        traffic,
        checks: Vec::new(),
        pause,
    })
}

fn unroute() -> Vec<Task> {
    use Task::*;
    vec![
        RestoreRoutes,
        Drain,
        UnpinStableService,
        RemoveCanaryService,
    ]
}

fn endings() -> BTreeMap<Ending, Vec<Task>> {
    use Task::*;
    // The new pods go before the pin does, or the stable Service would send requests to them.
    let retreat = |last| {
        vec![
            RestoreRoutes,
            Drain,
            Retreat,
            UnpinStableService,
            RemoveCanaryService,
            last,
        ]
    };
    let mut roll_back = retreat(Finalize);
    roll_back.insert(1, Revert);
    // The canary keeps its share until the workload has rolled, so no request returns to old pods.
    let promote = vec![
        UnpinStableService,
        Promote,
        RestoreRoutes,
        Drain,
        RemoveCanaryService,
        Finalize,
    ];
    let hand_back = vec![
        UnpinStableService,
        RestoreRoutes,
        Drain,
        RemoveCanaryService,
        Finalize,
    ];
    BTreeMap::from([
        (Ending::Promoted, promote),
        (Ending::RolledBack, roll_back),
        (Ending::Aborted, retreat(CleanUp)),
        (Ending::Failed, retreat(CleanUp)),
        (Ending::PromotionFailed, retreat(CleanUp)),
        (Ending::Superseded, retreat(CleanUp)),
        (Ending::HandedBack, hand_back),
    ])
}
