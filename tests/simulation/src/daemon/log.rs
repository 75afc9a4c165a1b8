//! One stream, in memory. It outlives the daemon, unless it is lost or an older copy is put back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;
use tranche_domain::{Event, Mark, State, evolve, wanted};

#[derive(Default)]
pub struct Log {
    pub id: u32,
    /// Each is stored whole or not at all.
    pub appends: Vec<(Vec<Event>, Timestamp)>,
    /// Every event that was ever stored, with the cluster's time: for the verdict and the reader.
    pub all: Vec<(Timestamp, Event)>,
    /// The image of each revision that has had a release.
    pub images: BTreeMap<String, String>,
}

impl Log {
    pub(super) fn append(&mut self, events: &[Event], time: Timestamp, cluster_time: Timestamp) {
        for event in events {
            if let Event::ReleaseStarted {
                revision, images, ..
            } = event
            {
                self.images.insert(revision.to_string(), images.concat());
            }
            self.all.push((cluster_time, event.clone()));
        }
        self.appends.push((events.to_vec(), time));
    }

    /// Through JSON, so that whatever its encoding loses is lost here too.
    pub(super) fn replay(&self) -> State {
        let mut state = State::default();
        for (events, time) in &self.appends {
            for event in events {
                let stored =
                    serde_json::from_value(json!(event)).expect("an event can be read back");
                assert_eq!(*event, stored, "an event changes when it is stored");
                state = evolve(state, &stored, *time);
            }
        }
        state
    }

    /// Checks and gates are asked again and again.
    pub fn keeps_asking(&self) -> bool {
        wanted(&self.replay()).is_some_and(|found| found.checks.is_some() || found.gate.is_some())
    }

    pub(super) fn name(&self) -> String {
        format!("log-{}", self.id)
    }

    /// Goes back to a backup of at most so many appends, and says how many are lost. It is older
    /// than the last write of status, as the guarantee assumes.
    pub fn restore(&mut self, most: usize, checkpoint: Option<Mark>) -> usize {
        let shown = checkpoint.filter(|mark| mark.log == self.name());
        let (shown, mut seq) = (shown.map_or(0, |mark| mark.seq), 0);
        let is_older = |(events, _): &&(Vec<Event>, Timestamp)| {
            seq += events.len() as u64;
            seq < shown
        };
        let kept = self.appends.iter().take(most).take_while(is_older).count();
        self.appends.split_off(kept).len()
    }

    pub fn lose(&mut self) {
        self.id += 1;
        self.appends.clear();
    }
}
