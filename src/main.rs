//! The `tranche` binary: the daemon, and the commands that talk to it through Kubernetes.

mod admission;
mod cli;
mod commands;
mod connect;
mod daemon;
mod output;
mod ticket;
mod trail;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};
use crate::connect::UsageOrConnection;

fn main() -> ExitCode {
    // An error only says that a provider is installed already.
    let _ = connect::crypto().install_default();
    let cli = Cli::parse();
    let Err(error) = actix::System::new().block_on(run(cli)) else {
        return ExitCode::SUCCESS;
    };
    let io_error = error.downcast_ref::<std::io::Error>();
    if io_error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("tranche: {}", output::printable(&output::explain(&error)));
    ExitCode::from(if UsageOrConnection::caused(&error) {
        2
    } else {
        1
    })
}

async fn run(Cli { global, command }: Cli) -> anyhow::Result<()> {
    match command {
        Command::Run(args) => daemon::run(&global, args).await,
        Command::List => commands::list(&global).await,
        Command::Status(args) => commands::status(&global, args).await,
        Command::Approve(args) => commands::approve(&global, args).await,
        Command::Abort(args) => commands::abort(&global, args).await,
        Command::History(args) => commands::history(&global, args).await,
    }
}
