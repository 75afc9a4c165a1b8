//! Keeps the disk from filling unawares. A ballast file holds space back, and is given up when the
//! rest runs out.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tokio::sync::watch;

const FILE: &str = "ballast";
/// With less than this free, the disk counts as full. A sealing needs a few megabytes.
const LOW_BYTES: u64 = 8 << 20;
/// With less than this, nothing is written: sled takes its space half a megabyte at a time.
const FLOOR_BYTES: u64 = 1 << 20;

/// Whether so much can be written without the disk counting as full.
pub fn can_spare(dir: &Path, bytes: u64) -> bool {
    available(dir) >= bytes.saturating_add(LOW_BYTES)
}

/// A file system that cannot tell is taken to have room, until a write fails.
fn available(dir: &Path) -> u64 {
    fs4::available_space(dir).unwrap_or(u64::MAX)
}

pub struct Room {
    dir: PathBuf,
    /// 0 if the caller keeps no ballast, and takes a full disk as an error.
    ballast: u64,
    low: u64,
    has_ballast: bool,
    is_full: watch::Sender<bool>,
}

impl Room {
    /// Gives up the ballast if need be, since opening the database takes space too.
    pub fn new(dir: &Path, ballast: u64) -> Room {
        let total = fs4::total_space(dir).unwrap_or(u64::MAX);
        let mut room = Room {
            dir: dir.to_owned(),
            ballast: ballast.min(total / 4),
            low: LOW_BYTES.min(total / 8).max(FLOOR_BYTES),
            has_ballast: false,
            is_full: watch::Sender::new(false),
        };
        if available(&room.dir) < room.low {
            room.give_up_ballast();
        }
        room
    }

    pub fn is_watched(&self) -> bool {
        self.ballast > 0
    }

    pub fn is_full(&self) -> bool {
        *self.is_full.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.is_full.subscribe()
    }

    /// Looks at the disk again, and says whether anything may be written.
    pub fn check(&mut self) -> bool {
        if !self.is_watched() {
            return true;
        }
        if !self.has_ballast || !self.dir.join(FILE).exists() {
            self.take_ballast();
        }
        if available(&self.dir) < self.low {
            self.give_up_ballast();
        }
        !self.is_full() || available(&self.dir) >= FLOOR_BYTES
    }

    pub fn give_up_ballast(&mut self) {
        fs::remove_file(self.dir.join(FILE)).ok();
        self.has_ballast = false;
        self.set_full(self.is_watched());
    }

    fn take_ballast(&mut self) {
        let path = self.dir.join(FILE);
        let held = fs::metadata(&path).map_or(0, |metadata| metadata.len());
        // Twice the low mark, or a disk that hovers about it would change state with each write.
        let needed = self.ballast.saturating_sub(held)
            + if self.is_full() {
                2 * self.low
            } else {
                self.low
            };
        let allocate = || {
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)?;
            fs4::FileExt::allocate(&file, self.ballast).or_else(|error| match error.kind() {
                std::io::ErrorKind::Unsupported => fs::write(&path, vec![0; self.ballast as usize]),
                _ => Err(error),
            })
        };
        if available(&self.dir) >= needed && allocate().is_ok() {
            self.has_ballast = true;
            self.set_full(false);
        } else {
            self.give_up_ballast();
        }
    }

    fn set_full(&self, is_full: bool) {
        self.is_full
            .send_if_modified(|was| std::mem::replace(was, is_full) != is_full);
    }
}
