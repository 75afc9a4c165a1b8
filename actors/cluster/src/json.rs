//! Reading and editing JSON of any shape without a panic.

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use serde_json::{Map, Value};

/// The elements of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A count that Kubernetes leaves out when it is zero.
pub fn count(value: &Value) -> u32 {
    let number = value.as_u64().unwrap_or(0);
    u32::try_from(number).unwrap_or(u32::MAX)
}

/// Sets the value at a path, making the objects on the way.
pub fn set(root: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut place = root;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(Map::new());
        }
        place = &mut place[*key];
    }
    *place = value.into();
}

pub fn remove(root: &mut Value, path: &[&str]) {
    let Some((last, parents)) = path.split_last() else {
        return;
    };
    let parent = parents.iter().try_fold(root, |at, key| at.get_mut(*key));
    if let Some(Value::Object(fields)) = parent {
        fields.remove(*last);
    }
}

/// Gives the keys that a selector has the values that these labels have.
pub fn retarget(selector: Option<&mut Value>, labels: &BTreeMap<String, String>) {
    for (key, value) in selector
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if let Some(label) = labels.get(key) {
            *value = label.as_str().into();
        }
    }
}

/// The merge patch (RFC 7386) that turns `from` into `to`, if they differ. A null counts as absent.
pub fn merge_patch(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let patch: Map<_, _> = (old.keys().chain(new.keys()))
        .filter_map(|key| Some((key.clone(), merge_patch(&from[key], &to[key])?)))
        .collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Ten hex digits that identify a value, whatever the order of its keys and its null fields.
pub fn fingerprint(value: &Value) -> String {
    let mut text = String::new();
    write_canonical(value, &mut text);
    sha256_hex(&text).chars().take(10).collect()
}

pub fn sha256_hex(text: &str) -> String {
    hex(digest(&SHA256, text.as_bytes()).as_ref())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

// Sorts by itself, because any crate in the build can switch serde_json to insertion order.
fn write_canonical(value: &Value, text: &mut String) {
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().filter(|(_, v)| !v.is_null()).collect();
            fields.sort_by_key(|(key, _)| *key);
            text.push('{');
            for (index, (key, field)) in fields.into_iter().enumerate() {
                text.extend((index > 0).then_some(','));
                text.push_str(&Value::from(key.as_str()).to_string());
                text.push(':');
                write_canonical(field, text);
            }
            text.push('}');
        }
        Value::Array(elements) => {
            text.push('[');
            for (index, element) in elements.iter().enumerate() {
                text.extend((index > 0).then_some(','));
                write_canonical(element, text);
            }
            text.push(']');
        }
        scalar => text.push_str(&scalar.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_patch_names_only_what_changed() {
        let from = json!({"a": {"keep": 1, "drop": 2}, "list": [1], "same": [2]});
        let to = json!({"a": {"keep": 1, "add": 3}, "list": [1, 2], "same": [2], "none": null});
        let patch = json!({"a": {"drop": null, "add": 3}, "list": [1, 2]});
        assert_eq!(merge_patch(&from, &to), Some(patch));
        assert_eq!(merge_patch(&to, &to), None);
    }

    #[test]
    fn a_fingerprint_is_the_hash_of_sorted_json_without_nulls() {
        let value = json!({"b": [1, {"x": null}], "a": "é\"", "c": null});
        let expected = sha256_hex(r#"{"a":"é\"","b":[1,{}]}"#);
        assert_eq!(fingerprint(&value), expected[..10]);
    }

    #[test]
    fn setting_a_path_replaces_whatever_is_in_the_way() {
        let mut value = json!({"a": 1});
        set(&mut value, &["a", "b"], true);
        remove(&mut value, &["a", "b", "c"]);
        assert_eq!(value, json!({"a": {"b": true}}));
    }
}
