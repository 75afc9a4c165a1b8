//! The flags that name a log, for commands that go to it and not to the daemon.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Args, Command};
use tranche_store::{Address, Log};

use crate::exit::UsageOrConnection;

#[derive(Args)]
#[group(id = "log", multiple = false)]
pub struct LogPlace {
    /// Read a stopped daemon's log instead of asking the running one
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Read the log in PostgreSQL instead of asking the daemon, which may go on: postgres://USER@HOST/DATABASE
    #[arg(long, value_name = "URL", value_parser = StoreUrl)]
    store: Option<Address>,
}

impl LogPlace {
    pub fn is_given(&self) -> bool {
        self.data_dir.is_some() || self.store.is_some()
    }

    /// `None` if the daemon is to be asked.
    pub fn open(&self) -> Result<Option<Log>> {
        let opened = match (&self.data_dir, &self.store) {
            (Some(directory), _) => Log::open_existing(directory),
            (None, Some(address)) => Log::connect_read_only(address),
            (None, None) => return Ok(None),
        };
        opened.map(Some).map_err(with_exit_code)
    }
}

/// A database that does not answer is like a cluster that does not.
pub fn with_exit_code(error: tranche_store::Error) -> anyhow::Error {
    match error.is_unreachable() {
        true => anyhow::Error::new(error).context(UsageOrConnection("no database answers")),
        false => error.into(),
    }
}

/// Parses `--store`. With `FromStr`, clap would print a wrong URL, password and all.
#[derive(Clone)]
pub struct StoreUrl;

impl TypedValueParser for StoreUrl {
    type Value = Address;

    fn parse_ref(
        &self,
        command: &Command,
        _: Option<&Arg>,
        url: &OsStr,
    ) -> Result<Address, clap::Error> {
        url.to_string_lossy().parse().map_err(|why| {
            let message = format!("invalid value for '--store <URL>': {why}\n");
            clap::Error::raw(ErrorKind::ValueValidation, message).with_cmd(command)
        })
    }
}
