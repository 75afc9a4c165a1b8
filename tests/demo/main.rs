//! `cargo demo`: a release on a real control plane, live, with a crash in the middle; then a bad
//! version, which its checks catch.

mod screen;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::json;
use tranche_test_cluster::addresses::PROMETHEUS;
use tranche_test_cluster::json::text;
use tranche_test_cluster::{Cluster, Sandbox, Traffic};
use tranche_test_support::{App, Dashboard, World, repository, step};

use crate::screen::Screen;

/// It gets ready, and answers every request with 500.
const BAD: &str = "errors";
const DASHBOARD_PORT: u16 = 8417;

/// Starts a throwaway cluster and Tranche, and shows a release.
#[derive(Parser)]
#[command(name = "cargo demo", bin_name = "cargo demo")]
struct Options {
    /// Serve the dashboard, and stay up afterwards for kubectl and tranche
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let sandbox = Sandbox::enter_with_door(options.keep.then_some(DASHBOARD_PORT));
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(run(&sandbox, &options))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(sandbox: &Sandbox, options: &Options) -> Result<()> {
    let cluster = Arc::new(Cluster::start(sandbox).await?);
    let world = World::install(cluster.clone(), env!("CARGO_BIN_EXE_tranche")).await?;
    cluster
        .while_alive(async {
            if !options.keep {
                return show_a_release(&world).await.map(drop);
            }
            let dashboard = Dashboard::start(&world.cli, &[]).await?;
            let door = sandbox.lead_door_to(dashboard.address)?;
            let url = format!("http://{door}/#token={}", dashboard.token);
            println!("Watch it in your browser too: {url}");
            say_how_to_use(&show_a_release(&world).await?, &url);
            Ok(tokio::signal::ctrl_c().await?)
        })
        .await
}

async fn show_a_release(world: &Arc<World>) -> Result<App> {
    let steps = [step(20, None), step(50, Some(12)), step(80, Some(5))];
    let mut app = App::new(world, "demo", &steps).await?;
    let spec = &mut app.manifests.deployment["spec"];
    spec["replicas"] = json!(10);
    let slow_start = json!({"tcpSocket": {"port": 8080}, "initialDelaySeconds": 2});
    spec["template"]["spec"]["containers"][0]["readinessProbe"] = slow_start;
    println!("Deploying 10 pods of v1, with a Service, an HTTPRoute and a Rollout of three steps");
    app.deploy().await?;

    let traffic = app.traffic().await?;
    let screen = Screen::new(&app, &traffic, &steps);
    tokio::select! {
        result = async {
            release(&app, &traffic, &screen).await?;
            traffic.ensure_no_failures()?;
            let sent = traffic.answers().len();
            screen.say(&format!("{sent} requests went through Traefik, and none failed"));
            bad_release(&app, &screen).await
        } => result?,
        result = screen.keep_drawing() => result?,
    }
    screen.draw().await?;

    println!("\n$ tranche history web");
    print!("{}", app.tranche("history", &[]).await?.ok()?);
    println!("\n$ tranche why web");
    print!("{}", app.tranche("why", &[]).await?.ok()?);
    let failures = traffic.failures();
    ensure!(
        failures
            .iter()
            .all(|answer| answer.version.as_deref() == Some(BAD)),
        "requests were lost: {failures:?}"
    );
    println!(
        "\n{} requests failed, each answered by {BAD}.",
        failures.len()
    );
    app.verify().await?;
    println!("The safety invariants held over every change that the API server recorded.");
    Ok(app)
}

async fn release(app: &App, traffic: &Traffic, screen: &Screen<'_>) -> Result<()> {
    let measure = async |number, percent: u32| {
        app.until_paused(1, number).await?;
        traffic.until_share("v2", percent.into(), 5.0).await?;
        let split = traffic.next_split(300).await?;
        let measured = split.percent("v2");
        screen.say(&format!(
            "Step {number} asks for {percent}%; v2 answered {measured:.1}% of {} requests",
            split.total
        ));
        ensure!(
            (measured - f64::from(percent)).abs() <= 3.0,
            "that is too far off"
        );
        Ok(())
    };
    // These waits only give the viewer time to read.
    let let_it_show = |seconds| tokio::time::sleep(Duration::from_secs(seconds));

    let_it_show(2).await;
    note_commit(app, "4be07d1").await?;
    screen.say("$ kubectl set image deployment/web app=app:v2");
    app.kubectl(&["set", "image", "deployment/web", "app=app:v2"])
        .await?
        .ok()?;
    measure(1, 20).await?;
    let_it_show(3).await;
    screen.say("$ tranche approve web --reason 'looks good'");
    app.tranche("approve", &["--reason", "looks good"])
        .await?
        .ok()?;

    measure(2, 50).await?;
    screen.say("$ kill -9 <the daemon>");
    app.world.daemon.kill().await?;
    screen.show_daemon(false);
    let_it_show(4).await;
    app.world.daemon.start().await?;
    screen.show_daemon(true);
    screen.say("The daemon is back, rebuilt from its log. The pause keeps its deadline");

    measure(3, 80).await?;
    app.until_ended(1, true).await?;
    screen.say("v2 is promoted, and everything of the release is cleaned up");
    let_it_show(3).await;
    Ok(())
}

async fn bad_release(app: &App, screen: &Screen<'_>) -> Result<()> {
    let metric =
        json!({"name": "request-success-rate", "interval": "5s", "thresholdRange": {"min": 99}});
    let policy = json!({
        "apiVersion": "tranche.dev/v1alpha1",
        "kind": "ReleasePolicy",
        "metadata": {"name": "checks"},
        "spec": {"selector": {}, "analysis": {
            "provider": "traefik",
            "metricsServer": format!("http://{PROMETHEUS}"),
            "interval": "2s",
            "threshold": 2,
            "metrics": [metric],
        }},
    });
    screen.say("A ReleasePolicy now asks Prometheus for a success rate of at least 99%");
    app.apply(&policy).await?;
    app.until("under the policy", |status| {
        status["tranche"]["policy"] == "checks"
    })
    .await?;
    screen.say(&format!("$ kubectl set image deployment/web app=app:{BAD}"));
    note_commit(app, "9f2c1ab").await?;
    app.set_image(BAD).await?;
    app.until_ended(2, false).await?;
    for failure in app.events("ReleaseFailed").await? {
        let reason = text(&failure["data"]["reason"]);
        screen.say(&format!("Rolled back unaided, because {reason}"));
    }
    Ok(())
}

/// As a pipeline would, for the audit trail.
async fn note_commit(app: &App, commit: &str) -> Result<()> {
    let noted = json!({"metadata": {"annotations": {"audit.tranche.dev/commit": commit}}});
    app.api().patch(&app.workload(), &noted).await.map(drop)
}

fn say_how_to_use(app: &App, dashboard: &str) {
    let (namespace, host) = (&app.namespace, &app.host);
    let join = app.world.cluster.sandbox().join_command();
    let directory = app
        .world
        .cli
        .binary()
        .parent()
        .unwrap_or(&repository())
        .to_owned();
    println!(
        "
The cluster stays up until Ctrl-C. Its dashboard is at

  {dashboard}

It has its own network; join that from another terminal:

  {join} bash --norc

and there:

  export PATH={directory:?}:\"$PATH\"
  kubectl config set-context --current --namespace {namespace}
  kubectl set image deployment/web app=app:v3
  tranche status web
  curl --header 'Host: {host}' http://127.0.0.1/
  tranche approve web        # or: tranche abort web --reason 'just trying'
  tranche why web
  tranche history web

Any image tag runs. One that contains \"broken\" never gets ready. The policy wants requests to
measure: keep sending some, or run `kubectl delete releasepolicy checks` first."
    );
}
