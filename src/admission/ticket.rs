//! Fills in an `AccessTicket`, and keeps it from being stored.

use jiff::Timestamp;
use serde_json::{Value, json};
use tranche_cluster::command::AccessTicketSpec;
use tranche_cluster::json;

use super::{Admission, Admitted, Refusal, Request, Verdict};

/// The daemon asks for a ticket of this name at start-up.
pub const PROBE_NAME: &str = "admission-probe";
/// A refusal is the only sign that a validating webhook was called at all.
pub const PROBE_ANSWER: &str = "admission is in force";

pub(super) fn issue(admission: &Admission, request: &Request) -> Verdict {
    let token = admission
        .signer
        .issue(request.user.clone(), Timestamp::now());
    let spec = AccessTicketSpec {
        token: Some(token.map_err(|error| Refusal::Unavailable(error.to_string()))?),
        daemon: Some(admission.address.clone()),
    };
    let mut ticket = Value::clone(&request.new);
    json::set(&mut ticket, &["spec"], json!(spec));
    Ok(ticket.into())
}

pub(super) fn validate(admission: &Admission, request: &Request) -> Verdict {
    if !request.dry_run {
        let message = "an AccessTicket can only be created as a dry run";
        return Err(Refusal::Invalid(message.into()));
    }
    let token = request.new["spec"]["token"].as_str().unwrap_or_default();
    if request.new.name() == PROBE_NAME && admission.signer.verify(token, Timestamp::now()).is_ok()
    {
        return Err(Refusal::Invalid(PROBE_ANSWER.into()));
    }
    Ok(Admitted::default())
}
