//! The part of a long value that differs: lines of a file, or items of a list.

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::embedded_secret;
use crate::argo::{Applied, Desired, Fact};
use crate::compare::Change;
use crate::json::text::shortened;
use crate::json::{Document, Json};
use crate::kinds::Quirks;
use crate::object::{Lookup, ObjectRef, Segment, Shape};

/// A shorter value on one line is shown whole.
const LONG_BYTES: usize = 120;
const MAX_LINE_BYTES: usize = 200;
/// How much of a long line is kept before its first difference.
const LEAD_BYTES: usize = 40;
/// Longer values are not searched for the shortest difference, which takes quadratic time.
const MOST_LINES_TO_ALIGN: usize = 4000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChangedLine {
    /// `added` or `removed`.
    pub change: Change,
    /// Counted from 1, in the new value or else in the old one.
    pub line: usize,
    pub text: String,
}

/// Empty if the values at `path` are short, or may not be shown. A Secret's values may not, even inside
/// another object.
pub fn changed_lines(
    object: &ObjectRef,
    old: Option<&Lookup<'_, '_>>,
    new: &Lookup<'_, '_>,
    path: &[Segment],
) -> Vec<ChangedLine> {
    let is_secret = |side: &Lookup<'_, '_>| embedded_secret::is_at(side, path);
    if Quirks::of(object).is_confidential
        || path.is_empty()
        || is_secret(new)
        || old.is_some_and(is_secret)
    {
        return Vec::new();
    }
    between(old.and_then(|it| it.get(path)), new.get(path))
}

/// What Git declares for `live`, or else what Argo CD last applied to it.
pub fn declared_manifest(
    git: &Fact<Desired>,
    live: Json<'_>,
    shape: Shape<'_>,
) -> Option<Document<'static>> {
    // `synced` is the manifest of the last sync, and `target` the one that Git has now.
    match git.clone().known().and_then(|it| it.synced.or(it.target)) {
        Some(text) => Document::parse(text).ok(),
        None => Applied::of(live, shape).ok().map(|it| it.manifest),
    }
}

fn between(old: Option<Json<'_>>, new: Option<Json<'_>>) -> Vec<ChangedLine> {
    let is_long = |value: Json<'_>| {
        value.raw().len() > LONG_BYTES
            || value.as_str().is_some_and(|it| it.trim_end().contains('\n'))
    };
    let (true, Some(old), Some(new)) =
        ([old, new].into_iter().flatten().any(is_long), lines(old), lines(new))
    else {
        return Vec::new();
    };
    let same_start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[same_start..], &new[same_start..]);
    let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
    let mut ranges = vec![(0..old.len(), 0..new.len())];
    if old.len() + new.len() <= MOST_LINES_TO_ALIGN {
        let steps = capture_diff_slices(Algorithm::Myers, old, new);
        let unequal = steps.iter().filter(|it| it.tag() != DiffTag::Equal);
        ranges = unequal.map(|it| (it.old_range(), it.new_range())).collect();
    }
    let mut changed = Vec::new();
    for (removed, added) in ranges {
        let sides = [
            (Change::Removed, old, &removed, &new[added.clone()]),
            (Change::Added, new, &added, &old[removed.clone()]),
        ];
        for (change, lines, range, others) in sides {
            for (offset, at) in range.clone().enumerate() {
                let text =
                    around_difference(&lines[at], others.get(offset).map_or("", String::as_str));
                changed.push(ChangedLine { change, line: same_start + at + 1, text });
            }
        }
    }
    changed
}

/// `None` for what is neither a string nor a list.
fn lines(value: Option<Json<'_>>) -> Option<Vec<String>> {
    let Some(value) = value else { return Some(Vec::new()) };
    if value.is_array() {
        return Some(value.items().map(|it| it.to_value().to_string()).collect());
    }
    // With their ends, since those may be all that differs.
    Some(value.as_str()?.split_inclusive('\n').map(str::to_owned).collect())
}

/// `line`, shortened so that its first difference from `other` stays in view.
fn around_difference(line: &str, other: &str) -> String {
    let same = line.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let line = line.strip_suffix('\n').unwrap_or(line);
    if line.len() <= MAX_LINE_BYTES || same <= LEAD_BYTES {
        return shortened(line, MAX_LINE_BYTES).into_owned();
    }
    let rest = line.get(line.floor_char_boundary(same - LEAD_BYTES)..).unwrap_or_default();
    format!("...{}", shortened(rest, MAX_LINE_BYTES))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn shown(old: &Value, new: &Value) -> Vec<String> {
        let [old, new] = [old, new].map(|it| Document::from_value(it).unwrap());
        let lines = between(Some(old.root()), Some(new.root()));
        lines.iter().map(|it| format!("{}{} {}", it.change.symbol(), it.line, it.text)).collect()
    }

    #[test]
    fn only_the_part_that_differs_is_shown() {
        let file = Vec::from_iter((1..100).map(|it| format!("key{it} = 1\n"))).concat();
        let edited = file.replace("key50 = 1", "key50 = 2");
        assert_eq!(shown(&json!(file), &json!(edited)), ["-50 key50 = 1", "+50 key50 = 2"]);

        let mut flags = Vec::from_iter((0..30).map(|it| format!("--flag-{it}")));
        let before = json!(flags);
        flags.push("--debug".to_owned());
        assert_eq!(shown(&before, &json!(flags)), [r#"+31 "--debug""#]);

        let (long, lead) = ("é".repeat(300), "é".repeat(20));
        let [old, new] = ["a", "b"].map(|end| json!(format!("{long}{end}")));
        assert_eq!(shown(&old, &new), [format!("-1 ...{lead}a"), format!("+1 ...{lead}b")]);
        assert_eq!(shown(&json!("web:1"), &json!("web:2")), [""; 0]);
    }
}
