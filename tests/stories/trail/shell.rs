//! The binary among a user's other tools.

use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Result, ensure};
use tokio::process::Command;
use tranche_test_support::{App, Output, Running, World, repository, step};

pub async fn it_completes_colours_and_runs_as_a_kubectl_plugin(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "shell", &[step(20, Some(600))]).await?;
    let directory = world.cluster.sandbox().state_dir().join(&app.namespace);
    fs::create_dir(&directory)?;
    for name in ["tranche", "kubectl-tranche"] {
        symlink(world.cli.binary(), directory.join(name))?;
    }
    let path = format!("{}:{}", directory.display(), env::var("PATH")?);
    let shell = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("PATH", &path)
            .env("TERM", "xterm");
        command.env_remove("NO_COLOR").current_dir(repository());
        command
    };
    let run = async |line: &str| Output::from(shell("bash", &["-c", line]).output().await?).ok();

    let listed = run(&format!("kubectl tranche list -n {}", app.namespace)).await?;
    ensure!(listed.contains("rollout/web  Healthy"), "{listed}");
    ensure!(
        run("kubectl tranche why --help")
            .await?
            .contains("Usage: kubectl tranche why")
    );
    let complete = "source <(tranche completions bash); COMP_WORDS=(tranche history --byp); \
        COMP_CWORD=2; _tranche tranche --byp history; echo ${COMPREPLY[@]}";
    assert_eq!(run(complete).await?, "--bypasses\n");
    run("KUBECONFIG=nowhere tranche lint -f deploy/examples/canary.yaml").await?;
    let misspelt = "sed s/steps:/stepz:/ deploy/examples/canary.yaml | tranche lint -f -; echo $?";
    let complaint = run(misspelt).await?;
    ensure!(
        complaint.contains("did you mean \"steps\"?") && complaint.ends_with("\n1\n"),
        "{complaint}"
    );
    let planned = run("KUBECONFIG=nowhere tranche plan -f - < deploy/examples/canary.yaml").await?;
    ensure!(planned.contains("approval"), "{planned}");

    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    // `script` gives it a terminal.
    let watch = format!("tranche status web --watch -n {}", app.namespace);
    let mut watch = Running::start(&mut shell("script", &["-qfc", &watch, "/dev/null"]))?;
    let first = watch.until("of this pause").await?;
    while watch.until("of this pause").await? == first {}
    ensure!(
        watch.output.stdout.contains("\u{1b}[36mStepPaused"),
        "{:?}",
        watch.output
    );
    ensure!(!app.tranche("status", &[]).await?.ok()?.contains('\u{1b}'));
    app.verify().await
}
