//! JSON text, indexed in one pass and read in place.
//!
//! An AdmissionReview holds an object's old and new version. They are nearly the same bytes, and most of both
//! is never looked at. So nothing is decoded until it is asked for, and equal subtrees are recognised by
//! their text.

mod parser;
mod string;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use parser::{Depth, Token, TokenKind};
pub use parser::{JsonError, MAX_DEPTH};

/// A JSON text with its index.
#[derive(Clone)]
pub struct Document<'t> {
    text: Cow<'t, str>,
    tokens: Vec<Token>,
}

impl<'t> Document<'t> {
    /// Indexes `text`, refusing values nested past [`MAX_DEPTH`].
    pub fn parse(text: impl Into<Cow<'t, str>>) -> Result<Self, JsonError> {
        Self::index(text.into(), Depth::Limited)
    }

    /// Indexes a text whose objects sit `envelope` levels down, as in a review or a list. What is
    /// nested past the limit stays opaque, so that the rest can be read: see [`Json::is_too_deep`].
    pub fn parse_wrapped(
        text: impl Into<Cow<'t, str>>,
        envelope: usize,
    ) -> Result<Self, JsonError> {
        Self::index(text.into(), Depth::Below(envelope))
    }

    fn index(text: Cow<'t, str>, depth: Depth) -> Result<Self, JsonError> {
        let tokens = parser::index(text.as_bytes(), depth)?;
        Ok(Self { text, tokens })
    }

    /// Indexes the JSON form of `value`.
    pub fn from_value(value: &Value) -> Result<Document<'static>, JsonError> {
        Document::parse(value.to_string())
    }

    /// The outermost value.
    pub fn root(&self) -> Json<'_> {
        Json { text: &self.text, tokens: &self.tokens }
    }
}

/// One value of a [`Document`].
#[derive(Clone, Copy)]
pub struct Json<'a> {
    text: &'a str,
    /// This value's token, then those of everything inside it.
    tokens: &'a [Token],
}

impl<'a> Json<'a> {
    fn kind(self) -> TokenKind {
        self.tokens.first().map_or(TokenKind::Null, |t| t.kind)
    }

    /// The value's text, as written.
    pub fn raw(self) -> &'a str {
        self.tokens.first().and_then(|token| self.text.get(token.range())).unwrap_or("null")
    }

    pub fn is_null(self) -> bool {
        self.kind() == TokenKind::Null
    }

    pub fn is_object(self) -> bool {
        self.kind() == TokenKind::Object
    }

    pub fn is_array(self) -> bool {
        self.kind() == TokenKind::Array
    }

    /// Whether this is `{}` or `[]`.
    pub fn is_empty(self) -> bool {
        (self.is_object() || self.is_array()) && self.tokens.len() == 1
    }

    /// Whether this is `false`, `0` or `""`, which Go programs tend to leave out.
    pub fn is_zero(self) -> bool {
        matches!(self.raw(), "false" | "0" | "\"\"")
    }

    /// Whether anything in here is nested past the limit, and so was not indexed.
    pub fn is_too_deep(self) -> bool {
        self.tokens.iter().any(|t| t.kind == TokenKind::TooDeep)
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == TokenKind::Bool).then(|| self.raw() == "true")
    }

    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.kind() {
            TokenKind::String => self.between_quotes().map(Cow::Borrowed),
            TokenKind::EscapedString => self.between_quotes().map(string::unescape).map(Cow::Owned),
            _ => None,
        }
    }

    fn between_quotes(self) -> Option<&'a str> {
        let range = self.tokens.first()?.range();
        self.text.get(range.start + 1..range.end - 1)
    }

    /// Whether this is the string `expected`.
    #[inline]
    pub fn is_str(self, expected: &str) -> bool {
        // The length alone tells most keys apart, without a look at the text.
        let length = self.tokens.first().map_or(0, |token| token.range().len());
        match self.kind() {
            TokenKind::String => {
                length == expected.len() + 2 && self.between_quotes() == Some(expected)
            }
            TokenKind::EscapedString => self.as_str().is_some_and(|text| text == expected),
            _ => false,
        }
    }

    /// A string's content or the text of a number or Boolean: how a scalar reads in a path.
    pub fn as_text(self) -> Option<Cow<'a, str>> {
        match self.kind() {
            TokenKind::Number | TokenKind::Bool => Some(Cow::Borrowed(self.raw())),
            _ => self.as_str(),
        }
    }

    /// The field `name` of an object. Null counts as absent, as it does in Kubernetes.
    pub fn get(self, name: &str) -> Option<Self> {
        self.get_or_null(name).filter(|value| !value.is_null())
    }

    pub fn get_or_null(self, name: &str) -> Option<Self> {
        let mut children = self.children(TokenKind::Object);
        loop {
            let (key, value) = (children.next()?, children.next()?);
            if key.is_str(name) {
                return Some(value);
            }
        }
    }

    /// The value under a chain of field names.
    pub fn at(self, names: &[&str]) -> Option<Self> {
        names.iter().try_fold(self, |value, name| value.get(name))
    }

    /// The string under a chain of field names.
    pub fn str_at(self, names: &[&str]) -> Option<Cow<'a, str>> {
        self.at(names)?.as_str()
    }

    /// An array's items; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.children(TokenKind::Array)
    }

    /// The items of the array in the field `name`.
    pub fn items_of(self, name: &str) -> impl Iterator<Item = Self> + Clone + use<'a> {
        self.get(name).into_iter().flat_map(Self::items)
    }

    /// The fields that hold strings, of the object under a chain of field names.
    pub fn strings_at(self, names: &[&str]) -> BTreeMap<String, String> {
        (self.at(names).into_iter().flat_map(Self::entries))
            .filter_map(|(key, value)| Some((key.into_owned(), value.as_str()?.into_owned())))
            .collect()
    }

    /// An object's fields, null ones included; nothing for any other value.
    pub fn entries(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut children = self.children(TokenKind::Object);
        std::iter::from_fn(move || Some((children.next()?.as_str()?, children.next()?)))
    }

    /// Whether this is an object with more than `count` fields.
    pub fn has_more_fields_than(self, count: usize) -> bool {
        self.tokens.len() > 2 * count && self.children(TokenKind::Object).nth(2 * count).is_some()
    }

    fn children(self, of: TokenKind) -> Children<'a> {
        let tokens = match self.tokens.split_first() {
            Some((first, inside)) if first.kind == of => inside,
            _ => &[],
        };
        Children { text: self.text, tokens }
    }

    /// Whether two scalars are the same, however they are spelled: `1` and `1.0`, `"<"` and `"\u003c"`.
    pub fn same_scalar(self, other: Json<'_>) -> bool {
        let (left, right) = (self.raw(), other.raw());
        if left == right {
            return true;
        }
        if self.kind() == TokenKind::Number && other.kind() == TokenKind::Number {
            return match (left.parse::<i64>(), right.parse::<i64>()) {
                (Ok(left), Ok(right)) => left == right,
                _ => left.parse::<f64>().ok() == right.parse::<f64>().ok(),
            };
        }
        self.as_str().is_some_and(|text| other.is_str(&text))
    }

    /// A copy that can be edited. Anything nested past the limit becomes null.
    pub fn to_value(self) -> Value {
        match self.kind() {
            TokenKind::Null | TokenKind::TooDeep => Value::Null,
            TokenKind::Bool => Value::Bool(self.raw() == "true"),
            TokenKind::Number => self.raw().parse().map_or(Value::Null, Value::Number),
            TokenKind::String | TokenKind::EscapedString => self.as_str().into(),
            TokenKind::Array => self.items().map(Self::to_value).collect(),
            TokenKind::Object => {
                self.entries().map(|(name, value)| (name, value.to_value())).collect()
            }
        }
    }
}

#[derive(Clone)]
struct Children<'a> {
    text: &'a str,
    tokens: &'a [Token],
}

impl<'a> Iterator for Children<'a> {
    type Item = Json<'a>;

    fn next(&mut self) -> Option<Json<'a>> {
        let (tokens, rest) = self.tokens.split_at_checked(self.tokens.first()?.size())?;
        self.tokens = rest;
        Some(Json { text: self.text, tokens })
    }
}

// Objects hold secrets, so a stray `{:?}` must not print them.
impl fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{:?}, {} bytes>", self.kind(), self.raw().len())
    }
}

impl fmt::Debug for Document<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root().fmt(f)
    }
}
