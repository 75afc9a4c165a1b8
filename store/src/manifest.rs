//! `log.json`: the log's identity and format version. A log exists once this file does.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use crate::Error;
use crate::directory::{sync_directory, sync_file};

/// The newest format that this release reads, and the one that it writes.
pub const FORMAT_VERSION: u32 = 1;

pub const FILE: &str = "log.json";
/// The manifest's name until the rest of a new log is on disk.
pub const DRAFT_FILE: &str = "log.json.creating";

/// The log's id, or `None` if there is no manifest. Refuses a format that we do not know.
pub fn read_id(dir: &Path) -> Result<Option<Uuid>, Error> {
    #[derive(Deserialize)]
    struct Format {
        format: u64,
    }
    #[derive(Deserialize)]
    struct Identity {
        id: Uuid,
    }

    let path = dir.join(FILE);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.map_err(Error::reading(dir, &path))?,
    };
    let unreadable = |error| Error::damaged(dir, format!("{FILE} is unreadable ({error})"));
    // The version is read by itself, since a newer format may have changed all the rest.
    let Format { format } = serde_json::from_slice(&bytes).map_err(unreadable)?;
    if format > u64::from(FORMAT_VERSION) {
        return Err(Error::NewerFormat {
            dir: dir.to_owned(),
            found: format,
            supported: FORMAT_VERSION,
        });
    }
    if format == 0 {
        return Err(Error::damaged(
            dir,
            format!("{FILE} names format 0, which does not exist"),
        ));
    }
    let Identity { id } = serde_json::from_slice(&bytes).map_err(unreadable)?;
    Ok(Some(id))
}

pub fn write_draft(dir: &Path, id: Uuid) -> Result<(), Error> {
    let path = dir.join(DRAFT_FILE);
    let manifest = json!({ "format": FORMAT_VERSION, "id": id });
    fs::write(&path, format!("{manifest}\n")).map_err(Error::io("write", &path))?;
    sync_file(&path)?;
    sync_directory(dir)
}

pub fn publish_draft(dir: &Path) -> Result<(), Error> {
    // The other files' names must be durable before the name that vouches for them.
    sync_directory(dir)?;
    let path = dir.join(FILE);
    fs::rename(dir.join(DRAFT_FILE), &path).map_err(Error::io("create", &path))?;
    sync_directory(dir)
}
