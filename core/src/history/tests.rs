use serde_json::json;

use super::*;
use crate::json::Document;

const MONTH: SignedDuration = SignedDuration::from_hours(30 * 24);
const DAY: i64 = 24 * 3600;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn entry(second: i64, user: &str, edit: &str, state: &str) -> Entry {
    let (change, path) = edit.split_once(' ').unwrap();
    let decision = if state == "denied" { "denied" } else { "recorded" };
    serde_json::from_value(json!({
        "time": at(second), "user": user, "application": "shop", "resource": "configmaps", "uid": "u",
        "object": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "settings"},
        "path": path, "change": change, "visibility": "hidden", "decision": decision, "count": 1, "state": state,
    }))
    .unwrap()
}

fn add(history: &mut History, entries: impl IntoIterator<Item = Entry>, now: i64) -> u64 {
    let entries = Vec::from_iter(entries);
    let writers = Vec::from_iter(entries.first().map(|it| it.user.clone()));
    history.entries.extend(entries);
    history.tidy(&writers, MONTH, at(now))
}

fn story(history: &History) -> Vec<(&str, State, u64)> {
    history.entries.iter().map(|it| (it.user.as_str(), it.state, it.count)).collect()
}

#[test]
fn format_1_opens_whole_and_a_later_one_is_refused() {
    let text = include_str!("../../../tests/fixtures/history-format-1.json");
    let history = History::read(Document::parse(text).unwrap().root()).unwrap();
    assert_eq!(json!(history), serde_json::from_str::<serde_json::Value>(text).unwrap());
    let later = Document::parse(r#"{"formatVersion":2}"#).unwrap();
    assert!(History::read(later.root()).unwrap_err().to_string().contains("format version 2"));
}

#[test]
fn repeats_coalesce_in_whatever_order_the_replicas_write_them() {
    let mut history = History::default();
    for (second, state) in [(20, "attempted"), (10, "live"), (15, "live")] {
        add(&mut history, [entry(second, "alice", "added data.a", state)], 30);
    }
    assert_eq!(story(&history), [("alice", State::Live, 3)]);
    assert_eq!((history.entries[0].first_time, history.entries[0].time), (Some(at(10)), at(20)));
}

#[test]
fn an_undo_ends_only_what_came_before_it_and_lies_below_it() {
    let entries = [(10, "added data.a"), (10, "added metadata.labels.a"), (30, "added data.b")];
    let mut history = History::default();
    add(&mut history, entries.map(|(second, edit)| entry(second, "alice", edit, "live")), 30);
    let (object, ending) =
        (history.entries[0].object.clone(), Ending::by(EndedBy::Fix, "bob", at(20)));
    // Another replica has noticed the result first.
    history.entries[0].end(State::Gone, Ending::at(at(21)));
    history.apply(&Undo {
        uid: "u".into(),
        parts: Checksums::new(),
        object,
        paths: vec![Path::of_fields(&["data"])],
        ending: ending.clone(),
    });
    let endings = Vec::from_iter(history.entries.iter().map(|it| it.ended.clone()));
    assert_eq!(endings, [Some(ending), None, None]);
}

#[test]
fn a_later_edit_ends_the_one_that_it_replaces() {
    for (first, second, expected) in [
        ("changed data.a", "changed data.a", State::Gone),
        ("added data.a", "added data.a", State::Gone),
        ("added data.a", "changed data.a", State::Live),
        ("added data.a", "added data.b", State::Live),
    ] {
        let mut history = History::default();
        add(&mut history, [entry(1, "alice", first, "live"), entry(2, "bob", second, "live")], 3);
        assert_eq!(
            story(&history),
            [("alice", expected, 1), ("bob", State::Live, 1)],
            "{first}, {second}"
        );
    }
}

#[test]
fn only_a_live_edit_outlasts_the_retention() {
    let mut history = History::default();
    let mut undone = entry(0, "carol", "added data.c", "live");
    undone.end(State::Gone, Ending::at(at(20 * DAY)));
    add(
        &mut history,
        [
            entry(0, "alice", "added data.a", "live"),
            entry(0, "bob", "added data.b", "denied"),
            undone,
        ],
        31 * DAY,
    );
    assert_eq!(story(&history), [("alice", State::Live, 1), ("carol", State::Gone, 1)]);
    add(&mut history, [], 51 * DAY);
    assert_eq!(story(&history), [("alice", State::Live, 1)]);
}

#[test]
fn a_flood_of_denials_pushes_out_only_its_own() {
    let edits = |user: &'static str, state: &'static str, keys: std::ops::Range<i64>| {
        keys.map(move |key| entry(key, user, &format!("added data.{user}{key}"), state))
    };
    let mut history = History::default();
    add(&mut history, edits("alice", "gone", 0..500).chain(edits("bob", "denied", 0..100)), 5000);
    let dropped: u64 = (0..10)
        .map(|it| add(&mut history, edits("robot", "denied", it * 500..it * 500 + 500), 5000))
        .sum();
    add(&mut history, edits("carol", "live", 0..1), 5000);
    let count =
        |history: &History, user| history.entries.iter().filter(|it| it.user == user).count();
    assert!(
        count(&history, "alice") >= 499
            && count(&history, "bob") == 100
            && count(&history, "carol") == 1
    );
    assert_eq!(usize::try_from(dropped).unwrap() + count(&history, "robot"), 5000);
    assert_eq!(history.dropped["robot"].count, dropped);
    assert!(json!(history.entries).to_string().len() <= trim::MAX_BYTES + 1);
}
