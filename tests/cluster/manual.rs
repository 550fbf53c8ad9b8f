//! Runs the `console` blocks of the docs, and compares what they print. `make docs` rewrites them.
//!
//! Each page starts from a freshly synced namespace `shop`, with Alice at the keyboard. A `yaml`
//! block whose first line is `# NAME` is a file in her directory, where `shop` is a clone.
//! The guard keeps a history, as in a default install.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::manifests::{config_map, deployment};
use crate::support::{
    App, Client, Cluster, Guard, Options, Repo, Scratch, SyncMode, User, await_rewrites,
    repository, run, tool, wait_until,
};

const SHOP: &str = "shop";

/// The line with which a page has a program write, since Alice is known to be a person.
const OPERATOR_WRITES: &str =
    "# token-operator, which runs as a Deployment, adds a key to configmap/settings";

struct Stage {
    cluster: Cluster,
    app: App,
    git: [Value; 2],
    /// Its namespace's mode tells when the guard has caught up with the labels.
    barrier: App,
    repo: Repo,
    operator: Client,
}

impl Stage {
    fn new() -> Self {
        let cluster = Cluster::private(Options::default());
        Guard::install_crds(&cluster);
        cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": SHOP}})).success();
        let app = App::new(&cluster, SHOP, SyncMode::Client);
        let (repo, git) = (Repo::new(), [deployment("web"), config_map("settings")]);
        let commit = commit_as_yaml(&repo, &git);
        repo.git(&["switch", "--create", "new-image"]);
        let mut proposal = git.clone();
        proposal[0]["spec"]["template"]["spec"]["containers"][0]["image"] = json!("web:2");
        commit_as_yaml(&repo, &proposal);
        repo.git(&["switch", "main"]);

        crate::scan::create_application(&cluster, &app);
        let listed = [("apps", "Deployment", "web"), ("", "ConfigMap", "settings")]
            .map(|(group, kind, name)| json!({"group": group, "kind": kind, "namespace": SHOP, "name": name}));
        let application = json!({
            "spec": {
                "source": {"repoURL": repo.url(), "path": "app", "targetRevision": "main"},
                "destination": {"name": "in-cluster"},
            },
            "status": {"sync": {"revision": commit}, "history": [{"revision": commit}], "resources": listed},
        });
        cluster
            .merge_patch(&cluster.path_of(&crate::scan::application(&app)), &application)
            .success();
        let barrier = App::new(&cluster, &cluster.namespace("barrier"), SyncMode::Server);
        let operator = token_operator(&cluster);
        Self { cluster, app, git, barrier, repo, operator }
    }

    fn clear(&self) {
        let kinds = "deployments,configmaps,secrets,services,driftexceptions,drifthistories,clusterdriftpolicies";
        self.cluster.kubectl(&["-n", SHOP, "delete", kinds, "--all"]).success();
        self.cluster.kubectl(&["label", "namespace", SHOP, "driftlock.dev/mode-"]).success();
        self.app.sync(&self.git);
    }

    /// One watch brings all namespaces, in order.
    fn wait_for_labels(&self) {
        let (cluster, map) = (&self.cluster, config_map("barrier"));
        self.barrier.sync(std::slice::from_ref(&map));
        let path = format!("{}?dryRun=All", self.barrier.path_of(&map));
        for mode in ["enforce", "disabled"] {
            let label = json!({"metadata": {"labels": {"driftlock.dev/mode": mode}}});
            cluster
                .merge_patch(&format!("/api/v1/namespaces/{}", self.barrier.namespace), &label)
                .success();
            wait_until("the label", || {
                cluster.merge_patch(&path, &json!({"data": {"x": "1"}})).succeeded()
                    == (mode == "disabled")
            });
        }
    }

    /// Waits until the guard has written all that it has seen. It gathers requests for a second.
    fn wait_for_history(&self, guard: &Guard) {
        let histories = "/apis/driftlock.dev/v1alpha1/drifthistories";
        let stored = || self.cluster.get(histories).json()["items"].take();
        wait_until("the history", || {
            let before = stored();
            std::thread::sleep(Duration::from_millis(1600));
            guard.metric("driftlock_history_waiting_entries", &[]) < 1.0 && stored() == before
        });
    }

    fn run(&self, guard: &Guard, line: &str, folder: &Scratch) -> String {
        if line == "argocd app sync shop >/dev/null" {
            self.app.sync(&self.git);
            return String::new();
        }
        if line == OPERATOR_WRITES {
            let settings = self.app.path_of(&config_map("settings"));
            self.operator.merge_patch(&settings, &json!({"data": {"token": "abc"}})).success();
            return String::new();
        }
        if line.starts_with("driftlock ") {
            self.wait_for_history(guard);
        }
        let alice = std::fs::read(self.cluster.user(User::Alice).kubeconfig).unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&alice).unwrap();
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(SHOP);
        let programs = [env!("CARGO_BIN_EXE_driftlock").into(), tool("kubectl")];
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            (programs.iter().map(|it| it.with_file_name(""))).chain(std::env::split_paths(&path));
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("exec 2>&1; {line}")])
            .current_dir(folder.path())
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("HOME", folder.path())
            .env("KUBECONFIG", folder.write("kubeconfig", kubeconfig.to_string()));
        let output = run(&mut shell).stdout;
        if line.starts_with("kubectl label namespace") {
            self.wait_for_labels();
            await_rewrites(&self.cluster, SHOP);
        }
        let output = output.replace(&self.cluster.url, "https://eu-1.example.com");
        let output = output.replace(&format!("{}/", folder.path().display()), "");
        output.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }

    /// `page`, with what its commands print today.
    fn replay(&self, guard: &Guard, page: &str) -> String {
        self.wait_for_labels();
        let (folder, mut lines, mut replayed) = (Scratch::new(), page.lines(), String::new());
        self.repo.git(&["clone", &self.repo.url(), &folder.join(SHOP)]);
        while let Some(line) = lines.next() {
            writeln!(replayed, "{line}").unwrap();
            if !line.starts_with("```") {
                continue;
            }
            let block = Vec::from_iter(lines.by_ref().take_while(|it| *it != "```"));
            if let Some(name) = block[0].strip_prefix("# ").filter(|_| line == "```yaml") {
                folder.write(name, block.join("\n"));
            }
            for text in block {
                match text.strip_prefix("$ ") {
                    _ if line != "```console" => writeln!(replayed, "{text}").unwrap(),
                    Some(command) => {
                        write!(replayed, "{text}\n{}", self.run(guard, command, &folder)).unwrap();
                    }
                    None => {}
                }
            }
            replayed.push_str("```\n");
        }
        replayed
    }
}

/// A Deployment's Pod that may patch the ConfigMaps of `shop`, and nothing else.
fn token_operator(cluster: &Cluster) -> Client {
    let (home, name) = ("operators", "token-operator");
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": home}})).success();
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}]);
    // The pages' scans should not list its role.
    cluster.grant(&format!("system:serviceaccount:{home}:{name}"), SHOP, &rules);
    let by_platform = "addonmanager.kubernetes.io/mode=Reconcile";
    cluster.kubectl(&["-n", SHOP, "label", "roles,rolebindings", "--all", by_platform]).success();
    cluster.pod(home, name, "example.com/token-operator:1").with_user_agent(name)
}

/// The Markdown files in `directory` and below it.
fn pages_in(directory: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in std::fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            pages.extend(pages_in(&path));
        } else if path.extension().is_some_and(|it| it == "md") {
            pages.push(path);
        }
    }
    pages.sort();
    pages
}

fn commit_as_yaml(repo: &Repo, [web, settings]: &[Value; 2]) -> String {
    let [web, settings] = [web, settings].map(|it| serde_saphyr::to_string(it).unwrap());
    repo.commit(&[("app/web.yaml", &web), ("app/settings.yaml", &settings)])
}

/// Without the times, commits and generated names, which differ from run to run.
fn timeless(page: &str) -> String {
    let varying = Regex::new(
        r"\d{4}-\d\d-\d\d[T ][\d:]+Z?|\b[0-9a-f]{7}\b|\d{8}-\d{6}|-[b-df-hj-np-tv-xz24-9]{5}\b",
    );
    varying.unwrap().replace_all(page, "…").into_owned()
}

#[test]
fn the_commands_in_the_docs_print_what_the_docs_show() {
    let stage = Stage::new();
    let mut files = pages_in(&repository("docs"));
    files.push(repository("README.md"));
    let (mut stale, mut pages) = (Vec::new(), 0);
    for file in files {
        let page = std::fs::read_to_string(&file).unwrap();
        if !page.contains("```console") {
            continue;
        }
        pages += 1;
        stage.clear();
        let guard = Guard::start(&stage.cluster, &["--unmanaged=record"]);
        guard.register_with(None, &[]);
        let replayed = stage.replay(&guard, &page);
        let [shown, printed] = [&page, &replayed].map(|it| timeless(it));
        if shown != printed && std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
            std::fs::write(&file, replayed).unwrap();
        } else if shown != printed {
            let first = shown.lines().zip(printed.lines()).find(|(a, b)| a != b);
            stale.push(format!("{}: {first:#?}", file.display()));
        }
    }
    assert!(stale.is_empty(), "run `make docs`:\n{}", stale.join("\n"));
    assert!(pages > 5);
}
