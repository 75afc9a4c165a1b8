//! Replays one name's events, and keeps what there is to say of one of its releases.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use tranche_cluster::status;
use tranche_domain::{
    Change, Ending, Event, Plan, Promotion, Release, Severity, Stage, Standing, State, Style,
};
use tranche_journal::Fold;
use tranche_store::Envelope;

use super::{Reading, Told};

const MOST_RELEASES: usize = 200;

/// Of the objects that have had the name, it is about the newest.
#[derive(Default)]
pub struct Dossier {
    chosen: Option<u32>,
    streams: Vec<String>,
    present: State,
    ready_new_pods: Option<u32>,
    /// Oldest first.
    pub releases: VecDeque<Outline>,
    /// The chosen release, or else the newest.
    pub release: Option<Outline>,
    /// The present one; or for a chosen release, as that left it.
    pub state: State,
    /// The last that the release ran by. Before any release, the present one.
    pub plan: Option<Arc<Plan>>,
    /// Its events, and the notable ones until the next release. Before any, the object's.
    pub frames: Vec<Frame>,
    /// Its last round of checks, and the gate that refuses.
    pub readings: Vec<Reading>,
}

/// Programs read these two: only add fields.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub number: u32,
    pub revision: String,
    pub images: Vec<String>,
    pub by: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<Ending>,
    pub reason: Option<String>,
    /// Why its revision was rejected. Unlike `reason`, it outlasts an undo.
    pub failure: Option<String>,
    pub changes: Vec<Change>,
    pub annotations: BTreeMap<String, String>,
}

/// An event, and where it leaves the rollout.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    pub seq: u64,
    pub time: Timestamp,
    pub r#type: String,
    pub actor: String,
    pub text: String,
    pub severity: Option<Severity>,
    pub bypass: Option<&'static str>,
    pub readings: Vec<Reading>,
    pub standing: Standing,
    pub message: String,
    pub step: usize,
    pub outcome: Option<Ending>,
    pub weight: u32,
    /// The release's revision has become the stable one.
    pub is_stable: bool,
    pub ready_new_pods: Option<u32>,
    pub replicas: Option<u32>,
    /// New pods run beside all the old ones, and do not take their places.
    pub old_pods_stay: bool,
    pub paused_until: Option<Timestamp>,
}

impl Dossier {
    pub fn about(chosen: Option<u32>) -> Dossier {
        Dossier {
            chosen,
            ..Dossier::default()
        }
    }

    /// For want of the log: what a state alone tells.
    pub fn of_state(state: State) -> Dossier {
        Dossier {
            release: state.progress.release.as_ref().map(Outline::of),
            plan: state.plan.clone(),
            state,
            ..Dossier::default()
        }
    }

    /// The UID of the object that it is about.
    pub fn stream(&self) -> Option<&str> {
        self.streams.last().map(String::as_str)
    }

    pub fn is_of_the_newest_release(&self) -> bool {
        let number = |outline: &Outline| outline.number;
        (self.releases.back())
            .is_none_or(|last| Some(last.number) == self.release.as_ref().map(number))
    }

    /// None for a late event of an earlier object.
    pub fn take(&mut self, envelope: &Envelope) -> Option<Frame> {
        if !self.streams.contains(&envelope.stream) {
            let mut streams = std::mem::take(&mut self.streams);
            streams.push(envelope.stream.clone());
            *self = Dossier {
                streams,
                ..Dossier::about(self.chosen)
            };
        }
        self.stream().filter(|stream| *stream == envelope.stream)?;
        let (told, had_claim) = (Told::of(envelope), self.present.has_claim());
        if let Some(event) = &told.event {
            self.present.fold(event, envelope);
            self.count_pods(event);
        }
        let is_new_release = self.outline(told.event.as_ref());
        let (frame, newest) = (self.frame(&told), self.releases.back());
        if (self.chosen).is_none_or(|chosen| newest.is_some_and(|one| one.number == chosen)) {
            if is_new_release {
                (self.frames, self.readings) = (Vec::new(), Vec::new());
            }
            let is_its_own = is_new_release || had_claim || newest.is_none();
            if is_its_own || frame.severity.is_some() {
                self.frames.push(frame.clone());
            }
            if is_its_own || self.chosen.is_none() {
                (self.state, self.release) = (self.present.clone(), newest.cloned());
            }
            if is_new_release || newest.is_none_or(|release| release.ended_at.is_none()) {
                self.plan = self.present.plan.clone();
            }
            self.keep_readings(&told);
        }
        Some(frame)
    }

    /// Whether a release has begun. After an adoption, one is there without its first event.
    fn outline(&mut self, event: Option<&Event>) -> bool {
        let Some(release) = &self.present.progress.release else {
            return false;
        };
        let is_known = |last: &mut Outline| last.number == release.number;
        let (known, mut outline) = (self.releases.pop_back_if(is_known), Outline::of(release));
        let is_new = known.is_none();
        if let Some(known) = known {
            outline.failure = known.failure.or(outline.failure);
            (outline.images, outline.by) = (known.images, known.by);
            (outline.changes, outline.annotations) = (known.changes, known.annotations);
        }
        if let Some(Event::ReleaseStarted {
            images,
            by,
            changes,
            annotations,
            ..
        }) = event.cloned()
        {
            (outline.images, outline.by) = (images, by);
            (outline.changes, outline.annotations) = (changes, annotations);
        }
        self.releases.push_back(outline);
        if self.releases.len() > MOST_RELEASES {
            self.releases.pop_front();
        }
        is_new
    }

    fn count_pods(&mut self, event: &Event) {
        use tranche_domain::Task::{FillUp, Promote, Retreat};
        self.ready_new_pods = match event {
            Event::ReleaseStarted { .. } | Event::TaskCompleted { task: Retreat, .. } => Some(0),
            Event::BatchReady { pods, .. } => Some(pods.ready),
            Event::BatchProgressed { ready, .. } => Some(*ready),
            Event::TaskCompleted {
                task: FillUp | Promote,
                ..
            } => self.present.running().and_then(|release| release.replicas),
            Event::Adopted { .. } => None,
            _ => self.ready_new_pods,
        }
    }

    fn keep_readings(&mut self, told: &Told) {
        match &told.event {
            Some(Event::ChecksMeasured { .. } | Event::GateRefused { .. }) => {
                self.readings = told.readings();
            }
            Some(
                Event::GateApproved { .. }
                | Event::GateSkipped { .. }
                | Event::TaskCompleted {
                    task: tranche_domain::Task::Gate(_),
                    ..
                },
            ) => self.readings.clear(),
            _ => {}
        }
    }

    fn frame(&self, told: &Told) -> Frame {
        let (envelope, state) = (told.envelope, &self.present);
        let release = state.progress.release.as_ref();
        Frame {
            seq: envelope.seq,
            time: envelope.time,
            r#type: envelope.kind.clone(),
            actor: envelope.actor.clone(),
            text: told.text(),
            severity: told.severity(),
            bypass: told.bypass(),
            readings: told.readings(),
            standing: state.standing(),
            message: status::in_words(state, None),
            step: release.map_or(0, |release| release.step),
            outcome: release.and_then(|release| release.ending),
            is_stable: release.is_some_and(|release| release.promotion == Promotion::Done),
            weight: state.progress.weight.percent(),
            ready_new_pods: self.ready_new_pods,
            replicas: release.and_then(|release| release.replicas),
            old_pods_stay: (state.plan.iter()).any(|plan| plan.style != Style::Partition),
            paused_until: match state.progress.stage {
                Stage::Paused { until, .. } => until,
                _ => None,
            },
        }
    }
}

impl Outline {
    fn of(release: &Release) -> Outline {
        let is_rejected = release.ending.is_some_and(Ending::rejects_revision);
        Outline {
            number: release.number,
            revision: release.revision.to_string(),
            images: Vec::new(),
            by: None,
            started_at: release.started_at,
            ended_at: release.ended_at,
            outcome: release.ending,
            reason: release.reason.clone(),
            failure: release.reason.clone().filter(|_| is_rejected),
            changes: Vec::new(),
            annotations: BTreeMap::new(),
        }
    }
}
