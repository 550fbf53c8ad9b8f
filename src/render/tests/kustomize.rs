use serde_json::json;

use super::{Repo, config_map, names};

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: 'web:1'}]}
";

const COMPONENT: &str =
    "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [extra.yaml]}";

#[tokio::test]
async fn the_applications_overrides_apply_and_leave_no_trace_for_the_next() {
    let repo = Repo::with(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", DEPLOYMENT),
        ("app/kustomization.yml", "resources: [../base]"),
        ("extra/kustomization.yaml", COMPONENT),
        ("extra/extra.yaml", &config_map("extra")),
    ])
    .await;
    let plain = repo.render(json!({})).await;
    assert_eq!(names(&plain), "web");

    let kustomize = json!({
        "namePrefix": "eu-", "nameSuffix": "-blue", "namespace": "own",
        "images": ["web=example.com/web:$ARGOCD_APP_NAME"],
        "replicas": [{"name": "web", "count": "3"}],
        "commonLabels": {"team": "a"}, "labelWithoutSelector": true,
        "commonAnnotations": {"note": "$ARGOCD_APP_NAME"},
        "components": ["../extra", "../missing"], "ignoreMissingComponents": true,
        "patches": [{"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/paused, value: true}"}],
    });
    let objects = repo.render(json!({"kustomize": kustomize})).await;
    assert_eq!(names(&objects), "eu-extra-blue eu-web-blue");
    for (pointer, expected) in [
        ("/metadata/namespace", json!("own")),
        ("/metadata/labels", json!({"team": "a"})),
        ("/metadata/annotations/note", json!("$ARGOCD_APP_NAME")),
        ("/spec/selector/matchLabels", json!({"app": "web"})),
        ("/spec/replicas", json!(3)),
        ("/spec/paused", json!(true)),
        ("/spec/template/spec/containers/0/image", json!("example.com/web:shop")),
    ] {
        assert_eq!(objects[1].pointer(pointer), Some(&expected), "{pointer}");
    }
    assert_eq!(repo.render(json!({})).await, plain);
}

#[tokio::test]
async fn argo_cds_build_options_let_it_inflate_a_chart() {
    let mut repo = Repo::with(&[
        ("app/kustomization.yaml", "helmCharts: [{name: web, releaseName: inflated}]"),
        ("app/charts/web/Chart.yaml", super::helm::CHART),
        ("app/charts/web/values.yaml", "a: 1"),
        ("app/charts/web/templates/echo.yaml", super::helm::ECHO),
    ])
    .await;
    super::assert_says(&repo.refusal(json!({})).await, "kustomize build failed");
    "--enable-helm".clone_into(&mut repo.setting().build_options);
    let echo = repo.render(json!({})).await.remove(0);
    assert_eq!(
        json!([echo["metadata"]["name"], echo["kube"], echo["hasApi"]]),
        json!(["inflated", "v1.33.2", true])
    );
}
