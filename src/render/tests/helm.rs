use axum::extract::Path;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::{Repo, Subprocess, TIMEOUT, assert_says, config_map, names};

pub const CHART: &str = "{apiVersion: v2, name: web, version: 1.0.0}";

/// Puts all that the chart was given into one object.
pub const ECHO: &str = "
apiVersion: example.com/v1
kind: Echo
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
chart: {{ .Chart.Version }}
kube: {{ .Capabilities.KubeVersion.Version }}
hasApi: {{ .Capabilities.APIVersions.Has \"example.com/v1\" }}
values: {{ toJson .Values }}
";

pub async fn chart_with(files: &[(&str, &str)]) -> Repo {
    let chart = [("app/Chart.yaml", CHART), ("app/templates/echo.yaml", ECHO)];
    Repo::with(&[&chart, files].concat()).await
}

async fn values(repo: &Repo, helm: Value) -> Value {
    repo.render(json!({"helm": helm})).await.remove(0)["values"].take()
}

#[tokio::test]
async fn values_rank_as_in_argo_cd() {
    let repo = chart_with(&[
        ("app/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart}"),
        ("app/z.yaml", "{b: first, c: first, d: first, e: first}"),
        ("common/prod.yaml", "{c: second, d: second, e: second}"),
    ])
    .await;
    let mut helm = json!({
        "valueFiles": ["z.yaml", "missing.yaml", "../common/prod.yaml"],
        "ignoreMissingValueFiles": true,
        "values": "{d: inline, e: inline, f: inline}",
        "parameters": [{"name": "e", "value": "lost"}, {"name": "e", "value": "parameter"}],
    });
    let expected = json!({"a": "chart", "b": "first", "c": "second", "d": "inline", "e": "parameter", "f": "inline"});
    assert_eq!(values(&repo, helm.clone()).await, expected);

    helm["valuesObject"] = json!({"d": false});
    helm["valueFiles"] = json!(["/common/*.yaml"]);
    let expected = json!({"a": "chart", "b": "chart", "c": "second", "d": false, "e": "parameter"});
    assert_eq!(values(&repo, helm).await, expected);

    let missing = json!({"helm": {"valueFiles": ["missing.yaml"]}});
    assert_says(&repo.refusal(missing).await, r#"no file "missing.yaml""#);
}

#[tokio::test]
async fn parameters_are_typed_escaped_and_expanded() {
    let repo = chart_with(&[("app/motd.txt", "hello, world")]).await;
    let helm = json!({
        "parameters": [
            {"name": "number", "value": "7"},
            {"name": "text", "value": "7", "forceString": true},
            {"name": "commas", "value": "a,b=c"},
            {"name": "list", "value": "{a,b}"},
            {"name": "place", "value": "$ARGOCD_APP_NAME/$ARGOCD_APP_NAMESPACE/$PATH"},
        ],
        "fileParameters": [{"name": "motd", "path": "motd.txt"}],
    });
    let expected = json!({"number": 7, "text": "7", "commas": "a,b=c", "list": ["a", "b"],
        "place": "shop/prod/", "motd": "hello, world"});
    assert_eq!(values(&repo, helm).await, expected);
}

#[tokio::test]
async fn the_release_is_the_applications_and_the_clusters_unless_overridden() {
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crd}}";
    let repo = chart_with(&[("app/crds/crd.yaml", crd)]).await;
    let seen = |objects: Vec<Value>| {
        let echo = objects.last().unwrap();
        json!([names(&objects), echo["metadata"]["namespace"], echo["kube"], echo["hasApi"]])
    };
    assert_eq!(seen(repo.render(json!({})).await), json!(["crd shop", "prod", "v1.33.2", true]));
    let helm = json!({"releaseName": "web", "namespace": "own", "kubeVersion": "1.30.0",
        "apiVersions": ["other/v1"], "skipCrds": true});
    assert_eq!(
        seen(repo.render(json!({"helm": helm})).await),
        json!(["web", "own", "v1.30.0", false])
    );
}

#[tokio::test]
async fn values_are_borrowed_from_another_revision_of_the_same_repository() {
    let repo = chart_with(&[("env/prod.yaml", "from: main")]).await;
    repo.git(&["switch", "--create", "config"]).await;
    repo.commit(&[
        ("env/prod.yaml", "from: config"),
        ("app/Chart.yaml", "broken"),
        ("extra/a.yaml", &config_map("extra")),
    ])
    .await;
    let sources = json!([
        repo.source(&json!({"helm": {"valueFiles": ["$values/env/prod.yaml"]}})),
        {"repoURL": repo.url(), "targetRevision": "config", "ref": "values"},
        {"repoURL": repo.url(), "targetRevision": "config", "path": "extra"},
    ]);
    let objects = repo.render_spec(json!({"sources": sources})).await.unwrap();
    assert_eq!(names(&objects), "shop extra");
    assert_eq!(objects[0]["values"], json!({"from": "config"}));
}

/// Serves the versions 1.0.0, 1.1.0 and 2.0.0 of the chart to the user `me` with the password `pass`.
async fn serve_charts(repo: &Repo) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let folder = repo.folder.path().to_owned();
    for version in ["1.0.0", "1.1.0", "2.0.0"] {
        let package = Subprocess::new("helm package repo/app --version", &folder, TIMEOUT);
        package.args([version]).output().await.unwrap();
    }
    let index = Subprocess::new("helm repo index .", &folder, TIMEOUT);
    index.output().await.unwrap();
    let file = async move |Path(name): Path<String>, headers: HeaderMap| match headers
        .get("authorization")
    {
        Some(login) if login == "Basic bWU6cGFzcw==" => {
            std::fs::read(folder.join(name)).map_err(|_| StatusCode::NOT_FOUND)
        }
        _ => Err(StatusCode::UNAUTHORIZED),
    };
    let routes = axum::Router::new().route("/{name}", axum::routing::get(file));
    tokio::spawn(async { axum::serve(listener, routes).await });
    url
}

#[tokio::test]
async fn charts_and_dependencies_come_from_a_chart_repository_with_its_secret() {
    let mut repo = chart_with(&[("env/prod.yaml", "from: git")]).await;
    let url = serve_charts(&repo).await;
    let spec = json!({"sources": [
        {"repoURL": url, "chart": "web", "targetRevision": "1.x", "helm": {"valueFiles": ["$values/env/prod.yaml"]}},
        {"repoURL": repo.url(), "targetRevision": "main", "ref": "values"},
    ]});
    assert_says(&repo.render_spec(spec.clone()).await.unwrap_err(), "failed");

    let secret = [("url", url.as_str()), ("username", "me"), ("password", "pass")];
    let secret = secret.map(|(key, value)| (key.to_owned(), value.to_owned()));
    repo.setting().credentials.add(secret.into(), false);
    let echo = repo.render_spec(spec).await.unwrap().remove(0);
    assert_eq!(echo["chart"], "1.1.0");
    assert_eq!(echo["values"], json!({"from": "git"}));

    let umbrella = json!({"apiVersion": "v2", "name": "umbrella", "version": "0.1.0",
        "dependencies": [{"name": "web", "version": "2.0.0", "repository": url}]});
    repo.commit(&[("umbrella/Chart.yaml", &umbrella.to_string())]).await;
    let echo = repo.render(json!({"path": "umbrella"})).await.remove(0);
    assert_eq!(echo["chart"], "2.0.0");
}

#[tokio::test]
async fn a_chart_comes_from_a_registry_that_only_the_url_names() {
    let mut repo = chart_with(&[]).await;
    Subprocess::new("helm package repo/app", repo.folder.path(), TIMEOUT).output().await.unwrap();
    let archive = std::fs::read(repo.folder.path().join("web-1.0.0.tgz")).unwrap();
    let config = br#"{"apiVersion":"v2","name":"web","version":"1.0.0"}"#.to_vec();
    let digest = |bytes: &[u8]| {
        format!("{:?}", ring::digest::digest(&ring::digest::SHA256, bytes)).to_lowercase()
    };
    let describe = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest(bytes), "size": bytes.len()});
    let layers = [describe("chart.content.v1.tar+gzip", &archive)];
    let manifest = json!({"schemaVersion": 2, "config": describe("config.v1+json", &config), "layers": layers});
    let blobs = [manifest.to_string().into_bytes(), config, archive];
    let blob = async move |Path((_, name)): Path<(String, String)>| {
        let bytes = blobs.iter().find(|it| digest(it) == name).unwrap_or(&blobs[0]).clone();
        let kind = "application/vnd.oci.image.manifest.v1+json".to_owned();
        ([("content-type", kind), ("docker-content-digest", digest(&bytes))], bytes)
    };
    let routes =
        axum::Router::new().route("/v2/charts/web/{kind}/{name}", axum::routing::get(blob));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("oci://{}/charts/web", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });

    let secret = [("url", url.as_str()), ("insecureOCIForceHttp", "true")];
    repo.setting()
        .credentials
        .add(secret.map(|(key, it)| (key.to_owned(), it.to_owned())).into(), false);
    let echo = repo
        .render(json!({"repoURL": url, "path": ".", "targetRevision": "1.0.0"}))
        .await
        .remove(0);
    assert_eq!(echo["chart"], "1.0.0");
}

#[tokio::test]
async fn a_failed_render_names_the_template_and_no_value() {
    let repo = chart_with(&[("app/templates/check.yaml", "{{ fail .Values.password }}")]).await;
    let helm = json!({"values": "password: hunter2"});
    let refusal = repo.refusal(json!({"helm": helm})).await;
    assert_says(&refusal, "web/templates/check.yaml:1");
    assert!(!refusal.contains("hunter2"), "{refusal}");
}
