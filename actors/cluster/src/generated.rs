//! Objects that are written from a Canary's spec. The API server adds defaults to them, so each
//! carries a note of what was written. Labels, annotations and fields of others are left alone.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{self, entries};
use crate::{Kind, Object, Write, names};

const NOTE: [&str; 3] = ["metadata", "annotations", names::GENERATED];
const ORIGINAL: [&str; 3] = ["metadata", "annotations", names::ORIGINAL_CONFIGURATION];
const CREATED_FOR: [&str; 3] = ["metadata", "annotations", names::CREATED_FOR];
const SECTIONS: [&[&str]; 3] = [
    &["metadata", "labels"],
    &["metadata", "annotations"],
    &["spec"],
];

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Note {
    digest: String,
    /// For each of [`SECTIONS`].
    keys: [Vec<String>; 3],
}

impl Note {
    fn of(wanted: &Value) -> Note {
        let sections = SECTIONS.map(|path| json::at(wanted, path));
        Note {
            digest: json::fingerprint(&serde_json::json!(sections)),
            keys: sections.map(|section| entries(section).map(|(key, _)| key.clone()).collect()),
        }
    }

    fn on(object: &Value) -> Option<Note> {
        Note::deserialize(json::embedded(json::at(object, &NOTE))).ok()
    }

    fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// The write that makes an object as wanted. Of one that is its user's, what it replaces is saved.
pub fn write(kind: Kind, found: Option<&Object>, wanted: &Value) -> Option<Write> {
    write_replacing(kind, found, wanted, &[])
}

/// The same, and when it is first taken over, these fields of its spec go.
pub fn write_replacing(
    kind: Kind,
    found: Option<&Object>,
    wanted: &Value,
    fields: &[&str],
) -> Option<Write> {
    let mut wanted = json::without_empties(wanted, &["labels", "annotations"]);
    let note = Note::of(&wanted);
    let Some(found) = found else {
        json::set(&mut wanted, &NOTE, note.text());
        return Some(Write::create(kind, wanted));
    };
    let before = Note::on(found);
    let is_news = before.as_ref().is_some_and(|before| *before != note);
    let write = Write::edit(kind, found, "update", |edited| {
        for field in fields.iter().filter(|_| before.is_none()) {
            json::remove(edited, &["spec", field]);
        }
        for (index, section) in SECTIONS.into_iter().enumerate() {
            let dropped = before.iter().flat_map(|before| &before.keys[index]);
            for key in note.keys[index].iter().chain(dropped) {
                let path = [section, &[key.as_str()]].concat();
                let own = json::at(&wanted, &path);
                if is_news || before.is_none() || !contains(json::at(found, &path), own) {
                    json::copy(&wanted, edited, &path);
                }
            }
        }
        if json::at(edited, &CREATED_FOR).is_null() {
            save_original(found, edited, is_news);
        }
        json::set(edited, &NOTE, note.text());
    });
    let write = write.map(|write| if is_news { write.routinely() } else { write });
    write.or_else(|| keep_owner(kind, found, &wanted))
}

/// Gives it its second owner again, after that was made anew.
pub fn keep_owner(kind: Kind, found: &Object, wanted: &Value) -> Option<Write> {
    let path = ["metadata", "ownerReferences"];
    let (second, owners) = (
        json::at(wanted, &path).get(1)?,
        json::items(json::at(found, &path)),
    );
    if found.is_deleting() || owners.iter().any(|owner| owner["uid"] == second["uid"]) {
        return None;
    }
    let owners: Vec<_> = owners.iter().chain([second]).cloned().collect();
    Write::edit(kind, found, "adopt", |edited| {
        json::set(edited, &path, owners)
    })
    .map(Write::routinely)
}

/// A field that somebody has changed since we wrote it is their newest wish for it.
fn save_original(found: &Value, edited: &mut Value, is_news: bool) {
    let mut saved = json::embedded(json::at(found, &ORIGINAL));
    if !saved.is_object() {
        saved = found["spec"].clone();
    }
    for (key, value) in entries(&found["spec"]).filter(|_| !is_news) {
        if edited["spec"][key] != *value {
            json::set(&mut saved, &[key], value.clone());
        }
    }
    json::set(edited, &ORIGINAL, saved.to_string());
}

/// The write that gives its user's object back the fields that were replaced.
pub fn restore(kind: Kind, found: &Object, also: impl FnOnce(&mut Value)) -> Option<Write> {
    let note = Note::on(found)?;
    let saved = json::embedded(json::at(found, &ORIGINAL));
    Write::edit(kind, found, "restore", |edited| {
        let [labels, annotations, fields] = &note.keys;
        for (section, keys) in SECTIONS.into_iter().zip([labels, annotations]) {
            for key in keys {
                json::remove(edited, &[section, &[key.as_str()]].concat());
            }
        }
        let taken_away = entries(&saved).filter(|(key, _)| found["spec"][*key].is_null());
        for key in fields.iter().chain(taken_away.map(|(key, _)| key)) {
            if saved.is_object() {
                json::set(edited, &["spec", key], saved[key].clone());
            }
        }
        json::remove(edited, &NOTE);
        json::remove(edited, &ORIGINAL);
        also(edited);
    })
}

/// Whether it has all that is wanted, and beyond that only fields that may be defaults.
fn contains(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, field)| contains(&found[key], field)),
        (Value::Array(its), Value::Array(ours)) => {
            its.len() == ours.len() && its.iter().zip(ours).all(|(a, b)| contains(a, b))
        }
        // Go leaves out what is zero.
        (Value::Null, _) => wanted.is_null() || *wanted == false || *wanted == "",
        (Value::Number(its), Value::Number(ours)) => its.as_f64() == ours.as_f64(),
        _ => found == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Action;

    fn after(found: &Value, write: Option<Write>) -> Object {
        let Action::Patch(patch) = write.unwrap().action else {
            panic!("not a patch");
        };
        let mut object = found.clone();
        json_patch::merge(&mut object, &patch);
        object.into()
    }

    #[test]
    fn a_users_object_is_taken_over_and_given_back_with_their_newest_edit() {
        let theirs = Object::from(json!({
            "metadata": {"labels": {"team": "shop"}, "annotations": {}},
            "spec": {"selector": {"app": "web", "tier": "front"}, "type": "NodePort"},
        }));
        let wanted = json!({"spec": {"selector": {"app": "web-primary"}, "ports": [{"port": 80}]}});
        let write = |found: &Object| write(Kind::Service, Some(found), &wanted);
        let mut ours = Value::clone(&after(&theirs, write(&theirs)));
        assert_eq!(ours["spec"]["selector"], wanted["spec"]["selector"]);

        ours["spec"]["ports"][0]["protocol"] = json!("TCP");
        assert_eq!(write(&ours.clone().into()), None);
        ours["spec"]["selector"] = json!({"app": "web", "tier": "edge"});
        let repair = write(&ours.clone().into());
        assert!(!repair.as_ref().unwrap().routine);

        let repaired = after(&ours, repair);
        let mut expected = Value::clone(&theirs);
        expected["spec"]["selector"]["tier"] = json!("edge");
        assert_eq!(
            *after(&repaired, restore(Kind::Service, &repaired, |_| ())),
            expected
        );
    }
}
