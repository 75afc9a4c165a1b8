//! A whole log as JSON Lines: a heading, the cuts, every stored line in order, and an end.

use std::io::{BufRead, Read, Write};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::audit::{self, Audit, Outline, Summary};
use crate::record::Record;
use crate::{Cut, Envelope, Error, FORMAT_VERSION, chain};

/// Bounds the memory that a file without line ends can take.
const LONGEST_LINE: u64 = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// How their files begin.
const COMPRESSORS: [(&[u8], &str); 2] = [(b"\x28\xb5\x2f\xfd", "zstd"), (b"\x1f\x8b", "gzip")];

/// The lines that are not events.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Marker {
    Log {
        format: u64,
        #[serde(default)]
        id: serde_json::Value,
    },
    Cut(Cut),
    End {
        position: u64,
        digest: String,
        checksum: String,
    },
    /// In the place of the end, for a reader that has no other way to learn why.
    Error(String),
}

/// The chains cover the events. This covers the log's id too.
fn checksum(
    Summary {
        id,
        position,
        digest,
        ..
    }: &Summary,
) -> String {
    chain::sha256_hex(&[format!("{id} {position} {digest}").as_bytes()])
}

fn end(summary: &Summary) -> Marker {
    Marker::End {
        position: summary.position,
        digest: summary.digest.clone(),
        checksum: checksum(summary),
    }
}

pub fn write(
    outline: &Outline,
    records: impl Iterator<Item = Result<Record, Error>>,
    mut output: impl Write,
) -> Result<Summary, Error> {
    let failed = |source| Error::ExportIo {
        action: "write",
        source,
    };
    let mut put = |line: &[u8]| {
        output
            .write_all(line)
            .and_then(|()| output.write_all(b"\n"))
            .map_err(failed)
    };
    let line =
        |marker: Marker| serde_json::to_vec(&marker).expect("strings and numbers are always JSON");
    put(&line(Marker::Log {
        format: FORMAT_VERSION.into(),
        id: outline.id.to_string().into(),
    }))?;
    for cut in &outline.cuts {
        put(&line(Marker::Cut(cut.clone())))?;
    }
    let outcome = audit::run(outline, records, &mut put);
    let last = outcome
        .as_ref()
        .map_or_else(|error| Marker::Error(error.to_string()), end);
    let ended = put(&line(last)).and_then(|()| output.flush().map_err(failed));
    outcome.and_then(|summary| ended.map(|()| summary))
}

/// Checks an export from its first line to its last.
pub fn verify_export(input: impl BufRead) -> Result<Summary, Error> {
    let mut export = Export::open(input)?;
    while export.next()?.is_some() {}
    export.finish().map(|(summary, _)| summary)
}

pub enum Item {
    Cut(Cut),
    Event(Record, Box<Envelope>),
}

/// Reads an export, and returns only what it has checked.
pub struct Export<R> {
    input: R,
    number: u64,
    id: Uuid,
    audit: Audit,
    has_events: bool,
    end: Vec<u8>,
}

impl<R: BufRead> Export<R> {
    pub fn open(input: R) -> Result<Self, Error> {
        let mut export = Self {
            input,
            number: 0,
            id: Uuid::nil(),
            audit: Audit::default(),
            has_events: false,
            end: Vec::new(),
        };
        let heading = export
            .line()?
            .and_then(|line| serde_json::from_slice(&line).ok());
        let Some(Marker::Log {
            format: format @ 1..,
            id,
        }) = heading
        else {
            return Err(export.wrong("it is not the heading of an export"));
        };
        if format > u64::from(FORMAT_VERSION) {
            return Err(Error::NewerExport {
                found: format,
                supported: FORMAT_VERSION,
            });
        }
        export.id = serde_json::from_value(id).map_err(|_| export.wrong("it names no log"))?;
        Ok(export)
    }

    pub fn id(&self) -> Uuid {
        self.id
    }

    /// `None` at the end, which `finish` checks.
    pub fn next(&mut self) -> Result<Option<Item>, Error> {
        let line = self
            .line()?
            .ok_or_else(|| self.wrong("the export stops before its end"))?;
        if let Some(record) = Record::parse(&line) {
            self.has_events = true;
            let envelope = self
                .audit
                .admit(&record)
                .map_err(|error| self.wrong(error.cause()))?;
            return Ok(Some(Item::Event(record, Box::new(envelope))));
        }
        match serde_json::from_slice(&line) {
            Ok(Marker::Cut(cut))
                if !self.has_events && !self.audit.heads().contains_key(&cut.stream) =>
            {
                self.audit.cut(cut.clone());
                Ok(Some(Item::Cut(cut)))
            }
            Ok(Marker::End { .. }) => {
                self.end = line;
                Ok(None)
            }
            Ok(Marker::Error(reason)) => Err(Error::ExportFailed { reason }),
            _ => Err(self.wrong("it is no event")),
        }
    }

    pub fn finish(mut self) -> Result<(Summary, Audit), Error> {
        let summary = self
            .audit
            .finish(self.id)
            .map_err(|error| self.wrong(error.cause()))?;
        if serde_json::to_vec(&end(&summary)).ok().as_ref() != Some(&self.end) {
            return Err(self.wrong("the lines before it do not add up to this end"));
        }
        while let Some(line) = self.line()? {
            if !line.trim_ascii().is_empty() {
                return Err(self.wrong("it comes after the end"));
            }
        }
        Ok((summary, self.audit))
    }

    fn line(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut line = Vec::new();
        self.number += 1;
        let read = (&mut self.input)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line);
        let length = read.map_err(|source| Error::ExportIo {
            action: "read",
            source,
        })?;
        if self.number == 1 {
            let mut compressors = COMPRESSORS.iter();
            if let Some((_, program)) = compressors.find(|(start, _)| line.starts_with(start)) {
                return Err(Error::CompressedExport { program });
            } else if line.starts_with(BYTE_ORDER_MARK) {
                line.drain(..BYTE_ORDER_MARK.len());
            }
        }
        let is_ended = line.pop_if(|last| *last == b'\n').is_some();
        line.pop_if(|last| *last == b'\r');
        let is_cut = || serde_json::from_slice::<IgnoredAny>(&line).is_err_and(|why| why.is_eof());
        if !is_ended && !line.trim_ascii().is_empty() && is_cut() {
            return Err(self.wrong("the export stops in the middle of it"));
        }
        if str::from_utf8(&line).is_err() {
            return Err(self.wrong("it is not text"));
        }
        Ok((length > 0).then_some(line))
    }

    fn wrong(&self, reason: impl Into<String>) -> Error {
        Error::BadExport {
            line: self.number,
            reason: reason.into(),
        }
    }
}
