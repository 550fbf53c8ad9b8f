//! Objects that people made by hand: in a scan, at the guard, and in `fix`.

mod guard;
mod rebuild;

use serde_json::{Value, json};

use crate::project::Project;
use crate::support::manifests::{config_map, deployment};
use crate::support::{Client, Output, Scratch, SyncMode, User};

/// Each as `CAUSE KIND/NAME SEVERITY`, and then the names of those that need it.
fn lines(result: &Value, key: &str) -> Vec<String> {
    let line = |it: &Value| {
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        let object = format!("{}/{}", word(&it["object"]["kind"]), word(&it["object"]["name"]));
        let needed_by = it["neededBy"].as_array().unwrap().iter().map(|it| word(&it["name"]));
        let words = [word(&it["cause"]), object, word(&it["severity"])];
        Vec::from_iter(words.into_iter().chain(needed_by)).join(" ")
    };
    let mut lines = Vec::from_iter(result[key].as_array().unwrap().iter().map(line));
    lines.sort();
    lines
}

/// The status of an Application that has synced `manifests` to `namespace`.
fn listing(namespace: &str, manifests: &[Value]) -> Value {
    let resource = |it: &Value| {
        let group = it["apiVersion"].as_str().unwrap().split_once('/').map_or("", |it| it.0);
        json!({"group": group, "kind": it["kind"], "namespace": namespace, "name": it["metadata"]["name"]})
    };
    json!({"status": {"resources": Vec::from_iter(manifests.iter().map(resource))}})
}

/// A Deployment that leaves its replicas open, and takes its variables from `sources`.
fn workload(name: &str, sources: &Value) -> Value {
    let mut workload = deployment(name);
    workload["spec"].as_object_mut().unwrap().remove("replicas");
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] = sources.clone();
    workload
}

pub struct Site {
    pub project: Project,
    pub alice: Client,
}

impl Site {
    fn new(git: &[Value]) -> Self {
        let project = Project::new(SyncMode::Client);
        project.release(git);
        project.update_application(&listing(&project.app.namespace, git));
        Self { alice: project.cluster.user(User::Alice), project }
    }

    #[track_caller]
    fn kubectl(&self, command: &str) -> Output {
        let words = Vec::from_iter(command.split(' '));
        self.alice.kubectl(&[&["-n", &self.project.app.namespace], &words[..]].concat())
    }

    fn run_as(&self, client: &Client, command: &str, flags: &[&str]) -> Output {
        let app = &self.project.app;
        client.driftlock(
            &[&[command, "-n", &app.namespace, "--argocd-cluster", &app.name], flags].concat(),
        )
    }

    #[track_caller]
    fn scan(&self, flags: &[&str], status: i32) -> Value {
        let flags = [&["--unmanaged=record", "-o=json"], flags].concat();
        self.run_as(&self.alice, "scan", &flags).exits(status).json()
    }
}

fn shop() -> Site {
    let sources = json!([{"secretRef": {"name": "login"}}, {"configMapRef": {"name": "flags"}}]);
    Site::new(&[workload("web", &sources), workload("api", &json!([])), config_map("settings")])
}

#[test]
fn a_scan_lists_what_people_made_and_nothing_of_programs() {
    let site = shop();
    let (cluster, app) = (site.project.cluster, &site.project.app);
    let clean = site.scan(&[], 0);
    assert_eq!(lines(&clean, "unmanaged"), [""; 0]);
    assert_eq!(clean["missing"].as_array().unwrap().len(), 2, "{clean:#}");

    for command in [
        "create secret generic login --from-literal=password=hunter2",
        "create service loadbalancer redis --tcp=6379",
        "create serviceaccount empty",
        "scale deployment/web --replicas=0",
        "scale deployment/api --replicas=3",
        "delete configmap/settings",
        "create configmap settings --from-literal=a=1",
        &format!("label namespace {} pod-security.kubernetes.io/enforce=privileged", app.namespace),
    ] {
        site.kubectl(command).success();
    }
    let mut copy = app.marked(&config_map("settings"));
    copy["metadata"]["name"] = json!("copy");
    cluster.with_user_agent("replicator").create(&copy).success();
    site.kubectl("label configmap/copy seen=1").success();
    // Argo CD lists the copy for its mark.
    let listed = [deployment("web"), deployment("api"), config_map("settings"), copy];
    site.project.update_application(&listing(&app.namespace, &listed));

    let result = site.scan(&[], 1);
    let expected = [
        "created Secret/login medium web".to_owned(),
        "created Service/redis high".to_owned(),
        format!("edited Namespace/{} high", app.namespace),
        "recreated ConfigMap/settings medium".to_owned(),
        "scaled Deployment/api medium".to_owned(),
        "scaled Deployment/web high".to_owned(),
    ];
    assert_eq!(lines(&result, "unmanaged"), expected);
    assert_eq!(lines(&result, "unknownMakers"), ["created ServiceAccount/empty medium"]);
    assert_eq!(result["missing"][0]["object"]["name"], "flags");
    let text = site.run_as(&site.alice, "scan", &["--unmanaged=record"]).exits(1).stdout;
    let needs = format!("Deployment {}/web needs it.", app.namespace);
    assert!(
        text.contains(&needs) && text.contains("(unmanaged)") && !text.contains("hunter2"),
        "{text}"
    );
    let page = site.run_as(&site.alice, "scan", &["--unmanaged=record", "-o=html"]).exits(1).stdout;
    assert!(page.contains("Not in Git") && page.contains(&needs), "{page}");

    // What is not selected still needs and autoscales.
    site.kubectl("autoscale deployment/api --max=5").success();
    assert_eq!(lines(&site.scan(&["secret/login"], 1), "unmanaged"), expected[..1]);
    assert_eq!(lines(&site.scan(&["deployments"], 1), "unmanaged"), expected[5..]);
    site.scan(&["secrets", "--fail-on=high"], 0);
    site.run_as(&site.alice, "scan", &["secrets", "--unmanaged=ignore"]).success();
}

#[test]
fn a_tenant_gets_a_complete_answer_for_what_they_may_make() {
    let site = shop();
    let (cluster, namespace) = (site.project.cluster, &site.project.app.namespace);
    let user = format!("tenant-of-{namespace}");
    let all = json!(["list", "get", "create"]);
    let rule = |group, resources: &[&str], verbs: &Value| json!([{"apiGroups": [group], "resources": resources, "verbs": verbs}]);
    cluster.grant(&user, namespace, &rule("", &["configmaps", "secrets"], &all));
    cluster.grant(&user, namespace, &rule("apps", &["deployments"], &all));
    cluster.grant(&user, "", &rule("argoproj.io", &["applications"], &json!(["list"])));
    site.kubectl("create configmap flags --from-literal=a=1").success();
    let tenant = cluster.impersonate(&user, &[]);
    let scan = |status| {
        site.run_as(&tenant, "scan", &["--unmanaged=record", "-o=json"]).exits(status).json()
    };
    let result = scan(1);
    assert_eq!(lines(&result, "unmanaged"), ["created ConfigMap/flags medium web"]);
    assert!(result["notSearched"].as_array().unwrap().iter().any(|it| it["kind"] == "RoleBinding"));

    // They may not list autoscalers, so a scaling is named and not counted.
    site.kubectl("scale deployment/api --replicas=0").success();
    assert_eq!(lines(&scan(1), "unknownMakers"), ["scaled Deployment/api high"]);

    cluster.grant(&user, namespace, &rule("", &["services"], &json!(["create"])));
    assert_eq!(scan(2)["notScanned"][0]["kind"], "Service");
}

#[test]
fn fix_deletes_only_when_told_and_a_restore_brings_it_back() {
    let site = shop();
    for command in [
        "create secret generic token --from-literal=password=hunter2",
        "create configmap flags --from-literal=a=1",
        "create service nodeport redis --tcp=6379",
        "create job once --image=tool",
        "create role reader --verb=get --resource=pods",
        "create rolebinding reader --role=reader --user=bob",
        "create rolebinding own --clusterrole=view --group=editors",
    ] {
        site.kubectl(command).success();
    }
    site.kubectl("create configmap mounted --from-literal=a=1").success();
    let (cluster, namespace) = (site.project.cluster, &site.project.app.namespace);
    cluster.service_account(namespace, "default");
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1"});
    let container =
        json!({"name": "db", "image": "db", "envFrom": [{"configMapRef": {"name": "mounted"}}]});
    let pod = json!({"metadata": {"name": "db", "ownerReferences": [owner]}, "spec": {"containers": [container]}});
    cluster.post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).success();
    let service = || site.kubectl("get service/redis -o=jsonpath={.spec}").success();
    let (before, spec) = (lines(&site.scan(&[], 1), "unmanaged"), service());
    site.run_as(&site.alice, "fix", &["--yes"]).success();
    site.run_as(&site.alice, "fix", &["--unmanaged", "--dry-run"]).exits(1);
    assert_eq!(lines(&site.scan(&[], 1), "unmanaged"), before);

    // A selection does not hide who needs the object.
    let named = site.run_as(
        &site.alice,
        "fix",
        &["configmap/flags", "--unmanaged", "--yes", "--include-unknown"],
    );
    assert!(named.exits(1).stdout.contains("/web needs it"));

    let folder = Scratch::new();
    let backup = folder.join("backup.json");
    site.run_as(&site.alice, "fix", &["--unmanaged", "--yes", "--backup", &backup]).exits(1);
    let left = [
        "created ConfigMap/flags medium web",
        "created ConfigMap/mounted medium",
        "created RoleBinding/own high",
        "created Secret/token medium",
    ];
    assert_eq!(lines(&site.scan(&[], 1), "unmanaged"), left);
    assert!(!std::fs::read_to_string(&backup).unwrap().contains("token"));

    let restore = || site.alice.driftlock(&["fix", "--restore", &backup, "--yes"]).success();
    assert!(restore().contains("4 objects to restore."));
    assert_eq!((lines(&site.scan(&[], 1), "unmanaged"), service()), (before, spec));
    assert!(restore().contains("Nothing to restore."));
}

#[test]
fn fix_keeps_a_tokens_account_and_restores_a_pod_that_was_debugged() {
    let site = shop();
    let (cluster, namespace) = (site.project.cluster, &site.project.app.namespace);
    cluster.service_account(namespace, "default");
    let create = |plural: &str, object: Value| {
        let path = format!("/api/v1/namespaces/{namespace}/{plural}?fieldManager=kubectl-create");
        site.alice.post(&path, &object).success();
    };
    create("serviceaccounts", json!({"metadata": {"name": "ci", "labels": {"team": "a"}}}));
    let metadata =
        json!({"name": "key", "annotations": {"kubernetes.io/service-account.name": "ci"}});
    create("secrets", json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}));
    site.kubectl("run shell --image=tool").success();
    site.kubectl("debug shell --image=tool --profile=general").success();

    let folder = Scratch::new();
    let backup = folder.join("backup.json");
    let flags =
        ["serviceaccounts,pods", "--unmanaged", "--include-unknown", "--yes", "--backup", &backup];
    let text = site.run_as(&site.alice, "fix", &flags).exits(1).stdout;
    assert!(text.contains("/key needs it") && text.contains("deletes 1 object"), "{text}");
    site.kubectl("get pod/shell").failure();
    site.alice.driftlock(&["fix", "--restore", &backup, "--yes"]).success();
    site.kubectl("get pod/shell serviceaccount/ci").success();
}

#[test]
fn one_commands_edits_are_summed_up() {
    let git = ["a", "b", "c"].map(config_map);
    let site = Site::new(&git);
    for manifest in &git {
        let path = format!("{}?fieldManager=helm", site.project.app.path_of(manifest));
        site.alice.merge_patch(&path, &json!({"data": {"one": "1", "two": "2"}})).success();
    }
    let all = site.run_as(&site.alice, "scan", &[]).exits(1).stdout;
    assert!(
        all.contains("One command: 6 findings in 3 objects") && !all.contains("data.one"),
        "{all}"
    );
    let one = site.run_as(&site.alice, "scan", &["configmap/a"]).exits(1).stdout;
    assert!(one.contains("+ data.one"), "{one}");
}
