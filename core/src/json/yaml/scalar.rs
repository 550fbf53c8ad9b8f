//! What a scalar means to go-yaml v2 (`resolve.go`), once sigs.k8s.io/yaml has turned it into JSON.
//!
//! kubectl reads manifests with those two libraries, and driftlock has to get the same values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Problem;

/// A scalar with no quotes and no tag.
pub fn plain(text: &str) -> Result<Value, Problem> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" => return Err(Problem::NotFinite),
        _ if matches!(split_sign(text).1, ".inf" | ".Inf" | ".INF") => {
            return Err(Problem::NotFinite);
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

/// A scalar with a tag. `standard` is what follows `!!`; any other tag leaves a string.
pub fn tagged(text: &str, standard: Option<&str>) -> Result<Value, Problem> {
    let fits: fn(&Value) -> bool = match standard {
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            return Ok(String::from_utf8_lossy(&bytes.map_err(|_| Problem::Tag)?).into());
        }
        _ => return Ok(text.into()),
    };
    Some(plain(text)?).filter(fits).ok_or(Problem::Tag)
}

/// The name that a scalar has as a key: `on` is `"true"`.
pub fn key(value: Value) -> Result<String, Problem> {
    match value {
        Value::String(name) => Ok(name),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err(Problem::Key),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| float(&text))
}

/// Go's `strconv.ParseInt` with base 0, then `ParseUint`.
fn integer(text: &str) -> Option<Value> {
    let (sign, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    match sign {
        "-" => 0_i64.checked_sub_unsigned(magnitude).map(Value::from),
        _ => Some(magnitude.into()),
    }
}

/// Rust parses the same floats as go-yaml, and also `inf` and `nan`, which are filtered out here. What
/// overflows, as a hash such as `123e4567` does, stays a string.
fn float(text: &str) -> Option<Value> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    // Go writes `1.0` as `1`, which is then read as an integer.
    Some(number.to_string().parse::<i64>().map_or_else(|_| number.into(), Value::from))
}

fn split_sign(text: &str) -> (&str, &str) {
    text.split_at(usize::from(text.starts_with(['+', '-'])))
}
