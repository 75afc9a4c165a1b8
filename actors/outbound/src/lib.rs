//! Calls to users' own servers: hooks, metric providers and chats. Each passes the administrator's
//! guard and the daemon's fence.

mod exchange;
mod failure;
mod guard;
mod hook;
mod link_local;
mod pattern;
mod secret;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::env;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, Proxy, RequestBuilder, StatusCode, Url};
use serde_json::Value;
use tranche_cluster::Fence;

pub use self::exchange::{post, send};
pub use self::failure::Failure;
pub use self::guard::{Guard, Refusal};
pub use self::hook::Subject;
pub use self::pattern::Pattern;

/// Users can name ever new proxies, and each needs a client.
const MOST_CLIENTS: usize = 64;
/// Where only a proxy can resolve a name, a lookup here may never be answered.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(2);
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

#[derive(Clone)]
pub struct Outbound {
    kube: kube::Client,
    fence: Fence,
    /// None for a call that the administrator chose.
    guard: Option<Arc<Guard>>,
    own_urls: Arc<[String]>,
    /// Made when first needed, because each loads the system's certificates. Those that may reach
    /// link-local addresses are apart, so that no other call gets their connections.
    clients: Arc<Mutex<HashMap<(Way, bool), Client>>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Way {
    pub takes_any_certificate: bool,
    pub proxy: Option<String>,
}

impl Outbound {
    pub fn new(kube: kube::Client) -> Outbound {
        Outbound::guarded(kube, Guard::default(), Fence::default(), &[])
    }

    /// `own_urls` are those that the daemon's flags name.
    pub fn guarded(kube: kube::Client, guard: Guard, fence: Fence, own_urls: &[&str]) -> Outbound {
        Outbound {
            kube,
            fence,
            guard: Some(Arc::new(guard)),
            own_urls: own_urls.iter().map(|url| (*url).to_owned()).collect(),
            clients: Arc::default(),
        }
    }

    /// For a call whose address the daemon chose. A user who writes the same one gets no such leave.
    pub fn for_own(&self, address: &str) -> Outbound {
        let is_own = self.own_urls.iter().any(|own| own == address);
        Outbound {
            guard: self.guard.clone().filter(|_| !is_own),
            ..self.clone()
        }
    }

    /// What the guard will say of a URL, as far as can be told without resolving its name.
    pub fn foresee(&self, url: &str) -> Result<(), Refusal> {
        (self.guard.iter()).try_for_each(|guard| guard.foresee(url))
    }

    /// It follows no redirect, which would take credentials and gates to somewhere else.
    pub fn client(&self, way: Way) -> Result<Client, Failure> {
        let proxy = way.proxy.as_deref().map(proxy_url).transpose()?;
        if let Some((guard, proxy)) = self.guard.as_ref().zip(proxy.as_ref()) {
            guard.judge(proxy)?;
        }
        let mut builder = (Client::builder().redirect(Policy::none()))
            .user_agent(concat!("tranche/", env!("CARGO_PKG_VERSION")))
            .tls_danger_accept_invalid_certs(way.takes_any_certificate);
        let key = (way, self.refuses_link_local());
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        if self.refuses_link_local() {
            builder = builder.dns_resolver(link_local::Resolver);
        }
        if let Some(proxy) = proxy {
            builder = builder.proxy(Proxy::all(proxy)?);
        }
        if clients.len() >= MOST_CLIENTS {
            clients.clear();
        }
        Ok(clients.entry(key).or_insert(builder.build()?).clone())
    }

    /// [`send`], for a request of the client for this way.
    pub async fn send(
        &self,
        way: &Way,
        request: RequestBuilder,
        timeout: Duration,
    ) -> Result<(StatusCode, Vec<u8>), Failure> {
        send(self.cleared(way, request).await?, timeout).await
    }

    /// [`post`], likewise.
    pub async fn post(
        &self,
        way: &Way,
        request: RequestBuilder,
        id: &str,
        body: &Value,
        timeout: Duration,
    ) -> Result<(), Failure> {
        post(self.cleared(way, request).await?, id, body, timeout).await
    }

    /// Judges the request as it will be sent. The fence comes last, because a lookup takes time.
    async fn cleared(&self, way: &Way, request: RequestBuilder) -> Result<RequestBuilder, Failure> {
        let (client, request) = request.build_split();
        let request = request?;
        if let Some(guard) = &self.guard {
            guard.judge_request(&request)?;
        }
        // A proxy resolves the name by itself. What it means here is all that can be known.
        if self.refuses_link_local()
            && (way.proxy.is_some() || has_proxy_in_environment())
            && let Some(name) = request.url().domain()
            && let Ok(Ok(found)) =
                tokio::time::timeout(LOOKUP_PATIENCE, link_local::look_up(name)).await
        {
            link_local::judged(found)?;
        }
        self.fence.pass().await;
        Ok(RequestBuilder::from_parts(client, request))
    }

    fn refuses_link_local(&self) -> bool {
        (self.guard.as_ref()).is_some_and(|guard| !guard.allows_link_local)
    }
}

/// Without its path, which no request would have, so that no pattern matches it by that.
fn proxy_url(text: &str) -> Result<Url, Failure> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).and_then(|url| url.join("/"));
    let url = url
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    Ok(url.ok_or_else(|| "its proxy is not an HTTP URL".to_owned())?)
}

fn has_proxy_in_environment() -> bool {
    let is_set = |name: &str| env::var_os(name).is_some_and(|value| !value.is_empty());
    (PROXY_VARIABLES.iter()).any(|name| is_set(name) || is_set(&name.to_lowercase()))
}
