//! Which fields the validation rules of a CRD look at. The API server may refuse the removal of such a field.

use std::sync::LazyLock;

use regex::Regex;

use crate::json::Json;
use crate::object::Segment;

/// Constraints that may concern anything inside the value.
const STRUCTURAL: &[&str] = &["allOf", "anyOf", "minItems", "minProperties", "not", "oneOf"];

/// The fields that the rules of one schema node read, each as a chain of names from that node. An empty chain
/// stands for everything inside it.
#[derive(Debug, Default)]
pub struct Reads(Box<[Box<[Box<str>]>]>);

impl Reads {
    pub fn of(node: Json<'_>) -> Self {
        // An int-or-string has an `anyOf` that only gives its two types.
        let is_scalar = node.get("x-kubernetes-int-or-string").is_some();
        let is_structural = !is_scalar && STRUCTURAL.iter().any(|it| node.get(it).is_some());
        let mut chains = Vec::from_iter(is_structural.then(Box::default));
        for rule in node.items_of("x-kubernetes-validations") {
            chains.extend(chains_in(&rule.str_at(&["rule"]).unwrap_or_default()));
        }
        chains.sort();
        chains.dedup();
        Self(chains.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a rule reads what is at, around or inside `path`.
    pub fn overlap(&self, path: &[Segment]) -> bool {
        let follows = |(name, segment): (&str, &Segment)| segment.name() == Some(name);
        (self.0.iter()).any(|chain| chain.iter().map(AsRef::as_ref).zip(path).all(follows))
    }
}

/// The fields that a CEL rule reads: `self.a.b.size()` reads `a.b`. A chain ends before a name that CEL
/// escapes with `__`, and so covers more than the rule reads.
fn chains_in(rule: &str) -> Vec<Box<[Box<str>]>> {
    static CHAIN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(?:self|oldSelf)\b[.?\w]*\(?").ok());
    let matches = CHAIN.iter().flat_map(|chain| chain.find_iter(rule));
    let chain = |found: regex::Match<'_>| {
        let names = found.as_str().split('.').skip(1);
        names
            .map(|name| name.trim_start_matches('?'))
            .take_while(|name| !name.is_empty() && !name.ends_with('(') && !name.contains("__"))
            .map(Box::from)
            .collect()
    };
    matches.map(chain).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;
    use crate::object::Path;

    #[test]
    fn a_rule_concerns_only_what_it_reads() {
        for (rule, path, expected) in [
            ("!has(oldSelf.sealed) || has(self.sealed)", "sealed", true),
            ("!has(oldSelf.sealed) || has(self.sealed)", "size", false),
            ("self.a.b == oldSelf.a.b", "a", true),
            ("self.a.b == oldSelf.a.b", "a.b.c", true),
            ("self.a.b == oldSelf.a.b", "a.c", false),
            ("self.?a.orValue(0) > 0", "a", true),
            ("self.items.all(i, i.x)", "items[0].y", true),
            ("self.a__dash__b == 1", "a-b", true),
            ("self == oldSelf", "anything", true),
        ] {
            let node = json!({"x-kubernetes-validations": [{"rule": rule}]});
            let reads = Reads::of(Document::from_value(&node).unwrap().root());
            let path: Path = path.parse().unwrap();
            assert_eq!(reads.overlap(&path), expected, "{rule}: {path}");
        }
    }
}
