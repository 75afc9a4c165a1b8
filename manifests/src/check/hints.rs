//! Guesses at what was meant.

use serde_json::Value;
use tranche_cluster::json::entries;

use super::catalog::Served;
use super::faults::within;

/// Longer than any of our names, and slow to compare.
const LONGEST: usize = 64;

/// The name that this is a slip for, or the beginning of.
pub(super) fn closest<'a>(
    written: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let written = Some(written.to_lowercase()).filter(|text| text.len() <= LONGEST)?;
    let distances = known.into_iter().filter_map(|name| {
        let lower = name.to_lowercase();
        let distance = strsim::osa_distance(&written, &lower);
        let is_short_for = written.len() > 4 && lower.starts_with(&written);
        (distance <= (written.len() / 3).min(3) || is_short_for).then_some((distance, name))
    });
    distances.min().map(|(_, name)| name)
}

pub(super) fn did_you_mean(name: &str) -> String {
    format!("did you mean {name:?}?")
}

pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    match names.into_iter().collect::<Vec<_>>().as_slice() {
        [others @ .., last] if !others.is_empty() => {
            format!("{} {conjunction} {last}", others.join(", "))
        }
        one => one.concat(),
    }
}

/// For a key that the object at `parent` does not have: the hint, and the field that was meant.
pub(super) fn for_unknown(served: &Served, parent: &str, key: &str) -> Option<(String, String)> {
    let has =
        |served: &Served, path: &str| schema_at(served, path)["properties"].get(key).is_some();
    if let Some(other) = served.other_version().filter(|other| has(other, parent)) {
        let hint = format!(
            "it belongs to {}, and this is {}",
            other.version, served.version
        );
        return Some((hint, within(parent, key)));
    }
    let fields =
        || entries(&schema_at(served, parent)["properties"]).map(|(name, _)| name.as_str());
    if let Some(name) = closest(key, fields()) {
        return Some((did_you_mean(name), within(parent, name)));
    }
    // Indented by one level too many, or too few.
    let above = parent.rsplit_once('.').map_or("", |(above, _)| above);
    let below = fields().map(|name| within(parent, name));
    let homes: Vec<_> = (below
        .chain([above.to_owned()])
        .filter(|path| has(served, path)))
    .collect();
    let meant = within(homes.first()?, key);
    let homes = homes.iter().map(|home| {
        if home.is_empty() {
            "the top level"
        } else {
            home
        }
    });
    Some((format!("it belongs in {}", listed(homes, "or")), meant))
}

/// Of a list, its elements' schema.
fn schema_at<'a>(served: &'a Served, path: &str) -> &'a Value {
    let keys = path.split('.').filter_map(|part| part.split('[').next());
    keys.filter(|key| !key.is_empty())
        .fold(&served.schema, |schema, key| {
            let field = schema["properties"]
                .get(key)
                .unwrap_or(&schema["additionalProperties"]);
            field.get("items").unwrap_or(field)
        })
}
