//! Every rollout that its user may list, and then those that change.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Data;
use futures::{Stream, StreamExt, stream};
use kube::api::{DynamicObject, ListParams};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::time::sleep;
use tranche_cluster::{Kind, apis};

use super::{Line, Site, in_bursts};
use crate::cli::Global;
use crate::commands::objects::{refusal, untyped};
use crate::commands::summary::Summary;
use crate::output::explain;

const BEFORE_RETRYING: Duration = Duration::from_secs(3);

/// None for all namespaces: without `-n`, that is for whoever may list them.
pub async fn widest_scope(global: &Global, client: &Client) -> Option<String> {
    for kind in apis::KINDS
        .into_iter()
        .filter(|_| global.namespace.is_none())
    {
        if probe(&api(client, kind, None)).await.is_ok() {
            return None;
        }
    }
    Some(client.default_namespace().to_owned())
}

fn api(client: &Client, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind.resource()),
        None => Api::all_with(client.clone(), &kind.resource()),
    }
}

async fn probe(api: &Api<DynamicObject>) -> anyhow::Result<()> {
    api.list_metadata(&ListParams::default().limit(1)).await?;
    Ok(())
}

pub async fn watch(site: Data<Site>) -> HttpResponse {
    let of = |kind| {
        let news = news(api(&site.client, kind, site.namespace.as_deref()));
        news.map(move |news| (kind, news)).boxed_local()
    };
    let mut fleet = Fleet::default();
    let bursts = in_bursts(stream::select_all(apis::KINDS.map(of)));
    site.respond(bursts.filter_map(move |burst| std::future::ready(fleet.hear(burst))))
}

enum News {
    Watched(Box<Event<DynamicObject>>),
    Trouble(anyhow::Error),
}

/// After an error it lists anew, which shows when the trouble is over.
fn news(api: Api<DynamicObject>) -> impl Stream<Item = News> {
    let start = move || watcher(api.clone(), watcher::Config::default()).boxed_local();
    stream::unfold((start(), start), async |(mut events, start)| {
        let error = match events.next().await? {
            Ok(event) => return Some((News::Watched(event.into()), (events, start))),
            Err(
                watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error),
            ) => error.into(),
            Err(error) => anyhow::Error::from(error),
        };
        let again = stream::once(sleep(BEFORE_RETRYING)).filter_map(async |()| None);
        let events = again.chain(start()).boxed_local();
        Some((News::Trouble(error), (events, start)))
    })
}

#[derive(Default)]
struct Fleet {
    shown: HashMap<String, Summary>,
    /// What a listing under way has not named yet.
    unlisted: HashMap<Kind, HashSet<String>>,
    /// Of the kinds whose listing has ended, well or badly.
    troubles: BTreeMap<Kind, Option<anyhow::Error>>,
    unsent: HashSet<String>,
    /// The trouble in the last line, once there has been one.
    told: Option<Option<String>>,
}

impl Fleet {
    fn hear(&mut self, burst: Vec<(Kind, News)>) -> Option<Line> {
        for (kind, news) in burst {
            match news {
                News::Watched(event) => self.follow(kind, *event),
                News::Trouble(error) => drop(self.troubles.insert(kind, Some(error))),
            }
        }
        let trouble = self.trouble();
        let is_news = !self.unsent.is_empty() || self.told.as_ref() != Some(&trouble);
        if self.troubles.len() < apis::KINDS.len() || !is_news {
            return None;
        }
        let (kept, removed) =
            (self.unsent.drain()).partition::<Vec<_>, _>(|id| self.shown.contains_key(id));
        Some(Line::Fleet {
            reset: self.told.replace(trouble.clone()).is_none(),
            changed: Vec::from_iter(kept.iter().filter_map(|id| self.shown.get(id).cloned())),
            removed,
            trouble,
        })
    }

    fn follow(&mut self, kind: Kind, event: Event<DynamicObject>) {
        let id = |object: &DynamicObject| {
            let (namespace, kind) = (object.namespace(), kind.to_string().to_lowercase());
            format!(
                "{}/{kind}/{}",
                namespace.unwrap_or_default(),
                object.name_any()
            )
        };
        match event {
            Event::Init => {
                let of_kind = (self.shown.iter()).filter(|(_, one)| one.kind == kind.names().2);
                (self.unlisted).insert(kind, of_kind.map(|(id, _)| id.clone()).collect());
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let (id, summary) = (id(&object), Summary::of(kind, &untyped(object)));
                self.unlisted.entry(kind).or_default().remove(&id);
                if self.shown.get(&id) != Some(&summary) {
                    self.unsent.insert(id.clone());
                    self.shown.insert(id, summary);
                }
            }
            Event::InitDone => {
                let gone = self.unlisted.remove(&kind).unwrap_or_default();
                gone.into_iter().for_each(|id| self.remove(id));
                self.troubles.insert(kind, None);
            }
            Event::Delete(object) => self.remove(id(&object)),
        }
    }

    fn remove(&mut self, id: String) {
        self.shown.remove(&id);
        self.unsent.insert(id);
    }

    /// A kind that its user may not list is left out, if there is another.
    fn trouble(&self) -> Option<String> {
        let has_one = self.troubles.values().any(Option::is_none);
        let mut errors = self.troubles.values().flatten();
        let serious = errors.find(|error| !has_one || refusal(error).is_none());
        serious.map(explain)
    }
}
