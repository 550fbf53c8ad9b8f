//! Paths with wildcards, as policies and exceptions write them.
//!
//! `*` matches within one name or value, `[*]` any list item and `**` any number of segments. An
//! omitted list key matches anything, and a pattern covers everything below it.

use std::fmt;
use std::str::FromStr;

use super::scanner::is_bare;
use super::{Path, Scanner, Segment, SyntaxError};
use crate::json::text::{printable, wildcard_matches};

/// A set of paths, such as `spec.template.spec.containers[*].env[name=STAKATER_*]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    /// The segments before the first `**`.
    start: Vec<Segment>,
    /// The segments after each `**`; none is empty.
    runs: Vec<Vec<Segment>>,
}

impl Pattern {
    /// Whether `path` matches, or lies below a path that does.
    ///
    /// Each run is matched as early as possible, which leaves the most room for the next. So there is no
    /// backtracking, and the time is at most the product of the two lengths.
    pub fn covers(&self, path: &[Segment]) -> bool {
        let anchored = after(&self.start, path);
        let found = self.runs.iter().fold(anchored, |rest, run| {
            let rest = rest?;
            (0..rest.len()).find_map(|skipped| after(run, rest.get(skipped..)?))
        });
        found.is_some()
    }
}

/// What follows in `path`, if it starts with segments that match `run`.
fn after<'a>(run: &[Segment], path: &'a [Segment]) -> Option<&'a [Segment]> {
    let (head, rest) = path.split_at_checked(run.len())?;
    let fits = run.iter().zip(head).all(|(pattern, segment)| matches(pattern, segment));
    fits.then_some(rest)
}

fn matches(pattern: &Segment, segment: &Segment) -> bool {
    match (pattern, segment) {
        (Segment::Field(pattern), Segment::Field(name)) => wildcard_matches(pattern, name),
        (Segment::Item(patterns), Segment::Item(keys)) => patterns.iter().all(|pattern| {
            keys.iter().any(|(key, value)| {
                wildcard_matches(&pattern.0, key) && wildcard_matches(&pattern.1, value)
            })
        }),
        (Segment::Item(patterns), Segment::Index(_)) => patterns.is_empty(),
        (Segment::Index(wanted), Segment::Index(index)) => wanted == index,
        _ => false,
    }
}

impl FromStr for Pattern {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut scanner = Scanner::new(text);
        let path = Path::scan_with(&mut scanner, |c| is_bare(c) || c == '*')?;
        if !scanner.rest().is_empty() {
            return Err(scanner.expected(
                r#"`.`, `[` or the end (quote other names, as in annotations["example.com/note"])"#,
            ));
        }
        let mut runs = path.split(|segment| segment.name() == Some("**")).map(<[_]>::to_vec);
        Ok(Self {
            text: text.to_owned(),
            start: runs.next().unwrap_or_default(),
            runs: runs.filter(|run| !run.is_empty()).collect(),
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.text))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn covers(pattern: &str, path: &str) -> bool {
        let pattern: Pattern = pattern.parse().unwrap();
        pattern.covers(&path.parse::<Path>().unwrap())
    }

    #[test]
    fn wildcards_match_what_they_say_and_no_more() {
        for (pattern, path, expected) in [
            (".", "spec.replicas", true),
            ("**", ".", true),
            ("*", ".", false),
            ("spec", "spec.replicas", true),
            ("spec.replicas", "spec", false),
            ("spec.rep", "spec.replicas", false),
            ("*.replicas", "spec.replicas", true),
            ("*.replicas", "spec.scale.replicas", false),
            ("env.*", "env[name=A]", false),
            ("data[*]", "data.key", false),
            ("env[*].value", "env[name=A].value", true),
            ("rules[*].verbs", "rules[3].verbs[0]", true),
            ("rules[0]", "rules[1]", false),
            ("env[name=X_*]", "env[name=X_Y].value", true),
            ("env[name=X_*]", "env[name=DEBUG]", false),
            ("env[name=*]", "env[0]", false),
            ("ports[port=53]", "ports[port=53,protocol=UDP]", true),
            ("ports[protocol=TCP,port=53]", "ports[port=53,protocol=UDP]", false),
            (r#"labels["a.io/*"]"#, r#"labels["a.io/b.c"]"#, true),
            (r#"labels["a.io/*"]"#, r#"labels["b.io/a"]"#, false),
            ("labels.*", r#"labels["a.io/b"]"#, true),
            ("**.env", "env", true),
            ("**.env", "spec.containers[name=a].env[name=B]", true),
            ("spec.**[name=a].image", "spec.x[name=a].y[name=a].image", true),
            ("spec.**.env", "status.env", false),
            ("a.**.a", "a", false),
        ] {
            assert_eq!(covers(pattern, path), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn an_error_points_at_the_offending_character() {
        for (pattern, column) in [
            ("", 1),
            ("spec..x", 6),
            ("spec.", 6),
            (".spec", 2),
            ("env[]", 5),
            ("env[name]", 9),
            ("env[name=A", 11),
            (r#"data["a]"#, 6),
            ("annotations.example.com/note", 24),
        ] {
            let error = pattern.parse::<Pattern>().unwrap_err();
            assert_eq!(error.column(), column, "{error}");
        }
    }

    /// With backtracking, neither of these would ever end.
    #[test]
    fn matching_does_not_blow_up() {
        let deep = vec!["a"; 500].join(".");
        assert!(!covers(&format!("{}b", "**.a.".repeat(100)), &deep));
        assert!(!covers(&format!("{}*b*", "*a".repeat(100)), &"a".repeat(5000)));
    }

    fn segment() -> impl Strategy<Value = Segment> {
        let word = || prop_oneof!["[a-z0-9_-]{0,4}", r#"[*.\[\]=,"\\ 0\n]{0,4}"#, "(?s).{0,4}"];
        prop_oneof![
            word().prop_map(Segment::field),
            any::<usize>().prop_map(Segment::Index),
            btree_map(word(), word(), 1..4).prop_map(|keys| Segment::Item(
                keys.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
            )),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn every_printed_path_parses_back_and_matches_itself(
            segments in vec(segment(), 0..6),
            below in segment(),
        ) {
            let path = Path::from(&segments[..]);
            let printed = path.to_string();
            prop_assert_eq!(&printed.parse::<Path>().unwrap(), &path);
            let pattern: Pattern = printed.parse().unwrap();
            prop_assert_eq!(pattern.to_string(), printed);
            prop_assert!(pattern.covers(&path));
            prop_assert!(pattern.covers(&[segments, vec![below]].concat()));
        }
    }
}
