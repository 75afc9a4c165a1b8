//! Installs the pinned programs into a per-user cache on first use.
//!
//! A package's directory appears by one rename once it is verified and complete, so an interrupted
//! run leaves nothing that a later one could take for installed.

mod download;
mod pins;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use pins::{PACKAGES, Package};

/// The directory of each installed program, by the program's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Programs(BTreeMap<String, PathBuf>);

impl Programs {
    pub(crate) fn install() -> Result<Self> {
        let cache = cache_dir()?.join("programs");
        if !PACKAGES.iter().all(|package| package.is_in(&cache)) {
            install_missing(&PACKAGES, &download::channel()?, &cache).with_context(|| {
                format!("installing the cluster's programs in {}", cache.display())
            })?;
        }
        let mut directories = BTreeMap::new();
        for package in &PACKAGES {
            for program in package.programs {
                directories.insert(program.to_string(), package.dir_in(&cache));
            }
        }
        Ok(Self(directories))
    }

    pub(crate) fn path(&self, program: &str) -> PathBuf {
        self.0[program].join(program)
    }

    pub(crate) fn kubectl_dir(&self) -> &Path {
        &self.0["kubectl"]
    }
}

pub(crate) fn cache_dir() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = configured
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home directory; set XDG_CACHE_HOME")?;
    Ok(base.join("tranche"))
}

impl Package<'_> {
    fn dir_in(&self, cache: &Path) -> PathBuf {
        cache.join(format!("{}-{}", self.programs[0], &self.sha256[..12]))
    }

    fn is_in(&self, cache: &Path) -> bool {
        let dir = self.dir_in(cache);
        self.programs.iter().all(|name| dir.join(name).is_file())
    }
}

fn install_missing(packages: &[Package], channel: &str, cache: &Path) -> Result<()> {
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("lock"))?;
    if lock.try_lock().is_err() {
        eprintln!("Waiting for another run that is installing the cluster's programs");
        lock.lock()?;
    }
    let missing: Vec<_> = packages.iter().filter(|p| !p.is_in(cache)).collect();
    if !missing.is_empty() {
        let megabytes = missing.iter().map(|p| p.bytes).sum::<u64>() / 1_000_000;
        eprintln!(
            "Installing the cluster's programs in {} ({megabytes} MB to download, only once)",
            cache.display()
        );
    }
    for package in missing {
        install(package, channel, cache).context(package.file.to_owned())?;
    }
    Ok(())
}

fn install(package: &Package, channel: &str, cache: &Path) -> Result<()> {
    // It has no name, so it is gone with this process.
    let mut archive = tempfile::tempfile_in(cache)?;
    download::verified(package, channel, &mut archive)?;
    let (staging, destination) = (cache.join("unpacking"), package.dir_in(cache));
    remove_if_present(&staging)?;
    fs::create_dir(&staging)?;
    unpack::programs(package, archive, &staging).context("unpacking")?;
    remove_if_present(&destination)?;
    Ok(fs::rename(staging, destination)?)
}

fn remove_if_present(dir: &Path) -> io::Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
