//! One value against its schema's type and bounds. Only names, numbers and durations are quoted,
//! because any other text may be a secret.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use regex::Regex;
use serde_json::Value;
use tranche_cluster::json::items;

use super::hints::{closest, did_you_mean, listed};

/// Our own keyword, for a pattern that nobody would want to read.
pub(super) const IN_WORDS: &str = "patternInWords";

pub(super) fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let is_whole = value.is_i64() || value.is_u64();
    let (fits, expected) = match schema["type"].as_str() {
        _ if is_int_or_string(schema) => {
            (is_whole || value.is_string(), "a whole number or a string")
        }
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (is_whole, "a whole number"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    let found = match value {
        _ if fits => return None,
        Value::Null => "empty".to_owned(),
        Value::Bool(flag) => {
            format!("{flag}; without quotes, yes, no, on, off, y and n are booleans too")
        }
        Value::Number(_) if schema["type"] == "string" => {
            "a number; add its unit, or quotes".to_owned()
        }
        Value::Number(number) => number.to_string(),
        Value::String(_) => "a string".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
    };
    Some(format!("must be {expected}, not {found}"))
}

pub(super) fn out_of_bounds(schema: &Value, value: &Value) -> Option<String> {
    match value {
        Value::String(text) => choice(schema, text)
            .or_else(|| size(schema, "Length", text.chars().count(), "characters"))
            .or_else(|| pattern(schema, text)),
        Value::Number(number) => range(schema, number.as_f64()?),
        Value::Array(elements) => size(schema, "Items", elements.len(), "entries"),
        Value::Object(fields) => size(schema, "Properties", fields.len(), "fields"),
        Value::Null | Value::Bool(_) => None,
    }
}

fn is_int_or_string(schema: &Value) -> bool {
    schema["x-kubernetes-int-or-string"] == true
}

fn choice(schema: &Value, text: &str) -> Option<String> {
    let allowed = || items(&schema["enum"]).iter().filter_map(Value::as_str);
    if allowed().next().is_none() || allowed().any(|one| one == text) {
        return None;
    }
    let named = || allowed().filter(|one| !one.is_empty());
    Some(match closest(text, named()) {
        Some(meant) => format!("unknown value; {}", did_you_mean(meant)),
        None => format!("must be {}", listed(named(), "or")),
    })
}

fn size(schema: &Value, keyword: &str, found: usize, unit: &str) -> Option<String> {
    let bound = |side: &str| usize::try_from(schema[format!("{side}{keyword}")].as_u64()?).ok();
    match (bound("min"), bound("max")) {
        (Some(1), _) if found == 0 => Some("must not be empty".into()),
        (Some(least), _) if found < least => Some(format!("has {found} {unit}, and needs {least}")),
        (_, Some(most)) if found > most => {
            Some(format!("has {found} {unit}, and takes {most} at most"))
        }
        _ => None,
    }
}

fn range(schema: &Value, number: f64) -> Option<String> {
    let (least, most) = match schema["format"].as_str() {
        Some("uint16") => (0.0, u16::MAX.into()),
        Some("uint32") => (0.0, u32::MAX.into()),
        format if format == Some("int32") || is_int_or_string(schema) => {
            (i32::MIN.into(), i32::MAX.into())
        }
        _ => (f64::MIN, f64::MAX),
    };
    let least = schema["minimum"].as_f64().unwrap_or(least);
    let most = schema["maximum"].as_f64().unwrap_or(most);
    (number < least)
        .then(|| format!("must be at least {least}"))
        .or_else(|| (number > most).then(|| format!("must be {most} at most")))
}

fn pattern(schema: &Value, text: &str) -> Option<String> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Option<Regex>>>> =
        LazyLock::new(Mutex::default);
    let pattern = schema["pattern"].as_str()?;
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let regex = compiled.entry(pattern.to_owned());
    let regex = regex.or_insert_with(|| Regex::new(pattern).ok()).as_ref()?;
    (!regex.is_match(text)).then(|| match schema[IN_WORDS].as_str() {
        Some(words) => format!("must be {words}"),
        None => format!("{text:?} does not match {pattern}"),
    })
}
