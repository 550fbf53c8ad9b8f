//! The `--path` flags of `fix` and `adopt`.

use crate::object::{Path, Pattern};

#[derive(Clone, Copy)]
pub struct PathFilter<'a>(pub &'a [Pattern]);

impl PathFilter<'_> {
    /// With no pattern, it takes every path.
    pub fn takes(self, path: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.covers(path))
    }

    /// A warning for each pattern that matches none of `paths`. It may well be misspelt, so the
    /// command must not end as if it had done its job.
    pub fn unmatched(self, paths: &[&Path]) -> Vec<String> {
        let is_unmatched = |pattern: &&Pattern| !paths.iter().any(|path| pattern.covers(path));
        self.0.iter().filter(is_unmatched).map(|it| format!("no edit is at --path {it}")).collect()
    }
}
