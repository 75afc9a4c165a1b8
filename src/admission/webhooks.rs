//! Tells the API server when to call admission, where, and whom to trust.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::ApiResource;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tranche_cluster::command::{AccessTicket, AccessTicketSpec, DaemonAddress};
use tranche_cluster::flagger::target;
use tranche_cluster::json::items;
use tranche_cluster::workloads::SHAPES;
use tranche_cluster::{Fleet, Kind, names};

use super::probe::until_it_passes;
use super::ticket::{PROBE_ANSWER, PROBE_NAME};
use super::{Hook, Place};
use crate::connect::DRY_RUN;
use crate::output::explain;
use crate::ticket::Signer;

/// On the configurations, the address and authority of a daemon that runs outside the cluster.
pub const LOCAL_DAEMON: &str = "tranche.dev/local-daemon";
const OTHER_USERS: &str = "request.userInfo.username != ";
const SLOWEST_LOOK: Duration = Duration::from_secs(2);

pub struct Webhooks {
    /// Of both configurations.
    pub name: String,
    pub place: Place,
    pub fleet: Fleet,
    /// The user that the daemons write as.
    pub controller: String,
    /// Those that it gives tickets for, the main one first.
    pub daemons: Vec<String>,
    pub local_address: Option<DaemonAddress>,
}

pub fn mutating() -> ApiResource {
    ApiResource::erase::<MutatingWebhookConfiguration>(&())
}

pub fn validating() -> ApiResource {
    ApiResource::erase::<ValidatingWebhookConfiguration>(&())
}

pub fn rule(resource: &ApiResource, operations: &[&str]) -> Value {
    json!({
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [resource.plural],
        "operations": operations,
    })
}

/// One that fails closed.
pub fn webhook(name: &str, client: Value, rules: Vec<Value>) -> Value {
    json!({
        "name": format!("{name}.tranche.dev"),
        "admissionReviewVersions": ["v1"],
        "clientConfig": client,
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "timeoutSeconds": 10,
        "rules": rules,
    })
}

/// Creates or replaces a configuration.
pub async fn apply(
    client: &Client,
    resource: &ApiResource,
    metadata: Value,
    webhooks: Vec<Value>,
) -> kube::Result<()> {
    let name = metadata["name"].as_str().unwrap_or_default();
    let configuration = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": metadata,
        "webhooks": webhooks,
    });
    let api = Api::<DynamicObject>::all_with(client.clone(), resource);
    let params = PatchParams::apply(names::FIELD_MANAGER).force();
    api.patch(name, &params, &Patch::Apply(configuration))
        .await
        .map(drop)
}

impl Webhooks {
    /// In a cluster the manifests bring both configurations, empty, so that admission needs no
    /// right to create any and removing the manifests removes them.
    pub async fn register(&self, client: &Client, ca_bundle: &str, signer: &Signer) -> Result<()> {
        let served = Hook::ALL.into_iter();
        let served = served.filter(|hook| hook.kind().is_none_or(|kind| self.fleet.has(kind)));
        let (checks, changes): (Vec<_>, Vec<_>) = served.partition(|hook| hook.only_validates());
        for (resource, hooks) in [(validating(), checks), (mutating(), changes)] {
            let webhooks = hooks
                .into_iter()
                .map(|hook| self.webhook(hook, ca_bundle, signer));
            let registered = match &self.local_address {
                Some(address) => {
                    let marks = json!({ LOCAL_DAEMON: json!(address).to_string() });
                    let metadata = json!({ "name": self.name, "annotations": marks });
                    apply(client, &resource, metadata, webhooks.collect()).await
                }
                None => self.fill_in(client, &resource, webhooks.collect()).await,
            };
            registered.with_context(|| format!("cannot write {} {}", resource.kind, self.name))?;
        }
        Ok(())
    }

    async fn fill_in(
        &self,
        client: &Client,
        resource: &ApiResource,
        webhooks: Vec<Value>,
    ) -> kube::Result<()> {
        let patch =
            json!({ "metadata": { "annotations": { LOCAL_DAEMON: null } }, "webhooks": webhooks });
        let api = Api::<DynamicObject>::all_with(client.clone(), resource);
        let params = PatchParams {
            field_manager: Some(names::FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        (api.patch(&self.name, &params, &Patch::Merge(patch)).await).map(drop)
    }

    fn webhook(&self, hook: Hook, ca_bundle: &str, signer: &Signer) -> Value {
        let mut path = format!("/admit/{}", hook.name());
        if hook == Hook::IssueTicket {
            path = format!("{path}/{}", signer.webhook_secret());
        }
        let mut webhook = webhook(
            hook.name(),
            self.place.client(&path, ca_bundle),
            rules(hook),
        );
        let conditions: Vec<_> = (self.conditions(hook).into_iter())
            .map(|(name, expression)| json!({ "name": name, "expression": expression }))
            .collect();
        // The API server would take an empty list for a change each time, and so wake us again.
        if !conditions.is_empty() {
            webhook["matchConditions"] = json!(conditions);
        }
        if !self.fleet.visible.is_empty() {
            let key = "kubernetes.io/metadata.name";
            let ours = json!({ "key": key, "operator": "In", "values": self.fleet.visible });
            webhook["namespaceSelector"] = json!({ "matchExpressions": [ours] });
        }
        if matches!(hook, Hook::HoldWorkload | Hook::ConfirmHold) {
            let managed = json!({ "key": names::WORKLOAD_TYPE_LABEL, "operator": "Exists" });
            webhook["objectSelector"] = json!({ "matchExpressions": [managed] });
        }
        match hook {
            // A later webhook may be the one that changes the template.
            Hook::HoldWorkload => webhook["reinvocationPolicy"] = json!("IfNeeded"),
            // The error of a failed call would show users its URL, and with it the secret.
            Hook::IssueTicket => webhook["failurePolicy"] = json!("Ignore"),
            _ => {}
        }
        webhook
    }

    /// In CEL. What they rule out goes on while admission is down.
    fn conditions(&self, hook: Hook) -> Vec<(&'static str, String)> {
        let mut others = format!("{OTHER_USERS}{}", json!(self.controller));
        // With --local, a person may share the daemon's user.
        if self.local_address.is_some() {
            let ours = names::FIELD_MANAGER;
            others += &format!(" || request.?options.?fieldManager.orValue('') != '{ours}'");
        }
        match hook {
            Hook::HoldWorkload => vec![
                ("not-the-daemon", others),
                ("more-than-scaling", more_than_scaling()),
            ],
            Hook::ConfirmHold => vec![
                ("not-the-daemon", others),
                ("perhaps-unseen", perhaps_unseen()),
            ],
            Hook::GuardBatchRelease => vec![("not-the-daemon", others)],
            Hook::StampRollout
            | Hook::ValidateRollout
            | Hook::StampCanary
            | Hook::ValidateCanary => {
                let edits = "request.operation != 'UPDATE' || object.?spec != oldObject.?spec";
                vec![("not-the-daemons-marks", format!("{others} || {edits}"))]
            }
            Hook::StampCommand => Vec::new(),
            Hook::IssueTicket | Hook::ValidateTicket => {
                Vec::from_iter(self.for_our_daemons().map(|ours| ("for-our-daemons", ours)))
            }
        }
    }

    /// An installation that has the whole cluster is the only one, and answers for any name.
    fn for_our_daemons(&self) -> Option<String> {
        let (label, usual) = (names::DAEMON_LABEL, names::USUAL_NAME);
        let named = format!("object.metadata.?labels[?'{label}'].orValue('{usual}')");
        (!self.fleet.visible.is_empty()).then(|| format!("{named} in {}", json!(self.daemons)))
    }

    /// Returns once a write really passes through both of this process's configurations.
    pub async fn await_in_force(&self, client: &Client) {
        let api = Api::all(client.clone());
        let mut probe = AccessTicket::new(PROBE_NAME, AccessTicketSpec::default());
        let label = self
            .daemons
            .first()
            .map(|name| (names::DAEMON_LABEL.into(), name.clone()));
        probe.labels_mut().extend(label);
        let create = async || match api.create(&DRY_RUN, &probe).await {
            Err(kube::Error::Api(status)) if status.message.contains(PROBE_ANSWER) => Ok(()),
            Err(kube::Error::Api(status)) => Err(status.message),
            Err(error) => Err(error.to_string()),
            Ok(_) => Err("it does not call both webhooks".to_owned()),
        };
        let complaint = "the API server does not reach admission yet";
        until_it_passes(complaint, Duration::MAX, create).await;
    }
}

/// The user that the daemons write as, by a configuration that admission has filled in.
pub fn exempt_user(configuration: &Value) -> Option<String> {
    let hooks = items(&configuration["webhooks"]).iter();
    let mut conditions = hooks.flat_map(|hook| items(&hook["matchConditions"]));
    conditions.find_map(|condition| {
        let rest = condition["expression"]
            .as_str()?
            .strip_prefix(OTHER_USERS)?;
        serde_json::Deserializer::from_str(rest)
            .into_iter()
            .next()?
            .ok()
    })
}

fn rules(hook: Hook) -> Vec<Value> {
    let operations: &[_] = match hook {
        Hook::HoldWorkload | Hook::ConfirmHold => {
            return (SHAPES.map(|shape| rule(&shape.kind().resource(), &["UPDATE"]))).into();
        }
        Hook::GuardBatchRelease => &["CREATE", "UPDATE", "DELETE"],
        Hook::StampCommand | Hook::IssueTicket | Hook::ValidateTicket => &["CREATE"],
        _ => &["CREATE", "UPDATE"],
    };
    let resource =
        (hook.kind()).map_or_else(|| ApiResource::erase::<AccessTicket>(&()), Kind::resource);
    vec![rule(&resource, operations)]
}

/// False for what the `scale` subresource could do too. A Canary's target is kept at zero, though.
fn more_than_scaling() -> String {
    let [_, _, taken_over] = target::STATE;
    format!(
        "object.spec.size() != oldObject.spec.size() \
         || object.spec.exists(field, field != 'replicas' \
         && (!(field in oldObject.spec) || object.spec[field] != oldObject.spec[field])) \
         || object.metadata.?labels != oldObject.metadata.?labels \
         || object.metadata.?annotations != oldObject.metadata.?annotations \
         || oldObject.metadata.?annotations[?'{taken_over}'].hasValue()"
    )
}

/// A new template, unless it shows that it came through the hold: that has just marked it, or it is
/// a Canary's target.
fn perhaps_unseen() -> String {
    let ([_, _, taken_over], held) = (target::STATE, names::IN_PROGRESS);
    format!(
        "object.spec.?template != oldObject.spec.?template \
         && !oldObject.metadata.?annotations[?'{taken_over}'].hasValue() \
         && (oldObject.metadata.?annotations[?'{held}'].hasValue() \
         || !object.metadata.?annotations[?'{held}'].hasValue())"
    )
}

/// For a daemon whose admission is apart. With empty configurations nothing would be gated, and
/// nobody would check who sends a command. Admission itself may be down.
pub async fn await_registered(client: &Client, name: &str) {
    for resource in [mutating(), validating()] {
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        let look = async || match api.get(name).await {
            Ok(found) if found.data["webhooks"].is_array() => Ok(()),
            Ok(_) => Err(format!("{} {name} is empty", resource.kind)),
            Err(error) => Err(explain(&error.into())),
        };
        until_it_passes("waiting for admission to register", SLOWEST_LOOK, look).await;
    }
}
