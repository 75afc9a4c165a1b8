//! Parsers of a single text.

use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::Value;
use tranche_analysis::parsers;
use tranche_cluster::{checks, json};
use tranche_domain::Weight;

use crate::ticket::Signer;

pub(super) fn amount(text: &str) {
    if let Ok(weight) = text.parse::<Weight>() {
        assert!(weight <= Weight::ALL);
        assert_eq!(weight.to_string().parse(), Ok(weight));
    }
    let written = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    for total in [0, 1, 7, u32::MAX] {
        if let Some(share) = json::share_of(&written, total) {
            assert!(share.rounded_up - share.rounded_down <= 1);
        }
        if let Some(amount) = json::amount(&written) {
            assert!(amount.of(total) <= total);
            assert_eq!(json::amount(&json::from_amount(amount)), Some(amount));
        }
    }
}

pub(super) fn duration(text: &str) {
    if let Ok(span) = checks::span(Some(&text.to_owned()), 0) {
        let again = format!("{}.{:09}s", span.as_secs(), span.subsec_nanos());
        assert_eq!(checks::span(Some(&again), 0), Ok(span));
    }
}

pub(super) fn export(text: &str) {
    let verify = |text: &str| tranche_store::verify_export(text.as_bytes());
    if verify(text).is_ok() {
        let (before_its_end, _) = text.trim_ascii_end().rsplit_once('\n').unwrap_or_default();
        assert!(verify(before_its_end).is_err());
    }
}

pub(super) fn template(text: &str) {
    let rendered = parsers::template(text, &|name| match name {
        "target" | "namespace" => Ok("{{ web }}%s".into()),
        _ => Err(format!("no {name}")),
    });
    if !text.contains("{{") {
        assert_eq!(rendered.as_deref(), Ok(text.trim()));
    }
}

/// A JSON pointer, and from the second line on a provider's reply.
pub(super) fn reply(text: &str) {
    let (pointer, reply) = text.split_once('\n').unwrap_or_default();
    let Ok(reply) = serde_json::from_str::<Value>(reply) else {
        return;
    };
    for values in [parsers::prometheus(&reply), parsers::datadog(&reply)] {
        assert!(values.is_err() || reply["status"] != "error");
    }
    assert!(parsers::web(&reply, pointer).unwrap_or_default().len() <= 1);
}

/// The text is a ticket, a user's name, and something to splice into that user's ticket.
pub(super) fn ticket(text: &str) {
    static SIGNER: LazyLock<Signer> = LazyLock::new(|| Signer::generate().expect("a key"));
    let now = Timestamp::UNIX_EPOCH;
    assert!(SIGNER.verify(text, now).is_err() && !SIGNER.is_webhook_secret(text));
    let user = UserInfo {
        username: Some(text.to_owned()),
        ..UserInfo::default()
    };
    let ticket = SIGNER.issue(user.clone(), now).expect("a ticket");
    assert_eq!(SIGNER.verify(&ticket, now).ok(), Some(user));
    let (head, tail) = ticket.split_at(text.bytes().map(usize::from).sum::<usize>() % ticket.len());
    let spliced = format!("{head}{text}{tail}");
    assert_eq!(SIGNER.verify(&spliced, now).is_ok(), text.is_empty());
}
