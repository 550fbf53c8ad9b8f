//! Finds the end of JSON strings and decodes them. Half of a review's bytes are in strings.

/// A 1 in each byte of a word.
const ONES: u64 = u64::MAX / 0xff;

/// The offset of the first quote, backslash or control character from `position` on.
///
/// Eight bytes at a time, in a register: most strings are too short to repay a call to `memchr`.
#[inline]
pub fn next_special_byte(bytes: &[u8], mut position: usize) -> usize {
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    while let Some(chunk) = bytes.get(position..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let hits = (below(word, 0x20) | equal(word, b'"') | equal(word, b'\\')) & (ONES << 7);
        if hits != 0 {
            return position + hits.trailing_zeros() as usize / 8;
        }
        position += 8;
    }
    let is_plain = |byte: &&u8| !matches!(**byte, b'"' | b'\\' | ..0x20);
    position + bytes.iter().skip(position).take_while(is_plain).count()
}

/// The length of a start of `bytes` whose only special bytes are escaped quotes, as in most of
/// last-applied. `bytes` starts at an escape. There is no branch for each quote to be mispredicted.
#[inline]
pub fn escaped_quotes_run(bytes: &[u8]) -> usize {
    const LOW_BITS: u64 = ONES * 0x7f;
    let zeros = |word: u64| !(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS);
    let (mut length, mut pending_backslash) = (0, 0);
    for chunk in bytes.as_chunks().0 {
        let word = u64::from_le_bytes(*chunk);
        let [backslashes, quotes] =
            [b'\\', b'"'].map(|byte| zeros(word ^ (ONES * u64::from(byte))));
        let controls = zeros(word & (ONES * 0xe0));
        if (quotes ^ (backslashes << 8 | pending_backslash)) | controls != 0 {
            break;
        }
        (length, pending_backslash) = (length + 8, backslashes >> 56);
    }
    length - usize::from(pending_backslash != 0)
}

pub fn code_unit(digits: &[u8]) -> Option<u16> {
    digits.get(..4)?.iter().try_fold(0, |unit: u16, &digit| {
        Some(unit << 4 | u16::try_from(char::from(digit).to_digit(16)?).ok()?)
    })
}

/// Decodes what stands between a string's quotes. A lone surrogate becomes U+FFFD, as in Go.
pub fn unescape(escaped: &str) -> String {
    let bytes = escaped.as_bytes();
    let mut text = Vec::with_capacity(escaped.len());
    let mut position = 0;
    loop {
        let special = next_special_byte(bytes, position);
        text.extend_from_slice(bytes.get(position..special).unwrap_or_default());
        let rest = bytes.get(special..).unwrap_or_default();
        if let Some(run) = rest
            .get(..escaped_quotes_run(rest))
            .filter(|run| !run.is_empty())
        {
            push_without_backslashes(&mut text, run);
            position = special + run.len();
            continue;
        }
        position = special + 2;
        match rest.get(1) {
            // Only ASCII was taken out, so this cannot fail.
            None => return String::from_utf8(text).unwrap_or_default(),
            Some(b'b') => text.push(0x08),
            Some(b'f') => text.push(0x0c),
            Some(b'n') => text.push(b'\n'),
            Some(b'r') => text.push(b'\r'),
            Some(b't') => text.push(b'\t'),
            Some(b'u') => {
                position = special;
                let units = std::iter::from_fn(|| {
                    let unit = code_unit(bytes.get(position..)?.strip_prefix(b"\\u")?)?;
                    position += 6;
                    Some(unit)
                });
                let decoded = char::decode_utf16(units);
                let decoded: String = decoded
                    .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect();
                text.extend(decoded.bytes());
                position = position.max(special + 2);
            }
            Some(&byte) => text.push(byte),
        }
    }
}

/// Every byte is written, and a backslash then overwritten: a branch would be mispredicted at each.
fn push_without_backslashes(text: &mut Vec<u8>, run: &[u8]) {
    let mut length = text.len();
    text.resize(length + run.len(), 0);
    for &byte in run {
        if let Some(slot) = text.get_mut(length) {
            *slot = byte;
        }
        length += usize::from(byte != b'\\');
    }
    text.truncate(length);
}
