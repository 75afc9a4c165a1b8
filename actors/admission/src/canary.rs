//! Edits to a `Canary`.

use serde_json::Value;
use tranche_cluster::flagger::{self, Canary};
use tranche_cluster::{Object, View, json};

use crate::{Admitted, Refusal, Request, Verdict};

/// One that cannot work is stored, as under Flagger, and refused in its status. One that has a
/// primary has routes that follow its spec, so an edit that would break it is refused here.
pub fn validate(request: &Request, view: &View) -> Verdict {
    if !request.changes_the_spec() {
        return Ok(Admitted::default());
    }
    let plan =
        |object: &Object| flagger::plan(&Canary(object.clone()), view, flagger::default_policy());
    let built = request
        .old
        .as_ref()
        .filter(|old| flagger::has_built(view, old));
    let working = built.and_then(|old| {
        // The daemon's default may have changed since.
        let mut old = Value::clone(old);
        if let Some(router) = old["status"]["tranche"].get("router").cloned() {
            json::set(&mut old, &["spec", "provider"], router);
        }
        plan(&old.into()).ok()
    });
    let mut warnings = flagger::warnings(&Canary(request.new.clone()), view.settings());
    match (working, plan(&request.new)) {
        (Some(before), after) => {
            (after.and_then(|after| flagger::follows(&before, &after))).map_err(Refusal::Invalid)?
        }
        (None, Err(why)) => warnings.push(format!("Tranche will not run this Canary: {why}")),
        (None, Ok(_)) => {}
    }
    Ok(Admitted {
        changed: None,
        warnings,
    })
}
