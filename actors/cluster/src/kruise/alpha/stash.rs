//! The annotation in which an object carries what its version cannot say.

use serde_json::{Map, Value, json};

use super::Version;
use super::unit::{self, Path, put};
use crate::json;

const ANNOTATIONS: Path = &["metadata", "annotations"];
const STASH: Path = &["metadata", "annotations", "tranche.dev/conversion"];
/// Kubernetes' limit on an object's annotations. It fails a whole list if we exceed it for one.
const MOST_BYTES: usize = 256 << 10;

/// Removes it, and returns the units' forms in that version. Users can write anything there.
pub(super) fn take(object: &mut Value, version: Version) -> Value {
    let stash = json::embedded(&unit::take(object, STASH));
    stash[version.name()].clone()
}

pub(super) fn store(object: &mut Value, version: Version, forms: Map<String, Value>) {
    if !forms.is_empty() {
        let stash = json!({ version.name(): forms });
        put(object, STASH, stash.to_string().into());
    } else if *json::at(object, ANNOTATIONS) == json!({}) {
        json::remove(object, ANNOTATIONS);
    }
}

pub(super) fn has_room(object: &Value, spare_bytes: usize) -> bool {
    let annotations = json::at(object, ANNOTATIONS)
        .as_object()
        .into_iter()
        .flatten();
    let bytes = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len));
    bytes.sum::<usize>() + spare_bytes <= MOST_BYTES
}

/// Gives up the stash if there is no room for it, and then all that conversion added.
pub(super) fn make_fit(converted: &mut Value, source: &Value) {
    if !has_room(converted, 0) {
        json::remove(converted, STASH);
    }
    if !has_room(converted, 0) {
        put(
            converted,
            ANNOTATIONS,
            json::at(source, ANNOTATIONS).clone(),
        );
    }
}
