//! `dashboard`: the web view, served on loopback. Every call to the cluster is its user's own.

mod fleet;
mod guard;
mod release;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use anyhow::{Context, Result};
use clap::Args;
use futures::{Stream, StreamExt, stream};
use include_dir::{Dir, include_dir};
use kube::{Client, Config};
use serde::Serialize;
use serde_json::json;

use self::guard::Guard;
use super::summary::Summary;
use crate::cli::Global;
use crate::connect;
use crate::daemon::JSON_LINES;
use crate::exit::UsageOrConnection;
use crate::output;

static PAGES: Dir = include_dir!("$CARGO_MANIFEST_DIR/dashboard/src");
const BETWEEN_PINGS: Duration = Duration::from_secs(10);
/// A burst of changes is one message.
const BETWEEN_MESSAGES: Duration = Duration::from_millis(150);

#[derive(Args)]
pub struct DashboardArgs {
    /// A loopback address. Links can be shared between those who use the same one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8417", value_parser = loopback)]
    listen: SocketAddr,
    /// What the browser must show. Fix it for a screen that is to outlast restarts [default: a random one]
    #[arg(long, env = "TRANCHE_DASHBOARD_TOKEN", hide_env_values = true, value_parser = guard::token)]
    token: Option<String>,
}

fn loopback(text: &str) -> Result<SocketAddr, String> {
    let address = text.parse::<SocketAddr>().ok();
    let local = address.filter(|address| address.ip().is_loopback());
    local.ok_or_else(|| "it acts as you, so it takes only a loopback address with a port".into())
}

struct Site {
    global: Global,
    config: Config,
    client: Client,
    user: String,
    /// The one that the fleet is limited to.
    namespace: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Line {
    Hello {
        user: String,
        cluster: String,
        namespace: Option<String>,
    },
    Ping,
    Fleet {
        reset: bool,
        changed: Vec<Summary>,
        removed: Vec<String>,
        trouble: Option<String>,
    },
    View(Box<release::View>),
}

pub async fn dashboard(global: &Global, args: DashboardArgs) -> Result<()> {
    let config = connect::config(global).await?;
    let client = connect::client_of(config.clone())?;
    let site = Data::new(Site {
        user: connect::who_am_i(&client).await?,
        namespace: fleet::widest_scope(global, &client).await,
        global: global.clone(),
        config,
        client,
    });
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {}", args.listen))
        .context(UsageOrConnection("choose another address with --listen"))?;
    let (address, guard) = (listener.local_addr()?, Data::new(Guard::new(args.token)?));
    let url = format!("http://{address}/#token={}", guard.token());
    let app = move || {
        let rollout = "/api/rollouts/{namespace}/{kind}/{name}";
        App::new()
            .app_data(site.clone())
            .app_data(guard.clone())
            .wrap(from_fn(guard::admit))
            .wrap(guard::headers())
            .route("/api/fleet", web::get().to(fleet::watch))
            .route(rollout, web::get().to(release::watch))
            .route(
                &format!("{rollout}/commands"),
                web::post().to(release::command),
            )
            .route("/{file:[^/]*}", web::get().to(page))
    };
    let server = HttpServer::new(app).workers(1).shutdown_timeout(0);
    let server = server.listen(listener)?.run();
    match global.output {
        Some(format) => output::data(format, &json!({ "url": url }))?,
        None => output::line(&format!("Open {url}\nIt runs until Ctrl-C."))?,
    }
    Ok(server.await?)
}

async fn page(request: HttpRequest) -> HttpResponse {
    let name = match request.match_info().query("file") {
        "" => "index.html",
        name => name,
    };
    let media = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match PAGES.get_file(name) {
        Some(file) => HttpResponse::Ok().content_type(media).body(file.contents()),
        None => refusal(StatusCode::NOT_FOUND, "there is no such page"),
    }
}

fn refusal(code: StatusCode, message: &str) -> HttpResponse {
    HttpResponse::build(code).json(json!({ "message": message }))
}

impl Site {
    /// A stream that greets first, and is never silent for long.
    fn respond(&self, lines: impl Stream<Item = Line> + 'static) -> HttpResponse {
        let url = &self.config.cluster_url;
        let hello = Line::Hello {
            user: self.user.clone(),
            cluster: url.host().unwrap_or_default().to_owned(),
            namespace: self.namespace.clone(),
        };
        let pings = stream::repeat(()).then(async |()| {
            tokio::time::sleep(BETWEEN_PINGS).await;
            Line::Ping
        });
        let all = stream::iter([hello]).chain(stream::select(lines, pings));
        let encode = |line| io::Result::Ok(Bytes::from(serde_json::to_string(&line)? + "\n"));
        (HttpResponse::Ok().content_type(JSON_LINES)).streaming(all.map(encode))
    }
}

/// Each item with those that closely follow it.
fn in_bursts<T>(news: impl Stream<Item = T>) -> impl Stream<Item = Vec<T>> {
    stream::unfold(Box::pin(news), async |mut news| {
        let mut burst = vec![news.next().await?];
        let rest = news
            .as_mut()
            .take_until(tokio::time::sleep(BETWEEN_MESSAGES));
        burst.extend(rest.collect::<Vec<_>>().await);
        Some((burst, news))
    })
}
