//! Printing for people and for programs.

use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::{Result, bail};
use serde::Serialize;

use crate::cli::Format;
use crate::paint::{Tone, paint};

/// Whether a terminal might act on it, or reorder the text around it.
fn is_unsafe(c: char) -> bool {
    let reorders = matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2066}'..='\u{2069}'
    );
    c.is_control() || reorders || matches!(c, '\u{2028}'..='\u{202e}')
}

/// Users' text with its control characters spelled out, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if is_unsafe(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// As one word of a command that its reader may paste into a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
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

/// Unlike `print!`, this does not panic on a closed pipe.
pub fn text(text: &str) -> Result<()> {
    let mut stdout = stdout().lock();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

pub fn line(line: &str) -> Result<()> {
    text(&format!("{line}\n"))
}

/// For whoever watches, and not for a program that reads the output.
pub fn aside(text: &str) -> Result<()> {
    Ok(writeln!(stderr(), "{}", printable(text))?)
}

/// JSON escapes only some of the characters that a terminal acts on. A pipe gets its very bytes.
pub fn json_line(json: &str) -> Result<()> {
    match stdout().is_terminal() {
        true => line(&escaped(json)),
        false => line(json),
    }
}

fn escaped(json: &str) -> String {
    let escape = |c: char| match is_unsafe(c) && c != '\n' {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.into(),
    };
    json.chars().map(escape).collect()
}

pub fn data(format: Format, value: &impl Serialize) -> Result<()> {
    match format {
        Format::Json => json_line(&serde_json::to_string_pretty(value)?),
        Format::Yaml => json_line(&format!(
            "---\n{}",
            serde_saphyr::to_string(value)?.trim_end()
        )),
        Format::Csv => bail!("this has no form in CSV"),
    }
}

#[derive(Clone)]
pub struct Cell {
    tone: Tone,
    text: String,
}

impl Cell {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Cell {
        let text = printable(text.as_ref());
        Cell { tone, text }
    }

    fn width(&self) -> usize {
        self.text.chars().count()
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Cell {
        Cell::new(Tone::Plain, text)
    }
}

/// A line for each row, with the cells aligned.
pub fn columns(rows: &[Vec<Cell>]) -> String {
    let width = |column| {
        (rows
            .iter()
            .filter_map(|row| row.get(column))
            .map(Cell::width))
        .max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<Cell>| {
        let padded = (row.iter().zip(&widths)).map(|(cell, width)| {
            paint(cell.tone, &cell.text) + &" ".repeat(width - cell.width() + 2)
        });
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_line_breaks_stay_text() {
        let printed = super::printable("ok\u{1b}[2J\nnäch\u{202e}");
        assert_eq!(printed, r"ok\u{1b}[2J\nnäch\u{202e}");
    }

    #[test]
    fn json_for_a_terminal_means_the_same_and_holds_no_control() {
        let value = serde_json::json!(["\u{9b}2J\u{7f}\u{202e}\u{1b}"]);
        let printed = super::escaped(&value.to_string());
        assert_eq!(printed, r#"["\u009b2J\u007f\u202e\u001b"]"#);
        assert_eq!(printed.parse::<serde_json::Value>().unwrap(), value);
    }
}
