//! The handle to an open log.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};
use std::{fmt, iter};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use uuid::Uuid;

use crate::audit::{self, Outline};
use crate::backend::{Backend, Files};
use crate::committer::Committer;
use crate::directory::{Lock, create_directory};
use crate::postgres::{Postgres, Role};
use crate::reader::{After, Reader};
use crate::room::Room;
use crate::scan::Scan;
use crate::storage::{Storage, WithoutRoom};
use crate::walk::{Selection, Walk};
use crate::writer::Writer;
use crate::{
    Address, Append, Bookmark, Cut, Envelope, Error, Keeper, Limits, Note, SnapshotKey, Standing,
    Summary, Witness, export, head, manifest, notes, replace, retention, witness,
};

/// For a data directory. PostgreSQL ignores them.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The tail is sealed into a chunk whenever it has this many events.
    pub chunk_events: u64,
    /// The space to hold back for a full disk. With some, appends wait for room; with none, they fail.
    pub ballast_bytes: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            chunk_events: 8192,
            ballast_bytes: 0,
        }
    }
}

impl Options {
    /// For a log that must outlast a full disk.
    pub fn with_ballast() -> Options {
        Options {
            ballast_bytes: 16 << 20,
            ..Options::default()
        }
    }
}

/// A cheap handle. Dropping the last one stops the writer thread and releases the directory.
///
/// Its reads block, and the methods that read or rewrite the whole log take long.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    id: Uuid,
    backend: Backend,
    acknowledged: watch::Receiver<u64>,
    is_full: watch::Receiver<bool>,
    /// Shared by reads of the whole log, and taken alone by retention.
    history: RwLock<()>,
}

impl Log {
    /// Opens the log in `dir`, creating the directory and an empty log if there is none.
    pub fn open(dir: &Path) -> Result<Log, Error> {
        Self::open_with(dir, Options::default())
    }

    pub fn open_with(dir: &Path, options: Options) -> Result<Log, Error> {
        create_directory(dir)?;
        let lock = Lock::acquire(dir)?;
        let found = Storage::find(dir)?;
        replace::discard_unfinished(dir).ok();
        let room = Room::new(dir, options.ballast_bytes);
        let storage = match found {
            Some(id) => Storage::open(dir, id, WithoutRoom::OpenAnyway)?,
            None => Storage::create(dir, Uuid::now_v7())?,
        };
        Self::start(storage, room, options.chunk_events, lock)
    }

    /// Opens the log in `dir`, and seals nothing. A directory without one is an error, and is left
    /// untouched.
    pub fn open_existing(dir: &Path) -> Result<Log, Error> {
        let no_log = || Error::NoLog {
            dir: dir.to_owned(),
        };
        // Looked for before locking, which would create a file, and again once it cannot change.
        Storage::find(dir)?.ok_or_else(no_log)?;
        let lock = Lock::acquire(dir)?;
        let id = manifest::read_id(dir)?.ok_or_else(no_log)?;
        let room = Room::new(dir, 0);
        let storage = Storage::open(dir, id, WithoutRoom::Refuse)?;
        Self::start(storage, room, u64::MAX, lock)
    }

    /// Opens the log in PostgreSQL as its one writer, creating an empty log if there is none. From
    /// then on, whatever an earlier writer tries to store fails for good.
    pub fn connect(address: &Address, options: Options) -> Result<Log, Error> {
        Self::connect_while(address, options, || true)
    }

    /// The same for a process that may be deposed meanwhile. It replaces only a writer that it found
    /// there while `leads` still held, and otherwise fails as if the database were unreachable.
    pub fn connect_while(
        address: &Address,
        _options: Options,
        leads: impl Fn() -> bool,
    ) -> Result<Log, Error> {
        Postgres::open(address, Role::Writer, &leads).map(Self::over)
    }

    /// Opens the log in PostgreSQL as it is at this moment, to read it. Its writer goes on.
    pub fn connect_read_only(address: &Address) -> Result<Log, Error> {
        Postgres::open(address, Role::Reader, &|| false).map(Self::over)
    }

    fn over(postgres: Postgres) -> Log {
        Log(Arc::new(Shared {
            id: postgres.tables.id,
            acknowledged: postgres.tables.acknowledged.subscribe(),
            is_full: postgres.never_full.subscribe(),
            history: RwLock::default(),
            backend: Backend::Postgres(postgres),
        }))
    }

    fn start(
        storage: Storage,
        mut room: Room,
        chunk_events: u64,
        lock: Lock,
    ) -> Result<Log, Error> {
        room.check();
        let (database, is_full) = (Arc::new(storage.database), room.subscribe());
        let committer =
            Committer::new(Arc::clone(&database), storage.watermark, room, chunk_events);
        let acknowledged = committer.acknowledged.subscribe();
        let writer = Writer::spawn(committer)
            .map_err(Error::io("start the writer thread for", database.dir()))?;
        Ok(Log(Arc::new(Shared {
            id: storage.id,
            backend: Backend::Files(Files {
                database,
                writer,
                _lock: lock,
            }),
            acknowledged,
            is_full,
            history: RwLock::default(),
        })))
    }

    /// Made once, when the log is created.
    pub fn id(&self) -> Uuid {
        self.0.id
    }

    /// Changes whenever positions may have been given out anew: with each gap, recovery or rewrite
    /// on record. Finding it reads all of the log's own stream.
    ///
    /// While the database is unreachable this is the log's id; `try_era` tells that apart.
    pub fn era(&self) -> Uuid {
        self.try_era().unwrap_or(self.id())
    }

    pub fn try_era(&self) -> Result<Uuid, Error> {
        let mut era = self.id();
        for note in self.read(notes::STREAM, 0) {
            match note {
                Ok(note) if matches!(Note::of(&note), Some(Note::EventsRemoved { .. })) => {}
                Ok(incident) => era = incident.id,
                Err(error) if error.is_unavailable() => return Err(error),
                // A damaged log must still be readable.
                Err(_) => break,
            }
        }
        Ok(era)
    }

    /// Whether the database answered when last asked. A data directory always does.
    pub fn is_reachable(&self) -> bool {
        match &self.0.backend {
            Backend::Files(_) => true,
            Backend::Postgres(postgres) => postgres.tables.status.ensure_up().is_ok(),
        }
    }

    /// Resolves once `is_reachable` gives this answer, which may be never.
    pub async fn until_reachable_is(&self, wanted: bool) {
        match &self.0.backend {
            Backend::Files(_) if wanted => {}
            Backend::Files(_) => std::future::pending().await,
            Backend::Postgres(postgres) => postgres.tables.status.until_up_is(wanted).await,
        }
    }

    /// Resolves with a fatal error that came to light without an append: another writer has taken
    /// over, or the database has lost events or refuses us. For a data directory it never does.
    pub async fn failure(&self) -> Error {
        match &self.0.backend {
            Backend::Files(_) => std::future::pending().await,
            Backend::Postgres(postgres) => postgres.tables.status.failure().await,
        }
    }

    /// The position of the last acknowledged event.
    pub fn position(&self) -> u64 {
        *self.0.acknowledged.borrow()
    }

    pub fn watch_position(&self) -> watch::Receiver<u64> {
        self.0.acknowledged.clone()
    }

    /// Whether the ballast has been given up. What is left of its space is for urgent events.
    pub fn is_full(&self) -> bool {
        *self.0.is_full.borrow()
    }

    pub fn watch_full(&self) -> watch::Receiver<bool> {
        self.0.is_full.clone()
    }

    /// Stores all of the events or none, and resolves once they are durable. It waits for a
    /// database that is unreachable.
    ///
    /// After a fatal error, or if the future is dropped, the events may or may not be stored.
    pub async fn append(&self, append: Append) -> Result<Vec<Envelope>, Error> {
        self.0.backend.append(append).await
    }

    /// The stream's events after `after_seq` that are acknowledged by now, lazily and in order,
    /// without those that retention has removed.
    ///
    /// A gap or a broken hash chain is an error, and the last item. The iterator keeps the log open.
    pub fn read(
        &self,
        stream: &str,
        after_seq: u64,
    ) -> impl Iterator<Item = Result<Envelope, Error>> + use<> {
        self.reader(stream, After::Seq(after_seq))
    }

    /// The same, without having to look for the event to go on from.
    pub fn read_after(
        &self,
        stream: &str,
        after: &Bookmark,
    ) -> impl Iterator<Item = Result<Envelope, Error>> + use<> {
        self.reader(stream, After::Bookmark(after.clone()))
    }

    fn reader(
        &self,
        stream: &str,
        after: After,
    ) -> impl Iterator<Item = Result<Envelope, Error>> + use<> {
        let (shared, mut reader) = (
            Arc::clone(&self.0),
            Reader::new(stream, after, self.position()),
        );
        iter::from_fn(move || reader.next(shared.backend.records()).transpose())
    }

    /// The chosen subjects' events after one position and up to another, lazily and in order.
    ///
    /// Each is checked against the one before it in its stream; of several subjects, only if that
    /// one is read too. A gap or a broken chain is an error, and the last item.
    pub fn walk(
        &self,
        selection: Selection,
        after: u64,
        last: u64,
    ) -> impl Iterator<Item = Result<Envelope, Error>> + use<> {
        let mut walk = Walk::new(selection, after, last.min(self.position()));
        let shared = Arc::clone(&self.0);
        iter::from_fn(move || walk.next(shared.backend.records()).transpose())
    }

    /// What comes before the stream's first event: nothing, or the last that retention removed.
    pub fn beginning(&self, stream: &str) -> Result<Bookmark, Error> {
        Ok(self
            .0
            .backend
            .records()
            .cut(stream)?
            .map(|cut| cut.through)
            .unwrap_or_default())
    }

    /// The streams with exactly this subject, oldest first.
    pub fn streams_of(&self, subject: &str) -> Result<Vec<String>, Error> {
        let streams = self
            .0
            .backend
            .records()
            .streams_of(subject, self.position())?;
        Ok(streams.into_iter().map(|(stream, _)| stream).collect())
    }

    /// Has the state that the stream had at `after` kept, soon and if it can be.
    pub fn save_snapshot(&self, key: SnapshotKey, after: &Bookmark, state: &impl Serialize) {
        if let Some(text) = key.encode(after, state) {
            self.0.backend.save_snapshot(key, text);
        }
    }

    /// The last state saved under this key, if the stream's chain passes through its event.
    pub fn snapshot<T: DeserializeOwned>(&self, key: SnapshotKey) -> Option<(Bookmark, T)> {
        let head = self.0.backend.records().head(key.stream).ok()??;
        let (after, state) = key.decode(&self.0.backend.snapshot(key)?)?;
        let beginning = self.beginning(key.stream).ok()?;
        let is_in_chain = match after.seq {
            seq if seq == head.seq => after.hash == head.hash,
            seq if seq <= beginning.seq => after == beginning,
            _ => matches!(self.read_after(key.stream, &after).next(), Some(Ok(_))),
        };
        is_in_chain.then_some((after, state))
    }

    /// Checks every checksum and chain, and that nothing is missing that is not on record.
    pub fn verify(&self) -> Result<Summary, Error> {
        self.whole(|outline, records| audit::run(outline, records, |_| Ok(())))
    }

    /// Writes the log as it is now, and verifies it on the way. Appends go on meanwhile.
    pub fn export(&self, output: impl Write) -> Result<Summary, Error> {
        self.whole(|outline, records| export::write(outline, records, output))
    }

    fn whole<T>(&self, read: impl FnOnce(&Outline, Scan) -> Result<T, Error>) -> Result<T, Error> {
        let _history = self
            .0
            .history
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        self.0.backend.call(|committer| committer.check_memory())?;
        let outline = self.outline()?;
        read(
            &outline,
            Scan::new(self.0.backend.records(), 0, outline.position),
        )
    }

    fn outline(&self) -> Result<Outline, Error> {
        let id = self.id();
        self.0.backend.call(move |committer| {
            let database = committer.settled()?;
            Ok(Outline {
                id,
                position: committer.position(),
                heads: database.heads()?,
                cuts: database.cuts()?,
            })
        })
    }

    /// The digest of the streams' heads, now.
    pub fn witness(&self) -> Result<Witness, Error> {
        let Outline {
            id,
            position,
            heads,
            ..
        } = self.outline()?;
        Ok(Witness {
            log: id,
            position,
            digest: head::digest(&heads),
        })
    }

    /// Compares the log with witnesses, given oldest first.
    pub fn standing(&self, witnesses: &[Witness]) -> Result<Standing, Error> {
        let (id, witnesses) = (self.id(), witnesses.to_vec());
        self.0.backend.call(move |committer| {
            let (database, last) = (committer.settled()?, committer.position());
            witness::compare((id, last), &witnesses, |position| {
                witness::digest_at(database, position, last)
            })
        })
    }

    /// Adds to the log's own stream. If the database becomes unreachable meanwhile, that is the
    /// error, and the note is stored once it is back.
    pub fn note(&self, note: Note) -> Result<(), Error> {
        self.0
            .backend
            .call(move |committer| committer.note(&note, &[]))
    }

    /// The log's newest event, if that is a note.
    pub fn last_note(&self) -> Result<Option<Note>, Error> {
        let last = (self.newest_note()?).filter(|last| last.position == self.position());
        Ok(last.as_ref().and_then(Note::of))
    }

    fn newest_note(&self) -> Result<Option<Envelope>, Error> {
        let head = self.0.backend.records().head(notes::STREAM)?;
        let before = head.map_or(0, |head| head.seq.saturating_sub(1));
        self.read(notes::STREAM, before).next().transpose()
    }

    /// Removes what the limits and the keeper let go, records that, and returns the new cuts.
    pub fn apply_retention(&self, limits: Limits, keeper: &impl Keeper) -> Result<Vec<Cut>, Error> {
        let Shared {
            backend, history, ..
        } = &*self.0;
        let _history = history.write().unwrap_or_else(PoisonError::into_inner);
        let outline = self.outline()?;
        let surplus = (limits.max_bytes).map_or(Ok(0), |bytes| backend.surplus(bytes))?;
        let records = Scan::new(backend.records(), 0, outline.position);
        let chosen = retention::choose(&outline, records, (limits.older_than, surplus), keeper)?;
        for cuts in chosen.chunks(notes::CUTS_AT_ONCE).map(<[Cut]>::to_vec) {
            // One batch, so nothing is ever gone without its record.
            backend.call(move |committer| {
                committer.ensure_room()?;
                let note = Note::EventsRemoved { cuts: cuts.clone() };
                committer.note(&note, &cuts)
            })?;
        }
        let emptied = chosen
            .iter()
            .filter(|cut| outline.heads.get(&cut.stream) == Some(&cut.head()));
        let recorded_at = self.newest_note()?.map_or(0, |note| note.position);
        backend.compact(emptied.map(|cut| cut.stream.as_str()), recorded_at)?;
        Ok(chosen)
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
