//! Keeps the shared keys fresh, and the API server's configurations true to them.
//!
//! Every replica does all of it. Writes to the Secret carry its version, and the rest is repaired
//! whenever it changes.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::stream::{self, select_all};
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use tranche_cluster::{Backoff, names};

use super::conversion;
use super::keyring::{Keyring, Terms};
use super::webhooks::{self, Webhooks};
use crate::output::explain;
use crate::ticket::Signer;
use crate::tls::{Certificate, Shown};
use crate::watch::{changes, versions};

const LONGEST_ROUND: Duration = Duration::from_secs(30);
/// During an upgrade, old and new replicas may undo each other's configurations.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);
/// A sleep does not count the time for which a machine is suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub struct Custody {
    pub client: Client,
    pub secrets: Api<Secret>,
    pub secret: String,
    /// The Secret in which somebody else keeps a certificate.
    pub given_in: Option<String>,
    pub terms: Terms,
    pub webhooks: Webhooks,
    pub converts: bool,
    pub signer: Signer,
    pub shown: Arc<Shown>,
    pub report: watch::Sender<Report>,
}

#[derive(Clone, Default)]
pub struct Report {
    /// The API server has been told to trust this replica, at least once.
    pub is_ready: bool,
    /// The last round did all that it should.
    pub is_in_order: bool,
    /// Of a certificate of our own.
    pub expires: Option<Timestamp>,
}

impl Custody {
    pub async fn keep(mut self) {
        let (mut changes, mut backoff) = (pin!(self.changes()), Backoff::default());
        loop {
            let round = timeout(LONGEST_ROUND, self.round()).await;
            let round = round.unwrap_or_else(|_| Err(anyhow!("no answer in time")));
            self.report.send_modify(|report| {
                report.is_in_order = round.is_ok();
                report.is_ready |= round.is_ok();
            });
            let rest = match round {
                Ok(until) => {
                    backoff.reset();
                    let left = until.map(|at| at.duration_since(Timestamp::now()).try_into());
                    left.map_or(LONGEST_SLEEP, Result::unwrap_or_default)
                }
                Err(error) => {
                    warn!(
                        "cannot keep admission's keys and configurations: {}",
                        explain(&error)
                    );
                    backoff.next_delay()
                }
            };
            sleep(BETWEEN_ROUNDS).await;
            let rest = rest.saturating_sub(BETWEEN_ROUNDS).min(LONGEST_SLEEP);
            timeout(rest, changes.next()).await.ok();
        }
    }

    fn changes(&self) -> impl Stream<Item = Vec<()>> + use<> {
        let everywhere = |resource, name: &str| {
            let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
            changes(api, name).boxed_local()
        };
        let secrets = ([&self.secret].into_iter().chain(&self.given_in))
            .map(|name| changes(self.secrets.clone(), name).boxed_local());
        let configurations = [webhooks::mutating(), webhooks::validating()]
            .map(|resource| everywhere(resource, &self.webhooks.name));
        let crds = (conversion::crd_names()
            .into_iter()
            .filter(|_| self.converts))
        .map(|name| everywhere(conversion::crd_resource(), &name));
        let all = select_all(secrets.chain(configurations).chain(crds));
        all.chain(stream::pending()).ready_chunks(64)
    }

    /// Returns when the next one is due.
    async fn round(&mut self) -> Result<Option<Timestamp>> {
        let given = self.read_given().await;
        let (mut secret, mut ring) = self.read().await?;
        // Without the certificate that it is given, it goes on with what it has.
        if let Ok(given) = &given {
            self.terms.given = given.clone();
            while let Some(next) = ring.renewed(Timestamp::now(), &self.terms)? {
                info!("replacing admission's keys");
                (secret, ring) = self.store(secret, &next).await?;
            }
        }
        let now = Timestamp::now();
        if let Some(in_use) = ring.in_use(now, self.terms.delay) {
            self.shown.set(&in_use.certificate)?;
            ring.equip(&self.signer, Some(in_use))?;
            self.report
                .send_modify(|report| report.expires = in_use.expires);
            self.publish(&ring.ca_bundle()).await?;
            self.report.send_modify(|report| report.is_ready = true);
        }
        let trusted = ring.trusted(Timestamp::now());
        if trusted != ring {
            (_, ring) = self.store(secret, &trusted).await?;
        }
        given.map(|_| ring.next_change(now, &self.terms))
    }

    async fn publish(&self, ca_bundle: &str) -> Result<()> {
        (self
            .webhooks
            .register(&self.client, ca_bundle, &self.signer))
        .await?;
        match self.converts {
            true => conversion::register(&self.client, &self.webhooks.place, ca_bundle).await,
            false => Ok(()),
        }
    }

    async fn read(&self) -> Result<(Secret, Keyring)> {
        let read = async {
            let secret = self.secrets.get(&self.secret).await?;
            Keyring::of(&secret).map(|ring| (secret, ring))
        };
        (read.await).with_context(|| format!("cannot read the Secret {}", self.secret))
    }

    /// Returns what is stored then, which may be another replica's.
    async fn store(&self, mut secret: Secret, ring: &Keyring) -> Result<(Secret, Keyring)> {
        ring.store_in(&mut secret)?;
        let params = PostParams {
            field_manager: Some(names::FIELD_MANAGER.into()),
            dry_run: false,
        };
        match self.secrets.replace(&self.secret, &params, &secret).await {
            Ok(stored) => Ok((stored, ring.clone())),
            Err(kube::Error::Api(status)) if status.code == 409 => self.read().await,
            Err(error) => Err(error).context(format!("cannot write the Secret {}", self.secret)),
        }
    }

    async fn read_given(&self) -> Result<Option<Certificate>> {
        let Some(name) = &self.given_in else {
            return Ok(None);
        };
        let read = async {
            let data = self.secrets.get(name).await?.data.unwrap_or_default();
            let part = |key: &str| {
                let bytes = data.get(key).with_context(|| format!("it has no {key}"))?;
                anyhow::Ok(String::from_utf8_lossy(&bytes.0).into_owned())
            };
            let given = Certificate {
                authority: part("ca.crt")?,
                chain: part("tls.crt")?,
                key: part("tls.key")?,
            };
            given.load().map(|_| Some(given))
        };
        (read.await).with_context(|| format!("cannot use the certificate in the Secret {name}"))
    }
}

/// For a daemon, which only checks tickets. Runs for ever.
pub async fn follow_keys(secrets: Api<Secret>, name: String, signer: Signer) {
    let mut versions = pin!(versions(secrets, &name));
    while let Some(version) = versions.next().await {
        // With the Secret gone, admission goes on with the keys that it has.
        let ring = version.as_ref().map(Keyring::of);
        if let Some(Err(error)) = ring.map(|ring| ring?.equip(&signer, None)) {
            warn!("cannot use the Secret {name}: {}", explain(&error));
        }
    }
}
