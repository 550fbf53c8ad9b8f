//! Kubernetes quantities as exact integers, so that `1000m` equals `1` and nothing else does.

/// The amount in billionths, rounded up as the API server rounds. `None` if `text` is no quantity,
/// or too large to hold.
pub fn nanos(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = unsigned.strip_suffix(suffix)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;

    let (binary_exponent, decimal_exponent) = scale(suffix)?;
    let amount = digits.checked_mul(1 << binary_exponent)?;
    let exponent = i64::from(decimal_exponent) + 9 - i64::try_from(fraction.len()).ok()?;
    let power = 10_u128.checked_pow(u32::try_from(exponent.unsigned_abs()).ok()?)?;
    let magnitude =
        if exponent < 0 { amount.div_ceil(power) } else { amount.checked_mul(power)? };
    let magnitude = i128::try_from(magnitude).ok()?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = BINARY.iter().zip((0..).step_by(10));
    let decimal = DECIMAL.iter().zip((-9..).step_by(3));
    (binary.map(|(name, exponent)| (name, (exponent, 0))))
        .chain(decimal.map(|(name, exponent)| (name, (0, exponent))))
        .find_map(|(name, scale)| (*name == suffix).then_some(scale))
        .or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::nanos;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (left, right) in [
            ("1000m", "1"),
            ("0.1", "100m"),
            ("3072Mi", "3Gi"),
            ("1000M", "1G"),
            ("1.5Ki", "1536"),
            ("1e3", "1k"),
            ("+.5", "500m"),
            ("5.", "5"),
            ("1E", "1e18"),
            ("0.1n", "1n"),
            ("-1k", "-1000"),
        ] {
            assert!(nanos(left).is_some(), "{left}");
            assert_eq!(nanos(left), nanos(right), "{left} and {right}");
        }
    }

    #[test]
    fn near_amounts_differ() {
        assert_ne!(nanos("1G"), nanos("1Gi"));
        assert_ne!(nanos("9007199254740993"), nanos("9007199254740992"));
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", "Mi", ".", "1.2.3", "1K", "1 Gi", "--1", "1e", "1e99999999999", "1e99"] {
            assert_eq!(nanos(text), None, "{text}");
        }
    }
}
