//! Admission inside the daemon. Its keys are made at each start and never leave memory.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use kube::Client;
use tranche_cluster::command::DaemonAddress;
use tranche_cluster::{Cache, Fleet};

use super::{RunArgs, local, other_controllers};
use crate::admission::{Admission, Daemons, Place, Sight, Webhooks, by_proxy, conversion};
use crate::ticket::Signer;
use crate::tls::{self, Certificate};

pub struct OwnAdmission {
    pub admission: Arc<Admission>,
    webhooks: Webhooks,
    ca_bundle: String,
    converts: bool,
    takes_over: bool,
}

impl OwnAdmission {
    pub fn new(
        client: &Client,
        args: &RunArgs,
        (place, certificate): (&Place, &Certificate),
        controller: String,
        fleet: Fleet,
    ) -> Result<OwnAdmission> {
        let address = match place {
            Place::Local(_) => DaemonAddress {
                url: Some(place.to_string()),
                ca: Some(certificate.authority_as_der()?),
                proxy_path: None,
            },
            Place::Service { namespace, name } => by_proxy(namespace, name, None),
        };
        Ok(OwnAdmission {
            webhooks: Webhooks {
                name: args.installation.instance.clone(),
                place: place.clone(),
                fleet,
                controller: controller.clone(),
                daemons: vec![args.name().to_owned()],
                local_address: args.local.then(|| address.clone()),
            },
            admission: Arc::new(Admission {
                client: client.clone(),
                sight: Sight::Cache(OnceLock::new()),
                signer: Signer::generate()?,
                daemons: Daemons::Here(address),
                controller,
                partition_limit: args.rules.partition_percent_limit,
            }),
            ca_bundle: tls::bundle([certificate]),
            converts: args.installation.converts(),
            takes_over: args.take_over,
        })
    }

    fn is_local(&self) -> bool {
        self.webhooks.local_address.is_some()
    }

    /// Changes nothing that lasts. It must not be cut off, or the probe would stay.
    pub async fn check_the_cluster(&self) -> Result<()> {
        if !self.is_local() {
            return Ok(());
        }
        let (client, webhooks) = (&self.admission.client, &self.webhooks);
        other_controllers::refuse_if_installed(client, webhooks, self.takes_over).await?;
        local::prove_reachable(client, &webhooks.place, &self.ca_bundle).await
    }

    /// Before the watches: it would end them, and objects stored as v1alpha1 need it to be listed.
    pub async fn prepare_the_crds(&self) -> Result<()> {
        let (client, Webhooks { place, fleet, .. }) = (&self.admission.client, &self.webhooks);
        if self.converts {
            conversion::register(client, place, &self.ca_bundle).await?;
        }
        if self.is_local() {
            local::apply_crds(client, fleet, conversion::settings(place, &self.ca_bundle)).await?;
            local::let_users_ask_for_tickets(client).await;
        }
        Ok(())
    }

    /// With a cache that is filled. Returns once writes really pass through it.
    pub async fn open(&self, cache: &Cache) -> Result<()> {
        let Admission {
            client,
            sight,
            signer,
            ..
        } = &*self.admission;
        if let Sight::Cache(empty) = sight {
            empty.get_or_init(|| cache.clone());
        }
        self.webhooks
            .register(client, &self.ca_bundle, signer)
            .await?;
        self.webhooks.await_in_force(client).await;
        if self.converts {
            let namespace = match &self.webhooks.place {
                Place::Local(_) => "default",
                Place::Service { namespace, .. } => namespace,
            };
            let visible = self.webhooks.fleet.visible.first();
            conversion::await_in_force(client, visible.map_or(namespace, String::as_str)).await;
        }
        Ok(())
    }
}
