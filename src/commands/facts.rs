//! The labelled lines and the table of steps that `status`, `why` and `replay` share.

use tranche_domain::Verdict;

use super::summary::StepSummary;
use crate::output::Cell;
use crate::paint::Tone;
use crate::trail::{Outline, Reading};
use crate::when;

pub type Rows = Vec<Vec<Cell>>;

/// A row for each, of which the first has the label.
pub fn labelled<T: Into<Cell>>(label: &str, values: impl IntoIterator<Item = T>) -> Rows {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    let row = |(label, value): (&str, T)| vec![Cell::new(Tone::Faint, label), value.into()];
    labels.zip(values).map(row).collect()
}

pub fn checks(readings: &[Reading], with_queries: bool) -> Rows {
    let lines = readings.iter().flat_map(|reading| {
        let (tone, mark) = match reading.verdict {
            Verdict::Pass => (Tone::Good, "pass"),
            Verdict::Fail => (Tone::Bad, "FAIL"),
            Verdict::NoData | Verdict::ProviderDown => (Tone::Wary, "????"),
        };
        let query = (reading.query.as_ref()).filter(|_| with_queries && tone != Tone::Good);
        let query = query.map(|text| Vec::from_iter(text.split_whitespace()).join(" "));
        let query = query.map(|text| Cell::new(Tone::Faint, format!("      {text}")));
        let verdict = Cell::new(tone, format!("{mark}  {}", reading.text));
        [verdict].into_iter().chain(query)
    });
    labelled("Checks:", lines)
}

pub fn release(outline: &Outline) -> Rows {
    let Outline {
        number, revision, ..
    } = outline;
    let images = Some(format!(" ({})", outline.images.join(", ")));
    let images = images.filter(|_| !outline.images.is_empty());
    let what = format!(
        "{number}, revision {revision}{}",
        images.unwrap_or_default()
    );
    let by = outline.by.as_ref().map(|user| format!(" by {user}"));
    let started = when::with_age(outline.started_at) + &by.unwrap_or_default();
    let noted = (outline.annotations.iter()).map(|(key, value)| format!("{key}: {value}"));
    let parts = [
        labelled("Release:", [what]),
        labelled("Changes:", outline.changes.iter().map(ToString::to_string)),
        labelled("Noted:", noted),
        labelled("Started:", [started]),
    ];
    parts.into_iter().flatten().collect()
}

/// Those before the present step have passed.
pub fn steps(steps: &[StepSummary], present: Option<(usize, Cell)>) -> Rows {
    let heading = ["STEP", "REPLICAS", "TRAFFIC", "PAUSE", "STATE"];
    let rows = (1..).zip(steps).map(|(number, step)| {
        let state = match &present {
            Some((at, _)) if number < *at => passed(),
            Some((at, state)) if number == *at => state.clone(),
            _ => "".into(),
        };
        let pause = match step.pause_seconds {
            None => "approval".into(),
            Some(0) => "-".into(),
            Some(seconds) => format!("{seconds}s"),
        };
        let plain = [
            number.to_string(),
            step.replicas.clone(),
            step.weight.map_or("-".into(), |weight| share(step, weight)),
            pause,
        ];
        plain.map(Cell::from).into_iter().chain([state]).collect()
    });
    let heading = heading.map(|text| Cell::new(Tone::Faint, text));
    [heading.into()].into_iter().chain(rows).collect()
}

/// `step` is the running one, if there is one.
pub fn traffic(weight: u32, step: Option<&StepSummary>) -> Rows {
    let shared = step.and_then(|step| step.shared_routing.as_ref());
    let told = match step {
        _ if let Some(name) = shared => format!("as TrafficRouting {name} says"),
        Some(step) if step.weight.is_none() && weight == 0 => "follows the pods".to_owned(),
        Some(step) => format!("{} to the new version", share(step, weight)),
        None => format!("{weight}% to the new version"),
    };
    labelled("Traffic:", [told])
}

fn share(step: &StepSummary, weight: u32) -> String {
    match (step.mirror, step.matches, weight) {
        (Some(copied), ..) => format!("a copy of {copied}"),
        (_, true, 0) => "matches".into(),
        (_, true, _) => format!("matches and {weight}%"),
        _ => format!("{weight}%"),
    }
}

pub fn passed() -> Cell {
    Cell::new(Tone::Good, "passed")
}
