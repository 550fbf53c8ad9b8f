//! Tells a change from what differs in every render, such as a chart's random password.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// The first render in `new`, with the values of the first in `old` wherever they differ only by chance. Each
/// side has been rendered twice, in the order old, new, old, new, so that the time of day counts as chance.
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
        // The old side gave this value too, as two renders in the same second do for a timestamp.
        _ if new == old_again => old.clone(),
        // The change has given it a fixed value.
        _ if new == new_again => new.clone(),
        _ => by_line([old, old_again, new, new_again]).unwrap_or_else(|| old.clone()),
    }
}

/// Settles a text line by line, since it can have a random part and a changed one. `all` are two old renders
/// and then two new ones. `None` if any is no text, or is in PEM format.
fn by_line(all: [&Value; 4]) -> Option<Value> {
    let texts: Vec<_> = all.iter().map(|it| it.as_str()).collect::<Option<_>>()?;
    let decode = |text: &&str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
    let decoded: Option<Vec<_>> = texts.iter().map(decode).collect();
    let is_encoded = decoded.is_some();
    let texts = decoded.unwrap_or_else(|| texts.iter().map(|it| (*it).to_owned()).collect());
    // A new key or certificate has some lines of an earlier one, by chance.
    if texts.iter().any(|it| it.starts_with("-----BEGIN")) {
        return None;
    }
    let lines = Vec::from_iter(texts.iter().map(|it| Value::from_iter(it.split_inclusive('\n'))));
    let [old, old_again, new, new_again] = lines.as_slice() else { return None };
    let length = |lines: &Value| lines.as_array().map(Vec::len);
    // Another number of lines is taken for a real change.
    if length(old) != length(new) {
        return Some(all[2].clone());
    }
    let mut text = String::new();
    for at in 0..length(new)? {
        let is_random =
            old[at] != old_again[at] && (new[at] != new_again[at] || new[at] == old_again[at]);
        let [was, was_again, is, is_again] =
            [old, old_again, new, new_again].map(|it| it[at].as_str().unwrap_or_default());
        let is_same = is_random && !differ_beside_chance([was, was_again], [is, is_again]);
        text.push_str(if is_same { was } else { is });
    }
    Some(if is_encoded { BASE64_STANDARD.encode(text) } else { text }.into())
}

/// Whether a line differs in more than its random words, as a URL with a password and a new host does.
fn differ_beside_chance(old: [&str; 2], new: [&str; 2]) -> bool {
    // Shorter words and parts of a UUID recur by chance, and a key's length varies a little.
    const ENOUGH: usize = 4;
    let all = || old.into_iter().chain(new);
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    // A line that is all base64 has no words to compare, so only a clear change of its length counts.
    if all().all(|it| it.trim().chars().all(is_base64)) {
        let is_fixed = |[one, again]: [&str; 2]| one.len() == again.len();
        return is_fixed(old) && is_fixed(new) && old[0].len().abs_diff(new[0].len()) > 2 * ENOUGH;
    }
    let [old, new] = [old, new].map(|side| side.map(words));
    // A word that both renders of one side have, and neither of the other, is no chance.
    let has_own_word = |[one, again]: &[Vec<&str>; 2], other: &[Vec<&str>; 2]| {
        let again = HashSet::<_>::from_iter(again);
        let other = HashSet::<_>::from_iter(other.iter().flatten());
        let is_telling =
            |it: &str| it.len() >= ENOUGH && !it.chars().all(|c| c.is_ascii_hexdigit());
        one.iter().any(|it| is_telling(it) && again.contains(it) && !other.contains(it))
    };
    // Nor is a position at which each side keeps a word of its own. If the numbers of words differ, positions
    // are comparable only up to the first random word, counted from either end.
    let differs_at = |from_end: bool| {
        let [a, b, c, d] = [&old[0], &old[1], &new[0], &new[1]].map(|words| {
            let mut words = words.clone();
            if from_end {
                words.reverse();
            }
            words
        });
        let is_aligned = [&b, &c, &d].iter().all(|it| it.len() == a.len());
        (a.iter().zip(&b).zip(c.iter().zip(&d)))
            .take_while(|((a, b), (c, d))| is_aligned || (a == b && c == d))
            .any(|((a, b), (c, d))| a == b && c == d && a != c)
    };
    has_own_word(&old, &new) || has_own_word(&new, &old) || differs_at(false) || differs_at(true)
}

fn words(line: &str) -> Vec<&str> {
    line.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect()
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
            plain(["u:w@db:80", "u:x@db:80", "u:y@db:80", "u:z@db:80", "u:w@db:80"]),
            plain(["u:w@db:80", "u:x@db:80", "u:y@db:81", "u:z@db:81", "u:y@db:81"]),
            plain(["w,a,w", "x,a,x", "y,b,y", "z,b,z", "y,b,y"]),
            plain(["p=w;", "p=x;", "p=y;sslmode", "p=z;sslmode", "p=y;sslmode"]),
            plain(["w", "x", "yyyyyyyyyyyy", "zzzzzzzzzzzz", "yyyyyyyyyyyy"]),
            encoded(["u:w@eu", "u:x@eu", "u:y@us", "u:z@us", "u:y@us"]),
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
