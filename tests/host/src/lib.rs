//! Finds out whether this machine can host the sandbox, and says what to do if it cannot.

use std::env::consts::{ARCH, OS};
use std::io::ErrorKind;
use std::process::{Command, Stdio};

const NAMESPACE_REMEDIES: &str = "\
Do one of these, then try again:
  Ubuntu 23.10 and later  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  Debian                  sudo sysctl kernel.unprivileged_userns_clone=1
  other distributions     sudo sysctl user.max_user_namespaces=15000
  any of them             run as root
  in a container          start it with --privileged";

/// Where the right to make namespaces comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Privilege {
    Root,
    UserNamespace,
}

impl Privilege {
    /// The command that runs its further arguments as PID 1 of new namespaces.
    pub fn unshare(self) -> Command {
        let mut command = Command::new("unshare");
        if self == Self::UserNamespace {
            command.args(["--user", "--map-root-user"]);
        }
        command.args(["--net", "--pid", "--mount-proc", "--kill-child", "--"]);
        command
    }
}

pub fn check() -> Result<Privilege, String> {
    if OS != "linux" {
        return Err(format!(
            "the local cluster needs Linux network namespaces, and this is {OS}. \
             Use an x86-64 Linux virtual machine, or a container started with --privileged."
        ));
    }
    if ARCH != "x86_64" {
        return Err(format!(
            "the local cluster's programs are pinned for x86-64 only, and this is {ARCH}. \
             Use an x86-64 Linux machine."
        ));
    }
    // Root in a container may lack the capability and still be allowed a user namespace.
    if refusal(Privilege::Root)?.is_none() {
        return Ok(Privilege::Root);
    }
    match refusal(Privilege::UserNamespace)? {
        None => Ok(Privilege::UserNamespace),
        Some(reason) => Err(format!(
            "the local cluster runs in a network namespace, and this system does not allow \
             making one:\n  {reason}\n{NAMESPACE_REMEDIES}"
        )),
    }
}

fn refusal(privilege: Privilege) -> Result<Option<String>, String> {
    let mut trial = privilege.unshare();
    let output = trial.arg("true").stdin(Stdio::null()).output();
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound => "the local cluster needs the program `unshare`, which is not on \
             PATH. Install the package util-linux (`sudo apt-get install util-linux`)."
            .to_owned(),
        _ => format!("running unshare: {error}"),
    })?;
    let reason = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    Ok((!output.status.success()).then_some(reason))
}
