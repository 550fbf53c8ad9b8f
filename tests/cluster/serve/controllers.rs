//! Kubernetes goes about its work under `enforce`.

use serde_json::{Value, json};

use super::{enforcing, review};
use crate::support::{App, Cluster, Guard, SyncMode, User, helm_template, manifests, wait_until};

const GIT: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {driftlock.dev/mode: enforce}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {minReplicas: 3, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: '50'}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: once, image: once}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gathered}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}
";

#[test]
fn deployments_roll_autoscalers_scale_claims_bind_and_a_namespace_goes_with_no_denial() {
    let cluster = Cluster::with_controllers();
    let mut guard = Guard::start(&cluster, &[]);
    guard.register_with(None, &["webhook.failurePolicy=Fail"]);
    // The chart spares the guard the calls of most controllers. Here it has to pass them itself.
    let configuration =
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/driftlock";
    let mut all_calls = cluster.get(configuration).success();
    let condition = &mut all_calls["webhooks"][0]["matchConditions"][0]["expression"];
    let (before, after) =
        condition.as_str().unwrap().split_once("request.userInfo.username").unwrap();
    *condition = json!(format!("{before}'nobody'{after}"));
    cluster.put(configuration, &all_calls).success();

    let (app, alice) = (App::new(&cluster, "shop", SyncMode::Client), cluster.user(User::Alice));
    let mut web = manifests::deployment("web");
    // With no kubelet no Pod gets ready, and a rolling update would wait for that.
    web["spec"]["strategy"] = json!({"type": "Recreate"});
    let git = [manifests::from_yaml(GIT), vec![web.clone()]].concat();
    app.sync(&git);
    let live = |kind: &str| app.live(git.iter().find(|it| it["kind"] == kind).unwrap());
    let denial =
        alice.strategic_patch(&app.path_of(&web), &manifests::set_env("DEBUG", "1")).denial();
    assert!(denial.contains("env[name=DEBUG]"));

    wait_until("the autoscaler", || live("Deployment")["status"]["replicas"] == 3);
    wait_until("the claim", || live("PersistentVolumeClaim")["status"]["phase"] == "Bound");
    wait_until("the aggregation", || live("ClusterRole")["rules"].is_array());
    alice.kubectl(&["-n", "shop", "rollout", "restart", "deployment/web"]).success();
    wait_until("the rollout", || {
        let web = live("Deployment");
        web["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2"
            && web["status"]["updatedReplicas"] == 3
    });
    alice.delete("/api/v1/namespaces/shop").success();
    wait_until("the namespace to go", || cluster.get("/api/v1/namespaces/shop").status == 404);
    wait_until("the volume's release", || {
        live("PersistentVolume")["status"]["phase"] == "Released"
    });

    let errors = guard.metric("driftlock_requests_total", &[("outcome", "error")]);
    assert!(errors < 1.0);
    guard.process.signal("TERM");
    guard.process.wait();
    let by_others = |record: &Value| record["user"] != "alice@example.com";
    assert_eq!(guard.records().into_iter().find(by_others), None);
}

#[test]
fn the_chart_exempts_nobody_whom_the_guard_would_judge() {
    let shop = enforcing("exempt");
    let old = shop.alice.get(&shop.web).success();
    let mut new = old.clone();
    new["metadata"]["annotations"].take();
    let passes = |user: &str| {
        let body = review(&old, &new).replace("\"alice\"", &format!("\"{user}\""));
        shop.guard.validate(body).success()["response"]["allowed"] == true
    };
    assert!(!passes("system:serviceaccount:kube-system:some-add-on"));

    let chart = json!(helm_template(&[])).to_string();
    let exempt: Vec<_> = chart.split('\'').filter(|it| it.starts_with("system:")).collect();
    assert!(exempt.contains(&"system:kube-scheduler"));
    for user in exempt {
        assert!(passes(user), "{user}");
    }
}
