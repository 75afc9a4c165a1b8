//! `abort --direct`, by a user who has only the role in the manual.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use http::HeaderMap;
use jiff::Timestamp;
use serde_json::{Value, json};
use tranche_test_cluster::json::{items, release_status, text};
use tranche_test_cluster::{
    Kind, MockServer, ObjectRef, Story, Traffic, eventually, samples, story,
};
use tranche_test_support::{App, Cli, Output, Style, World, repository, step};

use crate::{column, direct, flagger};

const USER: &str = "on-call";

pub fn stories() -> Vec<Story<World>> {
    use Way::*;

    let usual = [Timed, Partition, Ingress, Flagger("gatewayapi:v1")];
    let outage = |name: &str, ways: [Way; 4], loses_log| {
        let name = format!("direct::traffic_returns_while_nothing_runs_and_that_is_recorded{name}");
        Story::new(name, move |world| in_an_outage(world, ways, loses_log))
    };
    let styles = [BlueGreen, StatefulSet, Matches, Script];
    let routers = ["nginx", "traefik", "istio", "kubernetes"].map(Flagger);
    let meshes = [Istio, Shared, Flagger("istio"), Flagger("nginx")];
    let stories = [
        outage("", usual, false),
        outage("::without_the_log", usual, true).ignored(),
        outage("::styles", styles, false).ignored(),
        outage("::routers", routers, false).ignored(),
        outage("::meshes_without_the_log", meshes, true).ignored(),
        story!(direct::what_it_cannot_do_is_said_with_the_way_out).ignored(),
        story!(direct::a_running_daemon_records_it_and_does_not_fight_it).ignored(),
    ];
    stories.map(Story::exclusive_and_early).into()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    /// The canary style, in a last pause that runs out by itself.
    Timed,
    Partition,
    BlueGreen,
    StatefulSet,
    Ingress,
    Matches,
    Script,
    Istio,
    Shared,
    Unrouted,
    Flagger(&'static str),
}

/// A release of `v2` that has its traffic.
struct Case {
    app: App,
    way: Way,
    user: Cli,
    /// None where no proxy follows the route.
    traffic: Option<Traffic>,
    _hooks: Option<MockServer>,
}

impl Case {
    async fn releasing(world: &Arc<World>, way: Way) -> Result<Case> {
        let (app, hooks) = match way {
            Way::Flagger(router) => flagger::shop(world, router)
                .await
                .map(|(app, hooks)| (app, Some(hooks)))?,
            _ => (rollout(world, way).await?, None),
        };
        app.apply_manifests().await?;
        let user = on_call(&app, USER, |_| true).await?;
        match way {
            Way::Flagger(_) => drop(
                app.until("set up", |status| status["phase"] == "Initialized")
                    .await?,
            ),
            _ => app.until_at_rest().await?,
        }
        if way == Way::Ingress {
            // With a field manager of that version, each write asks for a conversion.
            let old = ObjectRef::new(
                "rollouts.kruise.io/v1alpha1",
                "Rollout",
                &app.namespace,
                "web",
            );
            let label = json!({"metadata": {"labels": {"written-as": "v1alpha1"}}});
            app.api().patch(&old, &label).await?;
        }
        let beta = HeaderMap::from_iter([("x-beta".parse()?, "yes".parse()?)]);
        let traffic = match way {
            Way::Istio | Way::Shared | Way::Flagger("istio") => None,
            _ => Some(world.cluster.traffic_with_headers(&app.host, beta).await?),
        };
        app.set_image("v2").await?;
        match way {
            Way::Flagger(_) => drop(
                app.until("at its gate", |status| {
                    status["phase"] == "WaitingPromotion"
                })
                .await?,
            ),
            _ => drop(app.until_paused(1, 1).await?),
        }
        if let Some(traffic) = traffic
            .as_ref()
            .filter(|_| way != Way::Flagger("kubernetes"))
        {
            eventually("v2 to answer", async || {
                ensure!(traffic.next_split(20).await?.percent("v2") > 0.0);
                Ok(())
            })
            .await?;
        }
        Ok(Case {
            app,
            way,
            user,
            traffic,
            _hooks: hooks,
        })
    }

    async fn abort_as(&self, user: &Cli, flags: &[&str]) -> Result<Output> {
        let command = ["abort", "web", "--direct", "-n", &self.app.namespace];
        user.run(&[&command, flags].concat()).await
    }

    async fn abort(&self, flags: &[&str]) -> Result<Output> {
        self.abort_as(&self.user, flags).await
    }

    async fn report(&self, reason: &str) -> Result<Value> {
        let printed = self
            .abort(&["--reason", reason, "-o", "json"])
            .await?
            .ok()?;
        Ok(serde_json::from_str(&printed)?)
    }

    async fn status(&self) -> Result<Value> {
        Ok(self.app.api().get(&self.app.rollout()).await?["status"].take())
    }

    /// Of the object that has the weights, unless that is an Ingress.
    async fn route_generation(&self) -> Result<Value> {
        let namespace = &self.app.namespace;
        let route = match self.way {
            Way::Ingress | Way::Flagger("nginx") => return Ok(Value::Null),
            Way::Flagger("traefik") => Kind::TraefikService.named(namespace, "web"),
            _ if self.traffic.is_none() => Kind::VirtualService.named(namespace, "web"),
            _ => self.app.route(),
        };
        let route = self.app.api().get(&route).await?;
        ensure!(!route["spec"].to_string().contains("x-beta"), "{route}");
        Ok(route["metadata"]["generation"].clone())
    }

    /// Returns from when `v2` must not answer, and the generation that the route must keep.
    async fn abort_twice(&self) -> Result<(Timestamp, Value)> {
        let first = self.report("errors").await?;
        let has_route = self.way != Way::Flagger("kubernetes");
        ensure!(
            items(&first["changed"]).is_empty() != has_route,
            "{first:#}"
        );
        ensure!(
            first["record"] == "Pending" && first["by"] == USER,
            "{first:#}"
        );
        let is_shrunken = matches!(self.way, Way::Partition | Way::StatefulSet);
        let says_so = first["cautions"].to_string().contains("has 3 of 5 ready");
        ensure!(says_so == is_shrunken, "{first:#}");
        if let Some(traffic) = &self.traffic {
            traffic.until_share("v1", 100.0, 0.0).await?;
        }
        let again = self.report("another reason").await?;
        ensure!(
            again["changed"] == json!([]) && again["at"] == first["at"],
            "{again:#}"
        );
        Ok((Timestamp::now(), self.route_generation().await?))
    }

    async fn until_recorded(&self) -> Result<Vec<Value>> {
        let ended = |status: &Value| {
            status["phase"] == "Failed" || release_status(status)["finalisingStep"] == "END"
        };
        let status = self.app.until("aborted", ended).await?;
        ensure!(status["tranche"]["directAbort"].is_null(), "{status:#}");
        let history = self.app.history().await?;
        let kinds = column(&history, "/type");
        let count = |kind: &str| kinds.iter().filter(|seen| **seen == kind).count();
        let counts = ["ReleaseAborted", "CommandRefused", "PromotionStarted"].map(count);
        ensure!(counts == [1, 0, 0], "{:?}: {kinds:?}", self.way);
        let abort = history
            .iter()
            .find(|event| event["type"] == "ReleaseAborted");
        let abort = abort.context("no abort")?;
        let data = &abort["data"];
        ensure!(
            abort["actor"] == USER && data["reason"] == "errors",
            "{abort}"
        );
        ensure!(
            data["via"] == "StatusPatch" && data["doneAt"].is_string(),
            "{abort}"
        );
        Ok(history)
    }

    async fn verify(&self) -> Result<()> {
        match &self.traffic {
            Some(traffic) => self.app.verify_under(traffic).await,
            None => self.app.verify().await,
        }
    }
}

async fn rollout(world: &Arc<World>, way: Way) -> Result<App> {
    let by_header = json!([{"headers": [{"name": "x-beta", "value": "yes"}]}]);
    let steps = match way {
        Way::Timed => vec![step(40, None), step(40, Some(5))],
        Way::Matches | Way::Istio => vec![json!({"replicas": 1, "matches": by_header})],
        // The check of S2 does not know of direct aborts. It lets a step without traffic pass.
        Way::Partition | Way::StatefulSet => vec![step(40, None), json!({"replicas": "100%"})],
        _ => vec![step(40, None)],
    };
    let mut app = App::new(world, "direct", &steps).await?;
    let reference = |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": "web"});
    if matches!(way, Way::Istio | Way::Shared) {
        app.manifests.route = samples::virtual_service("web");
    }
    let mut entry = json!({"service": "web", "gracePeriodSeconds": 2, "customNetworkRefs": [reference(&app.manifests.route)]});
    match way {
        Way::Partition => app = app.in_style(Style::Partition),
        Way::BlueGreen => app = app.in_style(Style::BlueGreen),
        Way::StatefulSet => app = app.of_kind(Kind::StatefulSet),
        Way::Ingress => app = app.behind_an_ingress(),
        Way::Unrouted => app = app.unrouted(),
        Way::Istio => app.strategy()["trafficRoutings"] = json!([entry]),
        Way::Script => {
            install_the_script(world).await?;
            app.strategy()["trafficRoutings"] = json!([entry]);
        }
        Way::Shared => {
            app = app.unrouted();
            let rule = samples::destination_rule("web");
            app.apply(&rule).await?;
            entry["customNetworkRefs"] = [&app.manifests.route, &rule].map(reference).into();
            app.apply(&json!({
                "apiVersion": "rollouts.kruise.io/v1alpha1",
                "kind": "TrafficRouting",
                "metadata": {"name": "lane"},
                "spec": {"objectRef": [entry], "strategy": {"matches": by_header}},
            }))
            .await?;
            app.strategy()["trafficRoutingRef"] = "lane".into();
            // Or the Service would have the new pods, whatever the routes say.
            app.strategy()["patchPodTemplateMetadata"] = json!({"labels": {"app": "web-gray"}});
        }
        Way::Timed | Way::Matches | Way::Flagger(_) => {}
    }
    Ok(app)
}

fn example(page: &str, language: &str) -> Result<String> {
    let manual = fs::read_to_string(repository().join("docs").join(page))?;
    let example = manual.split(&format!("```{language}\n")).nth(1);
    let example = example.and_then(|rest| rest.split("```").next());
    Ok(example.context("the manual has no example")?.to_owned())
}

async fn install_the_script(world: &World) -> Result<()> {
    let api = world.cluster.api();
    let named = |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    api.apply("", &named("Namespace", "kruise-rollout")).await?;
    let map = named("ConfigMap", "kruise-rollout-configuration");
    let map = api.apply("kruise-rollout", &map).await?;
    let key = "lua.traffic.routing.HTTPRoute.gateway.networking.k8s.io";
    let patch = json!({"data": {key: example("scripts.md", "lua")?}});
    api.patch(&map, &patch).await.map(drop)
}

/// A user with those of the manual's rights that `keeps` says.
async fn on_call(app: &App, name: &str, keeps: fn(&Value) -> bool) -> Result<Cli> {
    let mut role: Value = serde_saphyr::from_str(&example("emergencies.md", "yaml")?)?;
    role["metadata"]["name"] = name.into();
    role["rules"] = items(&role["rules"])
        .iter()
        .filter(|rule| keeps(rule))
        .cloned()
        .collect();
    app.apply(&role).await?;
    let rbac = "rbac.authorization.k8s.io";
    app.apply(&json!({
        "apiVersion": format!("{rbac}/v1"),
        "kind": "RoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": name}],
    }))
    .await?;
    let world = &app.world;
    let cli = world.cli.as_user(world.cluster.kubeconfig_for_user(name)?);
    let status = ["status", "web", "-n", &app.namespace];
    eventually("the role to apply", async || cli.run(&status).await?.ok()).await?;
    Ok(cli)
}

async fn several(world: &Arc<World>, ways: &[Way]) -> Result<Vec<Case>> {
    tokio::try_join!(world.start_admission(), world.daemon.start())?;
    try_join_all(ways.iter().map(|way| Case::releasing(world, *way))).await
}

/// Everything runs again afterwards, whatever came of the work.
async fn while_nothing_runs<T>(world: &World, work: impl Future<Output = Result<T>>) -> Result<T> {
    world.daemon.kill().await?;
    world.kill_admission().await?;
    let result = work.await;
    tokio::try_join!(world.start_admission(), world.daemon.start())?;
    result
}

async fn in_an_outage(world: Arc<World>, ways: [Way; 4], loses_log: bool) -> Result<()> {
    let cases = several(&world, &ways).await?;
    let mut pause_ends = Timestamp::MIN;
    for case in cases.iter().filter(|case| case.way == Way::Timed) {
        case.app.approve().await?;
        pause_ends = text(&case.app.until_paused(1, 2).await?["tranche"]["pausedUntil"]).parse()?;
    }
    let marks = while_nothing_runs(&world, async {
        let plain = cases[0].app.tranche("abort", &[]).await?;
        plain.refused(1, &format!("/web --direct -n {}`", cases[0].app.namespace))?;
        let marks = try_join_all(cases.iter().map(Case::abort_twice)).await?;
        eventually("the pause to run out", async || {
            // Status has whole seconds.
            ensure!(Timestamp::now().as_second() > pause_ends.as_second());
            Ok(())
        })
        .await?;
        if loses_log {
            fs::remove_dir_all(&world.daemon.data_dir)?;
        }
        Ok(marks)
    })
    .await?;

    let check = async |(case, (since, generation)): (&Case, &(Timestamp, Value))| {
        let history = case.until_recorded().await?;
        let is_adopted = history
            .first()
            .is_some_and(|first| first["type"] == "Adopted");
        ensure!(is_adopted == loses_log, "{history:?}");
        let why = case.app.tranche("why", &[]).await?.ok()?;
        ensure!(why.contains("by on-call (with --direct at"), "{why}");
        let is_kept = case.route_generation().await? == *generation;
        ensure!(is_kept, "{:?}: the route was written again", case.way);
        let answers = case.traffic.iter().flat_map(Traffic::answers);
        let mut late = answers.filter(|answer| answer.sent_at > *since);
        let stray = late.find(|answer| answer.version.as_deref() == Some("v2"));
        ensure!(stray.is_none(), "{:?}: {stray:?}", case.way);
        ensure!(case.report("late").await?["record"].is_null());
        case.verify().await
    };
    try_join_all(cases.iter().zip(&marks).map(check))
        .await
        .map(drop)
}

pub async fn what_it_cannot_do_is_said_with_the_way_out(world: Arc<World>) -> Result<()> {
    let cases = several(
        &world,
        &[Way::Matches, Way::Unrouted, Way::Flagger("gatewayapi:v1")],
    )
    .await?;
    let [routed, unrouted, promoted] = &cases[..] else {
        anyhow::bail!("three cases");
    };
    promoted.app.approve().await?;
    promoted
        .app
        .until("promoted", |status| status["phase"] == "Succeeded")
        .await?;
    let spares_routes = |rule: &Value| !rule["resources"].to_string().contains("httproutes");
    let blind = on_call(&routed.app, "blind", spares_routes).await?;
    let viewer = on_call(&routed.app, "viewer", spares_routes).await?;
    let rule = json!({"apiGroups": ["gateway.networking.k8s.io"], "resources": ["httproutes"], "verbs": ["get"]});
    let role = ObjectRef::new(
        "rbac.authorization.k8s.io/v1",
        "Role",
        &routed.app.namespace,
        "viewer",
    );
    world
        .cluster
        .api()
        .patch(
            &role,
            &json!([{"op": "add", "path": "/rules/-", "value": rule}]),
        )
        .await?;

    while_nothing_runs(&world, async {
        promoted
            .abort(&[])
            .await?
            .refused(1, "no release is running")?;
        routed
            .abort(&["--revision", "other"])
            .await?
            .refused(1, "it is for revision other")?;
        routed
            .abort_as(&blind, &[])
            .await?
            .refused(1, "cannot read httproutes")?;
        routed
            .abort_as(&viewer, &[])
            .await?
            .refused(1, "the right to patch httproutes")?;
        ensure!(routed.status().await?["tranche"]["directAbort"].is_null());

        // Every request has the header, so none needs the old pods meanwhile.
        let mut down = Vec::new();
        for _ in 0..5 {
            down.push(routed.app.make_a_pod_unready("v1").await?);
        }
        let refused = routed.abort(&["--reason", "errors"]).await?;
        refused.refused(1, "Service web has no ready endpoint")?;
        ensure!(
            routed.route_generation().await.is_err(),
            "the match is gone"
        );
        for pod in &down {
            routed
                .app
                .api()
                .patch(pod, &samples::set_unready(false))
                .await?;
        }
        routed.app.until_pods(&[("v1", 5), ("v2", 1)]).await?;
        eventually("the abort", async || routed.abort(&[]).await?.ok()).await?;

        let told = unrouted.abort(&["--reason", "errors"]).await?;
        let step = told
            .stdout
            .lines()
            .find_map(|line| line.split_once("kubectl "));
        let words = shlex::split(step.context("no manual step")?.1).unwrap_or_default();
        told.refused(1, "requests follow the pods")?;
        unrouted
            .app
            .kubectl(&words.iter().map(String::as_str).collect::<Vec<_>>())
            .await?
            .ok()?;
        unrouted.app.until_pods(&[("v1", 5)]).await
    })
    .await?;
    try_join_all([routed, unrouted].map(Case::until_recorded)).await?;
    try_join_all(cases.iter().map(Case::verify)).await.map(drop)
}

pub async fn a_running_daemon_records_it_and_does_not_fight_it(world: Arc<World>) -> Result<()> {
    let cases = several(&world, &[Way::Timed, Way::Flagger("gatewayapi:v1")]).await?;
    let check = async |case: &Case| {
        let report = case.report("errors").await?;
        ensure!(report["record"] == "Recorded", "{report:#}");
        case.until_recorded().await?;
        let history = world.cluster.history(&case.app.namespace).await?;
        let weights = history.weights("web", "web-canary");
        let shares = weights.iter().filter(|weight| **weight > Some(0));
        ensure!(shares.count() == 1, "{weights:?}");
        case.verify().await
    };
    try_join_all(cases.iter().map(check)).await.map(drop)
}
