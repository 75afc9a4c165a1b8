//! The audit API, as a program of one's own would use it.

use std::fs;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt};
use http::{Method, Request};
use serde_json::{Value, json};
use tranche_test_cluster::json::{entries, items, text};
use tranche_test_cluster::{ApiClient, eventually, status_code};
use tranche_test_support::{App, World, step};

use super::json_lines;
use crate::{access, column};

const DAEMON: &str = "/api/v1/namespaces/tranche-system/services/https:tranche:443/proxy";

async fn request(api: &ApiClient, route: &str) -> Result<Request<Vec<u8>>> {
    let blank = json!({"apiVersion": "tranche.dev/v1alpha1", "kind": "AccessTicket", "metadata": {"name": "any"}, "spec": {}});
    let tickets = "/apis/tranche.dev/v1alpha1/accesstickets?dryRun=All";
    let ticket = api.call(Method::POST, tickets, &blank).await?["spec"].take();
    let request = Request::get(format!("{}{route}", text(&ticket["daemon"]["proxyPath"])));
    Ok((request.header("X-Tranche-Ticket", text(&ticket["token"]))).body(Vec::new())?)
}

async fn get(api: &ApiClient, route: &str) -> Result<Value> {
    Ok(api.kube().request(request(api, route).await?).await?)
}

async fn refusal(api: &ApiClient, route: &str) -> Option<u16> {
    status_code(&get(api, route).await.err()?)
}

/// Every route of the document that needs a ticket, for this application.
async fn routes(app: &App) -> Result<Vec<String>> {
    let document = get(app.api(), "/api/v1/openapi.json").await?;
    let guarded = entries(&document["paths"]).filter(|(_, path)| path["get"]["security"].is_null());
    let fill = |(route, _): (&String, _)| {
        (route.replace("{namespace}", &app.namespace)).replace("{plural}/{name}", "rollouts/web")
    };
    Ok(guarded.map(fill).collect())
}

fn ensure_described(value: &Value, schema: &Value) -> Result<()> {
    let mut names = entries(value).map(|(name, _)| name);
    ensure!(
        names.all(|name| schema["properties"][name].is_object()),
        "{value}"
    );
    let mut required = items(&schema["required"]).iter();
    ensure!(
        required.all(|name| value.get(text(name)).is_some()),
        "{value}"
    );
    Ok(())
}

pub async fn pages_and_the_live_stream_are_as_the_document_says(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "pages", &[step(20, None)]).await?;
    let (api, events) = (
        app.api(),
        format!("/api/v1/namespaces/{}/events", app.namespace),
    );
    let live = request(api, &format!("{events}?follow=true&type=PauseStarted")).await?;
    let mut lines = pin!(api.kube().request_stream(live).await?.lines());
    let mut next_page =
        async || anyhow::Ok(lines.next().await.context("it ended")??.parse::<Value>()?);
    assert_eq!(next_page().await?["items"], json!([]));
    app.set_image("v2").await?;
    let mut news = next_page().await?;
    while news["items"] == json!([]) {
        news = next_page().await?;
    }
    assert_eq!(news["items"], json!(app.events("PauseStarted").await?));

    let document = get(api, "/api/v1/openapi.json").await?;
    let (schemas, all) = (&document["components"]["schemas"], app.history().await?);
    ensure_described(&all[0], &schemas["Envelope"])?;
    for route in [
        events.clone(),
        events.replace("/events", "/rollouts/web/events"),
    ] {
        let (mut paged, mut query) = (Vec::new(), Some(String::new()));
        while let Some(after) = query {
            let page = get(api, &format!("{route}?limit=4{after}")).await?;
            ensure_described(&page, &schemas["Page"])?;
            ensure!(items(&page["items"]).len() <= 4);
            paged.extend_from_slice(items(&page["items"]));
            let next = format!("&after={}&log={}", page["position"], text(&page["log"]));
            query = (page["more"] == true).then_some(next);
        }
        assert_eq!(paged, all);
    }
    let whole = request(api, &events.replace("/events", "/rollouts/web/history")).await?;
    assert_eq!(json_lines(&api.kube().request_text(whole).await?)?, all);

    let another_log = format!("?log={}", text(&all[0]["id"]));
    for (query, code) in [
        ("?limit=0", 400),
        ("?since=yesterday", 400),
        ("?usr=admin", 400),
        ("?type=Nothing", 400),
        ("?after=999999999999", 410),
        (&another_log, 410),
    ] {
        assert_eq!(
            refusal(api, &format!("{events}{query}")).await,
            Some(code),
            "{query}"
        );
    }
    let unknown = events.replace("/events", "/canaries/web/events");
    assert_eq!(refusal(api, &unknown).await, Some(404));
    app.verify().await
}

pub async fn each_user_reads_only_what_they_may_get(world: Arc<World>) -> Result<()> {
    let ours = App::serving(&world, "ours", &[step(20, None)]).await?;
    let theirs = App::serving(&world, "theirs", &[step(20, None)]).await?;
    let (cluster, account) = (&world.cluster, format!("{}:job", ours.namespace));
    access::user(&ours, "certified", &["get"]).await?;
    for words in [
        "create serviceaccount job".to_owned(),
        format!("create rolebinding job --role=certified --serviceaccount={account}"),
        "create role other-kind --verb=get --resource=canaries.flagger.app".to_owned(),
        "create rolebinding other-kind --role=other-kind --user=other-kind".to_owned(),
    ] {
        ours.kubectl(&Vec::from_iter(words.split(' ')))
            .await?
            .ok()?;
    }
    let by_token = cluster
        .kubeconfig_for_service_account(&ours.namespace, "job")
        .await?;
    let token = fs::read_to_string(&by_token)?.parse::<Value>()?["users"][0]["user"].take();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": token});
    let plugin = json!({"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});
    for kubeconfig in [
        cluster.kubeconfig_with_certificate("certified")?,
        cluster.write_kubeconfig(&json!({ "exec": plugin }))?,
        by_token,
    ] {
        let cli = world.cli.as_user(kubeconfig.clone());
        let history = ["history", "-n", &ours.namespace, "-o", "json"];
        let read = eventually("the role to apply", async || cli.run(&history).await?.ok()).await?;
        assert_eq!(json_lines(&read)?, ours.history().await?);
        let api = ApiClient::connect(&kubeconfig).await?;
        for route in routes(&theirs).await? {
            assert_eq!(refusal(&api, &route).await, Some(403), "{route}");
        }
        for asked in [
            &["history"][..],
            &["why", "web"],
            &["replay", "web", "--at", "1"],
        ] {
            let output = cli
                .run(&[asked, &["-n", &theirs.namespace]].concat())
                .await?;
            ensure!(output.code == 1 && output.stdout.is_empty(), "{output:?}");
        }
    }

    let other_kind = ApiClient::connect(&cluster.kubeconfig_for_user("other-kind")?).await?;
    let events = format!("/api/v1/namespaces/{}/events", ours.namespace);
    let page = eventually("the role to apply", || get(&other_kind, &events)).await?;
    assert_eq!(column(items(&page["items"]), "/subject"), [""; 0]);
    let nobody = ApiClient::connect(&cluster.kubeconfig_for_user("nobody")?).await?;
    for route in routes(&ours).await? {
        assert_eq!(refusal(&nobody, &route).await, Some(403), "{route}");
        let bare = ours
            .api()
            .call(Method::GET, &format!("{DAEMON}{route}"), &Value::Null)
            .await;
        assert_eq!(
            bare.err().as_ref().and_then(status_code),
            Some(401),
            "{route}"
        );
    }
    ours.verify().await
}
