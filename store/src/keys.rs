//! The keys of the one sled tree. Numbers are big-endian, so keys sort in the order of the log.

/// The longest stream or subject, in bytes. It keeps sled's pages small.
pub const MAX_NAME_BYTES: usize = 512;

pub const HEADS: &[u8] = b"h";
pub const POSITIONS: &[u8] = b"g";
pub const CHUNKS: &[u8] = b"c";
pub const CUTS: &[u8] = b"x";
pub const LOST: &[u8] = b"l";
const EVENTS: &[u8] = b"s";
const SUBJECTS: &[u8] = b"n";

pub fn event_part(stream: &str, seq: u64, part: u32) -> Vec<u8> {
    [
        EVENTS,
        &name(stream),
        &seq.to_be_bytes(),
        &part.to_be_bytes(),
    ]
    .concat()
}

/// What the parts of the event at an `event_address` begin with.
pub fn event_parts(address: &[u8]) -> Vec<u8> {
    [EVENTS, address].concat()
}

pub fn head(stream: &str) -> Vec<u8> {
    [HEADS, &name(stream)].concat()
}

pub fn position(position: u64) -> Vec<u8> {
    [POSITIONS, &position.to_be_bytes()].concat()
}

pub fn chunk(last_position: u64) -> Vec<u8> {
    [CHUNKS, &last_position.to_be_bytes()].concat()
}

pub fn cut(stream: &str) -> Vec<u8> {
    [CUTS, &name(stream)].concat()
}

/// The stream in a `head` key.
pub fn stream_of_head(key: &[u8]) -> Option<&str> {
    str::from_utf8(key.get(HEADS.len() + 2..)?).ok()
}

/// The inverse of `event_address`.
pub fn addressed(value: &[u8]) -> Option<(&str, u64)> {
    let (stream, seq) = value.get(2..)?.split_last_chunk()?;
    Some((str::from_utf8(stream).ok()?, u64::from_be_bytes(*seq)))
}

/// The value under a `position` key.
pub fn event_address(stream: &str, seq: u64) -> Vec<u8> {
    [&name(stream)[..], &seq.to_be_bytes()].concat()
}

pub fn subject_stream(subject: &str, first_position: u64) -> Vec<u8> {
    [SUBJECTS, &name(subject), &first_position.to_be_bytes()].concat()
}

/// The position that ends a `position`, `chunk` or `subject_stream` key.
pub fn trailing_position(key: &[u8]) -> Option<u64> {
    key.last_chunk().copied().map(u64::from_be_bytes)
}

/// The length comes first so that no name is a prefix of another.
fn name(name: &str) -> Vec<u8> {
    // A name too long for the field was never stored, and must only fail to match.
    let length = u16::try_from(name.len()).unwrap_or(u16::MAX);
    [&length.to_be_bytes(), name.as_bytes()].concat()
}
