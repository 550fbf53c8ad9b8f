//! What changed in one manifest between two revisions.

use super::{Item, Remark};
use crate::commands::Inspector;
use crate::commands::scan::shown;
use crate::compare::{Change, compare};
use crate::json::Document;
use crate::object::{Inferred, Lookup, Path};
use crate::render::Manifest;

pub async fn between(
    inspector: &Inspector,
    from: Option<&Manifest>,
    to: Option<&Manifest>,
) -> Vec<Item> {
    let whole = |change| vec![Item::new(Path::default(), change)];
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
    let served = match inspector.kind_of(object) {
        Ok(kind) => inspector.schemas.of(kind).await.ok(),
        Err(_) => None,
    };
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
        items.push(Item::new(version, Change::Changed));
    }
    items.extend(differences.into_iter().map(|(difference, is_default)| Item {
        remark: is_default.then_some(Remark::OnlyDefault),
        ..Item::new(difference.path, difference.change)
    }));
    let [before, after] = [&before, &after].map(|it| Lookup::new(it.root(), schema.shape()));
    for item in &mut items {
        item.from = shown(object, &before, &item.path);
        item.to = shown(object, &after, &item.path);
    }
    items
}
