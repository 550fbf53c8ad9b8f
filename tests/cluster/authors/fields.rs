//! Fields that more than one writer has had a hand in.

use std::slice::from_ref;

use serde_json::{Value, json};

use super::{Site, add, fix, restore, told};
use crate::history::story;
use crate::scan::scan;
use crate::support::manifests::{config_map, deployment, set_env};
use crate::support::{App, Client, SyncMode};

const TOLERATIONS: &str = "spec.template.spec.tolerations";

#[test]
fn each_field_has_its_own_author() {
    let site = Site::new();
    each_item_of_an_atomic_list_keeps_its_author(&site);
    without_a_history_a_list_of_several_items_stays(&site);
    a_programs_item_stays_when_a_person_changes_it(&site);
    a_controllers_key_stays_when_a_person_changes_its_value(&site);
    many_managers_change_nothing(&site);
    a_programs_key_stays_when_a_person_puts_it_back(&site);
    a_persons_item_stays_once_a_program_has_changed_it(&site);
    a_sync_takes_no_key_that_a_program_has_too(&site);
}

#[test]
fn an_edit_of_what_a_program_has_in_a_list_is_not_exposed() {
    let (site, web) = (Site::new(), deployment("web"));
    let bob = site.person("bob");
    for sync in [SyncMode::Client, SyncMode::Server] {
        let app = site.app("expose", sync, from_ref(&web));
        let (path, program) = (app.path_of(&web), site.controller(&app, "injector"));
        tolerate(&program, &app, &["gpu"]);
        site.unseen("bob", "kubectl-edit").strategic_patch(&path, &set_env("TOKEN", "1")).success();
        program.strategic_patch(&path, &set_env("TOKEN", "2")).success();

        // The program's item moves, and no field of the list is as it was.
        let items = json!([{"key": "debug", "value": "1"}, {"key": "gpu", "operator": "Exists"}]);
        let spec = json!({"spec": {"template": {"spec": {"tolerations": items}}}});
        bob.merge_patch(&path, &spec).success();
        bob.strategic_patch(&path, &set_env("TOKEN", "3")).success();
        app.sync(from_ref(&web));
        let pod = app.live(&web)["spec"]["template"]["spec"].take();
        assert_eq!((&pod["tolerations"], pod.to_string().contains("TOKEN")), (&items, true));
    }
}

fn tolerate(client: &Client, app: &App, keys: &[&str]) {
    let items = Vec::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "Exists"})));
    let patch = json!({"spec": {"template": {"spec": {"tolerations": items}}}});
    client.merge_patch(&app.path_of(&deployment("web")), &patch).success();
}

fn tolerated(app: &App) -> Vec<Value> {
    let live = app.live(&deployment("web"));
    let items = live["spec"]["template"]["spec"]["tolerations"].as_array().unwrap();
    items.iter().map(|it| it["key"].clone()).collect()
}

fn each_item_of_an_atomic_list_keeps_its_author(site: &Site) {
    let (cluster, bob) = (&site.cluster, site.person("bob"));
    let mut apps = Vec::new();
    for (first, both) in [
        ("gpu", ["gpu", "debug"]),
        ("gpu", ["debug", "gpu"]),
        ("debug", ["debug", "gpu"]),
        ("debug", ["gpu", "debug"]),
        ("unseen", ["gpu", "debug"]),
    ] {
        let app = site.app("audit", SyncMode::Client, &[deployment("web")]);
        let controller = site.controller(&app, "injector");
        match first {
            "gpu" => tolerate(&controller, &app, &["gpu"]),
            "unseen" => tolerate(&site.unseen("injector", "injector"), &app, &["gpu"]),
            _ => tolerate(&bob, &app, &["debug"]),
        }
        tolerate(if first == "debug" { &controller } else { &bob }, &app, &both);
        apps.push((app, both.iter().position(|it| *it == "debug").unwrap()));
    }
    site.settle();
    for (app, position) in &apps {
        let found = told(&scan(cluster, app, &[], 1), "objects");
        assert_eq!(found, [format!("{TOLERATIONS}[{position}] person bob")]);
        fix(cluster, app, 0);
    }
    site.settle();
    for (app, _) in &apps {
        assert_eq!(tolerated(app), ["gpu"]);
        scan(cluster, app, &[], 0);
        let bobs = story(cluster, &["-n", &app.namespace, "--user=bob"]);
        assert!(bobs.iter().all(|it| it.ends_with("gone fix")), "{bobs:#?}");
    }
}

fn without_a_history_a_list_of_several_items_stays(site: &Site) {
    let app = site.app("audit", SyncMode::Client, &[deployment("web")]);
    tolerate(&site.unseen("injector", "injector"), &app, &["gpu"]);
    tolerate(&site.unseen("bob", "kubectl-edit"), &app, &["gpu", "debug"]);
    assert!(
        fix(&site.cluster, &app, 1).contains("gives this whole list or map to its last writer")
    );
    assert_eq!(tolerated(&app), ["gpu", "debug"]);
}

fn a_programs_item_stays_when_a_person_changes_it(site: &Site) {
    let app = site.app("audit", SyncMode::Client, &[deployment("web")]);
    tolerate(&site.controller(&app, "injector"), &app, &["gpu"]);
    site.settle();
    // The guard does not see the list leave the program's manager.
    tolerate(&site.unseen("bob", "kubectl-edit"), &app, &["gpu", "debug"]);
    tolerate(&site.person("bob"), &app, &["big-gpu", "debug"]);
    site.settle();
    let plan = fix(&site.cluster, &app, 1);
    assert!(plan.contains("injector has written here before"), "{plan}");
    assert_eq!(tolerated(&app), ["big-gpu", "debug"]);

    // An item that the program has taken out itself leaves no doubt.
    let app = site.app("audit", SyncMode::Client, &[deployment("web")]);
    let injector = site.controller(&app, "injector");
    tolerate(&injector, &app, &["gpu"]);
    site.settle();
    tolerate(&injector, &app, &["ssd"]);
    tolerate(&site.person("bob"), &app, &["ssd", "debug"]);
    site.settle();
    fix(&site.cluster, &app, 0);
    assert_eq!(tolerated(&app), ["ssd"]);
}

fn a_controllers_key_stays_when_a_person_changes_its_value(site: &Site) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "settings"}});
    let mut apps = Vec::new();
    for (git, sees_addition, sees_change) in [
        (config_map("settings"), true, true),
        (config_map("settings"), true, false),
        (config_map("settings"), false, true),
        (secret.clone(), true, true),
        // The controller made the map, and still owns that.
        (secret, false, false),
    ] {
        let app = site.app("audit", SyncMode::Client, from_ref(&git));
        let adder = if sees_addition {
            site.controller(&app, "generator")
        } else {
            site.unseen("generator", "generator")
        };
        let changer =
            if sees_change { site.person("bob") } else { site.unseen("bob", "kubectl-edit") };
        adder.merge_patch(&app.path_of(&git), &add("token", "MQ==")).success();
        changer.merge_patch(&app.path_of(&git), &add("token", "Mg==")).success();
        apps.push((app, git));
    }
    site.settle();
    for (app, git) in &apps {
        let plan = fix(&site.cluster, app, 1);
        assert!(plan.contains("generator had added it before a person changed it"), "{plan}");
        assert_eq!(app.live(git)["data"]["token"], "Mg==");
    }
}

/// The API server keeps ten Update entries, and merges Argo CD's into `ancient-changes`.
fn many_managers_change_nothing(site: &Site) {
    for sync in SyncMode::ALL {
        let web = deployment("web");
        let app = site.app("enforce", sync, from_ref(&web));
        let (path, controller) = (app.path_of(&web), site.controller(&app, "injector"));
        for number in 0..12 {
            let path = format!("{path}?fieldManager=kubectl-{number}");
            let finalizer = json!({"metadata": {"finalizers": [format!("example.com/{number}")]}});
            site.person("bob").strategic_patch(&path, &finalizer).success();
            controller
                .strategic_patch(&app.path_of(&web), &set_env("TOKEN", &number.to_string()))
                .success();
        }
        assert!(app.live(&web).to_string().contains("ancient-changes"));
        site.settle();
        // A replace leaves nothing else on the object to go by.
        let status = if sync == SyncMode::Replace { 2 } else { 0 };
        scan(&site.cluster, &app, &[], status);
        for image in ["web=web:2", "web=web:3"] {
            site.person("bob")
                .kubectl(&["-n", &app.namespace, "set", "image", "deploy/web", image])
                .success();
        }
        let denial = site.person("bob").strategic_patch(&path, &set_env("DEBUG", "1")).denial();
        assert!(denial.contains("env[name=DEBUG]"), "{denial}");
    }
}

fn a_programs_key_stays_when_a_person_puts_it_back(site: &Site) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "settings"}, "data": {"a": "MQ=="}});
    let bob = site.person("bob");
    for git in [config_map("settings"), secret] {
        let app = site.app("audit", SyncMode::Client, from_ref(&git));
        let path = app.path_of(&git);
        site.controller(&app, "generator").merge_patch(&path, &add("token", "MQ==")).success();
        site.settle();
        bob.merge_patch(&path, &json!({"data": {"token": null}})).success();
        bob.merge_patch(&path, &add("token", "MQ==")).success();
        site.settle();
        assert!(fix(&site.cluster, &app, 1).contains("generator has written here before"));

        // The Secret's new uid cannot open the names in the history.
        restore(&bob, &site.unseen("backup", "backup"), &path);
        site.settle();
        assert!(fix(&site.cluster, &app, 1).contains("generator has"));
        assert_eq!(app.live(&git)["data"]["token"], "MQ==");
        let bobs = story(&site.cluster, &["-n", &app.namespace, "--user=bob"]);
        let addition = bobs.iter().rfind(|it| it.contains(" data")).unwrap();
        assert!(!addition.contains("gone"), "{bobs:#?}");
    }
}

fn a_persons_item_stays_once_a_program_has_changed_it(site: &Site) {
    let web = deployment("web");
    let app = site.app("audit", SyncMode::Client, from_ref(&web));
    let set = |client: Client, value| {
        client.strategic_patch(&app.path_of(&web), &set_env("TOKEN", value)).success();
    };
    set(site.person("bob"), "1");
    set(site.controller(&app, "generator"), "2");
    site.settle();
    set(site.unseen("bob", "kubectl-edit"), "3");
    // The next write that it sees tells the guard that the program's value has gone.
    let label = json!({"metadata": {"labels": {"debug": "1"}}});
    site.person("bob").merge_patch(&app.path_of(&web), &label).success();
    site.settle();
    let plan = fix(&site.cluster, &app, 1);
    assert!(plan.contains("generator has written here before"), "{plan}");
    assert!(app.live(&web).to_string().contains("TOKEN"));
}

fn a_sync_takes_no_key_that_a_program_has_too(site: &Site) {
    let (settings, bob) = (config_map("settings"), site.person("bob"));
    for sync in [SyncMode::Client, SyncMode::Server] {
        let app = site.app("expose", sync, from_ref(&settings));
        let (path, program) = (app.path_of(&settings), site.controller(&app, "generator"));
        program.merge_patch(&path, &add("changed", "1")).success();
        bob.merge_patch(&path, &json!({"data": {"changed": "2", "shared": "1", "debug": "1"}}))
            .success();
        let metadata = json!({"name": "settings", "namespace": app.namespace});
        let shared = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"shared": "1"}});
        program.apply("generator", &shared).success();
        app.sync(from_ref(&settings));
        assert_eq!(app.live(&settings)["data"], json!({"a": "1", "changed": "2", "shared": "1"}));
    }
}
