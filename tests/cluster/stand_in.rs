//! The other tests rely on the stand-in for Argo CD, so it is held against the real one's recordings.

use serde_json::Value;

use crate::support::{App, Cluster, SyncMode, User, recorded};

fn writers(object: &Value) -> Vec<(String, String)> {
    let entries = object["metadata"]["managedFields"].as_array().unwrap().iter();
    let mut writers: Vec<_> =
        entries.map(|e| (e["manager"].to_string(), e["operation"].to_string())).collect();
    writers.sort();
    writers
}

#[test]
fn the_stand_in_syncs_and_diffs_as_argo_cd_was_recorded_to() {
    let cluster = Cluster::shared();
    let alice = cluster.user(User::Alice);
    for mode in SyncMode::ALL {
        let app = App::new(cluster, &cluster.namespace("stand-in"), mode);
        let mut edits = recorded::edits(mode.name());
        edits.retain(|edit| ["env-added", "key-changed"].contains(&edit.name.as_str()));
        assert_eq!(edits.len(), 2);
        for edit in edits {
            let (git, request) = ([edit.git.clone()], &edit.review["request"]);
            app.sync(&git);
            assert_eq!(writers(&app.live(&edit.git)), writers(&request["oldObject"]));
            edit.replay(&app, &alice).unwrap();
            assert_eq!(writers(&app.live(&edit.git)), writers(&request["object"]));
            assert_eq!(
                app.diff(&git).is_none(),
                edit.status_after == "Synced",
                "{mode:?} {}",
                edit.name
            );
        }
    }
}
