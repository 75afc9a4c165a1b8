//! Reading the cache, and being woken by what was read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::Stream;
use tokio::sync::Notify;

use super::interest::{Id, Interest};
use super::shelves::Shelves;
use super::{Cache, Want, entry};
use crate::{Kind, Object, Owner, Question, Reply, Settings};

pub struct Reader {
    cache: Cache,
    wake: Arc<Notify>,
    look: Mutex<Look>,
}

#[derive(Default)]
struct Look {
    interests: Vec<Id>,
    /// Only if they are to be noted.
    reads: Option<Vec<Read>>,
    /// Only if they are to stay unpacked.
    held: Option<Vec<Object>>,
    awaits_replies: bool,
    is_partial: bool,
}

/// What a look went by.
pub(crate) enum Read {
    Object(Kind, String, String),
    Children(Kind, String, String),
    Namespace(Kind, String),
    Everywhere(Kind),
}

impl Reader {
    pub(super) fn of(cache: Cache) -> Reader {
        Reader {
            cache,
            wake: Arc::default(),
            look: Mutex::default(),
        }
    }

    /// Starts a fresh look: what was read before no longer wakes this reader.
    pub fn view(&mut self) -> View<'_> {
        self.forget();
        View(self)
    }

    /// The same for a reader that will soon look again, which is then faster. What it reads by name
    /// or by parent stays unpacked until [`Reader::rest`].
    pub fn look<T>(&mut self, look: impl FnOnce(&View) -> T) -> T {
        let _read_before = self.forget();
        self.state().held = Some(Vec::new());
        look(&View(self))
    }

    pub fn rest(&mut self) {
        self.state().held = None;
    }

    pub(crate) fn noting_reads<T>(&mut self, look: impl FnOnce(&View) -> T) -> (T, Vec<Read>) {
        self.forget();
        self.state().reads = Some(Vec::new());
        let seen = look(&View(self));
        (seen, self.state().reads.take().unwrap_or_default())
    }

    /// See [`View::is_partial`].
    pub fn saw_only_a_part(&self) -> bool {
        self.state().is_partial
    }

    /// Wakes it as a change would. Whatever else wakes it meanwhile then costs no second look.
    pub fn nudge(&self) {
        self.wake.notify_one();
    }

    pub async fn changed(&self) {
        self.wake.notified().await;
    }

    pub fn changes(&self) -> impl Stream<Item = ()> + use<> {
        futures::stream::unfold(self.wake.clone(), |wake| async move {
            wake.notified().await;
            Some(((), wake))
        })
    }

    fn state(&self) -> MutexGuard<'_, Look> {
        self.look.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn forget(&mut self) -> Look {
        let last = std::mem::take(&mut *self.state());
        let mut shelves = self.cache.lock();
        for interest in &last.interests {
            shelves.readers.remove(*interest, &self.wake);
        }
        last
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.forget();
    }
}

pub struct View<'a>(&'a Reader);

impl View<'_> {
    pub fn settings(&self) -> &Settings {
        self.0.cache.settings()
    }

    /// Whether this look has missed objects that [a lean cache](Cache::lean) is still fetching.
    /// Nothing may be concluded from it. The reader is woken when they are there.
    pub fn is_partial(&self) -> bool {
        self.0.saw_only_a_part()
    }

    /// Has a kind watched in a namespace. None until the first attempt to list it has ended.
    pub fn watch(&self, kind: Kind, namespace: &str) -> Option<Result<(), String>> {
        Some(
            match self.ask(Question::Namespace(kind, namespace.to_owned()))? {
                Reply::No(why) | Reply::Unknown(why) => Err(why),
                Reply::Watched(_) | Reply::Returned(_) => Ok(()),
            },
        )
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Object> {
        let (mut shelves, id) = self.follow(Interest::Object(kind, namespace, name));
        let found = shelves.get(kind, &entry::place(namespace, name));
        let is_lacking = shelves.lacks(kind, namespace, Some(name), id);
        self.note(found.as_slice(), is_lacking);
        found
    }

    /// Not another object of the same name.
    pub fn find(&self, owner: &Owner) -> Option<Object> {
        let found = self.get(owner.kind, &owner.namespace, &owner.name);
        found.filter(|found| found.uid() == owner.uid)
    }

    /// A Deployment's ReplicaSets, a Service's EndpointSlices and the like, by name.
    pub fn children(&self, kind: Kind, namespace: &str, parent: &str) -> Vec<Object> {
        let (mut shelves, id) = self.follow(Interest::Children(kind, namespace, parent));
        let places = shelves.children(id);
        let found = unpacked(&mut shelves, kind, places);
        self.note(&found, shelves.lacks(kind, namespace, None, id));
        found
    }

    /// Every object of a kind. Only one appearing, going or being relabelled wakes the reader.
    pub fn members(&self, kind: Kind) -> Vec<Object> {
        self.within(Interest::Membership(kind), kind, None)
    }

    /// Those of [`View::members`] that have appeared or been relabelled since the call that last
    /// had this `mark`, which starts at 0.
    pub fn newcomers(&self, kind: Kind, mark: &mut u64) -> impl Iterator<Item = Object> + use<> {
        let (shelves, _) = self.follow(Interest::Membership(kind));
        let since = std::mem::replace(mark, shelves.joinings);
        let entries = shelves.within(kind, None).map(|(_, entry)| entry);
        let new = entries.filter(|entry| entry.joined > since);
        let new = Vec::from_iter(new.map(entry::Entry::json));
        new.into_iter().map(|json| entry::parse(&json))
    }

    /// Every object of a kind in a namespace. Their statuses wake nobody.
    pub fn in_namespace(&self, kind: Kind, namespace: &str) -> Vec<Object> {
        self.within(Interest::Namespace(kind, namespace), kind, Some(namespace))
    }

    /// The few objects of a common kind that concern us by themselves.
    pub fn marked(&self, kind: Kind) -> Vec<Object> {
        let (mut shelves, _) = self.follow(Interest::Marked(kind));
        let places = shelves.marked(kind);
        unpacked(&mut shelves, kind, places)
    }

    /// None until there is a reply.
    pub fn ask(&self, question: Question) -> Option<Reply> {
        let (mut shelves, _) = self.follow(Interest::Reply(&question));
        let reply = shelves.replies.get(&question).cloned();
        if reply.is_none() {
            shelves.replies.insert(question.clone(), None);
            shelves.new_questions.push(question);
            shelves.readers.wake(Interest::NewQuestions.id());
        }
        let reply = reply.flatten();
        self.0.state().awaits_replies |= reply.is_none();
        reply
    }

    /// Whether anything that was asked in this look had no reply yet.
    pub fn awaits_replies(&self) -> bool {
        self.0.state().awaits_replies
    }

    /// Each is handed out once, to be replied to.
    pub fn new_questions(&self) -> Vec<Question> {
        std::mem::take(&mut self.follow(Interest::NewQuestions).0.new_questions)
    }

    /// Each is handed out once, to be fetched.
    pub(crate) fn new_wants(&self) -> Vec<Want> {
        std::mem::take(&mut self.follow(Interest::NewWants).0.strangers.new_wants)
    }

    fn within(&self, interest: Interest, kind: Kind, namespace: Option<&str>) -> Vec<Object> {
        let (shelves, _) = self.follow(interest);
        let inside = shelves.within(kind, namespace);
        let places = Vec::from_iter(inside.map(|(place, _)| place.clone()));
        // There may be thousands to unpack, so the watches get the lock between any two.
        drop(shelves);
        let found = |place: &Arc<str>| self.0.cache.lock().get(kind, place);
        places.iter().filter_map(found).collect()
    }

    /// Registers and reads under one lock, so that no change falls between the two.
    fn follow(&self, interest: Interest) -> (MutexGuard<'_, Shelves>, Id) {
        let (id, mut shelves) = (interest.id(), self.0.cache.lock());
        if shelves.readers.add(id, &self.0.wake) {
            let mut look = self.0.state();
            look.interests.push(id);
            if let Some(reads) = &mut look.reads {
                reads.extend(Read::of(interest));
            }
        }
        (shelves, id)
    }

    fn note(&self, found: &[Object], is_lacking: bool) {
        let mut look = self.0.state();
        look.is_partial |= is_lacking;
        if let Some(held) = &mut look.held {
            held.extend_from_slice(found);
        }
    }
}

fn unpacked(shelves: &mut Shelves, kind: Kind, places: Vec<Arc<str>>) -> Vec<Object> {
    let found = places.iter().filter_map(|place| shelves.get(kind, place));
    found.collect()
}

impl Read {
    fn of(interest: Interest) -> Option<Read> {
        Some(match interest {
            Interest::Object(kind, within, name) => Read::Object(kind, within.into(), name.into()),
            Interest::Children(kind, within, of) => Read::Children(kind, within.into(), of.into()),
            Interest::Namespace(kind, namespace) => Read::Namespace(kind, namespace.into()),
            Interest::Membership(kind) | Interest::Marked(kind) => Read::Everywhere(kind),
            Interest::Reply(_) | Interest::NewQuestions | Interest::NewWants => return None,
        })
    }
}
