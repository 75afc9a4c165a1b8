//! A unit: a few fields that the versions spell differently, and that are converted together.

use serde_json::{Map, Value};

use super::Version;
use crate::json;

pub(super) type Path = &'static [&'static str];

pub(super) struct Unit {
    /// Its key in the stash. Stored objects hold it, so it cannot change.
    pub name: &'static str,
    /// Those of both versions.
    pub fields: &'static [Path],
    /// A field whose coming or going counts as an edit of the unit.
    pub depends_on: Option<Path>,
    /// Rewrites the fields for that version, and may lose something.
    pub translate: fn(&mut Value, Version),
    /// After an edit, gives a translated object the unedited parts of the stashed form.
    pub salvage: Option<fn(&mut Value, &Value, Version)>,
}

impl Unit {
    /// Converts the unit, to its `stashed` form if that still says the same. Returns the form that
    /// it had, if converting back would not give that.
    pub(super) fn convert(
        &self,
        object: &mut Value,
        stashed: &Value,
        to: Version,
    ) -> Option<Value> {
        let source = self.form(object);
        let leads_back = |converted: &Value| {
            let mut back = converted.clone();
            (self.translate)(&mut back, to.other());
            self.form(&back) == source
        };
        if let Some(restored) = self.with_form(object, stashed).filter(leads_back) {
            *object = restored;
            return None;
        }
        (self.translate)(object, to);
        if let Some(salvage) = self.salvage {
            salvage(object, stashed, to);
        }
        (!leads_back(object)).then_some(source)
    }

    /// The values of its fields, each under the last part of its path.
    fn form(&self, object: &Value) -> Value {
        let present = |path: &Path| !json::at(object, path).is_null();
        let values = (self.fields.iter().copied().filter(present))
            .map(|path| (key(path).to_owned(), json::at(object, path).clone()));
        let witness = self.depends_on.filter(present);
        let witness = witness.map(|path| (key(path).to_owned(), true.into()));
        values.chain(witness).collect::<Map<_, _>>().into()
    }

    fn with_form(&self, object: &Value, form: &Value) -> Option<Value> {
        let mut changed = form.is_object().then(|| object.clone())?;
        for path in self.fields {
            put(&mut changed, path, form[key(path)].clone());
        }
        (self.form(&changed) == *form).then_some(changed)
    }
}

fn key(path: Path) -> &'static str {
    path.last().copied().unwrap_or_default()
}

pub(super) fn take(object: &mut Value, path: &[&str]) -> Value {
    let value = json::at(object, path).clone();
    json::remove(object, path);
    value
}

/// Null removes the field. Only annotations get their parent made: server-side apply has parts of
/// objects converted, and must not get more back.
pub(super) fn put(object: &mut Value, path: &[&str], value: Value) {
    let fits = match path {
        ["metadata", "annotations", _] => value.is_string(),
        [parents @ .., _] => !value.is_null() && json::at(object, parents).is_object(),
        [] => false,
    };
    if fits {
        json::set(object, path, value);
    } else {
        json::remove(object, path);
    }
}
