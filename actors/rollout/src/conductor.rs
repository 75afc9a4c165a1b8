//! The rollout actor's judgement, without its log, mailbox or clock, so that the simulation runs it
//! too.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use tranche_analysis::Finding;
use tranche_cluster::reactor::{News, Report};
use tranche_cluster::status::Facts;
use tranche_cluster::{Object, Owner, Settings, View, Write, direct_abort};
use tranche_domain::{
    Command, Event, Input, Observation, Outcome, Pods, Policy, Promotion, State, Wanted, Worker,
    decide, urgent_events, wanted,
};

use crate::look::Look;
use crate::patience::{self, Patience};
use crate::{publish, strays};

const HELD_BACK: &str = "the log's disk is full, so only an abort or an ending can go on";
const AWAITS_DATABASE: &str = "waiting for the log's database, which does not answer";

pub struct Conductor {
    owner: Owner,
    log_id: String,
    /// Each reacting actor's current answer, and the `seq` that it answers.
    answers: BTreeMap<Worker, (u64, Outcome)>,
    /// The same for the fights that they are in.
    fights: BTreeMap<Worker, (u64, String)>,
    /// Their writes and measurements, not yet judged.
    unjudged: VecDeque<Input>,
    reactors_told: bool,
    /// The newest wishes wait until a direct abort has been judged.
    is_giving_way: bool,
    promotion_is_untold: bool,
    is_log_full: bool,
    is_log_away: bool,
    /// What a gate said while that could not be recorded. An open gate is not called again.
    unrecorded_gate: Option<Input>,
    /// The state is one that no look has been taken for yet.
    has_just_adopted: bool,
    has_ended_a_release: bool,
    patience: Patience,
    moving: usize,
}

pub enum Turn {
    /// To be appended, and then followed by another turn.
    Record(Input, Vec<Event>),
    Settle(Box<Settled>),
}

/// A look in which nothing was news, or none can be recorded.
pub struct Settled {
    awaits_log: bool,
    look: Look,
    stray: Option<Write>,
    now: Timestamp,
}

impl Conductor {
    pub fn new(owner: Owner, log_id: String) -> Conductor {
        Conductor {
            owner,
            log_id,
            answers: BTreeMap::new(),
            fights: BTreeMap::new(),
            unjudged: VecDeque::new(),
            reactors_told: false,
            is_giving_way: false,
            promotion_is_untold: false,
            is_log_full: false,
            is_log_away: false,
            unrecorded_gate: None,
            has_just_adopted: false,
            has_ended_a_release: false,
            patience: Patience::default(),
            moving: 0,
        }
    }

    /// While it is, a turn records only what is urgent.
    pub fn set_log_full(&mut self, is_full: bool) {
        self.is_log_full = is_full;
        self.unjudged
            .extend(self.unrecorded_gate.take_if(|_| !is_full));
    }

    /// While it is, a turn records nothing: the append would land when it is out of date.
    pub fn set_log_away(&mut self, is_away: bool) {
        self.is_log_away = is_away;
    }

    /// The more rollouts are on the move, the less often each reports its details.
    pub fn set_moving(&mut self, rollouts: usize) {
        self.moving = rollouts;
    }

    /// If the view [turns out to be partial](View::is_partial), the result is to be dropped.
    pub fn turn(&mut self, view: &View, state: &State, defaults: &Policy, now: Timestamp) -> Turn {
        // Once this log is in charge, a checkpoint that disagrees with it is somebody's edit.
        let adopting = !self.reactors_told || state.plan.is_none();
        let log = adopting.then_some(self.log_id.as_str());
        let mut look = Look::take(view, &self.owner, state, defaults, log, now);
        if view.is_partial() || look.awaits_takeover.is_some() {
            return Turn::Settle(Box::new(Settled {
                awaits_log: look.awaits_takeover.is_some(),
                look,
                stray: None,
                now,
            }));
        }
        self.promotion_is_untold |=
            (state.running()).is_some_and(|release| release.promotion == Promotion::NotStarted);
        look.observation.promotion_is_untold = self.promotion_is_untold;
        // The cluster comes first, and time last: a revert or an abort beats a promotion.
        let answers = self
            .answers
            .iter()
            .map(|(worker, (seq, outcome))| Input::Answered {
                worker: *worker,
                seq: *seq,
                outcome: outcome.clone(),
            });
        let mut is_held_back = self.unrecorded_gate.is_some();
        let observation = Observation {
            plan: look.observation.plan.take(),
            ..look.observation.clone()
        };
        let mut news = [Input::Observed(Box::new(observation))]
            .into_iter()
            .chain(look.steering().map(Input::Commanded))
            .chain(std::iter::from_fn(|| match self.is_log_away {
                true => None,
                false => self.unjudged.pop_front(),
            }))
            .chain(answers)
            .chain([Input::TimePassed])
            .map(|input| {
                let mut events = decide(state, &input, now);
                if self.is_log_full && !events.is_empty() {
                    is_held_back = true;
                    events = despite_a_full_disk(state, &input, events, now);
                    if events.is_empty() && matches!(input, Input::Gated { .. }) {
                        self.unrecorded_gate = Some(input.clone());
                    }
                }
                (events, input)
            })
            .find(|(events, _)| !events.is_empty());
        look.cautions
            .extend(is_held_back.then(|| HELD_BACK.to_owned()));
        let has_news = news.take_if(|_| self.is_log_away).is_some();
        let awaits_log = has_news || (self.is_log_away && !self.unjudged.is_empty());
        look.cautions
            .extend(awaits_log.then(|| AWAITS_DATABASE.to_owned()));
        self.has_just_adopted =
            (news.iter()).any(|(events, _)| matches!(events[..], [Event::Adopted { .. }, ..]));
        let Some((events, input)) = news else {
            let stray = self
                .has_ended_a_release
                .then(|| strays::removal(view, &self.owner, state));
            let stray = stray.flatten();
            return Turn::Settle(Box::new(Settled {
                awaits_log,
                look,
                stray,
                now,
            }));
        };
        let is_an_end = |event| matches!(event, &Event::ReleaseEnded { .. });
        self.has_ended_a_release |= events.iter().any(is_an_end);
        Turn::Record(input, events)
    }

    /// Whether, after an append, another turn must come before the wishes. A direct abort may have
    /// been noted while the append waited.
    pub fn gives_way(&mut self, rollout: Option<&Object>, state: &State) -> bool {
        let note = rollout.and_then(direct_abort::read);
        self.is_giving_way =
            !self.has_just_adopted && note.is_some_and(|note| note.judge(state).is_some());
        self.is_giving_way
    }

    /// What to tell the reacting actors. Ask only after a turn, because the first look may overturn
    /// a wish that replay brought back.
    pub fn wishes(&mut self, state: &State) -> Option<Wanted> {
        self.reactors_told = !self.has_just_adopted;
        (self.is_giving_way, self.promotion_is_untold) = (false, false);
        wanted(state).filter(|_| self.reactors_told)
    }

    pub fn has_told_wishes(&self) -> bool {
        self.reactors_told && !self.is_giving_way
    }

    /// Whether the reacting actors have said that they have done all that is wanted.
    pub(crate) fn has_heard_the_last(&self, state: &State) -> bool {
        let is_done = |worker| {
            matches!(
                current(&self.answers, worker, state),
                Some(Outcome::Done(_))
            )
        };
        wanted(state).is_none_or(|wanted| {
            (wanted.pods.is_none() || is_done(Worker::Workload))
                && (wanted.routes.is_none() || is_done(Worker::Routing))
        })
    }

    /// For reacting actors that have been stopped.
    pub(crate) fn forget_reports(&mut self) {
        self.answers.clear();
        self.fights.clear();
        self.unjudged.shrink_to_fit();
    }

    pub fn hear(&mut self, Report { worker, seq, news }: Report) {
        match news {
            News::Answer(Some(outcome)) => drop(self.answers.insert(worker, (seq, outcome))),
            News::Answer(None) => drop(self.answers.remove(&worker)),
            News::Fight(Some(fight)) => drop(self.fights.insert(worker, (seq, fight))),
            News::Fight(None) => drop(self.fights.remove(&worker)),
            News::Wrote {
                change,
                writer,
                again,
            } => self.unjudged.push_back(Input::Wrote {
                worker,
                seq,
                change,
                writer,
                again,
            }),
        }
    }

    pub fn hear_finding(&mut self, finding: Finding, state: &State) {
        let pods = current(&self.answers, Worker::Workload, state);
        let pods_are_ready = matches!(pods, Some(Outcome::Done(_)));
        self.unjudged.push_back(match finding {
            Finding::Round(round) => Input::Measured {
                round,
                pods_are_ready,
            },
            Finding::Gate(seq, measurement) => Input::Gated { seq, measurement },
        });
    }

    /// When time alone will be news.
    pub fn alarm(&self, Settled { look, now, .. }: &Settled, state: &State) -> Option<Timestamp> {
        if look.awaits_takeover.is_some() {
            return None;
        }
        let expiries = look.commands.iter().filter_map(publish::expiry);
        expiries
            .chain(self.route_deadline(state))
            .chain(state.progress_deadline())
            .filter(|at| at > now)
            .chain(state.deadline().filter(|at| at > now || !self.is_log_away))
            .min()
    }

    /// The actor's own writes that are due, in order.
    pub fn writes(&self, settled: &Settled, state: &State, settings: &Settings) -> Vec<Write> {
        if let Some(why) = &settled.look.awaits_takeover {
            let why = why.as_ref().zip(settled.look.rollout.as_ref());
            return Vec::from_iter(
                why.and_then(|(why, it)| publish::refusal(&self.owner, it, why)),
            );
        }
        if settled.awaits_log && settled.look.has_input_in_status() {
            return Vec::new();
        }
        let (look, waiting_for) = (&settled.look, self.waiting_for(state));
        let facts = Facts {
            log: &self.log_id,
            sighting: look.sighting.as_ref(),
            waiting_for: waiting_for.as_deref(),
            fight: self.fight(state),
            cautions: &look.cautions,
            settings,
            now: settled.now,
        };
        let mut writes = publish::due(&self.owner, look, state, &facts);
        writes.extend(settled.stray.clone());
        writes
    }

    /// Those of [`Conductor::writes`] that are to be made now, and when to ask again for the rest.
    pub fn writes_now(
        &mut self,
        settled: &Settled,
        state: &State,
        settings: &Settings,
    ) -> (Vec<Write>, Option<Timestamp>) {
        let mut writes = self.writes(settled, state, settings);
        if patience::rests(state) || settled.look.has_input_in_status() {
            self.patience = Patience::default();
            return (writes, None);
        }
        let promotion = state.running().map(|release| release.promotion);
        let again = self
            .patience
            .hold_back(&mut writes, promotion, self.moving, settled.now);
        (writes, again)
    }

    /// Traffic that waits for old pods also waits for whatever those do. Routes that have come
    /// apart are worth a word at any stage.
    fn waiting_for(&self, state: &State) -> Option<String> {
        let progress = &state.progress;
        let awaited = progress.stage.awaits();
        let is_returning =
            awaited == Some(Worker::Routing) && progress.pods.value == Some(Pods::Reinforced);
        let pods = is_returning.then_some(Worker::Workload);
        let routes = Some(Worker::Routing).filter(|routes| awaited != Some(*routes));
        let workers = awaited.into_iter().chain(pods).chain(routes);
        let reasons: Vec<_> = workers
            .filter_map(|worker| self.obstacle(worker, state))
            .collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    fn obstacle(&self, worker: Worker, state: &State) -> Option<&str> {
        match current(&self.answers, worker, state)? {
            Outcome::NotYet(why) | Outcome::Unconfirmed(why, _) | Outcome::Failed(why) => Some(why),
            Outcome::Done(_) => None,
        }
    }

    fn route_deadline(&self, state: &State) -> Option<Timestamp> {
        match current(&self.answers, Worker::Routing, state)? {
            Outcome::Unconfirmed(_, since) => state.route_deadline(*since),
            _ => None,
        }
    }

    fn fight(&self, state: &State) -> Option<&str> {
        let mut workers = self.fights.keys();
        workers.find_map(|worker| current(&self.fights, *worker, state).map(String::as_str))
    }
}

impl Settled {
    /// Whether there is news that cannot be recorded yet, or a takeover that cannot.
    pub fn awaits_log(&self) -> bool {
        self.awaits_log
    }

    /// Whether the rollout is gone, and has left nothing to look after.
    pub fn is_the_end(&self, state: &State) -> bool {
        self.look.rollout.is_none() && self.look.batch_release.is_none() && state.has_let_go()
    }
}

/// What is recorded of a decision while the log's disk is full.
fn despite_a_full_disk(
    state: &State,
    input: &Input,
    mut events: Vec<Event>,
    now: Timestamp,
) -> Vec<Event> {
    events.truncate(urgent_events(state, &events, now));
    match input {
        Input::Commanded(command) if events.is_empty() => refusal(state, command, now),
        _ => events,
    }
}

/// Held back, a command would overtake a later pause.
fn refusal(state: &State, command: &Command, now: Timestamp) -> Vec<Event> {
    let refused = Command {
        objection: Some("the log's disk is full; send it again when there is room".into()),
        ..command.clone()
    };
    let mut events = decide(state, &Input::Commanded(refused), now);
    events.truncate(1);
    events
}

/// What a reacting actor has reported, if that was about its present wish.
fn current<'a, T>(
    reports: &'a BTreeMap<Worker, (u64, T)>,
    worker: Worker,
    state: &State,
) -> Option<&'a T> {
    let (seq, report) = reports.get(&worker)?;
    (*seq == state.wish_seq(worker)).then_some(report)
}
