//! Finds the events in a damaged log's files, trusting none of them. It changes nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use crate::database::{self, Database};
use crate::directory::{copy_directory, list, remove_scratch};
use crate::error::is_bad_sector;
use crate::head::Head;
use crate::record::Record;
use crate::{Cut, Envelope, Error, chunk, storage};

const LINE_START: &[u8] = b"{\"id\":\"";
const BLOCK_BYTES: u64 = 4096;

pub struct Salvage {
    chunks: Vec<PathBuf>,
    /// What the database has held. Several lines can claim a position: damaged ones, and those of
    /// an append that a crash cut off.
    tail: BTreeMap<u64, Vec<Record>>,
    /// What each copy of the database that opens says of the streams. It may be out of date.
    pub heads: Vec<(String, Head)>,
    pub cuts: Vec<Cut>,
}

impl Salvage {
    pub fn search(dir: &Path, scratch: &Path) -> Result<Salvage, Error> {
        let mut chunks = list(&dir.join(chunk::DIRECTORY))?;
        chunks.retain(|path| chunk::parse_name(path).is_some());
        let mut salvage = Salvage {
            chunks,
            tail: BTreeMap::new(),
            heads: Vec::new(),
            cuts: Vec::new(),
        };
        for name in [storage::AS_FOUND, database::DIRECTORY] {
            let source = dir.join(name);
            for path in [list(&source)?, list(&source.join("blobs"))?].concat() {
                if path.is_file() {
                    salvage.carve(&read_around_bad_sectors(&path)?);
                }
            }
            // Only sled can join the parts of a long line. It works on a copy, which it may spoil.
            match copy_directory(&source, &scratch.join(database::DIRECTORY)) {
                Err(Error::Io { source, .. }) if is_bad_sector(&source) => {}
                copied => copied?,
            }
            if let Ok(database) = Database::open(scratch) {
                let sealed = database.sealed_position().unwrap_or(0);
                for position in sealed.saturating_add(1)..=database.last_position().unwrap_or(0) {
                    salvage.add(database.record(position).ok().flatten());
                }
                salvage.heads.extend(database.heads().unwrap_or_default());
                salvage.cuts.extend(database.cuts().unwrap_or_default());
            }
            remove_scratch(scratch)?;
        }
        Ok(salvage)
    }

    pub fn sealed_position(&self) -> u64 {
        let names = self
            .chunks
            .iter()
            .filter_map(|path| chunk::parse_name(path));
        names.map(|(_, last, _)| last).max().unwrap_or(0)
    }

    /// Offers each position's candidates in order, the likeliest first.
    pub fn each(
        &self,
        mut take: impl FnMut(Vec<Record>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut waiting, mut tail) = (
            BTreeMap::<u64, Vec<Record>>::new(),
            self.tail.iter().peekable(),
        );
        // Chunks can overlap, so a position is complete only once a later one begins.
        for path in self.chunks.iter().map(Some).chain([None]) {
            let next = path
                .and_then(|path| chunk::parse_name(path))
                .map_or(u64::MAX, |name| name.0);
            while let Some((position, records)) = tail.next_if(|(position, _)| **position < next) {
                waiting
                    .entry(*position)
                    .or_default()
                    .extend(records.iter().cloned());
            }
            let later = waiting.split_off(&next);
            std::mem::replace(&mut waiting, later)
                .into_values()
                .try_for_each(&mut take)?;
            if let Some(path) = path {
                for record in chunk::carve(&read_around_bad_sectors(path)?) {
                    waiting.entry(record.position).or_default().push(record);
                }
            }
        }
        Ok(())
    }

    /// sled stores values as they are, so a line of one part can be read without it.
    fn carve(&mut self, bytes: &[u8]) {
        for start in (0..bytes.len()).filter(|at| bytes[*at..].starts_with(LINE_START)) {
            let mut values =
                serde_json::Deserializer::from_slice(&bytes[start..]).into_iter::<IgnoredAny>();
            if let Some(Ok(_)) = values.next() {
                let line = &bytes[start..start + values.byte_offset()];
                let is_event = serde_json::from_slice::<Envelope>(line).is_ok();
                self.add(Record::parse(line).filter(|_| is_event));
            }
        }
    }

    fn add(&mut self, record: Option<Record>) {
        let Some(record) = record else { return };
        let rivals = self.tail.entry(record.position).or_default();
        if !rivals.contains(&record) {
            rivals.push(record);
            // A line starts with its UUID v7, and the later of two appends is the one that counted.
            rivals.sort_by(|a, b| b.line.cmp(&a.line));
        }
    }
}

/// The file without the blocks that the disk cannot read.
fn read_around_bad_sectors(path: &Path) -> Result<Vec<u8>, Error> {
    let read = || -> io::Result<_> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        for block in 0..=file.metadata()?.len() / BLOCK_BYTES {
            file.seek(SeekFrom::Start(block * BLOCK_BYTES))?;
            match (&file).take(BLOCK_BYTES).read_to_end(&mut bytes) {
                Err(error) if !is_bad_sector(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(bytes)
    };
    read().map_err(Error::io("read", path))
}
