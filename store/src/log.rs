//! The handle to an open log.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, iter};

use uuid::Uuid;

use crate::database::Database;
use crate::directory::{Lock, create_directory};
use crate::reader::Reader;
use crate::storage::Storage;
use crate::writer::Writer;
use crate::{Append, Envelope, Error, manifest};

/// A cheap handle. Dropping the last one stops the writer thread and releases the directory.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

// Fields drop in order: the writer thread closes the database, and only then does the lock go.
struct Shared {
    id: Uuid,
    database: Arc<Database>,
    writer: Writer,
    _lock: Lock,
}

impl Log {
    /// Opens the log in `dir`, creating the directory and an empty log if there is none.
    pub fn open(dir: &Path) -> Result<Log, Error> {
        create_directory(dir)?;
        let lock = Lock::acquire(dir)?;
        let storage = match Storage::find(dir)? {
            Some(id) => Storage::open(dir, id)?,
            None => Storage::create(dir)?,
        };
        Self::start(dir, storage, lock)
    }

    /// Opens the log in `dir`. A directory without one is an error, and is left untouched.
    pub fn open_existing(dir: &Path) -> Result<Log, Error> {
        let no_log = || Error::NoLog {
            dir: dir.to_owned(),
        };
        // Looked for before locking, which would create a file, and again once it cannot change.
        Storage::find(dir)?.ok_or_else(no_log)?;
        let lock = Lock::acquire(dir)?;
        let id = manifest::read_id(dir)?.ok_or_else(no_log)?;
        Self::start(dir, Storage::open(dir, id)?, lock)
    }

    fn start(dir: &Path, storage: Storage, lock: Lock) -> Result<Log, Error> {
        let database = Arc::new(storage.database);
        let writer = Writer::spawn(Arc::clone(&database), storage.watermark)
            .map_err(Error::io("start the writer thread for", dir))?;
        Ok(Log(Arc::new(Shared {
            id: storage.id,
            database,
            writer,
            _lock: lock,
        })))
    }

    /// Made once, when the log is created.
    pub fn id(&self) -> Uuid {
        self.0.id
    }

    /// Stores all of the events or none, and resolves once they are durable.
    ///
    /// After a fatal error, or if the future is dropped, the events may or may not be stored.
    pub async fn append(&self, append: Append) -> Result<Vec<Envelope>, Error> {
        self.0.writer.append(append).await
    }

    /// The stream's events after `after_seq` that are acknowledged by now, lazily and in order.
    ///
    /// A gap or a broken hash chain is an error, and the last item. The iterator keeps the log open.
    pub fn read(
        &self,
        stream: &str,
        after_seq: u64,
    ) -> impl Iterator<Item = Result<Envelope, Error>> + use<> {
        let shared = Arc::clone(&self.0);
        let mut reader = Reader::new(stream, after_seq, shared.writer.acknowledged());
        iter::from_fn(move || reader.next(&shared.database).transpose())
    }

    /// The streams with exactly this subject, oldest first.
    pub fn streams_of(&self, subject: &str) -> Result<Vec<String>, Error> {
        self.0
            .database
            .streams_of(subject, self.0.writer.acknowledged())
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Log")
            .field("id", &self.0.id)
            .finish_non_exhaustive()
    }
}
