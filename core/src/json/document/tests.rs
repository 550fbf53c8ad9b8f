use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn any_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "(?s).{0,24}".prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 48, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::btree_map("(?s).{0,9}", inner, 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn reads_back_what_serde_wrote(value in any_value()) {
        for text in [value.to_string(), format!("{value:#}")] {
            prop_assert_eq!(&Document::parse(text)?.root().to_value(), &value);
        }
    }

    #[test]
    fn accepts_what_serde_accepts(text in r#"([\[\]{}:, "\\.eE+01-]|true|null|"a"|u00e9){0,12}"#) {
        let by_serde = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(Document::parse(&text).is_ok(), by_serde);
    }
}

#[test]
fn decodes_escapes_as_go_does() {
    let document = Document::parse(r#""\u003c\ud83d\ude00\ud83d \/\n""#).unwrap();
    assert_eq!(document.root().as_str().unwrap(), "<😀\u{fffd} /\n");
}

#[test]
fn an_error_gives_the_place_and_no_text() {
    let error = Document::parse(r#"{"password": hunter2}"#).unwrap_err();
    assert_eq!(error.to_string(), "invalid JSON at byte 13: expected a value");
}

#[test]
fn serdes_private_key_is_a_key_like_any_other() {
    let value = json!({"$serde_json::private::RawValue": "[1]"});
    assert_eq!(Document::from_value(&value).unwrap().root().to_value(), value);
}

#[test]
fn what_is_nested_too_deep_does_not_hide_the_rest() {
    let nest = |levels| format!("{}\"]\"{}", "[".repeat(levels), "]".repeat(levels));
    assert!(Document::parse(nest(MAX_DEPTH)).is_ok());
    assert_eq!(Document::parse(nest(MAX_DEPTH + 1)).unwrap_err(), JsonError::TooDeep);

    let text = format!(r#"{{"deep":{},"uid":"u"}}"#, nest(100_000));
    let document = Document::parse_wrapped(text, 1).unwrap();
    assert!(document.root().get("deep").unwrap().is_too_deep());
    assert_eq!(document.root().str_at(&["uid"]).unwrap(), "u");
}

#[test]
fn too_many_values_are_refused() {
    let text = format!("[{}0]", "0,".repeat(3_000_001));
    assert_eq!(Document::parse(text).unwrap_err(), JsonError::TooLarge);
}

#[test]
fn scalars_are_compared_by_value() {
    for (pair, same) in [
        ("[1, 1.0]", true),
        ("[100, 1e2]", true),
        (r#"["<", "\u003c"]"#, true),
        (r#"[80, "80"]"#, false),
        ("[9007199254740993, 9007199254740992]", false),
    ] {
        let document = Document::parse(pair).unwrap();
        let items: Vec<_> = document.root().items().collect();
        assert_eq!(items[0].same_scalar(items[1]), same, "{pair}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(3),
        ..proptest::test_runner::Config::with_cases(2000)
    })]

    #[test]
    fn long_runs_of_escaped_quotes_read_as_serde_reads_them(
        inside in r#"((\\"|[aé]){0,40}(\\\\|\\n|\\u00e9|\\|"|\n)?){0,3}"#,
    ) {
        let text = format!(r#"["{inside}","and then enough to fill a block"]"#);
        let ours = Document::parse(text.as_str()).ok().map(|document| document.root().to_value());
        proptest::prop_assert_eq!(ours, serde_json::from_str::<Value>(&text).ok());
    }

    #[test]
    fn an_object_that_repeats_the_one_before_reads_as_it_would_alone(
        objects in proptest::collection::vec(
            r#"\{"a":(1|12|"x"|"xy"|\[\]|\[1,\{"b":\[(2|"x")?\]\}\])(,"c":\{("d":(\{\}|"x"|null))?\})?\}"#,
            2..4,
        ),
    ) {
        let text = format!("[{}]", objects.join(", "));
        let document = Document::parse_wrapped(text.as_str(), 1).unwrap();
        let raw: Vec<_> = document.root().items().map(Json::raw).collect();
        proptest::prop_assert_eq!(raw, objects);
        proptest::prop_assert_eq!(document.root().to_value(), serde_json::from_str::<Value>(&text).unwrap());
    }
}
