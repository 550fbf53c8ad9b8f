//! `driftlock diff`, on a real repository.

mod pull_request;

use serde_json::{Value, json};

use crate::project::{Project, part};
use crate::support::SyncMode;
use crate::support::manifests::{config_map, deployment, set_env};
use crate::support::recorded::{self, Expect};

const NOTHING: [&str; 0] = [];
const WEB: &str = "spec.template.spec.containers[name=web]";

fn web(change: impl FnOnce(&mut Value)) -> Value {
    let mut web = deployment("web");
    change(&mut web["spec"]["template"]["spec"]["containers"][0]);
    web
}

fn with_image(image: &str) -> Value {
    web(|container| container["image"] = json!(image))
}

fn with_debug(value: &str) -> Value {
    web(|container| {
        container["env"].as_array_mut().unwrap().push(json!({"name": "DEBUG", "value": value}));
    })
}

#[test]
fn a_follow_up_to_an_app_that_was_never_synced_is_one_field() {
    let project = Project::new(SyncMode::Client);
    project.merge(&[deployment("web")]);
    project.propose(&[with_image("web:2")]);
    let result = project.json("diff", &["--revision", "proposal"], 1);
    let change = json!({"path": format!("{WEB}.image"), "change": "changed", "from": "web:1", "to": "web:2"});
    assert_eq!(result["thisChange"][0]["differences"], json!([change]));
    assert_eq!(part(&result, "notYetSynced"), ["web created ."]);
    assert_eq!(
        (part(&result, "liveDrift"), &result["compared"]["lastSynced"]),
        (vec![], &Value::Null)
    );
}

#[test]
fn a_commit_that_argo_cd_has_not_seen_is_not_part_of_the_next_change() {
    let project = Project::new(SyncMode::Client);
    let synced = project.release(&[deployment("web"), config_map("settings")]);
    let mut settings = config_map("settings");
    settings["data"]["b"] = json!("2");
    let merged = project.commit(&[deployment("web"), settings.clone()]);
    let proposed = project.propose(&[with_image("web:2"), settings]);

    let result = project.json("diff", &["--revision", "proposal"], 1);
    assert_eq!(part(&result, "thisChange"), [format!("web changed {WEB}.image")]);
    assert_eq!(part(&result, "notYetSynced"), ["settings added data.b"]);
    assert_eq!(part(&result, "liveDrift"), NOTHING);
    let [synced, merged, proposed] = [&synced, &merged, &proposed].map(|commit| &commit[..7]);
    for format in ["text", "markdown"] {
        let text = project.run("diff", &["--revision", "proposal", "-o", format]).exits(1).stdout;
        for line in [
            format!("Proposed     {proposed}, based on {merged}\n"),
            format!(
                "Target       {synced}; the branch is at {merged}, which Argo CD has not seen yet\n"
            ),
            format!("Last synced  {synced}\n"),
            format!("Live         {}\n", project.cluster.url),
        ] {
            assert!(text.contains(&line), "{text}");
        }
    }
}

#[test]
fn a_branch_that_is_behind_does_not_seem_to_undo_later_commits() {
    let project = Project::new(SyncMode::Client);
    project.release(&[deployment("web")]);
    project.propose(&[with_image("web:2")]);
    project.release(&[deployment("web"), config_map("settings")]);
    let result = project.json("diff", &["--revision", "proposal"], 1);
    assert_eq!(part(&result, "thisChange"), [format!("web changed {WEB}.image")]);
    assert_eq!(part(&result, "notYetSynced"), NOTHING);
}

#[test]
fn a_hand_edit_is_live_drift_and_adopting_it_resolves_it() {
    for mode in [SyncMode::Client, SyncMode::Server] {
        let project = Project::new(mode);
        project.release(&[deployment("web")]);
        project.json("diff", &[], 0);
        project
            .cluster
            .strategic_patch(&project.app.path_of(&deployment("web")), &set_env("DEBUG", "1"))
            .success();
        let debug = format!("web added {WEB}.env[name=DEBUG]");

        project.propose(&[with_image("web:2")]);
        let result = project.json("diff", &["--revision", "proposal"], 1);
        assert_eq!(part(&result, "thisChange"), [format!("web changed {WEB}.image")]);
        assert_eq!(part(&result, "liveDrift"), [debug.as_str()]);
        assert_eq!(result["liveDrift"][0]["differences"][0]["visibility"], "hidden");
        assert_eq!(part(&result, "leftBehind"), [format!("{debug} notArgos")]);

        project.propose(&[with_debug("1")]);
        let result = project.json("diff", &["--revision", "proposal"], 1);
        assert_eq!(part(&result, "thisChange"), [format!("{debug} resolvesDrift")]);
        assert_eq!(part(&result, "liveDrift"), [format!("{debug} resolvedByThisChange")]);
        assert_eq!(part(&result, "leftBehind"), NOTHING);

        // Another value overwrites the edit, and does not adopt it.
        project.propose(&[with_debug("2")]);
        let result = project.json("diff", &["--revision", "proposal"], 1);
        assert_eq!(part(&result, "thisChange"), [debug.as_str()]);
        assert_eq!(part(&result, "leftBehind"), NOTHING);
    }
}

#[test]
fn uncommitted_files_are_a_change_and_a_default_is_called_one() {
    let project = Project::new(SyncMode::Client);
    project.release(&[deployment("web"), config_map("old")]);
    let spelled_out = web(|container| container["imagePullPolicy"] = json!("IfNotPresent"));
    project.repo.folder.write("app/all.yaml", format!("{spelled_out}\n---\n{}", config_map("new")));
    let result = project.json("diff", &["--local", &project.repo.folder.join(".")], 1);
    let default = format!("web added {WEB}.imagePullPolicy onlyDefault");
    assert_eq!(part(&result, "thisChange"), ["new created .", "old deleted .", &default]);
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn defaults_that_keep_argo_cd_out_of_sync_come_with_the_setting_that_quiets_it() {
    let project = Project::new(SyncMode::Server);
    project.cluster.install_crd(&recorded::widget_crd());
    project.release(&[json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"rules": [{"match": "a"}]}})]);
    assert_eq!(
        part(&project.json("diff", &[], 0), "onlyDefaults"),
        ["w added spec.rules[0].action onlyDefault"]
    );
    assert!(project.run("diff", &[]).success().contains("compare-options: ServerSideDiff=true"));
}

#[test]
fn a_secrets_values_are_compared_and_never_shown() {
    let project = Project::new(SyncMode::Client);
    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"a": value}});
    project.release(&[secret("hunter2")]);
    project.propose(&[secret("hunter3")]);
    let edit = json!({"stringData": {"b": "hunter4"}});
    project.cluster.merge_patch(&project.app.path_of(&secret("")), &edit).success();
    for format in ["text", "json", "yaml", "markdown"] {
        let output = project
            .run("diff", &["--revision=proposal", "--log-level=trace", "-o", format])
            .exits(1);
        let text = output.stdout + &output.stderr;
        assert!(text.contains("data.a") && text.contains("data.b"), "{text}");
        assert!(!text.contains("hunter") && !text.contains("aHVudGVy"), "{text}");
    }
}

/// Foretells each recorded sync that drops a field, makes it, and scans what is left.
fn leftovers_are_foretold_and_then_found(mode: SyncMode) {
    let project = Project::new(mode);
    let (cluster, app) = (project.cluster, &project.app);
    let mut rows = recorded::rows("removed-from-git.jsonl");
    rows.retain(|row| row["mode"] == mode.name());
    let manifests = |when: &str| rows.iter().map(|row| row[when].clone()).collect::<Vec<_>>();
    let named = |name: &str| &rows.iter().find(|row| row["name"] == name).unwrap()["gitBefore"];
    project.release(&manifests("gitBefore"));
    let mut shared = app.marked(named("env-co-owned"));
    shared["metadata"]["annotations"].take();
    cluster.apply("tool", &shared).success();
    let forget = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": null}}});
    cluster.merge_patch(&app.path_of(named("env-without-last-applied")), &forget).success();

    let names = |lines: Vec<String>| {
        lines
            .iter()
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect::<std::collections::BTreeSet<_>>()
    };
    let staying = rows.iter().filter(|row| row["survivesSync"] == true);
    let staying = names(staying.map(|row| row["name"].as_str().unwrap().to_owned()).collect());
    project.propose(&manifests("gitAfter"));
    assert_eq!(
        names(part(&project.json("diff", &["--revision", "proposal"], 1), "leftBehind")),
        staying
    );

    project.release(&manifests("gitAfter"));
    let result = project.json("scan", &["--git"], (!staying.is_empty()).into());
    assert_eq!(names(crate::scan::findings(&result)), staying);
    project.run("fix", &["--git", "--yes", "--include-unknown"]).success();
    project.json("scan", &["--git"], 0);
}

#[test]
fn leftovers_are_foretold_and_then_found_in_each_mode() {
    SyncMode::ALL.into_iter().for_each(leftovers_are_foretold_and_then_found);
}

#[test]
fn the_recorded_edits_that_survived_a_sync_are_the_ones_left_behind() {
    for mode in [SyncMode::Client, SyncMode::Server] {
        let project = Project::new(mode);
        project.cluster.install_crd(&recorded::widget_crd());
        let mut edits = recorded::edits(mode.name());
        // These edit the bookkeeping, or break the sync.
        let is_content = |name: &str| {
            !["mark-", "-applied-", "managed-", "-repeated", "applied-", "-borrowed"]
                .iter()
                .any(|it| name.contains(it))
        };
        edits.retain(|edit| {
            edit.expect != Expect::Allow && edit.survives_sync.is_some() && is_content(&edit.name)
        });
        project.release(&edits.iter().map(|edit| edit.git.clone()).collect::<Vec<_>>());
        for edit in &edits {
            edit.replay(&project.app, project.cluster).unwrap();
        }
        let left = part(&project.json("diff", &[], 1), "leftBehind");
        let is_left = |name: &str| left.iter().any(|line| line.starts_with(&format!("{name} ")));
        let wrong = edits.iter().filter(|edit| Some(is_left(&edit.name)) != edit.survives_sync);
        assert_eq!(wrong.map(|edit| edit.name.as_str()).collect::<Vec<_>>(), NOTHING, "{mode:?}");
    }
}

#[test]
fn each_dead_end_gets_one_sentence() {
    let project = Project::new(SyncMode::Client);
    project.release(&[config_map("settings")]);
    let unknown = project.cluster.driftlock(&["diff", "absent"]).exits(2).stderr;
    assert_eq!(unknown, "error: there is no Application absent, or you may not read it\n");
    for (flags, cause) in
        [(["--revision", "absent"], "absent"), (["--local", "/absent"], "cannot use /absent")]
    {
        let error = project.run("diff", &flags).exits(2).stderr;
        assert!(error.contains(cause) && error.lines().count() == 1, "{error}");
    }
    let elsewhere = project.cluster.driftlock(&["diff", &project.app.name]).exits(2).stdout;
    assert!(elsewhere.contains("it deploys to another cluster"), "{elsewhere}");
}
