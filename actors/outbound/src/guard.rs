//! Where the administrator lets calls go.

use std::error::Error;
use std::fmt;

use reqwest::header::HOST;
use reqwest::{Request, Url};

use crate::{Pattern, link_local};

#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// With none, any URL is.
    pub allowed: Vec<Pattern>,
    pub allows_link_local: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Unlisted,
    LinkLocal,
}

impl Guard {
    /// What it will say of a text. One that is no URL is left for the call to complain of.
    pub fn foresee(&self, url: &str) -> Result<(), Refusal> {
        Url::parse(url).map_or(Ok(()), |url| self.judge(&url))
    }

    /// As far as can be told without resolving its name.
    pub(crate) fn judge(&self, url: &Url) -> Result<(), Refusal> {
        if !self.allows_link_local && link_local::is_literal_in(url) {
            return Err(Refusal::LinkLocal);
        }
        let is_listed = self.allowed.iter().any(|pattern| pattern.matches(url));
        (is_listed || self.allowed.is_empty())
            .then_some(())
            .ok_or(Refusal::Unlisted)
    }

    /// A shared ingress or a proxy goes by the header `Host`, so that must be allowed too.
    pub(crate) fn judge_request(&self, request: &Request) -> Result<(), Refusal> {
        let url = request.url();
        self.judge(url)?;
        request.headers().get_all(HOST).iter().try_for_each(|host| {
            let host = String::from_utf8_lossy(host.as_bytes());
            let origin = Url::parse(&format!("{}://{host}", url.scheme()));
            match origin.ok().filter(|origin| origin.path() == "/") {
                Some(mut named) => {
                    named.set_path(url.path());
                    self.judge(&named)
                }
                None if self.allowed.is_empty() => Ok(()),
                None => Err(Refusal::Unlisted),
            }
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self {
            Refusal::Unlisted => "no --allow-url matches it",
            Refusal::LinkLocal => "it is link-local or a cloud's metadata service",
        };
        write!(f, "the administrator forbids that address ({why})")
    }
}

impl Error for Refusal {}

#[cfg(test)]
mod tests {
    use reqwest::Method;

    use super::*;

    fn guard(patterns: &[&str], allows_link_local: bool) -> Guard {
        Guard {
            allowed: patterns.iter().map(|one| one.parse().unwrap()).collect(),
            allows_link_local,
        }
    }

    #[test]
    fn only_its_own_flag_allows_a_link_local_address() {
        let (text, other) = ("http://169.254.0.1", "http://a.test");
        for (patterns, allows_link_local, verdict) in [
            (&[][..], false, Err(Refusal::LinkLocal)),
            (&[text], false, Err(Refusal::LinkLocal)),
            (&[other], true, Err(Refusal::Unlisted)),
            (&[other, text], true, Ok(())),
            (&[], true, Ok(())),
        ] {
            let guard = guard(patterns, allows_link_local);
            assert_eq!(guard.judge(&text.parse().unwrap()), verdict, "{guard:?}");
        }
    }

    #[test]
    fn the_header_host_is_judged_too() {
        let verdict = |patterns: &[&str], host: &str| {
            let mut request = Request::new(Method::GET, "http://a.test/api".parse().unwrap());
            request.headers_mut().insert(HOST, host.parse().unwrap());
            guard(patterns, false).judge_request(&request)
        };
        let listed = ["http://a.test/api", "http://b.test/api"];
        assert_eq!(verdict(&listed, "b.test"), Ok(()));
        assert_eq!(verdict(&listed, "c.test"), Err(Refusal::Unlisted));
        assert_eq!(verdict(&listed, "["), Err(Refusal::Unlisted));
        assert_eq!(verdict(&[], "c.test"), Ok(()));
    }
}
