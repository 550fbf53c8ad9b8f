//! Checks JSON's grammar and notes where each value lies, without recursion or copying.

use std::ops::Range;

use super::string::{code_unit, escaped_quotes_run, next_special_byte};

/// How deep an object may nest.
pub const MAX_DEPTH: usize = 512;

/// More than two objects of the API server's largest size can hold. It bounds the index's memory.
const MAX_VALUES: usize = 3_000_000;

/// How many levels into an object its neighbour is looked at. Each level compares its bytes again.
const MAX_ECHO_DEPTH: usize = 12;

/// Why a text could not be read. It never quotes the text, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("invalid JSON at byte {offset}: expected {expected}")]
    Syntax {
        offset: usize,
        expected: &'static str,
    },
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

/// The tokens of `bytes` in document order, and whether any is [`TokenKind::TooDeep`].
///
/// The objects stand `envelope` levels down. Where one repeats the text of the one before it, as the
/// two of a review mostly do, the earlier tokens are copied, and go on pointing at the earlier text.
pub fn index(bytes: &[u8], envelope: usize) -> Result<(Vec<Token>, bool), JsonError> {
    if u32::try_from(bytes.len()).is_err() {
        return Err(JsonError::TooLarge);
    }
    let mut parser = Parser {
        bytes,
        position: 0,
        tokens: Vec::with_capacity((bytes.len() / 10).min(1 << 16) + 1),
        open: Vec::with_capacity(16),
        envelope,
        last_object: None,
        too_deep: false,
    };
    parser.document()?;
    Ok((parser.tokens, parser.too_deep))
}

struct Parser<'a> {
    bytes: &'a [u8],
    position: usize,
    tokens: Vec<Token>,
    open: Vec<Open>,
    envelope: usize,
    /// The token of the latest object in the envelope.
    last_object: Option<usize>,
    too_deep: bool,
}

/// An array or object that is not yet closed.
struct Open {
    token: usize,
    closer: u8,
    /// What is left of the tokens inside its counterpart in the previous object.
    echoes: Range<usize>,
}

// `index` refuses a text whose offsets do not fit.
#[allow(clippy::cast_possible_truncation)]
impl Parser<'_> {
    fn document(&mut self) -> Result<(), JsonError> {
        loop {
            if self.tokens.len() > MAX_VALUES {
                return Err(JsonError::TooLarge);
            }
            if self.value_is_complete()? && !self.advance_to_next_value()? {
                return match self.peek() {
                    None => Ok(()),
                    Some(_) => Err(self.expected("the end of the text")),
                };
            }
        }
    }

    /// Reads a scalar, or opens an array or object and stops before its first value.
    #[inline]
    fn value_is_complete(&mut self) -> Result<bool, JsonError> {
        let (next, echo) = (self.peek(), self.next_echo());
        match next {
            Some(b'"' | b'{' | b'[') if echo.is_some_and(|echo| self.copy_if_same(echo)) => {}
            Some(b'"') => self.string()?,
            Some(b'{' | b'[') if self.open.len() >= MAX_DEPTH + self.envelope => {
                self.skip_too_deep()?;
            }
            Some(b'{') => return self.open(TokenKind::Object, b'}', echo),
            Some(b'[') => return self.open(TokenKind::Array, b']', echo),
            Some(b't') => self.word("true", TokenKind::Bool)?,
            Some(b'f') => self.word("false", TokenKind::Bool)?,
            Some(b'n') => self.word("null", TokenKind::Null)?,
            _ => self.number()?,
        }
        Ok(true)
    }

    /// The token that stands in the previous object where the next value stands in this one.
    #[inline]
    fn next_echo(&mut self) -> Option<usize> {
        let open = self
            .open
            .last_mut()
            .filter(|open| !open.echoes.is_empty())?;
        if open.closer == b']' {
            let echoes = open.echoes.clone();
            return self.echo_among(echoes);
        }
        let echo = open.echoes.start + 1;
        open.echoes.start = echo + self.tokens.get(echo)?.size();
        Some(echo)
    }

    /// Items move, as the entry of managedFields that a write touches does. So the counterpart of
    /// an item is the nearest unused one that starts like it, or else simply the next.
    fn echo_among(&mut self, unused: Range<usize>) -> Option<usize> {
        const START: usize = 20;
        const NEAREST: usize = 4;
        let after = |echo: usize| Some(echo + self.tokens.get(echo)?.size());
        let candidates = std::iter::successors(Some(unused.start), |echo| after(*echo));
        let starts_alike = |echo: &usize| {
            let text = self
                .tokens
                .get(*echo)
                .and_then(|token| self.bytes.get(token.range()));
            text.is_some_and(|text| self.rest().starts_with(text.get(..START).unwrap_or(text)))
        };
        let mut candidates = candidates
            .take_while(|echo| unused.contains(echo))
            .take(NEAREST);
        let echo = candidates.find(starts_alike).unwrap_or(unused.start);
        if echo == unused.start {
            let next = after(echo)?;
            self.open.last_mut()?.echoes.start = next;
        }
        Some(echo)
    }

    fn copy_if_same(&mut self, echo: usize) -> bool {
        let Some(&token) = self.tokens.get(echo) else {
            return false;
        };
        let is_same =
            (self.bytes.get(token.range())).is_some_and(|text| self.rest().starts_with(text));
        if is_same {
            self.position += token.range().len();
            self.tokens.extend_from_within(echo..echo + token.size());
        }
        is_same
    }

    /// The tokens inside `echo`, or at the top of an object, inside the previous one.
    #[inline]
    fn echoes_inside(&mut self, kind: TokenKind, mut echo: Option<usize>) -> Option<Range<usize>> {
        if self.open.len() == self.envelope && kind == TokenKind::Object {
            echo = self.last_object.replace(self.tokens.len());
        }
        let echo = echo.filter(|_| self.open.len() < self.envelope + MAX_ECHO_DEPTH)?;
        let token = self.tokens.get(echo).filter(|token| token.kind == kind)?;
        Some(echo + 1..echo + token.size())
    }

    #[inline]
    fn open(
        &mut self,
        kind: TokenKind,
        closer: u8,
        echo: Option<usize>,
    ) -> Result<bool, JsonError> {
        let start = self.position;
        self.position += 1;
        let is_empty = self.peek() == Some(closer);
        if is_empty {
            self.position += 1;
        } else {
            let echoes = self.echoes_inside(kind, echo).unwrap_or_default();
            self.open.push(Open {
                token: self.tokens.len(),
                closer,
                echoes,
            });
        }
        self.push(kind, start);
        if !is_empty && kind == TokenKind::Object {
            self.key()?;
        }
        Ok(is_empty)
    }

    /// Passes closing brackets up to the next comma. False once the outermost value is closed.
    #[inline]
    fn advance_to_next_value(&mut self) -> Result<bool, JsonError> {
        while let Some(&Open {
            token: opener,
            closer,
            ..
        }) = self.open.last()
        {
            match self.peek() {
                Some(b',') => {
                    self.position += 1;
                    if closer == b'}' {
                        self.key()?;
                    }
                    return Ok(true);
                }
                Some(byte) if byte == closer => {
                    self.position += 1;
                    self.open.pop();
                    let size = (self.tokens.len() - opener) as u32;
                    if let Some(token) = self.tokens.get_mut(opener) {
                        (token.end, token.size) = (self.position as u32, size);
                    }
                }
                _ => return Err(self.expected("a comma or a closing bracket")),
            }
        }
        Ok(false)
    }

    #[inline]
    fn key(&mut self) -> Result<(), JsonError> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a quoted key"));
        }
        self.string()?;
        if self.peek() != Some(b':') {
            return Err(self.expected("a colon"));
        }
        self.position += 1;
        Ok(())
    }

    #[allow(
        clippy::inline_always,
        reason = "a call for each string showed in the profile"
    )]
    #[inline(always)]
    fn string(&mut self) -> Result<(), JsonError> {
        let start = self.position;
        let kind = self.skip_string()?;
        self.push(kind, start);
        Ok(())
    }

    #[allow(
        clippy::inline_always,
        reason = "a call for each string showed in the profile"
    )]
    #[inline(always)]
    fn skip_string(&mut self) -> Result<TokenKind, JsonError> {
        let mut kind = TokenKind::String;
        self.position += 1;
        loop {
            self.position = next_special_byte(self.bytes, self.position);
            match self.rest() {
                [b'"', ..] => {
                    self.position += 1;
                    return Ok(kind);
                }
                [b'\\', b'"', ..] => self.position += 2.max(escaped_quotes_run(self.rest())),
                [b'\\', b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.position += 2,
                [b'\\', b'u', digits @ ..] if code_unit(digits).is_some() => self.position += 6,
                _ => return Err(self.expected("a closing quote or a valid escape")),
            }
            kind = TokenKind::EscapedString;
        }
    }

    fn word(&mut self, word: &str, kind: TokenKind) -> Result<(), JsonError> {
        if !self.rest().starts_with(word.as_bytes()) {
            return Err(self.expected("a value"));
        }
        let start = self.position;
        self.position += word.len();
        self.push(kind, start);
        Ok(())
    }

    fn number(&mut self) -> Result<(), JsonError> {
        let start = self.position;
        self.skip_one_of(b"-");
        if !self.skip_one_of(b"0") {
            self.skip_digits("a value")?;
        }
        if self.skip_one_of(b".") {
            self.skip_digits("a digit")?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.skip_digits("a digit")?;
        }
        self.push(TokenKind::Number, start);
        Ok(())
    }

    fn skip_one_of(&mut self, choices: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|b| choices.contains(b));
        self.position += usize::from(found);
        found
    }

    fn skip_digits(&mut self, expected: &'static str) -> Result<(), JsonError> {
        let digits = self.rest().iter().take_while(|b| b.is_ascii_digit());
        match digits.count() {
            0 => return Err(self.expected(expected)),
            count => self.position += count,
        }
        Ok(())
    }

    /// Finds the end of a value by counting brackets. Nobody reads its inside.
    #[cold]
    fn skip_too_deep(&mut self) -> Result<(), JsonError> {
        let start = self.position;
        let mut depth = 0_usize;
        while depth > 0 || self.position == start {
            match self.peek() {
                Some(b'"') => {
                    self.skip_string()?;
                    continue;
                }
                Some(b'{' | b'[') => depth += 1,
                Some(b'}' | b']') => depth -= 1,
                Some(_) => {}
                None => return Err(self.expected("a closing bracket")),
            }
            self.position += 1;
        }
        self.too_deep = true;
        self.push(TokenKind::TooDeep, start);
        Ok(())
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.position)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn rest(&self) -> &[u8] {
        self.bytes.get(self.position..).unwrap_or_default()
    }

    #[inline]
    fn push(&mut self, kind: TokenKind, start: usize) {
        self.tokens.push(Token {
            start: start as u32,
            end: self.position as u32,
            size: 1,
            kind,
        });
    }

    #[cold]
    fn expected(&self, expected: &'static str) -> JsonError {
        JsonError::Syntax {
            offset: self.position,
            expected,
        }
    }
}
