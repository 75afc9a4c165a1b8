//! What an error means for the exit code.

use std::fmt;
use std::io::ErrorKind;

use anyhow::Result;

/// Marks an error as one of usage or connection, which has its own exit code.
#[derive(Debug)]
pub struct UsageOrConnection(pub &'static str);

impl fmt::Display for UsageOrConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl UsageOrConnection {
    pub fn caused(error: &anyhow::Error) -> bool {
        let from_kube = error.chain().find_map(|e| e.downcast_ref::<kube::Error>());
        error.is::<UsageOrConnection>()
            || from_kube.is_some_and(|e| !matches!(e, kube::Error::Api(_)))
    }
}

/// Whether the reader of the output has stopped early, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io_error = match error.downcast_ref() {
        Some(tranche_store::Error::ExportIo {
            action: "write",
            source,
        }) => Some(source),
        _ => error.downcast_ref::<std::io::Error>(),
    };
    io_error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

/// For a command with a verdict, which a closed pipe must not turn into a success.
pub fn past_a_closed_pipe(printed: Result<()>) -> Result<()> {
    match printed {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        other => other,
    }
}
