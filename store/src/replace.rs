//! Puts a newly built log in the place of the one in a directory, which is set aside.
//!
//! The new log's directory is renamed at each stage, so after a crash its name says what is left to
//! do. Until that is done the log does not open, and so is never taken for an empty one.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::directory::{create_directory, list, remove_scratch, rename, sync_directory};
use crate::{Error, chunk, database, manifest, snapshot, storage, watermark};

pub const SET_ASIDE: &str = "set-aside";
const BUILDING: &str = "new.building";
const BUILT: &str = "new.built";
const MOVING_IN: &str = "new.moving-in";
/// Where the old files gather, until all are there.
const MOVING_OUT: &str = "old.moving-out";

const LOG_FILES: [&str; 6] = [
    manifest::FILE,
    manifest::DRAFT_FILE,
    watermark::FILE,
    database::DIRECTORY,
    storage::AS_FOUND,
    chunk::DIRECTORY,
];

pub fn is_under_way(dir: &Path) -> bool {
    [BUILT, MOVING_IN]
        .iter()
        .any(|name| dir.join(name).exists())
}

pub fn is_occupied(dir: &Path) -> bool {
    LOG_FILES.iter().any(|name| dir.join(name).exists())
}

/// Has `build` make a log in the directory that it is given. If that fails, nothing has changed.
/// Also returns where the old files are, if there were any. Call it under the lock.
pub fn with<T>(
    dir: &Path,
    build: impl FnOnce(&Path) -> Result<T, Error>,
) -> Result<(T, Option<PathBuf>), Error> {
    let building = dir.join(BUILDING);
    discard_unfinished(dir)?;
    let built = build(&building).inspect_err(|_| drop(remove_scratch(&building)))?;
    rename(&building, &dir.join(BUILT))?;
    Ok((built, finish(dir)?))
}

/// Frees the space of a log that a crash left half built. Call it under the lock.
pub fn discard_unfinished(dir: &Path) -> Result<(), Error> {
    remove_scratch(&dir.join(BUILDING))
}

/// Does what is left of a replacement, if anything.
pub fn finish(dir: &Path) -> Result<Option<PathBuf>, Error> {
    let (old, new, mut aside) = (dir.join(MOVING_OUT), dir.join(MOVING_IN), None);
    if dir.join(BUILT).exists() {
        for name in LOG_FILES.iter().filter(|name| dir.join(name).exists()) {
            create_directory(&old)?;
            rename(&dir.join(name), &old.join(name))?;
        }
        snapshot::forget_all(dir);
        if old.exists() {
            let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string();
            create_directory(&dir.join(SET_ASIDE))?;
            rename(&old, aside.insert(dir.join(SET_ASIDE).join(time)))?;
        }
        rename(&dir.join(BUILT), &new)?;
    }
    if new.exists() {
        for path in list(&new)? {
            rename(&path, &dir.join(path.file_name().unwrap_or_default()))?;
        }
        fs::remove_dir(&new).map_err(Error::io("remove", &new))?;
        sync_directory(dir)?;
    }
    Ok(aside)
}
