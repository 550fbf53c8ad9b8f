//! Finds the end of JSON strings, and decodes them.

/// Where a string ends, just past its quote.
pub struct End {
    pub position: usize,
    pub has_escapes: bool,
}

/// The end of the string whose content starts at `position`. An error is the place of the fault.
#[inline]
pub fn end(bytes: &[u8], mut position: usize) -> Result<End, usize> {
    let mut has_escapes = false;
    loop {
        match bytes.get(position) {
            Some(b'"') => return Ok(End { position: position + 1, has_escapes }),
            Some(b'\\') => {
                has_escapes = true;
                position += match bytes.get(position + 1..).unwrap_or_default() {
                    [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                    [b'u', digits @ ..] if code_unit(digits).is_some() => 6,
                    _ => return Err(position),
                };
            }
            Some(b' '..) => position += 1,
            _ => return Err(position),
        }
    }
}

fn code_unit(digits: &[u8]) -> Option<u16> {
    digits.get(..4)?.iter().try_fold(0, |unit: u16, &digit| {
        Some(unit << 4 | u16::try_from(char::from(digit).to_digit(16)?).ok()?)
    })
}

/// Decodes what stands between a string's quotes. A lone surrogate becomes U+FFFD, as in Go,
/// where `serde_json` would refuse the string.
pub fn unescape(escaped: &str) -> String {
    let mut text = String::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some(backslash) = rest.bytes().position(|byte| byte == b'\\') {
        let (plain, escape) = rest.split_at(backslash);
        let (character, size) = decode(escape.as_bytes());
        text.push_str(plain);
        text.push(character);
        rest = escape.get(size..).unwrap_or_default();
    }
    text + rest
}

/// The character that the escape at the start of `bytes` stands for, and the size of the escape.
fn decode(bytes: &[u8]) -> (char, usize) {
    let unit = |offset| code_unit(bytes.get(offset..)?.strip_prefix(b"\\u")?);
    let character = match bytes.get(1) {
        Some(b'"') => '"',
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(b'/') => '/',
        Some(b'u') => {
            let first = char::decode_utf16([0, 6].into_iter().map_while(unit)).next();
            let character = first.and_then(Result::ok);
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            return (character, 6 * character.len_utf16());
        }
        _ => '\\',
    };
    (character, 2)
}
