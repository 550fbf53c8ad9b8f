//! Both sides are rendered alike, and the result shows what differs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{CHART, Pipeline, SERVER, assert_says, changes, config_map, reasons};
use crate::support::manifests::from_yaml;
use crate::support::remote::{Remote, respond};
use crate::support::{Scratch, run, tool};

const NOTHING: [&str; 0] = [];

#[test]
fn a_file_that_only_a_transformer_names_is_seen() {
    let transformer =
        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: patch.yaml}";
    let pipeline = Pipeline::new(&[
        ("shop/kustomization.yaml", "resources: [a.yaml]\ntransformers: [transformer.yaml]\n"),
        ("shop/a.yaml", &config_map("a", "1")),
        ("shop/transformer.yaml", &format!("---\n{transformer}")),
        ("shop/patch.yaml", &config_map("a", "2")),
    ]);
    pipeline.add_application("shop", &json!({}));
    pipeline.propose(&[("shop/patch.yaml", &config_map("a", "3"))]);
    assert_eq!(changes(&pipeline.json(0)), ["shop: a changed data.a"]);
}

#[test]
fn what_argo_cd_renders_otherwise_and_what_is_random_is_no_change() {
    let guarded = |api: &str, name, value| {
        format!(
            "{{{{ if .Capabilities.APIVersions.Has \"{api}\" }}}}\n{}{{{{ end }}}}\n",
            config_map(name, value)
        )
    };
    let random = "
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ randAlpha 20 | b64enc }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook-{{ randAlpha 9 | lower }}, annotations: {helm.sh/hook: pre-install}}
data: {file: {{ printf \"key: %s\\nlevel: %v\\n\" (randAlpha 20) .Values.level | quote }}}
---
apiVersion: v1
kind: Endpoints
metadata: {name: excluded}
";
    let pipeline = Pipeline::new(&[
        ("shop/Chart.yaml", CHART),
        ("shop/values.yaml", "level: 1\n"),
        ("shop/templates/random.yaml", random),
        ("shop/templates/used.yaml", &guarded("example.com/v1", "used", "1")),
        ("shop/templates/unused.yaml", &guarded("example.org/v1", "unused", "1")),
    ]);
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    pipeline.add_synced(
        "shop",
        &[from_yaml(&config_map("unused", "1")).remove(0), widget],
        &json!({}),
    );
    pipeline.propose(&[("shop/values.yaml", "# A comment.\nlevel: 1\n")]);
    assert_eq!(changes(&pipeline.json(0)), NOTHING);
    let named = pipeline.diff(&["shop", "-o=json"]).exits(0).json();
    assert_eq!((&named["thisChange"], &named["notYetSynced"]), (&json!([]), &json!([])));

    pipeline.propose(&[("shop/values.yaml", "level: 2\n")]);
    let lines = &pipeline.json(0)["applications"][0]["thisChange"][0]["differences"][0]["lines"];
    assert_eq!(
        json!([lines[0]["text"], lines[1]["text"], lines[2]]),
        json!(["level: 1", "level: 2", null])
    );

    pipeline.propose(&[
        ("shop/templates/used.yaml", &guarded("example.com/v1", "used", "2")),
        ("shop/templates/unused.yaml", &guarded("example.org/v1", "unused", "2")),
    ]);
    assert_eq!(changes(&pipeline.json(0)), ["shop: used changed data.a"]);
    let apis = json!({"serverVersion": "1.34", "apiVersions": ["v1/ConfigMap", "example.com/v1", "example.org/v1"]});
    pipeline.list("clusters", json!({"name": "in-cluster", "server": SERVER, "info": apis}));
    assert_eq!(
        changes(&pipeline.json(0)),
        ["shop: unused changed data.a", "shop: used changed data.a"]
    );
}

#[test]
fn kustomize_gets_the_build_options_that_argo_cd_tells() {
    let pipeline = Pipeline::new(&[
        ("shop/kustomization.yaml", "resources: [../common/a.yaml]\n"),
        ("common/a.yaml", &config_map("a", "1")),
    ]);
    pipeline.add_application("shop", &json!({}));
    pipeline.propose(&[("common/a.yaml", &config_map("a", "2"))]);
    assert_says(super::text(&pipeline.json(2)["notScanned"][0]["reason"]), "security; file");
    let options = "--load-restrictor LoadRestrictionsNone --enable-alpha-plugins --enable-exec";
    pipeline.answer("settings", &json!({"kustomizeOptions": {"BuildOptions": options}}));
    assert_eq!(changes(&pipeline.json(0)), ["shop: a changed data.a"]);
}

#[test]
fn a_chart_repository_gets_the_login_of_helm_repo_add() {
    let charts = Scratch::new();
    let helm = |args: &[&str]| {
        let mut helm = std::process::Command::new(tool("helm"));
        helm.current_dir(charts.path()).env("HELM_CONFIG_HOME", charts.path());
        run(helm.env("HELM_CACHE_HOME", charts.path()).args(args)).success();
    };
    charts.write("shop/Chart.yaml", CHART);
    charts.write("shop/templates/a.yaml", config_map("a", "{{ .Values.a }}"));
    helm(&["package", "shop"]);
    helm(&["repo", "index", "."]);
    let folder = charts.path().to_owned();
    let remote = Remote::start(None, move |call| {
        if call.authorization != format!("Basic {}", BASE64_STANDARD.encode("me:pass")) {
            return respond(401, "");
        }
        respond(200, std::fs::read(folder.join(&call.path[1..])).unwrap_or_default())
    });
    helm(&["repo", "add", "mine", &remote.url, "--username=me", "--password=pass"]);

    let pipeline = Pipeline::new(&[("values.yaml", "a: old\n")]);
    let sources = json!([
        {"repoURL": remote.url, "chart": "shop", "targetRevision": "1.0.0", "helm": {"valueFiles": ["$own/values.yaml"]}},
        {"repoURL": pipeline.origin.url(), "targetRevision": "main", "ref": "own"},
    ]);
    pipeline.add_application("shop", &json!({"spec": {"source": null, "sources": sources}}));
    pipeline.propose(&[("values.yaml", "a: new\n")]);
    pipeline.json(2);
    let result =
        run(pipeline.command(&["-o=json"]).env("HELM_CONFIG_HOME", charts.path())).exits(0);
    assert_eq!(changes(&result.json()), ["shop: a changed data.a"]);
}

#[test]
fn a_failed_render_gives_the_error_and_the_command_and_a_later_change_can_mend_it() {
    let template = config_map("a", "{{ required `set the mode` .Values.mode }}").replace('`', "\"");
    let pipeline = Pipeline::new(&[
        ("shop/Chart.yaml", CHART),
        ("shop/templates/a.yaml", &template),
        ("shop/prod.yaml", "mode: fast\n"),
    ]);
    pipeline.add_application(
        "shop",
        &json!({"spec": {"source": {"helm": {"valueFiles": ["prod.yaml"]}}}}),
    );
    pipeline.propose(&[("shop/prod.yaml", "mood: fast\n")]);
    let reason = reasons(&pipeline.json(1), "invalid");
    assert_says(&reason, "set the mode");
    assert_says(&reason, "helm template shop ./shop --namespace=shop --values=shop/prod.yaml");

    pipeline.origin.git(&["merge", "proposal"]);
    pipeline.propose(&[("shop/prod.yaml", "mode: fast\n")]);
    assert_eq!(changes(&pipeline.json(0)), ["shop: a created ."]);
}

#[test]
fn of_a_long_file_the_changed_line_is_shown() {
    let file = Vec::from_iter((1..400).map(|it| format!("setting-{it} = 1\n"))).concat();
    let pipeline = Pipeline::new(&[("shop/a.yaml", &config_map("a", &file))]);
    pipeline.add_application("shop", &json!({}));
    pipeline.propose(&[("shop/a.yaml", &config_map("a", &file.replace("-50 = 1", "-50 = 2")))]);
    for format in ["-o=text", "-o=markdown"] {
        let shown = pipeline.diff(&[format]).success();
        assert_says(&shown, " 50: setting-50 = 1\n");
        assert_says(&shown, " 50: setting-50 = 2\n");
        assert!(!shown.contains("setting-49"), "{shown}");
    }
}

#[test]
fn a_secret_in_a_childs_inline_patch_is_never_shown() {
    let secret = |value: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\nstringData:\n  a: {value}\n"
        )
    };
    let pipeline = Pipeline::new(&[
        ("shop/kustomization.yaml", "resources: [a.yaml]\n"),
        ("shop/a.yaml", &secret("x")),
    ]);
    let child = |value: &str, count: usize| {
        let operation =
            json!([{"op": "add", "path": "/metadata/annotations", "value": {"a": value}}]);
        let patches = [
            json!({"patch": secret(value)}),
            json!({"target": {"kind": "Secret"}, "patch": operation.to_string()}),
        ];
        pipeline
            .manifest(
                "shop",
                &json!({"spec": {"source": {"kustomize": {"patches": patches[..count]}}}}),
            )
            .to_string()
    };
    pipeline.add_application("root", &json!({}));
    for count in [0, 1, 2] {
        pipeline.origin.commit(&[("root/shop.json", &child("hunter2", count))]);
        pipeline.propose(&[("root/shop.json", &child("hunter3", 2))]);
        for format in ["-o=text", "-o=json", "-o=markdown"] {
            let shown = pipeline.diff(&[format, "--show-values"]).success();
            assert!(
                shown.contains("kustomize")
                    && shown.contains("data.a")
                    && !shown.contains("hunter"),
                "{shown}"
            );
        }
    }
}

#[test]
fn an_inline_value_that_a_chart_puts_into_a_secret_is_never_shown() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\ndata: {url: {{ printf \"db://%s@db\" .Values.word | b64enc }} }\n";
    let pipeline = Pipeline::new(&[("shop/Chart.yaml", CHART), ("shop/templates/a.yaml", secret)]);
    pipeline.add_application("root", &json!({}));
    let forms: [fn(&str, &str) -> serde_json::Value; 3] = [
        |word, level| json!({"valuesObject": {"word": word, "level": level}}),
        |word, level| json!({"values": format!("word: {word}\nlevel: {level}\n")}),
        |word, level| json!({"parameters": [{"name": "word", "value": word}, {"name": "level", "value": level}]}),
    ];
    for form in forms {
        let child = |word, level| {
            pipeline
                .manifest("shop", &json!({"spec": {"source": {"helm": form(word, level)}}}))
                .to_string()
        };
        pipeline.origin.commit(&[("root/shop.json", &child("hunter2", "quiet"))]);
        pipeline.propose(&[("root/shop.json", &child("hunter3", "verbose"))]);
        for format in ["-o=text", "-o=json"] {
            let shown = pipeline.diff(&[format]).success();
            assert!(shown.contains("verbose") && !shown.contains("hunter"), "{shown}");
        }
    }
}

#[test]
fn a_change_beside_a_random_value_is_seen() {
    let url = config_map("a", "db://me:{{ randAlphaNum 20 }}@{{ .Values.host }}/shop");
    let pipeline = Pipeline::new(&[
        ("shop/Chart.yaml", CHART),
        ("shop/values.yaml", "host: eu\n"),
        ("shop/templates/a.yaml", &url),
    ]);
    pipeline.add_application("shop", &json!({}));
    pipeline.propose(&[("shop/values.yaml", "host: eu # A comment.\n")]);
    assert_eq!(changes(&pipeline.json(0)), NOTHING);
    pipeline.propose(&[("shop/values.yaml", "host: us\n")]);
    assert_eq!(changes(&pipeline.json(0)), ["shop: a changed data.a"]);
}

#[test]
fn a_change_for_another_branch_is_not_for_an_application_that_follows_head() {
    let pipeline = Pipeline::new(&[("shop/a.yaml", &config_map("a", "1"))]);
    pipeline.add_application("shop", &json!({"spec": {"source": {"targetRevision": "HEAD"}}}));
    pipeline.propose(&[("shop/a.yaml", &config_map("a", "2"))]);
    let result = pipeline.diff(&["--into=main", "-o=json"]).exits(0).json();
    assert_eq!(changes(&result), ["shop: a changed data.a"]);
    // A second pull request, on top of the first.
    assert_says(&pipeline.diff(&["--into=proposal"]).exits(2).stderr, "follows");
}
