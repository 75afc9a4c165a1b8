//! Times as people type them and read them.

use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

/// A time to the day or the second covers all of it, so that one copied from the history finds
/// its event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct When {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<When, String> {
        let lasting = |start: Timestamp, length: SignedDuration| {
            let end = start.checked_add(length - SignedDuration::from_nanos(1));
            Some(When {
                start,
                end: end.ok()?,
            })
        };
        let (instant, second) = (SignedDuration::from_nanos(1), SignedDuration::from_secs(1));
        let read = || match text.parse::<Timestamp>() {
            Ok(time) if text.contains(['.', ',']) => lasting(time, instant),
            Ok(time) => lasting(time, second),
            // A time of day without an offset could be in any zone.
            Err(_) if text.contains(':') => None,
            Err(_) => match text.parse::<Date>() {
                Ok(day) => {
                    let midnight = day.to_zoned(TimeZone::UTC).ok()?.timestamp();
                    lasting(midnight, SignedDuration::from_hours(24))
                }
                Err(_) => lasting(Timestamp::now().checked_sub(age(text).ok()?).ok()?, instant),
            },
        };
        read().ok_or_else(|| {
            "expected a time with its offset, such as 2026-03-01T14:00:00Z; a day in UTC, such as \
             2026-03-01; or an age, such as 90m or 7d"
                .into()
        })
    }
}

pub fn age(text: &str) -> Result<SignedDuration, String> {
    let span = text.parse::<Span>().ok();
    let age = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let positive = age.filter(SignedDuration::is_positive);
    positive.ok_or_else(|| "expected an age such as 72h or 400d".into())
}

/// In its two largest units.
pub fn length(seconds: i64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        ..60 => format!("{}s", seconds.max(0)),
        60..3600 => format!("{minutes}m{:02}s", seconds % 60),
        3600..86_400 => format!("{hours}h{:02}m", minutes % 60),
        _ => format!("{days}d{:02}h", hours % 24),
    }
}

pub fn with_age(time: Timestamp) -> String {
    let age = Timestamp::now().duration_since(time).as_secs();
    format!("{time:.0} ({} ago)", length(age))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(text: &str) -> String {
        let When { start, end } = text.parse().unwrap();
        format!("{start} {end}")
    }

    #[test]
    fn a_time_covers_its_second_and_a_day_its_hours() {
        assert_eq!(
            covers("2026-03-01T15:00:05+01:00"),
            "2026-03-01T14:00:05Z 2026-03-01T14:00:05.999999999Z"
        );
        assert_eq!(
            covers("2026-03-01T14:00:05.25Z"),
            "2026-03-01T14:00:05.25Z 2026-03-01T14:00:05.25Z"
        );
        assert_eq!(
            covers("2026-03-01"),
            "2026-03-01T00:00:00Z 2026-03-01T23:59:59.999999999Z"
        );
        let week = "7d".parse::<When>().unwrap().start;
        assert_eq!(Timestamp::now().duration_since(week).as_hours(), 168);
    }

    #[test]
    fn a_time_that_could_mean_several_is_refused() {
        for wrong in ["2026-03-01 14:00", "14:00", "01/03/2026", "5", "", "-1h"] {
            assert!(wrong.parse::<When>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_length_has_two_units_at_most() {
        let told = [-1, 59, 61, 3660, 90_000].map(length);
        assert_eq!(told, ["0s", "59s", "1m01s", "1h01m", "1d01h"]);
    }
}
