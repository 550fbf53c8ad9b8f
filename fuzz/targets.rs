//! What must hold of each parser, whatever its input. A target panics where it does not.

#![allow(clippy::unwrap_used, reason = "a target panics to fail")]

use std::sync::LazyLock;

use serde_json::Value;

use driftlock_core::json::{Document, yaml};
use driftlock_core::judge::{self, Note, Obstacle, Operation};
use driftlock_core::object::{FieldSet, Path, Pattern, quantity};
use driftlock_core::{Guard, Leftovers, Mode, admission, rewrite};

pub type Target = fn(&[u8]);

/// Each has a folder of inputs in `fuzz/seeds`.
pub const TARGETS: &[(&str, Target)] = &[
    ("json", |input| as_text(input, json)),
    ("managed-fields", |input| as_text(input, managed_fields)),
    ("path", |input| as_text(input, path)),
    ("quantity", |input| as_text(input, quantity)),
    ("review", review),
    ("yaml", yaml),
];

fn as_text(input: &[u8], check: fn(&str)) {
    check(&String::from_utf8_lossy(input));
}

/// It reads all that `serde_json` reads, as the same value, and nothing that is not JSON.
fn json(text: &str) {
    let ours = Document::parse(text).map(|document| document.root().to_value());
    match serde_json::from_str::<Value>(text) {
        // `serde_json` gives keys that start so a meaning of its own.
        Ok(_) if text.contains("$serde_json") => {}
        Ok(theirs) => assert_eq!(ours.unwrap(), theirs),
        Err(_) if ours.is_ok() => {
            serde_json::from_str::<serde::de::IgnoredAny>(text).unwrap();
        }
        Err(_) => {}
    }
    // An earlier object whose tokens are copied changes nothing.
    if let Some((first, second)) = text.split_once('\n')
        && Document::parse(first).is_ok()
        && let Ok(alone) = Document::parse(second)
    {
        let both = Document::parse_wrapped(format!("[{first},{second}]"), 1).unwrap();
        assert_eq!(both.root().items().nth(1).unwrap().to_value(), alone.root().to_value());
    }
}

fn managed_fields(text: &str) {
    let Ok(document) = Document::parse(text) else {
        return;
    };
    let set = FieldSet::parse(document.root());
    if let Ok(written) = Document::from_value(&set.to_value()) {
        assert_eq!(FieldSet::parse(written.root()), set);
    }
    assert!(set.without(&set).is_empty());
    for (segment, _) in set.children() {
        let mut rest = set.clone();
        let taken = rest.take(std::slice::from_ref(segment), 0);
        rest.add(&taken);
        assert!(set.without(&rest).is_empty() && rest.without(&set).is_empty());
    }
}

/// A path can be pasted from a denial into a policy, and a pattern survives being printed.
fn path(text: &str) {
    match text.parse::<Path>() {
        Ok(path) => {
            let printed = path.to_string();
            assert_eq!(printed.parse::<Path>().unwrap(), path);
            assert!(printed.parse::<Pattern>().unwrap().covers(&path));
        }
        Err(error) => assert!(!error.to_string().contains('\x1b')),
    }
    let (pattern, path) = text.split_once(' ').unwrap_or((text, text));
    if let (Ok(pattern), Ok(path)) = (pattern.parse::<Pattern>(), path.parse::<Path>()) {
        let reread: Pattern = pattern.to_string().parse().unwrap();
        assert_eq!(reread.covers(&path), pattern.covers(&path));
    }
}

/// An amount equals itself in billionths, and a plain number is about what a float makes of it.
#[allow(clippy::cast_precision_loss, reason = "the check is approximate")]
fn quantity(text: &str) {
    let Some(nanos) = quantity::nanos(text) else {
        return;
    };
    assert_eq!(quantity::nanos(&format!("{nanos}n")), Some(nanos));
    if let Ok(number) = text.parse::<f64>() {
        let error = (number * 1e9 - nanos as f64).abs();
        assert!(error <= 1.0 + number.abs() * 1e-3, "{nanos}");
    }
}

/// A sync or a create is never denied, a denial is plain text, and the validating webhook
/// recognises what the mutating one exposed.
fn review(body: &[u8]) {
    static JUDGES: LazyLock<[Guard; 2]> = LazyLock::new(|| {
        [Guard::new(Mode::Enforce, Leftovers::Record), Guard::new(Mode::Expose, Leftovers::Remove)]
    });
    let [enforcing, exposing] = &*JUDGES;
    enforcing.with_inputs(body, |request, inputs| {
        let (subject, verdict) = (inputs.subject, judge::validate(request, inputs));
        let answer = admission::respond(
            request,
            verdict.as_ref().map(|it| (subject, it)),
            None,
            admission::DenialAdvice::default(),
        );
        let answer: Value = serde_json::from_slice(&answer).unwrap();
        assert_eq!(answer["response"]["uid"], *request.uid);
        if let Some(denial) = answer["response"]["status"]["message"].as_str() {
            assert!(request.user != "system:serviceaccount:argocd:argocd-application-controller");
            assert_ne!(request.operation, Operation::Create);
            assert!(!denial.contains(|c: char| c.is_control() && c != '\n'));
        }
        drop(judge::inspect(inputs));
    });
    drop(exposing.with_inputs(body, rewrite::mutate));
    // The API server repeats no key, so the rest runs on the text written anew.
    if let Ok(mut review) = serde_json::from_slice::<Value>(body)
        && let Some(Some(mutation)) =
            exposing.with_inputs(review.to_string().as_bytes(), rewrite::mutate)
    {
        json_patch::patch(&mut review["request"]["object"], &mutation.patch).unwrap();
        let verdict = exposing.with_inputs(review.to_string().as_bytes(), judge::validate);
        let notes = verdict.flatten().map(|it| it.notes).unwrap_or_default();
        assert!(!notes.contains(&Note::NotExposed(Obstacle::NotRewritten)));
    }
}

/// What was read can be written and read again, and an error is one line of plain text.
fn yaml(input: &[u8]) {
    match yaml::read_objects(input) {
        Ok(objects) => {
            for object in objects.into_iter().filter(Value::is_object) {
                let once = yaml::read_documents(yaml::document(&object).as_bytes());
                assert_eq!(once, Ok(vec![object]));
            }
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
}
