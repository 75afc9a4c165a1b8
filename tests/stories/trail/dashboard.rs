//! `tranche dashboard`, and its pages in a browser.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tranche_test_cluster::{MockServer, eventually};
use tranche_test_support::{App, Browser, Dashboard, World, step};

use super::HOSTILE;
use crate::checks::{checked, errors_at};
use crate::{access, column};

/// The answer, up to its end or to a line that holds `last`. Given headers replace the right ones.
async fn ask(
    dashboard: &Dashboard,
    request: &str,
    given: &[(&str, &str)],
    body: &str,
    last: &str,
) -> Result<String> {
    let (bearer, length) = (
        format!("Bearer {}", dashboard.token),
        body.len().to_string(),
    );
    let right = [
        ("Host", &*dashboard.address.to_string()),
        ("Authorization", &bearer),
        ("Content-Type", "application/json"),
        ("Content-Length", &length),
        ("Connection", "close"),
    ];
    let kept = (right.iter()).filter(|(name, _)| given.iter().all(|(other, _)| other != name));
    let headers: String = (kept
        .chain(given)
        .map(|(name, value)| format!("{name}: {value}\r\n")))
    .collect();
    let mut socket = TcpStream::connect(dashboard.address).await?;
    (socket.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes())).await?;
    let (mut lines, mut answer) = (BufReader::new(socket).lines(), String::new());
    while let Some(line) = lines.next_line().await? {
        answer += &format!("{line}\n");
        if line.contains(last) {
            break;
        }
    }
    Ok(answer)
}

pub async fn it_answers_only_its_own_pages_and_has_only_its_users_rights(
    world: Arc<World>,
) -> Result<()> {
    let ours = App::serving(&world, "ours", &[step(20, None)]).await?;
    let theirs = App::serving(&world, "theirs", &[step(20, None)]).await?;
    let viewer = access::user(&ours, "viewer", &["get", "list", "watch"]).await?;
    let dashboard = Dashboard::start(&viewer, &["-n", &ours.namespace]).await?;
    let page_of = |app: &App| format!("/api/rollouts/{}/rollout/web", app.namespace);
    let command = format!("POST {}/commands", page_of(&ours));
    for (request, header, code) in [
        ("GET /", ("Authorization", ""), 200),
        ("GET /", ("Host", "rebound.test:8417"), 403),
        ("GET /../Cargo.toml", ("Authorization", ""), 404),
        ("GET /api/fleet", ("Authorization", "Bearer wrong"), 401),
        ("GET /%61pi/fleet", ("Authorization", ""), 401),
        ("GET /api/fleet", ("Host", "127.0.0.1.rebound.test"), 403),
        ("GET /api/fleet", ("Origin", "http://127.0.0.1:1"), 403),
        ("OPTIONS /api/fleet", ("Origin", "http://other.test"), 403),
        (&command, ("Origin", "null"), 403),
        (&command, ("Authorization", ""), 401),
    ] {
        let answer = ask(&dashboard, request, &[header], "", "\"hello\"").await?;
        ensure!(
            answer.starts_with(&format!("HTTP/1.1 {code}")),
            "{request} {header:?}: {answer}"
        );
        ensure!(answer.contains("frame-ancestors 'none'") && !answer.contains("access-control"));
    }

    let fleet = ask(&dashboard, "GET /api/fleet", &[], "", "\"fleet\"").await?;
    ensure!(
        fleet.contains("\"user\":\"viewer\"") && fleet.contains("\"trouble\":null"),
        "{fleet}"
    );
    ensure!(
        fleet.contains("Deployment/web") && !fleet.contains(&theirs.namespace),
        "{fleet}"
    );
    let foreign = ask(
        &dashboard,
        &format!("GET {}", page_of(&theirs)),
        &[],
        "",
        "\"view\"",
    )
    .await?;
    for part in ["\"summary\":null", "\"frames\":[]", "forbidden"] {
        ensure!(foreign.contains(part), "{foreign}");
    }
    let uid = ours.api().get(&ours.rollout()).await?["metadata"]["uid"].take();
    let abort = json!({"verb": "abort", "uid": uid}).to_string();
    let refused = ask(&dashboard, &command, &[], &abort, "message").await?;
    ensure!(
        refused.contains("403") && refused.contains("user viewer may not abort"),
        "{refused}"
    );
    ours.verify().await
}

pub async fn a_release_is_watched_steered_and_replayed(world: Arc<World>) -> Result<()> {
    let server = MockServer::start().await?;
    let spec = json!({"analysis": {"metrics": [errors_at(&server, 0)]}});
    let app = checked(&world, &[step(20, None), step(40, None)], spec).await?;
    let operator = world
        .cli
        .as_user(world.cluster.kubeconfig_for_admin("operator")?);
    let dashboard = Dashboard::start(&operator, &[]).await?;
    let browser = Browser::start(&world.cluster).await?;
    let used = use_it(&app, &dashboard, &browser).await;
    let picture = browser.screenshot().await?;
    fs::write(world.cluster.log_dir().join("dashboard.png"), picture)?;
    browser.quit().await?;
    used?;
    app.verify().await
}

async fn use_it(app: &App, dashboard: &Dashboard, browser: &Browser) -> Result<()> {
    let (home, id) = (
        format!("http://{}/", dashboard.address),
        format!("{}/rollout/web", app.namespace),
    );
    browser.goto(&home).await?;
    browser.until("#locked", "tranche dashboard").await?;
    browser.goto(&dashboard.url()).await?;
    let entry = |standing| format!("a[data-id='{id}'][data-standing={standing}]");
    browser.until(&entry("Idle"), "web").await?;
    ensure!(
        !browser
            .current_url()
            .await?
            .as_str()
            .contains(&dashboard.token)
    );

    let noted = json!({"metadata": {"annotations": {"audit.tranche.dev/ticket": HOSTILE}}});
    app.api().patch(&app.workload(), &noted).await?;
    app.set_image("v2").await?;
    browser.until(&entry("AwaitingApproval"), "web").await?;
    browser
        .press(&entry("AwaitingApproval"), &Browser::ENTER)
        .await?;
    browser
        .until("#headline", "waits for approval at step 1 of 2")
        .await?;
    browser.until("#weight", "20%").await?;
    for drawn in ["#plot .threshold", "#plot .reading"] {
        browser.until(drawn, "").await?;
    }

    let steer = async |verb: &str, reason: &str| {
        browser.click(&format!("button[data-verb={verb}]")).await?;
        browser.press("#reason", reason).await?;
        browser.click("#confirm").await
    };
    let markup = HOSTILE.trim_end_matches(" \u{1b}[2J");
    steer("approve", markup).await?;
    browser.until("#answer", "step 1 of revision").await?;
    browser
        .until("#headline", "waits for approval at step 2 of 2")
        .await?;
    browser.until("#weight", "40%").await?;
    browser
        .until("#timeline [data-type=StepApproved]", markup)
        .await?;
    let approvals = app.events("StepApproved").await?;
    assert_eq!(column(&approvals, "/actor"), ["operator"]);
    assert_eq!(approvals[0]["data"]["reason"], markup);

    browser.press("#replay", &Browser::HOME).await?;
    browser.until("#mode", "Replaying").await?;
    assert_eq!(browser.texts("#weight").await?, ["0%"]);
    assert_eq!(browser.texts("button[data-verb]").await?, [""; 0]);
    let (started, paused) = (
        app.events("ReleaseStarted").await?,
        app.events("PauseStarted").await?,
    );
    let seq = |events: &[Value]| events[0]["seq"].as_u64().context("no seq");
    let notches = usize::try_from(seq(&paused)? - seq(&started)?)?;
    browser
        .press("#replay", &Browser::RIGHT.repeat(notches))
        .await?;
    let link = eventually("the link to follow", async || {
        let link = browser.current_url().await?;
        ensure!(
            link.as_str().ends_with(&format!("at={}", seq(&paused)?)),
            "{link}"
        );
        Ok(link)
    })
    .await?;
    browser.goto("about:blank").await?;
    browser.goto(link.as_str()).await?;
    browser
        .until("#message", "step 1 of 2: waiting for approval")
        .await?;
    assert_eq!(browser.texts("#weight").await?, ["20%"]);

    browser.click("#live").await?;
    steer("abort", "too slow").await?;
    browser
        .until("#headline", "was aborted at step 2 of 2")
        .await?;
    steer("retry", "once more").await?;
    browser
        .until("#headline", "Release 2 waits for approval at step 1 of 2")
        .await?;

    let look = "return [document.title === 'ran', document.querySelectorAll('img[onerror]').length, \
        document.body.textContent.includes(arguments[0]), \
        performance.getEntriesByType('resource').every(e => e.name.startsWith(location.origin))]";
    let found = browser.execute(look, vec![json!(markup)]).await?;
    assert_eq!(found, json!([false, 0, true, true]));
    let ink = "return getComputedStyle(document.body).color";
    let before = browser.execute(ink, Vec::new()).await?;
    browser.click("#theme").await?;
    assert_ne!(browser.execute(ink, Vec::new()).await?, before);
    Ok(())
}
