//! What `cargo demo` runs: the check first, and only then the build of the demo itself.

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let failure = match tranche_test_host::check() {
        Ok(_) => become_the_demo(),
        Err(reason) => reason,
    };
    eprintln!("error: {failure}");
    ExitCode::FAILURE
}

/// Returns only if it could not.
fn become_the_demo() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    cargo.args(["test", "--locked", "--test", "demo", "--"]);
    cargo.args(env::args_os().skip(1));
    // These describe this package, and would make build scripts that watch them run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    #[cfg(unix)]
    return format!(
        "cannot run cargo: {}",
        std::os::unix::process::CommandExt::exec(&mut cargo)
    );
    #[cfg(not(unix))]
    "the demo needs Linux".to_owned()
}
