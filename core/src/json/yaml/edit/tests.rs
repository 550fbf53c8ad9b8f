use serde_json::json;

use super::*;

/// The last document of `text`, with the merge patch `patch`.
fn patched(text: &[u8], patch: &Value) -> Result<Vec<u8>, EditError> {
    let mut documents = read_documents(text).unwrap();
    let mut new = documents.pop().unwrap_or_default();
    json_patch::merge(&mut new, patch);
    rewritten(text, documents.len(), &new)
}

fn cases() -> Vec<(&'static str, Value, &'static str)> {
    let (a, b) = (json!({"name": "A"}), json!({"name": "B", "value": "1"}));
    vec![
        ("f: |\n  x\n\n# next\nz: 1\n", json!({"f": "w\n"}), "f: |\n  w\n\n# next\nz: 1\n"),
        ("f: |\n  x\n\n  # y\n  w\nz: 1\n", json!({"f": "x\nw\n"}), "f: |\n  x\n  w\nz: 1\n"),
        ("a:  1 # one\n\n# end\n", json!({"b": "on"}), "a:  1 # one\n\n# end\nb: \"on\"\n"),
        ("a: 'x' # one\nb: \"x\"\n", json!({"a": "y", "b": "y"}), "a: 'y' # one\nb: \"y\"\n"),
        (
            "c:\n  env:\n  - name: A\n  z: 1\n",
            json!({"c": {"env": [a, b]}}),
            "c:\n  env:\n  - name: A\n  - name: B\n    value: \"1\"\n  z: 1\n",
        ),
        (
            "c:\n    env:\n        - name: A\n",
            json!({"c": {"env": [b, a]}}),
            "c:\n    env:\n        - name: B\n          value: \"1\"\n        - name: A\n",
        ),
        (
            "c:\n  env: []\n  # - name: X\n  z: 1\n",
            json!({"c": {"env": [b]}}),
            "c:\n  env:\n    - name: B\n      value: \"1\"\n  # - name: X\n  z: 1\n",
        ),
        ("a: {} # none\nz: 1\n", json!({"a": {"k": "v"}}), "a: # none\n  k: v\nz: 1\n"),
        ("a:\n  # none\nz: 1\n", json!({"a": {"k": "v"}}), "a:\n  k: v\n  # none\nz: 1\n"),
        (
            "l:\n- a: 1\n  # more\n- a: 2\n",
            json!({"l": [{"a": 1, "env": [b]}, {"a": 2}]}),
            "l:\n- a: 1\n  env:\n    - name: B\n      value: \"1\"\n  # more\n- a: 2\n",
        ),
        (
            "a: {x: 1}\nl: [{name: A}]\n",
            json!({"a": {"y2": [1]}, "l": [a, b]}),
            "a: {x: 1, y2: [1]}\nl: [{name: A}, {name: B, value: \"1\"}]\n",
        ),
        (
            "a: 1\nb: 2\n# c\nc: [1, 2]\nl:\n- 1\n- 2\n",
            json!({"b": null, "c": [2], "l": [2]}),
            "a: 1\n# c\nc: [2]\nl:\n- 2\n",
        ),
        (
            "d:\n  f: |\n    x\n    y\n  z: 1\n",
            json!({"d": {"f": "x\nw\ny\n"}}),
            "d:\n  f: |\n    x\n    w\n    y\n  z: 1\n",
        ),
        (
            "d:\n  f: |\n    x\nz: 1\n",
            json!({"d": {"g": "a\n  b"}}),
            "d:\n  f: |\n    x\n  g: |-\n    a\n      b\nz: 1\n",
        ),
        (
            "a:\n  b: 1\n",
            json!({"a": {"c": {"d": {"e": 1}, "f": 2}}}),
            "a:\n  b: 1\n  c:\n    d:\n      e: 1\n    f: 2\n",
        ),
        ("a:\n    b: 1\n", json!({"a": {"c": 2}}), "a:\n    b: 1\n    c: 2\n"),
        (
            "---\n# none\n--- # one\na:   1\n---\na: 2\n",
            json!({"b": 3}),
            "---\n# none\n--- # one\na:   1\n---\na: 2\nb: 3\n",
        ),
        ("# nothing yet\n", json!({"a": 1}), "# nothing yet\na: 1\n"),
        (
            "a: 1\r\nb:\r\n  c: 1\r\n",
            json!({"b": {"d": [1]}}),
            "a: 1\r\nb:\r\n  c: 1\r\n  d:\r\n    - 1\r\n",
        ),
        ("a: 1\rb:\r  c: 1\r", json!({"b": {"d": 1}}), "a: 1\rb:\r  c: 1\r  d: 1\r"),
        ("a: 1\nb: 1\r\nc: 1", json!({"a": 2, "d": 1}), "a: 2\nb: 1\r\nc: 1\r\nd: 1"),
        ("\u{feff}a: é\n", json!({"b": "ü"}), "\u{feff}a: é\nb: \"ü\"\n"),
        ("{\"a\":{\"b\":1}}", json!({"a": {"c": "x"}}), "{\"a\":{\"b\":1, \"c\": \"x\"}}"),
        (
            "{\n  \"a\": {\n    \"b\": 1\n  }\n}\n",
            json!({"a": {"c": "x"}}),
            "{\n  \"a\": {\n    \"b\": 1, \"c\": \"x\"\n  }\n}\n",
        ),
        (
            "a: &x\n  k: 1\nb:\n  <<: *x\n",
            json!({"b": {"l": 2}}),
            "a: &x\n  k: 1\nb:\n  <<: *x\n  l: 2\n",
        ),
    ]
}

#[test]
fn only_what_changes_is_written() {
    let mut wrong = Vec::new();
    for (text, patch, expected) in cases() {
        let found = patched(text.as_bytes(), &patch).map(|it| String::from_utf8(it).unwrap());
        if found.as_deref() != Ok(expected) {
            wrong.push(format!("{found:?}\n   {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn utf_16_stays_utf_16() {
    let encode = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let found = patched(&encode("\u{feff}a: é\r\n"), &json!({"b": 1}));
    assert_eq!(found, Ok(encode("\u{feff}a: é\r\nb: 1\r\n")));
}

#[test]
fn a_value_that_an_anchor_shares_is_refused() {
    let found = patched(b"a: &x\n  k: 1\nb: *x\n", &json!({"a": {"k": 2}}));
    assert_eq!(found, Err(EditError::NotInPlace));
}

#[test]
fn a_key_without_a_value_gets_one() {
    for (old, new) in [
        ("a:\nb: 1\n", "a: x\nb: 1\n"),
        ("a:  # why\n\n# next\nb: 1\n", "a: x  # why\n\n# next\nb: 1\n"),
        ("b: 1\na:  # why\n", "b: 1\na: x  # why\n"),
    ] {
        let edited = rewritten(old.as_bytes(), 0, &serde_json::json!({"a": "x", "b": 1}));
        assert_eq!(edited.map(|it| String::from_utf8(it).unwrap()).as_deref(), Ok(new));
    }
}

#[test]
fn one_document_that_cannot_be_edited_does_not_stop_the_others() {
    let old = "# First\na: 1\n---\n---\na: &x 1\nb: *x\n--- # Last\na: 1";
    let values = [
        serde_json::json!({"a": 2}),
        serde_json::json!({"a": 2, "b": 1}),
        serde_json::json!({"a": 2}),
    ];
    let (new, errors) = super::rewritten_all(old.as_bytes(), (0..).zip(values).collect());
    assert_eq!(String::from_utf8(new).unwrap(), old.replace("a: 1", "a: 2"));
    assert_eq!(errors, [EditError::NotInPlace]);
}
