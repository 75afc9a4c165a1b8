//! Elects a leader by a Lease, and keeps the fence open for as long as nobody else can lead.
//!
//! Only lengths of time are compared, each on its own machine, so clocks need not agree.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};
use tranche_cluster::{Backoff, Gatekeeper, Term, names};
use uuid::Uuid;

use super::{RunArgs, split};
use crate::admission::LEADER_POD;
use crate::output::explain;
use crate::watch;

/// The Lease, and what this replica writes on it.
pub struct Seat {
    namespace: String,
    name: String,
    instance: String,
    identity: String,
    annotations: [(&'static str, Option<String>); 2],
    duration: Duration,
}

impl Seat {
    /// None without `--leader-elect`.
    pub fn of(args: &RunArgs, namespace: &str) -> Option<Seat> {
        let (flags, host) = (
            &args.election,
            std::env::var("HOSTNAME").unwrap_or_default(),
        );
        let fresh = || format!("{host}_{}", Uuid::now_v7());
        flags.leader_elect.then(|| Seat {
            namespace: namespace.to_owned(),
            name: args.name().to_owned(),
            instance: args.installation.instance.clone(),
            identity: flags.identity.clone().unwrap_or_else(fresh),
            annotations: [
                (LEADER_POD, flags.pod.clone()),
                (split::ANNOTATION, flags.split.clone()),
            ],
            duration: flags.lease_duration,
        })
    }
}

pub struct Candidate {
    api: Api<Lease>,
    seat: Seat,
    gatekeeper: Gatekeeper,
    /// As this process last wrote it.
    held: Option<Lease>,
}

impl Candidate {
    pub fn new(client: Client, seat: Seat, gatekeeper: Gatekeeper) -> Candidate {
        Candidate {
            api: Api::namespaced(client, &seat.namespace),
            seat,
            gatekeeper,
            held: None,
        }
    }

    /// Stands by, leads, and returns once another has led.
    pub async fn run(&mut self) -> anyhow::Error {
        self.win().await;
        info!(identity = self.seat.identity, "leading");
        loop {
            sleep(self.seat.duration / 5).await;
            if let Err(deposed) = self.renew().await {
                self.gatekeeper.close();
                self.held = None;
                return deposed;
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn resign(mut self) {
        self.gatekeeper.close();
        // A renewal that was cut off may have landed.
        while let Some(held) = self.held.take() {
            let mut free = held.clone();
            free.spec.get_or_insert_default().holder_identity = None;
            match self.write(&free).await {
                Ok(Some(_)) => {}
                Ok(None) => {
                    let found = self.read().await.ok().flatten();
                    self.held = found.filter(|found| is_same_tenure(found, &held));
                }
                Err(error) => warn!("cannot give up the Lease: {}", explain(&error)),
            }
        }
    }

    async fn win(&mut self) {
        let mut changes = pin!(watch::changes(self.api.clone(), &self.seat.name));
        let (mut last, mut since) = (None, Instant::now());
        let (mut backoff, mut leader) = (Backoff::default(), None);
        loop {
            let attempt = async {
                let found = self.read().await?;
                let version = found.as_ref().and_then(Lease::resource_version);
                if std::mem::replace(&mut last, version.clone()) != version {
                    since = Instant::now();
                }
                // A Lease that was deleted may still have a holder.
                if let Some(found) = &found {
                    let now = self.rival_in(found);
                    if let Some((name, _)) = now.as_ref().filter(|_| now != leader) {
                        info!(leader = name, "standing by");
                    }
                    leader = now;
                }
                let free_at = since + leader.as_ref().map_or(Duration::ZERO, |(_, term)| *term);
                if Instant::now() < free_at {
                    timeout_at(free_at, changes.next()).await.ok();
                    return Ok(false);
                }
                self.hold(self.claim(found.unwrap_or_default())).await
            };
            match attempt.await {
                Ok(true) => return,
                Ok(false) => backoff.reset(),
                Err(error) => {
                    warn!("cannot stand for election: {}", explain(&error));
                    sleep(backoff.next_delay()).await;
                    // The leader may have been as cut off, and gets its time to renew.
                    since = Instant::now();
                }
            }
        }
    }

    /// Who else holds it, and for how long after each renewal.
    fn rival_in(&self, lease: &Lease) -> Option<(String, Duration)> {
        let spec = lease.spec.as_ref()?;
        let holder = spec.holder_identity.clone();
        let holder = holder.filter(|name| !name.is_empty() && *name != self.seat.identity)?;
        let seconds = spec.lease_duration_seconds.and_then(|n| n.try_into().ok());
        Some((
            holder,
            seconds.map_or(self.seat.duration, Duration::from_secs),
        ))
    }

    fn claim(&self, mut lease: Lease) -> Lease {
        let before = lease.spec.as_ref().and_then(|spec| spec.lease_transitions);
        lease.metadata.name = Some(self.seat.name.clone());
        let instance = self.seat.instance.clone();
        lease
            .labels_mut()
            .insert(names::PART_OF_LABEL.into(), instance);
        for (key, value) in self.seat.annotations.clone() {
            match value {
                Some(value) => lease.annotations_mut().insert(key.into(), value),
                None => lease.annotations_mut().remove(key),
            };
        }
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.seat.identity.clone()),
            lease_duration_seconds: self.seat.duration.as_secs().try_into().ok(),
            acquire_time: Some(MicroTime(Timestamp::now())),
            lease_transitions: Some(before.map_or(0, |count| count.saturating_add(1))),
            ..LeaseSpec::default()
        });
        lease
    }

    /// Tries for as long as it takes. Meanwhile the fence closes by itself.
    async fn renew(&mut self) -> Result<()> {
        let mut backoff = Backoff::default();
        while let Some(held) = self.held.clone() {
            let found = match self.hold(held.clone()).await {
                Ok(true) => break,
                Ok(false) => self.read().await,
                Err(error) => Err(error),
            };
            match found {
                Ok(Some(found)) if is_same_tenure(&found, &held) => self.held = Some(found),
                Ok(None) if self.gatekeeper.is_open() => {
                    self.held = Some(self.claim(Lease::default()));
                }
                Ok(_) => bail!("the Lease {} has passed to another replica", self.seat.name),
                Err(error) => warn!("cannot renew the Lease: {}", explain(&error)),
            }
            sleep(backoff.next_delay().min(self.seat.duration / 10)).await;
        }
        Ok(())
    }

    /// False if the Lease is no longer as it was read.
    async fn hold(&mut self, mut lease: Lease) -> Result<bool> {
        // From before the call, and short of what the others wait.
        let term = Term::from_now(self.seat.duration * 4 / 5);
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        let Some(written) = self.write(&lease).await? else {
            return Ok(false);
        };
        self.held = Some(written);
        self.gatekeeper.open_for(term);
        Ok(true)
    }

    async fn write(&self, lease: &Lease) -> Result<Option<Lease>> {
        let (params, is_new) = (PostParams::default(), lease.resource_version().is_none());
        let call = async {
            let written = match is_new {
                true => self.api.create(&params, lease).await,
                false => self.api.replace(&self.seat.name, &params, lease).await,
            };
            match written {
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
                Err(kube::Error::Api(status)) if status.code == 404 && !is_new => Ok(None),
                written => written.map(Some),
            }
        };
        self.in_time(call).await
    }

    async fn read(&self) -> Result<Option<Lease>> {
        self.in_time(self.api.get_opt(&self.seat.name)).await
    }

    async fn in_time<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let answer = timeout(self.seat.duration * 3 / 10, call).await;
        Ok(answer.map_err(|_| anyhow!("no answer in time"))??)
    }
}

fn is_same_tenure(one: &Lease, other: &Lease) -> bool {
    let tenure = |lease: &Lease| {
        let spec = lease.spec.clone().unwrap_or_default();
        (spec.holder_identity, spec.lease_transitions)
    };
    tenure(one) == tenure(other)
}
