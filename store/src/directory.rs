//! The data directory: making it, locking it, and making names in it durable.

use std::fs::{self, File, TryLockError};
use std::path::{self, Path};

use crate::Error;

const LOCK_FILE: &str = "lock";

/// The sole right to use a directory. The kernel takes it back if the process dies.
pub struct Lock(File);

impl Lock {
    pub fn acquire(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(LOCK_FILE);
        let file = File::create(&path).map_err(Error::io("open", &path))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(Error::InUse {
                dir: dir.to_owned(),
            }),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", &path)(error)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process between fork and exec shares the handle.
        let _ = self.0.unlock();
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

pub fn sync_directory(dir: &Path) -> Result<(), Error> {
    // Only Unix can open a directory as a file.
    if cfg!(unix) {
        File::open(dir)
            .and_then(|handle| handle.sync_all())
            .map_err(Error::io("sync", dir))?;
    }
    Ok(())
}

pub fn sync_file(path: &Path) -> Result<(), Error> {
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.sync_all())
        .map_err(Error::io("sync", path))
}
