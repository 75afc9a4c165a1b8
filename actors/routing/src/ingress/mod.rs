//! A second Ingress beside the user's, whose annotations select its requests.

mod classes;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tranche_cluster::json::{self, items};
use tranche_cluster::role::{Reaction, Unfinished};
use tranche_cluster::{Kind, Object, Write, names};
use tranche_domain::{Traffic, Weight};

use self::classes::{Annotations, Class};
use crate::lua::{self, Script};
use crate::provider::{Obstacle, Provider, Share, missing, or_withdraw, unusable};
use crate::{Site, backends, twin};

const ANNOTATIONS: [&str; 2] = ["metadata", "annotations"];

pub(crate) struct Ingress<'a> {
    pub(crate) name: &'a str,
    pub(crate) class: &'a str,
}

enum Steering {
    BuiltIn(Class),
    Script(Script),
}

/// Our note on the canary Ingress.
#[derive(Default, Serialize, Deserialize)]
struct Steered {
    /// Identifies the labels and annotations that we gave it.
    metadata: String,
    #[serde(flatten)]
    share: Share,
}

pub(crate) fn canary_of(ingress: &str) -> String {
    format!("{ingress}-canary")
}

impl Ingress<'_> {
    fn canary_name(&self) -> String {
        canary_of(self.name)
    }

    fn canary(&self, site: &Site) -> Option<Object> {
        site.owner
            .find(site.view, Kind::Ingress, &self.canary_name())
    }

    fn class_name(&self) -> &str {
        if self.class.is_empty() {
            "nginx"
        } else {
            self.class
        }
    }

    /// As under Kruise, a script beats the built-in class of its name.
    fn steering(&self, site: &Site) -> Result<Steering, Obstacle> {
        let script = Script::find(site, &format!("ingress.{}", self.class_name()));
        match (script, Class::named(self.class_name())) {
            (Ok(script), _) => Ok(Steering::Script(script)),
            (Err(_), Some(class)) => Ok(Steering::BuiltIn(class)),
            (Err(absent), None) => Err(absent),
        }
    }

    /// The user's Ingress, if it can have a canary.
    fn original(&self, site: &Site) -> Result<Object, Obstacle> {
        let (name, canary_name) = (self.name, self.canary_name());
        let Some(original) = site.get(Kind::Ingress, name) else {
            return missing(format!("Ingress {name} does not exist"));
        };
        if site.owner.is_taken(site.view, Kind::Ingress, &canary_name) {
            return unusable(format!(
                "Ingress {canary_name} already exists, and a release needs that name"
            ));
        }
        let rules = items(&original["spec"]["rules"]).iter();
        if rules.flat_map(|rule| stable_paths(site, rule)).count() == 0 {
            let service = &site.routing.stable_service;
            return unusable(format!(
                "no path of Ingress {name} sends requests to Service {service}"
            ));
        }
        Ok(original)
    }

    /// The canary Ingress that follows from the user's, without any steering.
    fn blank_canary(&self, site: &Site) -> Result<Value, Obstacle> {
        let original = self.original(site)?;
        let rules = items(&original["spec"]["rules"]).iter();
        let rules: Vec<_> = rules.filter_map(|rule| canary_rule(site, rule)).collect();
        let mut canary = twin::of(site.owner, Kind::Ingress, &self.canary_name(), &original);
        json::set(&mut canary, &["spec"], original["spec"].clone());
        json::remove(&mut canary, &["spec", "defaultBackend"]);
        json::set(&mut canary, &["spec", "rules"], rules);
        Ok(canary)
    }

    fn steered(&self, site: &Site, blank: &Value, traffic: &Traffic) -> Reaction<Value> {
        let mut annotations = annotations(blank);
        annotations.remove(names::CREATED_FOR);
        match self.steering(site)? {
            Steering::BuiltIn(class) => drop(class.steer(&mut annotations, traffic)),
            Steering::Script(script) => {
                let returned = script.run(
                    site,
                    lua::input::for_ingress(site, json!(annotations), traffic),
                )?;
                annotations = Annotations::deserialize(&returned).map_err(|error| {
                    Unfinished::Failed(format!("{script} did not return annotations: {error}"))
                })?;
            }
        }
        annotations = reprefixed(annotations, site);
        let note = Steered {
            metadata: json::fingerprint(&json!([annotations, blank["metadata"]["labels"]])),
            share: traffic.into(),
        };
        annotations.insert(names::STEERED.into(), json!(note).to_string());
        annotations.insert(names::CREATED_FOR.into(), site.owner.uid.clone());
        let mut canary = blank.clone();
        json::set(&mut canary, &ANNOTATIONS, json!(annotations));
        Ok(canary)
    }
}

impl Provider for Ingress<'_> {
    fn initialize(&self, site: &Site) -> Result<(), Obstacle> {
        self.steering(site)?;
        self.original(site).map(drop)
    }

    fn shortfall(&self, site: &Site, traffic: &Traffic) -> Option<String> {
        let Ok(Steering::BuiltIn(class)) = self.steering(site) else {
            return None;
        };
        let left_out = class.steer(&mut Annotations::new(), traffic)?;
        Some(format!(
            "Ingress {}, of the class {}, cannot do {left_out}",
            self.name,
            self.class_name()
        ))
    }

    fn caution(&self, site: &Site) -> Option<String> {
        let default = &site.get(Kind::Ingress, self.name)?["spec"]["defaultBackend"];
        if default["service"]["name"] == site.routing.stable_service {
            return Some(format!(
                "no step steers the defaultBackend of Ingress {}",
                self.name
            ));
        }
        let has_no_subsets =
            matches!(self.steering(site), Ok(Steering::BuiltIn(class)) if class != Class::Mse);
        (has_no_subsets && !site.routing.has_canary_service()).then(|| {
            format!(
                "without a canary Service, requests through Ingress {} follow the pod counts",
                self.name
            )
        })
    }

    /// A new Ingress can take a proxy far longer than a new weight.
    fn introduce(&self, site: &Site) -> Reaction<()> {
        self.ensure_routes(site, &Traffic::default())
    }

    /// No controller reports on an Ingress, so reading our own write back is all the evidence.
    fn ensure_routes(&self, site: &Site, traffic: &Traffic) -> Reaction<()> {
        let blank = or_withdraw(self, site, self.blank_canary(site))?;
        let Some(canary) = self.canary(site) else {
            let idle = self.steered(site, &blank, &Traffic::default())?;
            return Err(Write::create(Kind::Ingress, idle).into());
        };
        let wanted = self.steered(site, &blank, traffic)?;
        let write = Write::edit(Kind::Ingress, &canary, "update", |edited| {
            follow(site, edited, &blank, &wanted);
        });
        backends::shift(site, self.share(site), traffic.into(), write)
    }

    /// The annotations that we know are believed before our note, which others do not keep up.
    fn share(&self, site: &Site) -> Share {
        let Some(canary) = self.canary(site) else {
            return Share::default();
        };
        let note = json::embedded(&canary["metadata"]["annotations"][names::STEERED]);
        let noted = Steered::deserialize(note).unwrap_or_default().share;
        let mut steering = annotations(&canary);
        steering.retain(|key, _| steers(site, key));
        let weight = steering
            .iter()
            .find(|(key, _)| key.ends_with("/canary-weight"));
        let percent = weight.and_then(|(_, text)| text.parse::<u32>().ok());
        Share {
            weight: percent.map_or(noted.weight, |p| p.try_into().unwrap_or(Weight::ALL)),
            matches: noted.matches || steering.keys().any(|key| key.contains("/canary-by-")),
        }
    }

    /// One without traffic stays: a Canary has it at rest.
    fn withdraw(&self, site: &Site) -> Reaction<()> {
        match self.share(site).is_none() {
            true => Ok(()),
            false => self.finalise(site),
        }
    }

    fn finalise(&self, site: &Site) -> Reaction<()> {
        if !self.share(site).is_none() {
            backends::stable_can_take_more(site)?;
        }
        twin::remove(site, Kind::Ingress, &self.canary_name())
    }
}

fn stable_paths<'a>(site: &Site, rule: &'a Value) -> impl Iterator<Item = &'a Value> {
    let paths = items(&rule["http"]["paths"]).iter();
    paths.filter(|path| path["backend"]["service"]["name"] == site.routing.stable_service)
}

/// Only the paths that go to the stable Service.
fn canary_rule(site: &Site, rule: &Value) -> Option<Value> {
    let mut paths = Vec::from_iter(stable_paths(site, rule).cloned());
    for path in &mut paths {
        let canary = site.routing.canary_service.as_str();
        json::set(path, &["backend", "service", "name"], canary);
    }
    let mut rule = (!paths.is_empty()).then(|| rule.clone())?;
    json::set(&mut rule, &["http", "paths"], paths);
    Some(rule)
}

/// Controllers annotate an Ingress too. So copied metadata is written only when its source or the
/// step changes, and in between only the spec and the steering are defended.
fn follow(site: &Site, canary: &mut Value, blank: &Value, wanted: &Value) {
    json::copy(wanted, canary, &["spec"]);
    let (mut live, copied, ours) = (annotations(canary), annotations(blank), annotations(wanted));
    if live.get(names::STEERED) != ours.get(names::STEERED) {
        json::copy(wanted, canary, &["metadata", "labels"]);
        live = ours;
    } else {
        live.retain(|key, _| !steers(site, key));
        let is_steering =
            |(key, value): &(String, String)| steers(site, key) || copied.get(key) != Some(value);
        live.extend(ours.into_iter().filter(is_steering));
    }
    json::set(canary, &ANNOTATIONS, json!(live));
}

/// A Canary's ingress-nginx may read another prefix.
fn own_prefix(site: &Site) -> Option<String> {
    let settings = site.view.settings();
    // Whoever uninstalls need not know the daemon's flag.
    let in_use = || {
        settings
            .fleet
            .leaving
            .as_ref()
            .and_then(|_| prefix_in_use(site))
    };
    (site.has_primary())
        .then(|| in_use().unwrap_or_else(|| format!("{}/", settings.ingress_prefix)))
}

fn prefix_in_use(site: &Site) -> Option<String> {
    let name = canary_of(site.routing.routes.first()?.kind_and_name().1);
    let canary = site.owner.find(site.view, Kind::Ingress, &name)?;
    let mut keys = json::entries(json::at(&canary, &ANNOTATIONS)).map(|(key, _)| key);
    keys.find_map(|key| Some(format!("{}/", key.strip_suffix("/canary")?)))
}

fn reprefixed(annotations: Annotations, site: &Site) -> Annotations {
    let rename = |key: String| match key.strip_prefix(classes::NGINX).zip(own_prefix(site)) {
        Some((name, prefix)) if classes::steers(&key) => prefix + name,
        _ => key,
    };
    annotations
        .into_iter()
        .map(|(key, value)| (rename(key), value))
        .collect()
}

fn steers(site: &Site, key: &str) -> bool {
    classes::steers(key)
        || own_prefix(site).is_some_and(|prefix| key.starts_with(&(prefix + "canary")))
}

fn annotations(ingress: &Value) -> Annotations {
    Annotations::deserialize(json::at(ingress, &ANNOTATIONS)).unwrap_or_default()
}
