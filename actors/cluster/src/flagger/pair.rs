//! A Canary's two workloads, as the cache shows them.

use serde_json::{Value, json};

use super::Canary;
use crate::json::{self, entries};
use crate::role::{Reaction, Scene, ensure};
use crate::workloads::{Subject, shape_of};
use crate::{Kind, Object, generated};

const PRIMARY: &str = "-primary";

/// The name, or the label value, that the primary has where the target has this one.
pub fn primary_of(name: &str) -> String {
    format!("{name}{PRIMARY}")
}

pub struct Pair<'a> {
    pub scene: &'a Scene<'a>,
    pub canary: Canary,
    pub target: Option<Subject<'a>>,
    pub primary: Option<Subject<'a>>,
}

impl<'a> Pair<'a> {
    pub fn of(scene: &'a Scene<'a>) -> Pair<'a> {
        let primary = (shape_of(&scene.plan.workload).zip(Pair::find_primary(scene)))
            .map(|(shape, found)| Subject::new(scene.view, shape, found));
        Pair {
            canary: Canary::find(scene.view, scene.owner),
            target: Subject::find(scene),
            primary,
            scene,
        }
    }

    pub fn find_primary(scene: &Scene) -> Option<Object> {
        let workload = &scene.plan.workload;
        let (kind, name) = (shape_of(workload)?.kind(), primary_of(&workload.name));
        let found = scene.owner.find(scene.view, kind, &name);
        found.filter(|found| !found.is_deleting())
    }

    /// The label that tells the two apart, with the target's value. A primary keeps its own.
    pub fn label(&self) -> Result<(String, String), String> {
        let selector =
            |subject: &Subject| subject.object["spec"]["selector"]["matchLabels"].clone();
        let known = &self.scene.view.settings().selector_labels;
        let of_primary = self.primary.as_ref().and_then(|primary| {
            let selector = selector(primary);
            let (key, value) = entries(&selector).next()?;
            Some((
                key.clone(),
                value.as_str()?.strip_suffix(PRIMARY)?.to_owned(),
            ))
        });
        let of_target = || {
            let selector = selector(self.target.as_ref()?);
            known
                .iter()
                .find_map(|key| Some((key.clone(), selector[key].as_str()?.to_owned())))
        };
        let workload = &self.scene.plan.workload;
        of_primary.or_else(of_target).ok_or_else(|| {
            format!(
                "the selector of {} {} has none of the labels {}",
                workload.kind,
                workload.name,
                known.join(", ")
            )
        })
    }

    /// The beginning of an object that the Canary creates. With a second owner, it survives a
    /// foreground deletion of the Canary until the target serves again.
    pub fn new_object(&self, kind: Kind, name: &str, keeper: Option<&Subject>) -> Value {
        let owner = self.scene.owner;
        let second = keeper.map(|keeper| {
            let (resource, object) = (keeper.kind().resource(), &keeper.object);
            json!({"apiVersion": resource.api_version, "kind": resource.kind, "name": object.name(), "uid": object.uid()})
        });
        let owners: Vec<_> = [owner.reference()].into_iter().chain(second).collect();
        let mut object = owner.new_object(kind, name);
        json::set(&mut object, &["metadata", "ownerReferences"], owners);
        object
    }

    /// See [`generated::keep_owner`].
    pub fn keep_with_the_target(&self, kind: Kind, found: &Object) -> Reaction<()> {
        let wanted = self.new_object(kind, found.name(), self.target.as_ref());
        ensure(generated::keep_owner(kind, found, &wanted))
    }

    /// The object of this name, if the Canary created it.
    pub fn find(&self, kind: Kind, name: &str) -> Option<Object> {
        self.scene.owner.find(self.scene.view, kind, name)
    }
}
