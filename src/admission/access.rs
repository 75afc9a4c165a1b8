//! Asks Kubernetes' own authorizer what a user may do to an object.

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use tranche_cluster::Kind;

/// An empty namespace or name stands for all. The inner error is the refusal, in words for the user.
pub async fn check(
    client: &Client,
    user: &UserInfo,
    verb: &str,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> kube::Result<Result<(), String>> {
    let resource = kind.resource();
    let place = match (namespace, name) {
        ("", _) => "in all namespaces".to_owned(),
        (_, "") => format!("in namespace {namespace}"),
        _ => format!("{name} in namespace {namespace}"),
    };
    let refusal = format!(
        "user {} may not {verb} {}.{} {place}",
        user.username.as_deref().unwrap_or_default(),
        resource.plural,
        resource.group,
    );
    let attributes = ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(resource.group),
        resource: Some(resource.plural),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        ..ResourceAttributes::default()
    };
    ask(client, user, attributes, refusal).await
}

/// No such kind is served; it only names the right. A verb of its own keeps it out of roles that may
/// read everything.
pub async fn check_backup(client: &Client, user: &UserInfo) -> kube::Result<Result<(), String>> {
    let refusal = format!(
        "user {} may not backup logs.tranche.dev; bind the ClusterRole tranche-backup to them",
        user.username.as_deref().unwrap_or_default(),
    );
    let attributes = ResourceAttributes {
        verb: Some("backup".into()),
        group: Some("tranche.dev".into()),
        resource: Some("logs".into()),
        ..ResourceAttributes::default()
    };
    ask(client, user, attributes, refusal).await
}

async fn ask(
    client: &Client,
    user: &UserInfo,
    attributes: ResourceAttributes,
    refusal: String,
) -> kube::Result<Result<(), String>> {
    let review = SubjectAccessReview {
        spec: SubjectAccessReviewSpec {
            user: user.username.clone(),
            uid: user.uid.clone(),
            groups: user.groups.clone(),
            extra: user.extra.clone(),
            resource_attributes: Some(attributes),
            non_resource_attributes: None,
        },
        ..SubjectAccessReview::default()
    };
    let api = Api::all(client.clone());
    let answer = api.create(&PostParams::default(), &review).await?;
    let allowed = answer.status.is_some_and(|status| status.allowed);
    Ok(if allowed { Ok(()) } else { Err(refusal) })
}
