//! The `tranche` binary: the daemon, and the commands that talk to it through Kubernetes.

mod admission;
mod cli;
mod commands;
mod connect;
mod daemon;
mod exit;
mod flags;
mod https;
mod output;
mod paint;
mod retry_after;
mod stop;
mod telemetry;
mod ticket;
mod tls;
mod trail;
mod watch;
mod when;

use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;
use clap::{CommandFactory, FromArgMatches};
use tranche_cluster::command::CommandVerb;

use crate::cli::{Cli, Command, Format};
use crate::exit::UsageOrConnection;

fn main() -> ExitCode {
    // An error only says that a provider is installed already.
    let _ = connect::crypto().install_default();
    tranche_store::silence_caught_panics();
    let error = match actix::System::new().block_on(run(parse())) {
        Ok(code) => return code,
        Err(error) => error,
    };
    if exit::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    let why = output::explain(&error);
    if !telemetry::log_fatal(&why) {
        let _ = output::aside(&format!("tranche: {why}"));
    }
    ExitCode::from(if UsageOrConnection::caused(&error) {
        2
    } else {
        1
    })
}

/// kubectl runs it as a plugin if it is also named `kubectl-tranche`.
fn parse() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem() == Some("kubectl-tranche".as_ref());
    let name = if is_plugin {
        "kubectl tranche"
    } else {
        "tranche"
    };
    let matches = Cli::command().bin_name(name).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

async fn run(Cli { global, command }: Cli) -> anyhow::Result<ExitCode> {
    if global.output == Some(Format::Csv) && !matches!(command, Command::History(_)) {
        bail!(UsageOrConnection("only history prints CSV; use -o json"));
    }
    let done = match command {
        Command::Wait(args) => return commands::wait(&global, args).await,
        Command::Plan(args) => return commands::plan(&global, args),
        Command::Lint(args) => return commands::lint(&global, args),
        Command::Preflight(args) => return commands::preflight(&global, args).await,
        Command::Uninstall(args) => return commands::uninstall(&global, args).await,
        Command::Run(args) => daemon::run(&global, *args).await,
        Command::Admit(args) => admission::admit(&global, *args).await,
        Command::RunScript => Ok(tranche_routing::lua::serve()?),
        Command::List => commands::list(&global).await,
        Command::Status(args) => commands::status(&global, args).await,
        Command::Approve(args) => commands::approve(&global, args).await,
        Command::Abort(args) => commands::abort(&global, args).await,
        Command::Retry(args) => commands::steer(&global, CommandVerb::Retry, args).await,
        Command::Promote(args) => commands::steer(&global, CommandVerb::Promote, args).await,
        Command::Pause(args) => commands::steer(&global, CommandVerb::Pause, args).await,
        Command::Resume(args) => commands::steer(&global, CommandVerb::Resume, args).await,
        Command::Undo(args) => commands::steer(&global, CommandVerb::Undo, args).await,
        Command::History(args) => commands::history(&global, args).await,
        Command::Store(command) => commands::store(&global, command).await,
        Command::Why(args) => commands::why(&global, args).await,
        Command::Replay(args) => commands::replay(&global, args).await,
        Command::Dashboard(args) => commands::dashboard(&global, args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tranche", &mut script);
            output::text(&String::from_utf8_lossy(&script))
        }
    };
    done.map(|()| ExitCode::SUCCESS)
}
