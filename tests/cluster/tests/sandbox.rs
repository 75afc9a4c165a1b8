//! However a sandboxed program ends, nothing of it is left. This binary plays that program too.

use std::io::{BufRead, BufReader, Lines};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};
use tranche_test_cluster::Sandbox;

const ROLE: &str = "SANDBOX_TEST_ROLE";
/// Bounds every test: what the sandbox fails to end gives up after this many seconds.
const LIFETIME: u64 = 60;

fn main() -> ExitCode {
    if let Ok(role) = env::var(ROLE) {
        return play(&role, &Sandbox::enter());
    }
    macro_rules! trials {
        ($($test:ident),*) => {
            vec![$(Trial::test(stringify!($test), || { $test(); Ok(()) })),*]
        };
    }
    let trials = trials![
        the_exit_status_comes_out,
        a_panic_leaves_nothing,
        ctrl_c_can_be_caught,
        sigterm_leaves_nothing,
        sigkill_leaves_nothing,
        the_join_command_enters_the_namespace,
        a_missing_unshare_is_explained_before_any_download,
        a_refused_namespace_is_explained_before_any_download
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

#[tokio::main(flavor = "current_thread")]
async fn play(role: &str, sandbox: &Sandbox) -> ExitCode {
    assert!(env::var("ftp_proxy").is_err() && env::var("KUBERNETES_SERVICE_HOST").is_err());
    let mut interrupts = signal(SignalKind::interrupt()).unwrap();
    // It holds our output open while it lives, and says so if it lives out its time.
    let mut stray = tokio::process::Command::new("sh");
    stray
        .args(["-c", &format!("sleep {LIFETIME}; echo survived")])
        .process_group(0);
    let mut stray = stray.spawn().unwrap();
    fs::write(sandbox.state_dir().join("file"), "state").unwrap();
    println!("{}", sandbox.state_dir().display());
    println!("{}", sandbox.join_command());
    println!("{}", fs::read_link("/proc/self/ns/net").unwrap().display());
    match role {
        "exit" => ExitCode::from(7),
        "panic" => panic!("as the test asked"),
        _ => tokio::select! {
            _ = interrupts.recv() => ExitCode::from(9),
            _ = stray.wait() => ExitCode::FAILURE,
        },
    }
}

struct Run {
    outer: Child,
    output: Lines<BufReader<ChildStdout>>,
    state_dir: PathBuf,
    join_command: String,
    network: String,
}

impl Run {
    fn start(role: &str) -> Self {
        let mut outer = Command::new(env::current_exe().unwrap())
            .env(ROLE, role)
            .env("ftp_proxy", "http://127.0.0.1:9")
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(if role == "panic" {
                Stdio::null()
            } else {
                Stdio::inherit()
            })
            .spawn()
            .unwrap();
        let mut output = BufReader::new(outer.stdout.take().unwrap()).lines();
        let [state_dir, join_command, network] =
            [(); 3].map(|()| output.next().expect("the sandbox starts").unwrap());
        Self {
            outer,
            output,
            state_dir: state_dir.into(),
            join_command,
            network,
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.outer)
    }

    /// The output ends only when every process that shares it has.
    #[track_caller]
    fn ends_cleanly_with(mut self, code: Option<i32>) {
        assert_eq!(self.outer.wait().unwrap().code(), code);
        assert_eq!(self.output.next().transpose().unwrap(), None);
        assert!(!self.state_dir.exists());
    }
}

fn the_exit_status_comes_out() {
    Run::start("exit").ends_cleanly_with(Some(7));
}

fn a_panic_leaves_nothing() {
    Run::start("panic").ends_cleanly_with(Some(101));
}

fn ctrl_c_can_be_caught() {
    let run = Run::start("wait");
    kill_process_group(run.pid(), Signal::INT).unwrap();
    run.ends_cleanly_with(Some(9));
}

fn sigterm_leaves_nothing() {
    let run = Run::start("wait");
    kill_process(run.pid(), Signal::TERM).unwrap();
    run.ends_cleanly_with(Some(143));
}

fn sigkill_leaves_nothing() {
    for kill in [kill_process, kill_process_group] {
        let run = Run::start("wait");
        assert!(run.state_dir.join("file").exists());
        kill(run.pid(), Signal::KILL).unwrap();
        run.ends_cleanly_with(None);
    }
}

fn the_join_command_enters_the_namespace() {
    let run = Run::start("wait");
    let script = format!(
        "{} sh -c 'readlink /proc/self/ns/net && kubectl version --client'",
        run.join_command
    );
    let joined = Command::new("sh").args(["-c", &script]).output().unwrap();
    let output = String::from_utf8_lossy(&joined.stdout);
    assert!(
        output.starts_with(&run.network) && output.contains("v1.34.3"),
        "{joined:?}"
    );
    assert_ne!(
        fs::read_link("/proc/self/ns/net").unwrap(),
        PathBuf::from(&run.network)
    );
    kill_process(run.pid(), Signal::INT).unwrap();
    run.ends_cleanly_with(Some(9));
}

fn a_missing_unshare_is_explained_before_any_download() {
    let programs = tempfile::tempdir().unwrap();
    gives_up_with("util-linux", programs.path());
}

fn a_refused_namespace_is_explained_before_any_download() {
    let programs = tempfile::tempdir().unwrap();
    symlink("/bin/false", programs.path().join("unshare")).unwrap();
    gives_up_with("apparmor_restrict_unprivileged_userns=0", programs.path());
}

fn gives_up_with(remedy: &str, path: &Path) {
    let cache = tempfile::tempdir().unwrap();
    let mut program = Command::new(env::current_exe().unwrap());
    program
        .env(ROLE, "exit")
        .env("PATH", path)
        .env("XDG_CACHE_HOME", cache.path());
    let output = program.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains(remedy),
        "{output:?}"
    );
    assert_eq!(fs::read_dir(&cache).unwrap().count(), 0);
}
