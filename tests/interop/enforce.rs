//! In mode enforce, Argo CD's syncs pass and its UI's hidden edits do not.

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync};
use crate::argo::{Argo, REMOTE, wait_for_baselines};
use crate::support::{Guard, Repo, User, manifests, wait_for};

/// The second edition adds, changes and removes fields, and swaps one object for another.
fn edition(name: &str, is_second: bool) -> Vec<Value> {
    let (mut web, mut settings) = (manifests::deployment(name), manifests::config_map(name));
    let mut role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": name},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    if is_second {
        let container = &mut web["spec"]["template"]["spec"]["containers"][0];
        container["env"] = json!([{"name": "NEW", "value": "1"}]);
        container["image"] = json!("web:2");
        settings["data"] = json!({"b": "2"});
        role["rules"][0]["verbs"] = json!(["get", "list"]);
    }
    let kind = if is_second { "Secret" } else { "ServiceAccount" };
    let swapped = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    // Argo CD 2.14 creates a Role twice under `Replace=true`, and fails with or without a guard.
    let role = Some(role).filter(|_| name != "replace" || !Argo::shared().is_version_2());
    [web, settings, swapped].into_iter().chain(role).collect()
}

fn syncs_pass_and_a_ui_edit_is_denied(cluster: &str, flags: &[&str], ui: User) {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let namespace = argo.cluster.namespace_in_mode("enforce", "enforce");
    Guard::install_crds(argo.cluster);
    let guard = argo.guard(&namespace, flags);
    let commit = |is_second| {
        let [.., last] =
            Mode::ALL.map(|it| repo.commit_manifests(it.name, &edition(it.name, is_second)));
        last
    };
    commit(false);
    let fields = json!({"spec": {
        "destination": {"name": cluster},
        "ignoreDifferences": [{"kind": "ConfigMap", "jqPathExpressions": [".data.ignored"]}],
    }});
    let applications = Application::in_each_mode(&namespace, &repo, &fields);
    sync(&applications);
    let commit = commit(true);
    sync(&applications);
    // Where the UI shares the account, a prune is only presumed to be a sync's, and so is recorded.
    for record in guard.records() {
        assert!(record["author"] == "sync" && record["notes"] == json!(["presumed"]), "{record}");
        assert_ne!(record["user"], crate::support::User::Argo.name());
    }

    wait_for_baselines(&guard);
    for application in &applications {
        let name = application.mode.name;
        let (web, settings) = (manifests::deployment(name), manifests::config_map(name));
        let add_key = |key: &str| application.edit_in_ui(&settings, &json!({"data": {key: "1"}}));
        let managed = format!("(application {}, Git {})", application.name, &commit[..7]);
        let denial = wait_for("the commit in the denial", || {
            Some(add_key("stray").denial()).filter(|it| it.contains(&managed))
        });
        assert!(denial.contains("+ data.stray"), "{denial}");
        add_key("ignored").success();
        add_key("ignored-everywhere").success();

        // The UI sends a list whole.
        let mut containers =
            application.live(&web)["spec"]["template"]["spec"]["containers"].take();
        let edit = |containers: &Value| {
            let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
            application.edit_in_ui(&web, &patch)
        };
        containers[0]["image"] = json!("web:3");
        edit(&containers).success();
        containers[0]["securityContext"] = json!({"privileged": true});
        let denial = edit(&containers).denial();
        assert!(denial.contains("containers[name=web].securityContext"), "{denial}");
        application.wait_for_out_of_sync(&["Deployment"]);
    }
    let record = guard.record(|record| record["decision"] == "denied");
    assert_eq!(record["user"], ui.name());
    sync(&applications);
    if matches!(ui, User::ArgoUi) {
        wait_for("the person in the history, and the sync that undid the edit", || {
            let log = argo
                .cluster
                .driftlock(&["log", "-n", &namespace, "--user=admin", "-o=json"])
                .exits(0)
                .json();
            let is_told = |it: &&Value| {
                it["via"] == ui.name() && it["state"] == "gone" && it["ended"]["by"] == "sync"
            };
            (log["entries"].as_array()?.iter().filter(is_told).count() == applications.len())
                .then_some(())
        });
    }
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn beside_argo_cd_with_its_api() {
    let flags = Argo::shared().api_flags(&[]);
    syncs_pass_and_a_ui_edit_is_denied("in-cluster", &flags, User::ArgoUi);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn beside_argo_cd_with_git() {
    syncs_pass_and_a_ui_edit_is_denied("in-cluster", &["--git"], User::ArgoUi);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn on_a_remote_cluster_where_syncs_and_the_ui_share_one_user() {
    // With another namespace the guard finds no Argo CD in its cluster, and has only the API.
    let flags = Argo::shared().api_flags(&["--argocd-cluster", REMOTE, "--argocd-namespace=none"]);
    syncs_pass_and_a_ui_edit_is_denied(REMOTE, &flags, User::ArgoRemote);
}
