//! Traffic through an nginx-style Ingress.

use std::sync::Arc;

use anyhow::Result;
use http::HeaderMap;
use serde_json::{Value, json};
use tranche_test_cluster::{Kind, samples};
use tranche_test_support::{App, World, step};

use crate::ensure_share;

pub async fn weights_move_through_a_canary_ingress(world: Arc<World>) -> Result<()> {
    let mut app = App::new(&world, "ingress", &[step(20, None), step(60, None)])
        .await?
        .behind_an_ingress();
    let annotations = json!({"example.com/team": "shop", "meta.helm.sh/release-name": "web"});
    app.manifests.route["metadata"]["annotations"] = annotations;
    let paths = app.manifests.route["spec"]["rules"][0]["http"]["paths"]
        .as_array_mut()
        .unwrap();
    let api = json!({"service": {"name": "api", "port": {"number": 80}}});
    paths.push(json!({"path": "/api", "pathType": "Prefix", "backend": api}));
    app.deploy().await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    ensure_share(&traffic, "v2", 20.0).await?;

    let mut canary = app
        .api()
        .get(&Kind::Ingress.named(&app.namespace, "web-canary"))
        .await?;
    canary["metadata"]["annotations"]["tranche.dev/created-for"] = json!("uid");
    assert_eq!(
        canary["metadata"]["annotations"],
        json!({
            "example.com/team": "shop",
            "nginx.ingress.kubernetes.io/canary": "true",
            "nginx.ingress.kubernetes.io/canary-weight": "20",
            "tranche.dev/created-for": "uid",
        })
    );
    let backend = json!({"service": {"name": "web-canary", "port": {"number": 80}}});
    let only_ours = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    assert_eq!(canary["spec"]["rules"][0]["http"]["paths"], only_ours);

    app.approve().await?;
    app.until_paused(1, 2).await?;
    ensure_share(&traffic, "v2", 60.0).await?;
    app.approve().await?;
    app.until_ended(1, true).await?;
    assert_eq!(traffic.next_split(200).await?.percent("v2"), 100.0);
    app.verify_with(traffic).await
}

pub async fn only_matching_requests_reach_the_new_version(world: Arc<World>) -> Result<()> {
    let on = |name, value| json!({"headers": [{"name": name, "value": value}]});
    let by_match =
        json!({"replicas": 1, "matches": [on("x-tester", "yes"), on("canary-by-cookie", "beta")]});
    let app = App::new(&world, "matches", &[by_match, step(40, None)])
        .await?
        .behind_an_ingress();
    app.deploy().await?;
    let with = async |name: &'static str, value: &str| {
        let headers = HeaderMap::from_iter([(name.parse()?, value.parse()?)]);
        world.cluster.traffic_with_headers(&app.host, headers).await
    };
    let (tester, other) = (
        with("x-tester", "yes").await?,
        with("x-tester", "no").await?,
    );
    let by_cookie = with("cookie", "beta=always").await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    for matching in [&tester, &by_cookie] {
        matching.until_share("v2", 100.0, 0.0).await?;
        assert_eq!(matching.next_split(100).await?.percent("v2"), 100.0);
    }
    assert_eq!(other.next_split(200).await?.percent("v2"), 0.0);

    app.approve().await?;
    app.until_paused(1, 2).await?;
    ensure_share(&tester, "v2", 40.0).await?;
    app.set_image("v1").await?;
    let status: Value = app.until_ended(1, false).await?;
    assert_eq!(status["tranche"]["weight"], 0);
    other.ensure_no_failures()?;
    by_cookie.ensure_no_failures()?;
    app.verify_with(tester).await
}

pub async fn an_ingress_and_a_route_move_together(world: Arc<World>) -> Result<()> {
    let mut app = App::new(&world, "both", &[step(30, None)]).await?;
    let other_host = format!("ingress.{}", app.host);
    app.apply(&samples::ingress("web", &other_host)).await?;
    let routing = &mut app.manifests.rollout["spec"]["strategy"]["canary"]["trafficRoutings"][0];
    routing["ingress"] = json!({"name": "web"});
    app.deploy().await?;
    let (by_route, by_ingress) = (
        app.traffic().await?,
        world.cluster.traffic(&other_host).await?,
    );
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    ensure_share(&by_route, "v2", 30.0).await?;
    ensure_share(&by_ingress, "v2", 30.0).await?;
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    by_ingress.ensure_no_failures()?;
    app.verify_with(by_route).await
}
