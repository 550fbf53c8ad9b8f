//! Compact JSON inside a JSON string, as last-applied is, compared without being decoded.

const QUOTE: &str = r#"\""#;
const BEFORE_STRING: &str = r#"\":"#;

/// Whether two such texts are the same but for the string values of fields that `may_differ` accepts,
/// none of which is empty. Escapes near a difference make the answer no.
pub fn differ_only_in(mut left: &str, mut right: &str, may_differ: impl Fn(&str) -> bool) -> bool {
    while left != right {
        let same = left.get(..left.floor_char_boundary(common_length(left, right)));
        let Some((before, _)) = same.and_then(|same| same.rsplit_once(QUOTE)) else {
            return false;
        };
        let field = before.strip_suffix(BEFORE_STRING).and_then(|it| it.rsplit_once(QUOTE));
        let is_field = |(head, name): (&str, &str)| {
            head.ends_with(['{', ',']) && is_plain(name) && may_differ(name)
        };
        let start = before.len() + QUOTE.len();
        match (after_value(left, start), after_value(right, start)) {
            (Some(a), Some(b)) if field.is_some_and(is_field) => (left, right) = (a, b),
            _ => return false,
        }
    }
    true
}

/// What follows the string whose content begins at `start`.
fn after_value(text: &str, start: usize) -> Option<&str> {
    let (value, rest) = text.get(start..)?.split_once(QUOTE)?;
    is_plain(value).then_some(rest)
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && !text.contains('\\')
}

fn common_length(left: &str, right: &str) -> usize {
    const BLOCK: usize = 32;
    let [blocks, others] = [left, right].map(|it| it.as_bytes().as_chunks::<BLOCK>().0);
    let start = BLOCK * blocks.iter().zip(others).take_while(|(a, b)| a == b).count();
    start
        + left
            .bytes()
            .skip(start)
            .zip(right.bytes().skip(start))
            .take_while(|(a, b)| a == b)
            .count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn only_images_differ(left: &Value, right: &Value) -> bool {
        let [left, right] = [left, right].map(|it| json!(it.to_string()).to_string());
        differ_only_in(&left, &right, |field| field == "image")
    }

    fn without_images(value: &Value) -> Value {
        let field = |(name, value): (&String, &Value)| match value {
            Value::String(text) if name == "image" && !text.is_empty() => {
                (name.clone(), json!("x"))
            }
            _ => (name.clone(), without_images(value)),
        };
        match value {
            Value::Object(fields) => fields.iter().map(field).collect(),
            Value::Array(items) => items.iter().map(without_images).collect(),
            other => other.clone(),
        }
    }

    #[test]
    fn new_images_are_told_from_any_other_change() {
        let pod =
            |image, name| json!([{"image": image, "name": "a"}, {"image": image, "name": name}]);
        assert!(only_images_differ(&pod("web:1", "b"), &pod("web:1.1", "b")));
        assert!(only_images_differ(&pod("wéb", "b"), &pod("wèb", "b")));
        assert!(!only_images_differ(&pod("web:1", "b"), &pod("web:2", "c")));
        assert!(!only_images_differ(&pod("web:1", "b"), &pod("", "b")));
    }

    fn manifest() -> impl Strategy<Value = Value> {
        let text = || {
            prop::sample::select(vec![
                "image",
                "a",
                "",
                ":",
                ",",
                "\\",
                "\"",
                "{\"image\":\"a\"}",
                "{\"image\":\"b\"}",
                ",\"image",
            ])
        };
        (text(), text(), text(), text())
            .prop_map(|(a, b, c, d)| json!({a: b, "z": [{"image": c}, d]}))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]
        #[test]
        fn it_never_overlooks_another_difference(left in manifest(), mut right in manifest(), keep in 0..3) {
            match keep {
                0 => right["z"] = left["z"].clone(),
                1 => {
                    let list = right["z"].take();
                    right = left.clone();
                    right["z"] = list;
                }
                _ => {}
            }
            if only_images_differ(&left, &right) {
                prop_assert_eq!(without_images(&left), without_images(&right));
            }
        }
    }
}
