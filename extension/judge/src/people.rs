//! Who made an edit, by the guard's Events on the object. `src/record/events/wording.rs` writes them.
//!
//! A wrong name is worse than none, so an Event counts only if it fits the time in managedFields.

use driftlock_core::json::text::printable;
use driftlock_core::json::{Document, Json};
use driftlock_core::object::{Path, Scanner};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

/// How far an Event's times may be off: the guard's clock differs from the API server's, and it writes
/// repeats into an Event with a delay.
const SLACK: SignedDuration = SignedDuration::from_secs(10);
/// The reasons of the Events that count. `DriftDenied` is left out, since such an edit was never made.
const REASONS: [&str; 4] = ["DriftRecorded", "DriftWarned", "DriftExposed", "DriftExcepted"];

#[derive(Deserialize)]
pub struct PeopleRequest {
    /// The answer of `/api/v1/applications/NAME/events` for one object.
    events: String,
    edits: Vec<Edit>,
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    /// When its field manager last wrote anything of the object.
    time: Option<Timestamp>,
}

struct Event {
    user: String,
    paths: Vec<Path>,
    /// It has further paths, which it does not name.
    is_partial: bool,
    first: Timestamp,
    last: Timestamp,
}

/// For each edit, the user who made it, if that can be told.
pub fn people(request: &PeopleRequest) -> Vec<Option<String>> {
    let answer = Document::parse(request.events.as_str()).ok();
    let items = answer.iter().flat_map(|it| it.root().items_of("items"));
    let mut events = Vec::from_iter(items.filter_map(Event::read));
    events.sort_by_key(|it| it.last);
    request.edits.iter().map(|edit| person(&events, edit)).collect()
}

fn person(events: &[Event], edit: &Edit) -> Option<String> {
    let (path, time) = (edit.path.parse::<Path>().ok()?, edit.time?);
    let earlier = events.iter().filter(|it| it.first.duration_since(time) <= SLACK);
    // Without an Event at the time of the last write, the guard missed that write, which may be this edit.
    if !earlier.clone().any(|it| time.duration_since(it.last) <= SLACK) {
        return None;
    }
    let names_it = |event: &&Event| event.paths.iter().any(|it| it.overlaps(&path));
    let named = earlier.clone().rfind(names_it)?;
    let mut later = earlier.filter(|it| it.last >= named.last);
    // Another user's later Event may have this path among those that it does not name.
    let may_be_another = later.any(|it| it.is_partial && it.user != named.user);
    (!may_be_another).then(|| printable(&named.user).into_owned())
}

impl Event {
    fn read(event: Json<'_>) -> Option<Self> {
        let reason = event.str_at(&["reason"])?;
        if !event.get("reportingComponent")?.is_str("driftlock") || !REASONS.contains(&&*reason) {
            return None;
        }
        let first = event.str_at(&["eventTime"])?.parse().ok()?;
        let last = event.str_at(&["series", "lastObservedTime"]).and_then(|it| it.parse().ok());
        let last = last.unwrap_or(first);
        let message = event.str_at(&["message"])?;
        let (_, rest) = message.split_once(" by ")?;
        // This tells of the create of an unmanaged object. The empty path covers all of its fields.
        if let Some(user) = rest.strip_suffix(": the object lacks Argo CD's mark") {
            let (user, paths) = (user.to_owned(), vec![Path::default()]);
            return Some(Self { user, paths, is_partial: false, first, last });
        }
        let (user, rest) = rest.split_once(" (application ")?;
        let (mut paths, mut rest) = (Vec::new(), rest.split_once("): ")?.1);
        // Each is a sign, a space and a path.
        while let Some((_, text)) = rest.split_once(' ') {
            let mut scanner = Scanner::new(text);
            let Ok(path) = Path::scan(&mut scanner) else { break };
            paths.push(path);
            let has_next = scanner.eat(", ");
            rest = scanner.rest();
            if !has_next {
                break;
            }
        }
        let is_partial = !rest.is_empty() && !rest.starts_with("; exception");
        Some(Self { user: user.to_owned(), paths, is_partial, first, last })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Who wrote `data.a` at 12:30, by Events with a reason, a minute, a user and paths.
    fn named(events: &[(&str, u8, &str, &str)]) -> Option<String> {
        let items = events.iter().map(|(reason, minute, user, paths)| {
            json!({
                "reportingComponent": "driftlock", "reason": reason,
                "eventTime": format!("2026-01-01T12:{minute}:00.5Z"),
                "message": format!("Recorded an edit by {user} (application shop, Git 1a2b3c4): {paths}"),
            })
        });
        let events = json!({"items": Vec::from_iter(items)}).to_string();
        let edit = Edit { path: "data.a".to_owned(), time: "2026-01-01T12:30:00Z".parse().ok() };
        people(&PeopleRequest { events, edits: vec![edit] }).remove(0)
    }

    const RECORDED: &str = "DriftRecorded";

    #[test]
    fn the_last_event_with_the_path_names_the_person() {
        let bob = (RECORDED, 20, "bob", "+ data.b, ~ data.a; exception hotfix: x");
        let events =
            [(RECORDED, 10, "alice", "+ data.a"), bob, (RECORDED, 30, "carol", "+ data.ab")];
        assert_eq!(named(&events).as_deref(), Some("bob"));
    }

    #[test]
    fn nobody_is_named_where_it_may_have_been_another() {
        let alice = (RECORDED, 10, "alice", "+ data.a");
        for (why, events) in [
            ("the guard missed the write", vec![alice]),
            ("it was denied", vec![("DriftDenied", 30, "bob", "+ data.a")]),
            ("it came after the write", vec![(RECORDED, 40, "bob", "+ data.a")]),
            ("it may be among the rest", vec![alice, (RECORDED, 30, "bob", "+ data.b and 4 more")]),
            ("a key only looks like it", vec![(RECORDED, 30, "bob", r#"+ data["b, + data.a"]"#)]),
        ] {
            assert_eq!(named(&events), None, "{why}");
        }
    }
}
