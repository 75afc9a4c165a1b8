//! `store`: looks after the log, in a stopped daemon's directory or through the running one.

mod backup;
mod download;
mod report;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use tranche_store::{IfOccupied, Log, Summary};

use crate::cli::Global;

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Check every checksum and hash chain, and name the first bad event
    Verify {
        /// Check this export or backup instead of a log; - is standard input
        #[arg(conflicts_with = "data_dir")]
        file: Option<PathBuf>,
        #[command(flatten)]
        source: Source,
    },
    /// Print the whole log as JSON Lines
    Export {
        #[command(flatten)]
        source: Source,
    },
    /// Write an export to a file, which is replaced only by one that is whole and on disk
    Backup {
        /// Where to put it
        file: PathBuf,
        #[command(flatten)]
        source: Source,
    },
    /// Make a log from an export or a backup
    Import {
        /// The export; - is standard input
        #[arg(default_value = "-")]
        file: PathBuf,
        /// Where to make the log
        #[arg(long, value_name = "DIR")]
        data_dir: PathBuf,
        /// Set a log that is there already aside
        #[arg(long)]
        replace: bool,
    },
    /// Set a damaged log's files aside, and make a log of what is whole in them
    Recover {
        /// The stopped daemon's log
        #[arg(long, value_name = "DIR")]
        data_dir: PathBuf,
    },
}

#[derive(Args)]
pub struct Source {
    /// Read a stopped daemon's log instead of asking the running one
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub async fn store(global: &Global, command: StoreCommand) -> Result<()> {
    match command {
        StoreCommand::Verify { file, source } => {
            let summary = match file {
                Some(file) => tranche_store::verify_export(open(&file)?)?,
                None => source.export(global, io::sink()).await?,
            };
            report::summary(global, "verified", &summary, None)
        }
        StoreCommand::Export { source } => source.export(global, io::stdout()).await.map(drop),
        StoreCommand::Backup { file, source } => {
            let (summary, set_aside) = backup::write(global, &source, &file).await?;
            report::summary(global, "backed up", &summary, set_aside.as_deref())
        }
        StoreCommand::Import {
            file,
            data_dir,
            replace,
        } => {
            let if_occupied = if replace {
                IfOccupied::SetAside
            } else {
                IfOccupied::Refuse
            };
            let (summary, set_aside) = tranche_store::import(&data_dir, open(&file)?, if_occupied)?;
            report::summary(global, "imported", &summary, set_aside.as_deref())
        }
        StoreCommand::Recover { data_dir } => {
            report::recovery(global, &tranche_store::recover(&data_dir)?)
        }
    }
}

impl Source {
    async fn export(
        &self,
        global: &Global,
        output: impl Write + Send + 'static,
    ) -> Result<Summary> {
        let output = BufWriter::new(output);
        match &self.data_dir {
            Some(directory) => Ok(Log::open_existing(directory)?.export(output)?),
            None => download::export(global, output).await,
        }
    }
}

fn open(file: &Path) -> Result<Box<dyn BufRead>> {
    if file == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Box::new(BufReader::new(opened)))
}
