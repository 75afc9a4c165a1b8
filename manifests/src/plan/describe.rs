//! From a rehearsal to its outline.

use serde_json::json;
use tranche_cluster::Cache;
use tranche_cluster::json::entries;
use tranche_cluster::workloads::{self, Subject};
use tranche_domain::{
    Amount, Ending, PathMatch, Pause, Plan, RequestMatch, Route, Style, Task, TaskList, Traffic,
    Weight,
};

use super::outline::{self, Outline};
use super::rehearsal::Run;
use super::text::span;
use crate::check::Runnable;

pub(super) fn outline(rollout: &Runnable, run: &Run) -> Outline {
    let plan = &*run.plan;
    let promotion = [
        TaskList::BeforePromotion,
        TaskList::Ending(Ending::Promoted),
    ];
    let waits = |step: &&tranche_domain::Step| step.pause == Pause::UntilApproved;
    Outline {
        name: rollout.name.clone(),
        file: rollout.file.clone(),
        line: rollout.line,
        mode: rollout.mode,
        style: plan.style,
        workload: format!("{}/{}", plan.workload.kind, plan.workload.name),
        replicas: rollout.replicas,
        autoscaled: rollout.is_autoscaled,
        narrowed: rollout.is_narrowed,
        routing: plan.routing.as_ref().map(|routing| outline::Routing {
            service: routing.stable_service.clone(),
            routes: (routing.routes.iter().map(Route::kind_and_name))
                .map(|(kind, name)| format!("{kind}/{name}"))
                .collect(),
        }),
        shared_routing: plan
            .shared_routes
            .clone()
            .map(|name| outline::SharedRouting {
                name,
                traffic: rollout.shared_traffic.as_ref().map(traffic),
            }),
        policy: policy(plan),
        setup: tasks(run, TaskList::Setup),
        opening: tasks(run, TaskList::Opening),
        steps: steps(run, rollout.replicas),
        promotion: promotion
            .into_iter()
            .flat_map(|list| tasks(run, list))
            .collect(),
        abort: tasks(run, TaskList::Ending(Ending::Aborted)),
        abort_step: run.aborted_in,
        least_seconds: run.seconds,
        approvals: plan.steps.iter().filter(waits).count(),
    }
}

fn policy(plan: &Plan) -> outline::Policy {
    let policy = &plan.policy;
    let has_rounds = plan.steps.iter().any(|step| !step.checks.is_empty());
    outline::Policy {
        name: policy.name.clone(),
        on_failure: policy.on_failure,
        progress_deadline_seconds: policy.progress_deadline_seconds,
        approval_deadline_seconds: policy.approval_deadline_seconds,
        rounds: (policy.analysis.as_ref().filter(|_| has_rounds)).map(|analysis| outline::Rounds {
            interval_seconds: analysis.interval_seconds,
            passes: analysis.passes,
            failures: analysis.failures,
        }),
        notifies: policy
            .listeners
            .iter()
            .map(|one| one.name.clone())
            .collect(),
    }
}

fn steps(run: &Run, replicas: Option<u32>) -> Vec<outline::Step> {
    let numbered = (1..).zip(run.plan.steps.iter().zip(&run.steps));
    let outlined = numbered.map(|(number, (step, its_run))| {
        let (new_pods, old_pods) = replicas
            .and_then(|total| pods(&run.plan, its_run.batch, total))
            .unzip();
        let checks = step.checks.iter().map(|check| outline::Check {
            name: check.name.clone(),
            role: check.role,
            min: check.bounds.min,
            max: check.bounds.max,
        });
        outline::Step {
            step: number,
            before: tasks(run, TaskList::BeforeStep(number)),
            replicas: step.replicas.to_string(),
            new_pods,
            old_pods,
            before_traffic: tasks(run, TaskList::BeforeTraffic(number)),
            traffic: run.plan.traffic_at(number).map(traffic),
            checks: checks.collect(),
            pause_seconds: match step.pause {
                Pause::None => Some(0),
                Pause::Seconds(seconds) => Some(seconds),
                Pause::UntilApproved => None,
            },
            least_seconds: its_run.seconds,
        }
    });
    outlined.collect()
}

/// The new pods and the old.
fn pods(plan: &Plan, size: Amount, total: u32) -> Option<(u32, u32)> {
    let mut reader = Cache::default().reader();
    let view = reader.view();
    let sized = json!({"spec": {"replicas": total}, "status": {"desiredNumberScheduled": total}});
    let batch =
        Subject::new(&view, workloads::shape_of(&plan.workload)?, sized.into()).batch(size, None);
    Some(match plan.style {
        Style::Partition => (batch.new_pods(), batch.old_pods()),
        Style::BlueGreen => (batch.new_pods(), total),
        Style::Canary | Style::Primary => (size.of(total), total),
    })
}

fn traffic(traffic: &Traffic) -> outline::Traffic {
    outline::Traffic {
        weight: traffic.weight.percent(),
        mirror: traffic.mirror.percent(),
        matches: traffic.matches.iter().map(conditions).collect(),
        changes_headers: !traffic.header_changes.is_empty(),
    }
}

/// A header's value can be what lets testers in, so it is left out.
fn conditions(selects: &RequestMatch) -> String {
    let path = selects.path.iter().map(|path| match path {
        PathMatch::Exact(path) => format!("path {path}"),
        PathMatch::Prefix(path) => format!("path prefix {path}"),
        PathMatch::Regex(path) => format!("path pattern {path}"),
    });
    let headers = selects
        .headers
        .iter()
        .map(|one| format!("header {}", one.name));
    let query = selects
        .query
        .iter()
        .map(|one| format!("query parameter {}", one.name));
    match path.chain(headers).chain(query).collect::<Vec<_>>() {
        none if none.is_empty() => "source".to_owned(),
        all => all.join(" and "),
    }
}

fn tasks(run: &Run, list: TaskList) -> Vec<outline::Task> {
    let of_list = run.tasks.iter().filter(|(its_list, _)| *its_list == list);
    of_list.map(|(_, one)| task(&run.plan, one)).collect()
}

fn task(plan: &Plan, task: &Task) -> outline::Task {
    let logged = json!(task);
    let name = logged
        .as_str()
        .or(entries(&logged).next().map(|(name, _)| name.as_str()));
    let (mut gate, mut weight, mut seconds) = (None, None, None);
    match task {
        Task::Gate(check) => gate = Some(check.name.clone()),
        Task::ShiftTraffic(share) => weight = Some(share.percent()),
        Task::Wait(length) => seconds = Some(*length),
        Task::Drain => seconds = plan.routing.as_ref().map(|routing| routing.drain_seconds),
        _ => {}
    }
    let text = match (task, plan.style, seconds) {
        (Task::Drain, _, Some(seconds)) => format!("{task} for {}", span(seconds.into())),
        (Task::Wait(seconds), ..) => format!("wait {}", span((*seconds).into())),
        // Beside a primary these do something else than their general names say.
        (Task::Establish, Style::Primary, _) => "copy the workload to a primary".to_owned(),
        (Task::CreateCanaryService, Style::Primary, _) => {
            "create the Services and the route".to_owned()
        }
        (Task::PinStableService, Style::Primary, _) => {
            "point the Service at the primary".to_owned()
        }
        (Task::Promote, Style::Primary, _) => "give the primary the new revision".to_owned(),
        (Task::ShiftTraffic(Weight::NONE), Style::Primary, _) => {
            "send all traffic to the primary".to_owned()
        }
        (Task::ShiftTraffic(share), Style::Primary, _) => {
            format!("send {share} of traffic to the workload's own pods")
        }
        (Task::Retreat, Style::Primary, _) => "scale the workload to zero".to_owned(),
        _ => task.to_string(),
    };
    outline::Task {
        task: name.unwrap_or_default().to_owned(),
        gate,
        weight,
        seconds,
        text,
    }
}
