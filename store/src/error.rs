//! Everything that can go wrong, in words for an operator.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const RESTORE: &str = "restore a backup, or move the directory aside to start an empty log";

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

    #[error("stream {stream} is damaged at seq {seq}: {reason}")]
    BrokenStream {
        stream: String,
        seq: u64,
        reason: String,
    },

    #[error("cannot {action} {path}")]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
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

    /// For `map_err`: names the operation and the file behind an I/O error.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.to_owned(),
            source,
        }
    }

    pub(crate) fn damaged(dir: &Path, reason: impl Into<String>) -> Self {
        Self::Damaged {
            dir: dir.to_owned(),
            reason: reason.into(),
        }
    }
}
