//! Printing for people and for programs.

use std::io::{Write, stdout};

use anyhow::Result;
use serde::Serialize;

use crate::cli::Format;

/// Users' text with its control characters spelled out, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::new();
    for c in text.chars() {
        if c.is_control() || reorders(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// An error's causes on one line, without those that only repeat the one before.
pub fn explain(error: &anyhow::Error) -> String {
    let mut said: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            said.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if !said.last().is_some_and(|last| last.contains(&text)) {
            said.push(text);
        }
    }
    said.join(": ")
}

/// Unlike `println!`, this does not panic on a closed pipe.
pub fn line(text: &str) -> Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

pub fn data(format: Format, value: &impl Serialize) -> Result<()> {
    match format {
        Format::Json => line(&serde_json::to_string_pretty(value)?),
        Format::Yaml => line(&format!(
            "---\n{}",
            serde_saphyr::to_string(value)?.trim_end()
        )),
    }
}

/// The first row is the heading.
pub fn table(rows: &[Vec<String>]) -> Result<()> {
    let cells = |row: &Vec<String>| row.iter().map(|cell| printable(cell)).collect();
    let rows: Vec<Vec<String>> = rows.iter().map(cells).collect();
    let width = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    rows.iter().try_for_each(|row| {
        let padded = (row.iter().zip(&widths)).map(|(cell, width)| format!("{cell:<width$}  "));
        line(padded.collect::<String>().trim_end())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_line_breaks_stay_text() {
        let printed = super::printable("ok\u{1b}[2J\nnäch\u{202e}");
        assert_eq!(printed, r"ok\u{1b}[2J\nnäch\u{202e}");
    }
}
