//! JSON objects, one after another. Each is YAML too, and that parser knows where its fields are.

use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::documents::Documents;
use super::{Flaw, Position};

/// False if the text is left for YAML, which can also begin with a brace.
pub(super) fn read(text: &str, documents: &mut Documents) -> bool {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut start, mut error) = (Vec::new(), 0, None);
    while let Some(rest) = text.get(start..).map(str::trim_start) {
        if !rest.is_empty() && !rest.starts_with('{') {
            return false;
        }
        match values.next() {
            None => break,
            Some(Ok(_)) => pieces.extend(text.get(start..values.byte_offset())),
            Some(Err(_)) if pieces.is_empty() => return false,
            Some(Err(found)) => error = Some(found),
        }
        if error.is_some() {
            break;
        }
        start = values.byte_offset();
    }
    let mut origin = Position::START;
    for piece in pieces {
        // In JSON, a tab can only be white space.
        documents.read(&piece.replace('\t', " "), origin);
        origin = origin.after(piece);
    }
    if let Some(error) = error {
        let (line, column, why) = (error.line(), error.column().max(1), error.to_string());
        let why = why.split(" at line ").next().unwrap_or_default();
        let flaw = Flaw::of_syntax(Position { line, column }, format!("not valid JSON: {why}"));
        documents.lose(text.get(start..).unwrap_or_default(), flaw);
    }
    true
}
