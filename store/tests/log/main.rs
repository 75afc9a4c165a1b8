//! The log's behaviour, through its public API and on real files.

mod appending;
#[cfg(unix)]
mod crashes;
mod damage;
mod format;
mod opening;
mod support;
