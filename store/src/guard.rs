//! Calls sled, which answers damaged bytes with a panic as often as with an error.

use std::cell::Cell;
use std::io::ErrorKind;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::error::is_bad_sector;
use crate::{Error, database};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the panics that become an [`Error`] from being printed too. Call it once, in `main`.
pub fn silence_caught_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !IS_GUARDED.get() {
            print(panic);
        }
    }));
}

pub fn guarded<T>(
    dir: &Path,
    action: &'static str,
    call: impl FnOnce() -> sled::Result<T>,
) -> Result<T, Error> {
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(call));
    IS_GUARDED.set(was_guarded);
    let is_damage = |error: &std::io::Error| {
        matches!(
            error.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::InvalidData
        ) || (action == "open" && is_bad_sector(error))
    };
    let reason = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(sled::Error::Io(error))) if !is_damage(&error) => {
            return Err(Error::io(action, &dir.join(database::DIRECTORY))(error));
        }
        Ok(Err(sled::Error::Corruption { .. })) => {
            "it is cut short, or fails a checksum".to_owned()
        }
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
            tracing::debug!(message, "sled gave up");
            "its contents contradict one another".to_owned()
        }
    };
    Err(Error::damaged(
        dir,
        format!("cannot {action} its database ({reason})"),
    ))
}
