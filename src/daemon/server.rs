//! The daemon's one HTTPS port. It has its own thread, so admission never waits for an actor.

use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::{self, Data, Json, JsonConfig, Path, PayloadConfig};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::Result;
use kube::api::DynamicObject;
use kube::core::Status;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use tokio::sync::OnceCell;
use tranche_cluster::CONVERSION_PATH;

use super::health::Health;
use super::{audit, backup, converter, local, tls};
use crate::admission::{Admission, Hook};
use crate::trail::Trail;

/// A review holds an object twice, and the API server takes objects of up to 3 MB.
const LARGEST_REVIEW: usize = 7 << 20;
/// The API server has a whole list converted in one call.
const LARGEST_CONVERSION: usize = 128 << 20;
/// Longer than the API server keeps an idle connection: closing one first can fail a user's write.
const KEEP_ALIVE: Duration = Duration::from_secs(180);

pub struct Shared {
    pub admission: Admission,
    /// Set once the caches are filled. Before that, admission could miss a Rollout.
    pub health: OnceLock<Health>,
    /// Set by its first reader.
    pub trail: OnceCell<Trail>,
}

type Review = Json<AdmissionReview<DynamicObject>>;

pub fn start(listener: TcpListener, identity: &tls::Identity, shared: Arc<Shared>) -> Result<()> {
    let app = move || {
        App::new()
            .app_data(Data::from(shared.clone()))
            .app_data(JsonConfig::default().limit(LARGEST_REVIEW))
            .app_data(PayloadConfig::new(LARGEST_CONVERSION))
            .route("/healthz", web::get().to(alive))
            .route("/readyz", web::get().to(ready))
            .route(CONVERSION_PATH, web::post().to(converter::answer))
            .route(local::PROBE_PATH, web::post().to(probe))
            .route("/admit/{hook}", web::post().to(admit))
            .route("/admit/{hook}/{secret}", web::post().to(admit_with_secret))
            .configure(audit::routes)
            .route(backup::ROUTE, web::get().to(backup::export))
    };
    let server = HttpServer::new(app)
        .workers(1)
        .disable_signals()
        .keep_alive(KEEP_ALIVE)
        .tcp_nodelay(true)
        .listen_rustls_0_23(listener, identity.server.clone())?;
    actix::spawn(server.run());
    Ok(())
}

/// An error in the form that Kubernetes' clients read.
pub fn failure(code: StatusCode, message: &str) -> HttpResponse {
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    HttpResponse::build(code).json(Status::failure(message, &reason).with_code(code.as_u16()))
}

pub fn starting() -> HttpResponse {
    failure(StatusCode::SERVICE_UNAVAILABLE, "the daemon is starting")
}

async fn alive(shared: Data<Shared>) -> String {
    (shared.health.get()).map_or_else(|| "ok".into(), Health::verdict)
}

async fn ready(shared: Data<Shared>) -> HttpResponse {
    (shared.health.get()).map_or_else(starting, |health| HttpResponse::Ok().body(health.verdict()))
}

async fn probe(Json(review): Review) -> HttpResponse {
    let request: Result<AdmissionRequest<_>, _> = review.try_into();
    let response = request.map_or_else(AdmissionResponse::invalid, |r| (&r).into());
    HttpResponse::Ok().json(response.deny(local::PROBE_ANSWER).into_review())
}

async fn admit(shared: Data<Shared>, hook: Path<String>, review: Review) -> HttpResponse {
    let hook = Hook::ALL.into_iter().find(|known| known.name() == *hook);
    answer(
        &shared,
        hook.filter(|hook| *hook != Hook::IssueTicket),
        review,
    )
    .await
}

async fn admit_with_secret(
    shared: Data<Shared>,
    path: Path<(String, String)>,
    review: Review,
) -> HttpResponse {
    let (hook, secret) = &*path;
    let known =
        hook == Hook::IssueTicket.name() && shared.admission.signer.is_webhook_secret(secret);
    answer(&shared, known.then_some(Hook::IssueTicket), review).await
}

async fn answer(shared: &Shared, hook: Option<Hook>, Json(review): Review) -> HttpResponse {
    match (hook, shared.health.get()) {
        (None, _) => failure(StatusCode::NOT_FOUND, "no such webhook"),
        (_, None) => starting(),
        (Some(hook), _) => HttpResponse::Ok().json(shared.admission.review(hook, review).await),
    }
}
