//! The process that the user started: it prepares the sandbox and holds the lifeline.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, iter};

use anyhow::{Context, Result};
use rustix::process::{Resource, Signal, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

use super::{HANDOVER, Sandbox, door, shell_status};
use crate::programs::Programs;
use tranche_test_host::Privilege;

/// How long the program may take over a signal before it is killed.
const TIME_TO_HANDLE_SIGNAL: Duration = Duration::from_secs(10);

pub(super) fn run(door_port: Option<u16>) -> Result<i32> {
    let privilege = tranche_test_host::check().map_err(anyhow::Error::msg)?;
    let programs = Programs::install()?;
    raise_open_file_limit()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let status = runtime.block_on(run_inside(privilege, programs, door_port))?;
    Ok(shell_status(status.code(), status.signal()))
}

async fn run_inside(
    privilege: Privilege,
    programs: Programs,
    door_port: Option<u16>,
) -> Result<ExitStatus> {
    let mut signals = Signals::catch()?;
    let state = tempfile::Builder::new()
        .prefix("tranche-cluster-")
        .tempdir()
        .context("making a temporary directory")?;
    let mut sandbox = Sandbox {
        programs,
        state_dir: std::path::absolute(state.path())?,
        nsenter: Vec::new(),
        door: None,
    };
    if let Some(port) = door_port {
        sandbox.door = Some(door::open_outside(&sandbox, port).await?);
    }
    let mut unshare = spawn(privilege, &sandbox)?;
    let mut lifeline = unshare.stdin.take().context("unshare has no input")?;

    // Only we know the PID by which the namespace is reached from outside. A write to the lifeline
    // fails only when the other end is gone, and then its exit status says more.
    let target = unshare.id().context("unshare has no PID")?;
    let greeting = serde_json::to_string(&nsenter(privilege, target))? + "\n";
    let _ = lifeline.write_all(greeting.as_bytes()).await;

    let forward_signal_then_hang_up = async move {
        let signal = signals.next().await;
        let line = format!("{}\n", signal.as_raw());
        let _ = lifeline.write_all(line.as_bytes()).await;
        let _ = tokio::time::timeout(TIME_TO_HANDLE_SIGNAL, signals.next()).await;
        drop(lifeline);
    };
    tokio::spawn(forward_signal_then_hang_up);
    unshare.wait().await.context("waiting for unshare")
}

fn spawn(privilege: Privilege, sandbox: &Sandbox) -> Result<Child> {
    let path = env::var_os("PATH").unwrap_or_default();
    let path = iter::once(sandbox.programs.kubectl_dir().to_owned()).chain(env::split_paths(&path));
    let mut command = Command::from(privilege.unshare());
    for name in misleading_variables() {
        command.env_remove(name);
    }
    command
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(HANDOVER, serde_json::to_string(sandbox)?)
        .env("PATH", env::join_paths(path)?)
        .env("KUBECONFIG", sandbox.admin_kubeconfig())
        .env("KUBECACHEDIR", sandbox.state_dir.join("kubectl-cache"))
        .stdin(Stdio::piped())
        // A signal to our whole group must not take away the process that tidies up.
        .process_group(0)
        .spawn()
        .context("running unshare")
}

/// Proxies cannot be reached from inside, and clients would prefer an enclosing cluster to ours.
fn misleading_variables() -> impl Iterator<Item = String> {
    env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| {
            name.to_ascii_lowercase().ends_with("_proxy") || name.starts_with("KUBERNETES_SERVICE_")
        })
}

fn nsenter(privilege: Privilege, target: u32) -> Vec<String> {
    let mut words = Vec::new();
    if rustix::process::geteuid().is_root() && env::var_os("SUDO_USER").is_some() {
        words.push("sudo".into());
    }
    words.extend([
        "nsenter".into(),
        format!("--target={target}"),
        "--net".into(),
    ]);
    if privilege == Privilege::UserNamespace {
        words.extend(["--user".into(), "--preserve-credentials".into()]);
    }
    words.push("env".into());
    words.extend(misleading_variables().map(|name| format!("--unset={name}")));
    words
}

/// Every port of every pod takes a socket.
fn raise_open_file_limit() -> Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).context("raising the open-file limit")
}

struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: unix::Signal,
}

impl Signals {
    fn catch() -> Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: unix::signal(SignalKind::hangup())?,
        })
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.hangup.recv() => Signal::HUP,
        }
    }
}
