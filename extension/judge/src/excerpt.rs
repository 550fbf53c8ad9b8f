//! A finding in its YAML surroundings, as a diff of the live object against Git.
//!
//! Every value comes through [`shown`], which withholds a Secret's.
//!
//! A path's segment is a field, an `Item` of a list by its keys, or an `Index` in a list without keys.

use driftlock_core::app_scan::{Found, shown};
use driftlock_core::argo::TRACKING_ID;
use driftlock_core::compare::Change;
use driftlock_core::json::text::{counted, printable, shortened};
use driftlock_core::json::{Json, yaml};
use driftlock_core::kinds::{MASK, Quirks};
use driftlock_core::object::{Items, Lookup, ObjectRef, Segment};
use serde::Serialize;
use serde_json::{Value, json};

/// How many unchanged fields or items are shown on either side of the finding.
const NEIGHBOURS: usize = 2;
const MOST_NEIGHBOUR_LINES: usize = 2;
const MOST_VALUE_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 240;

#[derive(Serialize)]
pub struct Line {
    side: Side,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    Both,
    Git,
    Live,
}

pub struct Sides<'a, 's> {
    pub object: &'a ObjectRef,
    pub live: Lookup<'a, 's>,
    /// `None` if the object awaits pruning.
    pub git: Option<Lookup<'a, 's>>,
}

#[derive(Default)]
struct Excerpt {
    lines: Vec<Line>,
    indent: usize,
}

impl Excerpt {
    fn push(&mut self, side: Side, text: &str) {
        let text = " ".repeat(self.indent) + &shortened(&printable(text), MAX_LINE_BYTES);
        self.lines.push(Line { side, text });
    }

    fn extend(&mut self, lines: &[(Side, String)]) {
        for (side, text) in lines.iter().take(MOST_VALUE_LINES) {
            self.push(*side, text);
        }
        if let Some((side, _)) = lines.get(MOST_VALUE_LINES) {
            let rest = counted(lines.len() - MOST_VALUE_LINES, "more line");
            self.push(*side, &format!("  # and {rest}"));
        }
    }
}

impl Sides<'_, '_> {
    pub fn excerpt(&self, found: &Found) -> Vec<Line> {
        let path = found.drift.finding.path.segments();
        let Some((last, parent)) = path.split_last() else { return Vec::new() };
        let mut excerpt = Excerpt::default();
        for (depth, (segment, next)) in parent.iter().zip(&path[1..]).enumerate() {
            let at = &path[..=depth];
            let side = match (self.in_git(at), self.live.get(at)) {
                (None, Some(_)) => Side::Live,
                (Some(_), None) => Side::Git,
                _ => Side::Both,
            };
            for text in opening(segment) {
                excerpt.push(side, &text);
            }
            // As in kubectl's output, a list's dashes stand under its name.
            if segment.name().is_none() || next.name().is_some() {
                excerpt.indent += 2;
            }
        }
        let [before, after] = self.neighbours(parent, last);
        for text in before {
            excerpt.push(Side::Both, &text);
        }
        self.difference(found, last, &mut excerpt);
        for text in after {
            excerpt.push(Side::Both, &text);
        }
        excerpt.lines
    }

    fn in_git(&self, path: &[Segment]) -> Option<Json<'_>> {
        self.git.as_ref()?.get(path)
    }

    /// Adds the finding itself: its changed lines if the value is long, or else Git's value and the live one.
    fn difference(&self, found: &Found, last: &Segment, excerpt: &mut Excerpt) {
        let (path, change) = (found.drift.finding.path.segments(), found.drift.finding.change);
        // An item that is added in the middle of a list has the position of another in Git.
        let is_new_item = change == Change::Added && matches!(last, Segment::Index(_));
        let git = self.git.as_ref().filter(|it| !is_new_item && it.get(path).is_some());
        let is_text = self.live.get(path).or(self.in_git(path)).is_some_and(|it| !it.is_array());
        let is_whole_list = !is_text && git.is_none() && found.live.is_some();
        if found.lines.is_empty() || is_whole_list || is_new_item {
            for (side, values) in [(Side::Git, git), (Side::Live, Some(&self.live))] {
                let lines = values.map(|it| self.value(it, path, last)).unwrap_or_default();
                excerpt.extend(&Vec::from_iter(lines.into_iter().map(|it| (side, it))));
            }
            return;
        }
        let side = if git.is_some() { Side::Both } else { Side::Live };
        excerpt.push(side, &with_text(last, if is_text { "|" } else { "" }));
        let mut lines = Vec::new();
        let mut previous = 0;
        for it in &found.lines {
            if it.line > previous + 1 {
                lines.push((Side::Both, format!("  # from line {}", it.line)));
            }
            previous = it.line;
            let side = if it.change == Change::Removed { Side::Git } else { Side::Live };
            lines.push((side, format!("{}{}", if is_text { "  " } else { "- " }, it.text)));
        }
        excerpt.extend(&lines);
    }

    fn value(&self, values: &Lookup<'_, '_>, path: &[Segment], last: &Segment) -> Vec<String> {
        if values.get(path).is_none() {
            return Vec::new();
        }
        match shown(self.object, values, path) {
            Some(value) => with_value(last, &value),
            None if Quirks::of(self.object).is_confidential => vec![with_text(last, MASK)],
            None => vec![with_text(last, "… # not shown")],
        }
    }

    /// The nearest members of `parent` before and after `own` that Git has too.
    fn neighbours(&self, parent: &[Segment], own: &Segment) -> [Vec<String>; 2] {
        let Some(container) = self.live.get(parent) else { return Default::default() };
        let (mut before, mut after) = (Vec::new(), Vec::new());
        if container.is_array() {
            let items = Items::of(Some(container), self.live.shape.at(parent));
            before.extend(items.iter().map(|it| it.segment.clone()));
            after.extend(before.split_off(items.position(own, 0).unwrap_or(before.len())));
        } else {
            let names = container.entries().map(|(name, _)| Segment::field(name));
            (before, after) = names.partition(|it| it < own);
        }
        let lines = |segment: &Segment| {
            let is_key = matches!(parent.last(), Some(Segment::Item(keys))
                if keys.iter().any(|(key, _)| segment.name() == Some(key)));
            // An item's keys are in its opening lines already. The tracking annotation is not from Git:
            // Argo CD adds it to Git's manifest.
            if segment == own || is_key || segment.name() == Some(TRACKING_ID) {
                return None;
            }
            self.neighbour(&[parent, std::slice::from_ref(segment)].concat(), segment)
        };
        let mut before = Vec::from_iter(before.iter().rev().filter_map(lines).take(NEIGHBOURS));
        before.reverse();
        [before.concat(), after.iter().filter_map(lines).take(NEIGHBOURS).flatten().collect()]
    }

    /// The lines of a neighbour. They are shown as common to both sides, so a value that differs or is long
    /// is cut to `…` or left out.
    fn neighbour(&self, path: &[Segment], last: &Segment) -> Option<Vec<String>> {
        let (git, declared) = (self.git.as_ref()?, self.in_git(path)?);
        let lines = self.value(git, path, last);
        if lines.len() <= MOST_NEIGHBOUR_LINES && lines == self.value(&self.live, path, last) {
            let is_short = lines.iter().all(|it| it.len() <= MAX_LINE_BYTES / 3);
            return Some(if is_short { lines } else { vec![with_text(last, "…")] });
        }
        match last {
            Segment::Item(_) => Some([opening(last), vec!["  …".to_owned()]].concat()),
            Segment::Field(_) if declared.is_object() || declared.is_array() => {
                Some(vec![with_text(last, "…")])
            }
            _ => None,
        }
    }
}

/// The lines that lead into a map, a list or an item.
fn opening(segment: &Segment) -> Vec<String> {
    match segment {
        Segment::Field(_) => vec![with_text(segment, "")],
        Segment::Index(index) => vec![format!("- # item {}", index + 1)],
        Segment::Item(keys) => {
            let number = |text: &str| text.parse::<i64>().map_or_else(|_| json!(text), Value::from);
            let keys = keys.iter().map(|(key, value)| (key.as_str(), number(value)));
            with_value(segment, &keys.collect())
        }
    }
}

fn with_value(segment: &Segment, value: &Value) -> Vec<String> {
    let member = match segment.name() {
        Some(name) => json!({name: value}),
        None => json!([value]),
    };
    yaml::document(&member).lines().map(str::to_owned).collect()
}

/// The line of `segment`, with `text` in the place of its value.
fn with_text(segment: &Segment, text: &str) -> String {
    let line = with_value(segment, &Value::Null).concat();
    format!("{}{text}", line.trim_end_matches("null")).trim_end().to_owned()
}

#[cfg(test)]
mod tests;
