//! Our edits to an object of any kind, and the note on it by which they are undone.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tranche_cluster::json::{self, entries};
use tranche_cluster::role::{Reaction, ensure};
use tranche_cluster::{Kind, Object, Write, names};

use super::undo;
use crate::provider::Share;
use crate::{Site, backends};

/// What can be edited of an object is its data: `spec`, `labels` and `annotations`.
pub(crate) struct Edited<'a> {
    site: &'a Site<'a>,
    kind: Kind,
    pub(super) object: Object,
    pub(crate) note: Option<Note>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    #[serde(flatten)]
    pub(super) share: Share,
    /// The parts of the data that we changed, as two merge patches.
    pub(crate) before: Value,
    pub(crate) after: Value,
    /// Identifies a script's change as it was asked for. The API server may add defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) asked: Option<String>,
    /// Up to this one, the spec is what the API server made of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) generation: Option<i64>,
}

impl Note {
    /// None if nothing changes.
    pub(super) fn of(own: &Value, wanted: &Value, share: Share) -> Option<Note> {
        Some(Note {
            share,
            before: json::merge_patch(wanted, own)?,
            after: json::merge_patch(own, wanted)?,
            ..Note::default()
        })
    }
}

impl<'a> Edited<'a> {
    pub(super) fn new(site: &'a Site<'a>, kind: Kind, object: Object) -> Edited<'a> {
        let note = object.annotation(&note_key(site));
        let note = note.and_then(|text| serde_json::from_str(text).ok());
        let mut edited = Edited {
            site,
            kind,
            object,
            note,
        };
        edited.note = edited.note.take().or_else(|| edited.kruises_note());
        edited
    }

    /// Kruise saves the whole original, and does not say what share it has given.
    fn kruises_note(&self) -> Option<Note> {
        let saved = self.object.annotation(names::ORIGINAL_SPEC);
        let saved = saved.filter(|_| self.other_notes().next().is_none())?;
        let saved: Value = serde_json::from_str(saved).ok()?;
        let unknown = Share {
            matches: true,
            ..Share::default()
        };
        Note::of(&data(&saved["spec"], &saved), &self.data(), unknown)
    }

    pub(crate) fn data(&self) -> Value {
        data(&self.object["spec"], &self.object["metadata"])
    }

    /// Those of other rollouts that sort after ours.
    pub(crate) fn later_notes(&self) -> Vec<Note> {
        let ours = note_key(self.site);
        let later = self.other_notes().filter(|(key, _)| **key > ours);
        later
            .filter_map(|(_, text)| Note::deserialize(json::embedded(text)).ok())
            .collect()
    }

    /// None if our edits have been reset, as by an apply from Git.
    pub(super) fn share(&self) -> Share {
        let note = self.note.as_ref();
        let intact = note.filter(|note| undo::satisfies(&self.data(), &note.after));
        intact.map(|note| note.share).unwrap_or_default()
    }

    /// Makes its data exactly what is wanted, which gives the new version this share.
    pub(crate) fn set(&self, own: &Value, wanted: &Value, share: Share) -> Reaction<()> {
        self.put(own, wanted, Note::of(own, wanted, share))
    }

    pub(crate) fn restore(&self, own: &Value) -> Reaction<()> {
        self.put(own, own, None)?;
        ensure(
            Write::disown(self.kind, &self.object)
                .filter(|_| self.site.tidies && self.other_notes().next().is_none()),
        )
    }

    pub(super) fn put(&self, own: &Value, data: &Value, note: Option<Note>) -> Reaction<()> {
        let verb = if note.is_some() { "steer" } else { "restore" };
        let write = Write::edit(self.kind, &self.object, verb, |edited| {
            self.put_data(edited, data);
            self.put_notes(edited, own, note.as_ref());
        });
        if *data == self.data() {
            return ensure(write.map(Write::routinely));
        }
        let share = note.map(|note| note.share).unwrap_or_default();
        backends::shift(self.site, self.share(), share, write)
    }

    fn put_data(&self, edited: &mut Value, data: &Value) {
        json::copy(data, edited, &["spec"]);
        for field in ["labels", "annotations"] {
            let changes = json::merge_patch(&self.data()[field], &data[field]).unwrap_or_default();
            for (key, value) in entries(&changes).filter(|(key, _)| !is_bookkeeping(key)) {
                match value {
                    Value::Null => json::remove(edited, &["metadata", field, key]),
                    value => json::set(edited, &["metadata", field, key], value.clone()),
                }
            }
        }
    }

    /// Kruise's annotation is kept for those who read it. It has room for one rollout's original.
    fn put_notes(&self, edited: &mut Value, own: &Value, note: Option<&Note>) {
        let mut put = |key: &str, text: Option<String>| match text {
            Some(text) => json::set(edited, &["metadata", "annotations", key], text),
            None => json::remove(edited, &["metadata", "annotations", key]),
        };
        put(
            &note_key(self.site),
            note.map(|note| json!(note).to_string()),
        );
        if self.other_notes().next().is_none() {
            put(names::ORIGINAL_SPEC, note.map(|_| as_kruise_saves(own)));
        }
    }

    fn other_notes(&self) -> impl Iterator<Item = (&String, &Value)> {
        let all = entries(&self.object["metadata"]["annotations"]);
        all.filter(|(key, _)| key.starts_with(names::APPLIED) && **key != note_key(self.site))
    }
}

fn data(spec: &Value, metadata: &Value) -> Value {
    let map = |field: &str| -> Map<_, _> {
        let theirs = entries(&metadata[field]).filter(|(key, _)| !is_bookkeeping(key));
        theirs
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    json!({ "spec": spec, "labels": map("labels"), "annotations": map("annotations") })
}

fn note_key(site: &Site) -> String {
    format!("{}{}", names::APPLIED, site.routing.stable_service)
}

/// Each of these holds a copy of the spec, and annotations have 256 KiB in all.
fn is_bookkeeping(key: &str) -> bool {
    key == names::LAST_APPLIED || key == names::ORIGINAL_SPEC || key.starts_with(names::APPLIED)
}

fn as_kruise_saves(own: &Value) -> String {
    let fields = ["spec", "labels", "annotations"].into_iter();
    let fields = fields.filter(|field| entries(&own[field]).next().is_some());
    let fields: Vec<_> = fields
        .map(|field| format!("\"{field}\":{}", json::canonical(&own[field])))
        .collect();
    format!("{{{}}}", fields.join(","))
}
