//! Everything that can go wrong, in words for an operator.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const RESTORE: &str = "with the daemon stopped, restore a backup with `tranche store import --replace`, \
    or for a data directory run `tranche store recover`, which sets the damaged files aside and keeps \
    what is whole";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("stream {stream} is at seq {actual}, but the append expected {expected}")]
    Conflict {
        stream: String,
        expected: u64,
        actual: u64,
    },

    #[error("cannot append to stream {stream}: {reason}")]
    InvalidAppend { stream: String, reason: String },

    #[error("there is no log in {dir}; check the path of the data directory")]
    NoLog { dir: PathBuf },

    #[error("the log in {dir} is in use by another process; stop that process first")]
    InUse { dir: PathBuf },

    #[error(
        "the log in {dir} has format version {found}, but this release reads up to version \
         {supported}; run a newer release, or restore a backup from before the format changed"
    )]
    NewerFormat {
        dir: PathBuf,
        found: u64,
        supported: u32,
    },

    #[error(
        "the log in {dir} ends at position {found}, but position {acknowledged} was acknowledged: \
         its database was cut short, damaged or replaced by an older copy; {RESTORE}"
    )]
    EventsLost {
        dir: PathBuf,
        acknowledged: u64,
        found: u64,
    },

    #[error("the log in {dir} is damaged: {reason}; {RESTORE}")]
    Damaged { dir: PathBuf, reason: String },

    #[error("stream {stream} is damaged at seq {seq}: {reason}; {RESTORE}")]
    BrokenStream {
        stream: String,
        seq: u64,
        reason: String,
    },

    #[error("the log ends at position {position}, but accounts for {counted} events; {RESTORE}")]
    Unaccounted { position: u64, counted: u64 },

    #[error("retention removed seq {seq} of stream {stream} while it was being read; try again")]
    Removed { stream: String, seq: u64 },

    #[error(
        "the export has format version {found}, but this release reads up to version {supported}; \
         run a newer release"
    )]
    NewerExport { found: u64, supported: u32 },

    #[error("line {line} of the export is wrong: {reason}; use another copy of it")]
    BadExport { line: u64, reason: String },

    #[error("the export is compressed; pipe it through `{program} -dc`, and give - as the file")]
    CompressedExport { program: &'static str },

    #[error("the export was broken off: {reason}")]
    ExportFailed { reason: String },

    #[error("cannot {action} the export")]
    ExportIo {
        action: &'static str,
        source: io::Error,
    },

    #[error(
        "{dir} holds a log already; use an empty directory, or --replace to set that log aside"
    )]
    Occupied { dir: PathBuf },

    #[error(
        "an import or a recovery in {dir} was interrupted; `tranche store recover` finishes it"
    )]
    Interrupted { dir: PathBuf },

    #[error("cannot {action} {path}: the disk is full; free some space, or enlarge the volume")]
    DiskFull { action: &'static str, path: PathBuf },

    #[error(
        "cannot {action} {path}: it is read-only, and even reading a log writes to its directory; \
         mount the volume for writing, or work on a copy"
    )]
    ReadOnly { action: &'static str, path: PathBuf },

    #[error("cannot {action} {path}")]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },

    #[error("cannot reach the log in {address} for now: {reason}")]
    Unreachable { address: String, reason: String },

    #[error("cannot use the log in {address}: {reason}")]
    Refused { address: String, reason: String },

    #[error("there is no log in {address}; check the database and the schema")]
    NoLogInSchema { address: String },

    #[error(
        "{address} holds a log already; use another schema, or --replace to set that log aside"
    )]
    SchemaOccupied { address: String },

    #[error("another process has taken over the log in {address}")]
    Fenced { address: String },

    #[error(
        "the log in {address} ends at position {found}, but position {acknowledged} was \
         acknowledged: a replica that was behind has been promoted, or a backup restored; the next \
         start goes on from what is there"
    )]
    RolledBack {
        address: String,
        acknowledged: u64,
        found: u64,
    },

    #[error("the log takes no more writes after a failed one; remove the cause and restart")]
    WriteFailed(#[source] Arc<Error>),

    #[error("the log takes no more writes because its writer thread is gone; restart")]
    WriterGone,
}

impl Error {
    /// Whether the log can take no more writes until it is opened again.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::WriteFailed(_) | Self::WriterGone)
    }

    /// Whether the database cannot be reached for now, so that the same call may work later.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
    }

    /// Whether the log could not be asked, for now or for good. That says nothing of what it holds.
    pub fn is_unavailable(&self) -> bool {
        self.is_unreachable() || self.is_fatal() || matches!(self, Self::Refused { .. })
    }

    /// Whether stored bytes are wrong or missing, so that trying again cannot help.
    pub fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::Damaged { .. }
                | Self::EventsLost { .. }
                | Self::BrokenStream { .. }
                | Self::Unaccounted { .. }
        )
    }

    /// The message, without the way out of damage.
    pub(crate) fn cause(&self) -> String {
        self.to_string().replace(&format!("; {RESTORE}"), "")
    }

    /// For `map_err`: names the operation and the file behind an I/O error.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| {
            let path = path.to_owned();
            match source.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    Self::DiskFull { action, path }
                }
                ErrorKind::ReadOnlyFilesystem => Self::ReadOnly { action, path },
                _ => Self::Io {
                    action,
                    path,
                    source,
                },
            }
        }
    }

    /// The same for reading one of a log's files, where a bad sector is damage like any other.
    pub(crate) fn reading<'a>(dir: &'a Path, path: &'a Path) -> impl FnOnce(io::Error) -> Self {
        move |source| match is_bad_sector(&source) {
            true => Self::damaged(dir, format!("{} is unreadable ({source})", path.display())),
            false => Self::io("read", path)(source),
        }
    }

    pub(crate) fn broken(stream: &str, seq: u64, reason: impl Into<String>) -> Self {
        Self::BrokenStream {
            stream: stream.to_owned(),
            seq,
            reason: reason.into(),
        }
    }

    pub(crate) fn damaged(dir: &Path, reason: impl Into<String>) -> Self {
        Self::Damaged {
            dir: dir.to_owned(),
            reason: reason.into(),
        }
    }
}

pub(crate) fn is_bad_sector(error: &io::Error) -> bool {
    const EIO: i32 = 5;
    cfg!(unix) && error.raw_os_error() == Some(EIO)
}
