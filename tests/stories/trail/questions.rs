//! `history`, `why` and `replay`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::{items, text};
use tranche_test_cluster::{ApiClient, MockServer};
use tranche_test_support::{App, World, step};

use super::{HOSTILE, data, ensure_lines, json_lines};
use crate::checks::{checked, errors_at};
use crate::{column, flagger, until_message};

async fn types(app: &App, filter: &[&str]) -> Result<Vec<String>> {
    let printed = app
        .tranche("history", &[filter, &["-o", "json"]].concat())
        .await?;
    let events = json_lines(&printed.ok()?)?;
    Ok(Vec::from_iter(
        events.iter().map(|event| text(&event["type"]).to_owned()),
    ))
}

pub async fn a_failure_is_explained_even_after_its_rollout_is_deleted(
    world: Arc<World>,
) -> Result<()> {
    let server = MockServer::start().await?;
    let spec = json!({"analysis": {"metrics": [errors_at(&server, 0)]}});
    let app = checked(&world, &[step(20, None), step(40, None)], spec).await?;
    let mut watch = app.start("status", &["--watch"])?;
    let robot = ApiClient::connect(&world.cluster.kubeconfig_for_admin("robot")?).await?;
    let commit = json!({"audit.tranche.dev/commit": "9f2c1ab", "unchosen": "CONFIDENTIAL"});
    let container = "/spec/template/spec/containers/0";
    let edit = json!([
        {"op": "replace", "path": format!("{container}/image"), "value": "app:v2"},
        {"op": "add", "path": format!("{container}/env"), "value": [{"name": "TOKEN", "value": "CONFIDENTIAL"}]},
        {"op": "add", "path": "/metadata/annotations", "value": commit},
    ]);
    robot.patch(&app.workload(), &edit).await?;
    app.until_paused(1, 1).await?;
    watch.until("pass  errors is 0 (at most 1)").await?;
    app.tranche("approve", &["--reason", HOSTILE]).await?.ok()?;
    app.until_paused(1, 2).await?;
    errors_at(&server, 7);
    app.until_ended(1, false).await?;
    watch.until("FAIL  errors is 7 (at most 1)").await?;

    let (namespace, why) = (&app.namespace, app.tranche("why", &[]).await?.ok()?);
    let failure = [
        "Because: errors is 7 (at most 1)",
        "Checks: FAIL errors is 7",
        "Changes: containers[app].image: app:v1 -> app:v2",
        "containers[app].env[TOKEN] added",
        "Noted: audit.tranche.dev/commit: 9f2c1ab",
    ];
    ensure_lines(&why, &failure)?;
    ensure_lines(
        &why,
        &[
            &format!("rollout/web in {namespace}: Release 1 failed at step 2 of 2"),
            &format!("tranche undo rollout/web -n {namespace} #"),
        ],
    )?;
    let answer = data(&app, "why", &[]).await?;
    assert_eq!(answer["standing"], "Failed");
    assert_eq!(answer["verbs"], json!(["retry", "undo"]));
    assert_eq!(answer["release"]["by"], "robot");
    assert_eq!(answer["checks"][0]["value"], 7.0);

    reads_the_history(&app).await?;
    replays(&app).await?;

    app.tranche("undo", &[]).await?.ok()?;
    until_message(&app, "was rolled back").await?;
    app.api().delete(&app.rollout()).await?;
    app.api().until_gone(&app.rollout()).await?;
    watch.end().await?.refused(1, "rollout/web was deleted")?;
    let why = app.tranche("why", &[]).await?.ok()?;
    ensure_lines(&why, &failure)?;
    ensure!(
        why.contains("It was deleted") && !why.contains("tranche retry"),
        "{why}"
    );

    // Its successor has no release, and its history has both.
    app.deploy().await?;
    assert_eq!(data(&app, "why", &[]).await?["release"], Value::Null);
    let of_namespace = world.cli.run(&["history", "-n", namespace]).await?.ok()?;
    assert_eq!(of_namespace, app.tranche("history", &[]).await?.ok()?);
    assert_eq!(of_namespace.matches("SetupCompleted").count(), 2);
    app.verify().await
}

async fn reads_the_history(app: &App) -> Result<()> {
    let told = app.tranche("history", &[]).await?.ok()?;
    let heading = format!("rollout/web in {}, release 1: failed after ", app.namespace);
    ensure_lines(
        &told,
        &[
            &heading,
            "containers[app].env[TOKEN] added",
            "audit.tranche.dev/commit: 9f2c1ab",
        ],
    )?;
    ensure!(
        told.contains("in 2 steps, by robot") && told.contains(r"\u{1b}[2J"),
        "{told}"
    );
    let verbose = app.tranche("history", &["-v"]).await?.ok()?;
    ensure!(verbose.contains("TaskStarted") && !told.contains("TaskStarted"));

    let all = app.history().await?;
    ensure!(!json!(all).to_string().contains("CONFIDENTIAL"));
    assert_eq!(types(app, &["--user", "robot"]).await?, ["ReleaseStarted"]);
    let both = ["StepApproved", "ReleaseFailed"];
    assert_eq!(types(app, &["--type", &both.join(",")]).await?, both);
    assert_eq!(types(app, &["--bypasses"]).await?, [""; 0]);
    assert_eq!(types(app, &["--release", "2"]).await?, [""; 0]);
    let of_release = types(app, &["--release", "1"]).await?;
    assert_eq!(
        [&of_release[0], &of_release[of_release.len() - 1]],
        ["ReleaseStarted", "ReleaseEnded"]
    );
    let approved = app.events("StepApproved").await?;
    let time = text(&approved[0]["time"]);
    let then = types(app, &["--since", time, "--until", time]).await?;
    ensure!(then[0] == "StepApproved" && then.len() < 5, "{then:?}");
    assert_eq!(types(app, &["--since", "1h"]).await?.len(), all.len());

    let sheet = app.tranche("history", &["-o", "csv"]).await?.ok()?;
    let rows: Vec<Vec<String>> =
        (csv::Reader::from_reader(sheet.as_bytes()).deserialize()).collect::<Result<_, _>>()?;
    assert_eq!(rows.len(), all.len());
    let approval = rows.iter().find(|row| row[6] == "StepApproved");
    let cell = &approval.context("no approval")?[8];
    ensure!(
        cell.starts_with("Step 1: approved by admin: =1+1;'@A1 <img"),
        "{cell}"
    );
    ensure_lines(
        &sheet,
        &["time,namespace,kind,name,release,seq,type,actor,text"],
    )
}

async fn replays(app: &App) -> Result<()> {
    let paused = &app.events("PauseStarted").await?[0];
    let by_seq = data(app, "replay", &["--at", &paused["seq"].to_string()]).await?;
    assert_eq!(
        by_seq,
        data(app, "replay", &["--at", text(&paused["time"])]).await?
    );
    let shown = [
        "/standing",
        "/step",
        "/weight",
        "/readyNewPods",
        "/checks/0/value",
        "/release/outcome",
    ];
    assert_eq!(
        json!(shown.map(|pointer| by_seq.pointer(pointer))),
        json!(["AwaitingApproval", 1, 20, 1, 0.0, null])
    );
    let told = app
        .tranche("replay", &["--at", &paused["seq"].to_string()])
        .await?
        .ok()?;
    ensure_lines(
        &told,
        &[
            "Traffic: 20% to the new version",
            "Then: step 1 of 2: waiting for approval",
        ],
    )?;
    (app.tranche("replay", &["--at", "9999"]).await?).refused(1, "has its events 1 to ")?;
    (app.tranche("replay", &["--at", "2001-01-01"]).await?).refused(1, "that early")
}

/// Runs the command that `why` offers with this word, as a shell would.
async fn take_advice(app: &App, why: &Value, word: &str) -> Result<String> {
    let commands = column(items(&why["next"]), "/command");
    let command = (commands.into_iter().map(text)).find(|command| command.contains(word));
    let words = shlex::split(command.with_context(|| format!("no {word} in {why}"))?);
    let words = words.context("a shell cannot read it")?;
    let arguments = Vec::from_iter(words[1..].iter().map(String::as_str));
    match words[0].as_str() {
        "kubectl" => app.kubectl(&arguments).await?.ok(),
        _ => app.world.cli.run(&arguments).await?.ok(),
    }
}

pub async fn why_names_the_pod_and_its_command_works(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "why", &[step(20, None)]).await?;
    app.set_image("crashing").await?;
    until_message(&app, "CrashLoopBackOff").await?;
    let why = data(&app, "why", &[]).await?;
    assert_eq!(why["headline"], "Release 1 is in trouble at step 1 of 1");
    let cause = text(&why["cause"]);
    ensure!(
        cause.starts_with("pod web-") && cause.contains(": CrashLoopBackOff"),
        "{why}"
    );
    ensure!(
        take_advice(&app, &why, "describe")
            .await?
            .contains("app:crashing")
    );

    app.set_image("v2").await?;
    app.until_paused(2, 1).await?;
    let halt = json!({"spec": {"strategy": {"paused": true}}});
    app.api().patch(&app.rollout(), &halt).await?;
    until_message(&app, "halted by spec").await?;
    take_advice(&app, &data(&app, "why", &[]).await?, "patch").await?;
    until_message(&app, "waiting for approval").await?;
    take_advice(&app, &data(&app, "why", &[]).await?, "approve").await?;
    app.until_ended(2, true).await?;

    let earlier = data(&app, "why", &["--release", "1"]).await?;
    assert_eq!(
        earlier["headline"],
        "Release 1 was superseded at step 1 of 1"
    );
    assert_eq!(
        (&earlier["next"], &earlier["now"]),
        (&json!([]), &Value::Null)
    );
    (app.tranche("why", &["--release", "3"]).await?).refused(1, "has no release 3")?;
    app.verify().await
}

pub async fn a_canarys_gate_is_explained_and_its_override_listed(world: Arc<World>) -> Result<()> {
    let (mut app, hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    app.manifests.rollout["spec"]["analysis"]["webhooks"][0]["name"] = json!(HOSTILE);
    hooks.reply("/confirm-promotion", 403, format!("{HOSTILE} CONFIDENTIAL"));
    app.apply_manifests().await?;
    app.until("set up", |status| status["phase"] == "Initialized")
        .await?;
    app.set_image("v2").await?;
    app.until("at the gate", |status| {
        status["phase"] == "WaitingPromotion"
    })
    .await?;
    for (verb, flags) in [
        ("why", &[][..]),
        ("status", &[]),
        ("history", &[]),
        ("history", &["-o", "csv"]),
        ("replay", &["--at", "1ms"]),
    ] {
        let printed = app.tranche(verb, flags).await?.ok()?;
        ensure!(
            printed.contains("<img src=x") && !printed.contains('\u{1b}'),
            "{printed}"
        );
    }
    ensure!(
        !json!(app.history().await?)
            .to_string()
            .contains("CONFIDENTIAL")
    );
    let why = data(&app, "why", &[]).await?;
    assert_eq!(why["standing"], "AwaitingApproval");
    assert_eq!(why["release"]["changes"][0]["to"], "app:v2");
    take_advice(&app, &why, "approve canary/web").await?;
    app.tranche("wait", &[]).await?.ok()?;

    let listed = [
        "history",
        "-A",
        "--bypasses",
        "--type",
        "GateApproved,StepsPassed",
    ];
    let listed = world.cli.run(&listed).await?.ok()?;
    ensure_lines(
        &listed,
        &[
            &format!("canary/web in {}, release 1", app.namespace),
            "bypass: a gate was opened in its hook's stead",
        ],
    )?;
    ensure!(!listed.contains("StepsPassed"), "{listed}");
    app.verify().await
}

pub async fn a_check_and_a_gate_that_are_redefined_to_pass_are_bypasses(
    world: Arc<World>,
) -> Result<()> {
    let server = MockServer::start().await?;
    server.reply("/closed", 403, "");
    let analysis = |gate: &str, metric: &str| {
        let mut errors = errors_at(&server, 0);
        errors["web"]["url"] = json!(server.url(metric));
        let hook =
            json!({"name": "sign-off", "type": "confirm-promotion", "url": server.url(gate)});
        json!({"analysis": {"metrics": [errors], "webhooks": [hook]}})
    };
    let app = checked(
        &world,
        &[step(20, Some(0))],
        analysis("/closed", "/nothing"),
    )
    .await?;
    app.set_image("v2").await?;
    until_message(&app, "errors ").await?;
    for (gate, reached) in [("/closed", "sign-off refused"), ("/open", "was promoted")] {
        let edit = json!({"spec": analysis(gate, "/errors")}).to_string();
        (app.kubectl(&[
            "patch",
            "releasepolicy/house-rules",
            "--type=merge",
            "-p",
            &edit,
        ])
        .await?)
            .ok()?;
        until_message(&app, reached).await?;
    }
    let mut listed = types(&app, &["--bypasses"]).await?;
    listed.dedup();
    assert_eq!(listed, ["ChecksMeasured", "GateRedefined"]);
    app.verify().await
}
