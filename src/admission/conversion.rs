//! Has the API server convert `Rollout` and `BatchRelease` through admission.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::ApiResource;
use kube::{Api, Client};
use serde_json::{Value, json};
use tranche_cluster::kruise::alpha::Version;
use tranche_cluster::{CONVERSION_PATH, Kind, names};

use super::Place;
use super::probe::until_it_passes;

const KINDS: [Kind; 2] = [Kind::Rollout, Kind::BatchRelease];
/// The daemon's role lets it create a Rollout of this name, for the dry run.
const PROBE_NAME: &str = "tranche-conversion-probe";

pub fn crd_resource() -> ApiResource {
    ApiResource::erase::<CustomResourceDefinition>(&())
}

pub fn crd_names() -> [String; 2] {
    (KINDS.map(Kind::resource)).map(|resource| format!("{}.{}", resource.plural, resource.group))
}

/// Points the CRDs at admission and its authority. A change ends all watches on their kinds.
pub async fn register(client: &Client, place: &Place, ca_bundle: &str) -> Result<()> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let params = PatchParams {
        field_manager: Some(names::FIELD_MANAGER.into()),
        ..PatchParams::default()
    };
    let patch = Patch::Merge(json!({ "spec": { "conversion": settings(place, ca_bundle) } }));
    for name in crd_names() {
        match api.patch_metadata(&name, &params, &patch).await {
            // With --local it is yet to be created, and gets these settings then.
            Err(kube::Error::Api(status))
                if status.code == 404 && matches!(place, Place::Local(_)) => {}
            patched => drop(patched.with_context(|| format!("cannot patch the CRD {name}"))?),
        }
    }
    Ok(())
}

/// A CRD's `spec.conversion`. The null removes the other kind of address, which may not stay.
pub fn settings(place: &Place, ca_bundle: &str) -> Value {
    let client = place.client(CONVERSION_PATH, ca_bundle);
    json!({
        "strategy": "Webhook",
        "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": {
                "url": client["url"],
                "service": client["service"],
                "caBundle": client["caBundle"],
            },
        },
    })
}

/// Returns once the API server has really converted an object of each kind.
pub async fn await_in_force(client: &Client, namespace: &str) {
    for kind in KINDS {
        let complaint = format!("the API server does not reach conversion of a {kind} yet");
        let convert = async || (probe(client, namespace, kind).await).map_err(|e| e.to_string());
        until_it_passes(&complaint, Duration::MAX, convert).await;
    }
}

/// A dry run in v1alpha1. It is an apply, because RBAC cannot limit a plain create to one name.
async fn probe(client: &Client, namespace: &str, kind: Kind) -> kube::Result<()> {
    let resource = Version::Alpha.resource(kind);
    let spec = if kind == Kind::Rollout {
        json!({ "objectRef": {}, "strategy": {} })
    } else {
        json!({ "targetReference": {}, "releasePlan": { "enableExtraWorkloadForCanary": false } })
    };
    let object = DynamicObject::new(PROBE_NAME, &resource).data(json!({ "spec": spec }));
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let params = PatchParams::apply(names::FIELD_MANAGER).dry_run();
    match api.patch(PROBE_NAME, &params, &Patch::Apply(object)).await {
        // Our admission is given v1beta1, so whatever refuses the object after it saw it converted.
        Err(kube::Error::Api(status)) if status.message.contains(" denied ") => Ok(()),
        answer => answer.map(drop),
    }
}
