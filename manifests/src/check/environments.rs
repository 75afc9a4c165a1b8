//! Which files are applied together. A rollout that has copies in several directories shows that
//! these are environments, such as `prod/` and `staging/`, which no cluster holds at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{self, Component, Path, PathBuf};

use tranche_cluster::apis;

use super::manifest::Manifest;
use crate::Source;

/// For each choice of environments, the ones that a directory is in. One that it is in all of is
/// left out.
type Membership = BTreeMap<usize, BTreeSet<usize>>;

pub(super) struct Environments {
    /// Both by source.
    directories: Vec<PathBuf>,
    memberships: Vec<Membership>,
}

impl Environments {
    pub(super) fn of(sources: &[Source], manifests: &[Manifest]) -> Environments {
        let mut found = Environments {
            directories: sources.iter().map(directory_of).collect(),
            memberships: Vec::new(),
        };
        let mut copies = HashMap::<_, BTreeSet<_>>::new();
        for rollout in manifests.iter().filter(|one| is_a_rollout(one)) {
            let directories = copies.entry(&rollout.name).or_default();
            directories.extend(found.directory(rollout));
        }
        let choices: BTreeSet<_> = copies.into_values().filter(|all| all.len() > 1).collect();
        let memberships = (found.directories.iter()).map(|one| membership(one, &choices));
        found.memberships = memberships.collect();
        found
    }

    pub(super) fn directory(&self, manifest: &Manifest) -> Option<&Path> {
        self.directories.get(manifest.source).map(PathBuf::as_path)
    }

    /// Whether `other` is applied wherever `manifest` is.
    pub(super) fn accompanies(&self, other: &Manifest, manifest: &Manifest) -> bool {
        let [others, own] = [other, manifest].map(|one| self.memberships.get(one.source));
        others.into_iter().flatten().all(|(choice, others)| {
            let own = own.and_then(|own| own.get(choice));
            own.is_some_and(|own| own.is_subset(others))
        })
    }

    pub(super) fn are_same(&self, one: &Manifest, other: &Manifest) -> bool {
        self.memberships.get(one.source) == self.memberships.get(other.source)
    }
}

/// The same however it was spelt: `prod`, `./prod` or `staging/../prod`.
fn directory_of(source: &Source) -> PathBuf {
    let file = path::absolute(&source.name).unwrap_or_else(|_| PathBuf::from(&source.name));
    let mut directory = PathBuf::new();
    for part in file.parent().into_iter().flat_map(Path::components) {
        if part == Component::ParentDir {
            directory.pop();
        } else {
            directory.push(part);
        }
    }
    directory
}

/// A copy with a mistake in it counts too, or that mistake would cause others.
fn is_a_rollout(manifest: &Manifest) -> bool {
    let name = &manifest.name;
    let has_kind = apis::KINDS.iter().any(|api| api.names().2 == name.kind);
    manifest.is_checked && has_kind && !name.name.is_empty()
}

/// A directory goes with the copies that are nearest to it in the tree.
fn membership(directory: &Path, choices: &BTreeSet<BTreeSet<&Path>>) -> Membership {
    let nearness = |copy: &&Path| {
        let pairs = copy.components().zip(directory.components());
        let shared = pairs.take_while(|(its, own)| its == own).count();
        (shared, *copy == directory)
    };
    let memberships = choices.iter().enumerate().filter_map(|(choice, copies)| {
        let all: Vec<_> = copies.iter().map(nearness).collect();
        let best = all.iter().max();
        let nearest: BTreeSet<_> = (0..all.len()).filter(|at| all.get(*at) == best).collect();
        (nearest.len() < all.len()).then_some((choice, nearest))
    });
    memberships.collect()
}
