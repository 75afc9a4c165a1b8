//! PID 1 of the namespace. When it exits, the kernel ends every other process in there.
//!
//! The program cannot be PID 1 itself: that ignores signals it has no handler for, and must reap
//! orphans.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs, io, thread};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait, waitpgid};

use super::{HANDOVER, Sandbox, network, shell_status};

pub(super) fn run(sandbox: Sandbox) -> Result<i32> {
    let state_dir = sandbox.state_dir.clone();
    let status = run_program(sandbox);
    // The outer process tries too and has the last word, unless it was killed.
    let _ = fs::remove_dir_all(state_dir);
    status
}

fn run_program(mut sandbox: Sandbox) -> Result<i32> {
    let mut greeting = String::new();
    io::stdin().read_line(&mut greeting)?;
    sandbox.nsenter = serde_json::from_str(&greeting).context("the outer process is gone")?;
    network::set_up().context("setting up the namespace's network")?;

    let program = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(HANDOVER, serde_json::to_string(&sandbox)?)
        .stdin(Stdio::null())
        .process_group(0)
        .spawn()
        .map(|child| Pid::from_child(&child))
        .context("starting the program inside the namespace")?;
    thread::spawn(move || follow_lifeline(program));
    let status = reap_until_exit_of(program)?;

    // What the program left running would go on writing to the directory that we remove.
    let _ = kill_process_group(program, Signal::KILL);
    while waitpgid(program, WaitOptions::empty()).is_ok() {}
    Ok(status)
}

/// A signal fails only if the program has exited, which the main thread sees.
fn follow_lifeline(program: Pid) {
    let lines = io::stdin().lines().map_while(Result::ok);
    for signal in lines.filter_map(|line| Signal::from_named_raw(line.parse().ok()?)) {
        let _ = kill_process(program, signal);
    }
    let _ = kill_process(program, Signal::KILL);
}

fn reap_until_exit_of(program: Pid) -> Result<i32> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                return Ok(shell_status(
                    status.exit_status(),
                    status.terminating_signal(),
                ));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).context("waiting for the program"),
        }
    }
}
