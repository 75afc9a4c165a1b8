//! Converts a canary's steps. An edit to one step, or to their number, must not cost the others
//! what only the other version shows: a match that lost its path would take every request.

use serde_json::Value;

use super::Version;
use super::pairing::{Likeness, alike, pair};
use super::unit::{Path, put, take};
use crate::json::{self, items};

pub(super) const STEPS: Path = &["spec", "strategy", "canary", "steps"];
const MATCHES: Path = &["matches"];
/// They stand or fall together, because a lone weight gives the replicas too.
const SIZE: [&str; 3] = ["weight", "traffic", "replicas"];

pub(super) fn translate(rollout: &mut Value, to: Version) {
    for step in list(rollout, STEPS) {
        translate_step(step, to);
    }
}

fn translate_step(step: &mut Value, to: Version) {
    let (weight, traffic) = (take(step, &["weight"]), take(step, &["traffic"]));
    match to {
        Version::Alpha => put(step, &["weight"], percent(&traffic).into()),
        Version::Beta => {
            let share = Value::from(weight.as_i64().map(|weight| format!("{weight}%")));
            if step["replicas"].is_null() {
                put(step, &["replicas"], share.clone());
            }
            put(step, &["traffic"], share);
        }
    }
    for entry in list(step, MATCHES) {
        take(entry, &["path"]);
        take(entry, &["queryParams"]);
    }
}

fn percent(traffic: &Value) -> Option<i32> {
    traffic.as_str()?.strip_suffix('%')?.parse().ok()
}

pub(super) fn salvage(rollout: &mut Value, stashed: &Value, to: Version) {
    let stashed = items(&stashed["steps"]);
    // What each stashed step would have become by now, had nobody edited it.
    let unedited: Vec<_> = (stashed.iter().cloned())
        .map(|mut step| {
            translate_step(&mut step, to.other());
            translate_step(&mut step, to);
            step
        })
        .collect();
    let same_matches: Likeness = |one, other| alike(&one["matches"], &other["matches"]);
    let steps = list(rollout, STEPS);
    for (now, before) in pair(steps, &unedited, &[alike, same_matches, |_, _| true]) {
        let (step, stashed, unedited) = (&mut steps[now], &stashed[before], &unedited[before]);
        if SIZE.iter().all(|field| step[field] == unedited[field]) {
            for field in SIZE {
                put(step, &[field], stashed[field].clone());
            }
        }
        let entries = list(step, MATCHES);
        for (now, before) in pair(entries, items(json::at(unedited, MATCHES)), &[alike]) {
            for field in ["path", "queryParams"] {
                let value = stashed["matches"][before][field].clone();
                put(&mut entries[now], &[field], value);
            }
        }
    }
}

fn list(object: &mut Value, path: Path) -> &mut [Value] {
    let found = path.iter().try_fold(object, |at, key| at.get_mut(*key));
    found
        .and_then(Value::as_array_mut)
        .map_or(&mut [], Vec::as_mut_slice)
}
