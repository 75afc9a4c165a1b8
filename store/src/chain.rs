//! The stored line of an envelope, and the hash that ties it to the one before.
//!
//! An event's hash is the SHA-256 of its line with the previous hash in the place of its own.

use ring::digest::{Context, SHA256};

use crate::Envelope;

/// Stands for the previous hash of a stream's first event.
pub const ORIGIN: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// What follows the hash, which is the last member of a line.
const LINE_END: &[u8] = b"\"}";

/// Turns an envelope that holds the previous hash into one that holds its own, and its line.
pub fn link(mut envelope: Envelope) -> Result<(Envelope, Vec<u8>), String> {
    // Sorted keys print the same whether or not a reader's JSON maps keep their order.
    envelope.data.sort_all_objects();
    envelope.hash = sha256_hex(&[&encode(&envelope)?]);
    let line = encode(&envelope)?;
    // The parser has limits that the printer lacks, and an unreadable event would end its stream.
    match serde_json::from_slice::<Envelope>(&line) {
        Ok(read_back) if read_back == envelope => Ok((envelope, line)),
        Ok(_) => Err("an event would read back changed".into()),
        Err(error) => Err(format!("an event could not be read back: {error}")),
    }
}

/// Decodes a stored line if it follows from the previous hash.
pub fn verify(line: &[u8], previous_hash: &str) -> Result<Envelope, String> {
    let (content, hash) = split(line)?;
    if sha256_hex(&[content, previous_hash.as_bytes(), LINE_END]) != hash {
        return Err("the hash does not match the event and the one before it".into());
    }
    decode(line)
}

pub fn decode(line: &[u8]) -> Result<Envelope, String> {
    serde_json::from_slice(line).map_err(|error| format!("the event is not an envelope: {error}"))
}

/// The hash that a stored line claims, unchecked.
pub fn claimed_hash(line: &[u8]) -> Result<&str, String> {
    split(line).map(|(_, hash)| hash)
}

pub fn sha256_hex(pieces: &[&[u8]]) -> String {
    let mut context = Context::new(&SHA256);
    for piece in pieces {
        context.update(piece);
    }
    let digest = context.finish();
    let nibbles = digest
        .as_ref()
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 0xf]);
    nibbles
        .map(|nibble| char::from(b"0123456789abcdef"[usize::from(nibble)]))
        .collect()
}

fn encode(envelope: &Envelope) -> Result<Vec<u8>, String> {
    serde_json::to_vec(envelope).map_err(|error| format!("an event is not JSON: {error}"))
}

fn split(line: &[u8]) -> Result<(&[u8], &str), String> {
    line.strip_suffix(LINE_END)
        .and_then(|rest| rest.split_last_chunk::<{ ORIGIN.len() }>())
        .and_then(|(content, hash)| Some((content, str::from_utf8(hash).ok()?)))
        .ok_or_else(|| "the event does not end in a hash".into())
}
