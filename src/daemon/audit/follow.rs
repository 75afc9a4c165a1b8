//! The live stream.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Bytes;
use futures::stream;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Grant, JSON_LINES};
use crate::trail::{Filter, Page};

/// Then its reader must come back, and so have their rights checked again.
const LONGEST_STREAM: Duration = Duration::from_secs(60);
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// A busy log wakes each follower at most this often.
const BREATH: Duration = Duration::from_millis(100);

/// A page on each line: those there are, and then one whenever there is news or it has been quiet.
pub fn follow(grant: Arc<Grant>, filter: Filter, first: Page) -> HttpResponse {
    let end = Instant::now() + LONGEST_STREAM;
    let pages = stream::unfold((Some(first), None), move |(unsent, last)| {
        let (grant, filter) = (grant.clone(), filter.clone());
        async move {
            let page = match unsent {
                Some(page) => page,
                None => await_page(&grant, filter, last?, end).await?,
            };
            let line = serde_json::to_string(&page).map(|text| Bytes::from(text + "\n"));
            let last = page.damage.is_none().then_some(page.position);
            Some((line.map_err(io::Error::other), (None, last)))
        }
    });
    HttpResponse::Ok().content_type(JSON_LINES).streaming(pages)
}

async fn await_page(
    grant: &Arc<Grant>,
    mut filter: Filter,
    after: u64,
    end: Instant,
) -> Option<Page> {
    let due = (Instant::now() + LONGEST_SILENCE).min(end);
    let mut position = grant.trail.log.watch_position();
    filter.after = after;
    while Instant::now() < end {
        let grown = position.wait_for(|position| *position > filter.after);
        let is_quiet = timeout_at(due, grown)
            .await
            .map_or(true, |seen| seen.is_err());
        let page = grant.page(filter.clone()).await.ok()?;
        let is_news = !page.items.is_empty() || page.more || page.damage.is_some();
        if is_news || is_quiet || Instant::now() >= due {
            return Some(page);
        }
        filter.after = page.position;
        sleep(BREATH).await;
    }
    None
}
