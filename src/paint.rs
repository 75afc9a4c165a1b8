//! Colour on a terminal, and none in a pipe.

use std::io::stdout;
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use tranche_domain::{Ending, Severity, Standing};

use crate::output::printable;

/// It follows `NO_COLOR`, `CLICOLOR_FORCE` and `TERM`.
static HAS_COLOUR: LazyLock<bool> =
    LazyLock::new(|| AutoStream::choice(&stdout()) != ColorChoice::Never);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Wary,
    Bad,
}

/// The text, made [`printable`], in this tone.
pub fn paint(tone: Tone, text: &str) -> String {
    let style = match tone {
        _ if !*HAS_COLOUR => Style::new(),
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Busy => AnsiColor::Cyan.on_default(),
        Tone::Wary => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    };
    format!("{style}{}{style:#}", printable(text))
}

impl From<Standing> for Tone {
    fn from(standing: Standing) -> Tone {
        match standing {
            Standing::Failed | Standing::Blocked => Tone::Bad,
            Standing::AwaitingApproval | Standing::Doubtful | Standing::Paused => Tone::Wary,
            Standing::Progressing => Tone::Busy,
            Standing::Released => Tone::Good,
            Standing::Idle => Tone::Plain,
        }
    }
}

impl From<Ending> for Tone {
    fn from(ending: Ending) -> Tone {
        match ending {
            Ending::Promoted => Tone::Good,
            _ if ending.rejects_revision() => Tone::Bad,
            _ => Tone::Wary,
        }
    }
}

impl From<Option<Severity>> for Tone {
    fn from(severity: Option<Severity>) -> Tone {
        match severity {
            Some(Severity::Error) => Tone::Bad,
            Some(Severity::Warning) => Tone::Wary,
            Some(Severity::Info) => Tone::Strong,
            Some(Severity::Routine) => Tone::Plain,
            None => Tone::Faint,
        }
    }
}
