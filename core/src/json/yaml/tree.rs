//! Builds one YAML document from the parser's events. Aliases and `<<` merges work as in go-yaml v2, which
//! kubectl uses.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Span,
};

use super::{Error, Problem, scalar};
pub use crate::json::MAX_DEPTH;

/// Aliases of aliases can grow a few lines into gigabytes.
pub const MAX_COPIED_BYTES: usize = 64 << 20;

/// The most places that `respell` rewrites. Each costs one more pass over the document.
const MAX_RESPELLINGS: usize = 32;

const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// A finished value, with what a copy of it would cost.
#[derive(Clone)]
struct Node {
    value: Value,
    depth: usize,
    bytes: usize,
}

impl Node {
    fn new(value: Value) -> Self {
        Self {
            depth: usize::from(value.is_array() || value.is_object()),
            bytes: size_of::<Value>() + value.as_str().map_or(0, str::len),
            value,
        }
    }
}

/// A list or map whose end has not come yet.
struct Open {
    node: Node,
    anchor: usize,
    /// In a map, the key that waits for its value.
    key: Option<Key>,
}

enum Key {
    Name(String),
    Merge,
}

/// Reads the documents of one stream, which share the limit on copies.
#[derive(Default)]
pub struct Reader {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    copied_bytes: usize,
}

impl Reader {
    /// Reads the first document of `text`, which is null if there is none.
    pub fn read(&mut self, text: &str, first_line: usize) -> Result<Value, Error> {
        match self.build(text, first_line) {
            Err(error) => self.build(&respell(text).ok_or(error)?, first_line),
            built => built,
        }
    }

    fn build(&mut self, text: &str, first_line: usize) -> Result<Value, Error> {
        self.open.clear();
        self.anchors.clear();
        let locate =
            |problem: Problem, line: usize| problem.at(first_line + line.saturating_sub(1));

        let mut root = Value::Null;
        for event in events(text) {
            let (event, span) =
                event.map_err(|error| locate(describe(&error), error.marker().line()))?;
            // kubectl reads nothing after a `...`.
            if event == Event::DocumentEnd && !span.is_empty() {
                break;
            }
            if let Some(value) =
                self.step(event).map_err(|problem| locate(problem, span.start.line()))?
            {
                root = value;
            }
        }
        Ok(root)
    }

    /// Returns the document once it is complete.
    fn step(&mut self, event: Event<'_>) -> Result<Option<Value>, Problem> {
        let (node, anchor) = match event {
            Event::SequenceStart(_, anchor, _) => {
                return self.begin(Value::Array(Vec::new()), anchor);
            }
            Event::MappingStart(_, anchor, _) => {
                return self.begin(Value::Object(Map::new()), anchor);
            }
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some(open) => (open.node, open.anchor),
                None => return Ok(None),
            },
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or(Problem::RecursiveAlias)?;
                (copy(node, &mut self.copied_bytes)?, 0)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = style == ScalarStyle::Plain;
                if let Some(open) = self.open.last_mut()
                    && (open.node.value.is_object() && open.key.is_none())
                    && (is_plain && tag.is_none() && text == "<<")
                {
                    open.key = Some(Key::Merge);
                    return Ok(None);
                }
                let value = match tag {
                    Some(tag) => {
                        scalar::tagged(&text, tag.suffix_in_namespace(STANDARD_TAGS).as_deref())?
                    }
                    None if is_plain => scalar::plain(&text)?,
                    None => Value::String(text.into_owned()),
                };
                (Node::new(value), anchor)
            }
            _ => return Ok(None),
        };
        // The parser numbers the anchors, and gives 0 to a value without one.
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&node, &mut self.copied_bytes)?);
        }
        if self.open.len() + node.depth > MAX_DEPTH {
            return Err(Problem::TooDeep);
        }
        match self.open.last_mut() {
            Some(parent) => parent.add(node).map(|()| None),
            None => Ok(Some(node.value)),
        }
    }

    fn begin(&mut self, empty: Value, anchor: usize) -> Result<Option<Value>, Problem> {
        if self.open.len() >= MAX_DEPTH {
            return Err(Problem::TooDeep);
        }
        self.open.push(Open { node: Node::new(empty), anchor, key: None });
        Ok(None)
    }
}

fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.flow_nesting_limit = MAX_DEPTH + 1;
    options.block_nesting_limit = MAX_DEPTH + 1;
    Parser::new_from_str_with_options(text, options)
}

/// Rewrites what go-yaml accepts and the parser, which keeps to the specification, does not:
/// `"a"#comment`, `[-]` and `"\'"`. Returns `None` if there is nothing of the kind.
fn respell(original: &str) -> Option<String> {
    let mut text = original.to_owned();
    for _ in 0..MAX_RESPELLINGS {
        let Some(error) = events(&text).find_map(Result::err) else {
            break;
        };
        let at = error.marker().byte_offset()?;
        let rest = text.get(at..)?;
        match error.kind() {
            ErrorKind::CommentNotSeparated => text.insert(at, ' '),
            ErrorKind::PlainScalarStartsWithDashFlowIndicator if rest.starts_with('-') => {
                text.replace_range(at..=at, "'-'");
            }
            ErrorKind::UnknownQuotedScalarEscape => {
                let backslash = at + escaped_apostrophe(rest)?;
                text.remove(backslash);
            }
            _ => break,
        }
    }
    (text != original).then_some(text)
}

/// Where the first `\'` is in the double-quoted scalar that `text` starts with.
fn escaped_apostrophe(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next().filter(|(_, byte)| *byte != b'"') {
        if byte == b'\\' && bytes.next()?.1 == b'\'' {
            return Some(at);
        }
    }
    None
}

fn copy(node: &Node, copied_bytes: &mut usize) -> Result<Node, Problem> {
    *copied_bytes += node.bytes;
    if *copied_bytes > MAX_COPIED_BYTES {
        return Err(Problem::TooManyAliases);
    }
    Ok(node.clone())
}

impl Open {
    fn add(&mut self, child: Node) -> Result<(), Problem> {
        self.node.depth = self.node.depth.max(child.depth + 1);
        self.node.bytes += child.bytes;
        match (&mut self.node.value, self.key.take()) {
            (Value::Array(items), _) => items.push(child.value),
            (Value::Object(fields), Some(Key::Name(name))) => {
                fields.insert(name, child.value);
            }
            (Value::Object(fields), Some(Key::Merge)) => merge(fields, child.value)?,
            _ => self.key = Some(Key::Name(scalar::key(child.value)?)),
        }
        Ok(())
    }
}

/// Against the specification, go-yaml v2 lets a merge overwrite the keys that stand before it.
fn merge(fields: &mut Map<String, Value>, source: Value) -> Result<(), Problem> {
    let sources = match source {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    // Of several maps the first wins, so it is merged last.
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err(Problem::Merge);
        };
        fields.extend(source);
    }
    Ok(())
}

fn describe(error: &ScanError) -> Problem {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Problem::TooDeep,
        // The one message that would quote the input.
        ErrorKind::UnexpectedCharacter { .. } => Problem::Syntax("unexpected character".into()),
        kind => Problem::Syntax(kind.to_string()),
    }
}
