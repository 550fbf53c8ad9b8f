use serde_json::json;

use super::{Repo, assert_says, config_map, names};

#[tokio::test]
async fn recurse_include_and_exclude_choose_the_files() {
    let repo = Repo::with(&[
        ("app/a.yaml", &config_map("a")),
        ("app/b.yml", &config_map("b")),
        ("app/c.json", r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c"}}"#),
        ("app/d.txt", &config_map("d")),
        ("app/sub/deep/e.yaml", &config_map("e")),
        ("other/f.yaml", &config_map("f")),
    ])
    .await;
    for (directory, expected) in [
        (json!({}), "a b c"),
        (json!({"recurse": true}), "a b c e"),
        (json!({"recurse": true, "include": "*.yaml"}), "a e"),
        (json!({"recurse": true, "exclude": "{sub/*,a.yaml}"}), "b c"),
        (json!({"include": "*.y*ml", "exclude": "b.*"}), "a"),
    ] {
        let objects = repo.render(json!({"directory": directory})).await;
        assert_eq!(names(&objects), expected, "{directory}");
    }
}

#[tokio::test]
async fn lists_are_flattened_and_marked_and_other_files_passed_over() {
    let list = "apiVersion: v1\nkind: List\nitems:\n\
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n\
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: b, namespace: own}}\n---\n";
    let skipped = format!("# +argocd:skip-file-rendering\n{}", config_map("skipped"));
    let repo = Repo::with(&[
        ("app/list.yaml", list),
        ("app/settings.yaml", "indent: 2"),
        ("app/skipped.yaml", &skipped),
        ("app/template.yaml", "{{ not: [yaml"),
    ])
    .await;
    let objects = repo.render(json!({})).await;
    let marks: Vec<_> = (objects.iter())
        .map(|it| &it["metadata"]["annotations"][crate::argo::TRACKING_ID])
        .collect();
    assert_eq!(marks, ["shop:/ConfigMap:prod/a", "shop:apps/Deployment:own/b"]);
}

#[tokio::test]
async fn a_broken_manifest_is_named_and_not_quoted() {
    let broken = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: [hunter2\n";
    let repo = Repo::with(&[("app/secret.yaml", broken)]).await;
    let refusal = repo.refusal(json!({})).await;
    assert_says(&refusal, "app/secret.yaml");
    assert!(!refusal.contains("hunter2"), "{refusal}");
}

#[tokio::test]
async fn the_overrides_in_the_repository_apply_and_the_applications_own_last() {
    let repo = Repo::with(&[
        ("app/.argocd-source.yaml", "directory: {recurse: true, exclude: a.yaml}"),
        ("app/.argocd-source-shop.yaml", "directory: {exclude: b.yaml}"),
        ("app/a.yaml", &config_map("a")),
        ("app/b.yaml", &config_map("b")),
        ("app/sub/c.yaml", &config_map("c")),
    ])
    .await;
    assert_eq!(names(&repo.render(json!({})).await), "a c");
}
