use serde_json::json;

use super::*;

/// Each row is an input and what kubectl made of it, or null if kubectl refused it.
/// `tests/offline/yaml.rs` holds the rows against the real kubectl.
const CASES: &str = include_str!("../../../../tests/fixtures/yaml-as-kubectl-reads-it.jsonl");

#[test]
fn agrees_with_kubectl() {
    let mut disagreements = Vec::new();
    for row in CASES.lines() {
        let case: Value = serde_json::from_str(row).unwrap();
        let read = read_objects(case["input"].as_str().unwrap().as_bytes());
        if read.as_ref().map_or(Value::Null, |objects| json!(objects)) != case["objects"] {
            disagreements.push(format!("{row}\n  read as {read:?}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn unlike_kubectl_reads_json_escapes_in_yaml() {
    assert_eq!(read_documents(br#"a: "\/\ud83d\ude00""#), Ok(vec![json!({"a": "/😀"})]));
}

#[test]
fn reads_utf16_in_either_byte_order() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = "\u{feff}a: é😀\r\n".encode_utf16().flat_map(unit).collect();
        assert_eq!(read_documents(&bytes), Ok(vec![json!({"a": "é😀"})]));
        assert_eq!(read_documents(&bytes[..bytes.len() - 1]), Err(Problem::Encoding.at(1)));
    }
}

#[test]
fn errors_name_the_line_and_never_the_value() {
    for (input, line) in [
        (&b"a: 1\n---\nb: 2\npassword: hunter2: x\n"[..], 4),
        (b"a: 1\npassword: !!int hunter2\n", 2),
        (b"a: 1\npassword: *hunter2\n", 2),
        (b"a: 1\npassword: @hunter2\n", 2),
        (b"a: 1\npassword: hunter2\xff\n", 2),
        (b"a: 1\n--- hunter2\n", 2),
        (b"{\"a\": 1,\n\n\"password\": \"hunter2\" 1}", 3),
    ] {
        let message = read_documents(input).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {line}: ")), "{message}");
        assert!(!message.contains("hunter2") && !message.contains('@'), "{message}");
    }
}

#[test]
fn nesting_is_limited_in_every_style() {
    let styles: [fn(usize) -> String; 3] = [
        |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth)),
        |depth| format!("{}1", "- ".repeat(depth)),
        |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth)),
    ];
    for nested in styles {
        assert!(read_documents(nested(tree::MAX_DEPTH).as_bytes()).is_ok());
        for depth in [tree::MAX_DEPTH + 1, 100_000] {
            assert_eq!(read_documents(nested(depth).as_bytes()), Err(Problem::TooDeep.at(1)));
        }
    }
    let (open, close) = ("[".repeat(300), "]".repeat(300));
    let through_alias = format!("a: &a {open}{close}\nb: {open}*a{close}\n");
    assert_eq!(read_documents(through_alias.as_bytes()), Err(Problem::TooDeep.at(2)));
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut lines = vec!["a0: &a0 [x, x]".to_owned()];
    lines.extend((1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]", n - 1)));
    let error = read_documents(lines.join("\n").as_bytes()).unwrap_err();
    assert!(matches!(error, Error::Invalid { problem: Problem::TooManyAliases, .. }));
}

#[test]
fn input_past_the_limit_is_refused_unread() {
    assert_eq!(read_documents(&vec![0; MAX_BYTES + 1]), Err(Error::TooLarge));
}
