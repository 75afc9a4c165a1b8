//! The way to the running daemon, with a ticket that says who is asking.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tranche_cluster::command::DaemonAddress;

use super::objects::status_code;
use super::ticket::{ABSENT, Daemons};
use crate::exit::UsageOrConnection;
use crate::trail::Scope;
use crate::{connect, ticket};

/// Thrice as long as the daemon stays silent.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(45);

/// Good for a minute, and until another process has the log.
pub struct Pass {
    pub daemon: Client,
    prefix: String,
    token: String,
}

impl Pass {
    pub async fn get(daemons: &Daemons, scope: &Scope) -> Result<Pass> {
        let ticket = daemons.ticket(scope).await?;
        let (token, address) = ticket.token.zip(ticket.daemon).context(ABSENT)?;
        let (daemon, prefix) = match address {
            DaemonAddress {
                url: Some(url),
                ca: Some(ca),
                ..
            } => (connect::to_local_daemon(&url, &ca)?, String::new()),
            DaemonAddress { proxy_path, .. } => {
                (daemons.client.clone(), proxy_path.context(ABSENT)?)
            }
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

/// Admission gives tickets while the daemon is down. It is the API server's proxy that then fails.
pub fn or_absent(error: kube::Error) -> anyhow::Error {
    match &error {
        kube::Error::Api(status) if status.code == 503 => anyhow::Error::new(error).context(ABSENT),
        _ => error.into(),
    }
}

/// Calls one daemon with one pass, for as long as that works.
pub struct Caller {
    daemons: Daemons,
    pass: Mutex<Option<Rc<Pass>>>,
}

impl Caller {
    pub fn new(daemons: Daemons) -> Caller {
        let pass = Mutex::default();
        Caller { daemons, pass }
    }

    pub async fn get<T: DeserializeOwned>(&self, scope: &Scope, route: &str) -> Result<T> {
        let ask = async |pass: Rc<Pass>| {
            let answer = timeout(LONGEST_SILENCE, pass.daemon.request(pass.request(route)?)).await;
            (answer.context(UsageOrConnection("the daemon does not answer"))?).map_err(or_absent)
        };
        match ask(self.pass(scope).await?).await {
            // The ticket has expired, or leads to a process that has gone or stands by.
            Err(error) if status_code(&error).is_none_or(|code| code == 401 || code == 503) => {
                self.pass.lock().await.take();
                ask(self.pass(scope).await?).await
            }
            answer => answer,
        }
    }

    async fn pass(&self, scope: &Scope) -> Result<Rc<Pass>> {
        let mut kept = self.pass.lock().await;
        let pass = match kept.take() {
            Some(pass) => pass,
            None => Pass::get(&self.daemons, scope).await?.into(),
        };
        Ok(kept.insert(pass).clone())
    }
}
