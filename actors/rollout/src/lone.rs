//! The small actor of an object that acts without a rollout. It has a stream of its own, in which
//! each request is recorded before it is acted on.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::{error, warn};
use tranche_cluster::{
    Backoff, Kind, Object, Owner, Pace, View, Write, WriteError, outlast_panics,
};
use tranche_domain::{Event, Input};
use tranche_journal::{Decided, Fold, Journal, JournalError, keep, replay};
use tranche_store::{Envelope, Log};

use crate::registry::describe;
use crate::{Services, stream};

/// What its stream says so far.
pub(crate) trait Told: Default + Serialize + DeserializeOwned + 'static {
    const KIND: Kind;

    /// The objects that need such an actor.
    fn objects(view: &View) -> Vec<Object>;

    fn note(&mut self, event: Event);

    fn next(&self, moment: &Moment) -> Next;

    /// Whether what was asked for has been confirmed, so that a further write is a repair.
    fn is_settled(&self) -> bool {
        false
    }
}

#[derive(Serialize, Deserialize)]
struct Replayed<T> {
    journal: Journal,
    told: T,
}

/// The name of its snapshots.
const REPLAYED: &str = "lone";

impl<T: Told> Fold for Replayed<T> {
    fn after(seq: u64) -> Self {
        Replayed {
            journal: Journal::after(seq),
            told: T::default(),
        }
    }

    fn fold(&mut self, event: &Event, envelope: &Envelope) {
        self.journal.fold(event, envelope);
        self.told.note(event.clone());
    }
}

pub(crate) struct Moment<'a> {
    pub(crate) view: &'a View<'a>,
    pub(crate) owner: &'a Owner,
    pub(crate) now: Timestamp,
    /// Another writer keeps undoing one of ours.
    pub(crate) fight: Option<&'a str>,
    /// Why the last write failed, until it is time to try again.
    pub(crate) refusal: Option<(&'a WriteError, Timestamp)>,
    /// No dispensable write has been refused since the last event.
    pub(crate) tidies: bool,
}

pub(crate) enum Next {
    Record(Event),
    /// Even on a full disk.
    RecordUrgently(Event),
    Write(Box<Write>),
    /// For a change in what it read, or else until this time.
    Wait(Option<Timestamp>),
    Stop,
}

pub(crate) async fn supervise<T: Told>(services: Services) {
    let mut reader = services.cache.reader();
    let mut tasks = HashMap::<String, JoinHandle<()>>::new();
    loop {
        tasks.retain(|_, task| !task.is_finished());
        let objects = T::objects(&reader.view());
        for object in objects
            .iter()
            .filter(|object| services.drives(T::KIND, object))
        {
            let owner = Owner::of(T::KIND, object);
            (tasks.entry(owner.uid.clone()))
                .or_insert_with(|| actix::spawn(drive_or_report::<T>(owner, services.clone())));
        }
        reader.changed().await;
    }
}

async fn drive_or_report<T: Told>(owner: Owner, services: Services) {
    let what = format!(
        "the actor of {} {}/{}",
        owner.kind, owner.namespace, owner.name
    );
    let Err(failure) = outlast_panics(&what, || drive::<T>(&owner, &services)).await else {
        return;
    };
    let (kind, namespace, name) = (owner.kind, owner.namespace, owner.name);
    error!(%kind, namespace, name, "{}", describe(&failure));
    if let JournalError::Store(failure) = failure
        && failure.is_fatal()
    {
        services.fatal.send(failure).ok();
    }
}

/// What earlier writes mean for the next.
#[derive(Default)]
struct Restraint {
    pace: Pace,
    /// With whether it binds routine writes too.
    not_before: Option<(Timestamp, bool)>,
    /// With when it counts as over.
    fight: Option<(String, Timestamp)>,
    refusal: Option<WriteError>,
    gave_up_tidying: bool,
}

async fn replay_when_reachable<F: Fold>(log: &Log, owner: &Owner) -> Result<F, JournalError> {
    let mut backoff = Backoff::default();
    loop {
        match replay(log, &owner.uid, REPLAYED) {
            Err(JournalError::Store(error)) if error.is_unavailable() => warn!("{error}"),
            replayed => return replayed,
        }
        sleep(backoff.next_delay()).await;
    }
}

async fn drive<T: Told>(owner: &Owner, services: &Services) -> Result<(), JournalError> {
    let log = &services.log;
    let mut so_far: Replayed<T> = replay_when_reachable(log, owner).await?;
    let (mut reader, mut restraint) = (services.cache.reader(), Restraint::default());
    while !services.has_passed_on(owner) {
        let now = Timestamp::now();
        restraint.fight.take_if(|(_, over)| *over <= now);
        let fight = restraint.fight.as_ref().map(|(what, _)| what.as_str());
        let retry = restraint
            .not_before
            .map(|(at, _)| at)
            .filter(|at| now < *at);
        let next = so_far.told.next(&Moment {
            view: &reader.view(),
            owner,
            now,
            fight,
            refusal: restraint.refusal.as_ref().zip(retry),
            tidies: !restraint.gave_up_tidying,
        });
        if reader.saw_only_a_part() {
            reader.changed().await;
            continue;
        }
        let event = match restraint.curb(next, now) {
            // The append would land when it is out of date.
            Next::Record(_) | Next::RecordUrgently(_) if !log.is_reachable() => {
                tokio::select! {
                    () = reader.changed() => continue,
                    () = log.until_reachable_is(true) => continue,
                }
            }
            Next::Record(event) if log.is_full() && !event.is_urgent() => {
                let mut full = log.watch_full();
                tokio::select! {
                    () = reader.changed() => continue,
                    true = async { full.wait_for(|is_full| !is_full).await.is_ok() } => continue,
                }
            }
            Next::Record(event) | Next::RecordUrgently(event) => {
                restraint = Restraint::default();
                event
            }
            Next::Write(write) => {
                let result = services.writer.apply(&write).await;
                let is_repair = result.is_ok() && !write.routine && so_far.told.is_settled();
                restraint.follow(&write, result);
                if !is_repair {
                    continue;
                }
                Event::DriftRepaired {
                    change: write.purpose,
                    writer: write.overwrites,
                }
            }
            Next::Wait(until) => {
                match until
                    .into_iter()
                    .chain(restraint.fight.iter().map(|(_, over)| *over))
                    .min()
                {
                    Some(at) => {
                        drop(timeout(at.duration_since(now).unsigned_abs(), reader.changed()).await)
                    }
                    None => reader.changed().await,
                }
                continue;
            }
            Next::Stop => return Ok(()),
        };
        let events = [event];
        let decided = Decided {
            input: &Input::TimePassed,
            events: &events,
            time: Timestamp::now(),
        };
        let append = stream::draft(&so_far.journal, owner, decided);
        let envelopes = services.append(append).await?;
        services.announcer.tell(owner, &events, &envelopes);
        for (event, envelope) in events.iter().zip(&envelopes) {
            so_far.fold(event, envelope);
        }
        keep(log, REPLAYED, &envelopes, &so_far);
    }
    Ok(())
}

impl Restraint {
    fn curb(&self, next: Next, now: Timestamp) -> Next {
        match (&next, self.not_before) {
            (Next::Write(write), Some((at, binds_all)))
                if now < at && (binds_all || !write.routine) =>
            {
                Next::Wait(Some(at))
            }
            _ => next,
        }
    }

    fn follow(&mut self, write: &Write, result: Result<(), WriteError>) {
        match &result {
            Err(error @ WriteError::Failed { .. }) => warn!(namespace = write.namespace, "{error}"),
            Ok(()) if write.routine => return,
            _ => {}
        }
        self.gave_up_tidying |= write.is_given_up(&result);
        let after = self.pace.after(write, &result, Timestamp::now());
        self.refusal = result
            .err()
            .filter(|error| !matches!(error, WriteError::Stale));
        self.not_before = after.delay.map(|delay| (from_now(delay), write.routine));
        if let Some(fight) = after.fight {
            self.fight = Some((fight, from_now(Pace::QUIET_SPELL)));
        }
    }
}

pub(crate) fn from_now(delay: Duration) -> Timestamp {
    Timestamp::now()
        .checked_add(delay)
        .unwrap_or(Timestamp::MAX)
}
