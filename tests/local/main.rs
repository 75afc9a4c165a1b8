//! `tranche run --local`, on a cluster where nothing of Tranche is installed.

mod older_gateway_api;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::name;
use tranche_test_cluster::{ApiClient, ObjectRef, eventually, run_stories, samples, story};
use tranche_test_support::{App, World, step};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const EXTENSIONS: &str = "apiextensions.k8s.io/v1";

fn main() -> ExitCode {
    // The first needs a cluster with nothing installed, and the second leaves Traefik blind.
    let stories = vec![
        story!(it_is_harmless_on_the_wrong_cluster_and_releases_on_the_right_one),
        story!(older_gateway_api::a_route_served_only_as_v1beta1_is_split_and_restored).exclusive(),
    ];
    let world = async |cluster| Ok(World::local(cluster, env!("CARGO_BIN_EXE_tranche")));
    run_stories(world, stories)
}

/// One story, because what the second half installs would hide what the first must not leave.
async fn it_is_harmless_on_the_wrong_cluster_and_releases_on_the_right_one(
    world: Arc<World>,
) -> Result<()> {
    // A broadcast address can be listened on, but not called.
    let out_of_reach = ["--listen", "127.255.255.255:9443"];
    for reason in [
        "the API server cannot reach this process",
        "dial tcp 127.255.255.255",
    ] {
        refuses(&world, &out_of_reach, reason).await?;
    }
    let before = installed(&world).await?;
    let told = world.cli.run(&["preflight", "-A"]).await?.ok()?;
    ensure!(told.contains("Nothing blocks moving in"), "{told}");
    assert_eq!(installed(&world).await?, before);
    let api = world.cluster.api();
    let running = api.apply("default", &flagger(1)).await?;
    refuses(&world, &["--take-over"], "stop it first").await?;
    api.delete(&running).await?;
    api.until_gone(&running).await?;
    for (sign, named) in signs_of_other_controllers() {
        let sign = api.apply("default", &sign).await?;
        refuses(&world, &[], named).await?;
        api.delete(&sign).await?;
        api.until_gone(&sign).await?;
    }
    releases(&world).await?;

    let stopped = api.apply("default", &flagger(0)).await?;
    world.daemon.restart_with_flags(&["--take-over"]).await?;
    App::serving(&world, "heir", &[step(40, None)]).await?;
    api.delete(&stopped).await?;
    api.until_gone(&stopped).await
}

async fn refuses(world: &World, flags: &[&str], reason: &str) -> Result<()> {
    let before = installed(world).await?;
    let data_dir = &world.daemon.data_dir;
    let run = ["run", "--local", "--data-dir", &data_dir.to_string_lossy()];
    world
        .cli
        .run(&[&run, flags].concat())
        .await?
        .refused(1, reason)?;
    assert_eq!(installed(world).await?, before);
    ensure!(!data_dir.exists(), "it made its data directory");
    Ok(())
}

/// The cluster-wide objects that a daemon might make or change, each with its generation.
async fn installed(world: &World) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (api_version, kind) in [
        (ADMISSION, "MutatingWebhookConfiguration"),
        (ADMISSION, "ValidatingWebhookConfiguration"),
        (EXTENSIONS, "CustomResourceDefinition"),
        ("v1", "Namespace"),
    ] {
        for object in world.cluster.api().list(api_version, kind, "").await? {
            found.push(format!(
                "{kind} {} {}",
                name(&object),
                object["metadata"]["generation"]
            ));
        }
    }
    Ok(found)
}

fn flagger(replicas: u32) -> Value {
    let mut deployment = samples::deployment("delivery", replicas);
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] =
        json!("fluxcd/flagger:1.44.0");
    deployment
}

fn signs_of_other_controllers() -> [(Value, &'static str); 3] {
    let webhooks = json!({
        "apiVersion": ADMISSION,
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "kruise-rollout-mutating-webhook-configuration"},
    });
    let crd = json!({
        "apiVersion": EXTENSIONS,
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "rollouts.rollouts.kruise.io"},
        "spec": {
            "group": "rollouts.kruise.io",
            "scope": "Namespaced",
            "names": {"kind": "Rollout", "plural": "rollouts"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    [
        (webhooks, "Kruise Rollouts (MutatingWebhookConfiguration"),
        (flagger(0), "Flagger (Deployment default/delivery)"),
        (crd, "the CRD rollouts.rollouts.kruise.io is not Tranche's"),
    ]
}

/// Gateway API arrives after the daemon, a second daemon is refused, and the first is killed once.
async fn releases(world: &Arc<World>) -> Result<()> {
    let api = world.cluster.api();
    let crd = remove_the_route_crd(api).await?;
    world.daemon.start().await?;
    api.apply("", &crd).await?;

    let second = [
        "run",
        "--local",
        "--data-dir",
        "second",
        "--listen",
        "127.0.0.1:0",
    ];
    world
        .cli
        .run(&second)
        .await?
        .refused(1, "Tranche, running with --local")?;

    let app = App::serving(world, "local", &[step(40, None), step(80, Some(1))]).await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    world.daemon.kill().await?;
    world.daemon.start().await?;
    traffic.until_share("v2", 40.0, 3.0).await?;
    app.approve().await?;
    app.until_ended(1, true).await?;
    assert_eq!(app.events("RoutesEnsured").await?.len(), 2);
    let grant = "create role reader --verb=get --resource=rollouts.rollouts.kruise.io";
    for words in [
        grant,
        "create rolebinding reader --role=reader --user=reader",
    ] {
        app.kubectl(&Vec::from_iter(words.split(' '))).await?.ok()?;
    }
    let reader = (world.cli).as_user(world.cluster.kubeconfig_with_certificate("reader")?);
    let follow = ["history", "web", "--follow", "-n", &app.namespace];
    eventually("the role to apply", async || {
        reader.start(&follow)?.until("promoted").await
    })
    .await?;
    (reader.run(&["history", "-A"]).await?).refused(1, "user reader may not get")?;
    world
        .cli
        .run(&["store", "backup", "log.jsonl"])
        .await?
        .ok()?;
    app.verify_with(traffic).await
}

/// Returns it, fit to be applied again.
async fn remove_the_route_crd(api: &ApiClient) -> Result<Value> {
    let routes = ObjectRef::new(
        EXTENSIONS,
        "CustomResourceDefinition",
        "",
        "httproutes.gateway.networking.k8s.io",
    );
    let mut crd = api.get(&routes).await?;
    crd["metadata"] = json!({"name": routes.name, "annotations": crd["metadata"]["annotations"]});
    api.delete(&routes).await?;
    api.until_gone(&routes).await?;
    Ok(crd)
}
