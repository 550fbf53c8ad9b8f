//! Random edits under enforce, with kubectl as the oracle: whatever the guard lets through must be
//! shown by the diff and undone by the apply.
//!
//! `DRIFTLOCK_EDITS` sets how many edits are judged in each sync mode, and `DRIFTLOCK_SEED` which.

mod agreement;
mod edits;
mod expose;

use serde_json::{Value, json};

use self::edits::{Editor, Subjects};
use crate::support::{App, Client, Cluster, Guard, SyncMode, User, recorded, setting};

/// Later edits meet an object that earlier ones have moved away from Git.
const EDITS_OF_ONE_OBJECT: usize = 4;
const ATTEMPTS_AT_ONE_OBJECT: usize = 40;

/// One object, from its sync through its edits.
struct Case {
    manifest: Value,
    synced: Value,
    edited: Value,
    /// The edits that passed, as JSON patches.
    passed: Vec<Value>,
    denied: usize,
}

impl Case {
    fn play(app: &App, person: &Client, editor: &mut Editor<'_>, manifest: Value) -> Self {
        let path = app.path_of(&manifest);
        let synced = person.get(&path).success();
        let mut case =
            Self { manifest, edited: synced.clone(), synced, passed: Vec::new(), denied: 0 };
        for _ in 0..ATTEMPTS_AT_ONE_OBJECT {
            let mut wanted = case.edited.clone();
            editor.edit(&mut wanted);
            let reply = person.put(&path, &wanted);
            assert!(!reply.text.contains("failed calling webhook"), "{reply:#?}");
            if reply.text.contains("validate.driftlock.dev") {
                assert!(reply.denial().contains("is managed by Argo CD"));
                case.denied += 1;
            } else if reply.succeeded() {
                let stored = reply.json();
                let change = json_patch::diff(&content(&case.edited), &content(&stored));
                case.passed.extend((!change.is_empty()).then(|| json!(change)));
                case.edited = stored;
            }
            if case.denied + case.passed.len() == EDITS_OF_ONE_OBJECT {
                break;
            }
        }
        case
    }

    /// How `object` differs from the synced one in what it means.
    fn drift(&self, object: &Value) -> Option<Value> {
        let drift = json_patch::diff(&self.meaning(&self.synced), &self.meaning(object));
        (!drift.is_empty()).then(|| json!(drift))
    }

    fn meaning(&self, object: &Value) -> Value {
        let mut object = content(object);
        // Scaling is routine where Git says nothing of it.
        if self.manifest["spec"]["replicas"].is_null() {
            remove(&mut object, "/spec", "replicas");
        }
        remove(&mut object, "/metadata/annotations", "deprecated.daemonset.template.generation");
        drop_what_says_nothing(&mut object);
        object
    }

    fn describe(&self, what: &str) -> String {
        let (kind, name) = (&self.manifest["kind"], &self.manifest["metadata"]["name"]);
        format!("{kind} {name}: {what}\n  after {}", json!(self.passed))
    }
}

fn remove(object: &mut Value, parent: &str, key: &str) {
    if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
        fields.remove(key);
    }
}

fn content(object: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, "", "status");
    for key in ["generation", "managedFields", "resourceVersion"] {
        remove(&mut object, "/metadata", key);
    }
    object
}

/// Whether the API server stores this field of a struct, though it says no more than its absence.
fn says_nothing(name: &str, value: &Value) -> bool {
    match name {
        // Defaults that a controller applies, or the server only once there is a Pod or a Job.
        "completionMode" => value == "NonIndexed",
        "completions" | "parallelism" => value == 1,
        "enableServiceLinks" => value == true,
        "partition" | "start" => value == 0,
        "podReplacementPolicy" => value == "TerminatingOrFailed",
        "preemptionPolicy" => value == "PreemptLowerPriority",
        "manualSelector" | "suspend" => value == false,
        "behavior" => {
            let policy = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 15});
            *value
                == json!({
                    "scaleDown": {"selectPolicy": "Max", "policies": [policy("Percent", 100)]},
                    "scaleUp": {"selectPolicy": "Max", "policies": [policy("Pods", 4), policy("Percent", 100)], "stabilizationWindowSeconds": 0},
                })
        }
        // Empty, these select everything or pick a kind of volume.
        "emptyDir" | "labelSelector" | "namespaceSelector" | "podSelector" | "selector" => false,
        _ => value == "" || *value == json!({}),
    }
}

fn drop_what_says_nothing(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            drop_what_says_nothing(field);
            edits::is_map_key(name) || !says_nothing(name, field)
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_what_says_nothing),
        _ => {}
    }
}

/// The cases that the diff does not show, or that the apply does not undo.
fn misses(app: &App, drifted: &[&Case]) -> Vec<String> {
    let manifests = Vec::from_iter(drifted.iter().map(|case| case.manifest.clone()));
    if manifests.is_empty() {
        return Vec::new();
    }
    let diff = match app.try_diff(&manifests) {
        Ok(diff) => diff.unwrap_or_default(),
        Err(reason) if drifted.len() == 1 => {
            return vec![drifted[0].describe(&format!("the diff fails: {reason:.300}"))];
        }
        Err(_) => {
            return drifted.chunks(drifted.len() / 2).flat_map(|half| misses(app, half)).collect();
        }
    };
    app.sync(&manifests);
    let check = |case: &&Case| {
        let name = case.manifest["metadata"]["name"].as_str().unwrap();
        if !diff.contains(&format!(".{}.{name}\t", app.namespace)) {
            return Some(case.describe("the diff shows nothing"));
        }
        let left = case.drift(&app.live(&case.manifest))?;
        Some(case.describe(&format!("the apply leaves {left}")))
    };
    drifted.iter().filter_map(check).collect()
}

fn edits_and_seed() -> (usize, u64) {
    (setting("DRIFTLOCK_EDITS", 200), setting("DRIFTLOCK_SEED", 1))
}

fn guarded_app(cluster: &Cluster, mode: &str, sync: SyncMode) -> (App, Guard) {
    cluster.install_crd(&recorded::widget_crd());
    let namespace = cluster.namespace_in_mode("random", mode);
    let guard = Guard::start(cluster, &[]);
    guard.register_with(
        Some(&namespace),
        &["webhook.failurePolicy=Fail", "webhook.timeoutSeconds=30"],
    );
    (App::new(cluster, &namespace, sync), guard)
}

fn edit_at_random(mode: SyncMode) {
    let (wanted, seed) = edits_and_seed();
    let cluster = Cluster::shared();
    let (app, _guard) = guarded_app(cluster, "enforce", mode);
    let alice = cluster.user(User::Alice);

    let mut subjects = Subjects::new(cluster, seed);
    let (mut passed, mut denied, mut checked, mut found) = (0, 0, 0, Vec::new());
    while passed + denied < wanted {
        let (manifests, editors) = subjects.batch();
        app.sync(&manifests);
        let cases: Vec<_> = (manifests.into_iter().zip(editors))
            .map(|(manifest, mut editor)| Case::play(&app, &alice, &mut editor, manifest))
            .collect();
        let drifted =
            Vec::from_iter(cases.iter().filter(|case| case.drift(&case.edited).is_some()));
        passed += cases.iter().map(|case| case.passed.len()).sum::<usize>();
        denied += cases.iter().map(|case| case.denied).sum::<usize>();
        checked += drifted.len();
        found.extend(misses(&app, &drifted));
    }
    println!(
        "{mode:?}, seed {seed}: {denied} edits denied, {passed} passed, {checked} objects left to kubectl"
    );
    assert!(found.is_empty(), "{mode:?}, DRIFTLOCK_SEED={seed}:\n{}", found.join("\n"));
    assert!(
        denied > wanted / 10 && checked > wanted / 20,
        "the edits are too one-sided to prove anything"
    );
}

#[test]
fn what_passes_is_shown_and_undone_by_a_client_side_apply() {
    edit_at_random(SyncMode::Client);
}

#[test]
fn what_passes_is_shown_and_undone_by_a_server_side_apply() {
    edit_at_random(SyncMode::Server);
}
