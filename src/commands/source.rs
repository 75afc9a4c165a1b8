//! Where commands read the trail: from the running daemon, or from the log itself.

use anyhow::{Context, Result, anyhow};
use tranche_cluster::Kind;
use tranche_store::Envelope;

use super::objects::{status_code, the_one};
use super::pass::Caller;
use super::store::LogPlace;
use super::ticket::Daemons;
use crate::cli::{Global, Name};
use crate::connect;
use crate::daemon::UNKNOWN_NAME;
use crate::exit::UsageOrConnection;
use crate::trail::{self, Filter, KINDS, Page, Scope, Trail};

const WRONG_FILTER: UsageOrConnection = UsageOrConnection("the filter is wrong");

pub struct Source {
    pub namespace: String,
    place: Place,
}

enum Place {
    Daemon(Caller),
    Log(Trail),
}

impl Source {
    pub async fn open(global: &Global, log: &LogPlace) -> Result<Source> {
        let Some(log) = log.open()? else {
            return Ok(Source::daemon(Daemons::connect(global).await?));
        };
        // Reading a log needs no cluster, so a missing kubeconfig is no error.
        let from_context = connect::config(global).await.map(|c| c.default_namespace);
        let namespace = global.namespace.clone().or(from_context.ok());
        Ok(Source {
            namespace: namespace.unwrap_or_else(|| "default".into()),
            place: Place::Log(Trail::of(log)?),
        })
    }

    pub fn daemon(daemons: Daemons) -> Source {
        Source {
            namespace: daemons.client.default_namespace().to_owned(),
            place: Place::Daemon(Caller::new(daemons)),
        }
    }

    pub fn scope(&self, kind: Kind, name: &str) -> Scope {
        Scope::object(kind, &self.namespace, name)
    }

    /// The kind that a name has in the log, and its first page.
    pub async fn find(&self, name: &Name, filter: &Filter) -> Result<(Kind, Page)> {
        let look_up = async |kind| {
            let page = self.page(&self.scope(kind, &name.name), filter).await;
            page.with_context(|| format!("cannot read the history of {}", name.of(kind)))
        };
        let namespace = &self.namespace;
        (the_one(name, look_up).await?)
            .with_context(|| format!("the log has nothing on {name} in namespace {namespace}"))
    }

    /// None if the log has nothing on that object.
    pub async fn page(&self, scope: &Scope, filter: &Filter) -> Result<Option<Page>> {
        let mut filter = filter.clone();
        filter.limit = Some(Filter::LARGEST_LIMIT);
        let answer = match &self.place {
            Place::Daemon(caller) => caller.get(scope, &scope.route(&filter)?).await,
            Place::Log(trail) => {
                filter
                    .check()
                    .map_err(|why| anyhow!(why).context(WRONG_FILTER))?;
                return Ok(trail::page(trail, scope, &KINDS, &filter)?);
            }
        };
        let Err(error) = answer else {
            return answer;
        };
        Err(match status_code(&error) {
            _ if is_unknown_name(&error) => return Ok(None),
            Some(404) => error.context(UsageOrConnection("no daemon with an audit API answers")),
            Some(400) => error.context(WRONG_FILTER),
            _ => error,
        })
    }

    /// Hands over the events of this page and of those after it. Returns the filter to go on with.
    pub async fn read_on(
        &self,
        scope: &Scope,
        (mut filter, first): (Filter, Page),
        mut take: impl FnMut(&Envelope) -> Result<()>,
    ) -> Result<Filter> {
        let mut next = Some(first);
        while let Some(page) = next.take() {
            page.items.iter().try_for_each(&mut take)?;
            page.damage.map_or(Ok(()), |damage| Err(anyhow!(damage)))?;
            (filter.after, filter.log) = (page.position, Some(page.log));
            if page.more {
                next = Some((self.page(scope, &filter).await?).context("the log was replaced")?);
            }
        }
        Ok(filter)
    }
}

pub fn is_unknown_name(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.message == UNKNOWN_NAME)
}
