//! The last acknowledged position, kept outside sled, which opens a cut file without complaint.

use std::fs::{self, File};
use std::io::{ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::Error;
use crate::chain::sha256_hex;

pub const FILE: &str = "acknowledged";

pub struct Watermark {
    path: PathBuf,
    file: File,
    log_id: Uuid,
    position: u64,
}

impl Watermark {
    pub fn create(dir: &Path, log_id: Uuid) -> Result<Self, Error> {
        let path = dir.join(FILE);
        let file = File::create(&path).map_err(Error::io("create", &path))?;
        let mut watermark = Self {
            path,
            file,
            log_id,
            position: 0,
        };
        watermark.record(0)?;
        Ok(watermark)
    }

    pub fn open(dir: &Path, log_id: Uuid) -> Result<Self, Error> {
        let path = dir.join(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::damaged(dir, format!("the file `{FILE}` is missing")));
            }
            result => result.map_err(Error::reading(dir, &path))?,
        };
        let position = decode(log_id, &bytes).ok_or_else(|| {
            Error::damaged(
                dir,
                format!("the file `{FILE}` is unreadable, or not of the log that `log.json` names"),
            )
        })?;
        let file = File::options()
            .write(true)
            .open(&path)
            .map_err(Error::io("open", &path))?;
        Ok(Self {
            path,
            file,
            log_id,
            position,
        })
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Call only once the database is durable up to `position`.
    pub fn record(&mut self, position: u64) -> Result<(), Error> {
        // One fixed-size write within one sector: it cannot tear, and needs no rename.
        let line = encode(self.log_id, position);
        self.file
            .rewind()
            .and_then(|()| self.file.write_all(line.as_bytes()))
            .and_then(|()| self.file.sync_data())
            .map_err(Error::io("write to", &self.path))?;
        self.position = position;
        Ok(())
    }
}

fn encode(log_id: Uuid, position: u64) -> String {
    let checksum = sha256_hex(&[format!("{log_id} {position}").as_bytes()]);
    format!("{position:020} {checksum}\n")
}

fn decode(log_id: Uuid, bytes: &[u8]) -> Option<u64> {
    let line = str::from_utf8(bytes).ok()?;
    let position = line.split_once(' ')?.0.parse().ok()?;
    (line == encode(log_id, position)).then_some(position)
}
