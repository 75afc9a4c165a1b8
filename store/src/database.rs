//! The log's records in sled. No sled type, error or panic gets past this module.

use std::fs::{File, TryLockError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::directory::{sync_directory, sync_file};
use crate::{Envelope, Error, keys};

pub const DIRECTORY: &str = "sled";
const DATA_FILE: &str = "sled/db";
const CONFIG_FILE: &str = "sled/conf";

/// sled moves a page (about 16 values) of over 128 KB to a file that it never syncs.
const PART_BYTES: usize = 4096;
const CACHE_BYTES: u64 = 2 << 20;
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a stream ends. Without it, a stream that lost its last events would look whole.
#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub subject: String,
    pub seq: u64,
    pub hash: String,
}

/// Records to commit atomically.
#[derive(Default)]
pub struct Batch(sled::Batch);

impl Batch {
    pub fn put_event(&mut self, envelope: &Envelope, line: &[u8]) {
        let Envelope {
            stream,
            subject,
            seq,
            position,
            ..
        } = envelope;
        // A short part, even an empty one, marks the end.
        let full_parts = line.chunks_exact(PART_BYTES);
        let last_part = full_parts.remainder();
        for (number, part) in (0..).zip(full_parts.chain([last_part])) {
            self.0.insert(keys::event_part(stream, *seq, number), part);
        }
        self.0
            .insert(keys::position(*position), keys::event_address(stream, *seq));
        if *seq == 1 {
            self.0
                .insert(keys::subject_stream(subject, *position), stream.as_bytes());
        }
    }

    pub fn put_head(&mut self, stream: &str, head: &Head) {
        let value = serde_json::to_vec(head).expect("strings and a number are always JSON");
        self.0.insert(keys::head(stream), value);
    }
}

pub struct Database {
    dir: PathBuf,
    tree: sled::Db,
    /// Our own handle, because sled's `flush` does not fsync.
    data_file: File,
}

impl Database {
    pub fn create(dir: &Path) -> Result<Self, Error> {
        let database = Self::start(dir)?;
        sync_file(&dir.join(CONFIG_FILE))?;
        Ok(database)
    }

    pub fn open(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(DATA_FILE);
        // Left to itself, sled would put an empty database in the place of a missing one.
        if !path.try_exists().map_err(Error::io("look for", &path))? {
            return Err(Error::damaged(dir, format!("{DATA_FILE} is missing")));
        }
        await_release(dir)?;
        Self::start(dir)
    }

    fn start(dir: &Path) -> Result<Self, Error> {
        let config = sled::Config::new()
            .path(dir.join(DIRECTORY))
            .cache_capacity(CACHE_BYTES);
        let tree = guarded(dir, "open", || config.open())?;
        let path = dir.join(DATA_FILE);
        let data_file = File::options()
            .write(true)
            .open(&path)
            .map_err(Error::io("open", &path))?;
        let database = Self {
            dir: dir.to_owned(),
            tree,
            data_file,
        };
        // What a killed process wrote may still be only in the page cache.
        database.sync()?;
        sync_directory(&dir.join(DIRECTORY))?;
        Ok(database)
    }

    /// Returns once the batch is on disk.
    pub fn commit(&self, batch: Batch) -> Result<(), Error> {
        guarded(&self.dir, "write to", || self.tree.apply_batch(batch.0))?;
        self.sync()
    }

    fn sync(&self) -> Result<(), Error> {
        guarded(&self.dir, "write to", || self.tree.flush())?;
        self.data_file
            .sync_data()
            .map_err(Error::io("sync", &self.dir.join(DATA_FILE)))
    }

    pub fn head(&self, stream: &str) -> Result<Option<Head>, Error> {
        let value = self.read(|| self.tree.get(keys::head(stream)))?;
        value.map(|value| self.decode_head(&value)).transpose()
    }

    /// An event's stored line, or `None` if any part of it is missing.
    pub fn line(&self, stream: &str, seq: u64) -> Result<Option<Vec<u8>>, Error> {
        let mut line = Vec::new();
        for number in 0.. {
            let key = keys::event_part(stream, seq, number);
            let Some(part) = self.read(|| self.tree.get(key))? else {
                return Ok(None);
            };
            line.extend_from_slice(&part);
            if part.len() < PART_BYTES {
                break;
            }
        }
        Ok(Some(line))
    }

    /// The subject's streams that began at or before `position`, oldest first.
    pub fn streams_of(&self, subject: &str, position: u64) -> Result<Vec<String>, Error> {
        let range = keys::subject_stream(subject, 0)..=keys::subject_stream(subject, position);
        let values: Vec<_> = self.read(|| self.tree.range(range).values().collect())?;
        let streams = values.iter().map(|value| String::from_utf8(value.to_vec()));
        streams
            .collect::<Result<_, _>>()
            .map_err(|_| Error::damaged(&self.dir, format!("a stream of {subject} is unreadable")))
    }

    /// The position of the newest event; 0 in an empty log.
    pub fn last_position(&self) -> Result<u64, Error> {
        let last = self.read(|| {
            self.tree
                .scan_prefix(keys::POSITIONS)
                .next_back()
                .transpose()
        })?;
        let Some((key, _)) = last else {
            return Ok(0);
        };
        keys::trailing_position(&key)
            .ok_or_else(|| Error::damaged(&self.dir, "its last position is unreadable"))
    }

    /// How many events the streams' heads account for.
    pub fn count_events(&self) -> Result<u64, Error> {
        let mut heads = self.tree.scan_prefix(keys::HEADS).values();
        let mut count = 0_u64;
        while let Some(value) = self.read(|| heads.next().transpose())? {
            count = count.saturating_add(self.decode_head(&value)?.seq);
        }
        Ok(count)
    }

    fn decode_head(&self, value: &[u8]) -> Result<Head, Error> {
        serde_json::from_slice(value).map_err(|error| {
            Error::damaged(
                &self.dir,
                format!("a stream's head is unreadable ({error})"),
            )
        })
    }

    fn read<T>(&self, call: impl FnOnce() -> sled::Result<T>) -> Result<T, Error> {
        guarded(&self.dir, "read", call)
    }
}

/// sled's I/O threads can hold its file lock for a moment after the last handle is dropped.
fn await_release(dir: &Path) -> Result<(), Error> {
    let path = dir.join(DATA_FILE);
    let file = File::options()
        .write(true)
        .open(&path)
        .map_err(Error::io("open", &path))?;
    let deadline = Instant::now() + RELEASE_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => return file.unlock().map_err(Error::io("unlock", &path)),
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", &path)(error)),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                return Err(Error::InUse {
                    dir: dir.to_owned(),
                });
            }
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Calls sled, which answers damaged bytes with a panic as often as with an error.
fn guarded<T>(
    dir: &Path,
    action: &'static str,
    call: impl FnOnce() -> sled::Result<T>,
) -> Result<T, Error> {
    let reason = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(sled::Error::Io(error))) => {
            return Err(Error::io(action, &dir.join(DIRECTORY))(error));
        }
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
            message
                .and_then(|text| text.lines().next())
                .unwrap_or("sled panicked")
                .to_owned()
        }
    };
    Err(Error::damaged(
        dir,
        format!("cannot {action} its database ({reason})"),
    ))
}
