//! Tells what looks like a credential, which nobody wants in Git by accident.

use std::sync::LazyLock;

use regex::RegexSet;
use serde_json::Value;

use crate::object::Segment;

/// Words that suggest a credential in the name of a key, a variable or a flag.
const WORDS: &str = "passw(?:or)?d|passphrase|pass(?:\\b|_)|pwd|(?:\\b|_)pw(?:\\b|_)|secret|token|credential|auth\\b|authorization\
    |(?:api|access|private|signing|encryption|license|master|client)[-_.]?key|[-_.]key\\b|dsn\\b\
    |(?:\\b|_)(?:pat|jwt|salt|pepper|hmac|creds?|cookie|bearer)(?:\\b|_)|connection[-_.]?string|conn[-_.]?str";

static NAME: LazyLock<RegexSet> = LazyLock::new(|| set(&[&format!("(?i){WORDS}")]));
/// Names under which a number too is a credential.
static NUMERIC: LazyLock<RegexSet> =
    LazyLock::new(|| set(&["(?i)(?:passw(?:or)?ds?|passphrase|pwd|secret|token)$"]));
/// Such a name says where a credential is, and does not hold it.
static POINTER: LazyLock<RegexSet> = LazyLock::new(|| set(&["(?i)(name|ref|file|path|dir)$"]));
/// What gives a value away under any name: assignments, logins in URLs, and known formats of tokens.
static TEXT: LazyLock<RegexSet> = LazyLock::new(|| {
    let assignment = format!(r#"(?i)(?:{WORDS})[\w.-]*["']?[ \t]*[=:][ \t]*\S"#);
    let flag = format!(r"(?i)(?:^|\s)--?[\w-]*(?:{WORDS})[ \t]+[^\s-]");
    set(&[
        &assignment,
        &flag,
        r"(?:^|\s)(?:-u|--user)[ =][^\s:]+:\D",
        // A password may hold a slash, though a URL should escape it.
        r"://[^/\s:@]*:\S+@",
        // As the drivers of MySQL and Oracle take it: `user:password@tcp(db)/shop`, `user/password@db`.
        r"(?:^|[\s=:])[\w.-]+[:/][^\s@/][^\s@]*@(?:\w+\(|/|[\w.-]+(?::\d+)?(?:[/?\s]|$))",
        "PRIVATE KEY-----",
        r"(?i)\b(?:Bearer|Basic) [\w+/=.-]{8}|^Bearer \S",
        r"\beyJ[\w-]{5,}\.[\w-]+",
        r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_(?:live|test)_|sk-|hv[sb]\.|npm_|hf_|AKIA|ASIA|AIza|SG\.)[\w-]{8}",
        r"\$(?:2[aby]|apr1|argon2\w*|[156])\$",
        r"(?i)[?&](?:sig|signature|key|code)=[^&\s]|hooks\.slack\.com/|/webhooks?/\w+/",
        r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    ])
});
/// Values under such a name look random, and are public.
static DIGEST: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&["(?i)image$|checksum|digest|hash$|sha(?:256)?$|commit|revision|version|uid$"])
});

/// A name such as `CONVERSION_DB` only resembles one of those, so the value has to fit too.
static DIGEST_TEXT: LazyLock<RegexSet> =
    LazyLock::new(|| set(&[r"^[\w.+/:-]*(?:@sha\d+:[0-9a-f]+)?$"]));

/// A shorter run of letters and digits may well be a name.
const RANDOM_LENGTH: usize = 16;

fn set(patterns: &[&str]) -> RegexSet {
    RegexSet::new(patterns).unwrap_or_default()
}

/// Whether `value`, which stands at `path`, looks like a credential by its name or its text, or holds one.
pub fn is_at(path: &[Segment], value: &Value) -> bool {
    // The `value` of a list item, as in `env`, goes by the item's name.
    let name = match path {
        [.., Segment::Item(keys), Segment::Field(field)] if field == "value" => {
            keys.first().map(|(_, name)| name.as_str())
        }
        _ => path.last().and_then(Segment::name),
    };
    let name = name.unwrap_or_default();
    let parent = path.iter().rev().nth(1).and_then(Segment::name).unwrap_or_default();
    is_in(name, value) || is_member(parent, name, value)
}

/// Whether `value` is a credential by the name of the list or map that it is in, such as `passwords`.
fn is_member(parent: &str, name: &str, value: &Value) -> bool {
    let is_scalar = value.is_string() || value.is_number();
    is_scalar
        && parent.ends_with(['s', 'S'])
        && !POINTER.is_match(name)
        && is_name(parent)
        && is_in(parent, value)
}

fn is_in(name: &str, value: &Value) -> bool {
    match value {
        Value::String(text) if is_switch_or_count(text) => false,
        Value::String(text)
            if !is_name(name) && DIGEST.is_match(name) && DIGEST_TEXT.is_match(text) =>
        {
            false
        }
        Value::String(text) => is_name(name) || TEXT.is_match(text) || looks_random(text),
        // Under a name such as `tokenTtl`, a number is a setting.
        Value::Number(_) => NUMERIC.is_match(name),
        Value::Array(items) => {
            let is_flag =
                |it: &Value| it.as_str().is_some_and(|it| it.starts_with('-') && is_name(it));
            items.iter().any(|item| is_flag(item) || is_in("", item) || is_member(name, "", item))
        }
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            let own =
                if key == "value" { fields.get("name").and_then(Value::as_str) } else { None };
            is_in(own.unwrap_or(key), field) || is_member(name, key, field)
        }),
        _ => false,
    }
}

/// Whether `text` has a long run in which letters and digits, or the two cases, keep alternating.
fn looks_random(text: &str) -> bool {
    let is_random = |run: &str| {
        let pairs = || run.as_bytes().array_windows::<2>();
        let digits = pairs().filter(|[a, b]| a.is_ascii_digit() != b.is_ascii_digit()).count();
        let capitals =
            pairs().filter(|[a, b]| a.is_ascii_lowercase() && b.is_ascii_uppercase()).count();
        run.len() >= RANDOM_LENGTH && (digits >= 4 || (digits + capitals) * 5 >= run.len())
    };
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+').any(is_random)
}

fn is_switch_or_count(text: &str) -> bool {
    text.to_lowercase().parse::<bool>().is_ok() || (text.len() < 4 && text.parse::<u16>().is_ok())
}

fn is_name(name: &str) -> bool {
    NAME.is_match(name) && !POINTER.is_match(name)
}
