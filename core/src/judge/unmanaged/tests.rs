use serde_json::{Value, json};

use super::*;
use crate::admission::Review;
use crate::json::Document;
use crate::judge::author::InstallerTool;
use crate::judge::{Judgement, Subject};
use crate::object::GroupKind;
use crate::policy::{Policies, Settings};

const CREATED: &str = "2027-01-05T10:00:00Z";
const LATER: &str = "2027-01-06T10:00:00Z";

fn entry(manager: &str, time: &str, fields: &Value) -> Value {
    json!({"manager": manager, "operation": "Update", "time": time, "fieldsV1": fields})
}

fn content(manager: &str, time: &str) -> Value {
    entry(manager, time, &json!({"f:data": {".": {}, "f:a": {}}}))
}

fn label(manager: &str, time: &str) -> Value {
    entry(manager, time, &json!({"f:metadata": {"f:labels": {"f:team": {}}}}))
}

/// `kind` is `API_VERSION KIND`, or a kind of the core group.
fn object(kind: &str, name: &str, entries: &[Value], more: &Value) -> Document<'static> {
    let (api_version, kind) = kind.split_once(' ').unwrap_or(("v1", kind));
    let is_namespaced =
        !crate::kinds::quirks(crate::object::group_of(api_version), kind).is_cluster_scoped;
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {
        "name": name, "namespace": if is_namespaced { "shop" } else { "" }, "uid": name,
        "creationTimestamp": CREATED, "managedFields": entries,
    }});
    json_patch::merge(&mut object, more);
    Document::from_value(&object).unwrap()
}

fn by_hand(kind: &str, name: &str, more: &Value) -> Document<'static> {
    object(kind, name, &[content("kubectl-create", CREATED)], more)
}

fn class_if(listed: Listed, object: &Document<'_>) -> Option<Class> {
    let facts = ObjectFacts { installation: &Installation::default(), listed, creation: None };
    classify(object.root(), &ObjectRef::of(object.root()), &facts)
}

fn class(object: &Document<'_>) -> Option<Class> {
    class_if(Listed::No, object)
}

fn found(object: &Document<'_>) -> Unmanaged {
    match class(object) {
        Some(Class::Unmanaged(found)) => found,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_maker_is_not_whoever_wrote_last() {
    let finalizer = entry("operator", CREATED, &json!({"f:metadata": {"f:finalizers": {}}}));
    let filled = entry("operator", LATER, &json!({"f:data": {"f:a": {}, "f:b": {}, "f:c": {}}}));
    let mut debugged = content("kubectl-debug", LATER);
    debugged["subresource"] = json!("ephemeralcontainers");
    let apply = "kubectl-client-side-apply";
    for (entries, expected) in [
        (vec![content(apply, CREATED)], "person"),
        (vec![finalizer, content(apply, LATER)], "person"),
        (vec![content(apply, CREATED), filled], "person"),
        (vec![label(apply, CREATED), content("kube-controller-manager", CREATED)], "person"),
        (vec![content("operator", CREATED), debugged], "nobody"),
        (vec![content("operator", CREATED), label("kubectl-label", LATER)], "nobody"),
        (vec![content("operator", LATER), label("k9s", LATER)], "nobody"),
        (vec![label("operator", CREATED), content("kubectl-edit", LATER)], "nobody"),
        (vec![content("kube-controller-manager", CREATED)], "nobody"),
        (vec![content("OpenAPI-Generator", CREATED)], "unknown"),
        (vec![label("kubectl-label", LATER)], "unknown"),
        (vec![], "unknown"),
    ] {
        let maker = match class(&object("ConfigMap", "a", &entries, &json!({}))) {
            Some(Class::Unmanaged(_)) => "person",
            Some(Class::UnknownMaker(_)) => "unknown",
            None => "nobody",
            other => panic!("{other:?}"),
        };
        assert_eq!(maker, expected, "{entries:?}");
    }
}

#[test]
fn what_passes_by_itself_or_is_the_platforms_is_nothing() {
    let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    for (kind, more) in [
        ("ConfigMap", json!({"metadata": {"ownerReferences": [{"uid": "1"}]}})),
        ("ConfigMap", json!({"metadata": {"deletionTimestamp": LATER}})),
        (
            "ConfigMap",
            json!({"metadata": {"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}}),
        ),
        ("Pod", json!({"status": {"phase": "Succeeded"}})),
        ("batch/v1 Job", complete),
        ("driftlock.dev/v1alpha1 DriftException", json!({})),
    ] {
        assert_eq!(class(&by_hand(kind, "a", &more)), None, "{kind} {more}");
    }
    let in_system = json!({"metadata": {"namespace": "kube-system"}});
    assert_eq!(class(&object("ServiceAccount", "job-controller", &[], &in_system)), None);
}

#[test]
fn severity_is_by_effect() {
    for (kind, more, expected) in [
        ("Service", json!({"spec": {"type": "LoadBalancer"}}), Severity::High),
        ("Service", json!({"spec": {"type": "ClusterIP"}}), Severity::Medium),
        ("Pod", json!({"status": {"phase": "Running"}}), Severity::High),
        ("networking.k8s.io/v1 NetworkPolicy", json!({}), Severity::High),
        ("networking.k8s.io/v1 Ingress", json!({}), Severity::High),
        ("rbac.authorization.k8s.io/v1 ClusterRoleBinding", json!({}), Severity::High),
        ("admissionregistration.k8s.io/v1 MutatingWebhookConfiguration", json!({}), Severity::High),
        ("ConfigMap", json!({}), Severity::Medium),
    ] {
        assert_eq!(found(&by_hand(kind, "a", &more)).severity, expected, "{kind} {more}");
    }
}

#[test]
fn a_release_is_its_installers_and_a_copy_of_it_is_not() {
    let release = json!({"metadata": {"annotations": {
        "meta.helm.sh/release-name": "redis", "meta.helm.sh/release-namespace": "shop",
    }}});
    let installed =
        |tool| Some(Class::Installed(Installer { tool, name: Some("shop/redis".into()) }));
    let made = |entries: &[Value]| class(&object("ConfigMap", "a", entries, &release));
    assert_eq!(made(&[content("helm", CREATED)]), installed(InstallerTool::Helm));
    assert_eq!(made(&[]), installed(InstallerTool::Helm));
    assert_eq!(made(&[content("helm-controller", CREATED)]), installed(InstallerTool::Flux));
    assert_eq!(
        made(&[content("terraform-provider-helm_v2", CREATED)]),
        installed(InstallerTool::Terraform)
    );
    assert_eq!(found(&by_hand("ConfigMap", "a", &release)).cause, Cause::Created);
}

#[test]
fn what_starts_argo_cd_is_named_apart() {
    let repository = |namespace| json!({"metadata": {"namespace": namespace, "labels": {"argocd.argoproj.io/secret-type": "repository"}}});
    assert_eq!(class(&by_hand("Secret", "git", &repository("argocd"))), Some(Class::Bootstrap));
    assert_eq!(class(&by_hand("Namespace", "argocd", &json!({}))), Some(Class::Bootstrap));
    let root = by_hand("argoproj.io/v1alpha1 Application", "root", &json!({}));
    assert_eq!(class(&root), Some(Class::Bootstrap));
    assert_eq!(found(&by_hand("Secret", "git", &repository("shop"))).cause, Cause::Created);
}

#[test]
fn a_listed_object_has_been_made_again_and_a_syncs_unlisted_one_may_be_left() {
    let listed = Listed::By(AppName::new("shop"), "shop".into());
    let again = class_if(listed, &object("ServiceAccount", "web", &[], &json!({})));
    assert!(matches!(again, Some(Class::Unmanaged(Unmanaged { cause: Cause::Recreated, .. }))));
    let synced = |more| object("ConfigMap", "a", &[content("argocd-controller", CREATED)], &more);
    let left =
        found(&synced(json!({"metadata": {"labels": {"app.kubernetes.io/instance": "old"}}})));
    assert_eq!((left.cause, left.application), (Cause::LeftBehind, Some(AppName::new("old"))));
    let hook = json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}});
    assert_eq!(class(&synced(hook)), None);
    assert_eq!(class_if(Listed::NobodyToAsk, &synced(json!({}))), None);
}

#[test]
fn a_copy_that_argo_cd_lists_for_its_mark_is_still_its_makers() {
    let mark = json!({"metadata": {"annotations": {TRACKING_ID: "shop:/Secret:shop/original"}}});
    let copied_by = |manager| {
        let copy = object("Secret", "copy", &[content(manager, CREATED)], &mark);
        class_if(Listed::By(AppName::new("shop"), "shop".into()), &copy)
    };
    assert_eq!(copied_by("replicator"), None);
    assert!(matches!(copied_by("OpenAPI-Generator"), Some(Class::UnknownMaker(_))));
    let Some(Class::Unmanaged(found)) = copied_by("kubectl-create") else {
        panic!("it is not counted")
    };
    assert_eq!((found.cause, found.unsure), (Cause::Created, vec![Unsure::Listed]));
}

fn graph(objects: &[(&Document<'_>, bool)]) -> ObjectGraph {
    let mut graph = ObjectGraph::default();
    for (object, is_managed) in objects {
        graph.add(object.root(), &ObjectRef::of(object.root()), *is_managed);
    }
    graph
}

fn workload(name: &str, pod: &Value) -> Document<'static> {
    by_hand("apps/v1 Deployment", name, &json!({"spec": {"template": {"spec": pod}}}))
}

#[test]
fn only_a_managed_objects_required_reference_can_be_missing() {
    let sources = json!([
        {"secretRef": {"name": "login"}}, {"configMapRef": {"name": "gone"}},
        {"configMapRef": {"name": "extra", "optional": true}},
    ]);
    let web = workload(
        "web",
        &json!({"serviceAccountName": "default", "containers": [{"envFrom": sources}]}),
    );
    let other = workload("other", &json!({"volumes": [{"secret": {"secretName": "nothing"}}]}));
    let custom = json!({"spec": {"backup": [{"secretKeyRef": {"name": "login"}}, {"secretName": "output"}]}});
    let (custom, login) =
        (by_hand("example.com/v1 Database", "db", &custom), by_hand("Secret", "login", &json!({})));
    let graph = graph(&[(&web, true), (&other, false), (&custom, true), (&login, false)]);
    let names = |all: &[ObjectRef]| Vec::from_iter(all.iter().map(|it| it.name.clone()));
    assert_eq!(names(&graph.needed_by(&ObjectRef::of(login.root()))), ["web", "db"]);
    let missing = graph.missing(|_| true);
    assert_eq!(
        Vec::from_iter(missing.iter().map(|it| it.object.to_string())),
        ["ConfigMap shop/gone"]
    );
    assert_eq!(graph.missing(|it| it.kind != "ConfigMap"), []);
}

#[test]
fn nothing_that_holds_data_or_is_needed_is_deleted() {
    let mounts = |name| json!({"volumes": [{"configMap": {"name": name}}]});
    let owned_by = |uid| json!({"metadata": {"ownerReferences": [{"uid": uid}]}});
    let binding = |namespace| json!({"subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": "web"}]});
    let plain = |kind, name| by_hand(kind, name, &json!({}));
    let cluster_binding = "rbac.authorization.k8s.io/v1 ClusterRoleBinding";
    let cases = [
        (plain("Secret", "login"), "no backup could"),
        (plain("ConfigMap", "of-web"), "Deployment shop/web needs it"),
        (workload("trial", &mounts("of-trial")), ""),
        (plain("ConfigMap", "of-trial"), ""),
        (
            workload("database", &mounts("of-database")),
            "PersistentVolumeClaim shop/data would be deleted",
        ),
        (plain("ConfigMap", "of-database"), "Deployment shop/database needs it"),
        (
            by_hand("example.com/v1 Bucket", "b", &json!({"metadata": {"finalizers": ["a/b"]}})),
            "its finalizer a/b",
        ),
        (
            by_hand(cluster_binding, "far", &binding("metrics")),
            "it serves ServiceAccount metrics/web",
        ),
        (by_hand(cluster_binding, "near", &binding("shop")), "Deployment shop/api runs with"),
        (
            by_hand(
                cluster_binding,
                "own",
                &json!({"subjects": [{"kind": "Group", "name": "admins"}]}),
            ),
            "you may have your own",
        ),
        (plain("ServiceAccount", "unused"), "you may not list RoleBinding"),
    ];
    let others = [
        workload("web", &mounts("of-web")),
        workload("api", &json!({"serviceAccountName": "web"})),
        by_hand("Pod", "trial-1", &owned_by("trial")),
        by_hand("Pod", "database-1", &owned_by("database")),
        by_hand("PersistentVolumeClaim", "data", &owned_by("database-1")),
    ];
    let all = Vec::from_iter(cases.iter().map(|it| &it.0).chain(&others).map(|it| (it, false)));
    let relations = Relations {
        graph: graph(&all),
        unread_kinds: vec![GroupKind::new("rbac.authorization.k8s.io", "RoleBinding")],
        namespaces: ["shop".to_owned()].into(),
        own_names: ["admins".to_owned()].into(),
    };
    let found = Vec::from_iter(cases.iter().map(|it| found(&it.0)));
    let candidates = Vec::from_iter(found.iter().zip(cases.iter().map(|it| Some(it.0.root()))));
    let [careful, overruled] = [false, true].map(|it| relations.reasons_to_keep(&candidates, it));
    for ((careful, overruled), (_, expected)) in careful.iter().zip(overruled).zip(&cases) {
        let reason = careful.as_ref().map(Kept::to_string).unwrap_or_default();
        assert!(
            reason.starts_with(expected) && reason.is_empty() == expected.is_empty(),
            "{reason:?} for {expected:?}"
        );
        assert_eq!(overruled.is_some(), careful.as_ref().is_some_and(Kept::is_final), "{expected}");
    }
}

/// Why each of `candidates` stays beside `others`, with `""` for none. One command made each slice.
fn reasons(commands: &[&[Document<'_>]], others: &[Document<'_>]) -> Vec<String> {
    let objects = Vec::from_iter(commands.iter().flat_map(|it| it.iter()));
    let all = Vec::from_iter(objects.iter().copied().chain(others).map(|it| (it, false)));
    let relations = Relations {
        graph: graph(&all),
        namespaces: ["shop", "kube-system"].map(String::from).into(),
        own_names: ["admins".to_owned()].into(),
        ..Relations::default()
    };
    let numbered = commands.iter().enumerate().flat_map(|(group, objects)| {
        objects.iter().map(move |it| Unmanaged { group, ..found(it) })
    });
    let found = Vec::from_iter(numbered);
    let candidates = Vec::from_iter(found.iter().zip(objects.iter().map(|it| Some(it.root()))));
    let kept = relations.reasons_to_keep(&candidates, false);
    kept.iter().map(|it| it.as_ref().map(Kept::to_string).unwrap_or_default()).collect()
}

#[track_caller]
fn assert_reasons(reasons: &[String], expected: &[&str]) {
    assert_eq!(reasons.len(), expected.len());
    for (reason, start) in reasons.iter().zip(expected) {
        assert!(reason.starts_with(start) && reason.is_empty() == start.is_empty(), "{reasons:#?}");
    }
}

#[test]
fn what_kubernetes_or_an_operator_would_delete_with_it_keeps_an_object() {
    let token = json!({"metadata": {"annotations": {"kubernetes.io/service-account.name": "ci"}}});
    let plain = |kind, name| by_hand(kind, name, &json!({}));
    let candidates = [
        plain("ServiceAccount", "ci"),
        plain("Service", "legacy"),
        plain("acid.zalan.do/v1 postgresql", "db"),
        by_hand("Service", "debug", &json!({"spec": {"selector": {"app": "web"}}})),
    ];
    let others = [
        by_hand("Secret", "key", &token),
        plain("Endpoints", "legacy"),
        plain("Endpoints", "debug"),
    ];
    assert_reasons(
        &reasons(&[&candidates], &others),
        &["Secret shop/key needs it", "Endpoints shop/legacy would be", "its operator may", ""],
    );
}

#[test]
fn what_takes_the_traffic_of_something_that_stays_is_kept() {
    let labels = |app| json!({"app": app, "tier": "a"});
    let service = |name, app| by_hand("Service", name, &json!({"spec": {"selector": labels(app)}}));
    let deployment = |name, labels: Value| {
        let template = json!({"spec": {"template": {"metadata": {"labels": labels}}}});
        by_hand("apps/v1 Deployment", name, &template)
    };
    let candidates = [
        deployment("search", labels("search")),
        deployment("other-tier", json!({"app": "search"})),
        service("cache", "redis"),
        deployment("redis", labels("redis")),
        service("trial", "trial"),
        deployment("trial", labels("trial")),
        by_hand("Endpoints", "legacy", &json!({})),
    ];
    let others = [
        service("search", "search"),
        by_hand("Service", "legacy", &json!({})),
        workload("web", &json!({"containers": [{"args": ["--cache=cache:6379"]}]})),
    ];
    let expected = [
        "Service shop/search sends traffic",
        "",
        "Deployment shop/web needs it",
        "Service shop/cache needs it",
        "",
        "",
        "Service shop/legacy sends traffic",
    ];
    assert_reasons(&reasons(&[&candidates], &others), &expected);
}

#[test]
fn the_rights_of_programs_and_the_parts_of_the_platform_are_kept() {
    let binding = |kind: &str, name, subject: Value| {
        by_hand(
            &format!("rbac.authorization.k8s.io/v1 {kind}"),
            name,
            &json!({"subjects": [subject]}),
        )
    };
    let account =
        |namespace, name| json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let mut finalized = workload("kept", &json!({"serviceAccountName": "kept"})).root().to_value();
    finalized["metadata"]["finalizers"] = json!(["a/b"]);
    let single = [
        binding("RoleBinding", "default", account("shop", "default")),
        binding(
            "RoleBinding",
            "all",
            json!({"kind": "Group", "name": "system:serviceaccounts:shop"}),
        ),
        binding("RoleBinding", "bob", json!({"kind": "User", "name": "bob"})),
        binding("RoleBinding", "kept", account("shop", "kept")),
        Document::from_value(&finalized).unwrap(),
        by_hand("ConfigMap", "aws-auth", &json!({"metadata": {"namespace": "kube-system"}})),
        by_hand("storage.k8s.io/v1 CSIDriver", "disk", &json!({})),
    ];
    let install = [
        binding("ClusterRoleBinding", "metrics", account("kube-system", "metrics")),
        by_hand("rbac.authorization.k8s.io/v1 ClusterRole", "aggregated", &json!({})),
    ];
    let others = [
        workload("web", &json!({"containers": []})),
        by_hand("storage.k8s.io/v1 StorageClass", "fast", &json!({"provisioner": "disk"})),
    ];
    let expected = [
        "Deployment shop/web runs with",
        "programs may run as system:serviceaccounts:shop",
        "",
        "Deployment shop/kept needs it",
        "its finalizer",
        "what runs in kube-system",
        "StorageClass fast needs it",
        "what runs in kube-system",
        "it came with parts of a program",
    ];
    assert_reasons(&reasons(&[&single, &install], &others), &expected);
}

#[test]
fn one_commands_objects_share_a_group_and_the_worst_comes_first() {
    let later = json!({"metadata": {"creationTimestamp": LATER}});
    let mut all = [
        found(&by_hand("ConfigMap", "alone", &json!({}))),
        found(&by_hand("ConfigMap", "settings", &later)),
        found(&by_hand("apps/v1 Deployment", "redis", &later)),
    ];
    group_by_command(&mut all);
    assert_eq!(
        all.map(|it| format!("{} {}", it.group, it.object.name)),
        ["1 redis", "1 settings", "2 alone"]
    );
}

/// `None` where the create leaves no record.
fn decision(
    mode: Mode,
    unmanaged: UnmanagedAction,
    object: &Document<'_>,
    listed: Listed,
) -> Option<Decision> {
    let name = ObjectRef::of(object.root());
    let version = name.api_version.rsplit('/').next();
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "userInfo": {"username": "alice"}, "namespace": "shop", "name": name.name,
        "kind": {"group": name.group(), "version": version, "kind": name.kind}, "object": object.root().to_value(),
    }});
    let review = review.to_string();
    let review = Review::parse(review.as_bytes()).unwrap();
    let request = review.request().unwrap();
    if !is_made_by_hand(&request, &Installation::default()) {
        return None;
    }
    let policies =
        Policies::new(Settings { default_mode: mode, unmanaged, ..Settings::default() }, []);
    let subject = Subject::unmanaged(object.root(), name, listed);
    let policy = subject.policy(object.root(), &policies, None, Timestamp::UNIX_EPOCH);
    let Judgement { verdict, .. } = judge_create(&request, &subject, &policy);
    Some(verdict?.decision)
}

#[test]
fn only_judge_under_enforce_denies_and_never_a_one_off_or_a_managed_object() {
    use Decision::{Denied, Recorded, Warned};
    use UnmanagedAction::{Ignore, Judge, Record};
    let map = by_hand("ConfigMap", "a", &json!({}));
    let in_each_mode =
        |action| Vec::from_iter(Mode::ALL.iter().map(|it| decision(*it, action, &map, Listed::No)));
    assert_eq!(in_each_mode(Ignore), [None; 5]);
    assert_eq!(
        in_each_mode(Record),
        [None, Some(Recorded), Some(Warned), Some(Warned), Some(Warned)]
    );
    assert_eq!(
        in_each_mode(Judge),
        [None, Some(Recorded), Some(Warned), Some(Warned), Some(Denied)]
    );

    let strictest = |object: &Document<'_>, listed| decision(Mode::Enforce, Judge, object, listed);
    assert_eq!(strictest(&map, Listed::By(AppName::new("shop"), "shop".into())), Some(Warned));
    for kind in ["Pod", "batch/v1 Job"] {
        assert_eq!(strictest(&by_hand(kind, "a", &json!({})), Listed::No), Some(Recorded));
    }
    assert_eq!(
        strictest(&object("ConfigMap", "a", &[content("helm", CREATED)], &json!({})), Listed::No),
        None
    );
}
