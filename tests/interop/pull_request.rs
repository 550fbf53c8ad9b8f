//! `adopt` and `diff` from end to end, with Argo CD's own renders and syncs.

use serde_json::json;

use crate::application::{Application, Mode, sync};
use crate::argo::Argo;
use crate::support::{Repo, User, manifests, run};

const TEMPLATE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {{ toJson .Values.config }}\n";
const HOOK: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-install}}\n";

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn an_adopted_edit_is_checked_without_rights_and_then_scans_clean() {
    let (argo, repo) = (Argo::shared(), Repo::new());
    repo.commit(&[
        ("app/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("app/values.yaml", "config:\n  a: '1'\n"),
        ("app/templates/settings.yaml", TEMPLATE),
        ("app/templates/hook.yaml", HOOK),
    ]);
    let namespace = argo.cluster.namespace("adopt");
    let applications = [Application::create(&namespace, &repo, "app", Mode::DEFAULT, &json!({}))];
    sync(&applications);
    let (alice, login, local) =
        (argo.cluster.user(User::Alice), argo.argocd_login(), repo.folder.join("."));
    let settings = applications[0].path_of(&manifests::config_map("settings"));
    alice.merge_patch(&settings, &json!({"data": {"b": "2"}})).success();
    let logged_in =
        |mut command: std::process::Command| run(command.env("ARGOCD_CONFIG_DIR", login.path()));
    logged_in(alice.driftlock_command(&["adopt", "-n", &namespace, "--local", &local, "--yes"]))
        .success();

    let diff = ["diff", "--local", &local, "--no-live", "-o", "json"];
    let nobody = argo.cluster.impersonate("nobody", &[]);
    for command in [nobody.driftlock_command(&diff), crate::support::driftlock(&diff)] {
        let result = logged_in(command).exits(1).json();
        let added = json!([{"path": "data.b", "change": "added", "to": "2"}]);
        let change = result["applications"][0]["thisChange"].as_array().unwrap();
        assert_eq!((change.len(), &change[0]["differences"]), (1, &added), "{result:#}");
    }
    repo.commit(&[]);
    sync(&applications);
    logged_in(alice.driftlock_command(&["scan", "-n", &namespace])).success();
}
