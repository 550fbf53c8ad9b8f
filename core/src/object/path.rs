//! Paths in an object, with one spelling for messages, records, policies and flags.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::scanner::{Scanner, SyntaxError, is_bare};
use crate::json::text::quoted;

/// A key of a list item, and its value.
pub type KeyPair = (CompactString, CompactString);

/// One step into a value. A comparison makes many, so short names are stored without an allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Segment {
    /// A field of a struct, or a key of a map.
    Field(CompactString),
    /// An item of a keyed list: its keys and their values, sorted by key.
    Item(Vec<KeyPair>),
    /// An item of an atomic list, which has no keys and is replaced as a whole, such as `args`.
    Index(usize),
}

impl Segment {
    pub fn field(name: impl Into<CompactString>) -> Self {
        Self::Field(name.into())
    }

    /// The name of a field or map key.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Field(name) => Some(name),
            Self::Item(_) | Self::Index(_) => None,
        }
    }

    /// How many bytes of names and keys it holds.
    pub fn text_len(&self) -> usize {
        match self {
            Self::Field(name) => name.len(),
            Self::Item(keys) => keys.iter().map(|(key, value)| key.len() + value.len()).sum(),
            Self::Index(_) => 0,
        }
    }
}

/// A place in an object, such as `spec.containers[name=web].env[name=DEBUG]`. The default is the
/// whole object, written `.`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(Vec<Segment>);

impl Path {
    /// The path through these fields.
    pub fn of_fields(names: &[&str]) -> Self {
        names.iter().copied().map(Segment::field).collect()
    }

    /// The path of one of an object's own annotations.
    pub fn of_annotation(key: &str) -> Self {
        Self::of_fields(&["metadata", "annotations", key])
    }

    /// The first `length` segments, or all if there are fewer.
    pub fn prefix(&self, length: usize) -> &[Segment] {
        self.0.get(..length).unwrap_or(&self.0)
    }

    /// Whether `other` is at, around or inside this place.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// Reads a path, and stops at the first character that cannot continue it.
    pub fn scan(scanner: &mut Scanner<'_>) -> Result<Self, SyntaxError> {
        Self::scan_with(scanner, is_bare)
    }

    /// [`Path::scan`], where `is_bare` says what may stand unquoted: in a pattern, `*` too.
    pub(super) fn scan_with(
        scanner: &mut Scanner<'_>,
        is_bare: fn(char) -> bool,
    ) -> Result<Self, SyntaxError> {
        let mut segments = Vec::new();
        if scanner.eat(".") {
            return Ok(Self(segments));
        }
        loop {
            if scanner.eat("[") {
                segments.push(scan_brackets(scanner, is_bare)?);
            } else if segments.is_empty() || scanner.eat(".") {
                match scanner.run(is_bare) {
                    "" => return Err(scanner.expected("a field name")),
                    name => segments.push(Segment::field(name)),
                }
            } else {
                return Ok(Self(segments));
            }
        }
    }
}

/// What follows an opening bracket: `"name"]`, `0]` or `key=value,key=value]`.
fn scan_brackets(
    scanner: &mut Scanner<'_>,
    is_bare: fn(char) -> bool,
) -> Result<Segment, SyntaxError> {
    // In a pattern, `[*]` is the item that omits every key.
    if is_bare('*') && scanner.eat("*]") {
        return Ok(Segment::Item(Vec::new()));
    }
    let is_quoted = scanner.rest().starts_with('"');
    let mut key = scanner.word(is_bare, "an index, a quoted name or key=value")?;
    if is_quoted && scanner.eat("]") {
        return Ok(Segment::field(key));
    }
    if let Ok(index) = key.parse()
        && scanner.eat("]")
    {
        return Ok(Segment::Index(index));
    }
    let mut keys = Vec::new();
    loop {
        scanner.require("=", "`=`")?;
        keys.push((key.into(), scanner.word(is_bare, "a value")?.into()));
        if !scanner.eat(",") {
            scanner.require("]", "`,` or `]`")?;
            keys.sort();
            return Ok(Segment::Item(keys));
        }
        key = scanner.word(is_bare, "a key")?;
    }
}

/// Paths grouped by their first segment, each without that segment.
pub type Branches<'p> = BTreeMap<&'p Segment, Vec<&'p [Segment]>>;

pub fn branches<'p>(paths: &[&'p [Segment]]) -> Branches<'p> {
    let mut branches = Branches::new();
    for (first, rest) in paths.iter().filter_map(|path| path.split_first()) {
        branches.entry(first).or_default().push(rest);
    }
    branches
}

/// Whether `path` is the fields `names`, or lies below them.
pub fn starts_with_fields(path: &[Segment], names: &[&str]) -> bool {
    path.len() >= names.len() && path.iter().zip(names).all(|(s, n)| s.name() == Some(n))
}

/// `path` up to the first atomic list on it, or all of it if it leads through none.
pub fn before_index(path: &[Segment]) -> &[Segment] {
    path.split(|segment| matches!(segment, Segment::Index(_))).next().unwrap_or(path)
}

/// Some paths, each standing for everything at and below it.
#[derive(Default)]
pub struct PathSet<'a>(HashSet<&'a [Segment]>);

impl<'a> PathSet<'a> {
    /// The shortest path in the set that `path` is at or below.
    pub fn around(&self, path: &[Segment]) -> Option<&'a [Segment]> {
        if self.0.is_empty() {
            return None;
        }
        (0..=path.len()).find_map(|length| self.0.get(path.get(..length)?).copied())
    }

    pub fn covers(&self, path: &[Segment]) -> bool {
        self.around(path).is_some()
    }
}

impl<'a> FromIterator<&'a Path> for PathSet<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Self {
        Self(paths.into_iter().map(Path::segments).collect())
    }
}

impl<'a> FromIterator<&'a [Segment]> for PathSet<'a> {
    fn from_iter<I: IntoIterator<Item = &'a [Segment]>>(paths: I) -> Self {
        Self(paths.into_iter().collect())
    }
}

/// Some paths, each standing for everything at and above it.
#[derive(Default)]
pub struct Ancestors<'a>(HashSet<&'a [Segment]>);

impl Ancestors<'_> {
    /// Whether one of the paths is at or below `path`.
    pub fn contains(&self, path: &[Segment]) -> bool {
        self.0.contains(path)
    }
}

impl<'a> FromIterator<&'a Path> for Ancestors<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Self {
        let prefixes = |path: &'a Path| (0..=path.len()).map(|length| path.prefix(length));
        Self(paths.into_iter().flat_map(prefixes).collect())
    }
}

impl Deref for Path {
    type Target = [Segment];

    fn deref(&self) -> &[Segment] {
        &self.0
    }
}

impl Borrow<[Segment]> for Path {
    fn borrow(&self) -> &[Segment] {
        &self.0
    }
}

impl From<&[Segment]> for Path {
    fn from(segments: &[Segment]) -> Self {
        Self(segments.to_vec())
    }
}

impl FromIterator<Segment> for Path {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl FromStr for Path {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut scanner = Scanner::new(text);
        let path = Self::scan(&mut scanner)?;
        match scanner.rest() {
            "" => Ok(path),
            _ => Err(scanner.expected("`.`, `[` or the end of the path")),
        }
    }
}

fn needs_quotes(word: &str) -> bool {
    word.is_empty() || !word.chars().all(is_bare)
}

/// A key or key value as it stands in a path.
struct Word<'a>(&'a str);

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if needs_quotes(self.0) { f.write_str(&quoted(self.0)) } else { f.write_str(self.0) }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str(".");
        }
        for (position, segment) in self.iter().enumerate() {
            match segment {
                Segment::Field(name) if needs_quotes(name) => write!(f, "[{}]", quoted(name))?,
                Segment::Field(name) if position == 0 => f.write_str(name)?,
                Segment::Field(name) => write!(f, ".{name}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Item(keys) if keys.is_empty() => f.write_str("[*]")?,
                Segment::Item(keys) => {
                    for (position, (key, value)) in keys.iter().enumerate() {
                        let opener = if position == 0 { '[' } else { ',' };
                        write!(f, "{opener}{}={}", Word(key), Word(value))?;
                    }
                    f.write_str("]")?;
                }
            }
        }
        Ok(())
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_spelling() {
        for text in [
            ".",
            "spec.template.spec.containers[name=web].env[name=DEBUG]",
            "spec.ports[port=53,protocol=UDP]",
            "rules[0].verbs",
            r#"metadata.annotations["example.com/note"]"#,
            r#"volumeMounts[mountPath="/tmp"]"#,
            r#"[""].0["a\"\n\u001b"]["a b"=""]"#,
        ] {
            assert_eq!(text.parse::<Path>().unwrap().to_string(), text);
        }
        let respelled: Path = r#"["ports"][protocol="UDP",port=53]"#.parse().unwrap();
        assert_eq!(respelled.to_string(), "ports[port=53,protocol=UDP]");
    }

    #[test]
    fn an_error_points_at_the_offending_character() {
        let error = "env[name=A B]".parse::<Path>().unwrap_err();
        assert_eq!(
            error.to_string(),
            "expected `,` or `]` at character 11:\n  env[name=A B]\n            ^"
        );
    }
}
