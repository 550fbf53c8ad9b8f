//! What changed in one manifest between two revisions.

use std::collections::BTreeSet;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::difference::{Difference, Explanation};
use crate::app_scan::changed_lines;
use crate::commands::Inspector;
use crate::commands::scan::shown;
use crate::compare::{Change, compare};
use crate::json::{Document, Json};
use crate::object::{Inferred, ListKind, Lookup, ObjectRef, Path, Segment};
use crate::render::Manifest;

pub async fn between(
    inspector: &Inspector,
    from: Option<&Manifest>,
    to: Option<&Manifest>,
) -> Vec<Difference> {
    let whole = |change| vec![Difference::new(Path::default(), change)];
    let (from, to) = match (from, to) {
        (Some(from), Some(to)) if from.text != to.text => (from, to),
        (None, Some(_)) => return whole(Change::Created),
        (Some(_), None) => return whole(Change::Deleted),
        _ => return Vec::new(),
    };
    let (Ok(before), Ok(after)) =
        (Document::parse(from.text.as_str()), Document::parse(to.text.as_str()))
    else {
        return whole(Change::Unreadable);
    };
    // The CRD may come with this very change. Without its schema, lists are compared by position.
    let object = &to.object;
    let served = inspector.served_schema(object).await;
    let unknown = Inferred::new(object, &[]);
    let schema = served
        .as_ref()
        .and_then(|it| it.kind(&object.api_version, &object.kind))
        .unwrap_or(unknown.kind());

    let mut items = Vec::new();
    let differences = compare(before.root(), after.root(), schema.shape());
    let version = Path::of_fields(&["apiVersion"]);
    if from.object.api_version != object.api_version
        && differences.iter().all(|(it, _)| it.path != version)
    {
        items.push(Difference::new(version, Change::Changed));
    }
    items.extend(differences.into_iter().map(|(difference, is_default)| Difference {
        remark: is_default.then_some(Explanation::OnlyDefault),
        ..Difference::new(difference.path, difference.change)
    }));
    let [before, after] = [&before, &after].map(|it| Lookup::new(it.root(), schema.shape()));
    for item in &mut items {
        item.from = shown(object, &before, &item.path);
        item.to = shown(object, &after, &item.path);
        item.lines = changed_lines(object, Some(&before), &after, &item.path);
    }
    align_lists(object, &mut items, [&before, &after]);
    items
}

/// Compares lists without keys again, by content, so that one new item shows as one change.
fn align_lists(object: &ObjectRef, items: &mut Vec<Difference>, sides: [&Lookup<'_, '_>; 2]) {
    let list_of = |item: &Difference| {
        let named = item.path.iter().take_while(|it| !matches!(it, Segment::Index(_))).count();
        Path::from(item.path.prefix(named))
    };
    for list in BTreeSet::from_iter(items.iter().filter(|it| it.remark.is_none()).map(list_of)) {
        let [Some(old), Some(new)] = sides.map(|it| it.get(&list).filter(|it| it.is_array()))
        else {
            continue;
        };
        let [old, new] = [old, new].map(|it| Vec::from_iter(it.items().map(Json::raw)));
        let is_listed_whole = items.iter().any(|it| it.path == list);
        let is_named = !matches!(sides[0].shape.at(&list).list_kind(), ListKind::Atomic);
        if is_named || (old.len() == new.len() && !is_listed_whole) {
            continue;
        }
        items.retain(|it| !it.path.starts_with(&list));
        let at =
            |position| list.iter().cloned().chain([Segment::Index(position)]).collect::<Path>();
        let steps = capture_diff_slices(Algorithm::Myers, &old, &new);
        for step in steps.iter().filter(|it| it.tag() != DiffTag::Equal) {
            let (mut olds, mut news) = (step.old_range().map(at), step.new_range().map(at));
            loop {
                let (from, to) = (olds.next(), news.next());
                let (path, change) = match (&from, &to) {
                    (Some(_), Some(path)) => (path, Change::Changed),
                    (None, Some(path)) => (path, Change::Added),
                    (Some(path), None) => (path, Change::Removed),
                    (None, None) => break,
                };
                items.push(Difference {
                    from: from.as_ref().and_then(|it| shown(object, sides[0], it)),
                    to: to.as_ref().and_then(|it| shown(object, sides[1], it)),
                    lines: if from == to {
                        changed_lines(object, Some(sides[0]), sides[1], path)
                    } else {
                        Vec::new()
                    },
                    ..Difference::new(path.clone(), change)
                });
            }
        }
    }
}
