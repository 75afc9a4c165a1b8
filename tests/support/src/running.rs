//! A command that goes on while a story reads what it prints.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tranche_test_cluster::PATIENCE;

use crate::Output;

/// Dropping it kills the command.
pub struct Running {
    child: Child,
    /// Each with whether it is of standard output.
    lines: UnboundedReceiver<(bool, String)>,
    /// What has been read so far.
    pub output: Output,
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Running> {
        let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        let (sender, lines) = unbounded_channel();
        tokio::spawn(relay(child.stdout.take(), true, sender.clone()));
        tokio::spawn(relay(child.stderr.take(), false, sender));
        let output = Output::default();
        Ok(Running {
            child,
            lines,
            output,
        })
    }

    /// The next line, of either output, that holds this.
    pub async fn until(&mut self, part: &str) -> Result<String> {
        let search = async {
            while let Some(line) = self.next_line().await {
                if line.contains(part) {
                    return Some(line);
                }
            }
            None
        };
        match timeout(PATIENCE, search).await {
            Ok(Some(line)) => Ok(line),
            _ => bail!("it did not print {part:?}: {:?}", self.output),
        }
    }

    pub async fn end(mut self) -> Result<Output> {
        let drained = async { while self.next_line().await.is_some() {} };
        let drained = timeout(PATIENCE, drained).await;
        drained.with_context(|| format!("it did not end: {:?}", self.output))?;
        self.output.code = self.child.wait().await?.code().unwrap_or(-1);
        Ok(self.output)
    }

    async fn next_line(&mut self) -> Option<String> {
        let (is_stdout, line) = self.lines.recv().await?;
        match is_stdout {
            true => self.output.stdout += &format!("{line}\n"),
            false => self.output.stderr += &format!("{line}\n"),
        }
        Some(line)
    }
}

async fn relay(
    pipe: Option<impl AsyncRead + Unpin>,
    is_stdout: bool,
    sender: UnboundedSender<(bool, String)>,
) -> Option<()> {
    let mut lines = BufReader::new(pipe?).lines();
    loop {
        sender
            .send((is_stdout, lines.next_line().await.ok()??))
            .ok()?;
    }
}
