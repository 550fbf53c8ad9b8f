use serde_json::{Value, json};

use super::*;

const OLD: &str = "1111111111111111111111111111111111111111";
const NEW: &str = "2222222222222222222222222222222222222222";

fn application(spec: &Value, status: &Value) -> Application {
    serde_json::from_value(json!({"spec": spec, "status": status})).unwrap()
}

fn source(revision: &str) -> Value {
    json!({"repoURL": "https://git.example.com/apps.git", "path": "shop", "targetRevision": revision})
}

#[test]
fn the_recorded_application_has_one_commit_pending() {
    let replies = include_str!("../../../../tests/fixtures/recorded/argocd-api.jsonl");
    let reply: Value = serde_json::from_str(replies.lines().next().unwrap()).unwrap();
    let shop = Application::deserialize(&reply["body"]).unwrap();
    let (target, synced) = (shop.target(), shop.last_synced().unwrap());
    assert_eq!(shop.name("argocd").as_str(), "shop");
    assert_eq!(shop.name("elsewhere").as_str(), "argocd_shop");
    assert_eq!(synced.revisions(), ["5c65e813754177eded585069292cecc4ec8044fe"]);
    assert!(
        target.is_pinned()
            && target.sources[0].renders_like(&synced.sources[0])
            && target != synced
    );
    assert_eq!(shop.status.resources.len(), 3);
}

#[test]
fn a_revision_resolved_for_another_branch_is_not_the_target() {
    let status = json!({"sync": {"revision": OLD, "comparedTo": {"source": source("main")}}});
    let target = |branch| application(&json!({"source": source(branch)}), &status).target();
    assert_eq!(target("main").revisions(), [OLD]);
    assert_eq!(target("next").revisions(), ["next"]);
    assert!(!target("next").is_pinned());
}

#[test]
fn several_sources_win_over_the_single_one() {
    let chart =
        json!({"repoURL": "https://charts.example.com", "chart": "web", "targetRevision": "1.x"});
    let sources = json!([chart, source("main")]);
    let app = application(
        &json!({"source": source("unused"), "sources": sources}),
        &json!({"sync": {"revisions": ["1.2.0-rc.1", NEW], "comparedTo": {"source": {"repoURL": ""}, "sources": sources}},
            "history": [{"source": {"repoURL": ""}, "sources": sources, "revisions": ["1.1.0", OLD]}]}),
    );
    assert!(!app.declared().sources[0].is_pinned() && app.target().is_pinned());
    assert_eq!(app.target().revisions(), ["1.2.0-rc.1", NEW]);
    assert_eq!(app.last_synced().unwrap().revisions(), ["1.1.0", OLD]);
}

#[test]
fn zero_values_that_go_drops_make_no_other_snapshot() {
    let mut written = source("main");
    written["directory"] = json!({"recurse": false, "jsonnet": {}});
    let status = json!({"sync": {"revision": OLD}, "history": [{"source": source("main"), "revision": OLD}]});
    let app = application(&json!({"source": written}), &status);
    assert!(app.last_synced() == Some(app.target()));

    let with = |values| AppSource::from(json!({"helm": {"valuesObject": values}}));
    assert!(with(json!({"enabled": false})) != with(json!({})));
}

#[test]
fn only_a_whole_successful_operation_stands_in_for_history() {
    for (phase, request, expected) in [
        ("Succeeded", json!({}), true),
        ("Failed", json!({}), false),
        ("Succeeded", json!({"dryRun": true}), false),
        ("Succeeded", json!({"resources": [{"kind": "Secret"}]}), false),
    ] {
        let state = json!({"phase": phase, "operation": {"sync": request}, "syncResult": {"revision": OLD}});
        let app =
            application(&json!({"source": source("main")}), &json!({"operationState": state}));
        assert_eq!(app.last_synced().is_some(), expected, "{phase} {request}");
    }
}

#[test]
fn a_hydrated_application_syncs_the_hydrated_branch() {
    let hydrator = json!({"drySource": source("main"), "syncSource": {"targetBranch": "env/prod", "path": "out"}});
    let app = application(&json!({"sourceHydrator": hydrator}), &json!({}));
    let expected = json!({"repoURL": "https://git.example.com/apps.git", "path": "out"});
    assert_eq!(app.target().sources[0].to_value(), expected);
    assert_eq!(app.target().revisions(), ["env/prod"]);
    assert_eq!(app.dry_source().unwrap().revisions(), ["main"]);
}
