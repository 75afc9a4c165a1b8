//! An append-only, hash-chained event log. It knows streams and envelopes, not what they mean.
//!
//! An append is acknowledged only once it is on disk, and a reader sees nothing earlier than that.
//! `docs/log-format.md` describes what is stored.

mod chain;
mod database;
mod directory;
mod envelope;
mod error;
mod group;
mod keys;
mod log;
mod manifest;
mod reader;
mod storage;
mod watermark;
mod writer;

pub use envelope::{Append, Envelope, NewEvent};
pub use error::Error;
pub use log::Log;
pub use manifest::FORMAT_VERSION;
