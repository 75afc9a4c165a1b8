//! Short-lived proof of who a user is.
//!
//! The API server's proxy forwards no identity. So admission, which is told the user, signs a copy
//! of it, and the user shows that to the daemon. Their own credentials never reach it.

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use ring::hmac;
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};
use tranche_cluster::json::hex;

pub const HEADER: &str = "x-tranche-ticket";
const LIFETIME_SECONDS: i64 = 60;

pub struct Signer(hmac::Key);

#[derive(Serialize, Deserialize)]
struct Claims {
    user: UserInfo,
    expires: i64,
}

impl Signer {
    pub fn generate() -> Result<Signer> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new());
        key.map(Signer)
            .map_err(|_| anyhow!("the system gives no random numbers"))
    }

    pub fn issue(&self, user: UserInfo, now: Timestamp) -> Result<String> {
        let expires = now.as_second() + LIFETIME_SECONDS;
        let claims = URL_SAFE_NO_PAD.encode(serde_json::to_vec(&Claims { user, expires })?);
        Ok(format!("{claims}.{}", self.sign(&claims)))
    }

    pub fn verify(&self, token: &str, now: Timestamp) -> Result<UserInfo> {
        let signed = token.split_once('.').filter(|(c, tag)| self.signed(c, tag));
        let (claims, _) = signed.context("the ticket is not one of this daemon's")?;
        let claims: Claims = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims)?)?;
        ensure!(now.as_second() <= claims.expires, "the ticket has expired");
        Ok(claims.user)
    }

    /// The API server does not prove who it is to a webhook. This secret, in the path that only
    /// the webhook's configuration names, keeps others from asking for a ticket in any name.
    pub fn webhook_secret(&self) -> String {
        hex(hmac::sign(&self.0, b" webhook").as_ref())
    }

    pub fn is_webhook_secret(&self, secret: &str) -> bool {
        // Comparing signatures of the two takes the same time wherever they differ.
        self.signed(secret, &self.sign(&self.webhook_secret()))
    }

    fn sign(&self, text: &str) -> String {
        URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, text.as_bytes()))
    }

    fn signed(&self, text: &str, tag: &str) -> bool {
        let tag = URL_SAFE_NO_PAD.decode(tag);
        tag.is_ok_and(|tag| hmac::verify(&self.0, text.as_bytes(), &tag).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(name: &str) -> UserInfo {
        UserInfo {
            username: Some(name.into()),
            ..UserInfo::default()
        }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_ticket_names_its_user_until_it_expires() {
        let signer = Signer::generate().unwrap();
        let token = signer.issue(user("viewer"), at(0)).unwrap();
        assert_eq!(signer.verify(&token, at(60)).unwrap(), user("viewer"));
        let late = signer.verify(&token, at(61)).unwrap_err();
        assert_eq!(late.to_string(), "the ticket has expired");
    }

    #[test]
    fn a_ticket_with_another_user_or_from_another_daemon_is_refused() {
        let (ours, theirs) = (Signer::generate().unwrap(), Signer::generate().unwrap());
        let foreign = theirs.issue(user("admin"), at(0)).unwrap();
        let own = ours.issue(user("viewer"), at(0)).unwrap();
        let (claims, tag) = (foreign.split('.').next(), own.split('.').nth(1));
        let spliced = format!("{}.{}", claims.unwrap(), tag.unwrap());
        for token in [&foreign, &spliced, "", "."] {
            assert!(ours.verify(token, at(0)).is_err(), "{token}");
        }
        assert!(ours.is_webhook_secret(&ours.webhook_secret()));
        assert!(!ours.is_webhook_secret(&theirs.webhook_secret()));
    }
}
