//! YAML that every reader takes the same way: a string is quoted unless it is plainly a string.

use serde_json::Value;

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

fn string(text: &str) -> String {
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && !text.ends_with(':')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c))
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain {
        text.to_owned()
    } else {
        // A JSON string is a double-quoted YAML string.
        super::escape_invisible(&Value::from(text).to_string())
    }
}
