//! The way to the running daemon, with a ticket that says who is asking.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tranche_cluster::command::{AccessTicket, AccessTicketSpec, DaemonAddress};

use super::status_code;
use crate::connect::{DRY_RUN, UsageOrConnection};
use crate::{connect, ticket};

/// Thrice as long as the daemon stays silent.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(45);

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

/// Calls the daemon with one pass for as long as that works.
pub struct Caller {
    client: Client,
    pass: Mutex<Option<Rc<Pass>>>,
}

impl Caller {
    pub fn new(client: Client) -> Caller {
        let pass = Mutex::default();
        Caller { client, pass }
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        let ask = async |pass: Rc<Pass>| {
            let answer = timeout(LONGEST_SILENCE, pass.daemon.request(pass.request(route)?)).await;
            Ok(answer.context(UsageOrConnection("the daemon does not answer"))??)
        };
        match ask(self.pass().await?).await {
            // A daemon that has restarted knows neither the ticket nor the certificate in it.
            Err(error) if status_code(&error).is_none_or(|code| code == 401) => {
                self.pass.lock().await.take();
                ask(self.pass().await?).await
            }
            answer => answer,
        }
    }

    async fn pass(&self) -> Result<Rc<Pass>> {
        let mut kept = self.pass.lock().await;
        let pass = match kept.take() {
            Some(pass) => pass,
            None => Pass::get(&self.client).await?.into(),
        };
        Ok(kept.insert(pass).clone())
    }
}
