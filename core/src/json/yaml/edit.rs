//! Gives one document of a file a new value, and leaves every other byte as it is.
//!
//! The crate `yaml-edit` changes the syntax tree. Its output is read again as kubectl would read it. If that
//! gives other values than intended, as where an anchor shares one, the edit is refused.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use serde_json::{Map, Value};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

use super::write::{flow, literal};
use super::{Error, decode, document, read_documents};
use crate::json::text::quoted;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Unreadable(#[from] Error),
    #[error("it cannot be edited without changing more, as where an anchor shares the value")]
    NotInPlace,
}

/// `bytes`, with `new` as the document at `index` of [`read_documents`]. A file without any gets one.
pub fn rewritten(bytes: &[u8], index: usize, new: &Value) -> Result<Vec<u8>, EditError> {
    let mut expected = read_documents(bytes)?;
    let original = decode(bytes)?;
    // The editor gets only `\n` as line ends. The file's own are put back below.
    let newline = if original.contains('\r') && !original.contains('\n') { "\r" } else { "\n" };
    let original = original.replace(newline, "\n");
    let mut text: String = original.lines().flat_map(|line| [line, "\n"]).collect();
    if let Some(old) = expected.get_mut(index) {
        let range = range_of(&text, index).ok_or(EditError::NotInPlace)?;
        let edited = text.get(range.clone()).and_then(|part| edited(part, old, new));
        text.replace_range(range, &edited.ok_or(EditError::NotInPlace)?);
        old.clone_from(new);
    } else {
        text.push_str(&document(new));
        expected.push(new.clone());
    }
    let versions = [true, false].into_iter().map(|keeps| with_lines_of(&original, &text, keeps));
    let mut versions = versions.map(|it| encoded_like(bytes, &it.replace('\n', newline)));
    let is_right = |version: &Vec<u8>| read_documents(version).is_ok_and(|it| it == expected);
    versions.find(is_right).ok_or(EditError::NotInPlace)
}

/// The same for several documents, in a time that grows with the file and not with its square. A
/// document that cannot be edited stays as it is, and its error is returned.
pub fn rewritten_all(bytes: &[u8], mut new: BTreeMap<usize, Value>) -> (Vec<u8>, Vec<EditError>) {
    let (mut whole, mut errors, mut first) = (Vec::new(), Vec::new(), 0);
    let mut starts = vec![0];
    starts.extend(memchr::memmem::find_iter(bytes, b"\n---").map(|at| at + 1));
    let ends = starts.iter().copied().skip(1).chain([bytes.len()]);
    for (start, end) in starts.iter().copied().zip(ends) {
        let mut part = bytes.get(start..end).unwrap_or_default().to_vec();
        let count = match read_documents(&part) {
            Ok(documents) => documents.len(),
            // The whole file's error has the right line.
            Err(error) => {
                return (bytes.to_vec(), vec![read_documents(bytes).err().unwrap_or(error).into()]);
            }
        };
        while let Some(entry) = new.first_entry()
            && (*entry.key() < first + count || end == bytes.len())
        {
            let (index, document) = entry.remove_entry();
            match rewritten(&part, index - first, &document) {
                Ok(edited) => part = edited,
                Err(error) => errors.push(error),
            }
        }
        first += count;
        whole.append(&mut part);
    }
    (whole, errors)
}

/// Where the document stands, between its separators.
fn range_of(text: &str, index: usize) -> Option<Range<usize>> {
    let (mut ranges, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if line.starts_with("---") {
            ranges.push(start..end);
            start = end + line.len();
        }
        end += line.len();
    }
    ranges.push(start..end);
    let has_value = |part: &str| read_documents(part.as_bytes()).is_ok_and(|it| !it.is_empty());
    ranges.into_iter().filter(|range| text.get(range.clone()).is_some_and(has_value)).nth(index)
}

fn edited(text: &str, old: &Value, new: &Value) -> Option<String> {
    let file = YamlFile::from_str(text).ok()?;
    let root = file.documents().find_map(|it| it.as_mapping())?;
    let editor = Editor { is_json: serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() };
    editor.mapping(&root, old.as_object()?, new.as_object()?)?;
    Some(file.to_string())
}

struct Editor {
    is_json: bool,
}

impl Editor {
    fn mapping(
        &self,
        node: &Mapping,
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Option<()> {
        let is_flow = node.is_flow_style();
        for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
            let child = node.get(key.as_str());
            if !self.descend(child.as_ref(), old.get(key), value)? {
                let key = self.node(&key.as_str().into(), true, None)?;
                node.set(key, self.node(value, is_flow, child.as_ref())?);
            }
        }
        for key in old.keys().filter(|key| !new.contains_key(*key)) {
            node.remove(key.as_str())?;
        }
        Some(())
    }

    fn sequence(&self, node: &Sequence, old: &[Value], new: &[Value]) -> Option<()> {
        let is_flow = node.is_flow_style();
        let [before, after] = [old, new].map(|it| Vec::from_iter(it.iter().map(Value::to_string)));
        let steps = capture_diff_slices(Algorithm::Myers, &before, &after);
        // From the end, so that the positions before each step still hold.
        for step in steps.iter().rev().filter(|it| it.tag() != DiffTag::Equal) {
            let (places, values) = (step.old_range(), new.get(step.new_range())?);
            for (position, value) in (places.start..).zip(values) {
                let child = if places.contains(&position) { node.get(position) } else { None };
                if child.is_none() {
                    node.insert(position, self.node(value, is_flow, None)?);
                } else if !self.descend(child.as_ref(), old.get(position), value)? {
                    node.set(position, self.node(value, is_flow, child.as_ref())?);
                }
            }
            for position in places.skip(values.len()).rev() {
                node.remove(position)?;
            }
        }
        Some(())
    }

    /// Edits inside `node`, and returns whether it could. An empty one is written anew, as a block.
    fn descend(&self, node: Option<&YamlNode>, old: Option<&Value>, new: &Value) -> Option<bool> {
        match (node, old, new) {
            (Some(YamlNode::Mapping(node)), Some(Value::Object(old)), Value::Object(new))
                if !old.is_empty() && !new.is_empty() =>
            {
                self.mapping(node, old, new).map(|()| true)
            }
            (Some(YamlNode::Sequence(node)), Some(Value::Array(old)), Value::Array(new))
                if !old.is_empty() && !new.is_empty() =>
            {
                self.sequence(node, old, new).map(|()| true)
            }
            _ => Some(false),
        }
    }

    /// `value` in the style of its place. A string keeps the quotes of the one that it replaces.
    fn node(&self, value: &Value, is_flow: bool, replaced: Option<&YamlNode>) -> Option<YamlNode> {
        let quote = replaced.and_then(|it| it.as_scalar()?.value().chars().next());
        let block = if is_flow { None } else { value.as_str().and_then(literal) };
        let text = match (value.as_str(), quote, block) {
            _ if self.is_json => format!("- {value}"),
            (Some(text), Some('"'), _) => format!("- {}", quoted(text)),
            (Some(text), Some('\''), _) if !text.contains(char::is_control) => {
                format!("- '{}'", text.replace('\'', "''"))
            }
            (.., Some(block)) => format!("- {block}"),
            _ if is_flow => format!("- {}", flow(value)),
            _ => document(&Value::Array(vec![value.clone()])),
        };
        // The value is written as the only item of a list, and parsed to get its node.
        YamlFile::from_str(&text).ok()?.document()?.as_sequence()?.first()
    }
}

/// `edited` with the line ends of `original`. A new line ends as the line before it does. `keeps_gaps` puts
/// back the blank lines and comments that went with a replaced value, which is wrong only if they were part
/// of a string.
fn with_lines_of(original: &str, edited: &str, keeps_gaps: bool) -> String {
    let whole = Vec::from_iter(original.split_inclusive('\n'));
    let [before, after] = [original, edited].map(|it| Vec::from_iter(it.lines()));
    let ending = |line: &str| ["\r\n", "\n"].into_iter().find(|ending| line.ends_with(ending));
    let mut end = whole.first().and_then(|it| ending(it)).unwrap_or("\n");
    let mut text = String::new();
    for step in capture_diff_slices(Algorithm::Myers, &before, &after) {
        let replaced = whole.get(step.old_range()).unwrap_or_default();
        let mut olds = replaced.iter();
        for line in after.get(step.new_range()).unwrap_or_default() {
            end = olds.next().and_then(|it| ending(it)).unwrap_or(end);
            text.extend([line, end]);
        }
        let is_gap = |line: &&&str| line.trim().is_empty() || line.trim_start().starts_with('#');
        if keeps_gaps && step.tag() != DiffTag::Equal {
            text.extend(replaced.iter().filter(is_gap).copied());
        }
    }
    if !original.is_empty() && !original.ends_with('\n') {
        text.truncate(text.len().saturating_sub(end.len()));
    }
    text
}

/// `text` with the encoding and the byte order mark of `original`. `encoding_rs` cannot write UTF-16.
fn encoded_like(original: &[u8], text: &str) -> Vec<u8> {
    let Some((encoding, length)) = Encoding::for_bom(original) else {
        return text.into();
    };
    let mut bytes = original.get(..length).unwrap_or_default().to_vec();
    if encoding == UTF_16LE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    } else if encoding == UTF_16BE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
    } else {
        bytes.extend(text.bytes());
    }
    bytes
}

#[cfg(test)]
mod tests;
