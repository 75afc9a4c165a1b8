//! `tranche preflight`.

use std::fs;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::{items, text};
use tranche_test_support::{App, World, repository, step};

use super::in_namespace;
use crate::flagger;

const UPSTREAM: &str = "../shared/upstream/manifests";

async fn report(app: &App) -> Result<(i32, Value)> {
    let output = in_namespace(app, "preflight -o json").await?;
    ensure!(output.stderr.is_empty(), "{output:?}");
    Ok((output.code, serde_json::from_str(&output.stdout)?))
}

pub async fn each_rollout_is_classed_with_its_reasons(world: Arc<World>) -> Result<()> {
    let mut app = App::serving(&world, "preflight", &[step(20, None)]).await?;
    let (code, same) = report(&app).await?;
    assert_eq!((code, &same["rollouts"][0]["class"]), (0, &json!("same")));

    app.strategy()["steps"] = json!([step(20, None), {"replicas": "40%"}]);
    app.apply(&app.manifests.rollout).await?;
    let (code, found) = report(&app).await?;
    let verdict = &found["rollouts"][0];
    assert_eq!((code, &verdict["class"]), (0, &json!("different")));
    ensure!(
        text(&verdict["differences"][0]).contains("keeps the weight"),
        "{verdict}"
    );

    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    let (mut other, _) = flagger::shop(&world, "kubernetes").await?;
    let canary = &mut other.manifests.rollout;
    canary["spec"]["targetRef"]["name"] = json!("other");
    canary["spec"]["analysis"]["webhooks"][0]["url"] = json!("http://loadtester/");
    app.apply(canary).await?;
    let (code, found) = report(&app).await?;
    assert_eq!(code, 1);
    assert_eq!(
        found["counts"],
        json!({"same": 0, "different": 0, "midRelease": 1, "refused": 1})
    );
    let why = text(&found["rollouts"][1]["refusals"][0]);
    ensure!(why.contains("write loadtester.NAMESPACE"), "{found}");

    // As behind `head`.
    let mut unread = world.cli.command();
    unread.args(["preflight", "-n", &app.namespace]);
    let ended = unread.stdout(std::io::pipe()?.1).status().await?;
    assert_eq!(ended.code(), Some(1));
    Ok(())
}

/// The manual has these counts.
pub async fn the_peers_own_manifests_are_classed(world: Arc<World>) -> Result<()> {
    let mut files = vec![repository().join("deploy/examples/canary.yaml")];
    let mut expected = json!({"Rollout": {"same": 1}});
    match fs::read_dir(repository().join(UPSTREAM)) {
        Ok(folders) => {
            let each = folders
                .flatten()
                .flat_map(|it| fs::read_dir(it.path()))
                .flatten();
            files = each.flatten().map(|file| file.path()).collect();
            expected = json!({
                "Rollout": {"same": 10, "different": 3},
                "Canary": {"same": 1, "different": 2, "refused": 2},
            });
        }
        Err(_) => eprintln!(
            "Not tried: the peers' manifests, for want of {UPSTREAM}; ours stands in for them"
        ),
    }
    let (mut counts, mut verdicts) = (json!({}), Vec::new());
    for file in files {
        let app = App::new(&world, "classed", &[]).await?;
        for mut manifest in serde_saphyr::from_multiple::<Value>(&fs::read_to_string(&file)?)? {
            manifest["metadata"]["namespace"] = json!(app.namespace);
            app.apply(&manifest).await?;
        }
        let (_, found) = report(&app).await?;
        assert_eq!(found["blockers"], json!([]), "{file:?}");
        for verdict in items(&found["rollouts"]) {
            let count = &mut counts[text(&verdict["kind"])][text(&verdict["class"])];
            *count = json!(count.as_u64().unwrap_or(0) + 1);
            verdicts.push(format!("{:?} {verdict}", file.file_name()));
        }
    }
    assert_eq!(counts, expected, "{verdicts:#?}");
    Ok(())
}
