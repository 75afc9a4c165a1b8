//! Reading and editing JSON of any shape without a panic.

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use tranche_domain::Amount;

/// An empty one counts as none.
pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// The elements of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The same, to be changed.
pub fn items_at<'a>(
    root: &'a mut Value,
    path: &[&str],
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = path.iter().try_fold(root, |at, key| at.get_mut(*key));
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// The fields of an object; none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A count that Kubernetes leaves out when it is zero.
pub fn count(value: &Value) -> u32 {
    let number = value.as_u64().unwrap_or(0);
    u32::try_from(number).unwrap_or(u32::MAX)
}

pub fn length(things: impl IntoIterator) -> u32 {
    u32::try_from(things.into_iter().count()).unwrap_or(u32::MAX)
}

pub struct Share {
    pub rounded_down: u32,
    pub rounded_up: u32,
}

/// A count, or a percentage of `total`. It may be more than the total.
pub fn share_of(value: &Value, total: u32) -> Option<Share> {
    let hundredths = match value {
        Value::String(text) => {
            let percent: u32 = text.strip_suffix('%')?.parse().ok()?;
            u64::from(percent) * u64::from(total)
        }
        number => number.as_u64()?.saturating_mul(100),
    };
    let narrow = |number| u32::try_from(number).unwrap_or(u32::MAX);
    Some(Share {
        rounded_down: narrow(hundredths / 100),
        rounded_up: narrow(hundredths.div_ceil(100)),
    })
}

pub fn amount(value: &Value) -> Option<Amount> {
    match value {
        Value::String(text) => text.parse().ok().map(Amount::Percent),
        number => number.is_u64().then(|| Amount::Count(count(number))),
    }
}

pub fn from_amount(amount: Amount) -> Value {
    match amount {
        Amount::Count(count) => count.into(),
        Amount::Percent(share) => share.to_string().into(),
    }
}

/// The JSON inside a string, as annotations hold it; null for anything else.
pub fn embedded(text: &Value) -> Value {
    let parsed = text.as_str().map(serde_json::from_str);
    parsed.and_then(Result::ok).unwrap_or_default()
}

pub fn at<'a>(root: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(root, |place, key| &place[*key])
}

/// Makes one field of `to` what it is in `from`, absent included.
pub fn copy(from: &Value, to: &mut Value, path: &[&str]) {
    match at(from, path) {
        Value::Null => remove(to, path),
        value => set(to, path, value.clone()),
    }
}

/// Clears a flag, and leaves an explicit `false` as it is.
pub fn switch_off(root: &mut Value, path: &[&str]) {
    if at(root, path) == true {
        remove(root, path);
    }
}

/// The same value, less the fields that are null or an empty list, and the empty objects under
/// these keys.
pub fn without_empties(value: &Value, keys: &[&str]) -> Value {
    let is_empty = |key: &str, value: &Value| match value {
        Value::Object(fields) => fields.is_empty() && keys.contains(&key),
        Value::Array(elements) => elements.is_empty(),
        scalar => scalar.is_null(),
    };
    match value {
        Value::Object(fields) => (fields.iter())
            .map(|(key, field)| (key.clone(), without_empties(field, keys)))
            .filter(|(key, field)| !is_empty(key, field))
            .collect(),
        Value::Array(elements) => elements.iter().map(|e| without_empties(e, keys)).collect(),
        scalar => scalar.clone(),
    }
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
    let added = new.iter().filter(|(key, _)| !old.contains_key(*key));
    let pairs = (old.iter().map(|(key, was)| (key, was, &to[key])))
        .chain(added.map(|(key, is)| (key, &Value::Null, is)));
    let patch: Map<_, _> = pairs
        .filter_map(|(key, was, is)| merge_patch(was, is).map(|patch| (key.clone(), patch)))
        .collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Ten hex digits that identify a value, whatever the order of its keys and its null fields.
pub fn fingerprint(value: &Value) -> String {
    sha256_hex(&canonical(value)).chars().take(10).collect()
}

/// Compact JSON with sorted keys and no null fields.
pub fn canonical(value: &Value) -> String {
    serde_json::to_string(&Canonical(value)).unwrap_or_default()
}

pub fn sha256_hex(text: &str) -> String {
    hex(digest(&SHA256, text.as_bytes()).as_ref())
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// Sorts by itself, because any crate in the build can switch serde_json to insertion order.
struct Canonical<'a>(&'a Value);

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().filter(|(_, v)| !v.is_null()).collect();
                fields.sort_by_key(|(key, _)| *key);
                serializer.collect_map(
                    fields
                        .into_iter()
                        .map(|(key, field)| (key, Canonical(field))),
                )
            }
            Value::Array(elements) => serializer.collect_seq(elements.iter().map(Canonical)),
            scalar => scalar.serialize(serializer),
        }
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
