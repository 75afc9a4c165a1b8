//! Moves the calling program into a private network and PID namespace, and ends everything in it
//! when the program ends, however that happens.
//!
//! The same binary runs three times:
//!
//! ```text
//! outer ── unshare ── init (PID 1) ── the program ── etcd, Traefik, ...
//!   └─────── lifeline ──┘
//! ```
//!
//! The lifeline is a pipe. It carries signals inwards, and the kernel closes it when the outer
//! process dies, so not even SIGKILL leaves anything running.

mod door;
mod init;
mod network;
mod outer;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::programs::Programs;

/// Hands the [`Sandbox`] from one process to the next.
const HANDOVER: &str = "TRANCHE_CLUSTER_SANDBOX";

/// Proof that this process runs inside the namespace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    pub(crate) programs: Programs,
    state_dir: PathBuf,
    nsenter: Vec<String>,
    door: Option<SocketAddr>,
}

impl Sandbox {
    /// Call this first in `main`. It returns only inside the namespace; the process that the user
    /// started stays outside, and exits with the status of the one inside.
    ///
    /// Inside, standard input is empty, `KUBECONFIG` is the admin's and `kubectl` is on `PATH`.
    /// SIGINT, SIGTERM and SIGHUP reach this process alone, so the cluster still works while it
    /// handles one. A second signal, or ten seconds, ends it.
    pub fn enter() -> Self {
        Self::enter_with_door(None)
    }

    /// The same, perhaps with a port outside that [`Sandbox::lead_door_to`] gives a use.
    pub fn enter_with_door(port: Option<u16>) -> Self {
        crate::use_ring_for_tls();
        let status = match Self::handed_over() {
            Ok(None) => outer::run(port),
            Ok(Some(sandbox)) if process::id() == 1 => init::run(sandbox),
            Ok(Some(sandbox)) => return sandbox,
            Err(error) => Err(error),
        };
        process::exit(status.unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            1
        }))
    }

    /// A directory for temporary files, removed when the sandbox ends.
    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// A shell command for another terminal of the same user: it runs the command appended to it
    /// (`bash`, `kubectl get pods`) inside the namespace, as the cluster's admin.
    pub fn join_command(&self) -> String {
        let words: Vec<_> = self.nsenter.iter().map(|word| quoted(word)).collect();
        format!(
            "{} KUBECONFIG={} PATH={}:\"$PATH\"",
            words.join(" "),
            quoted(&self.admin_kubeconfig().to_string_lossy()),
            quoted(&self.programs.kubectl_dir().to_string_lossy()),
        )
    }

    pub(crate) fn admin_kubeconfig(&self) -> PathBuf {
        self.state_dir.join("admin.kubeconfig")
    }

    fn handed_over() -> Result<Option<Self>> {
        let handover = env::var(HANDOVER).ok();
        handover
            .map(|text| serde_json::from_str(&text))
            .transpose()
            .with_context(|| format!("{HANDOVER} is for the sandbox's own use; unset it"))
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=".contains(c);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A process's ending as a shell reports it.
fn shell_status(code: Option<i32>, signal: Option<i32>) -> i32 {
    code.or(signal.map(|signal| 128 + signal)).unwrap_or(1)
}
