//! How soon the audit trail answers: `cargo bench --bench trail`.
//!
//! The real daemon, on the local cluster, is given a log of a million events. Whole commands are
//! timed, from the start of the process to its end. It fails if the target is missed.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tranche_store::{Append, Envelope, Log, NewEvent, Options};
use tranche_test_cluster::{Cluster, Sandbox, eventually};
use tranche_test_support::{App, Browser, Dashboard, World, step};
use uuid::Uuid;

const ROLLOUTS: usize = 1000;
const EVENTS_EACH: usize = 1000;
const NAMESPACES: usize = 50;
/// As many as one decision makes.
const EVENTS_AT_ONCE: usize = 2;
const TARGET_MILLIS: f64 = 100.0;

fn main() -> Result<ExitCode> {
    let sandbox = Sandbox::enter();
    tokio::runtime::Runtime::new()?.block_on(async {
        let cluster = Arc::new(Cluster::start(&sandbox).await?);
        let world = World::install(cluster.clone(), env!("CARGO_BIN_EXE_tranche")).await?;
        cluster.while_alive(measure(&world)).await
    })
}

async fn measure(world: &Arc<World>) -> Result<ExitCode> {
    let steps = [step(20, Some(0)), step(50, Some(1)), step(80, Some(0))];
    let app = App::serving(world, "bench", &steps).await?;
    app.set_image("v2").await?;
    app.until_ended(1, true).await?;
    let mut release: Vec<Envelope> = serde_json::from_value(json!(app.history().await?))?;
    release.retain(|event| event.release.is_some());
    world.daemon.kill().await?;
    fill(
        &Log::open_with(&world.daemon.data_dir, Options::default())?,
        &release,
    )
    .await?;
    let mark = world.daemon.mark()?;
    world.daemon.start().await?;
    // It verifies its whole log after a start, and that should not be what is measured.
    eventually("the log to be verified", async || {
        ensure!(
            world
                .daemon
                .logged_since(mark)?
                .contains("the log is whole")
        );
        Ok(())
    })
    .await?;

    println!("{} events over {ROLLOUTS} rollouts", ROLLOUTS * EVENTS_EACH);
    let of_one = |verb: &'static str| {
        move |run: usize| format!("{verb} web-{} -n team-{}", run * 23, run * 23 % NAMESPACES)
    };
    let text = time(world, 40, of_one("history"), 100).await?;
    let data = time(world, 40, of_one("history -o json"), EVENTS_EACH).await?;
    time(world, 40, of_one("why"), 3).await?;
    time(
        world,
        5,
        |run| format!("history -o json -n team-{run}"),
        20_000,
    )
    .await?;
    time(world, 3, |_| "history -A --type PlanAccepted".into(), 1).await?;
    show_a_fleet(&app).await?;
    let slowest = text.max(data);
    println!(
        "{slowest:.0} ms for a history, at the 95th percentile; the target is under {TARGET_MILLIS}"
    );
    Ok(ExitCode::from(u8::from(slowest >= TARGET_MILLIS)))
}

/// All rollouts write at once, so that every chunk has events of each: the worst case for reading.
async fn fill(log: &Log, release: &[Envelope]) -> Result<()> {
    let event = |index: usize| {
        let (model, number) = (&release[index % release.len()], index / release.len() + 1);
        let mut data = model.data.clone();
        if model.kind == "ReleaseStarted" {
            data["release"] = json!(number);
        }
        NewEvent {
            id: Uuid::now_v7(),
            time: jiff::Timestamp::now(),
            kind: model.kind.clone(),
            version: model.version,
            actor: model.actor.clone(),
            release: Some(number.to_string()),
            cause: Some(Uuid::now_v7().to_string()),
            data,
        }
    };
    let write = async |rollout: usize| {
        let stream = Uuid::from_u128(Uuid::now_v7().as_u128().swap_bytes()).to_string();
        for first in (0..EVENTS_EACH).step_by(EVENTS_AT_ONCE) {
            let append = Append {
                stream: stream.clone(),
                subject: format!("rollout/team-{}/web-{rollout}", rollout % NAMESPACES),
                expected_seq: first as u64,
                events: (first..first + EVENTS_AT_ONCE).map(event).collect(),
            };
            log.append(append).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..ROLLOUTS).map(write)).await.map(drop)
}

/// Prints the spread of so many runs, and returns their 95th percentile in milliseconds.
async fn time(
    world: &World,
    runs: usize,
    command: impl Fn(usize) -> String,
    least_lines: usize,
) -> Result<f64> {
    let mut millis = Vec::new();
    for run in 0..runs {
        let (words, began) = (command(run), Instant::now());
        let printed = world.cli.run(&Vec::from_iter(words.split(' '))).await?;
        millis.push(began.elapsed().as_secs_f64() * 1e3);
        ensure!(
            printed.ok()?.lines().count() >= least_lines,
            "{words} printed too little"
        );
    }
    millis.sort_by(f64::total_cmp);
    let [median, high, most] =
        [50, 95, 100].map(|percent| millis[(runs * percent).div_ceil(100) - 1]);
    println!(
        "  {:<42}median {median:.0} ms, 95% {high:.0} ms, most {most:.0} ms",
        command(0)
    );
    Ok(high)
}

/// None has a workload, so each is blocked and gets a card: the worst case for drawing.
async fn show_a_fleet(app: &App) -> Result<()> {
    let create = async |number: usize| {
        let (mut rollout, name) = (app.manifests.rollout.clone(), format!("app-{number}"));
        rollout["spec"]["workloadRef"]["name"] = json!(name);
        rollout["metadata"]["name"] = json!(name);
        app.apply(&rollout).await.map(drop)
    };
    let created = stream::iter(0..ROLLOUTS).map(create).buffer_unordered(8);
    created.try_collect::<()>().await?;
    let dashboard = Dashboard::start(&app.world.cli, &[]).await?;
    let browser = Browser::start(&app.world.cluster).await?;
    let until_drawn = "const [count, done] = arguments; const look = () => \
        document.querySelectorAll('a[data-standing=Blocked]').length < count \
        ? setTimeout(look, 10) : requestAnimationFrame(() => setTimeout(() => done(performance.now()))); \
        look()";
    let load = async || {
        browser.goto("about:blank").await?;
        browser.goto(&dashboard.url()).await?;
        let drawn = browser.execute_async(until_drawn, vec![json!(ROLLOUTS)]);
        anyhow::Ok(drawn.await?.as_f64().unwrap_or(f64::NAN))
    };
    eventually("the daemon to have seen them all", load).await?;
    let mut millis = Vec::new();
    for _ in 0..5 {
        millis.push(load().await?);
    }
    millis.sort_by(f64::total_cmp);
    println!(
        "  the dashboard draws {ROLLOUTS} rollouts after a median of {:.0} ms",
        millis[2]
    );
    browser.quit().await
}
