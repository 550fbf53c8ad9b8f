//! Finds the end of JSON strings and decodes them. Half of a review's bytes are in strings.

/// The offset of the first quote, backslash or control character from `position` on.
///
/// Eight bytes at a time, in a register: most strings are too short to repay a call to `memchr`.
#[inline]
pub fn next_special_byte(bytes: &[u8], mut position: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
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
/// last-applied. `bytes` starts at an escape. Whole blocks are checked, which the compiler vectorises.
#[inline]
#[allow(
    clippy::needless_bitwise_bool,
    reason = "a branch would keep it from doing so"
)]
pub fn escaped_quotes_run(bytes: &[u8]) -> usize {
    const BLOCK: usize = 16;
    let block = |start: usize| bytes.get(start..).and_then(<[u8]>::first_chunk::<BLOCK>);
    let mut length = 0;
    while let Some((block, following)) = block(length).zip(block(length + 1)) {
        let is_odd =
            |(byte, next): (&u8, &u8)| ((*byte == b'\\') != (*next == b'"')) | (*byte < 0x20);
        if block
            .iter()
            .zip(following)
            .map(is_odd)
            .fold(false, |any, it| any | it)
        {
            break;
        }
        length += BLOCK;
    }
    // The last block may end between a backslash and its quote.
    length + usize::from(length > 0 && bytes.get(length) == Some(&b'"'))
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
