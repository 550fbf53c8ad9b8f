//! The guard's own chart, installed by Argo CD.

use std::process::Command;

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync};
use crate::argo::Argo;
use crate::support::{
    App, Daemon, Repo, SyncMode, User, free_port, http_get, manifests, repository, run, wait_for,
    wait_until,
};

const NAME: &str = "driftlock";

/// No Pod runs here, so this starts the Deployment's command under its service account.
fn run_pod(application: &Application<'_>, port: u16) -> Daemon {
    let deployment = application.live(&manifests::deployment(NAME));
    let pod = &deployment["spec"]["template"]["spec"];
    let args = pod["containers"][0]["args"].as_array().unwrap().iter();
    let args: Vec<_> =
        (args.map(|arg| arg.as_str().unwrap())).filter(|arg| !arg.contains("listen=")).collect();
    let account = pod["serviceAccountName"].as_str().unwrap();
    let account = (Argo::shared().cluster).service_account(&application.namespace, account);
    let metrics = format!("127.0.0.1:{}", free_port());
    let mut serve = account.driftlock_command(&args);
    serve.args(["--listen", &format!("127.0.0.1:{port}"), "--metrics-listen", &metrics]);
    let mut guard = Daemon::spawn(&mut serve);
    guard.wait_until("the guard", || http_get(&format!("http://{metrics}/readyz")).succeeded());
    guard
}

/// What the guard writes into objects that Argo CD manages.
fn written(application: &Application<'_>) -> [Value; 3] {
    let bundle = |kind| {
        let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": NAME}});
        application.live(&configuration)["webhooks"][0]["clientConfig"]["caBundle"].take()
    };
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "driftlock-certificates"}});
    [
        bundle("ValidatingWebhookConfiguration"),
        bundle("MutatingWebhookConfiguration"),
        application.live(&secret)["data"].take(),
    ]
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn it_stays_synced_after_the_guard_has_written_its_ca_bundle_its_token_and_its_rules() {
    let (cluster, repo, port) = (Argo::shared().cluster, Repo::new(), free_port());
    let mut copy = Command::new("cp");
    run(copy.arg("-R").arg(repository("charts/driftlock")).arg(repo.folder.path())).success();
    // No Pod runs, so the Service has to lead to this machine.
    let service = "{apiVersion: v1, kind: Service, metadata: {name: driftlock}, \
        spec: {type: ExternalName, externalName: localhost}}";
    repo.folder.write("driftlock/templates/service.yaml", service);
    let webhooks = "driftlock/templates/_webhooks.tpl";
    let template = std::fs::read_to_string(repo.folder.join(webhooks)).unwrap();
    repo.folder.write(webhooks, template.replace("port: 443", &format!("port: {port}")));
    repo.commit(&[]);
    let guarded = cluster.namespace_in_mode("guarded", "enforce");
    let only_this_test = format!("request.?namespace.orValue('') == '{guarded}'");
    let fields = json!({"spec": {"source": {"helm": {"releaseName": NAME, "valuesObject": {"webhook": {
        "matchConditions": [{"name": "only-this-test", "expression": only_this_test}],
    }}}}}});
    let namespace = cluster.namespace("chart");
    let applications = [Application::create(&namespace, &repo, NAME, Mode::DEFAULT, &fields)];
    let [application] = &applications;
    sync(&applications);
    assert_eq!(written(application), [const { Value::Null }; 3]);

    let _guard = run_pod(application, port);
    let certificates = wait_for("the CA bundles", || {
        Some(written(application)).filter(|all| !all.contains(&Value::Null))
    });
    wait_until("Argo CD to have seen them", || {
        application.refresh();
        ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"]
            .iter()
            .map(|kind| application.diff(kind)[0].clone())
            .all(|live| {
                live.contains("caBundle")
                    && (live.contains("/validate/") || live.contains("/mutate/"))
            })
    });
    let has_rules =
        |text: &str| text.contains("\"UPDATE\"") && text.contains(&format!("\"{guarded}\""));
    wait_until("Argo CD to have seen the rules", || {
        application.refresh();
        has_rules(&application.diff("MutatingWebhookConfiguration")[0])
    });
    let scan = cluster.driftlock(&["scan", "--app", &application.name]);
    assert!(scan.success().contains("No hidden drift"));
    // A replace wipes what Git does not say, the bundle too.
    for mode in Mode::ALL.iter().filter(|mode| mode.name != "replace") {
        application.change(&mode.fields());
        application.wait_for_out_of_sync(&[]);
        sync(&applications);
        assert!(written(application) == certificates, "{}", mode.name);
        let mutating = cluster.kubectl(&["get", "mutatingwebhookconfiguration", NAME, "-o=json"]);
        assert!(has_rules(&mutating.success()), "{}", mode.name);
    }

    let (app, settings) =
        (App::new(cluster, &guarded, SyncMode::Server), manifests::config_map("settings"));
    app.sync(std::slice::from_ref(&settings));
    let edit = json!({"data": {"stray": "1"}});
    let denial = cluster.user(User::Alice).merge_patch(&app.path_of(&settings), &edit).denial();
    assert!(denial.contains("+ data.stray"), "{denial}");
}
