//! Where commands read the trail: from the running daemon, or from a stopped one's log.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::stream::{self, LocalBoxStream};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use kube::Client;
use tokio::time::{sleep, timeout};
use tranche_cluster::Kind;
use tranche_store::{Envelope, Log};

use super::pass::Pass;
use super::{status_code, the_one};
use crate::cli::{Global, Name};
use crate::connect::{self, UsageOrConnection};
use crate::daemon::UNKNOWN_NAME;
use crate::trail::{self, Filter, KINDS, Page, Scope, Trail};

/// Thrice as long as the daemon stays silent.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

pub struct Source {
    pub namespace: String,
    place: Place,
}

enum Place {
    Daemon(Client, RefCell<Option<Rc<Pass>>>),
    Stopped(Trail),
}

/// What a follower hears.
pub enum News {
    Page(Page),
    /// The daemon has another log now, which is read from its start.
    Replaced,
    /// It will be tried again.
    Trouble(anyhow::Error),
}

impl Source {
    pub async fn open(global: &Global, data_dir: Option<&Path>) -> Result<Source> {
        let Some(directory) = data_dir else {
            return Ok(Source::daemon(connect::client(global).await?));
        };
        // Reading a log needs no cluster, so a missing kubeconfig is no error.
        let from_context = connect::config(global).await.map(|c| c.default_namespace);
        let namespace = global.namespace.clone().or(from_context.ok());
        Ok(Source {
            namespace: namespace.unwrap_or_else(|| "default".into()),
            place: Place::Stopped(Log::open_existing(directory)?.into()),
        })
    }

    pub fn daemon(client: Client) -> Source {
        Source {
            namespace: client.default_namespace().to_owned(),
            place: Place::Daemon(client, RefCell::default()),
        }
    }

    pub fn scope(&self, kind: Kind, name: &str) -> Scope {
        Scope::object(kind, &self.namespace, name)
    }

    /// The kind that a name has in the log, and its first page.
    pub async fn find(&self, name: &Name, filter: &Filter) -> Result<(Kind, Page)> {
        if let Place::Daemon(client, pass) = &self.place {
            pass.replace(Some(Pass::get(client).await?.into()));
        }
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
        let (client, kept) = match &self.place {
            Place::Daemon(client, kept) => (client, kept),
            Place::Stopped(log) => {
                filter.check().map_err(wrong_filter)?;
                return Ok(trail::page(log, scope, &KINDS, &filter));
            }
        };
        let route = route(scope, &filter)?;
        let ask = async |pass: &Pass| {
            let answer = timeout(LONGEST_SILENCE, pass.daemon.request(pass.request(&route)?)).await;
            Ok(answer.context(UsageOrConnection("the daemon does not answer"))??)
        };
        let old = kept.borrow().clone();
        let mut answer = None;
        if let Some(pass) = old {
            // A daemon that has restarted knows neither the ticket nor the certificate in it.
            let is_stale = |error: &_| status_code(error).is_none_or(|code| code == 401);
            answer = Some(ask(&pass).await).filter(|answer| !answer.as_ref().is_err_and(is_stale));
        }
        let answer = match answer {
            Some(answer) => answer,
            None => {
                let pass = Rc::new(Pass::get(client).await?);
                kept.replace(Some(pass.clone()));
                ask(&pass).await
            }
        };
        let Err(error) = answer else {
            return answer;
        };
        Err(match status_code(&error) {
            _ if is_unknown_name(&error) => return Ok(None),
            Some(404) => error.context(UsageOrConnection("no daemon with an audit API answers")),
            Some(400) => error.context(UsageOrConnection("the filter is wrong")),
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

/// Never ends: it outlasts restarts of the daemon, and goes on from where it was.
pub fn follow(client: Client, scope: Scope, mut filter: Filter) -> impl Stream<Item = News> {
    (filter.follow, filter.limit) = (true, Some(Filter::LARGEST_LIMIT));
    let follower = Follower {
        client,
        scope,
        filter,
        lines: None,
        rest: Duration::ZERO,
    };
    stream::unfold(follower, |mut follower| async move {
        Some((follower.next().await, follower))
    })
}

struct Follower {
    client: Client,
    scope: Scope,
    filter: Filter,
    lines: Option<LocalBoxStream<'static, std::io::Result<String>>>,
    /// Before the next call.
    rest: Duration,
}

impl Follower {
    async fn next(&mut self) -> News {
        if !self.rest.is_zero() {
            sleep(self.rest).await;
        }
        let page = timeout(LONGEST_SILENCE, self.page()).await;
        let page = page.context("the daemon has fallen silent").flatten();
        if page.as_ref().is_ok_and(|page| page.damage.is_none()) {
            self.rest = Duration::ZERO;
        } else {
            (self.lines, self.rest) = (None, (self.rest * 2).clamp(FIRST_RETRY, SLOWEST_RETRY));
        }
        match page {
            Ok(page) => {
                (self.filter.after, self.filter.log) = (page.position, Some(page.log));
                News::Page(page)
            }
            Err(error) if status_code(&error) == Some(410) => {
                (self.filter.after, self.filter.log) = (0, None);
                News::Replaced
            }
            Err(error) => News::Trouble(error),
        }
    }

    async fn page(&mut self) -> Result<Page> {
        let mut line = match &mut self.lines {
            Some(lines) => lines.next().await,
            None => None,
        };
        // The daemon ends a stream each minute.
        if line.is_none() {
            let pass = Pass::get(&self.client).await?;
            let request = pass.request(&route(&self.scope, &self.filter)?)?;
            let lines = pass.daemon.request_stream(request).await?.lines();
            line = self.lines.insert(lines.boxed_local()).next().await;
        }
        let Some(Ok(line)) = line else {
            bail!("the daemon has gone away");
        };
        Ok(serde_json::from_str(&line)?)
    }
}

pub fn is_unknown_name(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.message == UNKNOWN_NAME)
}

fn route(scope: &Scope, filter: &Filter) -> Result<String> {
    let query = serde_urlencoded::to_string(filter)?;
    Ok(format!("{}?{query}", scope.route()))
}

fn wrong_filter(why: String) -> anyhow::Error {
    anyhow!(why).context(UsageOrConnection("the filter is wrong"))
}
