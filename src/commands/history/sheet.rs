//! The history as CSV. Programs read it: only add columns, at the end.

use anyhow::Result;

use crate::output::printable;
use crate::trail::Told;

const COLUMNS: [&str; 13] = [
    "time",
    "namespace",
    "kind",
    "name",
    "release",
    "seq",
    "type",
    "actor",
    "text",
    "details",
    "bypass",
    "stream",
    "hash",
];

pub fn heading() -> Result<String> {
    line(COLUMNS)
}

pub fn row(told: &Told) -> Result<String> {
    let (envelope, [kind, namespace, name]) = (told.envelope, told.object());
    line([
        &format!("{:.3}", envelope.time),
        namespace,
        kind,
        name,
        envelope.release.as_deref().unwrap_or_default(),
        &envelope.seq.to_string(),
        &envelope.kind,
        &envelope.actor,
        &told.text(),
        &told.details().join("; "),
        told.bypass().unwrap_or_default(),
        &envelope.stream,
        &envelope.hash,
    ])
}

fn line(cells: [&str; COLUMNS.len()]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells.map(inert))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet takes a cell that begins with an apostrophe for text. One that splits at
/// semicolons ignores our quotes, so what follows a semicolon is treated as a cell too.
fn inert(cell: &str) -> String {
    let defuse = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    printable(cell).split_inclusive(';').map(defuse).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_can_begin_a_formula_or_a_row() {
        for (cell, written) in [
            ("=cmd|' /C calc'!A0", "'=cmd|' /C calc'!A0"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("\t-1", r"\t-1"),
            ("fine;+1; \"=2", "fine;'+1;' \"=2"),
            ("a = b\r\n=1", r"a = b\r\n=1"),
        ] {
            assert_eq!(super::inert(cell), written);
        }
    }
}
