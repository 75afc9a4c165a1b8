//! Where a run's logs go. They outlive it, until ten later runs have pushed them out.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

const RUNS_KEPT: usize = 10;

pub(super) struct LogDir {
    pub path: PathBuf,
    /// Locked, which keeps other runs from removing it.
    _in_use: File,
}

impl LogDir {
    pub(super) fn create() -> Result<Self> {
        let root = root()?;
        fs::create_dir_all(&root).with_context(|| format!("creating {}", root.display()))?;
        let path = tempfile::Builder::new()
            .prefix(&Timestamp::now().strftime("%Y%m%d-%H%M%S-").to_string())
            .tempdir_in(&root)
            .with_context(|| format!("creating a directory in {}", root.display()))?
            .keep();
        let in_use = File::open(&path)?;
        in_use.lock()?;
        remove_old_runs(&root)?;
        Ok(Self {
            path,
            _in_use: in_use,
        })
    }
}

/// Cargo's target directory if the program runs from there, otherwise the user's cache.
fn root() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let profile_dir = program
        .ancestors()
        .find(|dir| dir.join(".fingerprint").is_dir());
    let base = match profile_dir.and_then(Path::parent) {
        Some(target_dir) => target_dir.to_owned(),
        None => crate::programs::cache_dir()?,
    };
    Ok(base.join("cluster-logs"))
}

fn remove_old_runs(root: &Path) -> Result<()> {
    let mut runs: Vec<_> = fs::read_dir(root)?
        .flatten()
        .map(|run| run.path())
        .collect();
    runs.sort();
    for run in runs.iter().rev().skip(RUNS_KEPT) {
        if File::open(run).is_ok_and(|dir| dir.try_lock().is_ok()) {
            // Another user's, perhaps; that is no reason to fail this run.
            let _ = fs::remove_dir_all(run);
        }
    }
    Ok(())
}
