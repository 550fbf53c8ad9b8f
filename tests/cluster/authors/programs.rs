//! A program is never denied or exposed, and what is no program is told why.

use std::slice::from_ref;

use serde_json::{Value, json};

use super::{Site, account, add, all_rules, edit_rules, fix, program, restore, told};
use crate::scan::scan;
use crate::support::manifests::{config_map, deployment, set_env};
use crate::support::{App, Client, SyncMode, TRACKING_ID};

#[test]
fn programs_are_not_harmed() {
    let site = Site::new();
    for mode in ["enforce", "expose"] {
        a_program_keeps_its_fields_and_is_counted_apart(&site, mode);
        a_restore_is_not_exposed(&site, mode);
    }
    a_library_is_a_controllers_only_where_the_guard_saw_that(&site);
    a_right_to_one_object_by_name_is_a_controllers(&site);
    a_programs_tampering_passes_and_is_high(&site);
    a_job_is_a_program_only_if_argo_cd_deployed_it(&site);
    a_pipelines_pod_is_judged_and_never_exposed(&site);
    the_platforms_writers_need_no_flag(&site);
    an_interface_may_keep_its_own_state(&site);
}

fn a_program_keeps_its_fields_and_is_counted_apart(site: &Site, mode: &str) {
    let (cluster, web) = (&site.cluster, deployment("web"));
    let app = site.app(mode, SyncMode::Client, from_ref(&web));
    let (home, user) = (&app.namespace, account(&app.namespace, "downscaler"));
    let downscaler = program(cluster, home, "downscaler", home, &edit_rules());
    let patch = json!({"metadata": {"annotations": {"original-replicas": "2"}}});
    let reply = downscaler.merge_patch(&app.path_of(&web), &patch);
    assert!(reply.succeeded() && reply.warnings.is_empty(), "{reply:?}");
    let record = site.guard.record(|it| it["user"] == user);
    assert_eq!([&record["decision"], &record["author"]], ["recorded", "program"]);

    app.sync(from_ref(&web));
    site.settle();
    let result = scan(cluster, &app, &[], 1);
    let rule = json!({"users": [user], "managers": ["downscaler"], "kinds": ["Deployment.apps"],
        "paths": ["metadata.annotations.original-replicas"]});
    assert_eq!(result["programs"][0]["allow"], json!([rule]));
    fix(cluster, &app, 1);
    assert_eq!(app.live(&web)["metadata"]["annotations"]["original-replicas"], "2");
}

fn a_restore_is_not_exposed(site: &Site, mode: &str) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = site.app(mode, SyncMode::Client, from_ref(&settings));
    let path = app.path_of(&settings);
    site.controller(&app, "generator").merge_patch(&path, &add("token", "1")).success();
    restore(cluster, &program(cluster, &app.namespace, "backup", "", &all_rules()), &path);
    assert_eq!(app.diff(from_ref(&settings)), None);
    app.sync(from_ref(&settings));
    site.settle();
    scan(cluster, &app, &[], 0);
    assert_eq!(app.live(&settings)["data"]["token"], "1");
}

fn a_library_is_a_controllers_only_where_the_guard_saw_that(site: &Site) {
    let cluster = &site.cluster;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "placeholder"}});
    let app = site.app("enforce", SyncMode::Client, from_ref(&secret));
    let filler = site.controller(&app, "filler").with_user_agent("OpenAPI-Generator");
    filler.merge_patch(&app.path_of(&secret), &add("password", "MQ==")).success();
    site.settle();
    let trusted = format!("data.password controller {}", account(&app.namespace, "filler"));
    assert_eq!(told(&scan(cluster, &app, &[], 0), "controllers"), [trusted]);

    cluster.kubectl(&["-n", &app.namespace, "delete", "drifthistory", "driftlock"]).success();
    assert_eq!(told(&scan(cluster, &app, &[], 1), "objects"), ["data.password unknown unsure"]);
    let text = cluster.driftlock(&["scan", "-n", &app.namespace]).exits(1).stdout;
    assert!(text.contains("Unsure, because OpenAPI-Generator wrote it"), "{text}");
    fix(cluster, &app, 1);
    assert_eq!(app.live(&secret)["data"]["password"], "MQ==");
}

fn a_right_to_one_object_by_name_is_a_controllers(site: &Site) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = site.app("enforce", SyncMode::Client, from_ref(&settings));
    let home = &app.namespace;
    let rules = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["settings"], "verbs": ["patch"]},
    ]);
    let rotator = program(cluster, home, "rotator", home, &rules);
    rotator.merge_patch(&app.path_of(&settings), &add("ca", "1")).success();
    let record = site.guard.record(|it| it["user"] == account(home, "rotator"));
    assert_eq!(record["decision"], "trusted");
    scan(cluster, &app, &[], 0);
}

/// External Secrets copies its own object's annotations to the Secret that it merges into.
fn a_programs_tampering_passes_and_is_high(site: &Site) {
    let settings = config_map("settings");
    let app = site.app("enforce", SyncMode::Client, from_ref(&settings));
    let mark = format!("{0}:external-secrets.io/ExternalSecret:{0}/settings", app.name);
    let patch = json!({"metadata": {"annotations": {TRACKING_ID: mark}}, "data": {"merged": "1"}});
    site.controller(&app, "merger").merge_patch(&app.path_of(&settings), &patch).success();
    let record = site.guard.record(|it| it["user"] == account(&app.namespace, "merger"));
    let first = &record["findings"][0];
    assert_eq!(
        [&record["decision"], &first["change"], &first["severity"]],
        ["recorded", "tampered", "high"]
    );
}

fn pod_of_job(site: &Site, app: &App, name: &'static str, is_in_git: bool) -> Client {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "tools"}]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": name, "namespace": app.namespace}, "spec": {"template": {"spec": pod}}});
    if is_in_git {
        app.sync(&[job]);
    } else {
        site.cluster.create(&job).success();
    }
    pod_with_rights(
        site,
        app,
        name,
        &[json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name})],
    )
}

fn pod_with_rights(site: &Site, app: &App, name: &'static str, owners: &[Value]) -> Client {
    site.cluster.grant(&account(&app.namespace, name), "", &edit_rules());
    site.cluster.pod_of(owners, &app.namespace, name, "tools").with_user_agent(name)
}

fn a_job_is_a_program_only_if_argo_cd_deployed_it(site: &Site) {
    let settings = config_map("settings");
    let app = site.app("enforce", SyncMode::Client, from_ref(&settings));
    let path = app.path_of(&settings);
    pod_of_job(site, &app, "certgen", true).merge_patch(&path, &add("ca", "1")).success();
    let denial =
        pod_of_job(site, &app, "by-hand", false).merge_patch(&path, &add("b", "1")).denial();
    assert!(denial.contains("nor to a Job that Argo CD deployed"), "{denial}");
}

fn a_pipelines_pod_is_judged_and_never_exposed(site: &Site) {
    let (cluster, web) = (&site.cluster, deployment("web"));
    let apply = |app: &App| {
        let mut manifest = set_env("DEBUG", "1");
        json_patch::merge(
            &mut manifest,
            &json!({"apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": "web", "namespace": app.namespace}}),
        );
        let pipeline = pod_with_rights(site, app, "ci", &[]);
        let apply = ["apply", "--server-side", "--field-manager=ci", "--validate=false"];
        pipeline.kubectl_on(&apply, &[manifest])
    };
    let denial = apply(&site.app("enforce", SyncMode::Client, from_ref(&web))).failure();
    assert!(denial.contains("its Pod belongs to no Deployment"), "{denial}");

    let app = site.app("expose", SyncMode::Client, from_ref(&web));
    let warning = apply(&app).stderr;
    assert!(warning.contains("not exposed: its writer may be a program"), "{warning}");
    site.settle();
    let path = "spec.template.spec.containers[name=web].env[name=DEBUG]";
    let found = format!("{path} unknown {} unsure", account(&app.namespace, "ci"));
    assert_eq!(told(&scan(cluster, &app, &[], 1), "objects"), [found]);
    cluster.kubectl(&["-n", &app.namespace, "delete", "drifthistory", "driftlock"]).success();
    scan(cluster, &app, &[], 1);
}

fn the_platforms_writers_need_no_flag(site: &Site) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = site.app("enforce", SyncMode::Client, from_ref(&settings));
    let infra = |name| account("openshift-infra", name);
    for (user, manager) in [
        ("system:controller:glbc".to_owned(), "glbc"),
        (infra("namespace-security-allocation-controller"), "cluster-policy-controller"),
        (
            infra("podsecurity-admission-label-syncer-controller"),
            "pod-security-admission-label-synchronization-controller",
        ),
    ] {
        let writer = cluster.impersonate(&user, &["editors"]).with_user_agent(manager);
        let patch = json!({"metadata": {"annotations": {manager: "1"}}});
        writer.merge_patch(&app.path_of(&settings), &patch).success();
        assert_eq!(site.guard.record(|it| it["user"] == user)["notes"], json!(["presumed"]));
    }
    scan(cluster, &app, &[], 0);
}

fn an_interface_may_keep_its_own_state(site: &Site) {
    let git = [config_map("kubernetes-dashboard-settings"), config_map("settings")];
    let app = site.app("enforce", SyncMode::Client, &git);
    let home = &app.namespace;
    let dashboard = program(&site.cluster, home, "kubernetes-dashboard", home, &edit_rules());
    let write = |object| {
        dashboard.with_user_agent("dashboard").merge_patch(&app.path_of(object), &add("b", "1"))
    };
    write(&git[0]).success();
    assert!(write(&git[1]).denial().contains("it writes for people"));
    site.settle();
    fix(&site.cluster, &app, 1);
    assert_eq!(app.live(&git[0])["data"]["b"], "1");
}

#[test]
fn an_exposed_field_that_is_taken_over_unseen_survives_the_sync() {
    let site = Site::new();
    for sync in [SyncMode::Client, SyncMode::Server] {
        let git = [deployment("web")];
        let app = site.app("expose", sync, &git);
        let (path, env) = (app.path_of(&git[0]), "/spec/template/spec/containers/0/env");
        let write = |writer: Client, operations: Value| {
            let mut object = site.cluster.get(&path).success();
            let patch: json_patch::Patch = serde_json::from_value(operations).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
            writer.put(&path, &object).success()
        };
        let add = |name| json!({"op": "add", "path": format!("{env}/0"), "value": {"name": name, "value": "1"}});
        let exposed = write(site.person("alice"), json!([add("LEFT"), add("TAKEN")]));
        let lines = &exposed["metadata"]["annotations"]["driftlock.dev/exposed"];
        assert!(lines.to_string().contains("TAKEN"), "{exposed:#}");
        let takeover = json!([{"op": "replace", "path": format!("{env}/0/value"), "value": "2"}]);
        write(site.unseen("operator", "operator"), takeover);

        app.sync(&git);
        let live = site.cluster.get(&path).success();
        let variables = live.pointer(env).unwrap().as_array().unwrap();
        assert!(variables.contains(&json!({"name": "TAKEN", "value": "2"})), "{sync:?}: {live:#}");
        assert!(variables.iter().all(|it| it["name"] != "LEFT"), "{sync:?}: {live:#}");
    }
}
