//! Request matches, for the routes that have rules of their own to narrow down.

use regex_syntax::ast::Ast;
use regex_syntax::ast::parse::Parser;
use serde_json::{Value, json};
use tranche_cluster::flagger::escaped;
use tranche_cluster::{json, names};
use tranche_domain::{PathMatch, RequestMatch, ValueMatch};

/// How a kind of route reads a path prefix.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prefixes {
    /// `/api` covers `/api/v2`, and not `/apiary`.
    BySegment,
    ByCharacter,
}

impl Prefixes {
    /// Whether every path that `inner` selects is certain to be selected by `outer`.
    pub(crate) fn contains(self, outer: &PathMatch, inner: &PathMatch) -> bool {
        let PathMatch::Prefix(prefix) = outer else {
            return outer == inner;
        };
        let prefix = self.trimmed(prefix);
        let (start, may_end) = match inner {
            _ if prefix.is_empty() || prefix == "/" => return true,
            PathMatch::Exact(path) | PathMatch::Prefix(path) => (path.as_str(), true),
            PathMatch::Regex(pattern) => (literal_start(pattern), false),
        };
        start.strip_prefix(prefix).is_some_and(|rest| {
            self == Prefixes::ByCharacter || rest.starts_with('/') || (rest.is_empty() && may_end)
        })
    }

    /// The paths that both select, where one match can say that.
    pub(crate) fn narrower<'a>(
        self,
        own: &'a PathMatch,
        asked: Option<&'a PathMatch>,
    ) -> Option<&'a PathMatch> {
        match asked {
            Some(asked) if !self.contains(asked, own) => self.contains(own, asked).then_some(asked),
            _ => Some(own),
        }
    }

    /// What must replace a narrower prefix, for a path to be rewritten as it is under its own.
    pub(crate) fn replacement(
        self,
        own: &PathMatch,
        narrower: &PathMatch,
        replacement: &str,
    ) -> Option<String> {
        match (own, narrower) {
            _ if own == narrower => Some(replacement.to_owned()),
            (PathMatch::Prefix(own), PathMatch::Prefix(path) | PathMatch::Exact(path)) => {
                let rest = path.strip_prefix(self.trimmed(own))?;
                let whole = format!("{}{rest}", self.trimmed(replacement));
                Some(if whole.is_empty() { "/".into() } else { whole })
            }
            _ => None,
        }
    }

    fn trimmed(self, prefix: &str) -> &str {
        match self {
            Prefixes::BySegment => prefix.trim_end_matches('/'),
            Prefixes::ByCharacter => prefix,
        }
    }
}

/// What every text that a regular expression matches whole starts with.
fn literal_start(pattern: &str) -> &str {
    let pattern = if has_alternatives(pattern) {
        ""
    } else {
        pattern.trim_start_matches('^')
    };
    let end = pattern.find(is_special).unwrap_or(pattern.len());
    let (literal, rest) = pattern.split_at(end);
    // These make the character before them optional.
    let is_optional = rest.starts_with(['?', '*', '{']);
    literal.strip_suffix(|_| is_optional).unwrap_or(literal)
}

/// Outside any group. One that cannot be parsed may have.
fn has_alternatives(pattern: &str) -> bool {
    let parsed = Parser::new().parse(pattern);
    parsed.map_or_else(
        |_| pattern.contains('|'),
        |ast| matches!(ast, Ast::Alternation(_)),
    )
}

fn is_special(c: char) -> bool {
    r"\.+*?()|[]{}^$".contains(c)
}

/// Its headers, with a cookie as a match on the `Cookie` header. As for ingress-nginx, a cookie
/// selects a request by having the value `always`.
pub(crate) fn headers(selects: &RequestMatch) -> impl Iterator<Item = ValueMatch> {
    selects.headers.iter().map(|header| {
        if header.name != names::COOKIE_MATCH {
            return header.clone();
        }
        ValueMatch {
            name: "cookie".into(),
            value: format!(r"^(.*;\s*)?{}=always(;.*)?$", escaped(&header.value)),
            regex: true,
        }
    })
}

/// As Gateway API writes it, and Kruise after it.
pub(crate) fn written(selects: &RequestMatch) -> Value {
    let values = |values: &[ValueMatch]| values.iter().map(written_value).collect::<Vec<_>>();
    let whole = json!({
        "path": selects.path.as_ref().map(written_path),
        "headers": values(&selects.headers),
        "queryParams": values(&selects.query),
    });
    json::without_empties(&whole, &[])
}

pub(crate) fn written_value(selects: &ValueMatch) -> Value {
    let operator = if selects.regex {
        "RegularExpression"
    } else {
        "Exact"
    };
    json!({ "type": operator, "name": selects.name, "value": selects.value })
}

pub(crate) fn written_path(path: &PathMatch) -> Value {
    let (operator, value) = match path {
        PathMatch::Exact(value) => ("Exact", value),
        PathMatch::Prefix(value) => ("PathPrefix", value),
        PathMatch::Regex(value) => ("RegularExpression", value),
    };
    json!({ "type": operator, "value": value })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `=` is exact, `~` a regular expression, and anything else a prefix.
    fn path(text: &str) -> PathMatch {
        match text.split_at(1) {
            ("=", rest) => PathMatch::Exact(rest.into()),
            ("~", rest) => PathMatch::Regex(rest.into()),
            _ => PathMatch::Prefix(text.into()),
        }
    }

    #[test]
    fn two_paths_narrow_to_what_both_select() {
        for (own, asked, both) in [
            ("/", "/api", Some("/api")),
            ("/api/v2", "/api", Some("/api/v2")),
            ("/api/", "/api", Some("/api/")),
            ("/api", "=/api", Some("=/api")),
            ("=/api", "/api", Some("=/api")),
            ("/api", "/apiary", None),
            ("=/a", "=/b", None),
            ("/", "~.*[.]js", Some("~.*[.]js")),
            ("/api", "~^/api/(a|b)", Some("~^/api/(a|b)")),
            ("/api", "~/api/?x", None),
            ("/api", "~/api/a|/b", None),
            ("/api", r"~/api/\(a|/b", None),
            ("/api", "~/api/[(]a|/b", None),
            ("/api", "~/api/(a|b)/[0-9|]", Some("~/api/(a|b)/[0-9|]")),
            ("~/a.*", "/", Some("~/a.*")),
            ("~/a.*", "/a/b", None),
        ] {
            let (own, asked) = (path(own), path(asked));
            let found = Prefixes::BySegment.narrower(&own, Some(&asked));
            assert_eq!(found, both.map(path).as_ref(), "{own:?} and {asked:?}");
        }
        assert!(Prefixes::ByCharacter.contains(&path("/api"), &path("/apiary")));
    }

    #[test]
    fn a_narrower_prefix_is_rewritten_to_the_same_place() {
        for (own, narrower, replacement, expected) in [
            ("/api", "/api/v2", "/", Some("/v2")),
            ("/api", "=/api", "/", Some("/")),
            ("/", "/v2", "/app", Some("/app/v2")),
            ("/api", "~/api/v.", "/", None),
        ] {
            let found = Prefixes::BySegment.replacement(&path(own), &path(narrower), replacement);
            assert_eq!(found.as_deref(), expected);
        }
    }

    #[test]
    fn a_cookies_name_stays_text_in_its_pattern() {
        let cookie = ValueMatch {
            name: names::COOKIE_MATCH.into(),
            value: "a.b*".into(),
            regex: false,
        };
        let selects = RequestMatch {
            headers: vec![cookie],
            ..RequestMatch::default()
        };
        let patterns: Vec<_> = headers(&selects).map(|header| header.value).collect();
        assert_eq!(patterns, [r"^(.*;\s*)?a\.b\*=always(;.*)?$"]);
    }
}
