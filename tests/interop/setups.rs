//! With no flag and no chart value, driftlock fits each way that Argo CD is set up.

use std::slice::from_ref;

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync};
use crate::argo::{Argo, TENANT_NAMESPACE};
use crate::support::{
    Cluster, Guard, Options, Repo, TRACKING_ID, User, helm_template, manifests, run, wait_until,
};

const METHOD: &str = "application.resourceTrackingMethod";
const LABEL_KEY: &str = "application.instanceLabelKey";
const DEBUG: &str = "spec.template.spec.containers[name=web].env[name=DEBUG]";

/// A cluster with a guard that has the chart's rights, and is never restarted.
struct Guarded {
    guard: Guard,
    cluster: Cluster,
    repo: Repo,
}

impl Guarded {
    fn new() -> Self {
        let cluster = Cluster::private(Options::default());
        cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "driftlock"}})).success();
        Guard::install_crds(&cluster);
        for object in helm_template(&[]) {
            if object["apiVersion"] == "rbac.authorization.k8s.io/v1" {
                cluster.create(&object).success();
            }
        }
        let account = cluster.service_account("driftlock", "driftlock");
        let guard = Guard::start_as(&cluster, &account, &["--webhook-configuration=driftlock"]);
        guard.register_with(None, &["webhook.failurePolicy=Fail"]);
        Self { guard, cluster, repo: Repo::new() }
    }

    /// Syncs a new Application until its Deployment has `mark`, since Argo CD takes a moment to
    /// follow its settings. Then it syncs a commit that adds fields, which only a sync may.
    fn deploy<'a>(
        &self,
        argo: &'a Argo<'a>,
        namespace: &str,
        (mode, fields): (Mode, &Value),
        mark: &str,
    ) -> Application<'a> {
        let (mut web, mut settings) = (manifests::deployment("web"), manifests::config_map("web"));
        self.repo.commit_manifests("app", &[web.clone(), settings.clone()]);
        let application = Application::create_in(argo, namespace, &self.repo, "app", mode, fields);
        wait_until(mark, || {
            sync(from_ref(&application));
            let live = self.cluster.get(&web_in(namespace)).success();
            live["metadata"].pointer(mark).is_some()
        });
        web["spec"]["template"]["spec"]["containers"][0]["workingDir"] = json!("/srv");
        settings["data"]["b"] = json!("2");
        self.repo.commit_manifests("app", &[web, settings]);
        sync(from_ref(&application));
        application
    }

    /// `name` is the Application's, as its marks write it.
    #[track_caller]
    fn assert_covers(&self, namespace: &str, name: &str) {
        let alice = self.cluster.user(User::Alice);
        let edit = || alice.strategic_patch(&web_in(namespace), &manifests::set_env("DEBUG", "1"));
        let denial = edit().denial();
        assert!(denial.contains(DEBUG) && denial.contains(name), "{denial}");
        let clean = self.scan(name, 0);
        assert_eq!((&clean["judged"], &clean["findings"]), (&json!(2), &json!(0)), "{clean}");

        self.set_mode(namespace, "audit");
        wait_until("the audit mode", || edit().succeeded());
        assert_eq!(self.scan(name, 1)["findings"], 1);
        alice.driftlock(&["fix", "-n", namespace, "--dry-run"]).stdout.find(DEBUG).unwrap();
        alice.kubectl(&["-n", namespace, "set", "env", "deploy/web", "DEBUG-"]).success();
        self.set_mode(namespace, "enforce");
        let probe = format!("{}?dryRun=All", web_in(namespace));
        wait_until("the enforce mode", || {
            alice.strategic_patch(&probe, &manifests::set_env("DEBUG", "1")).status == 403
        });
    }

    /// The Application's entry in a scan of the whole cluster.
    #[track_caller]
    fn scan(&self, name: &str, exit_status: i32) -> Value {
        let scan = self.cluster.driftlock(&["scan", "-A", "-o", "json"]).exits(exit_status).json();
        let entry = scan["applications"].as_array().unwrap().iter().find(|it| it["name"] == name);
        entry.unwrap_or_else(|| panic!("{name} was not scanned: {scan:#}")).clone()
    }

    fn set_mode(&self, namespace: &str, mode: &str) {
        let patch = json!({"metadata": {"labels": {"driftlock.dev/mode": mode}}});
        self.cluster.merge_patch(&format!("/api/v1/namespaces/{namespace}"), &patch).success();
    }

    fn assert_only_alice_was_noticed(&self) {
        let mut records = self.guard.records();
        records.retain(|it| it["user"] != User::Alice.name());
        assert_eq!(records, [] as [Value; 0]);
    }
}

fn web_in(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments/web")
}

fn pointer(map: &str, key: &str) -> String {
    format!("/{map}/{}", key.replace('/', "~1"))
}

/// Argo CD in `gitops`, under accounts that only its workloads reveal.
fn install_in_gitops(cluster: &Cluster) -> Argo<'_> {
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "gitops"}})).success();
    let components = [("application-controller", "deployer"), ("server", "console")];
    let accounts = components.map(|(component, account)| {
        let mut workload = manifests::deployment(account);
        workload["metadata"]["namespace"] = json!("gitops");
        workload["metadata"]["labels"] =
            json!({"app.kubernetes.io/part-of": "argocd", "app.kubernetes.io/component": component});
        workload["spec"]["template"]["spec"]["serviceAccountName"] = json!(account);
        cluster.create(&workload).success();
        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        cluster.grant(&format!("system:serviceaccount:gitops:{account}"), "", &everything);
        cluster.service_account("gitops", account)
    });
    Argo::start(cluster, "gitops", &accounts)
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn one_guard_follows_an_argo_cd_through_its_set_ups() {
    let site = Guarded::new();
    let (cluster, argo) = (&site.cluster, install_in_gitops(&site.cluster));
    let [client, _, server, _, replace] = Mode::ALL;
    let annotation = pointer("annotations", TRACKING_ID);
    let check = |stem: &str, mode: Mode, mark: &str| {
        let namespace = cluster.namespace_in_mode(stem, "enforce");
        let application = site.deploy(&argo, &namespace, (mode, &json!({})), mark);
        site.assert_covers(&namespace, &application.name);
        assert_eq!(site.scan(&application.name, 0)["listed"], 2);
        application
    };

    // The default method depends on the version.
    let _default = check("default", client, "");
    argo.set(&json!({METHOD: "label"}));
    let label = pointer("labels", "app.kubernetes.io/instance");
    let labelled = [client, server, replace].map(|mode| check("label", mode, &label));
    argo.set(&json!({METHOD: "annotation"}));
    let _annotated = check("annotation", client, &annotation);
    for not_synced_since in &labelled {
        site.assert_covers(&not_synced_since.namespace, &not_synced_since.name);
    }
    sync(&labelled);
    argo.set(&json!({METHOD: "label", LABEL_KEY: "example.com/app"}));
    let _other_label = check("label-key", client, &pointer("labels", "example.com/app"));
    argo.set(&json!({METHOD: "annotation", "installationID": "eu"}));
    let id = pointer("annotations", "argocd.argoproj.io/installation-id");
    let _with_id = check("installation", client, &id);

    let namespace = cluster.namespace_in_mode("tenant", "enforce");
    let fields = json!({"metadata": {"namespace": TENANT_NAMESPACE}});
    let tenant = site.deploy(&argo, &namespace, (client, &fields), &annotation);
    site.assert_covers(&namespace, &format!("{TENANT_NAMESPACE}_{}", tenant.name));

    judges_managed_namespace_metadata(&site, &argo);
    passes_impersonated_syncs(&site, &argo);
    site.assert_only_alice_was_noticed();
    let status = cluster.driftlock(&["status"]).success();
    assert!(status.contains("the guard follows the Argo CD in gitops"), "{status}");
}

fn judges_managed_namespace_metadata(site: &Guarded, argo: &Argo<'_>) {
    const LEVEL: &str = "pod-security.kubernetes.io/warn";
    let (alice, path) = (site.cluster.user(User::Alice), "/api/v1/namespaces/declared");
    let declare = |labels: Value| {
        json!({"spec": {"syncPolicy": {
            "syncOptions": ["CreateNamespace=true"], "managedNamespaceMetadata": {"labels": labels},
        }}})
    };
    let fields = declare(json!({LEVEL: "restricted", "driftlock.dev/mode": "enforce"}));
    let application = site.deploy(argo, "declared", (Mode::DEFAULT, &fields), "");
    application.change(&declare(json!({"team": "shop"})));
    sync(from_ref(&application));
    assert_eq!(site.cluster.get(path).success()["metadata"]["labels"]["team"], "shop");
    let weaken =
        || alice.merge_patch(path, &json!({"metadata": {"labels": {LEVEL: "privileged"}}}));
    let denial = weaken().denial();
    assert!(denial.contains(LEVEL) && denial.contains(&application.name), "{denial}");
    assert_eq!(site.scan(&application.name, 0)["findings"], 0);

    application.change(&declare(json!({"driftlock.dev/mode": "audit"})));
    sync(from_ref(&application));
    wait_until("the audit mode", || weaken().succeeded());
    assert!(application.out_of_sync().is_empty());
    assert_eq!(site.scan(&application.name, 1)["findings"], 1);
    alice.merge_patch(path, &json!({"metadata": {"labels": {LEVEL: "restricted"}}})).success();
}

fn passes_impersonated_syncs(site: &Guarded, argo: &Argo<'_>) {
    let accounts = json!([{"server": "*", "namespace": "*", "defaultServiceAccount": "releaser"}]);
    let project = "/apis/argoproj.io/v1alpha1/namespaces/gitops/appprojects/default";
    let patch = json!({"spec": {"destinationServiceAccounts": accounts}});
    site.cluster.merge_patch(project, &patch).success();
    argo.set(&json!({"application.sync.impersonation.enabled": "true"}));
    let [client, _, server, _, replace] = Mode::ALL;
    for mode in [client, server, replace] {
        let namespace = site.cluster.namespace_in_mode("impersonated", "enforce");
        let user = format!("system:serviceaccount:{namespace}:releaser");
        let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        site.cluster.grant(&user, &namespace, &rules);
        let application = site.deploy(argo, &namespace, (mode, &json!({})), "");
        site.assert_covers(&namespace, &application.name);

        // That the sync fails without the account's rights shows that it was made with them.
        site.cluster.kubectl(&["-n", &namespace, "delete", "rolebindings", "--all"]).success();
        wait_until("a sync without rights", || {
            application.call("POST", "/sync?", &json!({})).success();
            let state = application.wait_for("the end of a sync", |mut live| {
                live.get("operation").is_none().then(|| live["status"]["operationState"].take())
            });
            state.to_string().contains(&user)
        });
    }
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn on_a_second_api_server_the_objects_and_the_users_login_are_enough() {
    let (site, hub) = (Guarded::new(), Argo::shared());
    let secret = hub.add_cluster("edge", &site.cluster);
    let fields = json!({"spec": {"destination": {"name": "edge"}}});
    let [client, _, server, _, replace] = Mode::ALL;
    let applications = [client, server, replace].map(|mode| {
        let namespace = site.cluster.namespace_in_mode("edge", "enforce");
        let application = site.deploy(hub, &namespace, (mode, &fields), "");
        site.assert_covers(&namespace, &application.name);
        application
    });
    site.assert_only_alice_was_noticed();
    let Application { name, namespace, .. } = &applications[0];
    let in_ui = json!({"data": {"stray": "1"}});
    let denial = applications[0].edit_in_ui(&manifests::config_map("web"), &in_ui).denial();
    assert!(denial.contains("+ data.stray"), "{denial}");

    let on_the_hub = hub.cluster.driftlock(&["scan", "-A", "-o", "json"]).json();
    let elsewhere = on_the_hub["elsewhere"].as_array().unwrap();
    assert!(elsewhere.iter().any(|it| it["name"] == *name && it["destination"] == "edge"));

    let login = hub.argocd_login();
    let mut scan = site.cluster.driftlock_command(&["scan", "-n", namespace]);
    scan.env("ARGOCD_CONFIG_DIR", login.path());
    let output = run(&mut scan).exits(0);
    assert!(
        output.stdout.starts_with("Via Kubernetes. Baseline: Git, from the Argo CD at localhost:"),
        "{output:#?}"
    );
    let scan = run(scan.args(["-o", "json"])).json();
    let covered = &scan["applications"][0];
    assert_eq!(json!([covered["name"], covered["listed"], covered["judged"]]), json!([name, 2, 2]));
    drop(applications);
    hub.cluster.delete(&secret).success();
}
