//! The `driftlock.dev/exposed` annotation: the edits that mode `expose` has shown to Argo CD, one a line.
//!
//! To expose an addition, the guard writes it into last-applied or managedFields as if Argo CD had applied
//! it. Argo CD's diff then shows it, and the next sync removes it. See `judge::expose`.
//!
//! ```text
//! + spec.template.spec.containers[name=web].env[name=DEBUG] by "alice@example.com" at 2027-01-05T17:02:11Z
//! ```
//!
//! Objects keep it across upgrades, so this format can only gain words at the end of a line.

use std::fmt;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::annotation;
use crate::json::Json;
use crate::json::text::quoted;
use crate::object::{Path, PathSet, Scanner};

/// The key of the annotation, and of the label that goes with it.
pub const EXPOSED: &str = "driftlock.dev/exposed";

/// Gives `object` the label if it has the annotation, and takes it away otherwise. The API server
/// can select by a label, and so calls the guard for such an object's sync in any namespace.
///
/// The label is not recorded as applied by Argo CD. If it were, and Git had no labels, the next sync
/// would delete all of the object's labels.
pub fn label_if_exposed(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata") else {
        return;
    };
    let has = |map: &str| metadata.get(map).is_some_and(|it| it.get(EXPOSED).is_some());
    let (is_exposed, is_labelled) = (has("annotations"), has("labels"));
    if is_exposed != is_labelled {
        json_patch::merge(metadata, &json!({"labels": {EXPOSED: is_exposed.then_some("true")}}));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExposedKind {
    /// Git lacks the path, but the guard recorded it as applied by Argo CD. A baseline that is read from
    /// that record leaves the path out, so that the edit does not pass for Git's.
    Addition,
    /// Git declares the path, and Argo CD's diff misses the change. Only the annotation tells of it.
    Alteration,
}

/// One exposed edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExposedPath {
    pub path: Path,
    pub kind: ExposedKind,
    pub user: String,
    pub time: Timestamp,
}

impl ExposedPath {
    fn parse(line: &str) -> Option<Self> {
        let mut scanner = Scanner::new(line);
        let kind = if scanner.eat("+ ") {
            ExposedKind::Addition
        } else {
            scanner.eat("~ ").then_some(ExposedKind::Alteration)?
        };
        let path = Path::scan(&mut scanner).ok().filter(|path| !path.is_empty())?;
        scanner.eat(" by ").then_some(())?;
        // No bare character is allowed, so the user has to be a quoted string.
        let user = scanner.word(|_| false, "a user").ok()?;
        scanner.eat(" at ").then_some(())?;
        let time = scanner.run(|c| c != ' ').parse().ok()?;
        Some(Self { path, kind, user, time })
    }
}

/// The exposed paths of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exposure(pub Vec<ExposedPath>);

impl Exposure {
    /// Reads the annotation of `object`. A line that cannot be read is passed over.
    pub fn of(object: Json<'_>) -> Self {
        let text = annotation(object, EXPOSED).unwrap_or_default();
        Self(text.lines().filter_map(ExposedPath::parse).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &ExposedPath> {
        self.0.iter()
    }

    pub fn places(&self) -> PathSet<'_> {
        self.0.iter().map(|line| &line.path).collect()
    }

    /// The paths that Argo CD was told it had declared.
    pub fn additions(&self) -> impl Iterator<Item = &Path> {
        let additions = self.0.iter().filter(|line| line.kind == ExposedKind::Addition);
        additions.map(|line| &line.path)
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, ExposedPath { path, kind, user, time }) in self.0.iter().enumerate() {
            let separator = if position == 0 { "" } else { "\n" };
            let symbol = match kind {
                ExposedKind::Addition => '+',
                ExposedKind::Alteration => '~',
            };
            write!(f, "{separator}{symbol} {path} by {} at {time:.0}", quoted(user))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    fn read(text: &str) -> Exposure {
        let object = json!({"metadata": {"annotations": {EXPOSED: text}}});
        Exposure::of(Document::from_value(&object).unwrap().root())
    }

    #[test]
    fn the_stored_format_reads_and_writes_back() {
        let stored = concat!(
            r#"+ data["a b"] by "alice@example.com" at 2027-01-05T17:02:11Z"#,
            "\n",
            r#"~ spec.ports[port=53,protocol=UDP].name by "a\"\n by \u001b" at 2027-01-06T00:00:00Z"#,
        );
        let exposure = read(stored);
        assert_eq!(
            exposure.additions().map(Path::to_string).collect::<Vec<_>>(),
            [r#"data["a b"]"#]
        );
        assert_eq!(exposure.0[1].user, "a\"\n by \u{1b}");
        assert_eq!(exposure.to_string(), stored);
    }

    #[test]
    fn words_after_the_time_are_passed_over_and_other_lines_claim_nothing() {
        let exposure = read(
            "+ a by \"x\" at 2027-01-05T17:02:11Z later\n+ . by \"x\" at 2027-01-05T17:02:11Z\nb",
        );
        assert_eq!(exposure.0.len(), 1);
    }
}
