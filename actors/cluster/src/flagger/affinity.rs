//! The cookies that keep a client on one side. They follow from the release, so none is stored.
//! Those that Flagger has handed out stay in status for as long as its release runs.

use serde_json::Value;
use tranche_domain::{Release, Weight};

use super::canary::{Canary, whole};
use crate::json::{self, text};

const LETTERS: &[u8; 26] = b"abcdefghijklmnopqrstuvwxyz";
const MAX_AGE: u32 = 86400;

/// Each is `name=value`.
#[derive(Default)]
pub struct Cookies {
    pub canary: Option<String>,
    pub primary: Option<String>,
    /// The canary's of the release before, which clients are told to drop.
    pub previous: Option<String>,
}

impl Cookies {
    pub fn of(canary: &Canary, release: Option<&Release>, weight: Weight) -> Cookies {
        let Some(release) = release else {
            return Cookies::default();
        };
        let cookie = |field: &str, number: u32| {
            let name = text(&settings(canary)[field]).filter(|_| number > 0)?;
            let is_flaggers = release.is_inherited && number == release.number;
            if let Some(cookie) = in_status(canary, field, name).filter(|_| is_flaggers) {
                return Some(cookie.to_owned());
            }
            let digest = json::sha256_hex(&format!("{}/{field}/{number}", canary.0.uid()));
            let pairs = digest.as_bytes().chunks(2).take(10);
            let sum = |pair: &[u8]| {
                pair.iter()
                    .fold(0, |sum, byte| 31 * sum + usize::from(*byte))
            };
            let value: String = pairs
                .map(|pair| char::from(LETTERS[sum(pair) % LETTERS.len()]))
                .collect();
            Some(format!("{name}={value}"))
        };
        if weight == Weight::NONE {
            let last = release
                .number
                .saturating_sub(release.ending.is_none().into());
            return Cookies {
                previous: cookie("cookieName", last),
                ..Cookies::default()
            };
        }
        Cookies {
            canary: cookie("cookieName", release.number),
            // With all the traffic elsewhere, the primary may have no pods.
            primary: cookie("primaryCookieName", release.number).filter(|_| weight < Weight::ALL),
            previous: None,
        }
    }

    /// The `Set-Cookie` headers for the canary's, the primary's and the previous one.
    pub fn headers(&self, canary: &Canary) -> [Option<String>; 3] {
        let affinity = settings(canary);
        let interval = u32::try_from(canary.interval_seconds()).unwrap_or(u32::MAX);
        let max_age = whole(&affinity["maxAge"])
            .filter(|age| *age > 0)
            .unwrap_or(MAX_AGE);
        let attributes = [
            ("Domain", "domain"),
            ("HttpOnly", "httpOnly"),
            ("Partitioned", "partitioned"),
            ("Path", "path"),
            ("SameSite", "sameSite"),
            ("Secure", "secure"),
        ]
        .map(|(name, field)| match text(&affinity[field]) {
            Some(value) => format!("; {name}={value}"),
            None if affinity[field] == true => format!("; {name}"),
            None => String::new(),
        })
        .concat();
        [
            (&self.canary, i64::from(max_age)),
            (&self.primary, interval.into()),
            (&self.previous, -1),
        ]
        .map(|(cookie, age)| Some(format!("{}; Max-Age={age}{attributes}", cookie.as_ref()?)))
    }
}

fn in_status<'a>(canary: &'a Canary, field: &str, name: &str) -> Option<&'a str> {
    let places: &[_] = match field {
        "cookieName" => &["sessionAffinityCookie", "previousSessionAffinityCookie"],
        _ => &["primarySessionAffinityCookie"],
    };
    let cookie = places
        .iter()
        .find_map(|place| text(&canary.0["status"][place]))?;
    // It goes into a header and a pattern.
    let value = cookie.strip_prefix(name)?.strip_prefix('=')?;
    value
        .chars()
        .all(|c| c.is_ascii_alphabetic())
        .then_some(cookie)
}

fn settings(canary: &Canary) -> &Value {
    &canary.analysis()["sessionAffinity"]
}
