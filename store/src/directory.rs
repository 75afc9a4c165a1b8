//! The data directory: making it, locking it, and making names in it durable.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use crate::Error;

const LOCK_FILE: &str = "lock";

/// The sole right to use a directory. The kernel takes it back if the process dies.
pub struct Lock(Vec<File>);

impl Lock {
    pub fn acquire(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(LOCK_FILE);
        let in_use = || Error::InUse {
            dir: dir.to_owned(),
        };
        let mut lock = Self(Vec::new());
        // The file can be deleted, so the directory is locked too where the system allows that.
        if let Ok(directory) = File::open(dir) {
            match directory.try_lock() {
                Ok(()) => lock.0.push(directory),
                Err(TryLockError::WouldBlock) => return Err(in_use()),
                Err(TryLockError::Error(_)) => {}
            }
        }
        let file = File::create(&path).map_err(Error::io("open", &path))?;
        match file.try_lock() {
            Ok(()) => lock.0.push(file),
            Err(TryLockError::WouldBlock) => return Err(in_use()),
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", &path)(error)),
        }
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process between fork and exec shares the handle.
        for file in &self.0 {
            let _ = file.unlock();
        }
    }
}

/// Creates `dir` and its missing parents, durably.
pub fn create_directory(dir: &Path) -> Result<(), Error> {
    let dir = path::absolute(dir).map_err(Error::io("resolve", dir))?;
    let missing = dir
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .count();
    fs::create_dir_all(&dir).map_err(Error::io("create", &dir))?;
    dir.ancestors()
        .skip(1)
        .take(missing)
        .try_for_each(sync_directory)
}

/// Makes a new or renamed entry of it durable.
pub fn sync_directory(dir: &Path) -> Result<(), Error> {
    // Only Unix can open a directory as a file.
    if cfg!(unix) {
        File::open(dir)
            .and_then(|handle| handle.sync_all())
            .map_err(Error::io("sync", dir))?;
    }
    Ok(())
}

/// Removes a directory of our own scratch files, if it is there.
pub fn remove_scratch(dir: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io("remove", dir)(error)),
        _ => Ok(()),
    }
}

/// The paths in a directory, in order. A missing directory has none.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(Error::io("list", dir))?,
    };
    let paths: Result<Vec<_>, _> = entries.map(|entry| Ok(entry?.path())).collect();
    let mut paths = paths.map_err(Error::io("list", dir))?;
    paths.sort();
    Ok(paths)
}

pub fn copy_directory(from: &Path, to: &Path) -> Result<(), Error> {
    fs::create_dir_all(to).map_err(Error::io("create", to))?;
    for path in list(from)? {
        let target = to.join(path.file_name().unwrap_or_default());
        if path.is_dir() {
            copy_directory(&path, &target)?;
        } else {
            fs::copy(&path, &target).map_err(Error::io("copy", &path))?;
        }
    }
    Ok(())
}

/// Renames durably.
pub fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).map_err(Error::io("move", from))?;
    [to, from]
        .iter()
        .filter_map(|path| path.parent())
        .try_for_each(sync_directory)
}

pub fn sync_file(path: &Path) -> Result<(), Error> {
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.sync_all())
        .map_err(Error::io("sync", path))
}
