//! Does to an object what the API server does with a CRD's schema: prunes, defaults and validates.

use serde_json::{Map, Value};
use tranche_cluster::json::{entries, items};

use super::catalog::Served;
use super::faults::{Faults, within};
use super::{hints, values};
use crate::input::{UNRENDERED, is_helm};

/// What has the wrong type is taken out too, so that the rules can judge the rest.
pub(super) fn apply(served: &Served, object: &mut Value, faults: &mut Faults) {
    Walk { served, faults }.value(&served.schema, object, "");
    let metadata = &object["metadata"];
    if metadata["name"].is_null() && metadata["generateName"].is_null() {
        Walk { served, faults }.missing("metadata.name");
    }
}

struct Walk<'a> {
    served: &'a Served,
    faults: &'a mut Faults,
}

impl Walk<'_> {
    fn value(&mut self, schema: &Value, value: &mut Value, path: &str) {
        // Other tools keep their own templates in annotations.
        let is_unrendered =
            value.as_str().is_some_and(is_helm) && !path.starts_with("metadata.annotations");
        let unusable = is_unrendered.then(|| UNRENDERED.to_owned());
        if let Some(why) = unusable.or_else(|| values::wrong_type(schema, value)) {
            *value = Value::Null;
            return self.faults.reject(path, why);
        }
        let complaint = values::out_of_bounds(schema, value);
        match value {
            Value::Object(fields) if schema["type"] == "object" => {
                self.object(schema, fields, path)
            }
            Value::Array(elements) if schema["type"] == "array" => {
                for (index, element) in elements.iter_mut().enumerate() {
                    self.value(&schema["items"], element, &format!("{path}[{index}]"));
                }
            }
            _ => {}
        }
        if let Some(why) = complaint {
            self.faults.reject(path, why);
        }
    }

    fn object(&mut self, schema: &Value, fields: &mut Map<String, Value>, path: &str) {
        let known = &schema["properties"];
        fields.retain(|key, value| {
            match known.get(key).or(schema.get("additionalProperties")) {
                // kubectl and the API server take an empty field for an absent one.
                Some(_) if value.is_null() => {}
                Some(its_schema) => self.value(its_schema, value, &within(path, key)),
                None => {
                    self.unknown(path, key);
                    return false;
                }
            }
            !value.is_null()
        });
        for (key, field) in entries(known).filter(|(_, field)| !field["default"].is_null()) {
            fields
                .entry(key)
                .or_insert_with(|| field["default"].clone());
        }
        for key in required(schema).filter(|key| !fields.contains_key(*key)) {
            self.missing(&within(path, key));
        }
        self.one_of(items(&schema["oneOf"]), fields, path);
    }

    /// Each choice in our schemas is a list of required fields.
    fn one_of(&mut self, choices: &[Value], fields: &Map<String, Value>, path: &str) {
        let Some(first) = choices.first() else {
            return;
        };
        let is_common = |key: &str| {
            choices
                .iter()
                .all(|one| required(one).any(|its| its == key))
        };
        for key in required(first).filter(|key| is_common(key) && !fields.contains_key(*key)) {
            self.missing(&within(path, key));
        }
        let own: Vec<_> = choices
            .iter()
            .flat_map(required)
            .filter(|key| !is_common(key))
            .collect();
        let given = own.iter().filter(|key| fields.contains_key(**key)).count();
        let is_explained = own
            .iter()
            .any(|key| self.faults.is_explained(&within(path, key)));
        if given > 1 || (given == 0 && !is_explained) {
            let names = hints::listed(own.iter().copied(), "and");
            self.faults
                .error(path, format!("needs exactly one of {names}"));
            own.iter()
                .for_each(|key| self.faults.explain(&within(path, key)));
        }
    }

    fn missing(&mut self, field: &str) {
        if !self.faults.is_explained(field) {
            self.faults.reject(field, "is required");
        }
    }

    fn unknown(&mut self, parent: &str, key: &str) {
        let field = within(parent, key);
        match hints::for_unknown(self.served, parent, key) {
            Some((hint, meant)) => {
                self.faults.error(&field, format!("unknown field; {hint}"));
                self.faults.explain(&meant);
            }
            None => self.faults.error(&field, "unknown field"),
        }
    }
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    items(&schema["required"]).iter().filter_map(Value::as_str)
}
