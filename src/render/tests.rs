//! Real repositories, rendered by the real `git`, `helm` and `kustomize`.

mod directory;
mod helm;
mod kustomize;
mod untrusted;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Plan;
use super::program::Subprocess;
use super::renderer::Renderer;
use super::setting::RenderSettings;
use crate::argo::Installation;

const TIMEOUT: Duration = Duration::from_mins(2);

/// The `PATH`, and where `make tools` installs what it lacks.
pub fn search_path() -> OsString {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths(std::env::split_paths(&path).chain([tools])).unwrap()
}

/// A repository, and a renderer that keeps its copy of it from one render to the next.
struct Repo {
    /// Holds the repository as `repo`, so that there is a place outside it.
    folder: TempDir,
    renderer: Renderer,
}

impl Repo {
    async fn with(files: &[(&str, &str)]) -> Self {
        let mut repo = Self { folder: TempDir::new().unwrap(), renderer: Renderer::new(TIMEOUT) };
        repo.setting().kube_version = "v1.33.2-eks-1".to_owned();
        repo.setting().api_versions = vec!["example.com/v1".to_owned()];
        std::fs::create_dir(repo.root()).unwrap();
        repo.git(&["init", "--initial-branch=main"]).await;
        repo.commit(files).await;
        repo
    }

    fn setting(&mut self) -> &mut RenderSettings {
        Arc::get_mut(&mut self.renderer.setting).unwrap()
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("repo")
    }

    fn url(&self) -> String {
        format!("file://{}", self.root().display())
    }

    async fn git(&self, args: &[&str]) -> String {
        let git = Subprocess::new("git", &self.root(), TIMEOUT)
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .envs([("GIT_CONFIG_GLOBAL", "/dev/null")]);
        let output = git.args(args).output().await.unwrap();
        String::from_utf8(output).unwrap().trim().to_owned()
    }

    fn write(&self, files: &[(&str, &str)]) {
        for (name, content) in files {
            let path = self.root().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
    }

    async fn commit(&self, files: &[(&str, &str)]) -> String {
        self.write(files);
        self.git(&["add", "--all"]).await;
        self.git(&["commit", "--allow-empty", "--message=change"]).await;
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// The directory `app` on `main`, with `settings` merged in.
    fn source(&self, settings: &Value) -> Value {
        let mut source = json!({"repoURL": self.url(), "path": "app", "targetRevision": "main"});
        json_patch::merge(&mut source, settings);
        source
    }

    async fn render(&self, settings: Value) -> Vec<Value> {
        let spec = json!({"source": self.source(&settings)});
        self.render_spec(spec).await.unwrap()
    }

    async fn refusal(&self, settings: Value) -> String {
        let spec = json!({"source": self.source(&settings)});
        self.render_spec(spec).await.unwrap_err()
    }

    async fn render_spec(&self, spec: Value) -> Result<Vec<Value>, String> {
        let plan = plan(spec);
        let render = async {
            let target = plan.target.clone();
            let snapshot = self.renderer.resolve(&plan, target).await?;
            self.renderer.render(&plan, &snapshot, None).await
        };
        Ok(parsed(&render.await.map_err(|error| error.to_string())?))
    }
}

/// Of the Application `shop`, which deploys to the namespace `prod`.
fn plan(mut spec: Value) -> Plan {
    spec["destination"] = json!({"namespace": "prod"});
    spec["project"] = json!("default");
    let application = json!({"metadata": {"name": "shop", "namespace": "argocd"}, "spec": spec});
    Plan::new(
        &serde_json::from_value(application).unwrap(),
        crate::argo::Source::Git,
        &Installation::default(),
    )
}

fn parsed(texts: &[String]) -> Vec<Value> {
    let parse = |text: &String| serde_json::from_str(text).unwrap();
    texts.iter().map(parse).collect()
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn names(objects: &[Value]) -> String {
    let names = objects.iter().map(|it| it["metadata"]["name"].as_str());
    names.flatten().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "{text}");
}

#[tokio::test]
async fn a_revision_is_a_branch_a_tag_or_a_commit() {
    let repo = Repo::with(&[("app/a.yaml", &config_map("first"))]).await;
    let first = repo.git(&["rev-parse", "HEAD"]).await;
    repo.git(&["tag", "--annotate", "--message=one", "v1"]).await;
    repo.git(&["branch", "team/main"]).await;
    repo.commit(&[("app/a.yaml", &config_map("second"))]).await;
    for (revision, expected) in [
        ("main", "second"),
        ("v1", "first"),
        ("HEAD", "second"),
        ("team/main", "first"),
        ("", "second"),
        (&first, "first"),
        ("refs/heads/main", "second"),
        (&first[..9], "first"),
    ] {
        let objects = repo.render(json!({"targetRevision": revision})).await;
        assert_eq!(names(&objects), expected, "{revision}");
    }
    repo.commit(&[("app/a.yaml", &config_map("third"))]).await;
    assert_eq!(names(&repo.render(json!({})).await), "third");
}

#[tokio::test]
async fn what_is_not_there_is_named() {
    let repo = Repo::with(&[("app/a.yaml", &config_map("a"))]).await;
    let gone = format!("{}-gone", repo.url());
    for (settings, expected) in [
        (json!({"targetRevision": "nope"}), r#"no branch, tag or commit "nope""#),
        (json!({"targetRevision": "1".repeat(40)}), "has no commit"),
        (json!({"path": "nope"}), r#"no directory "nope""#),
        (json!({"repoURL": gone}), "does not appear to be a git repository"),
    ] {
        assert_says(&repo.refusal(settings).await, expected);
    }
}

#[tokio::test]
async fn what_only_argo_cd_can_render_is_refused_by_name() {
    let lfs = "version https://git-lfs.github.com/spec/v1\noid sha256:0\n";
    let mut repo = Repo::with(&[
        ("app/kustomization.yaml", "resources: []"),
        ("chart/Chart.yaml", helm::CHART),
        ("jsonnet/main.jsonnet", "{}"),
        ("large/a.yaml", lfs),
        ("plugged/.argocd-source.yaml", "plugin: {name: sops}"),
    ])
    .await;
    let remote_values = json!({"valueFiles": ["https://example.invalid/values.yaml"]});
    for (settings, what) in [
        (json!({"plugin": {}}), "a config management plugin"),
        (json!({"path": "plugged"}), "a config management plugin"),
        (json!({"path": "jsonnet"}), "Jsonnet"),
        (json!({"path": "large"}), "Git LFS"),
        (json!({"targetRevision": "1.*"}), "range of tags"),
        (json!({"kustomize": {"version": "v3"}}), "Kustomize version"),
        (json!({"path": "chart", "helm": remote_values}), "a URL"),
    ] {
        let refusal = repo.refusal(settings).await;
        assert_says(&refusal, "the git source does not render");
        assert_says(&refusal, what);
    }
    "--network".clone_into(&mut repo.setting().build_options);
    assert_says(&repo.refusal(json!({})).await, "--network");
}

#[tokio::test]
async fn a_working_copy_is_rendered_without_what_git_ignores_and_is_left_alone() {
    let repo =
        Repo::with(&[(".gitignore", "scratch.yaml"), ("app/a.yaml", &config_map("committed"))])
            .await;
    repo.write(&[
        ("app/a.yaml", &config_map("edited")),
        ("app/b.yaml", &config_map("new")),
        ("app/scratch.yaml", &config_map("ignored")),
    ]);
    let before = repo.git(&["status", "--porcelain"]).await;
    let plan = plan(json!({"source": repo.source(&json!({}))}));
    for directory in [repo.root(), repo.root().join("app")] {
        let snapshot =
            repo.renderer.resolve_local(&plan, plan.target.clone(), &directory).await.unwrap();
        let texts = repo.renderer.render_local(&plan, &snapshot, &directory).await.unwrap();
        assert_eq!(names(&parsed(&texts)), "edited new");
        assert_eq!(snapshot.revisions(), ["local"]);
    }
    assert_eq!(repo.git(&["status", "--porcelain"]).await, before);
}

#[tokio::test]
async fn a_branch_forks_where_it_left_main() {
    let repo = Repo::with(&[]).await;
    let fork = repo.commit(&[("a", "")]).await;
    let head = repo.commit(&[("b", "")]).await;
    repo.git(&["switch", "--create", "change", &fork]).await;
    let proposed = repo.commit(&[("c", "")]).await;
    let url = repo.url();
    let login = repo.renderer.setting.credentials.login(&url, "").unwrap();
    let mut turn = repo.renderer.repositories.lock(&url, &login).await.unwrap();
    // A render has left a shallow copy.
    turn.check_out(&head).await.unwrap();
    let unpushed = "1".repeat(40);
    for commits in [vec![proposed.clone()], vec![unpushed, proposed]] {
        assert_eq!(turn.merge_base(&head, &commits).await.unwrap(), fork);
    }
}
