//! Whoever writes an Application or a commit gets no file and no program of the guard's machine.

use serde_json::json;

use super::helm::chart_with;
use super::{Repo, assert_says, config_map, names};

const OUTSIDE: &str = "leads outside the repository";

#[tokio::test]
async fn a_path_in_the_application_stays_inside_the_checkout() {
    let repo = chart_with(&[("overlay/kustomization.yaml", "resources: []")]).await;
    for settings in [
        json!({"path": "app/../.."}),
        json!({"helm": {"valueFiles": ["../../git/config"]}}),
        json!({"helm": {"valueFiles": ["/../git/*"]}}),
        json!({"helm": {"fileParameters": [{"name": "a", "path": "../../git/config"}]}}),
        json!({"path": "overlay", "kustomize": {"components": ["../.."]}}),
    ] {
        assert_says(&repo.refusal(settings).await, OUTSIDE);
    }
    let sources = json!([
        repo.source(&json!({"helm": {"valueFiles": ["$values/../git/config"]}})),
        {"repoURL": repo.url(), "ref": "values"},
    ]);
    let refusal = repo.render_spec(json!({"sources": sources})).await;
    assert_says(&refusal.unwrap_err(), OUTSIDE);
}

#[tokio::test]
async fn a_path_in_the_repository_stays_inside_the_checkout() {
    let repo = Repo::with(&[
        ("../outside/kustomization.yaml", "resources: [a.yaml]"),
        ("../outside/a.yaml", &config_map("outside")),
    ])
    .await;
    let outside = repo.folder.path().join("outside");
    let outside = outside.to_str().unwrap();
    let chart = json!({"apiVersion": "v2", "name": "a", "version": "1.0.0",
        "dependencies": [{"name": "b", "version": "1.0.0", "repository": format!("file://{outside}")}]});
    repo.commit(&[
        ("base/kustomization.yaml", &format!("Resources: [{outside}]")),
        ("overlay/kustomization.yaml", "resources: [../base]"),
        ("chart/Chart.yaml", &chart.to_string()),
    ])
    .await;
    for path in ["base", "overlay", "chart"] {
        assert_says(&repo.refusal(json!({"path": path})).await, OUTSIDE);
    }
}

#[tokio::test]
async fn a_symbolic_link_is_followed_inside_the_checkout_only() {
    let repo = Repo::with(&[
        ("app/a.yaml", &config_map("a")),
        ("common/b.yaml", &config_map("b")),
        ("../outside.yaml", &config_map("outside")),
    ])
    .await;
    std::os::unix::fs::symlink("../common/b.yaml", repo.root().join("app/b.yaml")).unwrap();
    repo.commit(&[]).await;
    assert_eq!(names(&repo.render(json!({})).await), "a b");

    let outside = repo.folder.path().join("outside.yaml");
    std::os::unix::fs::symlink(outside, repo.root().join("app/c.yaml")).unwrap();
    repo.commit(&[]).await;
    assert_eq!(
        repo.refusal(json!({})).await,
        format!(r#"the symbolic link "app/c.yaml" {OUTSIDE}"#)
    );
}

#[tokio::test]
async fn text_from_the_application_is_never_an_option_or_a_command() {
    let repo = chart_with(&[
        ("overlay/kustomization.yaml", "resources: [a.yaml]"),
        ("overlay/a.yaml", &config_map("a")),
    ])
    .await;
    let attribution = repo.folder.path().join("attribution");
    let touch = format!("touch {}", attribution.display());
    for (settings, expected) in [
        (json!({"repoURL": format!("--upload-pack={touch}")}), "not a URL"),
        (json!({"repoURL": format!("ext::{touch}")}), "'ext' not allowed"),
        (json!({"targetRevision": "--exec"}), "no branch, tag or commit"),
        (json!({"targetRevision": format!("main; {touch}")}), "no branch, tag or commit"),
        (json!({"helm": {"releaseName": "--help"}}), "helm template failed"),
        (
            json!({"helm": {"releaseName": r#"{{ env "HOME" }}"#}}),
            "a release name that is a template",
        ),
        (json!({"helm": {"valueFiles": ["--help"]}}), "has no file"),
        (
            json!({"helm": {"fileParameters": [{"name": "a=x,b", "path": "Chart.yaml"}]}}),
            "more than one key",
        ),
    ] {
        assert_says(&repo.refusal(settings).await, expected);
    }
    let command = format!("`{touch}`; $({touch})");
    let helm = json!({"parameters": [{"name": "--help", "value": command}]});
    let echo = repo.render(json!({"helm": helm})).await.remove(0);
    assert_eq!(echo["values"], json!({"--help": command}));
    let overlay = json!({"path": "overlay", "kustomize": {"namePrefix": "--help"}});
    assert_eq!(names(&repo.render(overlay).await), "--helpa");
    assert!(!attribution.exists());
}
