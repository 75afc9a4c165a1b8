//! S7: once faults stop, the cluster reaches the plan's state and stays there. Users now do only
//! what status asks of them.

use std::collections::BTreeSet;

use serde_json::Value;
use tranche_cluster::{Kind, Object, json};
use tranche_domain::{Ending, Event, Style};
use tranche_test_cluster::json::{image_tag, is_ready_pod, text, wanted_pods};

use crate::agenda::Millis;
use crate::api::kind_of;
use crate::controllers::{BROKEN, is_stuck_scaling};
use crate::daemon::FAULTY;
use crate::scenario::NAME;
use crate::users::author;
use crate::world::World;

const HELD: &str = "the workload is held until";
const GLANCE: Millis = 3000;
/// Longer than any deadline.
const QUIET: Millis = 700_000;
/// The same by a clock that has been set back many times.
const ENDLESS: Millis = 10 * QUIET;
const MOST_EFFECTS: u64 = 5000;

pub fn settle(world: &mut World) -> Result<(), String> {
    let (first, mut quiet_since) = (world.effects(), world.agenda.now);
    loop {
        let before = world.effects();
        world.run_for(GLANCE);
        if world.effects() == before {
            help(world);
        }
        if world.effects() > first + MOST_EFFECTS {
            return Err("it never comes to rest".into());
        } else if world.effects() > before {
            quiet_since = world.agenda.now;
        } else if world.agenda.is_empty()
            || (world.agenda.now > quiet_since + QUIET && world.log.keeps_asking())
        {
            return Ok(());
        } else if world.agenda.now > quiet_since + ENDLESS {
            return Err("a timer never stops".into());
        }
    }
}

fn help(world: &mut World) {
    let (message, wanted) = (message(world), template_tag(world));
    let is_managed = is_managed(world);
    let field = world.scenario.pause_field();
    let asks_for_promotion = message.contains("`tranche promote` replaces");
    let asks_for_disabling = message.contains("old pods cannot run") && has_broken_pods(world);
    world.has_overridden_gates |= asks_for_promotion || asks_for_disabling;
    let asks_for_abort = message.contains("abort, and retry") && !message.contains(HELD);
    let may_retry = world.owes_retry && message.contains(HELD);
    world.owes_retry &= !may_retry;
    world.owes_retry |= asks_for_abort && !message.contains("with a first step");
    let (mut user, rng) = world.user();
    if user
        .rollout()
        .is_some_and(|rollout| json::at(&rollout, field) == true)
    {
        return user.update_rollout(|rollout| json::remove(rollout, field));
    } else if user.approve(rng) {
        return;
    } else if message.contains("halted until `tranche resume`") {
        return user.command("resume");
    } else if asks_for_promotion && !message.contains(HELD) {
        return user.command("promote");
    } else if asks_for_disabling {
        return user.update_rollout(|rollout| rollout["spec"]["disabled"] = true.into());
    } else if message.contains("run `tranche undo`") {
        return user.command("undo");
    } else if asks_for_abort {
        return user.command("abort");
    } else if may_retry {
        return user.command("retry");
    }
    let deployment = user.api.get(Kind::Deployment, NAME);
    if let Some(stuck) = deployment.filter(|found| is_stuck_scaling(user.api, found)) {
        return user.api.edit(Kind::Deployment, NAME, author(), |edited| {
            edited["spec"]["replicas"] = (wanted_pods(&stuck) + 1).into();
        });
    }
    // By itself, a StatefulSet waits for ever for a broken pod of an earlier template.
    let is_stuck =
        |pod: &Object| !is_managed && image_tag(pod).contains(BROKEN) && image_tag(pod) != wanted;
    let is_named = |pod: &Object| message.contains(&format!("delete Pod {} ", pod.name()));
    let pod = user
        .api
        .all(Kind::Pod)
        .find(|pod| is_named(pod) || (user.scenario.kind.is_stateful_set() && is_stuck(pod)));
    if let Some(pod) = pod.cloned() {
        user.api.delete(Kind::Pod, pod.name(), author());
    }
}

/// Either the template serves, or status says that it was rejected, or its pods cannot start.
pub fn judge_rest(world: &World) -> Result<(), String> {
    let (tag, message) = (template_tag(world), message(world));
    let is_held = message.contains(HELD);
    let has_target_serving = world
        .log
        .all
        .iter()
        .any(|(_, event)| matches!(event, Event::PromotionFailed { .. }));
    if tag.contains(BROKEN) || has_broken_pods(world) || (is_held && has_target_serving) {
        Ok(())
    } else if is_held {
        // A DaemonSet replaces an evicted pod from its template, held or not.
        let may_stray =
            world.scenario.kind.is_daemon_set() && world.tally.contains_key("evictions");
        ensure_serving(world, |served| served != tag || may_stray)
    } else {
        judge_released(world)
    }
}

pub fn judge_released(world: &World) -> Result<(), String> {
    let tag = template_tag(world);
    let phase = rollout(world).map(|found| text(&found["status"]["phase"]).to_owned());
    let is_left_held = |(_, event): &(_, Event)| matches!(event, Event::ReleaseAbandoned {});
    match phase.as_deref() {
        None if world.log.all.iter().any(is_left_held) => Ok(()),
        None | Some("Healthy" | "Disabled" | "Succeeded" | "Initialized") => {
            ensure_serving(world, |served| served == tag)
        }
        Some(phase) => Err(format!("it rests in the phase {phase}: {}", message(world))),
    }
}

/// S4, for what the watch history cannot show.
pub fn judge_checks(world: &World) -> Result<(), String> {
    let mut released = None;
    for (_, event) in &world.log.all {
        match event {
            Event::ReleaseStarted { revision, .. } => released = Some(revision),
            Event::Adopted { checkpoint, .. } => {
                released = checkpoint
                    .progress
                    .release
                    .as_ref()
                    .map(|release| &release.revision);
            }
            Event::ReleaseEnded {
                outcome: Ending::Promoted,
            } => {
                let image = released.and_then(|revision| world.log.images.get(&revision.0));
                let is_gated = world.scenario.has_checks && !world.has_overridden_gates;
                if let Some(image) = image.filter(|image| is_gated && image.contains(FAULTY)) {
                    return Err(format!(
                        "{image} was promoted, although it fails every check"
                    ));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The workload that serves has all its pods and no other, and its Service has them all.
fn ensure_serving(world: &World, is_right: impl Fn(&str) -> bool) -> Result<(), String> {
    let (api, kind) = (&world.api, kind_of(&world.scenario.manifests[0]));
    let primary = api.get(kind, &format!("{NAME}-primary"));
    let has_primary = world.scenario.style == Style::Primary && rollout(world).is_some();
    let wanted = primary
        .filter(|_| has_primary)
        .or(api.get(kind, NAME))
        .map_or(0, |found| wanted_pods(&found));
    let slices = api
        .all(Kind::EndpointSlice)
        .filter(|slice| slice.label("kubernetes.io/service-name") == Some(NAME));
    let endpoints = slices
        .flat_map(|slice| json::items(&slice["endpoints"]))
        .count() as u64;
    let right = api
        .all(Kind::Pod)
        .filter(|pod| is_ready_pod(pod) && is_right(image_tag(pod)))
        .count() as u64;
    // A Deployment that is paused part-way through a rolling update keeps its surge.
    let tags: BTreeSet<_> = api.all(Kind::Pod).map(|pod| image_tag(pod)).collect();
    let has_surge = kind == Kind::Deployment && tags.len() > 1 && right > wanted;
    let size = if has_surge { right } else { wanted };
    if wanted > 0 && [right, endpoints, api.all(Kind::Pod).count() as u64] == [size; 3] {
        return Ok(());
    }
    let tags: Vec<_> = api.all(Kind::Pod).map(|pod| image_tag(pod)).collect();
    let (tag, message) = (template_tag(world), message(world));
    Err(format!(
        "it rests with the pods {tags:?} and {endpoints} endpoints, for {wanted} replicas of {tag}: {message}"
    ))
}

fn has_broken_pods(world: &World) -> bool {
    (world.api.all(Kind::Pod)).any(|pod| image_tag(pod).contains(BROKEN))
}

fn rollout(world: &World) -> Option<Object> {
    world.api.get(kind_of(&world.scenario.rollout), NAME)
}

fn is_managed(world: &World) -> bool {
    rollout(world).is_some_and(|found| found["status"]["phase"] == "Progressing")
}

fn message(world: &World) -> String {
    let status = rollout(world).map_or(Value::Null, |found| found["status"].clone());
    [&status["message"], &status["tranche"]["message"]]
        .map(text)
        .concat()
}

fn template_tag(world: &World) -> String {
    let workload = world.api.get(kind_of(&world.scenario.manifests[0]), NAME);
    image_tag(&workload.expect("nobody deletes it")["spec"]["template"]).to_owned()
}
