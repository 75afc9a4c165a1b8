//! What the watches have seen, shared by every actor.
//!
//! A [`Reader`] is woken when anything that it last read changes, appears or goes. Nobody lists
//! their dependencies, and a burst of changes is one wake-up.

mod entry;
mod interest;
mod reader;
mod shelves;
mod strangers;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kube::core::ApiResource;
use tranche_domain::Peer;

use self::entry::Packed;
use self::interest::Interest;
pub(crate) use self::reader::Read;
pub use self::reader::{Reader, View};
use self::shelves::Shelves;
use self::strangers::Stranger;
pub(crate) use self::strangers::{LINEAGE, Want};
use crate::watch::Unread;
use crate::{Kind, Object, Question, Reply, Settings};

#[derive(Clone, Default)]
pub struct Cache(Arc<Mutex<Shelves>>, Arc<Settings>);

/// All objects of a kind, as the cache is to keep them.
#[derive(Default)]
pub(crate) struct Listing {
    whole: Vec<Packed>,
    strangers: Vec<Stranger>,
}

impl Cache {
    pub fn with(settings: Settings) -> Cache {
        Cache(Arc::default(), Arc::new(settings))
    }

    /// Of the ReplicaSets and pods that no rollout has to do with, it only notes that they exist.
    /// So its readers must mind [`View::is_partial`].
    pub fn lean(settings: Settings) -> Cache {
        let cache = Cache::with(settings);
        cache.lock().is_lean = true;
        cache
    }

    pub(crate) fn is_lean(&self) -> bool {
        self.lock().is_lean
    }

    pub fn settings(&self) -> &Settings {
        &self.1
    }

    pub fn reader(&self) -> Reader {
        Reader::of(self.clone())
    }

    /// Looks again until the view is not [partial](View::is_partial).
    pub async fn look_at_all<T>(&self, look: impl Fn(&View) -> T) -> T {
        let mut reader = self.reader();
        loop {
            let seen = look(&reader.view());
            if !reader.saw_only_a_part() {
                return seen;
            }
            reader.changed().await;
        }
    }

    /// For a caller that need not be woken when the object changes.
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Object> {
        self.lock().get(kind, &entry::place(namespace, name))
    }

    /// Every object of a kind, one at a time: all of a fleet at once would take many times the
    /// memory that the cache does.
    pub fn each(&self, kind: Kind) -> impl Iterator<Item = Object> + use<> {
        let shelves = self.lock();
        let all = shelves.within(kind, None).map(|(_, entry)| entry.json());
        Vec::from_iter(all)
            .into_iter()
            .map(|json| entry::parse(&json))
    }

    pub fn insert(&self, kind: Kind, object: Object) {
        let packed = Packed::of(kind, &object);
        self.lock().put_fresh(packed, object);
    }

    pub fn remove(&self, kind: Kind, namespace: &str, name: &str) {
        self.lock().remove(kind, &entry::place(namespace, name));
    }

    /// Swaps in a full listing at once, so that nobody sees half of one.
    pub fn replace(&self, kind: Kind, objects: Vec<Object>) {
        let whole = objects.iter().map(|object| Packed::of(kind, object));
        let listing = Listing {
            whole: whole.collect(),
            strangers: Vec::new(),
        };
        self.replace_in(kind, None, listing);
    }

    /// The same, perhaps for one namespace.
    pub(crate) fn replace_in(&self, kind: Kind, namespace: Option<&str>, listing: Listing) {
        self.lock().replace(kind, namespace, listing);
    }

    /// What a watch has sent.
    pub(crate) fn take_in(&self, kind: Kind, object: &Unread) {
        match self.as_stranger(kind, object) {
            Some(stranger) => self.lock().put_stranger(kind, stranger),
            None => self.insert(kind, object.read(kind)),
        }
    }

    pub(crate) fn add_to(&self, listing: &mut Listing, kind: Kind, object: &Unread) {
        match self.as_stranger(kind, object) {
            Some(stranger) => listing.strangers.push(stranger),
            None => listing.whole.push(Packed::of(kind, &object.read(kind))),
        }
    }

    fn as_stranger(&self, kind: Kind, object: &Unread) -> Option<Stranger> {
        let stranger = Stranger::of(kind, object)?;
        (!self.lock().keeps(kind, object, &stranger)).then_some(stranger)
    }

    /// Makes a stranger whole. Only the version that the watch has reached will do, or the cache
    /// would go back in time when the watch catches up.
    pub(crate) fn offer(&self, kind: Kind, object: &Unread, wants: &[Want]) {
        let is_due = Stranger::of(kind, object).is_some_and(|stranger| {
            let shelves = self.lock();
            shelves.strangers.has_exactly(kind, &stranger)
                && (wants.iter().any(|want| want.is_for(&stranger))
                    || shelves.keeps(kind, object, &stranger))
        });
        if is_due {
            self.insert(kind, object.read(kind));
        }
    }

    /// Whether it is still not met. One that is can be made again.
    pub(crate) fn still_has(&self, want: &Want) -> bool {
        self.lock().strangers.still_has(want)
    }

    /// The object whose children are wanted.
    pub(crate) fn parent_in(&self, want: &Want) -> Option<Object> {
        self.lock().parent_in(want)
    }

    /// For a workload that is not watched yet: keeps its ReplicaSets or pods, if it is managed.
    pub(crate) fn expect(&self, kind: Kind, workload: &Object) {
        if let Some(heirs) = strangers::Heirs::of(kind, workload) {
            self.lock().keep_heirs(heirs, workload.namespace());
        }
    }

    /// Until the kind is next listed there.
    pub(crate) fn forbid(&self, kind: Kind, namespace: &str) {
        let mut shelves = self.lock();
        shelves
            .forbidden
            .entry(namespace.to_owned())
            .or_default()
            .insert(kind);
    }

    /// If so, an object that is not in the cache may exist all the same.
    pub fn is_forbidden(&self, namespace: &str) -> bool {
        self.lock().forbidden.contains_key(namespace)
    }

    pub fn set_peer_running(&self, peer: Peer, is_running: bool) {
        let mut shelves = self.lock();
        if is_running {
            shelves.running_peers.insert(peer);
        } else if shelves.running_peers.remove(&peer) {
            shelves.rejoin(None);
        }
    }

    /// Whether that peer is running.
    pub fn is_peer_running(&self, peer: Peer) -> bool {
        self.lock().running_peers.contains(&peer)
    }

    pub(crate) fn serve(&self, kind: Kind, resource: &ApiResource) {
        self.lock().served.insert(kind, resource.clone());
    }

    /// Where to write an object that was read here.
    pub(crate) fn resource(&self, kind: Kind) -> ApiResource {
        let served = self.lock().served.get(&kind).cloned();
        served.unwrap_or_else(|| kind.resource())
    }

    pub fn reply(&self, question: &Question, reply: Reply) {
        let mut shelves = self.lock();
        let before = shelves
            .replies
            .insert(question.clone(), Some(reply.clone()));
        if before.flatten() != Some(reply) {
            shelves.readers.wake(Interest::Reply(question).id());
        }
    }

    /// Drops a reply that no reader goes by. Asking again then makes it a new question.
    pub fn forget_if_unwanted(&self, question: &Question) -> bool {
        let mut shelves = self.lock();
        let is_unwanted = !shelves.readers.has(Interest::Reply(question).id());
        is_unwanted && shelves.replies.remove(question).is_some()
    }

    fn lock(&self) -> MutexGuard<'_, Shelves> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
