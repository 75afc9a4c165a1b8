//! The format as `docs/log-format.md` states it. Logs exist that hold these exact bytes.

use std::fs;

use ring::digest::{SHA256, digest};
use serde_json::json;

use crate::support::{append, event_key, new_log, open_sled, read_all};

fn sha256_hex(text: &str) -> String {
    let digest = digest(&SHA256, text.as_bytes());
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[tokio::test]
async fn version_1_stores_exactly_these_bytes() {
    const HASH: &str = "3bb715c1872df6195a9adc6e61af626ef6ebd9e0a9a4d727719075b3110c4c03";
    const CONTENT: &str = concat!(
        r#"{"id":"00000000-0000-0000-0000-000000000000","stream":"a","subject":"rollout/shop/web","#,
        r#""seq":1,"position":1,"time":"2026-03-01T12:00:00.5Z","type":"Noted","version":1,"#,
        r#""actor":"alice","release":"r1","cause":null,"data":{"a":[0.25,1e+21],"b":"é\n"}"#,
    );
    let (dir, log) = new_log();
    let mut append = append("a", 0, [json!({"b": "é\n", "a": [0.25, 1e21]})]);
    append.events[0].id = uuid::Uuid::nil();
    log.append(append).await.unwrap();
    let id = log.id();
    drop(log);

    let file = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    assert_eq!(
        file("log.json"),
        format!("{{\"format\":1,\"id\":\"{id}\"}}\n")
    );
    let checksum = sha256_hex(&format!("{id} 1"));
    assert_eq!(
        file("acknowledged"),
        format!("00000000000000000001 {checksum}\n")
    );

    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let database = open_sled(dir.path());
    let records = database.iter().map(Result::unwrap);
    let records: Vec<_> = records
        .map(|(key, value)| (text(&key), text(&value)))
        .collect();
    let one = "\0\0\0\0\0\0\0\x01";
    let head = format!(r#"{{"subject":"rollout/shop/web","seq":1,"hash":"{HASH}"}}"#);
    let expected = [
        (format!("g{one}"), format!("\0\x01a{one}")),
        ("h\0\x01a".into(), head),
        (format!("n\0\x10rollout/shop/web{one}"), "a".into()),
        (
            text(&event_key(1)),
            format!(r#"{CONTENT},"hash":"{HASH}"}}"#),
        ),
    ];
    assert_eq!(records, expected);
}

#[tokio::test]
async fn an_auditor_recomputes_the_chain_from_printed_lines() {
    let (_dir, log) = new_log();
    let data = (1..200).map(|n| json!({ "z": 1.0 / f64::from(n), "hash": "\"}", "a": u64::MAX }));
    log.append(append("a", 0, data)).await.unwrap();

    let mut previous = "0".repeat(64);
    for envelope in read_all(&log, "a") {
        let line = serde_json::to_string(&envelope).unwrap();
        assert_eq!(
            sha256_hex(&line.replace(&envelope.hash, &previous)),
            envelope.hash
        );
        previous = envelope.hash;
    }
}
