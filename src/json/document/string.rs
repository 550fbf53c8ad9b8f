//! Finds the end of JSON strings and decodes them, a block of bytes at a time.
//!
//! Half of a review is JSON inside strings, where every seventh byte is an escaped quote. A branch
//! for each would be mispredicted, so they are told apart in bit masks.

use wide::{u8x16, u8x32};

/// Where a string ends, just past its quote.
pub struct End {
    pub position: usize,
    pub has_escapes: bool,
}

/// The `N` bytes from `position` on, filled up with zeros.
#[inline]
fn block<const N: usize>(bytes: &[u8], position: usize) -> [u8; N] {
    #[cold]
    fn filled_up<const N: usize>(rest: &[u8]) -> [u8; N] {
        std::array::from_fn(|index| rest.get(index).copied().unwrap_or_default())
    }
    let rest = bytes.get(position..).unwrap_or_default();
    rest.first_chunk().map_or_else(|| filled_up(rest), |it| *it)
}

/// The end of the string whose content starts at `position`, if it is short and plain, as most are.
#[allow(clippy::inline_always, reason = "a call for each string doubles the time")]
#[inline(always)]
pub fn short_end(bytes: &[u8], position: usize) -> Option<usize> {
    let block = u8x16::from(*bytes.get(position..position + 16)?.first_chunk()?);
    let quotes = block.simd_eq(u8x16::splat(b'"'));
    let stops = (quotes | block.simd_eq(u8x16::splat(b'\\')) | controls(block)).to_bitmask();
    let first_stop = stops & stops.wrapping_neg();
    (first_stop & quotes.to_bitmask() != 0).then(|| position + stops.trailing_zeros() as usize + 1)
}

#[inline]
fn controls(block: u8x16) -> u8x16 {
    block.min(u8x16::splat(0x1f)).simd_eq(block)
}

/// The end of the string whose content starts at `position`. An error is the place of the fault.
#[inline]
pub fn end(bytes: &[u8], mut position: usize) -> Result<End, usize> {
    let (mut has_escapes, mut is_escaped) = (false, 0);
    loop {
        let block = u8x16::from(block(bytes, position));
        let [quotes, backslashes] =
            [b'"', b'\\'].map(|it| block.simd_eq(u8x16::splat(it)).to_bitmask());
        let escaped = backslashes << 1 | is_escaped;
        // All but plain text and escaped quotes.
        let stops = ((quotes ^ escaped) & 0xffff) | controls(block).to_bitmask();
        if stops == 0 {
            has_escapes |= backslashes != 0;
            (position, is_escaped) = (position + 16, escaped >> 16);
            continue;
        }
        let stop = stops.trailing_zeros();
        has_escapes |= backslashes.trailing_zeros() < stop;
        position += stop as usize;
        position += match (escaped >> stop & 1, bytes.get(position..).unwrap_or_default()) {
            (0, [b'"', ..]) => {
                return Ok(End { position: position + 1, has_escapes });
            }
            (0, _) => return Err(position),
            (_, [b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..]) => 1,
            (_, [b'u', digits @ ..]) if code_unit(digits).is_some() => 5,
            _ => return Err(position - 1),
        };
        is_escaped = 0;
    }
}

fn code_unit(digits: &[u8]) -> Option<u16> {
    digits.get(..4)?.iter().try_fold(0, |unit: u16, &digit| {
        Some(unit << 4 | u16::try_from(char::from(digit).to_digit(16)?).ok()?)
    })
}

/// Decodes what stands between a string's quotes. A lone surrogate becomes U+FFFD, as in Go.
pub fn unescape(escaped: &str) -> String {
    const BLOCK: usize = 32;
    let bytes = escaped.as_bytes();
    // Whole blocks are written, and what they hold too much is overwritten by the next.
    let mut text = vec![0; bytes.len() + 2 * BLOCK];
    let (mut position, mut length) = (0, 0);
    while position < bytes.len() {
        let window: [u8; 2 * BLOCK] = block(bytes, position);
        let block_at = |offset| block::<BLOCK>(&window, offset);
        let mask =
            |offset, byte| u8x32::from(block_at(offset)).simd_eq(u8x32::splat(byte)).to_bitmask();
        let mut backslashes = mask(0, b'\\');
        let stop = (backslashes & !mask(1, b'"')).trailing_zeros() as usize;
        let taken = stop.min(bytes.len() - position);
        write(&mut text, length, &block_at(0));
        while let offset = backslashes.trailing_zeros() as usize
            && offset < stop
        {
            write(&mut text, length.wrapping_add(offset), &block_at(offset + 1));
            length = length.wrapping_sub(1);
            backslashes &= backslashes - 1;
        }
        (position, length) = (position + taken, length.wrapping_add(taken));
        if stop < BLOCK {
            let (character, size) = decode(bytes.get(position..).unwrap_or_default());
            write(&mut text, length, character.encode_utf8(&mut [0; 4]).as_bytes());
            (position, length) = (position + size, length + character.len_utf8());
        }
    }
    text.truncate(length);
    // Only whole characters were taken out and put in, so this cannot fail.
    String::from_utf8(text).unwrap_or_default()
}

#[inline]
fn write(text: &mut [u8], position: usize, bytes: &[u8]) {
    if let Some(place) = text.get_mut(position..position + bytes.len()) {
        place.copy_from_slice(bytes);
    }
}

/// The character that the escape at the start of `bytes` stands for, and the size of the escape.
fn decode(bytes: &[u8]) -> (char, usize) {
    let unit = |offset| code_unit(bytes.get(offset..)?.strip_prefix(b"\\u")?);
    let character = match bytes.get(1) {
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
