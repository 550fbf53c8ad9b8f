//! Tells a change from what differs in every render, such as a chart's random password.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// The first of `new`, with the first of `old` wherever that differs only by chance. Each side has
/// been rendered twice, in the order old, new, old, new, so that the time of day counts as chance.
pub fn without_random_changes(old: [&Value; 2], new: [&Value; 2]) -> Value {
    let ([old, old_again], [new, new_again]) = (old, new);
    if old == old_again {
        return new.clone();
    }
    match (old, new) {
        (Value::Object(_), Value::Object(fields)) => {
            let settled = |name: &String, field| {
                without_random_changes([&old[name], &old_again[name]], [field, &new_again[name]])
            };
            fields.iter().map(|(name, field)| (name.clone(), settled(name, field))).collect()
        }
        (Value::Array(old_items), Value::Array(items)) => {
            let settled = |(at, item): (usize, &Value)| {
                let name = item.get("name");
                let namesake =
                    name.and_then(|_| old_items.iter().position(|it| it.get("name") == name));
                let was = namesake.unwrap_or(at);
                without_random_changes([&old[was], &old_again[was]], [item, &new_again[at]])
            };
            items.iter().enumerate().map(settled).collect()
        }
        _ if new == old_again => old.clone(),
        // The change has given it a fixed value.
        _ if new == new_again => new.clone(),
        _ => by_line([old, old_again, new, new_again]).unwrap_or_else(|| old.clone()),
    }
}

/// A file can have a random line and a changed one. `None` unless all four are such files.
fn by_line(all: [&Value; 4]) -> Option<Value> {
    let texts: Vec<_> = all.iter().map(|it| it.as_str()).collect::<Option<_>>()?;
    let decode = |text: &&str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
    let decoded: Option<Vec<_>> = texts.iter().map(decode).collect();
    let is_encoded = decoded.is_some();
    let texts = decoded.unwrap_or_else(|| texts.iter().map(|it| (*it).to_owned()).collect());
    // A new key or certificate has some lines of an earlier one, by chance.
    if texts.iter().any(|it| !it.contains('\n') || it.starts_with("-----BEGIN")) {
        return None;
    }
    let lines = Vec::from_iter(texts.iter().map(|it| Value::from_iter(it.split_inclusive('\n'))));
    let [old, old_again, new, new_again] = lines.as_slice() else { return None };
    let length = |lines: &Value| lines.as_array().map(Vec::len);
    if length(old) != length(new) {
        return Some(all[2].clone());
    }
    let mut text = String::new();
    for at in 0..length(new)? {
        let is_random =
            old[at] != old_again[at] && (new[at] != new_again[at] || new[at] == old_again[at]);
        text.push_str(if is_random { old[at].as_str()? } else { new[at].as_str()? });
    }
    Some(if is_encoded { BASE64_STANDARD.encode(text) } else { text }.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_by_chance_is_taken_back() {
        let variables = |names: &[&str], password: &str| {
            let value = |name: &str| if name == "P" { password } else { "1" };
            Value::from_iter(names.iter().map(|name| json!({"name": name, "value": value(name)})))
        };
        let encoded = |texts: [&str; 5]| texts.map(|it| json!(BASE64_STANDARD.encode(it)));
        let plain = |texts: [&str; 5]| texts.map(Value::from);
        let file = ["a: 1\np: w\n", "a: 1\np: x\n", "a: 2\np: y\n", "a: 2\np: z\n", "a: 2\np: w\n"];
        for [old, old_again, new, new_again, expected] in [
            plain(["w", "x", "y", "z", "w"]),
            plain(["w", "x", "fixed", "fixed", "fixed"]),
            plain(["fixed", "fixed", "y", "z", "y"]),
            plain(["12:00", "12:01", "12:01", "12:01", "12:00"]),
            plain(file),
            encoded(file),
            [
                variables(&["P"], "w"),
                variables(&["P"], "x"),
                variables(&["A", "P"], "y"),
                variables(&["A", "P"], "z"),
                variables(&["A", "P"], "w"),
            ],
        ] {
            assert_eq!(without_random_changes([&old, &old_again], [&new, &new_again]), expected);
        }
    }
}
