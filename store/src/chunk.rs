//! A file of sealed events: zstd frames of their lines, by stream and `seq`, and then an index of
//! the frames, which `zstd -dc` skips. It is never changed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::directory::{create_directory, sync_directory};
use crate::record::Record;

pub const DIRECTORY: &str = "chunks";

/// A read of one stream unpacks about this much of each chunk.
const FRAME_BYTES: usize = 32 << 10;
const LEVEL: i32 = 3;
const FRAME_MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
const SKIPPABLE_MAGIC: [u8; 4] = 0x184D_2A50_u32.to_le_bytes();

/// What the database knows of a chunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    /// The positions that it covers. Retention and recovery leave some of them without an event.
    pub first: u64,
    pub last: u64,
    /// Counts its rewrites by retention.
    pub generation: u32,
    pub bytes: u64,
    index_offset: u64,
    index_crc: u32,
}

#[derive(Serialize, Deserialize)]
struct Frame {
    /// Of its first event.
    stream: String,
    seq: u64,
    offset: u64,
    bytes: u64,
    crc: u32,
}

impl Chunk {
    /// Returns once the file and its name are durable.
    pub fn write(
        dir: &Path,
        (first, last, generation): (u64, u64, u32),
        records: &mut [Record],
    ) -> Result<Chunk, Error> {
        let path = path(dir, first, last, generation);
        let (bytes, index_offset) = encode(records).map_err(Error::io("compress", &path))?;
        create_directory(&dir.join(DIRECTORY))?;
        let written = File::create(&path).and_then(|mut file| {
            file.write_all(&bytes)?;
            file.sync_all()
        });
        if let Err(error) = written {
            std::fs::remove_file(&path).ok();
            return Err(Error::io("write", &path)(error));
        }
        sync_directory(&dir.join(DIRECTORY))?;
        Ok(Chunk {
            first,
            last,
            generation,
            bytes: bytes.len() as u64,
            index_offset: index_offset as u64,
            index_crc: crc32fast::hash(&bytes[index_offset..]),
        })
    }

    pub fn path(&self, dir: &Path) -> PathBuf {
        path(dir, self.first, self.last, self.generation)
    }

    /// The error for a file that is not as it was written.
    pub fn damaged(&self, dir: &Path, how: &str) -> Error {
        let (name, Chunk { first, last, .. }) = (self.path(Path::new("")), self);
        Error::damaged(
            dir,
            format!(
                "{}, with positions {first} to {last}, {how}",
                name.display()
            ),
        )
    }

    /// Its events, in the order of the log.
    pub fn read(&self, dir: &Path) -> Result<Vec<Record>, Error> {
        let (mut file, frames) = Opened::new(self, dir)?;
        let mut records = Vec::new();
        for frame in &frames {
            for line in file.unpack(frame)?.lines() {
                records.push(file.record(line)?);
            }
        }
        records.sort_unstable_by_key(|record| record.position);
        Ok(records)
    }

    /// Its events of these streams, in the order of the log.
    pub fn read_streams(
        &self,
        dir: &Path,
        streams: &BTreeSet<String>,
    ) -> Result<Vec<Record>, Error> {
        let (mut file, frames) = Opened::new(self, dir)?;
        let mut records = Vec::new();
        for (index, frame) in frames.iter().enumerate() {
            let mut wanted = streams.range::<String, _>(&frame.stream..).peekable();
            let may_hold = |stream: &&String| {
                (frames.get(index + 1)).is_none_or(|next| **stream <= next.stream)
            };
            if !wanted.peek().is_some_and(may_hold) {
                continue;
            }
            let text = file.unpack(frame)?;
            let lines: Vec<_> = text.lines().collect();
            for stream in wanted.take_while(may_hold) {
                file.collect(&lines, (stream, 0), &mut records)?;
            }
        }
        records.sort_unstable_by_key(|record| record.position);
        Ok(records)
    }

    /// Its events of one stream, from `seq` on.
    pub fn read_stream(&self, dir: &Path, stream: &str, seq: u64) -> Result<Vec<Record>, Error> {
        let (mut file, frames) = Opened::new(self, dir)?;
        let later =
            frames.partition_point(|frame| (frame.stream.as_str(), frame.seq) <= (stream, seq));
        let candidates = frames.iter().skip(later.saturating_sub(1));
        let mut records = Vec::new();
        for frame in candidates.take_while(|frame| frame.stream.as_str() <= stream) {
            let text = file.unpack(frame)?;
            let lines: Vec<_> = text.lines().collect();
            file.collect(&lines, (stream, seq), &mut records)?;
        }
        Ok(records)
    }
}

/// The first and last position and the generation in the name of a chunk's file.
pub fn parse_name(path: &Path) -> Option<(u64, u64, u32)> {
    let name = path.file_name()?.to_str()?.strip_suffix(".zst")?;
    let (first, rest) = name.split_once('-')?;
    let (last, generation) = rest.split_once('.')?;
    Some((
        first.parse().ok()?,
        last.parse().ok()?,
        generation.parse().ok()?,
    ))
}

/// The lines of whatever frames can still be unpacked, without trusting the index.
pub fn carve(bytes: &[u8]) -> Vec<Record> {
    let starts = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&FRAME_MAGIC));
    let mut records = Vec::new();
    for start in starts {
        let mut text = Vec::new();
        if let Ok(decoder) = zstd::Decoder::with_buffer(&bytes[start..]) {
            // What came out before an error may be whole. The chain will tell.
            decoder.single_frame().read_to_end(&mut text).ok();
        }
        records.extend(text.split(|byte| *byte == b'\n').filter_map(Record::parse));
    }
    records
}

fn path(dir: &Path, first: u64, last: u64, generation: u32) -> PathBuf {
    dir.join(DIRECTORY)
        .join(format!("{first:020}-{last:020}.{generation}.zst"))
}

/// The file, and where its index begins.
fn encode(records: &mut [Record]) -> io::Result<(Vec<u8>, usize)> {
    records.sort_unstable_by(|a, b| a.key().cmp(&b.key()));
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    let (mut file, mut frames, mut rest) = (Vec::new(), Vec::new(), records.iter().peekable());
    while let Some(&first) = rest.peek() {
        let mut text = Vec::new();
        while let Some(record) = rest.next_if(|_| text.len() < FRAME_BYTES) {
            text.extend_from_slice(&record.line);
            text.push(b'\n');
        }
        let packed = compressor.compress(&text)?;
        frames.push(Frame {
            stream: first.stream.clone(),
            seq: first.seq,
            offset: file.len() as u64,
            bytes: packed.len() as u64,
            crc: crc32fast::hash(&packed),
        });
        file.extend(packed);
    }
    let (index, index_offset) = (serde_json::to_vec(&frames)?, file.len());
    file.extend(SKIPPABLE_MAGIC);
    file.extend(
        u32::try_from(index.len())
            .map_err(io::Error::other)?
            .to_le_bytes(),
    );
    file.extend(index);
    Ok((file, index_offset))
}

struct Opened<'a> {
    chunk: &'a Chunk,
    dir: &'a Path,
    file: File,
}

impl<'a> Opened<'a> {
    fn new(chunk: &'a Chunk, dir: &'a Path) -> Result<(Self, Vec<Frame>), Error> {
        let path = chunk.path(dir);
        let file = File::open(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => chunk.damaged(dir, "is missing"),
            _ => Error::io("open", &path)(error),
        })?;
        let mut opened = Self { chunk, dir, file };
        let index = opened.bytes(
            chunk.index_offset,
            chunk.bytes.saturating_sub(chunk.index_offset),
        )?;
        let json = index
            .get(8..)
            .filter(|_| crc32fast::hash(&index) == chunk.index_crc);
        let frames = json.and_then(|json| serde_json::from_slice(json).ok());
        let frames =
            frames.ok_or_else(|| chunk.damaged(dir, "has an index that fails its checksum"))?;
        Ok((opened, frames))
    }

    fn unpack(&mut self, frame: &Frame) -> Result<String, Error> {
        let packed = self.bytes(frame.offset, frame.bytes)?;
        let size = zstd::zstd_safe::get_frame_content_size(&packed)
            .ok()
            .flatten();
        let text = size
            .filter(|_| crc32fast::hash(&packed) == frame.crc)
            .and_then(|size| zstd::bulk::decompress(&packed, size.try_into().ok()?).ok())
            .and_then(|text| String::from_utf8(text).ok());
        text.ok_or_else(|| {
            let name = self.chunk.path(Path::new(""));
            let reason = format!(
                "the part of {} that begins with it fails its checksum",
                name.display()
            );
            Error::broken(&frame.stream, frame.seq, reason)
        })
    }

    /// Adds those of a frame's lines that are of this stream, from this `seq` on.
    fn collect(
        &self,
        lines: &[&str],
        from: (&str, u64),
        records: &mut Vec<Record>,
    ) -> Result<(), Error> {
        let start = lines.partition_point(|line| {
            Record::parse(line.as_bytes()).is_some_and(|record| record.key() < from)
        });
        for line in &lines[start..] {
            let record = self.record(line)?;
            if record.stream != from.0 {
                break;
            }
            records.push(record);
        }
        Ok(())
    }

    fn record(&self, line: &str) -> Result<Record, Error> {
        Record::parse(line.as_bytes())
            .ok_or_else(|| self.chunk.damaged(self.dir, "has a line that is no event"))
    }

    /// Fewer if the file is cut short, which fails the checksum.
    fn bytes(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(FRAME_BYTES);
        (self.file.seek(SeekFrom::Start(offset)))
            .and_then(|_| (&self.file).take(length).read_to_end(&mut bytes))
            .map_err(|error| Error::reading(self.dir, &self.chunk.path(self.dir))(error))?;
        Ok(bytes)
    }
}
