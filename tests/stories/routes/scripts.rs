//! Users' Lua scripts. The stories share one ConfigMap, each with keys of its own.

use std::sync::Arc;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};
use tranche_test_cluster::json::text;
use tranche_test_support::{App, Manifests, Style, World, step};

use super::{by_header, ensure_all, headers, routing, steer_through};
use crate::{ensure_share, until_message};

async fn install(world: &World, namespace: &str, subject: &str, script: &str) -> Result<()> {
    let api = world.cluster.api();
    let named = |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    api.apply("", &named("Namespace", namespace)).await?;
    let map = api
        .apply(
            namespace,
            &named("ConfigMap", "kruise-rollout-configuration"),
        )
        .await?;
    api.patch(
        &map,
        &json!({"data": {format!("lua.traffic.routing.{subject}"): script}}),
    )
    .await
    .map(drop)
}

/// The example in the manual.
fn documented_script() -> Result<String> {
    let manual =
        std::fs::read_to_string(tranche_test_support::repository().join("docs/scripts.md"))?;
    let example = manual
        .split("```lua\n")
        .nth(1)
        .and_then(|rest| rest.split("```").next());
    Ok(example.unwrap_or_default().to_owned())
}

pub async fn a_script_steers_live_traffic(world: Arc<World>) -> Result<()> {
    install(
        &world,
        "kruise-rollout",
        "HTTPRoute.gateway.networking.k8s.io",
        &documented_script()?,
    )
    .await?;
    let mut app = App::new(&world, "lua", &[step(20, None), step(60, None)]).await?;
    let route = app.manifests.route.clone();
    steer_through(&mut app, &[&route]);
    app.deploy().await?;
    let (traffic, mut own) = (app.traffic().await?, app.api().get(&app.route()).await?);
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    ensure_share(&traffic, "v2", 20.0).await?;

    let timeouts = json!({"request": "9s"});
    let edit = json!([{"op": "add", "path": "/spec/rules/0/timeouts", "value": timeouts}]);
    app.api().patch(&app.route(), &edit).await?;
    app.approve().await?;
    app.until_paused(1, 2).await?;
    ensure_share(&traffic, "v2", 60.0).await?;
    app.approve().await?;
    app.until_ended(1, true).await?;
    own["spec"]["rules"][0]["timeouts"] = timeouts;
    assert_eq!(app.api().get(&app.route()).await?["spec"], own["spec"]);
    app.verify_with(traffic).await
}

/// Its traffic recedes in steps, each of which needs the script.
pub async fn uninstall_has_the_scripts_too(world: Arc<World>) -> Result<()> {
    let subject = "HTTPRoute.gateway.networking.k8s.io";
    install(&world, "kruise-rollout", subject, &documented_script()?).await?;
    let mut app = App::new(&world, "lua-leaving", &[step(40, None)])
        .await?
        .in_style(Style::Partition);
    let route = app.manifests.route.clone();
    steer_through(&mut app, &[&route]);
    app.deploy().await?;
    let (traffic, own) = (app.traffic().await?, app.api().get(&app.route()).await?);
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;

    let uninstall = [
        "uninstall",
        "--unreleased=undo",
        "--timeout=80s",
        "-n",
        &app.namespace,
    ];
    world.cli.run(&uninstall).await?.ok()?;
    app.until_pods(&[("v1", 5)]).await?;
    assert_eq!(app.api().get(&app.route()).await?["spec"], own["spec"]);
    traffic.ensure_no_failures()
}

pub async fn a_script_replaces_an_ingress_class(world: Arc<World>) -> Result<()> {
    let script = r#"
        local prefix, out = "nginx.ingress.kubernetes.io/canary", obj.annotations
        out[prefix] = "true"
        if obj.weight ~= "-1" then out[prefix .. "-weight"] = obj.weight end
        if obj.matches then
          out[prefix .. "-by-header"] = obj.matches[1].headers[1].name
          out[prefix .. "-by-header-value"] = obj.matches[1].headers[1].value
        end
        return out"#;
    // Ours comes before Kruise's, and no other namespace counts.
    install(&world, "tranche-system", "ingress.house", script).await?;
    install(
        &world,
        "kruise-rollout",
        "ingress.house",
        "error('outranked')",
    )
    .await?;
    let mut app = App::new(
        &world,
        "house",
        &[json!({"replicas": 1, "matches": by_header()})],
    )
    .await?
    .behind_an_ingress();
    install(&world, &app.namespace, "ingress.house", "error('a tenant')").await?;
    routing(&mut app)["ingress"]["classType"] = "house".into();
    app.deploy().await?;
    let beta = world
        .cluster
        .traffic_with_headers(&app.host, headers("x-beta", "yes")?)
        .await?;
    let others = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    ensure_all(&beta, "v2").await?;
    ensure_all(&others, "v1").await?;
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    app.verify_with(beta).await
}

pub async fn a_bad_script_fails_only_its_own_rollout_with_its_line(
    world: Arc<World>,
) -> Result<()> {
    let faults = [
        (
            "return io.open('/etc/passwd')",
            "line 2: attempt to index global 'io'",
        ),
        ("while true do end", "line 2: it ran for more than 1s"),
        (
            "string.find(string.rep('a', 1e4), '.-.-.-.-b')",
            "line 2: it ran for more than 1s",
        ),
        (
            "string.find(string.rep('a', 1e6), string.rep('a?', 1e6))",
            "it crashed the interpreter",
        ),
        ("return {weight = 20}", "did not return annotations"),
    ];
    let mut app = App::new(&world, "faulty", &[step(20, None)])
        .await?
        .behind_an_ingress();
    routing(&mut app)["ingress"]["classType"] = "faulty".into();
    routing(&mut app)["gracePeriodSeconds"] = 0.into();
    app.apply_manifests().await?;
    until_message(&app, "has no script lua.traffic.routing.ingress.faulty").await?;
    let bystander = App::serving(&world, "bystander", &[step(20, None)]).await?;
    for (release, (second_line, fault)) in (1..).zip(faults) {
        install(
            &world,
            "kruise-rollout",
            "ingress.faulty",
            &format!("-- {release}\n{second_line}"),
        )
        .await?;
        if release == 1 {
            app.until_at_rest().await?;
            bystander.set_image("v2").await?;
        }
        app.set_image(&format!("v{}", release + 1)).await?;
        let status = app.until_ended(release, false).await?;
        let message = text(&status["message"]);
        ensure!(
            message.starts_with("the script lua.traffic.routing.ingress.faulty")
                && message.contains(fault),
            "{message}"
        );
    }
    bystander.until_paused(1, 1).await?;
    app.verify().await
}

/// Exclusive, because the other stories fail on any refusal that the daemon meets.
pub async fn a_kind_that_is_absent_or_forbidden_is_named_until_it_can_be_used(
    world: Arc<World>,
) -> Result<()> {
    world.daemon.start().await?;
    let script = "obj.data.spec.share = obj.canaryWeight obj.data.labels.lane = obj.canaryService return obj.data";
    install(&world, "kruise-rollout", "Mesh.example.com", script).await?;
    let mut app = App::new(&world, "mesh", &[step(20, None)]).await?;
    let mesh = json!({"apiVersion": "example.com/v1", "kind": "Mesh", "metadata": {"name": "web"}, "spec": {"share": 0, "tls": {}}});
    steer_through(&mut app, &[&mesh]);
    let Manifests {
        deployment,
        service,
        rollout,
        ..
    } = &app.manifests;
    for object in [deployment, service, rollout] {
        app.apply(object).await?;
    }
    until_message(&app, "the cluster has no Mesh in example.com/v1").await?;
    // Its plural cannot be guessed.
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    app.api()
        .apply("", &definition("Mesh", "meshen", anything))
        .await?;
    until_message(
        &app,
        "role must let it get, list, watch and patch meshen.example.com",
    )
    .await?;
    allow(&app, "meshen").await?;
    until_message(&app, "Mesh web does not exist").await?;
    let meshes = format!("/apis/example.com/v1/namespaces/{}/meshen", app.namespace);
    app.api().call(Method::POST, &meshes, &mesh).await?;
    let read = async || {
        app.api()
            .call(Method::GET, &format!("{meshes}/web"), &Value::Null)
            .await
    };
    app.until_at_rest().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    let steered = read().await?;
    assert_eq!(
        json!([steered["spec"], steered["metadata"]["labels"]]),
        json!([{"share": 20, "tls": {}}, {"lane": "web-canary"}])
    );

    // Going back needs no script, and a restart takes no unlisted object for a deleted one.
    install(
        &world,
        "kruise-rollout",
        "Mesh.example.com",
        "error('broken since')",
    )
    .await?;
    until_message(&app, "line 1: broken since").await?;
    let events = app.history().await?.len();
    world.daemon.restart().await?;
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    assert_eq!(app.history().await?[events]["type"], "ReleaseAborted");
    let restored = read().await?;
    assert_eq!(
        json!([restored["spec"], restored["metadata"]["labels"]]),
        json!([mesh["spec"], null])
    );
    Ok(())
}

pub async fn what_the_api_server_makes_of_a_result_counts(world: Arc<World>) -> Result<()> {
    world.daemon.start().await?;
    let mut app = App::new(&world, "split", &[step(20, None)]).await?;
    let fields = json!({"weight": {"type": "integer", "maximum": 100}, "mode": {"type": "string", "default": "plain"}});
    app.api()
        .apply(
            "",
            &definition(
                "Split",
                "splits",
                json!({"type": "object", "properties": fields}),
            ),
        )
        .await?;
    let split = json!({"apiVersion": "example.com/v1", "kind": "Split", "metadata": {"name": "web"}, "spec": {"mode": "own"}});
    let object = app.apply(&split).await?;
    allow(&app, "splits").await?;
    steer_through(&mut app, &[&split]);
    app.manifests.route = split.clone();
    routing(&mut app)["gracePeriodSeconds"] = 0.into();
    let returns = async |spec: &str| {
        install(
            &world,
            "kruise-rollout",
            "Split.example.com",
            &format!("return {{spec = {spec}}}"),
        )
        .await
    };
    returns("{weight = obj.canaryWeight}").await?;
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    assert_eq!(
        app.api().get(&object).await?["spec"],
        json!({"weight": 20, "mode": "plain"})
    );
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(1, false).await?;

    for (release, spec, fault) in [
        (
            2,
            "{mode = 'own', wieght = 20}",
            "returned spec.wieght, which the API server does not keep",
        ),
        (
            3,
            "{weight = 200}",
            "spec.weight in body should be less than or equal to 100",
        ),
    ] {
        returns(spec).await?;
        app.tranche("retry", &[]).await?.ok()?;
        let status = app.until_ended(release, false).await?;
        ensure!(text(&status["message"]).contains(fault), "{status}");
        assert_eq!(app.api().get(&object).await?["spec"], split["spec"]);
    }
    app.verify().await
}

/// As the manual says.
async fn allow(app: &App, plural: &str) -> Result<()> {
    let (resource, role) = (
        format!("--resource={plural}.example.com"),
        format!("--clusterrole={plural}"),
    );
    for command in [
        [
            "create",
            "clusterrole",
            plural,
            "--verb=get,list,watch,patch",
            &resource,
        ],
        [
            "create",
            "clusterrolebinding",
            plural,
            &role,
            "--serviceaccount=tranche-system:tranche",
        ],
    ] {
        app.kubectl(&command).await?.ok()?;
    }
    Ok(())
}

fn definition(kind: &str, plural: &str, spec: Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
