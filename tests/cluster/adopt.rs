//! `driftlock adopt`, and what `fix` shares with it, on real repositories with helm and kustomize.

mod helm;
mod kustomize;
mod objects;

use std::fs;

use serde_json::{Value, json};

use crate::project::Project;
use crate::scan::findings;
use crate::support::manifests::{config_map, from_yaml};
use crate::support::{Output, Repo, Scratch, SyncMode, on_a_terminal, run, tool};

pub const WEB: &str = "\
# The shop's front end.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: 'web:1'   # pinned
        env:
        - name: MODE
          value: a
";
const LOGIN: &str =
    "---\napiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {a: hunter2}\n";
const DEBUG: &str = "        - name: DEBUG\n          value: \"1\"\n";

impl Project {
    fn with_directory() -> Self {
        let project = Self::new(SyncMode::Client);
        project.repo.commit(&[("app/all.yaml", &[WEB, LOGIN].concat())]);
        project.sync(&from_yaml(&[WEB, LOGIN].concat()));
        project
    }

    /// Commits the working copy, of which `manifests` are the render, and syncs it.
    pub fn sync(&self, manifests: &[Value]) {
        let commit = self.repo.commit(&[]);
        self.app.sync(manifests);
        let status = json!({"sync": {"revision": commit}, "history": [{"revision": commit}]});
        self.update_application(&json!({"status": status}));
    }

    fn kubectl(&self, line: &str) {
        let words = Vec::from_iter(line.split(' ').chain(["-n", &self.app.namespace]));
        self.cluster.kubectl(&words).success();
    }

    fn adopt(&self, flags: &[&str]) -> Output {
        self.run("adopt", &[&["--local", &self.repo.folder.join(".")], flags].concat())
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.repo.folder.join(name)).unwrap()
    }

    /// The files that differ from the last commit.
    fn changed(&self) -> Vec<String> {
        let status = self.repo.git(&["status", "--porcelain", "--untracked-files=all"]);
        status.lines().map(|it| it.rsplit(' ').next().unwrap().to_owned()).collect()
    }

    /// Asserts that the one edit is refused for `reason`, and that no file changes.
    #[track_caller]
    fn refuses(&self, flags: &[&str], reason: &str) -> Value {
        let result = self.adopt(&[flags, &["--yes", "-o", "json"]].concat()).exits(1).json();
        assert!(result["left"][0]["reason"].as_str().unwrap().contains(reason), "{result:#}");
        assert_eq!(self.changed(), [""; 0]);
        result["left"][0].clone()
    }
}

#[test]
fn of_two_variables_one_is_kept_and_the_other_removed() {
    let project = Project::with_directory();
    project.kubectl("set env deployment/web DEBUG=1 TRACE=1");
    let keep = ["--path", "**.env[name=DEBUG]"];
    let plan = project.adopt(&[&keep[..], &["--dry-run"]].concat()).success();
    assert!(plan.contains("File app/all.yaml") && plan.contains("- name: DEBUG"), "{plan}");
    assert!(!plan.contains("hunter2") && !plan.contains("TRACE"), "{plan}");
    assert!(project.adopt(&keep).exits(2).stderr.contains("there is no terminal to ask on"));
    assert_eq!(project.changed(), [""; 0]);

    project.adopt(&[&keep[..], &["--yes"]].concat()).success();
    assert_eq!(project.file("app/all.yaml"), [WEB, DEBUG, LOGIN].concat());
    assert!(project.adopt(&keep).success().contains("the working copy has it already"));

    let backup = Scratch::new();
    let flags = ["--path", "**.env[name=TRACE]", "--yes", "--backup", &backup.join("undo.json")];
    let fixed = project.json("fix", &flags, 0);
    assert_eq!(fixed["objects"][0]["result"], "done");
    assert_eq!(fixed["objects"][0]["findings"][0]["live"]["name"], "TRACE");
    assert_eq!(fixed["backup"], backup.join("undo.json"));
    let left = findings(&project.json("scan", &[], 1));
    assert_eq!(left, ["web spec.template.spec.containers[name=web].env[name=DEBUG]"]);
    project.sync(&from_yaml(&project.file("app/all.yaml")));
    project.json("scan", &["--git"], 0);
}

#[test]
fn many_keys_are_one_change_up_to_a_limit() {
    let project = Project::new(SyncMode::Client);
    let map = config_map("settings");
    project.release(std::slice::from_ref(&map));
    let keys = Value::from_iter((0..501).map(|number| (format!("k{number}"), "1")));
    project.cluster.merge_patch(&project.app.path_of(&map), &json!({"data": keys})).success();
    project.refuses(&["--path=data"], "more than 500 edits");
    let result = project.adopt(&["--path=data.k1*", "--yes", "-o=json"]).exits(0).json();
    assert_eq!(result["adopted"].as_array().unwrap().len(), 1);
    assert_eq!(from_yaml(&project.file("app/all.yaml"))[0]["data"].as_object().unwrap().len(), 112);
}

#[test]
fn a_visible_edit_is_taken_only_by_name() {
    let project = Project::with_directory();
    project.kubectl("set image deployment/web web=web:2");
    assert!(project.adopt(&["--yes"]).success().contains("Nothing to adopt."));
    let misspelt = project.adopt(&["--yes", "--path", "**.imaeg"]).exits(1).stdout;
    assert!(misspelt.contains("no edit is at --path **.imaeg"), "{misspelt}");
    project.adopt(&["--yes", "--path", "**.image"]).success();
    assert_eq!(project.file("app/all.yaml"), [&WEB.replace("web:1", "web:2"), LOGIN].concat());
}

#[test]
fn a_file_keeps_its_line_ends_and_its_encoding() {
    let project = Project::with_directory();
    project.kubectl("set env deployment/web DEBUG=1");
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{}", text.trim_end()).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.replace("spec:\n", "spec:  \n\n").into(),
    ];
    for form in forms {
        let file = project.repo.folder.write("app/all.yaml", form(WEB));
        project.adopt(&["--yes"]).success();
        assert_eq!(fs::read(file).unwrap(), form(&[WEB, DEBUG].concat()));
    }
}

#[test]
fn no_secret_and_no_credential_is_written_unasked() {
    let project = Project::with_directory();
    project.kubectl("set env deployment/web DB_PASSWORD=hunter3");
    project.kubectl(r#"patch secret/login -p {"stringData":{"b":"hunter4"}}"#);
    for flags in [&["--yes"][..], &["--dry-run"], &["--yes", "--path=**", "-o=json"]] {
        let output = project.adopt(flags).exits(1);
        let text = output.stdout + &output.stderr;
        assert!(
            text.contains("it looks like a credential") && text.contains("nothing of a Secret"),
            "{text}"
        );
        assert!(!text.contains("hunter") && !text.contains("aHVudGVy"), "{text}");
        assert_eq!(project.changed(), [""; 0]);
    }
    let adopt = project.command("adopt", &["--local", &project.repo.folder.join(".")]);
    let asked = on_a_terminal(&adopt, "y\ny\n").exits(1).stdout;
    assert!(asked.contains("looks like a credential. Write its value to Git?"), "{asked}");
    assert!(project.file("app/all.yaml").contains("value: hunter3"));
    assert!(!project.file("app/all.yaml").contains("hunter4"));
}

#[test]
fn what_is_no_persons_edit_or_is_declared_otherwise_is_left() {
    let project = Project::with_directory();
    project.kubectl("set env deployment/web DEBUG=1 --field-manager=injector");
    project.refuses(&[], "injector wrote it");

    project.kubectl("set env deployment/web DEBUG-");
    project.kubectl("set env deployment/web DEBUG=2");
    project.repo.commit(&[("app/all.yaml", &[WEB, DEBUG].concat())]);
    project.refuses(&[], "the working copy declares another value");
}

#[test]
fn an_edit_that_needs_another_is_not_adopted_alone() {
    let project = Project::with_directory();
    let mount = json!({"name": "web", "volumeMounts": [{"name": "cache", "mountPath": "/cache"}]});
    let pod = json!({"containers": [mount], "volumes": [{"name": "cache", "emptyDir": {}}]});
    project.kubectl(&format!(
        "patch deployment/web -p {}",
        json!({"spec": {"template": {"spec": pod}}})
    ));
    project.refuses(&["--path", "**.volumeMounts"], "volumeMounts[0].name: Not found");
    project.kubectl("set env deployment/web DEBUG=1");
    project.adopt(&["--yes", "--path=**.volumeMounts", "--path=**.env"]).exits(1);
    assert_eq!(project.file("app/all.yaml"), [WEB, DEBUG, LOGIN].concat());
    project.adopt(&["--yes"]).success();
    project.sync(&from_yaml(&project.file("app/all.yaml")));
    project.json("scan", &["--git"], 0);
}

#[test]
fn many_objects_take_a_few_renders_and_one_that_fails_stops_no_other() {
    let project = Project::new(SyncMode::Server);
    let document = |at| {
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m{at}}}\ndata:\n  a: x\n")
    };
    let documents = Vec::from_iter((0..30).map(document));
    let anchored = "---\napiVersion: v1\nkind: ConfigMap\ndata: &a {a: x}\nmetadata: {name: odd, labels: *a}\n";
    let all = documents.concat() + anchored;
    let own = [
        ("app/kustomization.yaml", "resources: [../base]\n"),
        ("base/kustomization.yaml", "resources: [all.yaml]\n"),
    ];
    project.repo.commit(&[own[0], own[1], ("base/all.yaml", &all)]);
    project.sync(&from_yaml(&all));
    for map in from_yaml(&all) {
        project
            .cluster
            .merge_patch(&project.app.path_of(&map), &json!({"data": {"b": "z"}}))
            .success();
    }

    let (spy, real) = (Scratch::new(), tool("kustomize"));
    let script = spy.write(
        "kustomize",
        format!("#!/bin/sh\necho >>'{}'\nexec '{}' \"$@\"\n", spy.join("calls"), real.display()),
    );
    fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let renders = || {
        spy.write("calls", "");
        let mut adopt =
            project.command("adopt", &["--local", &project.repo.folder.join("."), "--yes"]);
        let path = std::env::join_paths([spy.path(), tool("git").parent().unwrap()]).unwrap();
        run(adopt.env("PATH", path)).success();
        fs::read(spy.join("calls")).unwrap().len()
    };
    assert!(renders() < 15);
    assert_eq!(project.file("base/all.yaml").matches("  b: z\n").count(), 30);

    project.repo.git(&["reset", "--hard"]);
    project.repo.git(&["clean", "--force"]);
    project.repo.commit(&[("staging/kustomization.yaml", own[0].1)]);
    assert!(renders() < 15);
    assert_eq!((project.changed().len(), project.file("base/all.yaml")), (32, all));
}

#[test]
fn a_directory_that_another_application_deploys_is_not_changed() {
    let project = Project::with_directory();
    let other = project.sibling("eu", &json!({"path": "app"}));
    project.kubectl("set env deployment/web DEBUG=1");
    let left =
        project.refuses(&[], &format!("app/all.yaml is shared with the Application {other}"));
    let variables = &left["byHand"]["spec"]["template"]["spec"]["containers"][0]["env"];
    assert_eq!(*variables, json!([{"name": "DEBUG", "value": "1"}]));
}

#[test]
fn a_clone_of_another_repository_is_not_changed() {
    let (project, other) = (Project::with_directory(), Repo::new());
    other.commit(&[("app/all.yaml", WEB)]);
    other.git(&["remote", "add", "origin", "https://git.example.com/staging"]);
    project.kubectl("set env deployment/web DEBUG=1");
    let output =
        project.run("adopt", &["--yes", "--local", &other.folder.join(".")]).exits(1).stdout;
    assert!(output.contains("the working copy has neither its source"), "{output}");
    assert_eq!(other.git(&["status", "--porcelain"]), "");
}

#[test]
fn fix_goes_through_the_findings_on_a_terminal() {
    let project = Project::new(SyncMode::Client);
    project
        .repo
        .commit(&[("app/all.yaml", WEB), ("app/map.json", &config_map("settings").to_string())]);
    project.sync(&[from_yaml(WEB).remove(0), config_map("settings")]);
    project.kubectl("set env deployment/web DEBUG=1 TRACE=1");
    crate::scan::add_key(project.cluster, &project.app, &config_map("settings"), "x");
    let backup = Scratch::new();
    let flags =
        ["-i", "--local", &project.repo.folder.join("."), "--backup", &backup.join("undo.json")];
    assert!(project.run("fix", &flags).exits(2).stderr.contains("-i needs a terminal"));
    on_a_terminal(&project.command("fix", &flags), "s\nwhat\na\nr\ny\ny\n").exits(1);
    assert_eq!(project.file("app/all.yaml"), [WEB, DEBUG].concat());
    assert_eq!(
        findings(&project.json("scan", &[], 1)),
        ["settings data.x", "web spec.template.spec.containers[name=web].env[name=DEBUG]"]
    );
}
