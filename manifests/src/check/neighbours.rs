//! The files' objects as a cache, which is all that the daemon's rules know of a cluster.

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::json;
use tranche_cluster::json::items;
use tranche_cluster::{Cache, Kind, Question, Reply, View, apis, names};

use super::environments::Environments;
use super::manifest::Manifest;
use super::metrics;
use crate::Options;

pub(super) struct Neighbours<'a> {
    cache: Cache,
    objects: Vec<&'a Manifest>,
    environments: &'a Environments,
    /// The one that the cache was last arranged for.
    last: Option<&'a Manifest>,
}

impl<'a> Neighbours<'a> {
    pub(super) fn of(
        manifests: &'a [Manifest],
        environments: &'a Environments,
        options: &Options,
    ) -> Neighbours<'a> {
        Neighbours {
            cache: Cache::with(options.settings.clone()),
            objects: manifests.iter().filter(|one| counts(one)).collect(),
            environments,
            last: None,
        }
    }

    /// What is applied with it. Where several objects have one name, the one in the same file
    /// counts, or else one in the same directory.
    pub(super) fn around(&mut self, manifest: &'a Manifest) -> &Cache {
        let (environments, last) = (self.environments, self.last.replace(manifest));
        if !last.is_some_and(|last| environments.are_same(last, manifest)) {
            self.cache = Cache::with(self.cache.settings().clone());
            self.insert(|other| environments.accompanies(other, manifest));
        }
        let directory = |one: &Manifest| environments.directory(one);
        if last.map(directory) != Some(directory(manifest)) {
            self.insert(|other| directory(other) == directory(manifest));
        }
        if last.map(|last| last.source) != Some(manifest.source) {
            self.insert(|other| other.source == manifest.source);
        }
        self.cache.insert(manifest.kind, manifest.stored.clone());
        &self.cache
    }

    fn insert(&self, is_wanted: impl Fn(&'a Manifest) -> bool) {
        for manifest in self.objects.iter().filter(|one| is_wanted(one)) {
            self.cache.insert(manifest.kind, manifest.stored.clone());
        }
    }
}

/// An export of a cluster also holds what rollouts have made, which is in nobody's way.
fn counts(manifest: &Manifest) -> bool {
    let object = &manifest.stored;
    let is_a_rollout =
        |kind: &serde_json::Value| apis::KINDS.iter().any(|api| kind == api.names().2);
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    let is_made = object.annotation(names::CREATED_FOR).is_some()
        || owners.any(|owner| is_a_rollout(&owner["kind"]));
    let is_other_config = manifest.kind == Kind::ConfigMap && object.name() != names::SCRIPTS;
    !manifest.faults.has_errors() && !is_made && !is_other_config
}

/// Any version of a kind names the same objects.
pub(super) fn kind(api_version: &str, kind: &str) -> Kind {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let is_it = |known: &Kind| (known.names().0, known.names().2) == (group, kind);
    Kind::ALL.into_iter().find(is_it).unwrap_or_else(|| {
        let names = GroupVersionKind::gvk(group, "", kind);
        Kind::custom(&ApiResource::from_gvk_with_plural(&names, ""))
    })
}

/// Says that each kind that a rule has asked for is listed. False if none was asked for.
pub(super) fn answer(cache: &Cache, view: &View) -> bool {
    let mut has_answered = false;
    for question in view.new_questions() {
        if let Question::Kind {
            api_version,
            kind: name,
        } = &question
        {
            cache.reply(&question, Reply::Watched(kind(api_version, name)));
            has_answered = true;
        }
    }
    has_answered
}

/// A rule stops at the first object that is missing. These two give it nothing to object to, so
/// that it goes on to what the files do hold.
pub(super) fn stand_in(cache: &Cache, kind: Kind, namespace: &str, name: &str) {
    let spec = match kind {
        Kind::Service => json!({"selector": {}}),
        _ => json!({"provider": metrics::usable_provider(), "query": ""}),
    };
    if cache.get(kind, namespace, name).is_none() {
        let object = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
        cache.insert(kind, object.into());
    }
}
