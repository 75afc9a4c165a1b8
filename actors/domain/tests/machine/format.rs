//! Schema version 1 of the events, which every later release must read.

use serde_json::{Value, json};
use tranche_domain::Event;

/// One event of each type. Add lines; never change one.
const VERSION_1: &str = include_str!("events-v1.jsonl");

#[test]
fn every_stored_event_reads_and_is_written_the_same_way() {
    for line in VERSION_1.lines() {
        let event: Event = serde_json::from_str(line).expect(line);
        assert_eq!(json!(event), serde_json::from_str::<Value>(line).unwrap());
        assert!(!event.to_string().is_empty());
    }
}

#[test]
fn the_stored_events_cover_every_type() {
    let unknown = serde_json::from_value::<Event>(json!({"type": "?"}))
        .unwrap_err()
        .to_string();
    let (_, known) = unknown.split_once("expected one of").unwrap();
    for kind in known.split('`').skip(1).step_by(2) {
        assert!(
            VERSION_1.contains(&format!(r#"{{"type":"{kind}""#)),
            "no {kind}"
        );
    }
}
