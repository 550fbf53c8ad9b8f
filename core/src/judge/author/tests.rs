use serde_json::{Value, json};

use super::Author::{Controller, Kubernetes, Person, Program, Sync, Unknown};
use super::*;
use crate::argo::{Installation, LAST_APPLIED, TRACKING_ID};
use crate::json::Document;
use crate::judge::{Operation, Request, Versioned};

const OPERATOR: &str = "system:serviceaccount:tools:operator";
const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";
const MANAGER: &str = "system:serviceaccount:kube-system:argocd-manager";
const ROLE: &str = "arn:aws:sts::111122223333:assumed-role/deployer/1767000001";

/// How a request writes.
#[derive(Clone, Copy, Debug)]
enum Write {
    /// It adds a key, and names this field manager.
    Named(&'static str),
    /// It adds a key, and its user agent gives it this manager.
    Agent(&'static str),
    /// A client-side apply of Git's manifest under this manager.
    Apply(&'static str),
    /// It folds kubectl's entry of managedFields into Argo CD's.
    Migration,
    Delete,
}
use Write::{Agent, Apply, Delete, Migration, Named};

fn entry(manager: &str, operation: &str, fields: &Value) -> Value {
    json!({"manager": manager, "operation": operation, "time": "2027-01-05T17:00:00Z", "fieldsV1": fields})
}

fn versions(write: Write) -> [Value; 2] {
    let applied = json!({"f:metadata": {"f:annotations": {format!("f:{LAST_APPLIED}"): {}}}});
    let mark = json!({TRACKING_ID: "shop:/ConfigMap:shop/settings"});
    let mut old = json!({"metadata": {"annotations": mark}, "data": {"a": "1"}});
    let by_hand = entry("kubectl-client-side-apply", "Update", &applied);
    let status = entry("has-status", "Update", &json!({"f:status": {}}));
    old["metadata"]["managedFields"] = json!([by_hand, status]);
    let mut new = old.clone();
    match write {
        Named(manager) | Agent(manager) => {
            new["data"]["b"] = json!("2");
            let added = entry(manager, "Update", &json!({"f:data": {"f:b": {}}}));
            new["metadata"]["managedFields"] = json!([by_hand, added]);
        }
        Apply(manager) => {
            let manifest = json!({"metadata": {"annotations": mark}}).to_string();
            new["metadata"]["annotations"][LAST_APPLIED] = json!(manifest);
            new["metadata"]["managedFields"] = json!([entry(manager, "Update", &applied)]);
        }
        Migration => {
            new["metadata"]["managedFields"] =
                json!([entry("argocd-controller", "Apply", &applied)]);
        }
        Delete => {}
    }
    [old, new]
}

fn requester(user: &str, write: Write, pod: Option<PodLookup>) -> Requester {
    let [old, new] = versions(write).map(|it| Document::from_value(&it).unwrap());
    let is_delete = matches!(write, Delete);
    let request = Request {
        uid: "1".into(),
        kind: Versioned::default(),
        resource: Versioned::default(),
        sub_resource: "".into(),
        namespace: "shop".into(),
        name: "settings".into(),
        operation: if is_delete { Operation::Delete } else { Operation::Update },
        user: user.into(),
        groups: Vec::new(),
        pod: pod.map(|_| "pod-1".into()),
        manager: match write {
            Named(manager) | Apply(manager) => Some(manager.into()),
            Agent(_) | Migration | Delete => None,
        },
        dry_run: false,
        object: (!is_delete).then(|| new.root()),
        old_object: Some(old.root()),
    };
    of_request(&request, &Installation::default(), pod.unwrap_or_default())
}

#[test]
fn a_pods_author_follows_from_its_workload_its_rights_and_its_tool() {
    for (write, pod, expected) in [
        (Agent("injector"), PodLookup::Controller, Controller),
        (Agent("fabric8-kubernetes-client"), PodLookup::Controller, Controller),
        (Agent("ansible-operator"), PodLookup::Controller, Controller),
        (Agent("has-status"), PodLookup::Program, Controller),
        (Agent("kopf"), PodLookup::Program, Program),
        (Agent("OpenAPI-Generator"), PodLookup::Program, Program),
        (Delete, PodLookup::Controller, Program),
        (Agent("injector"), PodLookup::Failed, Program),
        (Named("ci"), PodLookup::OneOff, Unknown),
        (Named("kubectl-set"), PodLookup::Controller, Person),
        (Agent("curl"), PodLookup::Failed, Person),
        (Agent("ansible-playbook"), PodLookup::Program, Person),
    ] {
        assert_eq!(requester(OPERATOR, write, Some(pod)).author, expected, "{write:?} {pod:?}");
    }
    assert_eq!(requester(OPERATOR, Agent("injector"), None).author, Unknown);
}

#[test]
fn a_program_that_writes_for_people_is_a_person_and_its_operator_is_not() {
    let author = |account: &str| {
        let user = format!("system:serviceaccount:tools:{account}");
        requester(&user, Agent("Go-http-client"), Some(PodLookup::Controller)).author
    };
    for account in [
        "argocd-agent-agent",
        "kargo-api",
        "portal-backstage",
        "awx",
        "jenkins",
        "atlantis",
        "kubernetes-mcp-server",
        "kubernetes-dashboard-api",
        "team-argocd-server",
    ] {
        assert_eq!(author(account), Person, "{account}");
    }
    for account in [
        "kargo-controller",
        "awx-operator-controller-manager",
        "jenkins-operator",
        "mcpy",
        "grafana-dashboard-sync",
    ] {
        assert_eq!(author(account), Controller, "{account}");
    }
}

#[test]
fn a_sync_is_known_or_presumed_and_a_persons_tool_is_neither() {
    let (known, presumed) = (Some(Reason::KnownAccount), Some(Reason::Presumed));
    let (sync, replace) = (Apply("argocd-controller"), Agent("argocd-application-controller"));
    let admins = "arn:aws:sts::111122223333:assumed-role/argocd-admins/alice";
    for (user, write, expected) in [
        (ARGO, sync, &known),
        (ARGO, Delete, &known),
        (ARGO, Named("kubectl-set"), &None),
        (ARGO, Apply("kubectl-client-side-apply"), &presumed),
        ("system:serviceaccount:argocd:cd-argocd-app-controller", sync, &known),
        ("system:serviceaccount:akuity:argocd-application-controller", sync, &presumed),
        ("system:serviceaccount:tenant:argocd-application-controller", sync, &None),
        (MANAGER, sync, &known),
        (MANAGER, replace, &known),
        (MANAGER, Migration, &presumed),
        (MANAGER, Delete, &presumed),
        (MANAGER, Named("argocd-controller"), &presumed),
        (MANAGER, Named("kubectl-set"), &None),
        (MANAGER, Agent("curl"), &None),
        (MANAGER, Agent("argocd-server"), &None),
        (ROLE, sync, &presumed),
        (ROLE, replace, &presumed),
        (ROLE, Migration, &presumed),
        (ROLE, Delete, &None),
        (ROLE, Named("argocd-controller"), &None),
        (ROLE, Named("argocd-application-controller"), &None),
        (admins, Delete, &presumed),
        ("arn:aws:iam::111122223333:role/teams/hub", sync, &presumed),
        ("arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_admin/alice", sync, &None),
        ("hub@project.iam.gserviceaccount.com", sync, &presumed),
        ("serviceAccount:project.svc.id.goog[argocd/hub]", sync, &presumed),
        ("0f8fad5b-d9cb-469f-a165-70867728950e", sync, &presumed),
        ("alice@example.com", sync, &None),
    ] {
        let Requester { author, reason } = requester(user, write, None);
        assert_eq!(&(author == Sync).then_some(reason), expected, "{user} {write:?}");
    }
}

#[test]
fn a_platforms_writers_are_kubernetes_and_its_administrators_are_people() {
    let openshift =
        "system:serviceaccount:openshift-infra:namespace-security-allocation-controller";
    for (user, write, expected) in [
        ("system:kube-scheduler", Agent("kube-scheduler"), Kubernetes),
        ("system:addon-manager", Named("kubectl-client-side-apply"), Kubernetes),
        ("system:controller:glbc", Agent("glbc"), Kubernetes),
        ("eks:vpc-resource-controller", Agent("controller"), Kubernetes),
        ("aksService", Agent("admissionsenforcer"), Kubernetes),
        (openshift, Agent("cluster-policy-controller"), Kubernetes),
        (openshift, Named("kubectl-edit"), Person),
        ("system:admin", Agent("python-requests"), Person),
        ("system:serviceaccount:kube-system:add-on", Agent("add-on"), Unknown),
        ("alice@example.com", Agent("glbc"), Person),
    ] {
        assert_eq!(requester(user, write, None).author, expected, "{user} {write:?}");
    }
}

#[test]
fn a_managers_name_is_of_one_kind() {
    let table: [(Manager, &[&str]); 6] = [
        (Manager::Argo, &["argocd-controller", "argocd-application-controller"]),
        (Manager::Kubernetes, &["kube-controller-manager", "glbc", "openshift.io/pull-secrets"]),
        (Manager::Anonymous, &["ancient-changes", "before-first-apply"]),
        (Manager::Tool, &["kubectl-edit", "argocd-server", "Terraform", "kubernetes-mcp-server"]),
        (Manager::Library, &["python-requests", "Go-http-client", "fabric8-kubernetes-client"]),
        (Manager::Program, &["", "#", "manager", "helm-controller", "pulumi-kubernetes-operator"]),
    ];
    for (kind, names) in table {
        for name in names {
            assert_eq!(Manager::of(name), kind, "{name}");
        }
    }
}

#[test]
fn a_pod_is_known_by_its_owner() {
    for (kind, expected) in [
        ("ReplicaSet", Workload::Lasting),
        ("DaemonSet", Workload::Lasting),
        ("Job", Workload::Job("owner".into())),
        ("TaskRun", Workload::Other),
    ] {
        let pod = json!({"metadata": {"ownerReferences": [{"kind": kind, "name": "owner"}]}});
        assert_eq!(Workload::owning(Document::from_value(&pod).unwrap().root()), expected);
    }
}
