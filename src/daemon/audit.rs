//! Serves the audit trail to whoever may get the objects that it is about.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes, Data, Query, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use futures::future::try_join_all;
use futures::stream;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};
use tranche_cluster::Kind;

use super::server::{Shared, failure, starting};
use crate::admission::access;
use crate::trail::{self, Filter, KINDS, Page, Scope, Trail};
use crate::{output, ticket};

pub const JSON_LINES: &str = "application/jsonl";
/// Tells this 404 from a proxy's, or an older daemon's.
pub const UNKNOWN_NAME: &str = "the log has nothing on it";
const OPENAPI: &str = include_str!("../../docs/openapi.yaml");
/// Then its reader must come back, and so have their rights checked again.
const LONGEST_STREAM: Duration = Duration::from_secs(60);
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// A busy log wakes each follower at most this often.
const BREATH: Duration = Duration::from_millis(100);

/// Reading must leave the cores to releases.
static READERS: Semaphore = Semaphore::const_new(2);

type Refusal = (StatusCode, String);

pub fn routes(config: &mut ServiceConfig) {
    let object = "/api/v1/namespaces/{namespace}/{plural}/{name}";
    config
        .route("/api/v1/openapi.json", web::get().to(openapi))
        .route("/api/v1/events", web::get().to(events))
        .route(
            "/api/v1/namespaces/{namespace}/events",
            web::get().to(events),
        )
        .route(&format!("{object}/events"), web::get().to(events))
        .route(&format!("{object}/history"), web::get().to(history));
}

async fn openapi() -> HttpResponse {
    match serde_saphyr::from_str::<serde_json::Value>(OPENAPI) {
        Ok(document) => HttpResponse::Ok().json(document),
        Err(error) => failure(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}

async fn events(shared: Data<Shared>, request: HttpRequest) -> HttpResponse {
    serve(&shared, &request, async |grant| {
        let filter = filter(&request, &grant.trail)?;
        let page = grant.page(filter.clone()).await?;
        Ok(match filter.follow {
            true => follow(grant, filter, page),
            false => HttpResponse::Ok().json(page),
        })
    })
    .await
}

/// Every event of a name at once, each in the very bytes that its hash covers.
async fn history(shared: Data<Shared>, request: HttpRequest) -> HttpResponse {
    serve(&shared, &request, async |grant| {
        let (mut lines, mut filter) = (String::new(), Filter::default());
        loop {
            let page = match grant.page(filter.clone()).await {
                Err((StatusCode::NOT_FOUND, _)) => break,
                page => page?,
            };
            page.damage.map_or(Ok(()), |damage| Err(broken(damage)))?;
            for envelope in &page.items {
                lines += &(serde_json::to_string(envelope).map_err(broken)? + "\n");
            }
            filter.after = page.position;
            if !page.more {
                break;
            }
        }
        Ok(HttpResponse::Ok().content_type(JSON_LINES).body(lines))
    })
    .await
}

/// What one user may read.
struct Grant {
    trail: Trail,
    scope: Scope,
    kinds: Vec<Kind>,
}

impl Grant {
    async fn page(self: &Arc<Self>, filter: Filter) -> Result<Page, Refusal> {
        let (grant, turn) = (self.clone(), READERS.acquire().await);
        let read = move || {
            let _turn = turn;
            trail::page(&grant.trail, &grant.scope, &grant.kinds, &filter)
        };
        let unknown = || (StatusCode::NOT_FOUND, UNKNOWN_NAME.into());
        web::block(read).await.map_err(broken)?.ok_or_else(unknown)
    }
}

async fn serve(
    shared: &Shared,
    request: &HttpRequest,
    answer: impl AsyncFnOnce(Arc<Grant>) -> Result<HttpResponse, Refusal>,
) -> HttpResponse {
    let Some(log) = shared.health.get().map(|health| health.log.clone()) else {
        return starting();
    };
    let granted = async {
        let scope = scope(request)?;
        let user = ticket_holder(shared, request);
        let user = user.map_err(|error| (StatusCode::UNAUTHORIZED, error.to_string()))?;
        let kinds = permitted(shared, &user, &scope).await?;
        let open = async || web::block(|| Trail::from(log)).await.map_err(broken);
        let trail = shared.trail.get_or_try_init(open).await?.clone();
        answer(Arc::new(Grant {
            trail,
            scope,
            kinds,
        }))
        .await
    };
    (granted.await).unwrap_or_else(|(code, message)| failure(code, &message))
}

fn scope(request: &HttpRequest) -> Result<Scope, Refusal> {
    let [namespace, plural, name] = ["namespace", "plural", "name"].map(|part| {
        let found = request.match_info().get(part);
        found.map(str::to_owned)
    });
    let (namespace, plural, name) = match (namespace, plural.zip(name)) {
        (Some(namespace), Some((plural, name))) => (namespace, plural, name),
        (Some(namespace), None) => return Ok(Scope::Namespace(namespace)),
        (None, _) => return Ok(Scope::Cluster),
    };
    let kind = (KINDS.into_iter()).find(|kind| kind.resource().plural == plural);
    let only = "only rollouts, canaries, trafficroutings and deployments have a history";
    let kind = kind.ok_or((StatusCode::NOT_FOUND, only.into()))?;
    Ok(Scope::object(kind, &namespace, &name))
}

pub fn ticket_holder(shared: &Shared, request: &HttpRequest) -> anyhow::Result<UserInfo> {
    let token = request.headers().get(ticket::HEADER);
    let token = token
        .and_then(|token| token.to_str().ok())
        .unwrap_or_default();
    shared.admission.signer.verify(token, Timestamp::now())
}

/// The kinds of which they may get every object in the scope. There must be one.
async fn permitted(shared: &Shared, user: &UserInfo, scope: &Scope) -> Result<Vec<Kind>, Refusal> {
    let (kinds, namespace, name) = match scope {
        Scope::Object {
            kind,
            namespace,
            name,
        } => (std::slice::from_ref(kind), &**namespace, &**name),
        Scope::Namespace(namespace) => (&KINDS[..], &**namespace, ""),
        Scope::Cluster => (&KINDS[..], "", ""),
    };
    let client = &shared.admission.client;
    let ask = |kind: &Kind| access::check(client, user, "get", *kind, namespace, name);
    let answers = try_join_all(kinds.iter().map(ask)).await;
    let answers = answers.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    let granted = (kinds.iter().zip(&answers)).filter_map(|(kind, is)| is.is_ok().then_some(*kind));
    let granted: Vec<_> = granted.collect();
    match answers.into_iter().next() {
        Some(Err(refusal)) if granted.is_empty() => Err((StatusCode::FORBIDDEN, refusal)),
        _ => Ok(granted),
    }
}

fn filter(request: &HttpRequest, Trail { log, era }: &Trail) -> Result<Filter, Refusal> {
    let parsed = Query::<Filter>::from_query(request.query_string());
    let checked = (parsed.map_err(|error| error.to_string()))
        .and_then(|Query(filter)| filter.check().map(|()| filter));
    let filter = checked.map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    if filter.after > log.position() || filter.log.is_some_and(|id| id != *era) {
        let why = "the log has been replaced since that page; read it again from the start";
        return Err((StatusCode::GONE, why.into()));
    }
    Ok(filter)
}

/// A page on each line: those there are, and then one whenever there is news or it has been quiet.
fn follow(grant: Arc<Grant>, filter: Filter, first: Page) -> HttpResponse {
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

fn broken(error: impl ToString) -> Refusal {
    let message = output::printable(&error.to_string());
    (StatusCode::INTERNAL_SERVER_ERROR, message)
}
