//! Adoption of whole objects.

use serde_json::{Value, json};

use super::WEB;
use crate::project::Project;
use crate::support::SyncMode;
use crate::support::manifests::from_yaml;

impl Project {
    /// Adopts `targets`, and returns the report.
    #[track_caller]
    fn adopt_objects(&self, targets: &str, status: i32) -> Value {
        let flags = Vec::from_iter(targets.split(' ').chain([
            "-n",
            &self.app.namespace,
            "--yes",
            "-o=json",
        ]));
        self.adopt(&flags).exits(status).json()
    }
}

#[test]
fn an_object_becomes_a_file_without_defaults_or_allocated_values() {
    let project = Project::with_directory();
    project.kubectl(
        "expose deployment/web --name=debug --port=80 --target-port=8080 --type=LoadBalancer",
    );
    project.kubectl("create service clusterip peers --clusterip=None");
    project.kubectl("create serviceaccount empty");
    project.kubectl("scale deployment/web --replicas=3");
    let service = format!("/api/v1/namespaces/{}/services/debug", project.app.namespace);
    let note = json!({"metadata": {"annotations": {"example.com/pool": "a"}}});
    project.cluster.with_user_agent("balancer").merge_patch(&service, &note).success();

    let result =
        project.adopt_objects("service/debug service/peers serviceaccount/empty deployment/web", 0);
    assert_eq!(result["warnings"], json!([]));
    let spec = json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    let expected =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "debug"}, "spec": spec});
    assert_eq!(from_yaml(&project.file("app/debug-service.yaml")), [expected]);
    assert!(project.file("app/peers-service.yaml").contains("clusterIP: None"));
    assert!(project.file("app/all.yaml").contains("replicas: 3"));
    assert_eq!(project.changed().len(), 4);
    assert_eq!(project.adopt_objects("service/debug", 0)["files"], json!([]));
}

#[test]
fn what_managed_fields_say_neither_adds_allocated_values_nor_drops_written_ones() {
    let project = Project::with_directory();
    let namespace = &project.app.namespace;
    let create = |api: &str, plural: &str, manager: &str, name: &str, spec: &Value| {
        let path = format!("{api}/namespaces/{namespace}/{plural}?fieldManager={manager}");
        project.cluster.post(&path, &json!({"metadata": {"name": name}, "spec": spec})).success();
    };
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let old =
        json!({"scaleTargetRef": target, "maxReplicas": 3, "targetCPUUtilizationPercentage": 50});
    create("/apis/autoscaling/v1", "horizontalpodautoscalers", "kubectl-autoscale", "web", &old);
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    create("/api/v1", "persistentvolumeclaims", "kubectl-create", "data", &claim);
    // As a restore makes it again.
    let service = json!({"type": "NodePort", "ports": [{"port": 80}]});
    create("/api/v1", "services", "kubectl-create", "back", &service);
    let live = project.cluster.get(&format!("/api/v1/namespaces/{namespace}/services/back")).json();
    project.kubectl("delete service/back");
    create("/api/v1", "services", "driftlock-fix", "back", &live["spec"]);
    project.kubectl("create deployment redis --image=redis:7");

    project.adopt_objects("hpa/web pvc/data service/back deployment/redis", 0);
    let spec =
        |file: &str| from_yaml(&project.file(&format!("app/{file}.yaml")))[0]["spec"].clone();
    let autoscaler = spec("web-horizontalpodautoscaler");
    assert_eq!(autoscaler["scaleTargetRef"], target);
    assert_eq!(autoscaler["metrics"][0]["resource"]["target"]["averageUtilization"], 50);
    assert_eq!((spec("data-persistentvolumeclaim"), spec("back-service")), (claim, service));
    assert_eq!(spec("redis-deployment").get("strategy"), None);
}

#[test]
fn a_secret_is_never_written_and_a_reference_to_one_is_told() {
    let project = Project::with_directory();
    project.kubectl("create secret generic database --from-literal=url=hunter2");
    project.kubectl("create configmap mail --from-literal=password=hunter2");
    let namespace = ["-n", project.app.namespace.as_str()];
    project.refuses(&[&["secret/database"], &namespace[..]].concat(), "nothing of a Secret");
    let left = project.refuses(&[&["configmap/mail"], &namespace[..]].concat(), "credential");
    assert!(!left.to_string().contains("hunter2"), "{left}");

    project.kubectl("set env deployment/web --from=secret/database");
    let warnings = project.adopt(&["--yes", "-o=json"]).exits(0).json()["warnings"].to_string();
    assert!(warnings.contains("/database, which was made by hand and is not in Git"), "{warnings}");
}

#[test]
fn an_overlay_gains_a_resource_unless_it_would_change_the_object() {
    let project = Project::new(SyncMode::Client);
    let overlay = "namePrefix: prod-\ncommonAnnotations: {team: a}\nresources:\n- web.yaml\n";
    project.repo.commit(&[("app/web.yaml", WEB), ("app/kustomization.yaml", overlay)]);
    project.sync(&from_yaml(WEB));
    project.kubectl("create configmap flags --from-literal=beta=on");
    project.refuses(&["configmap/flags", "-n", &project.app.namespace], "adds exactly this object");

    project.kubectl("create configmap prod-flags --from-literal=beta=on");
    let result = project.adopt_objects("configmap/prod-flags", 0);
    assert_eq!(result["adopted"][0]["follows"][0]["path"], "metadata.annotations.team");
    assert_eq!(
        project.file("app/kustomization.yaml"),
        format!("{overlay}- prod-flags-configmap.yaml\n")
    );
    assert!(project.file("app/prod-flags-configmap.yaml").contains("name: flags"));
}

#[test]
fn a_chart_takes_it_under_its_key_for_extra_objects() {
    let project = Project::new(SyncMode::Client);
    let template = "{{- range .Values.extraObjects }}\n---\n{{ tpl (toYaml .) $ }}\n{{- end }}\n";
    project.repo.commit(&[
        ("app/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("app/values.yaml", "extraObjects: []\n"),
        ("app/templates/extra.yaml", template),
        ("app/production.yaml", "# Production\nregion: eu\n"),
    ]);
    project.update_application(
        &json!({"spec": {"source": {"helm": {"valueFiles": ["production.yaml"]}}}}),
    );
    project.sync(&from_yaml(WEB));
    project.kubectl("create configmap flags --from-literal=beta=on");
    project.kubectl("create deployment redis --image=redis:7");
    project.adopt_objects("configmap/flags deployment/redis", 0);
    assert_eq!(project.changed(), ["app/production.yaml"]);
    let values = from_yaml(&project.file("app/production.yaml")).remove(0);
    assert_eq!(values["extraObjects"][0]["data"], json!({"beta": "on"}));
    let pod = json!({"containers": [{"name": "redis", "image": "redis:7"}]});
    assert_eq!(values["extraObjects"][1]["spec"]["template"]["spec"], pod);
}
