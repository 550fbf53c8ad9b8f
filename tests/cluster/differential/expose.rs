//! Random edits under expose, and the same edits where no guard runs: a sync that succeeds there
//! must succeed here.

use serde_json::{Value, json};

use super::edits::{Editor, Subjects};
use super::{ATTEMPTS_AT_ONE_OBJECT, EDITS_OF_ONE_OBJECT, content, edits_and_seed, guarded_app};
use crate::support::{App, Client, Cluster, Reply, SyncMode, User};

/// A patch of these cannot be made twice: the marks differ, and a node port is given out once.
const OWN_TO_EACH_TWIN: [&str; 2] = ["/metadata/annotations", "nodePort"];

#[derive(Clone, Copy, Debug)]
enum Way {
    Patch,
    /// By a writer who is not judged, which leaves drift that is not exposed.
    UnjudgedPatch,
    /// The only way to set an immutable field.
    CreateAnew,
}

struct Twins {
    /// The guarded one first.
    apps: [App; 2],
    alice: Client,
    unjudged: Client,
}

impl Twins {
    /// Edits both objects of `manifest` alike, and returns what was done.
    fn play(&self, manifest: &Value, editor: &mut Editor<'_>) -> Vec<String> {
        let [guarded, plain] = &self.apps;
        let mut done = Vec::new();
        for _ in 0..ATTEMPTS_AT_ONE_OBJECT {
            let before = content(&plain.live(manifest));
            let mut after = before.clone();
            editor.edit(&mut after);
            let patch = json!(json_patch::diff(&before, &after));
            let way = match editor.rng.u8(..4) {
                0 => Way::UnjudgedPatch,
                1 => Way::CreateAnew,
                _ => Way::Patch,
            };
            if !OWN_TO_EACH_TWIN.iter().any(|it| patch.to_string().contains(it))
                && self.edit(plain, manifest, way, &patch).succeeded()
            {
                let reply = self.edit(guarded, manifest, way, &patch);
                assert!(reply.succeeded(), "{way:?} {patch} after {done:#?}: {reply:#?}");
                done.push(format!("{way:?} {patch}"));
            }
            if done.len() == EDITS_OF_ONE_OBJECT {
                break;
            }
        }
        done
    }

    fn edit(&self, app: &App, manifest: &Value, way: Way, patch: &Value) -> Reply {
        let path = app.path_of(manifest);
        match way {
            Way::Patch => self.alice.json_patch(&path, patch),
            Way::UnjudgedPatch => self.unjudged.json_patch(&path, patch),
            Way::CreateAnew => {
                let mut copy = content(&app.live(manifest));
                let steps: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
                json_patch::patch(&mut copy, &steps).unwrap();
                let mut trial = copy.clone();
                trial["metadata"]["name"] = json!("trial");
                let collection = self.alice.collection_of(&app.marked(manifest));
                let reply = self.alice.post(&format!("{collection}?dryRun=All"), &trial);
                if !reply.succeeded() {
                    return reply;
                }
                self.alice.delete(&path).success();
                self.alice.post(&collection, &copy)
            }
        }
    }
}

fn edit_at_random(mode: SyncMode) {
    let (wanted, seed) = edits_and_seed();
    let cluster = Cluster::shared();
    let (guarded, _guard) = guarded_app(cluster, "expose", mode);
    let twins = Twins {
        apps: [guarded, App::new(cluster, &cluster.namespace("plain"), mode)],
        alice: cluster.user(User::Alice),
        unjudged: cluster.user(User::ControllerManager),
    };
    let [guarded, plain] = &twins.apps;
    let mut subjects = Subjects::new(cluster, seed);
    let (mut edits, mut exposed, mut broken) = (0, 0, Vec::new());
    while edits < wanted {
        let (manifests, editors) = subjects.batch();
        for app in &twins.apps {
            app.sync(&manifests);
        }
        let histories: Vec<_> = (manifests.iter().zip(editors))
            .map(|(manifest, mut editor)| twins.play(manifest, &mut editor))
            .collect();
        edits += histories.iter().map(Vec::len).sum::<usize>();
        let is_exposed = |it: &&Value| {
            guarded.live(it)["metadata"]["annotations"]["driftlock.dev/exposed"].is_string()
        };
        exposed += manifests.iter().filter(is_exposed).count();
        if guarded.try_sync(&manifests).is_ok() {
            continue;
        }
        for (manifest, history) in manifests.chunks(1).zip(histories) {
            if let Err(reason) = guarded.try_sync(manifest)
                && plain.try_sync(manifest).is_ok()
            {
                broken.push(format!("{reason:.400}\n  after {}", history.join("\n        ")));
            }
        }
    }
    println!("{mode:?}, seed {seed}: {edits} edits, {exposed} objects exposed");
    assert!(broken.is_empty(), "{mode:?}, DRIFTLOCK_SEED={seed}:\n{}", broken.join("\n"));
    assert!(exposed > wanted / 20, "too little was exposed to prove anything");
}

#[test]
fn no_exposure_fails_a_client_side_apply() {
    edit_at_random(SyncMode::Client);
}

#[test]
fn no_exposure_fails_a_server_side_apply() {
    edit_at_random(SyncMode::Server);
}
