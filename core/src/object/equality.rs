//! Whether two values mean the same to Kubernetes, as `1000m` and `1` do. Defaults are not filled in.
//!
//! A `Shape` is the schema at one place in an object. It says what type is there and what an empty value
//! means.

use jiff::SignedDuration;

use super::members::Fields;
use super::{ListKind, Shape, quantity};
use crate::json::Json;

/// Whether `left` and `right`, either of which may be absent, mean the same at a place of this shape.
pub fn equal(left: Option<Json<'_>>, right: Option<Json<'_>>, shape: Shape<'_>) -> bool {
    match (shape.present(left), shape.present(right)) {
        (None, None) => true,
        (Some(value), None) | (None, Some(value)) => is_void(value, shape),
        (Some(left), Some(right)) if left.raw() == right.raw() => true,
        (Some(left), Some(right)) if left.is_object() && right.is_object() => {
            equal_objects(left, right, shape)
        }
        (Some(left), Some(right)) if left.is_array() && right.is_array() => {
            equal_lists(left, right, shape)
        }
        (Some(left), Some(right)) => equal_scalars(left, right, shape),
    }
}

/// Whether `value` says no more than its absence would, as `labels: {}` does.
fn is_void(value: Json<'_>, shape: Shape<'_>) -> bool {
    if value.is_object() {
        let mut fields = value.entries();
        !shape.presence_matters() && fields.all(|(name, field)| is_void(field, shape.field(&name)))
    } else {
        let is_nothing = value.is_null() || value.is_empty();
        (is_nothing && !shape.is_free_form()) || shape.means_absent(value)
    }
}

fn equal_objects(left: Json<'_>, right: Json<'_>, shape: Shape<'_>) -> bool {
    let (left_fields, right_fields) = (Fields::of(Some(left)), Fields::of(Some(right)));
    left.entries().all(|(name, value)| {
        equal(Some(value), right_fields.get_or_null(&name), shape.field(&name))
    }) && (right.entries()).all(|(name, value)| {
        left_fields.get_or_null(&name).is_some() || is_void(value, shape.field(&name))
    })
}

fn equal_lists(left: Json<'_>, right: Json<'_>, shape: Shape<'_>) -> bool {
    /// Matching in any order is quadratic, and no autoscaler has this many metrics.
    const MOST_UNORDERED: usize = 100;
    let same = |left: Json<'_>, right: Json<'_>| equal(Some(left), Some(right), shape.item());
    let length = left.items().count();
    if length != right.items().count() {
        false
    } else if matches!(shape.list_kind(), ListKind::Unordered) && length <= MOST_UNORDERED {
        let mut unmatched: Vec<_> = right.items().collect();
        left.items().all(|item| {
            let position = unmatched.iter().position(|other| same(item, *other));
            position.map(|position| unmatched.swap_remove(position)).is_some()
        })
    } else {
        left.items().zip(right.items()).all(|(left, right)| same(left, right))
    }
}

fn equal_scalars(left: Json<'_>, right: Json<'_>, shape: Shape<'_>) -> bool {
    let amount = |value: Json<'_>| {
        let nanos = quantity::nanos(&value.as_text()?)?;
        Some((nanos < 0, nanos.unsigned_abs().div_ceil(shape.quantity_step())))
    };
    // The API server's base64 decoder ignores line ends, which Kustomize puts into long values.
    let unwrapped = |value: Json<'_>| Some(value.as_str()?.replace(['\n', '\r'], ""));
    let duration = |value: Json<'_>| value.as_str()?.parse::<SignedDuration>().ok();
    left.same_scalar(right)
        || (shape.is_quantity() && amount(left).is_some_and(|left| Some(left) == amount(right)))
        || (shape.is_base64() && unwrapped(left).is_some_and(|left| Some(left) == unwrapped(right)))
        || (shape.is_duration() && duration(left).is_some_and(|left| Some(left) == duration(right)))
}
