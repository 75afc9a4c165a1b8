//! A view of the cluster without watches. It fetches what a pure function turns out to read, and
//! runs that again until it reads nothing new.

use std::collections::HashSet;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::cache::Read;
use crate::watch::{Unread, discover};
use crate::{
    Cache, Kind, Object, Question, Reply, Settings, View, Write, WriteError, Writer, list_in_pages,
    names, workloads,
};

const BETWEEN_READS: Duration = Duration::from_millis(100);

pub struct Lookup {
    client: Client,
    writing: Client,
    cache: Cache,
    namespace: String,
    /// What all ReplicaSets and pods of interest carry.
    labels: String,
    fetched: HashSet<Fetch>,
    is_thorough: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {} in namespace {namespace}: {cause}", kind.resource().plural)]
pub struct LookupError {
    pub kind: Kind,
    pub namespace: String,
    pub cause: kube::Error,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Fetch {
    kind: Kind,
    namespace: String,
    which: Which,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Which {
    Named(String),
    /// At least those that this field selector matches.
    Matching(String),
    All,
}

impl Lookup {
    /// Asked for all objects of a kind, it finds those in this namespace.
    pub fn new(client: Client, settings: Settings, namespace: &str) -> Lookup {
        Lookup {
            writing: client.clone(),
            client,
            cache: Cache::with(settings),
            namespace: namespace.to_owned(),
            labels: String::new(),
            fetched: HashSet::new(),
            is_thorough: false,
        }
    }

    /// Spares it the ReplicaSets and pods of all other workloads.
    pub fn only_for(mut self, workload: &Object) -> Lookup {
        self.labels = workloads::label_selector(workload);
        self
    }

    /// For a look at routes, or at many rollouts: it finds kinds by discovery, and lists pods and
    /// rollouts instead of asking for each.
    pub fn thorough(mut self) -> Lookup {
        self.is_thorough = true;
        self
    }

    /// Makes its writes through another client than its reads.
    pub fn writing_by(mut self, client: Client) -> Lookup {
        self.writing = client;
        self
    }

    /// If it is thorough, it replies to questions about kinds and namespaces. It runs no script.
    pub async fn look<T>(&mut self, look: impl Fn(&View) -> T) -> Result<T, LookupError> {
        loop {
            let (seen, reads) = self.cache.reader().noting_reads(&look);
            let reads = reads.into_iter();
            let mut missing: Vec<_> = reads.flat_map(|read| self.fetches(read)).collect();
            missing.retain(|fetch| !self.has_all(fetch) && self.fetched.insert(fetch.clone()));
            let has_replied = self.is_thorough && self.reply().await;
            if missing.is_empty() && !has_replied {
                return Ok(seen);
            }
            try_join_all(missing.iter().map(|fetch| self.fetch(fetch))).await?;
        }
    }

    /// Makes a write that a look has asked for. Look again with a new `Lookup`.
    pub async fn apply(&self, write: &Write) -> Result<(), WriteError> {
        let (kind, namespace, name) = (write.kind, &write.namespace, &write.name);
        let resource = self.cache.resource(kind);
        let api = Api::namespaced_with(self.client.clone(), namespace, &resource);
        // The writer returns once the cache shows its write, and no watch brings that.
        let follow = async {
            loop {
                tokio::time::sleep(BETWEEN_READS).await;
                match api.get_opt(name).await {
                    Ok(Some(found)) => self.cache.take_in(kind, &found),
                    Ok(None) => self.cache.remove(kind, namespace, name),
                    Err(_) => {}
                }
            }
        };
        let writer = Writer::new(self.writing.clone(), self.cache.clone());
        tokio::select! {
            result = writer.apply(write) => result,
            never = follow => never,
        }
    }

    fn has_all(&self, fetch: &Fetch) -> bool {
        let all = Fetch {
            which: Which::All,
            ..fetch.clone()
        };
        self.labels.is_empty() && self.fetched.contains(&all)
    }

    /// Whether it replied to any.
    async fn reply(&self) -> bool {
        let mut has_replied = false;
        let questions = self.cache.reader().view().new_questions();
        for question in questions {
            let reply = match &question {
                Question::Kind { api_version, kind } => {
                    let found = discover(&self.client, api_version, kind).await;
                    found.map_or_else(|reply| reply, Reply::Watched)
                }
                Question::Namespace(kind, _) => Reply::Watched(*kind),
                Question::Script(_) => continue,
            };
            self.cache.reply(&question, reply);
            has_replied = true;
        }
        has_replied
    }

    fn fetches(&self, read: Read) -> Vec<Fetch> {
        let settings = self.cache.settings();
        let (kind, namespaces, which) = match read {
            Read::Object(Kind::Pod, namespace, _) if self.is_thorough => {
                (Kind::Pod, vec![namespace], Which::All)
            }
            Read::Object(kind, namespace, name) => (kind, vec![namespace], Which::Named(name)),
            Read::Children(kind, namespace, parent) => {
                let selector = |field| Which::Matching(format!("{field}={parent}"));
                let field = kind.parent_field().filter(|_| !self.is_thorough);
                let which = field.map_or(Which::All, selector);
                (kind, vec![namespace], which)
            }
            Read::Namespace(kind, namespace) => (kind, vec![namespace], Which::All),
            Read::Everywhere(Kind::ConfigMap) => (
                Kind::ConfigMap,
                settings.script_namespaces.clone(),
                Which::Named(names::SCRIPTS.into()),
            ),
            Read::Everywhere(kind) => (kind, vec![self.namespace.clone()], Which::All),
        };
        // It would become a part of the URL.
        let is_a_name = |text: &str| !text.is_empty() && text.chars().all(is_in_names);
        let can_exist = match &which {
            Which::Named(name) => is_a_name(name) && !name.starts_with('.'),
            _ => true,
        };
        let wanted = (namespaces.into_iter())
            .filter(|namespace| can_exist && is_a_name(namespace) && settings.fleet.has(kind));
        let fetch = |namespace| Fetch {
            kind,
            namespace,
            which: which.clone(),
        };
        wanted.map(fetch).collect()
    }

    async fn fetch(&self, fetch: &Fetch) -> Result<(), LookupError> {
        let (kind, namespace) = (fetch.kind, &fetch.namespace);
        for resource in kind.resources() {
            let api = Api::namespaced_with(self.client.clone(), namespace, &resource);
            match self.read(&api, fetch).await {
                Ok(found) => {
                    self.cache.serve(kind, &resource);
                    for object in found {
                        self.cache.take_in(kind, &object);
                    }
                    break;
                }
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(cause) => {
                    return Err(LookupError {
                        kind,
                        namespace: namespace.clone(),
                        cause,
                    });
                }
            }
        }
        Ok(())
    }

    async fn read(&self, api: &Api<Unread>, fetch: &Fetch) -> kube::Result<Vec<Unread>> {
        let mut all = ListParams::default();
        if matches!(fetch.kind, Kind::ReplicaSet | Kind::Pod) && !self.labels.is_empty() {
            all = all.labels(&self.labels);
        }
        let list = |params| list_in_pages(api, params).try_collect();
        match &fetch.which {
            Which::Named(name) => Ok(vec![api.get(name).await?]),
            Which::Matching(fields) => match list(all.clone().fields(fields)).await {
                // Before Kubernetes 1.31, or under a peer's CRD, the field cannot be selected.
                Err(kube::Error::Api(status)) if status.code == 400 => list(all).await,
                listed => listed,
            },
            Which::All => list(all).await,
        }
    }
}

fn is_in_names(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '.'
}
