//! Fields that leave a Helm chart, and that a sync would leave in the cluster.

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync};
use crate::argo::{Argo, REMOTE};
use crate::support::{Guard, Repo, manifests};

const SECRET: &str = "
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Chart.Name }}
stringData:
  {{- range .Values.keys }}
  {{ . }}: hunter2
  {{- end }}
";

/// A chart for each mode, with a Secret that has these keys and a Deployment with this account.
fn commit(repo: &Repo, keys: &[&str], account: Option<&str>) {
    for Mode { name, .. } in Mode::ALL {
        let mut web = manifests::deployment(name);
        let patch = json!({"spec": {"template": {"spec": {"serviceAccountName": account}}}});
        json_patch::merge(&mut web, &patch);
        let chart = json!({"apiVersion": "v2", "name": name, "version": "1.0.0"});
        repo.commit(&[
            (&format!("{name}/Chart.yaml"), &chart.to_string()),
            (&format!("{name}/values.yaml"), &json!({"keys": keys}).to_string()),
            (&format!("{name}/templates/secret.yaml"), SECRET),
            (&format!("{name}/templates/web.yaml"), &format!("{web:#}")),
        ]);
    }
}

fn keys(application: &Application<'_>) -> Vec<String> {
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": application.mode.name}});
    let data = application.live(&secret)["data"].take();
    data.as_object().unwrap().keys().cloned().collect()
}

fn wait_for_record(guard: &Guard, application: &Application<'_>, decision: &str, path: &str) {
    guard.record(|record| {
        let is_it = |finding: &Value| finding["path"] == path && finding["change"] == "leftover";
        record["application"] == application.name
            && record["decision"] == decision
            && record["dryRun"] == false
            && record["findings"].as_array().unwrap().iter().any(is_it)
    });
}

fn recorded_by_default_and_removed_on_request(cluster: &str, flags: &[&str]) {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let namespace = argo.cluster.namespace("leftovers");
    commit(&repo, &["kept", "recorded", "removed"], Some("web"));
    let fields = json!({"spec": {"destination": {"name": cluster}}});
    let applications = Application::in_each_mode(&namespace, &repo, &fields);
    sync(&applications);
    // A replace leaves nothing behind.
    let [applied @ .., replaced] = &applications;

    let guard = argo.guard(&namespace, flags);
    commit(&repo, &["kept", "removed"], Some("web"));
    sync(&applications);
    for application in applied {
        assert_eq!(keys(application), ["kept", "recorded", "removed"]);
        wait_for_record(&guard, application, "recorded", "data.recorded");
    }
    drop(guard);

    let guard = argo.guard(&namespace, &[flags, &["--leftovers=remove"]].concat());
    commit(&repo, &["kept"], None);
    for application in applied.iter().filter(|it| it.mode.server_side_diff) {
        application.wait_for_out_of_sync(&["Deployment", "Secret"]);
    }
    sync(&applications);
    for application in &applications {
        let web = application.live(&manifests::deployment(application.mode.name));
        let pod = web["spec"]["template"]["spec"].to_string();
        assert!(!pod.contains("serviceAccount"), "{}: {pod}", application.name);
    }
    for application in applied {
        // Git had dropped the other key before removal was asked for.
        assert_eq!(keys(application), ["kept", "recorded"], "{}", application.name);
        wait_for_record(&guard, application, "cleaned", "data.removed");
    }
    assert_eq!(keys(replaced), ["kept"]);
    assert!(!guard.process.stdout().contains("hunter2"));
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn with_no_source() {
    recorded_by_default_and_removed_on_request("in-cluster", &[]);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn on_a_remote_cluster_with_argo_cds_api() {
    let flags = Argo::shared().api_flags(&["--argocd-cluster", REMOTE, "--argocd-namespace=none"]);
    recorded_by_default_and_removed_on_request(REMOTE, &flags);
}
