//! The way to the running daemon, with a ticket that says who is asking.

use anyhow::{Context, Result, bail};
use kube::{Api, Client};
use tranche_cluster::command::{AccessTicket, AccessTicketSpec, DaemonAddress};

use crate::connect::{DRY_RUN, UsageOrConnection};
use crate::{connect, ticket};

/// Good for a minute, and until the daemon restarts.
pub struct Pass {
    pub daemon: Client,
    prefix: String,
    token: String,
}

impl Pass {
    pub async fn get(client: &Client) -> Result<Pass> {
        let blank = AccessTicket::new("history", AccessTicketSpec::default());
        let absent = "cannot reach the daemon; to read a stopped one's log, use --data-dir";
        let ticket = match Api::all(client.clone()).create(&DRY_RUN, &blank).await {
            Err(kube::Error::Api(status)) if status.code == 403 => bail!(kube::Error::Api(status)),
            asked => asked.context(UsageOrConnection(absent))?.spec,
        };
        let (token, address) = ticket
            .token
            .zip(ticket.daemon)
            .context(UsageOrConnection(absent))?;
        let (daemon, prefix) = match address {
            DaemonAddress {
                url: Some(url),
                ca: Some(ca),
                ..
            } => (connect::to_local_daemon(&url, &ca)?, String::new()),
            DaemonAddress { proxy_path, .. } => (
                client.clone(),
                proxy_path.context(UsageOrConnection(absent))?,
            ),
        };
        Ok(Pass {
            daemon,
            prefix,
            token,
        })
    }

    /// For one of the daemon's routes, to be sent with [`Pass::daemon`].
    pub fn request(&self, route: &str) -> Result<http::Request<Vec<u8>>> {
        let request = http::Request::get(format!("{}{route}", self.prefix));
        Ok((request.header(ticket::HEADER, &self.token)).body(Vec::new())?)
    }
}
