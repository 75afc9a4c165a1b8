//! What an unquoted value means to kubectl, which reads YAML 1.1: `no` is false, and `010` is 8.

use serde_json::Value;

pub(super) fn resolve(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ if is_not_finite(text) => {
            return Err(format!("{text} is a number that JSON cannot hold"));
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn is_not_finite(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN")
}

fn number(text: &str) -> Option<Value> {
    match text.chars().next()? {
        '0'..='9' | '+' | '-' | '.' if !text.starts_with("._") => {
            let plain = text.replace('_', "");
            integer(&plain).or_else(|| float(&plain))
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i64::from_str_radix(digits, radix).ok();
    let size = size.filter(|_| !digits.starts_with(['+', '-']))?;
    Some(if text.starts_with('-') { -size } else { size }.into())
}

/// kubectl sends `1.0` as `1`.
fn float(text: &str) -> Option<Value> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())?;
    Some(match number.fract() == 0.0 && number.abs() < EXACT_BELOW {
        true => (number as i64).into(),
        false => number.into(),
    })
}
