//! Checks JSON's grammar and notes where each value lies, without copying any.
//!
//! An AdmissionReview holds two nearly equal objects. So each value of an object is first compared with its
//! counterpart, the value at the same place in the object before. If the text is the same, it is not parsed.

use std::ops::Range;

use super::string;

/// How deep an object may nest.
pub const MAX_DEPTH: usize = 512;

/// This is more values than fit in two objects of the API server's largest size. It bounds the index's
/// memory.
const MAX_VALUES: usize = 3_000_000;

/// How many levels into an object counterparts are tried. Each level compares the same bytes again.
const MAX_COPY_DEPTH: usize = 12;

/// Why a text could not be read. It never quotes the text, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("invalid JSON at byte {offset}: expected {expected}")]
    Syntax { offset: usize, expected: &'static str },
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("more than {MAX_VALUES} JSON values")]
    TooLarge,
    #[error("not a JSON object")]
    NotAnObject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Null,
    Bool,
    Number,
    String,
    EscapedString,
    Array,
    Object,
    /// An array or object past the depth limit, whose inside has no tokens.
    TooDeep,
}

#[derive(Clone, Copy)]
pub struct Token {
    start: u32,
    end: u32,
    size: u32,
    pub kind: TokenKind,
}

impl Token {
    /// Where the value lies in the text.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// How many tokens the value takes, this one included.
    pub fn size(self) -> usize {
        self.size as usize
    }
}

/// How levels are counted, and what becomes of a value past the limit.
#[derive(Clone, Copy)]
pub enum Depth {
    /// From the top, and it is an error.
    Limited,
    /// From objects that stand this many levels down, and it is [`TokenKind::TooDeep`].
    Below(usize),
}

/// The tokens of `bytes` in document order.
///
/// Where an object repeats the text of the one before it, as the two of a review mostly do, the
/// earlier tokens are copied, and go on pointing at the earlier text.
pub fn index(bytes: &[u8], depth: Depth) -> Result<Vec<Token>, JsonError> {
    Parser::new(bytes, depth).document()
}

/// The position after what was read. With the error boxed, it is returned in registers.
type Read = Result<usize, Box<JsonError>>;

#[cold]
#[allow(clippy::unnecessary_box_returns, reason = "it is the error of `Read`")]
fn expected(expected: &'static str, offset: usize) -> Box<JsonError> {
    Box::new(JsonError::Syntax { offset, expected })
}

struct Parser<'a> {
    bytes: &'a [u8],
    tokens: Vec<Token>,
    /// How many levels of wrapping, such as a review's or a list's, stand above the objects.
    envelope: usize,
    /// The token of the latest object in the envelope.
    last_object: Option<usize>,
    refuses_too_deep: bool,
}

#[allow(
    clippy::cast_possible_truncation,
    reason = "`document` refuses a text whose offsets do not fit"
)]
#[allow(clippy::inline_always, reason = "a call for each scalar showed in the profile")]
impl<'a> Parser<'a> {
    fn new(bytes: &'a [u8], depth: Depth) -> Self {
        let (envelope, refuses_too_deep) = match depth {
            Depth::Limited => (0, true),
            Depth::Below(envelope) => (envelope, false),
        };
        Self {
            bytes,
            tokens: Vec::with_capacity((bytes.len() / 6).min(1 << 16) + 1),
            envelope,
            last_object: None,
            refuses_too_deep,
        }
    }

    fn document(mut self) -> Result<Vec<Token>, JsonError> {
        if u32::try_from(self.bytes.len()).is_err() {
            return Err(JsonError::TooLarge);
        }
        let end = self.value(0, 0, None).map_err(|error| *error)?;
        match self.peek(end) {
            (_, end) if end == self.bytes.len() => Ok(self.tokens),
            (_, excess) => Err(*expected("the end of the text", excess)),
        }
    }

    /// `counterpart` is the token that stands in the previous object where this value stands in this one.
    #[inline(always)]
    fn value(&mut self, position: usize, depth: usize, counterpart: Option<usize>) -> Read {
        let (next, start) = self.peek(position);
        if let Some(end) = counterpart.and_then(|counterpart| self.copy_if_same(start, counterpart))
        {
            return Ok(end);
        }
        match next {
            b'"' => self.string(start),
            b'{' | b'[' if depth >= MAX_DEPTH + self.envelope => self.skip_too_deep(start),
            b'{' if self.bytes.get(start + 1) == Some(&b'}') => {
                Ok(self.push(TokenKind::Object, start, start + 2))
            }
            b'{' => self.object(start, depth, counterpart),
            b'[' => self.array(start, depth, counterpart),
            b't' => self.word(start, "true", TokenKind::Bool),
            b'f' => self.word(start, "false", TokenKind::Bool),
            b'n' => self.word(start, "null", TokenKind::Null),
            _ => self.number(start),
        }
    }

    fn object(&mut self, start: usize, depth: usize, mut counterpart: Option<usize>) -> Read {
        if depth == self.envelope {
            counterpart = self.last_object.replace(self.tokens.len());
        }
        let mut counterparts = self.counterparts_inside(TokenKind::Object, depth, counterpart);
        self.members(TokenKind::Object, start, b'}', |parser, position| {
            let (b'"', position) = parser.peek(position) else {
                return Err(expected("a quoted key", parser.peek(position).1));
            };
            let position = parser.string(position)?;
            let (b':', position) = parser.peek(position) else {
                return Err(expected("a colon", parser.peek(position).1));
            };
            // Fields are paired by position. The `+ 1` skips the key's token.
            let counterpart = (!counterparts.is_empty()).then_some(counterparts.start + 1);
            if let Some(counterpart) = counterpart {
                counterparts.start = parser.after(counterpart);
            }
            parser.value(position + 1, depth + 1, counterpart)
        })
    }

    fn array(&mut self, start: usize, depth: usize, counterpart: Option<usize>) -> Read {
        let mut counterparts = self.counterparts_inside(TokenKind::Array, depth, counterpart);
        self.members(TokenKind::Array, start, b']', |parser, position| {
            let counterpart = (!counterparts.is_empty())
                .then(|| parser.take_counterpart(position, &mut counterparts));
            parser.value(position, depth + 1, counterpart)
        })
    }

    #[inline(always)]
    fn members(
        &mut self,
        kind: TokenKind,
        start: usize,
        closer: u8,
        mut member: impl FnMut(&mut Self, usize) -> Read,
    ) -> Read {
        let opener = self.tokens.len();
        self.push(kind, start, start);
        let (mut next, mut position) = self.peek(start + 1);
        while next != closer {
            if self.tokens.len() > MAX_VALUES {
                return Err(Box::new(JsonError::TooLarge));
            }
            let end = member(self, position)?;
            (next, position) = self.peek(end);
            match next {
                b',' => position += 1,
                _ if next == closer => {}
                _ => return Err(expected("a comma or a closing bracket", position)),
            }
        }
        let size = (self.tokens.len() - opener) as u32;
        if let Some(token) = self.tokens.get_mut(opener) {
            (token.end, token.size) = (position as u32 + 1, size);
        }
        Ok(position + 1)
    }

    #[inline(always)]
    fn counterparts_inside(
        &self,
        kind: TokenKind,
        depth: usize,
        counterpart: Option<usize>,
    ) -> Range<usize> {
        let is_alike = |counterpart: &usize| {
            depth < self.envelope + MAX_COPY_DEPTH
                && self.tokens.get(*counterpart).is_some_and(|it| it.kind == kind)
        };
        (counterpart.filter(is_alike))
            .map_or(0..0, |counterpart| counterpart + 1..self.after(counterpart))
    }

    /// Items move, as the entry of managedFields that a write touches does. So the counterpart of
    /// an item is the nearest unused one that starts like it, or else simply the next.
    fn take_counterpart(&self, position: usize, unused: &mut Range<usize>) -> usize {
        const START: usize = 20;
        const NEAREST: usize = 4;
        let starts_alike = |counterpart: &usize| {
            let text = self.text_of(*counterpart);
            (self.rest(position)).starts_with(text.get(..START).unwrap_or(text))
        };
        let counterpart =
            std::iter::successors(Some(unused.start), |counterpart| Some(self.after(*counterpart)))
                .take_while(|counterpart| unused.contains(counterpart))
                .take(NEAREST)
                .find(starts_alike)
                .unwrap_or(unused.start);
        if counterpart == unused.start {
            unused.start = self.after(counterpart);
        }
        counterpart
    }

    fn copy_if_same(&mut self, start: usize, counterpart: usize) -> Option<usize> {
        let text = self.text_of(counterpart);
        // A number could go on where its counterpart ends.
        let is_closed = matches!(text.first(), Some(b'"' | b'{' | b'['));
        let end = start + text.len();
        (is_closed && self.rest(start).starts_with(text)).then(|| {
            self.tokens.extend_from_within(counterpart..self.after(counterpart));
            end
        })
    }

    fn text_of(&self, token: usize) -> &[u8] {
        (self.tokens.get(token)).map_or(&[], |it| self.bytes.get(it.range()).unwrap_or_default())
    }

    /// The token that follows all of this one's value.
    fn after(&self, token: usize) -> usize {
        token + self.tokens.get(token).map_or(1, |it| it.size())
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Read {
        let end = self.skip_string(start)?;
        let kind = if end.has_escapes { TokenKind::EscapedString } else { TokenKind::String };
        Ok(self.push(kind, start, end.position))
    }

    fn skip_string(&self, start: usize) -> Result<string::End, Box<JsonError>> {
        string::end(self.bytes, start + 1)
            .map_err(|offset| expected("a closing quote or a valid escape", offset))
    }

    fn word(&mut self, start: usize, word: &str, kind: TokenKind) -> Read {
        if !self.rest(start).starts_with(word.as_bytes()) {
            return Err(expected("a value", start));
        }
        Ok(self.push(kind, start, start + word.len()))
    }

    fn number(&mut self, start: usize) -> Read {
        let after = |position, choices: &[u8]| {
            let found = self.bytes.get(position).filter(|it| choices.contains(it));
            found.map(|_| position + 1)
        };
        let digits = |position, what| {
            let digits = self.rest(position).iter().take_while(|it| it.is_ascii_digit());
            match digits.count() {
                0 => Err(expected(what, position)),
                count => Ok(position + count),
            }
        };
        let unsigned = after(start, b"-").unwrap_or(start);
        let mut end = after(unsigned, b"0").map_or_else(|| digits(unsigned, "a value"), Ok)?;
        if let Some(fraction) = after(end, b".") {
            end = digits(fraction, "a digit")?;
        }
        if let Some(exponent) = after(end, b"eE") {
            end = digits(after(exponent, b"+-").unwrap_or(exponent), "a digit")?;
        }
        Ok(self.push(TokenKind::Number, start, end))
    }

    /// Finds the end of a value by counting brackets. Nobody reads its inside.
    #[cold]
    fn skip_too_deep(&mut self, start: usize) -> Read {
        if self.refuses_too_deep {
            return Err(Box::new(JsonError::TooDeep));
        }
        let (mut position, mut depth) = (start + 1, 1_usize);
        while depth > 0 {
            match self.bytes.get(position) {
                Some(b'"') => position = self.skip_string(position)?.position - 1,
                Some(b'{' | b'[') => depth += 1,
                Some(b'}' | b']') => depth -= 1,
                Some(_) => {}
                None => return Err(expected("a closing bracket", position)),
            }
            position += 1;
        }

        Ok(self.push(TokenKind::TooDeep, start, position))
    }

    /// The next byte that is not white space, and its position. At the end of the text it is zero.
    #[inline(always)]
    fn peek(&self, position: usize) -> (u8, usize) {
        match self.bytes.get(position) {
            Some(&byte) if byte > b' ' => (byte, position),
            _ => self.peek_past_space(position),
        }
    }

    #[cold]
    fn peek_past_space(&self, position: usize) -> (u8, usize) {
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\n' | b'\r' | b'\t');
        let position = position + self.rest(position).iter().take_while(is_space).count();
        (self.bytes.get(position).copied().unwrap_or_default(), position)
    }

    fn rest(&self, position: usize) -> &[u8] {
        self.bytes.get(position..).unwrap_or_default()
    }

    /// Returns `end`.
    #[inline(always)]
    fn push(&mut self, kind: TokenKind, start: usize, end: usize) -> usize {
        self.tokens.push(Token { start: start as u32, end: end as u32, size: 1, kind });
        end
    }
}
