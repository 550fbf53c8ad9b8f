//! Reads the words and punctuation of a path, such as `spec.containers[name=web]`, or of a path pattern.

use crate::json::Document;
use crate::json::text::printable;

/// A path or pattern that cannot be read, with a caret under the offending character.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} at character {}:\n  {before}{after}\n  {:>width$}", self.column(), "^", width = self.column())]
pub struct SyntaxError {
    pub expected: &'static str,
    before: String,
    after: String,
}

impl SyntaxError {
    /// The offending character's place, counted from 1.
    pub fn column(&self) -> usize {
        self.before.chars().count() + 1
    }
}

/// Whether `c` may stand in a name that is not quoted.
pub fn is_bare(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A position in the text of a path or pattern.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// What has not been read yet.
    pub fn rest(self) -> &'a str {
        self.rest
    }

    /// Passes `token` if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Passes `token`, which must come next.
    pub fn require(&mut self, token: &str, expected: &'static str) -> Result<(), SyntaxError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(expected)) }
    }

    /// The longest run of characters that are `allowed`, which may be empty.
    pub fn run(&mut self, allowed: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start_matches(allowed);
        let run = self.rest.strip_suffix(rest).unwrap_or_default();
        self.rest = rest;
        run
    }

    /// A JSON string, or else a run of at least one `allowed` character.
    pub fn word(
        &mut self,
        allowed: impl Fn(char) -> bool,
        expected: &'static str,
    ) -> Result<String, SyntaxError> {
        if self.rest.starts_with('"') {
            return self.quoted();
        }
        match self.run(allowed) {
            "" => Err(self.expected(expected)),
            word => Ok(word.to_owned()),
        }
    }

    fn quoted(&mut self) -> Result<String, SyntaxError> {
        let mut escaped = false;
        let closing = self.rest.bytes().skip(1).position(|byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        });
        let (word, rest) = closing
            .and_then(|closing| self.rest.split_at_checked(closing + 2))
            .and_then(|(literal, rest)| {
                let document = Document::parse(literal).ok()?;
                Some((document.root().as_str()?.into_owned(), rest))
            })
            .ok_or_else(|| self.expected("a complete JSON string"))?;
        self.rest = rest;
        Ok(word)
    }

    /// An error at the next character.
    pub fn expected(self, expected: &'static str) -> SyntaxError {
        let before = self.text.strip_suffix(self.rest).unwrap_or_default();
        SyntaxError {
            expected,
            before: printable(before).into_owned(),
            after: printable(self.rest).into_owned(),
        }
    }
}
