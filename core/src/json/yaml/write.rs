//! YAML that every reader takes the same way: a string is quoted unless it is plainly a string.

use serde_json::Value;

use crate::json::text::{is_unprintable, quoted};

/// What YAML 1.1 reads as a boolean or as null.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// YAML limits a key that has no `?` before it to 1,024 characters.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// One document in block style, with a final newline.
pub fn document(value: &Value) -> String {
    let mut out = String::new();
    block(&mut out, value, 0);
    out
}

/// Continues the current line with `value`; further lines start at `indent`.
fn block(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                out.push_str(if position == 0 { "" } else { &margin });
                out.push_str("- ");
                block(out, item, indent + 2);
            }
        }
        Value::Object(entries) if !entries.is_empty() => {
            for (position, (key, value)) in entries.iter().enumerate() {
                out.push_str(if position == 0 { "" } else { &margin });
                entry(out, &string(key), value, &margin);
            }
        }
        Value::String(text) => out.extend([&string(text), "\n"]),
        scalar => out.extend([&scalar.to_string(), "\n"]),
    }
}

fn entry(out: &mut String, key: &str, value: &Value, margin: &str) {
    if key.len() > LONGEST_SIMPLE_KEY {
        out.extend(["? ", key, "\n", margin, ":"]);
    } else {
        out.extend([key, ":"]);
    }
    let deeper = match value {
        Value::Array(items) if !items.is_empty() => Some(""),
        Value::Object(entries) if !entries.is_empty() => Some("  "),
        _ => None,
    };
    match deeper {
        Some(step) => out.extend(["\n", margin, step]),
        None => out.push(' '),
    }
    block(out, value, margin.len() + deeper.map_or(0, str::len));
}

/// On one line, in flow style.
pub fn flow(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, _)| format!("{}: {}", string(key), flow(value));
            format!("{{{}}}", Vec::from_iter(entries.iter().map(entry)).join(", "))
        }
        Value::String(text) => string(text),
        scalar => scalar.to_string(),
    }
}

/// Text of several lines as a literal block, if one can hold it without indicators.
pub fn literal(text: &str) -> Option<String> {
    let fits = text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.contains(|c| c != '\n' && c != '\t' && is_unprintable(c));
    let header = if text.ends_with('\n') { "|\n" } else { "|-\n" };
    let lines = text.lines().flat_map(|line| [if line.is_empty() { "" } else { "  " }, line, "\n"]);
    fits.then(|| [header].into_iter().chain(lines).collect())
}

fn string(text: &str) -> String {
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && !text.ends_with(':')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c))
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain { text.to_owned() } else { quoted(text) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::json::yaml::read_documents;

    #[test]
    fn looks_like_kubectls() {
        let value = json!({"a": [{"b": "web:1", "c": []}, [1, "on"]], "d": {"e": "0644"}});
        assert_eq!(
            document(&value),
            "a:\n- b: web:1\n  c: []\n- - 1\n  - \"on\"\nd:\n  e: \"0644\"\n"
        );
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let text = || {
            prop_oneof![
                any::<String>(),
                "[-yn:# 0-9e.<~\\n\\x00\\x1b\\x{85}\\x{2028}]{0,4}",
                "k{1100}"
            ]
        };
        let leaf =
            prop_oneof![text().prop_map(Value::from), any::<Option<i64>>().prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #[test]
        fn reads_back_as_it_was(value in any_value()) {
            let value = json!({"root": value});
            prop_assert_eq!(read_documents(document(&value).as_bytes()), Ok(vec![value]));
        }
    }
}
