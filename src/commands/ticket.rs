//! Asks admission for a ticket to the daemon that has a history.

use anyhow::{Context, Result, anyhow, bail};
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use tranche_cluster::command::{AccessTicket, AccessTicketSpec};
use tranche_cluster::{Kind, apis, names};

use crate::cli::Global;
use crate::connect::{self, DRY_RUN};
use crate::exit::UsageOrConnection;
use crate::trail::Scope;

pub const ABSENT: UsageOrConnection = UsageOrConnection(
    "cannot reach the daemon; to read a stopped one's log, use --data-dir or --store",
);
const UNCLEAR: UsageOrConnection = UsageOrConnection("choose a daemon with --daemon");

/// The way to a cluster's daemons.
#[derive(Clone)]
pub struct Daemons {
    pub client: Client,
    /// By `--daemon`.
    chosen: Option<String>,
}

impl Daemons {
    /// Unless one is chosen, the one for an object is the one that its status names.
    pub fn of(client: Client, global: &Global) -> Daemons {
        let chosen = global.daemon.clone();
        Daemons { client, chosen }
    }

    pub async fn connect(global: &Global) -> Result<Daemons> {
        Ok(Daemons::of(connect::client(global).await?, global))
    }

    pub async fn ticket(&self, scope: &Scope) -> Result<AccessTicketSpec> {
        let first = self.ask(self.chosen.as_deref()).await;
        let known = first.as_ref().map(|ticket| ticket.daemons.clone()).ok();
        if let Some(chosen) = &self.chosen {
            return match known.filter(|all| !all.is_empty() && !all.contains(chosen)) {
                Some(all) => Err(anyhow!("there are only {}", all.join(", ")).context(UNCLEAR)),
                None => first,
            };
        }
        let split = known.as_ref().filter(|all| all.len() > 1);
        let named = match scope {
            _ if known.as_ref().is_some_and(Vec::is_empty) => None,
            Scope::Object {
                kind,
                namespace,
                name,
            } => self.driver_of(*kind, namespace, name).await,
            Scope::Namespace(namespace) if split.is_none() => self.driver_in(namespace).await,
            _ => None,
        };
        match (named, split) {
            (Some(name), _) => self.ask(Some(&name)).await,
            (None, Some(all)) => {
                Err(anyhow!("the fleet is split between {}", all.join(", ")).context(UNCLEAR))
            }
            (None, None) => first,
        }
    }

    async fn ask(&self, daemon: Option<&str>) -> Result<AccessTicketSpec> {
        let mut blank = AccessTicket::new("history", AccessTicketSpec::default());
        let label = daemon.map(|name| (names::DAEMON_LABEL.to_owned(), name.to_owned()));
        blank.labels_mut().extend(label);
        let ticket = match Api::all(self.client.clone()).create(&DRY_RUN, &blank).await {
            Err(kube::Error::Api(status)) if status.code == 403 => bail!(kube::Error::Api(status)),
            asked => asked.context(ABSENT)?.spec,
        };
        match ticket.token {
            Some(_) => Ok(ticket),
            None => {
                let name = daemon.unwrap_or(names::USUAL_NAME);
                Err(anyhow!(
                    "no admission answers for a daemon named {name}; --daemon names another"
                )
                .context(ABSENT))
            }
        }
    }

    /// A name is looked up as both kinds, and only one of them need exist.
    async fn driver_of(&self, kind: Kind, namespace: &str, name: &str) -> Option<String> {
        let other = apis::KINDS.into_iter().filter(|other| *other != kind);
        for kind in apis::KINDS
            .into_iter()
            .filter(|same| *same == kind)
            .chain(other)
        {
            if let Ok(found) = self.api(kind, namespace).get(name).await {
                return Some(driver(&found));
            }
        }
        None
    }

    async fn driver_in(&self, namespace: &str) -> Option<String> {
        for kind in apis::KINDS {
            let listed = self
                .api(kind, namespace)
                .list(&ListParams::default().limit(1))
                .await;
            if let Some(found) = listed.iter().flatten().next() {
                return Some(driver(found));
            }
        }
        None
    }

    fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &kind.resource())
    }
}

fn driver(rollout: &DynamicObject) -> String {
    let named = rollout.data["status"]["tranche"]["daemon"].as_str();
    named.unwrap_or(names::USUAL_NAME).to_owned()
}
