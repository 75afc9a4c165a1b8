//! The cache's contents and indexes, and whom each change wakes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use kube::core::ApiResource;
use tranche_domain::Peer;

use super::Listing;
use super::entry::{self, Entry, Packed};
use super::interest::{Id, Interest, Readers};
use super::strangers::{Heirs, Stranger, Strangers, Want};
use crate::watch::Unread;
use crate::workloads::SHAPES;
use crate::{Kind, Object, Question, Reply};

/// So many of the objects that were last written or read stay unpacked.
const KEPT_UNPACKED: usize = 48;

#[derive(Default)]
pub(super) struct Shelves {
    objects: BTreeMap<Kind, BTreeMap<Arc<str>, Entry>>,
    children: BTreeSet<(Id, Arc<str>)>,
    marked: BTreeSet<(Kind, Arc<str>)>,
    recent: VecDeque<Object>,
    /// Counts the changes in membership.
    pub(super) joinings: u64,
    pub(super) is_lean: bool,
    /// The parents whose children are no strangers.
    kept: HashSet<Id>,
    pub(super) strangers: Strangers,
    /// The version that each kind was listed in.
    pub(super) served: HashMap<Kind, ApiResource>,
    pub(super) replies: HashMap<Question, Option<Reply>>,
    pub(super) new_questions: Vec<Question>,
    /// By namespace, the kinds that may not be listed there.
    pub(super) forbidden: HashMap<String, HashSet<Kind>>,
    /// Those that run, and so keep what Tranche has not taken over.
    pub(super) running_peers: BTreeSet<Peer>,
    pub(super) readers: Readers,
}

impl Shelves {
    pub(super) fn get(&mut self, kind: Kind, place: &str) -> Option<Object> {
        let entry = self.objects.get_mut(&kind)?.get_mut(place)?;
        if let Some(object) = entry.if_unpacked() {
            return Some(object);
        }
        let object = entry.unpack();
        self.keep_unpacked(object.clone());
        Some(object)
    }

    pub(super) fn within(
        &self,
        kind: Kind,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = (&Arc<str>, &Entry)> {
        let prefix = namespace.map_or_else(String::new, |only| entry::place(only, ""));
        let from = (Bound::Included(prefix.as_str()), Bound::Unbounded);
        let from_first = self.objects.get(&kind).map(|all| all.range::<str, _>(from));
        (from_first.into_iter().flatten()).take_while(move |(place, _)| place.starts_with(&prefix))
    }

    pub(super) fn children(&self, parent: Id) -> Vec<Arc<str>> {
        let from_first = self.children.range((parent, Arc::default())..);
        let all = from_first.take_while(|(of, _)| *of == parent);
        all.map(|(_, place)| place.clone()).collect()
    }

    pub(super) fn marked(&self, kind: Kind) -> Vec<Arc<str>> {
        let all = self.marked.iter().filter(|(of, _)| *of == kind);
        all.map(|(_, place)| place.clone()).collect()
    }

    /// With its tree, which those that it wakes are about to read.
    pub(super) fn put_fresh(&mut self, packed: Packed, object: Object) {
        self.keep_unpacked(object);
        self.put(packed);
    }

    fn keep_unpacked(&mut self, object: Object) {
        self.recent.truncate(KEPT_UNPACKED - 1);
        self.recent.push_front(object);
    }

    fn put(&mut self, mut new: Packed) {
        let (kind, shelf) = (new.kind, self.objects.entry(new.kind).or_default());
        let old = shelf.get_key_value(&new.place);
        if old.is_some_and(|(_, old)| old.is_same_as(&new.entry)) {
            return;
        }
        // Or the indexes would have a second copy of the name.
        let place = old.map_or(new.place, |(place, _)| place.clone());
        let stays = old.filter(|(_, old)| old.membership == new.entry.membership);
        let has_moved = stays.is_none();
        let is_edited = stays.is_none_or(|(_, old)| old.generation != new.entry.generation);
        self.joinings += u64::from(has_moved);
        new.entry.joined = stays.map_or(self.joinings, |(_, old)| old.joined);
        let (parents, heirs) = (new.entry.parents.clone(), new.entry.heirs);
        if let Some(old) = shelf.insert(place.clone(), new.entry) {
            self.unlink(&place, &old, heirs);
        }
        for parent in parents {
            self.children.insert((parent, place.clone()));
            self.readers.wake(parent);
        }
        let remarked = match new.is_marked {
            true => self.marked.insert((kind, place.clone())) || has_moved,
            false => self.marked.remove(&(kind, place.clone())),
        };
        let namespace = entry::parts(&place).0;
        heirs.inspect(|heirs| self.keep_heirs(*heirs, namespace));
        self.announce(kind, &place, [has_moved, is_edited, remarked]);
    }

    pub(super) fn remove(&mut self, kind: Kind, place: &str) {
        let shelf = self.objects.get_mut(&kind);
        let Some((place, old)) = shelf.and_then(|all| all.remove_entry(place)) else {
            let (namespace, name) = entry::parts(place);
            return self.forget_stranger(kind, Interest::Object(kind, namespace, name).id());
        };
        self.unlink(&place, &old, None);
        let was_marked = self.marked.remove(&(kind, place.clone()));
        self.announce(kind, &place, [true, true, was_marked]);
    }

    fn unlink(&mut self, place: &Arc<str>, old: &Entry, new_heirs: Option<Heirs>) {
        for parent in &old.parents {
            self.children.remove(&(*parent, place.clone()));
            self.readers.wake(*parent);
        }
        let has_gone = |old: &Heirs| new_heirs.is_none_or(|new| new.id != old.id);
        if let Some(heirs) = old.heirs.filter(has_gone) {
            self.kept.remove(&heirs.id);
        }
    }

    /// With whether its membership, its spec and its mark have changed.
    fn announce(&mut self, kind: Kind, place: &str, changes: [bool; 3]) {
        let (namespace, name) = entry::parts(place);
        let interests = [
            Interest::Membership(kind),
            Interest::Namespace(kind, namespace),
            Interest::Marked(kind),
        ];
        for (interest, _) in interests.iter().zip(changes).filter(|(_, is)| *is) {
            self.readers.wake(interest.id());
        }
        let id = Interest::Object(kind, namespace, name).id();
        self.forget_stranger(kind, id);
        self.readers.wake(id);
    }

    pub(super) fn replace(&mut self, kind: Kind, namespace: Option<&str>, listing: Listing) {
        let before = self.within(kind, namespace);
        let mut gone: HashSet<_> = before.map(|(place, _)| place.clone()).collect();
        for id in self.strangers.within(kind, namespace) {
            self.forget_stranger(kind, id);
        }
        for packed in listing.whole {
            gone.remove(&packed.place);
            self.put(packed);
        }
        for place in gone {
            self.remove(kind, &place);
        }
        for stranger in listing.strangers {
            self.put_stranger(kind, stranger);
        }
        let forbidden = Vec::from_iter(self.forbidden.keys().cloned());
        for listed in forbidden
            .iter()
            .filter(|one| namespace.is_none_or(|only| only == *one))
        {
            self.allow(kind, listed);
        }
    }

    fn allow(&mut self, kind: Kind, namespace: &str) {
        let Some(kinds) = self.forbidden.get_mut(namespace) else {
            return;
        };
        kinds.remove(&kind);
        if !kinds.is_empty() {
            return;
        }
        self.forbidden.remove(namespace);
        self.rejoin(Some(namespace));
    }

    /// Makes newcomers of all objects, perhaps of one namespace.
    pub(super) fn rejoin(&mut self, namespace: Option<&str>) {
        self.joinings += 1;
        for (place, entry) in self.objects.values_mut().flatten() {
            if namespace.is_none_or(|only| entry::parts(place).0 == only) {
                entry.joined = self.joinings;
            }
        }
        for kind in Kind::ALL {
            self.readers.wake(Interest::Membership(kind).id());
            self.readers.wake(Interest::Marked(kind).id());
        }
    }

    /// Whether this object is to be whole. What has been so once stays so.
    pub(super) fn keeps(&self, kind: Kind, object: &Unread, stranger: &Stranger) -> bool {
        let place = || entry::place(object.namespace(), object.name());
        !self.is_lean
            || self.kept.contains(&stranger.note.parent)
            || self.readers.has(stranger.id)
            || (self.objects.get(&kind)).is_some_and(|all| all.contains_key(place().as_str()))
    }

    pub(super) fn put_stranger(&mut self, kind: Kind, stranger: Stranger) {
        self.forget_stranger(kind, stranger.id);
        self.strangers.add(kind, stranger);
        self.readers.wake(stranger.id);
        self.readers.wake(stranger.note.parent);
    }

    fn forget_stranger(&mut self, kind: Kind, id: Id) {
        if let Some(parent) = self.strangers.remove(kind, id) {
            self.readers.wake(id);
            self.readers.wake(parent);
        }
    }

    pub(super) fn keep_heirs(&mut self, heirs: Heirs, namespace: &str) {
        if heirs.are_kept {
            let kind = match heirs.are_pods {
                true => Kind::Pod,
                false => Kind::ReplicaSet,
            };
            self.lacks(kind, namespace, None, heirs.id);
        }
    }

    /// Whether strangers are among what is asked for: an object with its name, or else a parent's
    /// children. They are then fetched.
    pub(super) fn lacks(
        &mut self,
        kind: Kind,
        namespace: &str,
        name: Option<&str>,
        id: Id,
    ) -> bool {
        if !self.is_lean || !super::LINEAGE.contains(&kind) {
            return false;
        }
        self.kept.extend(name.is_none().then_some(id));
        let is_lacking = self.strangers.concern(kind, id);
        let want = || Want {
            kind,
            namespace: namespace.to_owned(),
            name: name.map(str::to_owned),
            id,
        };
        if is_lacking && self.strangers.want(want()) {
            self.readers.wake(Interest::NewWants.id());
        }
        is_lacking
    }

    pub(super) fn parent_in(&mut self, want: &Want) -> Option<Object> {
        let mut kinds = (SHAPES.iter().map(|shape| shape.kind())).chain([Kind::ReplicaSet]);
        let (kind, place) = kinds.find_map(|kind| {
            let mut all = self.within(kind, Some(&want.namespace));
            let is_it = |entry: &Entry| entry.heirs.is_some_and(|heirs| heirs.id == want.id);
            Some((kind, all.find(|(_, entry)| is_it(entry))?.0.clone()))
        })?;
        self.get(kind, &place)
    }
}
