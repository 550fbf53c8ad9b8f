//! Manifests, read as kubectl reads them.
//!
//! That is YAML 1.1 as go-yaml v2 understands it (`0644` is 420, `on` is true, a repeated key's last
//! value wins), after apimachinery has cut the stream at each `---`. No Rust library agrees with it
//! throughout, so only the syntax is left to one. Errors never quote the input, which may be a Secret.

mod edit;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Document, JsonError};
pub use edit::{EditError, rewritten, rewritten_all};
pub use write::document;

/// The most that one file, or one render of a chart, may hold.
pub const MAX_BYTES: usize = 64 << 20;

/// Why manifests could not be read.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("the input is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("line {line}: {problem}")]
    Invalid { line: usize, problem: Problem },
}

/// What is wrong at one line.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Problem {
    #[error("the text is neither UTF-8 nor UTF-16 with a byte order mark")]
    Encoding,
    #[error("{0}")]
    Syntax(String),
    #[error("control characters must be escaped")]
    ControlCharacter,
    #[error("only a comment may follow `---`")]
    Separator,
    #[error("values are nested more than {} deep", tree::MAX_DEPTH)]
    TooDeep,
    #[error("aliases expand to more than {} MiB", tree::MAX_COPIED_BYTES >> 20)]
    TooManyAliases,
    #[error("an alias refers to the value that contains it")]
    RecursiveAlias,
    #[error("a key must be a string, a number or a Boolean")]
    Key,
    #[error("`<<` takes a map or a list of maps")]
    Merge,
    #[error("the value does not fit its tag")]
    Tag,
    #[error("JSON has no infinity and no NaN")]
    NotFinite,
}

impl Problem {
    fn at(self, line: usize) -> Error {
        Error::Invalid { line, problem: self }
    }
}

/// The documents of a JSON or YAML stream, without the empty ones.
pub fn read_documents(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let text = decode(bytes)?;
    let mut documents = if text.trim_start().starts_with('{') {
        // YAML's flow style starts the same way.
        read_json(&text).or_else(|error| read_yaml(&text).map_err(|_| error))?
    } else {
        read_yaml(&text)?
    };
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// The same, with each `List` replaced by its items.
pub fn read_objects(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for document in read_documents(bytes)? {
        flatten(document, &mut objects);
    }
    Ok(objects)
}

fn flatten(mut document: Value, objects: &mut Vec<Value>) {
    let field = |name| document.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
    let (api_version, kind) = (field("apiVersion"), field("kind"));
    match document.get_mut("items") {
        Some(Value::Array(items)) => {
            for mut item in std::mem::take(items) {
                // The API server leaves the type out of a typed list's items.
                if let Value::Object(fields) = &mut item
                    && !fields.contains_key("kind")
                    && !fields.contains_key("apiVersion")
                {
                    fields.insert("apiVersion".into(), api_version.as_str().into());
                    fields.insert("kind".into(), kind.strip_suffix("List").unwrap_or(&kind).into());
                }
                flatten(item, objects);
            }
        }
        Some(Value::Null) if kind.ends_with("List") => {}
        _ => objects.push(document),
    }
}

/// UTF-8, or UTF-16 after its byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    // `Encoding::decode` would link the tables of every encoding, a tenth of the UI extension.
    let (units, unit): (_, fn([u8; 2]) -> u16) = match bytes {
        [0xff, 0xfe, rest @ ..] => (rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => (rest, u16::from_be_bytes),
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            let text = str::from_utf8(bytes).map(Cow::Borrowed);
            return text.map_err(|it| Problem::Encoding.at(line_at(bytes, it.valid_up_to())));
        }
    };
    let (pairs, odd_byte) = units.as_chunks();
    let malformed = |read: &str| Problem::Encoding.at(line_at(read.as_bytes(), read.len()));
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| malformed(&text))?);
    }
    if odd_byte.is_empty() { Ok(Cow::Owned(text)) } else { Err(malformed(&text)) }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', text.get(..offset).unwrap_or(text)).count()
}

fn read_json(text: &str) -> Result<Vec<Value>, Error> {
    // serde_json only finds where each value ends: its `Value` stops at a depth of 128.
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut documents, mut start) = (Vec::new(), 0);
    while let Some(skipped) = stream.next() {
        skipped
            .map_err(|error| Problem::Syntax("this is not valid JSON".into()).at(error.line()))?;
        let value = text.get(start..stream.byte_offset()).unwrap_or_default().trim_start();
        start = stream.byte_offset();
        let document = Document::parse(value).map_err(|error| {
            let problem = match error {
                JsonError::TooDeep => Problem::TooDeep,
                other => Problem::Syntax(other.to_string()),
            };
            problem.at(line_at(text.as_bytes(), start - value.len()))
        })?;
        documents.push(document.root().to_value());
    }
    Ok(documents)
}

fn read_yaml(text: &str) -> Result<Vec<Value>, Error> {
    let mut reader = tree::Reader::default();
    let mut documents = Vec::new();
    let (mut document, mut first_line) = (String::new(), 1);
    for (number, line) in (1..).zip(text.lines()) {
        if line.contains(|c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\u{85}')) {
            return Err(Problem::ControlCharacter.at(number));
        }
        match line.strip_prefix("---").map(str::trim) {
            None => document.extend([line, "\n"]),
            Some(rest) if rest.is_empty() || rest.starts_with('#') => {
                documents.push(reader.read(&document, first_line)?);
                document.clear();
                first_line = number + 1;
            }
            Some(_) => return Err(Problem::Separator.at(number)),
        }
    }
    documents.push(reader.read(&document, first_line)?);
    Ok(documents)
}
