//! Brings a log's files into use: creates a new set, or checks that an old one is whole.

use std::fs;
use std::path::Path;

use uuid::Uuid;

use crate::Error;
use crate::database::{self, Database};
use crate::manifest;
use crate::watermark::{self, Watermark};

/// A log's open files. The database is durable, and ends exactly at the watermark.
pub struct Storage {
    pub id: Uuid,
    pub database: Database,
    pub watermark: Watermark,
}

impl Storage {
    /// The id of the log in `dir`, or `None` if there is no log. Changes nothing.
    pub fn find(dir: &Path) -> Result<Option<Uuid>, Error> {
        let id = manifest::read_id(dir)?;
        let has = |name| dir.join(name).exists();
        let has_data = has(database::DIRECTORY) || has(watermark::FILE);
        if id.is_none() && has_data && !has(manifest::DRAFT_FILE) {
            return Err(Error::damaged(
                dir,
                format!("{} is missing", manifest::FILE),
            ));
        }
        Ok(id)
    }

    /// Call only when `find`, under the lock, found no log.
    pub fn create(dir: &Path) -> Result<Self, Error> {
        let id = Uuid::now_v7();
        manifest::write_draft(dir, id)?;
        // An interrupted creation can leave half a database, which never held an event.
        let leftover = dir.join(database::DIRECTORY);
        if leftover.exists() {
            fs::remove_dir_all(&leftover).map_err(Error::io("remove", &leftover))?;
        }
        let database = Database::create(dir)?;
        let watermark = Watermark::create(dir, id)?;
        manifest::publish_draft(dir)?;
        Ok(Self {
            id,
            database,
            watermark,
        })
    }

    pub fn open(dir: &Path, id: Uuid) -> Result<Self, Error> {
        let mut watermark = Watermark::open(dir, id)?;
        let database = Database::open(dir)?;
        let (acknowledged, found) = (watermark.position(), database.last_position()?);
        if found < acknowledged {
            return Err(Error::EventsLost {
                dir: dir.to_owned(),
                acknowledged,
                found,
            });
        }
        // Finds a gap at the cost of one read for each stream, however long the history is.
        let counted = database.count_events()?;
        if counted != found {
            let reason =
                format!("it ends at position {found}, but its streams hold {counted} events");
            return Err(Error::damaged(dir, reason));
        }
        // A crash came between a commit and its acknowledgement. The events are whole, so they stay.
        if found > acknowledged {
            watermark.record(found)?;
        }
        Ok(Self {
            id,
            database,
            watermark,
        })
    }
}
