//! Tells what looks like a credential, which nobody wants in Git by accident.

use std::sync::LazyLock;

use regex::RegexSet;
use serde_json::Value;

use crate::object::Segment;

const WORDS: &str = "passw(?:or)?d|passphrase|pass(?:\\b|_)|pwd|(?:\\b|_)pw(?:\\b|_)|secret|token|credential|auth\\b|authorization\
    |(?:api|access|private|signing|encryption|license|master|client)[-_.]?key|[-_.]key\\b|dsn\\b";

static NAME: LazyLock<RegexSet> = LazyLock::new(|| set(&[&format!("(?i){WORDS}")]));
/// Such a name says where a credential is, and does not hold it.
static POINTER: LazyLock<RegexSet> = LazyLock::new(|| set(&["(?i)(name|ref|file|path|dir)$"]));
static TEXT: LazyLock<RegexSet> = LazyLock::new(|| {
    let assignment = format!(r#"(?i)(?:{WORDS})[\w.-]*["']?[ \t]*[=:][ \t]*\S"#);
    set(&[&assignment, r"://[^/\s:]*:[^/\s]+@", "PRIVATE KEY-----", r"^Bearer \S"])
});

fn set(patterns: &[&str]) -> RegexSet {
    RegexSet::new(patterns).unwrap_or_default()
}

/// Whether `value`, which stands at `path`, has such a name or holds something that has.
pub fn is_at(path: &[Segment], value: &Value) -> bool {
    let name = match path {
        [.., Segment::Item(keys), Segment::Field(field)] if field == "value" => {
            keys.first().map(|(_, name)| name.as_str())
        }
        _ => path.last().and_then(Segment::name),
    };
    is_in(name.unwrap_or_default(), value)
}

fn is_in(name: &str, value: &Value) -> bool {
    match value {
        Value::String(text) if is_switch_or_count(text) => false,
        Value::String(text) => is_name(name) || TEXT.is_match(text),
        Value::Array(items) => {
            let is_flag =
                |it: &Value| it.as_str().is_some_and(|it| it.starts_with('-') && is_name(it));
            items.iter().any(|item| is_flag(item) || is_in("", item))
        }
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            let own =
                if key == "value" { fields.get("name").and_then(Value::as_str) } else { None };
            is_in(own.unwrap_or(key), field)
        }),
        _ => false,
    }
}

fn is_switch_or_count(text: &str) -> bool {
    text.to_lowercase().parse::<bool>().is_ok() || (text.len() < 4 && text.parse::<u16>().is_ok())
}

fn is_name(name: &str) -> bool {
    NAME.is_match(name) && !POINTER.is_match(name)
}
