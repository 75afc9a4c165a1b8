//! Keeps one actor for each rollout. actix's supervisor does not survive a panic, so an actor that
//! fails is built again from the log.

use std::collections::HashMap;
use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use futures::{StreamExt, stream};
use tokio::task::{JoinHandle, yield_now};
use tracing::{error, warn};
use tranche_cluster::{Backoff, Owner, Reader, Write, apis, outlast_panics};
use tranche_journal::{Journal, JournalError, replay};

use crate::actor::RolloutActor;
use crate::annotated::Annotated;
use crate::headcount::Headcount;
use crate::shared::SharedRoutes;
use crate::{Services, lone, policies, questions};

/// An actor that fails after this long is not failing in a loop.
const LONG_LIFE: Duration = Duration::from_secs(60);

pub struct Registry {
    services: Rc<Services>,
    moving: Headcount,
    reader: Reader,
    /// For each API, how far its objects have been looked at.
    marks: [u64; 2],
    /// By UID. An entry outlives its object until the actor has cleaned up.
    rollouts: HashMap<String, Slot>,
}

#[derive(Default)]
struct Slot {
    /// The address keeps the actor alive. With it, when it was spawned.
    actor: Option<(Addr<RolloutActor>, Instant)>,
    backoff: Backoff,
    /// Puts a failure into status, until an actor runs again.
    report: Option<JoinHandle<()>>,
}

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Exited {
    pub(crate) owner: Owner,
    pub(crate) failure: Option<String>,
}

impl Registry {
    /// Start it once the cache is filled: what is not in the cache counts as deleted.
    pub fn new(services: Services) -> Registry {
        Registry {
            reader: services.cache.reader(),
            marks: [0; 2],
            rollouts: HashMap::new(),
            services: Rc::new(services),
            moving: Headcount::default(),
        }
    }

    fn spawn_missing(&mut self, ctx: &mut Context<Self>) {
        let view = self.reader.view();
        let all = apis::KINDS.into_iter().zip(&mut self.marks);
        let all = Vec::from_iter(all.map(|(kind, mark)| (kind, view.newcomers(kind, mark))));
        for (kind, objects) in all {
            // Each comes to rest before the next is replayed, or a start would have all in memory.
            let in_turn = stream::iter(objects).then(move |object| async move {
                yield_now().await;
                Owner::of(kind, &object)
            });
            let spawned = fut::wrap_stream::<_, Self>(in_turn)
                .map(|owner, this, ctx| this.spawn_if_missing(owner, ctx));
            ctx.spawn(spawned.finish());
        }
    }

    /// Unless it has gone meanwhile, or is another daemon's.
    fn spawn_if_missing(&mut self, owner: Owner, ctx: &mut Context<Self>) {
        let services = &self.services;
        let is_ours = || {
            services
                .find(&owner)
                .is_some_and(|it| services.drives(owner.kind, &it))
        };
        if !self.rollouts.contains_key(&owner.uid) && is_ours() {
            self.spawn(owner, ctx);
        }
    }

    fn spawn(&mut self, owner: Owner, ctx: &mut Context<Self>) {
        let slot = self.rollouts.entry(owner.uid.clone()).or_default();
        let replay = AssertUnwindSafe(|| replay(&self.services.log, &owner.uid, Journal::NAME));
        match catch_unwind(replay) {
            Ok(Ok(journal)) => {
                slot.report.take().inspect(JoinHandle::abort);
                let (services, exits) = (self.services.clone(), ctx.address().recipient());
                let actor =
                    RolloutActor::new(owner, journal, services, self.moving.another(), exits);
                slot.actor = Some((actor.start(), Instant::now()));
            }
            // No fault of this rollout's. If it is for good, the daemon ends.
            Ok(Err(JournalError::Store(error))) if error.is_unavailable() => {
                warn!(namespace = owner.namespace, rollout = owner.name, "{error}");
                ctx.run_later(slot.backoff.next_delay(), |this, ctx| {
                    this.spawn(owner, ctx)
                });
            }
            Ok(Err(_)) if self.services.has_passed_on(&owner) => {
                slot.report.take().inspect(JoinHandle::abort);
                self.rollouts.remove(&owner.uid);
            }
            // Such as too many open files, or retention cutting the stream meanwhile.
            Ok(Err(JournalError::Store(error))) if !error.is_damage() => {
                slot.report(&owner, &describe(&error), &self.services);
                ctx.run_later(slot.backoff.next_delay(), |this, ctx| {
                    this.spawn(owner, ctx)
                });
            }
            // Neither of these is tried again, which would read the same bytes.
            Ok(Err(error)) => slot.report(&owner, &describe(&error), &self.services),
            Err(_) => slot.report(&owner, "replaying its events panicked", &self.services),
        }
    }

    /// Work for all rollouts, whose panic must not take the registry with it.
    fn keep<F>(&self, what: &'static str, work: fn(Services) -> F, ctx: &mut Context<Self>)
    where
        F: Future<Output = ()> + 'static,
    {
        let services = Services::clone(&self.services);
        ctx.spawn(outlast_panics(what, move || work(services.clone())).into_actor(self));
    }
}

impl Slot {
    fn report(&mut self, owner: &Owner, failure: &str, services: &Services) {
        services.meters.count_failure();
        error!(
            namespace = owner.namespace,
            rollout = owner.name,
            "{failure}"
        );
        let (owner, services, writer) = (owner.clone(), services.clone(), services.writer.clone());
        let message = format!("Tranche cannot run this rollout: {failure}");
        let due = move || {
            let rollout = services.find(&owner)?;
            let status = apis::failure_status(owner.kind, &rollout, &message);
            Write::status(owner.kind, &rollout, &status)
        };
        // The actor's own last status write can still land, and make the first attempt stale.
        let report = actix::spawn(async move {
            let mut backoff = Backoff::default();
            while let Some(write) = due() {
                match writer.apply(&write).await {
                    Ok(()) => return,
                    Err(error) => warn!(namespace = write.namespace, "{error}"),
                }
                tokio::time::sleep(backoff.next_delay()).await;
            }
        });
        self.report.replace(report).inspect(JoinHandle::abort);
    }
}

impl Actor for Registry {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.add_stream(self.reader.changes());
        self.spawn_missing(ctx);
        self.keep("the care of Deployments", lone::supervise::<Annotated>, ctx);
        self.keep(
            "the care of TrafficRoutings",
            lone::supervise::<SharedRoutes>,
            ctx,
        );
        self.keep("the answering of questions", questions::reply, ctx);
        self.keep("the status of policies", policies::report, ctx);
    }
}

impl StreamHandler<()> for Registry {
    fn handle(&mut self, (): (), ctx: &mut Context<Self>) {
        self.spawn_missing(ctx);
    }
}

impl Handler<Exited> for Registry {
    type Result = ();

    fn handle(&mut self, Exited { owner, failure }: Exited, ctx: &mut Context<Self>) {
        let (Some(failure), Some(slot)) = (failure, self.rollouts.get_mut(&owner.uid)) else {
            self.rollouts.remove(&owner.uid);
            // It may have passed to another daemon, and come back at once.
            return self.spawn_if_missing(owner, ctx);
        };
        if slot
            .actor
            .take()
            .is_some_and(|(_, spawned)| spawned.elapsed() > LONG_LIFE)
        {
            slot.backoff.reset();
        }
        let delay = slot.backoff.next_delay();
        slot.report(&owner, &failure, &self.services);
        ctx.run_later(delay, |this, ctx| this.spawn(owner, ctx));
    }
}

pub(crate) fn panicked(actor: &str) -> String {
    format!("its {actor} actor panicked, as the daemon's log shows; it is rebuilt from its events")
}

/// An error with all its causes, on one line.
pub(crate) fn describe(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |error| Error::source(*error));
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    causes.join(": ")
}
