//! Keeps other web pages, and other users of the machine, away from its user's credentials.
//!
//! The token travels in a header, and not in a cookie, which every server on loopback would get.

use std::net::IpAddr;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::uri::Authority;
use actix_web::middleware::{DefaultHeaders, Next};
use actix_web::web::Data;
use anyhow::{Result, anyhow};
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use tranche_cluster::json::hex;

use super::refusal;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub struct Guard(String);

pub fn token(text: &str) -> Result<String, String> {
    let is_fit = text.len() >= 16 && text.chars().all(|c| c.is_ascii_alphanumeric());
    (is_fit.then(|| text.to_owned())).ok_or_else(|| "expected 16 or more letters and digits".into())
}

impl Guard {
    pub fn new(chosen: Option<String>) -> Result<Guard> {
        let random = generate::<[u8; 16]>(&SystemRandom::new());
        let random = random.map_err(|_| anyhow!("the system gives no random numbers"))?;
        Ok(Guard(chosen.unwrap_or_else(|| hex(&random.expose()))))
    }

    pub fn token(&self) -> &str {
        &self.0
    }

    fn objection(&self, request: &ServiceRequest) -> Option<(StatusCode, &'static str)> {
        let header = |name| Some(request.headers().get(name)?.to_str().unwrap_or("?"));
        let host = header("host").unwrap_or_default();
        // Another site's name can be made to resolve to this machine.
        if !host.parse().is_ok_and(|named| is_loopback(&named)) {
            return Some((
                StatusCode::FORBIDDEN,
                "it answers only at a loopback address",
            ));
        }
        if !request.match_info().as_str().starts_with("/api/") {
            return None;
        }
        if header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Some((StatusCode::FORBIDDEN, "it answers only its own pages"));
        }
        // Comparing digests takes the same time however much of a guess is right.
        let [shown, ours] = [
            header("authorization").unwrap_or_default(),
            &format!("Bearer {}", self.0),
        ]
        .map(|text| digest(&SHA256, text.as_bytes()));
        let advice = "open the address that `tranche dashboard` printed";
        (shown.as_ref() != ours.as_ref()).then_some((StatusCode::UNAUTHORIZED, advice))
    }
}

fn is_loopback(named: &Authority) -> bool {
    let address = named.host().trim_matches(['[', ']']).parse::<IpAddr>();
    named.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

pub async fn admit(
    guard: Data<Guard>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<BoxBody>> {
    match guard.objection(&request) {
        Some((code, why)) => Ok(request.into_response(refusal(code, why))),
        None => Ok(next.call(request).await?.map_into_boxed_body()),
    }
}

pub fn headers() -> DefaultHeaders {
    DefaultHeaders::new()
        .add(("content-security-policy", POLICY))
        .add(("cross-origin-opener-policy", "same-origin"))
        .add(("cross-origin-resource-policy", "same-origin"))
        .add(("x-content-type-options", "nosniff"))
        .add(("referrer-policy", "same-origin"))
        .add(("cache-control", "no-store"))
}
