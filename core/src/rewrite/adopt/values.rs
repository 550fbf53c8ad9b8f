//! Guesses which of a chart's values lead to an edited place, from their names.
//!
//! `driftlock adopt` renders the chart with each guess, until one gives the live edit. So a wrong guess costs
//! only time, and the scores below only decide which guesses are tried, and in what order.

use std::cmp::Reverse;

use serde_json::{Map, Value, json};

use super::ManifestEdit;
use super::patch::merge_keeping_nulls;
use crate::json::yaml;
use crate::object::{ObjectRef, Segment};

/// Each guess costs a render.
const MOST_GUESSES: usize = 40;
/// The most further guesses at keys that the values do not list.
const MOST_UNLISTED: usize = 10;

/// What charts call a field, beside its own name.
const SYNONYMS: [(&str, &[&str]); 7] = [
    ("replicas", &["replicacount"]),
    ("containers", &["sidecars"]),
    ("data", &["config", "configmap", "configuration", "settings", "env"]),
    ("env", &["environment"]),
    ("args", &["arguments", "flags"]),
    ("imagePullPolicy", &["pullpolicy"]),
    ("imagePullSecrets", &["pullsecrets"]),
];

/// One key of the values, and what to set it to.
#[derive(Clone, Debug, PartialEq)]
pub struct Guess {
    pub key: Vec<String>,
    /// A map is merged, as Helm does, and a null removes.
    pub value: Value,
}

impl Guess {
    /// Whether `values` have a value of their own for something that this guess sets.
    pub fn is_set_in(&self, values: &Value) -> bool {
        fn overlap(own: &Value, new: &Value) -> bool {
            let Value::Object(new) = new else { return true };
            new.iter().any(|(name, new)| own.get(name).is_some_and(|own| overlap(own, new)))
        }
        values.pointer(&pointer_to(&self.key)).is_some_and(|own| overlap(own, &self.value))
    }

    /// `values`, as a file or an Application has them, with this guess.
    pub fn applied_to(&self, values: &Value) -> Value {
        let nested = self.key.iter().rev().fold(self.value.clone(), |it, name| json!({name: it}));
        let mut values = values.clone();
        merge_keeping_nulls(&mut values, nested);
        values
    }
}

/// The likeliest first. `values` are those that the chart is rendered with now.
pub fn guesses(values: &Value, object: &ObjectRef, edit: &ManifestEdit<'_>) -> Vec<Guess> {
    let Some(first) = edit.paths.first() else { return Vec::new() };
    let mut keys = Vec::new();
    collect(values, &mut Vec::new(), &mut keys);
    let context = format!("{} {} {first}", object.kind, object.name).to_lowercase();
    let is_in_pod = first.iter().any(|it| it.name() == Some("template"));
    let context = context.replace('-', "") + if is_in_pod { " pod container" } else { "" };
    // A key scores for each of its words that is in the object's kind, its name or the edited path.
    let fit = |key: &[String]| -> i32 {
        let words = key.iter().flat_map(|it| words(it)).filter(|it| it != "extra");
        words.map(|word| if context.contains(&word) { 2 } else { -1 }).sum()
    };

    let mut scored = Vec::new();
    // A value may set the edited field or any field around it, so each prefix that all paths share is tried.
    let shared =
        (1..=first.len()).filter(|&n| edit.paths.iter().all(|it| it.prefix(n) == first.prefix(n)));
    for place in shared.clone().map(|length| first.prefix(length)) {
        let Some(field) = place.last().and_then(Segment::name) else { continue };
        let [old, new] = edit.at(place);
        for (key, current) in &keys {
            let Some(likeness) = key.last().and_then(|name| likeness(name, field)) else {
                continue;
            };
            for value in proposals(current, old.as_ref(), new.as_ref()) {
                scored.push((likeness + fit(key), Guess { key: key.clone(), value }));
            }
        }
    }
    // A value that holds the old text is where the field comes from, and an override would hide it.
    // A number or a switch is too common to tell that.
    let is_telling =
        edit.at(first)[0].as_ref().and_then(Value::as_str).is_some_and(|it| it.len() > 3);
    let holds_old = if is_telling { 20 } else { 3 };
    for (pointer, value) in edit.substitutions(values) {
        // Helm replaces a list as a whole, so the guess starts at the first one on the way.
        let mut new = values.clone();
        new.pointer_mut(&pointer).into_iter().for_each(|it| *it = value.clone());
        let is_around = |(key, _): &&(Vec<String>, _)| {
            format!("{pointer}/").starts_with(&format!("{}/", pointer_to(key)))
        };
        if let Some((key, _)) = keys.iter().rfind(is_around) {
            let value = new.pointer_mut(&pointer_to(key)).map(Value::take).unwrap_or_default();
            scored.push((holds_old + fit(key), Guess { key: key.clone(), value }));
        }
    }
    // An empty tag stands for the chart's `appVersion`.
    if let [_, Some(Value::String(image))] = edit.at(first)
        && let Some((_, tag)) = image.rsplit_once(':')
        && first.last().and_then(Segment::name) == Some("image")
    {
        let tags = keys
            .iter()
            .filter(|(key, _)| key.last().is_some_and(|it| it.to_lowercase().ends_with("tag")));
        scored.extend(
            tags.map(|(key, _)| (3 + fit(key), Guess { key: key.clone(), value: tag.into() })),
        );
    }
    scored.sort_by_key(|(score, _)| Reverse(*score));
    let mut guesses = Vec::new();
    for (_, guess) in scored {
        if guesses.len() < MOST_GUESSES && !guesses.contains(&guess) {
            guesses.push(guess);
        }
    }
    let mut unlisted =
        Vec::from_iter(shared.flat_map(|length| unlisted_keys(&keys, edit, first.prefix(length))));
    unlisted.sort_by_cached_key(|it| (Reverse(fit(&it.key)), it.key.len()));
    guesses.extend(unlisted.into_iter().take(MOST_UNLISTED));
    guesses
}

/// Guesses under the field's own name, in each map of a subchart that lacks it. Helm drops a
/// subchart's empty keys, and its templates may be in an archive, so nothing else tells of them.
fn unlisted_keys(
    keys: &[(Vec<String>, &Value)],
    edit: &ManifestEdit<'_>,
    place: &[Segment],
) -> Vec<Guess> {
    let Some(field) = place.last().and_then(Segment::name) else { return Vec::new() };
    if likeness(field, field).is_none() {
        return Vec::new();
    }
    let [old, new] = edit.at(place);
    let values = proposals(&Value::Null, old.as_ref(), new.as_ref());
    // Helm gives each subchart the key `global`.
    let subcharts = Vec::from_iter(
        keys.iter().filter(|(_, it)| it.get("global").is_some()).map(|(key, _)| key),
    );
    let mut guesses = Vec::new();
    for (parent, map) in keys {
        let is_near_top =
            subcharts.iter().any(|it| parent.starts_with(it) && parent.len() <= it.len() + 1);
        if is_near_top && map.is_object() && map.get(field).is_none() {
            let key = [parent.as_slice(), &[field.to_owned()]].concat();
            guesses.extend(values.iter().map(|it| Guess { key: key.clone(), value: it.clone() }));
        }
    }
    guesses
}

fn pointer_to(key: &[String]) -> String {
    key.iter().flat_map(|name| ["/".into(), name.replace('~', "~0").replace('/', "~1")]).collect()
}

fn collect<'v>(value: &'v Value, key: &mut Vec<String>, keys: &mut Vec<(Vec<String>, &'v Value)>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        key.push(name.clone());
        keys.push((key.clone(), field));
        collect(field, key, keys);
        key.pop();
    }
}

/// The words of a name in camel case, in lower case.
fn words(name: &str) -> Vec<String> {
    let spaced = name.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c]));
    let spaced = spaced.collect::<String>().to_lowercase();
    spaced.split([' ', '-', '_']).filter(|it| !it.is_empty()).map(str::to_owned).collect()
}

/// How much the name of a value looks like that of a field, if at all.
fn likeness(name: &str, field: &str) -> Option<i32> {
    let (name, own) = (name.to_lowercase(), field.to_lowercase());
    let synonyms = SYNONYMS.iter().filter(|(it, _)| *it == field).flat_map(|(_, them)| *them);
    let of = |word: &str| match name.trim_start_matches("extra") {
        // These hold whole objects, and a chart's `spec` or `template` is no particular one.
        _ if ["spec", "template", "metadata"].contains(&word) => None,
        bare if bare.trim_end_matches('s') == word.trim_end_matches('s') => Some(4),
        _ if name.ends_with(word) => Some(2),
        _ => name.contains(word.trim_end_matches('s')).then_some(0),
    };
    synonyms.copied().chain([own.as_str()]).filter_map(of).max()
}

/// What a value that is `current` might have to be, for its field to go from `old` to `new`.
fn proposals(current: &Value, old: Option<&Value>, new: Option<&Value>) -> Vec<Value> {
    match (new, current) {
        (Some(Value::Array(new)), _) => {
            let old = old.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            list_proposals(current, old, new)
        }
        (Some(new @ Value::Object(_)), Value::Object(_) | Value::Null) => {
            let change = difference(old.unwrap_or(&Value::Null), new);
            // Such a chart leaves the whole struct out until it is switched on.
            let is_off = current.get("enabled") == Some(&Value::Bool(false));
            let mut switched = change.clone();
            json_patch::merge(&mut switched, &json!({"enabled": true}));
            if is_off { vec![change, switched] } else { vec![change] }
        }
        (Some(Value::Object(_)), _) | (Some(_), Value::Object(_) | Value::Array(_)) => Vec::new(),
        (Some(scalar), _) => vec![scalar.clone()],
        (None, Value::Array(_)) => vec![json!([])],
        (None, _) => vec![Value::Null],
    }
}

/// The same for a list, which a chart may take as a list, as a map or as text.
fn list_proposals(current: &Value, old: &[Value], new: &[Value]) -> Vec<Value> {
    let lacking = |these: &[Value], those: &[Value]| {
        let those: std::collections::HashSet<_> = those.iter().collect();
        Vec::from_iter(these.iter().filter(|it| !those.contains(it)).cloned())
    };
    let (added, removed) = (lacking(new, old), lacking(old, new));
    let as_list = |own: &[Value]| {
        let mut added = added.iter();
        let kept =
            own.iter().filter_map(|it| if removed.contains(it) { added.next() } else { Some(it) });
        let mut items = Vec::from_iter(kept.cloned());
        items.extend(added.cloned());
        Value::from(items)
    };
    let as_map = || added.iter().map(entry).collect::<Option<Map<_, _>>>().map(Value::from);
    match current {
        Value::Array(own) => vec![as_list(own), new.into()],
        Value::Object(_) => as_map().into_iter().collect(),
        Value::Null => [as_list(&[])].into_iter().chain(as_map()).collect(),
        // A template of YAML.
        Value::String(text) if text.is_empty() || text.starts_with("- ") => {
            let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            vec![format!("{text}{end}{}", yaml::document(&added.into())).into()]
        }
        _ => Vec::new(),
    }
}

/// A variable or a flag, for charts that keep those in a map.
fn entry(item: &Value) -> Option<(String, Value)> {
    if let Some(flag) = item.as_str() {
        let (name, value) = flag.trim_start_matches('-').split_once('=')?;
        return Some((name.to_owned(), value.into()));
    }
    Some((item.get("name")?.as_str()?.to_owned(), item.get("value")?.clone()))
}

/// The merge patch from `old` to `new`.
fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let gone = old.keys().filter(|name| !new.contains_key(*name)).map(|it| (it, Value::Null));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let changed =
        changed.map(|(name, it)| (name, difference(old.get(name).unwrap_or(&Value::Null), it)));
    changed.chain(gone).collect()
}
