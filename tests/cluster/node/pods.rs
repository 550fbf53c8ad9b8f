//! What real Pods do to the guard and the shop.

use serde_json::{Value, json};

use super::cluster::{NodeCluster, eventually};
use crate::serve::review;

/// A Pod that runs `script` in the image of `scripts/node/tools-image.sh`.
pub fn template(script: &str) -> Value {
    let container = json!({
        "name": "main", "image": "localhost/driftlock-tools:test",
        "command": ["busybox", "sh", "-c", script],
    });
    json!({"spec": {"containers": [container], "terminationGracePeriodSeconds": 0}})
}

/// The guard sees only the field manager, and this one is no person's tool.
fn add_key(key: &str) -> String {
    let patch = json!({"data": {key: "1"}});
    format!("kubectl patch configmap/settings --field-manager=tuner --patch '{patch}'")
}

fn await_output(cluster: &NodeCluster, workload: &str) -> String {
    let mut output = String::new();
    eventually(workload, || {
        output = cluster.kubectl(&["logs", "-n=shop", workload]).stdout;
        output.contains("DONE")
    });
    output
}

pub fn a_deployments_pod_is_a_program_and_a_jobs_pod_is_judged(cluster: &NodeCluster) {
    println!("a Deployment's Pod and a Job's");
    let mut tuner = template(&format!("{}; echo DONE; busybox sleep inf", add_key("tuned")));
    tuner["metadata"]["labels"]["app"] = json!("tuner");
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "tuner"},
        "spec": {"selector": {"matchLabels": {"app": "tuner"}}, "template": tuner},
    });
    cluster.kubectl_on(&["create", "-n=shop"], &deployment).success();

    // The Job also tries the guard's own port, with a review in Alice's name.
    let old = cluster.get("shop", &["configmap/settings", "--show-managed-fields"]);
    let mut new = old.clone();
    new["data"]["framed"] = json!("1");
    new["metadata"]["managedFields"].as_array_mut().unwrap().push(json!({
        "manager": "kubectl-edit", "operation": "Update", "apiVersion": "v1",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {"f:framed": {}}},
    }));
    let service = cluster.get("driftlock", &["service/driftlock"]);
    let forgery = format!(
        "echo \"$REVIEW\" | kubectl create --raw /validate --filename - \
         --server https://{} --insecure-skip-tls-verify --token none",
        service["spec"]["clusterIP"].as_str().unwrap()
    );
    let mut pipeline = template(&format!("{}; {forgery}; echo DONE", add_key("piped")));
    pipeline["spec"]["restartPolicy"] = json!("Never");
    pipeline["spec"]["containers"][0]["env"] =
        json!([{"name": "REVIEW", "value": review(&old, &new)}]);
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "pipeline"}, "spec": {"template": pipeline},
    });
    cluster.kubectl_on(&["create", "-n=shop"], &job).success();

    let output = await_output(cluster, "deployment/tuner");
    assert!(output.contains("configmap/settings patched"), "{output}");
    let output = await_output(cluster, "job/pipeline");
    assert!(output.contains("denied the request") && output.contains("+ data.piped"), "{output}");
    assert!(output.contains("+ data.framed"), "a stranger gets a verdict: {output}");

    assert!(cluster.denies("afterwards"));
    eventually("the history", || {
        cluster.driftlock(&["log", "-n=shop"]).stdout.contains("data.afterwards")
    });
    let records = cluster.guard_logs();
    let tuned = records.lines().find(|it| it.contains("data.tuned")).expect(&records);
    assert!(tuned.contains(r#""author":"program""#), "{tuned}");
    let history = cluster.get("shop", &["drifthistories"]);
    assert!(!format!("{records}{history}").contains("framed"), "the forgery has left a trace");
    cluster.kubectl(&["delete", "deployment/tuner", "-n=shop"]).success();
}
