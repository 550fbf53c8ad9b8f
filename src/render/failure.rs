//! Turns what Helm and Kustomize say when they fail into one line that is safe to show. They may quote values
//! that are meant for a Secret, so those are taken out.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::json::text::{printable, shortened};

const MAX_BYTES: usize = 600;
/// Shorter values are hardly secret, and would blot out the message's own words.
const MIN_HIDDEN_BYTES: usize = 4;

/// A message is cut at the first of these, since an object, a patch or a generator's literal follows.
const QUOTE_STARTS: [&str; 7] =
    ["{", "map[", "[patch", "[apiVersion", "`", "literal source", "patch from"];

/// Phrases that blame the network, or a setting that Argo CD may have and this machine lacks.
const LOCAL_CAUSES: [&str; 10] = [
    "dial tcp",
    "git fetch",
    "failed to run",
    "hit 27s timeout",
    "unable to run",
    "--enable-",
    "plugins disabled",
    "unable to find plugin",
    "security; file",
    "unknown flag",
];

pub fn may_be_local(message: &str) -> bool {
    LOCAL_CAUSES.iter().any(|it| message.contains(it))
}

/// The error in `stderr` on one line. Paths start at `root`, and each of `values` is hidden.
pub fn message(stderr: &str, root: &Path, values: &BTreeSet<String>) -> String {
    let error = stderr.split_once("Error: ").map_or(stderr, |(_, error)| error);
    let mut text = error.split("Use --debug").next().unwrap_or_default().to_owned();
    // The longest value is hidden first, since it may contain a shorter one.
    let mut values = Vec::from_iter(values.iter().filter(|it| it.len() >= MIN_HIDDEN_BYTES));
    values.sort_by_key(|it| std::cmp::Reverse(it.len()));
    for value in values {
        text = without_word(&text, value);
    }
    // YAML reads an unquoted password that starts with `*` as an alias, and its error quotes the rest.
    if let Some((before, rest)) = text.split_once("unknown anchor '") {
        let after = rest.rsplit_once("' referenced").map_or("", |(_, after)| after);
        text = format!("{before}a value starts with * and names no anchor{after}");
    }
    if let Some(start) = QUOTE_STARTS.iter().filter_map(|it| text.find(it)).min() {
        text.replace_range(start.., "...");
    }
    let text = text.replace(&format!("{}/", root.display()), "");
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let text = without_passwords(text.trim_end_matches(':'));
    // A long message keeps its end, since Kustomize names the cause last.
    let excess = text.len().saturating_sub(MAX_BYTES);
    let end = text.get(text.ceil_char_boundary(excess)..).unwrap_or_default();
    let start = if excess > 0 { shortened(&text, excess.min(100)) } else { "".into() };
    printable(&format!("{start}{end}")).into_owned()
}

/// `text` without the user and password of any URL.
pub fn without_passwords(text: &str) -> String {
    let hide = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest)),
        None => word.to_owned(),
    };
    Vec::from_iter(text.split(' ').map(hide)).join(" ")
}

/// `text` with `***` in place of `word`, except where that is only part of a longer word or of a path.
fn without_word(text: &str, word: &str) -> String {
    let is_joined = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() || c == '/');
    let (mut hidden, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        let (before, after) = (&text[..start], &text[start + word.len()..]);
        if !is_joined(before.chars().next_back()) && !is_joined(after.chars().next()) {
            hidden.extend([&text[done..start], "***"]);
            done = start + word.len();
        }
    }
    hidden + &text[done..]
}

/// Adds each line of each string in `value`, since an error may quote a single line.
pub fn collect_strings(value: &Value, strings: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => strings.extend(text.lines().map(|it| it.trim().to_owned())),
        Value::Array(items) => items.iter().for_each(|it| collect_strings(it, strings)),
        Value::Object(fields) => fields.values().for_each(|it| collect_strings(it, strings)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_the_cause_and_no_value() {
        let values = ["hunter2", "shop"].map(str::to_owned).into();
        for (stderr, expected) in [
            (
                "Error: execution error at (shop/templates/s.yaml:3:4): bad hunter2\n\nUse --debug flag",
                "execution error at (shop/templates/s.yaml:3:4): bad ***",
            ),
            (
                "Error: yaml: unknown anchor 'hunter3' referenced in File: a.yaml",
                "yaml: a value starts with * and names no anchor in File: a.yaml",
            ),
            ("Error: bad object {password: hunter3}", "bad object ..."),
            ("Error: loading KV pairs: literal sources [hunter3]", "loading KV pairs: ..."),
            (
                "# Warning\nError: open /copy/app/a.yaml:\n  no such file",
                "open app/a.yaml: no such file",
            ),
            (
                "Error: cannot get https://me:hunter3@example.com/a",
                "cannot get https://example.com/a",
            ),
        ] {
            assert_eq!(message(stderr, Path::new("/copy"), &values), expected);
        }
    }
}
