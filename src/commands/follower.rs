//! Follows the running daemon's trail.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::stream::{self, LocalBoxStream};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use tokio::time::{sleep, timeout};

use super::objects::status_code;
use super::pass::{LONGEST_SILENCE, Pass};
use super::ticket::Daemons;
use crate::trail::{Filter, Page, Scope};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

pub enum News {
    Page(Page),
    /// The daemon has another log now, which is read from its start.
    Replaced,
    /// It will be tried again.
    Trouble(anyhow::Error),
}

/// Never ends: it outlasts restarts of the daemon, and goes on from where it was.
pub fn follow(daemons: Daemons, scope: Scope, mut filter: Filter) -> impl Stream<Item = News> {
    (filter.follow, filter.limit) = (true, Some(Filter::LARGEST_LIMIT));
    let follower = Follower {
        daemons,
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
    daemons: Daemons,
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
            let pass = Pass::get(&self.daemons, &self.scope).await?;
            let request = pass.request(&self.scope.route(&self.filter)?)?;
            let lines = pass.daemon.request_stream(request).await?.lines();
            line = self.lines.insert(lines.boxed_local()).next().await;
        }
        let Some(Ok(line)) = line else {
            bail!("the daemon has gone away");
        };
        Ok(serde_json::from_str(&line)?)
    }
}
