//! Globs as Argo CD reads them: `*` also crosses slashes, and `{a,b}`, `[a-z]` and `?` work.

use globset::{GlobBuilder, GlobSet};

const MAX_PATTERN_BYTES: usize = 8192;
const MAX_ALTERNATIONS: usize = 64;

/// A compiled pattern. One that does not compile matches nothing, as in Argo CD.
#[derive(Clone, Debug)]
pub enum Glob {
    Anything,
    Nothing,
    // Nearly every pattern is a plain name, and thousands of Applications hold some.
    Exactly(Box<str>),
    Pattern(Box<GlobSet>),
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        if pattern == "*" {
            return Self::Anything;
        }
        if !pattern.contains(['*', '?', '[', '{', '\\']) {
            return Self::Exactly(pattern.into());
        }
        if pattern.len() > MAX_PATTERN_BYTES || pattern.matches('{').count() > MAX_ALTERNATIONS {
            return Self::Nothing;
        }
        // Argo CD reads `**` like `*`, but globset would let `**/` also match nothing at all.
        let mut single_stars = pattern.to_owned();
        while single_stars.contains("**") {
            single_stars = single_stars.replace("**", "*");
        }
        let mut builder = GlobBuilder::new(&single_stars);
        builder.empty_alternates(true).backslash_escape(true);
        // A set of one glob is built, because that returns an error where a single matcher would panic.
        let set = builder.build().and_then(|glob| GlobSet::new([glob]));
        set.map_or(Self::Nothing, |set| Self::Pattern(Box::new(set)))
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Anything => true,
            Self::Nothing => false,
            Self::Exactly(name) => **name == *text,
            Self::Pattern(set) => set.is_match(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_argo_cd_does() {
        for (pattern, text, expected) in [
            ("", "", true),
            ("", "apps", false),
            ("*", "", true),
            ("*.k8s.io", "rbac.authorization.k8s.io", true),
            ("*.yaml", "deep/down/a.yaml", true),
            ("**/a.yaml", "a.yaml", false),
            ("**/a.yaml", "x/y/a.yaml", true),
            ("{Role,ClusterRole}", "Role", true),
            ("{,Cluster}Role", "Role", true),
            ("{*.yml,env/*}", "env/prod/a.json", true),
            ("[!a]?", "ab", false),
            ("deployment", "Deployment", false),
            ("[", "[", false),
        ] {
            let found = Glob::new(pattern).matches(text);
            assert_eq!(found, expected, "{pattern:?} on {text:?}");
        }
    }

    #[test]
    fn a_pattern_too_large_to_compile_matches_nothing() {
        let nested = format!("{}a{}", "{".repeat(400), "}".repeat(400));
        assert!(!Glob::new(&nested).matches("a"));
        assert!(!Glob::new(&"?".repeat(100_000)).matches("a"));
    }
}
