//! The rollout actor: the only writer of its stream.
//!
//! Whatever wakes it, it does the same: look at the cache, decide, append, and only then tell the
//! reacting actors. When nothing more is news, it publishes status and sleeps.

use std::rc::Rc;

use actix::prelude::*;
use futures::stream::unfold;
use jiff::Timestamp;
use tokio::sync::watch;
use tracing::warn;
use tranche_analysis::Finding;
use tranche_cluster::reactor::{News, Report};
use tranche_cluster::{Backoff, Owner, Reader, Write, WriteError, tripwire};
use tranche_domain::{Event, Input, Worker};
use tranche_journal::{Decided, Fold, Journal, keep};
use tranche_store::Envelope;

use crate::conductor::{Conductor, Settled, Turn};
use crate::crew::{self, Crew};
use crate::deliveries::Deliveries;
use crate::headcount::Headcount;
use crate::packed::Packable;
use crate::registry::{Exited, describe, panicked};
use crate::{Services, patience, stream};

/// A release that is on the move gets a snapshot only this often.
const EVENTS_BETWEEN_SNAPSHOTS: u64 = 32;

pub(crate) struct RolloutActor {
    owner: Owner,
    services: Rc<Services>,
    conductor: Conductor,
    reader: Reader,
    journal: Packable,
    crew: Option<Box<Crew>>,
    deliveries: Deliveries,
    moving: Headcount,
    /// `ctx.wait` would not do: after a message handler calls it, actix still polls one stream or
    /// timer, which would decide on the old state.
    appending: bool,
    publishing: bool,
    /// It will be woken when the log's database is back.
    expects_log: bool,
    backoff: Backoff,
    alarm: Option<SpawnHandle>,
    registry: Recipient<Exited>,
    /// What the registry is told when this actor is dropped, a panic included.
    failure: Option<String>,
}

impl RolloutActor {
    pub(crate) fn new(
        owner: Owner,
        journal: Journal,
        services: Rc<Services>,
        moving: Headcount,
        registry: Recipient<Exited>,
    ) -> RolloutActor {
        RolloutActor {
            conductor: Conductor::new(owner.clone(), services.log.id().to_string()),
            reader: services.cache.reader(),
            journal: Packable::Open(Box::new(journal)),
            crew: None,
            deliveries: Deliveries::new(),
            appending: false,
            publishing: false,
            expects_log: false,
            backoff: Backoff::default(),
            alarm: None,
            failure: Some(panicked("rollout")),
            owner,
            services,
            moving,
            registry,
        }
    }

    /// For a reacting actor that has panicked.
    pub(crate) fn lose(&mut self, worker: Worker, ctx: &mut Context<Self>) {
        self.failure = Some(panicked(worker.name()));
        ctx.stop();
    }

    /// Handlers nudge its reader instead, so that all that has happened meanwhile shares one look.
    fn wake(&mut self, ctx: &mut Context<Self>) {
        tripwire::panic_if_asked(&self.services.cache, &self.owner, "rollout");
        if self.appending {
            return;
        }
        if self.services.has_passed_on(&self.owner) {
            return self.end(ctx);
        }
        let is_log_away = !self.services.log.is_reachable();
        if is_log_away {
            self.expect_log(ctx);
        }
        let (state, now) = (&self.journal.open().state, Timestamp::now());
        let (conductor, services) = (&mut self.conductor, &self.services);
        conductor.set_log_away(is_log_away);
        conductor.set_log_full(services.log.is_full());
        conductor.set_moving(self.moving.set(!patience::rests(state)));
        let is_spare =
            |crew: &Crew| crew.stays_until(now).is_none() && conductor.has_heard_the_last(state);
        let may_stand_in = crew::is_at_rest(state) && self.crew.as_deref().is_none_or(is_spare);
        let (turn, is_still) = self.reader.look(|view| {
            let turn = conductor.turn(view, state, &services.defaults, now);
            let is_still = may_stand_in
                && matches!(turn, Turn::Settle(_))
                && crew::stand_in(&self.owner, state, view, &services.instruments);
            (turn, is_still)
        });
        match turn {
            Turn::Settle(_) if self.reader.saw_only_a_part() => {}
            Turn::Record(input, events) => self.record(&input, events, now, ctx),
            Turn::Settle(settled) => {
                self.muster(is_still, &settled, ctx);
                self.settle(&settled, now, ctx);
            }
        }
    }

    fn expect_log(&mut self, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.expects_log, true) {
            return;
        }
        let log = self.services.log.clone();
        let back = async move { log.until_reachable_is(true).await };
        ctx.spawn(back.into_actor(self).map(|(), this, _| {
            this.expects_log = false;
            this.reader.nudge();
        }));
    }

    fn record(
        &mut self,
        input: &Input,
        mut events: Vec<Event>,
        now: Timestamp,
        ctx: &mut Context<Self>,
    ) {
        let journal = self.journal.open();
        if self.services.records_states {
            events.extend(journal.whole_state_after(&events, now));
        }
        let decided = Decided {
            input,
            events: &events,
            time: now,
        };
        let append = stream::draft(journal, &self.owner, decided);
        let verb = match input {
            Input::Commanded(command) => Some(command.verb),
            _ => None,
        };
        let (services, owner) = (self.services.clone(), self.owner.clone());
        let appended = async move {
            tripwire::stall_while_asked(&services.cache, &owner).await;
            services.append(append).await
        };
        let appended = appended.into_actor(self);
        self.appending = true;
        ctx.spawn(appended.map(move |result, this, ctx| match result {
            Ok(envelopes) => {
                this.appending = false;
                verb.inspect(|verb| this.services.meters.count_command(*verb, &events));
                this.act_on(&events, &envelopes, ctx);
            }
            Err(error) => {
                this.failure = Some(describe(&error));
                if error.is_fatal() {
                    this.services.fatal.send(error).ok();
                }
                ctx.stop();
            }
        }));
    }

    /// For events that are durable.
    fn act_on(&mut self, events: &[Event], envelopes: &[Envelope], ctx: &mut Context<Self>) {
        let (owner, services, journal) = (&self.owner, &self.services, self.journal.open());
        let stretch = journal.state.seq / EVENTS_BETWEEN_SNAPSHOTS;
        for (event, envelope) in events.iter().zip(envelopes) {
            (services.meters).count(owner, &journal.state, event, envelope);
            journal.fold(event, envelope);
        }
        let state = &journal.state;
        if patience::rests(state) || state.seq / EVENTS_BETWEEN_SNAPSHOTS > stretch {
            keep(&services.log, Journal::NAME, envelopes, journal);
        }
        let rollout = services.find(owner);
        if !self.conductor.gives_way(rollout.as_ref(), state) {
            let needs_crew = !crew::is_at_rest(state);
            self.tell_wishes(needs_crew, ctx);
        }
        (self.services.announcer).tell(&self.owner, events, envelopes);
        tripwire::freeze_if_asked(&self.services.cache, &self.owner);
        self.reader.nudge();
    }

    /// After a look without news: sees to it that there is a crew, unless all is still.
    fn muster(&mut self, is_still: bool, settled: &Settled, ctx: &mut Context<Self>) {
        if let Some(crew) = self.crew.take_if(|_| is_still) {
            crew.dismiss(ctx);
            self.conductor.forget_reports();
        }
        let is_due = match self.conductor.has_told_wishes() {
            true => self.crew.is_none() && !is_still,
            // News that is yet to be recorded may overturn them.
            false => !settled.awaits_log(),
        };
        if is_due {
            self.tell_wishes(!is_still, ctx);
        }
    }

    fn tell_wishes(&mut self, needs_crew: bool, ctx: &mut Context<Self>) {
        let state = &self.journal.open().state;
        self.deliveries.wake(&self.owner, state, &self.services);
        let Some(wanted) = self.conductor.wishes(state) else {
            return;
        };
        if needs_crew && self.crew.is_none() {
            self.crew = Some(Box::new(Crew::start(&self.owner, &self.services, ctx)));
            self.note_work();
        }
        if let Some(crew) = &self.crew {
            crew.tell(wanted);
        }
    }

    fn note_work(&mut self) {
        let is_at_rest = crew::is_at_rest(&self.journal.open().state);
        if let Some(crew) = self.crew.as_mut().filter(|_| is_at_rest) {
            crew.stir(Timestamp::now());
        }
    }

    fn settle(&mut self, settled: &Settled, now: Timestamp, ctx: &mut Context<Self>) {
        let state = &self.journal.open().state;
        if settled.is_the_end(state) {
            return self.end(ctx);
        }
        if patience::rests(state) {
            self.reader.rest();
        }
        let dismissal = self.crew.as_ref().and_then(|crew| crew.stays_until(now));
        let alarms = [self.conductor.alarm(settled, state), dismissal];
        let mut alarm = alarms.into_iter().flatten().min();
        if !self.publishing {
            let settings = self.services.cache.settings();
            let (writes, again) = self.conductor.writes_now(settled, state, settings);
            alarm = alarm.into_iter().chain(again).min();
            if !writes.is_empty() {
                self.publish(writes, ctx);
            } else if again.is_none() {
                self.backoff.reset();
            }
        }
        self.set_alarm(alarm, now, ctx);
        if self.crew.is_none() && !self.publishing {
            self.journal.pack();
        }
    }

    fn end(&mut self, ctx: &mut Context<Self>) {
        self.failure = None;
        self.services.meters.forget(&self.owner);
        tranche_cluster::checks::remarks::forget(&self.services.cache, &self.owner);
        ctx.stop();
    }

    fn set_alarm(&mut self, at: Option<Timestamp>, now: Timestamp, ctx: &mut Context<Self>) {
        if let Some(alarm) = self.alarm.take() {
            ctx.cancel_future(alarm);
        }
        let delay = at.map(|at| at.duration_since(now).unsigned_abs());
        self.alarm = delay.map(|delay| ctx.run_later(delay, |this, _| this.reader.nudge()));
    }

    /// Makes the first write that can be made, then looks again. One that fails must not keep the
    /// others from being tried.
    fn publish(&mut self, writes: Vec<Write>, ctx: &mut Context<Self>) {
        self.publishing = true;
        let writer = self.services.writer.clone();
        let attempt = async move {
            for write in &writes {
                match writer.apply(write).await {
                    Ok(()) | Err(WriteError::Stale) => return true,
                    Err(error) => warn!(namespace = write.namespace, "{error}"),
                }
            }
            false
        };
        ctx.spawn(attempt.into_actor(self).map(|progressed, this, ctx| {
            let resume = |this: &mut Self, _: &mut Context<Self>| {
                this.publishing = false;
                this.reader.nudge();
            };
            if progressed {
                resume(this, ctx);
            } else {
                ctx.run_later(this.backoff.next_delay(), resume);
            }
        }));
    }
}

impl Actor for RolloutActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.add_stream(self.reader.changes());
        let next_change =
            async |mut full: watch::Receiver<bool>| Some((full.changed().await.ok()?, full));
        ctx.add_stream(unfold(self.services.log.watch_full(), next_change));
        self.wake(ctx);
    }
}

impl StreamHandler<()> for RolloutActor {
    fn handle(&mut self, (): (), ctx: &mut Context<Self>) {
        self.wake(ctx);
    }
}

impl Handler<Report> for RolloutActor {
    type Result = ();

    fn handle(&mut self, report: Report, _: &mut Context<Self>) {
        if matches!(report.news, News::Answer(None) | News::Wrote { .. }) {
            self.note_work();
        }
        self.conductor.hear(report);
        self.reader.nudge();
    }
}

impl Handler<Finding> for RolloutActor {
    type Result = ();

    fn handle(&mut self, finding: Finding, _: &mut Context<Self>) {
        let state = &self.journal.open().state;
        (self.services.meters).count_finding(&self.owner, state, &finding);
        self.conductor.hear_finding(finding, state);
        self.reader.nudge();
    }
}

impl Drop for RolloutActor {
    fn drop(&mut self) {
        self.registry.do_send(Exited {
            owner: self.owner.clone(),
            failure: self.failure.take(),
        });
    }
}
