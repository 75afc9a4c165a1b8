//! The commands for people and scripts.

mod dashboard;
mod direct;
mod facts;
mod follower;
mod history;
mod list;
mod manifests;
mod objects;
mod pass;
mod preflight;
mod replay;
mod source;
mod status;
mod steer;
mod store;
mod summary;
mod ticket;
mod uninstall;
mod wait;
mod why;

use anyhow::{Result, bail};

pub use self::dashboard::{DashboardArgs, dashboard};
pub use self::direct::{AbortArgs, abort};
pub use self::history::{HistoryArgs, history};
pub use self::list::list;
pub use self::manifests::{LintArgs, PlanArgs, lint, plan};
pub use self::preflight::{PreflightArgs, preflight};
pub use self::replay::{ReplayArgs, replay};
pub use self::status::{StatusArgs, status};
pub use self::steer::{approve, steer};
pub use self::store::{StoreCommand, store};
pub use self::uninstall::{UninstallArgs, uninstall};
pub use self::wait::{WaitArgs, wait};
pub use self::why::{WhyArgs, why};
use crate::cli::Global;
use crate::exit::UsageOrConnection;

fn one_namespace(global: &Global) -> Result<()> {
    if global.all_namespaces {
        bail!(UsageOrConnection(
            "a name belongs to one namespace; use -n instead of -A"
        ));
    }
    Ok(())
}
