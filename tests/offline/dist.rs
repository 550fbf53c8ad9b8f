//! The files of a release.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Output, Scratch, manifests, repository, run, tool};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn run_in(folder: &Path, program: impl AsRef<OsStr>, args: &[&str]) -> Output {
    run(Command::new(program).args(args).current_dir(folder))
}

/// The one file of `make dist` whose name ends so.
fn built(suffix: &str) -> String {
    let files = fs::read_dir(repository("target/dist")).unwrap();
    let paths = files.map(|it| it.unwrap().path().to_str().unwrap().to_owned());
    let [path] = Vec::from_iter(paths.filter(|path| path.ends_with(suffix))).try_into().unwrap();
    path
}

fn read_yaml(file: &str) -> Vec<Value> {
    manifests::from_yaml(&fs::read_to_string(file).unwrap())
}

fn sha256(file: &Path) -> String {
    run(Command::new(tool("openssl")).args(["dgst", "-sha256", "-r"]).arg(file)).success()[..64]
        .into()
}

/// The archive's only folder, outside the checkout.
fn unpack(scratch: &Scratch) -> PathBuf {
    let archive = built(".tar.gz");
    run_in(scratch.path(), "tar", &["-xzf", &archive]).success();
    scratch.path().join(archive.rsplit('/').next().unwrap().trim_end_matches(".tar.gz"))
}

#[test]
#[ignore = "needs the files: run `make test-dist`"]
fn every_file_has_a_checksum_that_verifies() {
    let dist = repository("target/dist");
    let report = run_in(&dist, "shasum", &["--check", "SHA256SUMS"]).success();
    assert_eq!(report.matches(": OK\n").count(), fs::read_dir(dist).unwrap().count() - 1);
}

#[test]
#[ignore = "needs the files: run `make test-dist`"]
fn the_unpacked_program_runs_and_has_its_completions_and_licences() {
    let scratch = Scratch::new();
    let folder = unpack(&scratch);
    let driftlock = |args: &[&str]| {
        run(Command::new(folder.join("driftlock")).args(args).current_dir(&folder).env_clear())
    };
    let read =
        |file: &str| String::from_utf8_lossy(&fs::read(folder.join(file)).unwrap()).into_owned();
    assert_eq!(driftlock(&["--version"]).success(), format!("driftlock {VERSION}\n"));
    for (shell, file) in
        [("bash", "driftlock.bash"), ("zsh", "_driftlock"), ("fish", "driftlock.fish")]
    {
        assert!(
            read(&format!("completions/{file}")) == driftlock(&["completion", shell]).success()
        );
    }
    assert!(read("LICENSE").contains("Apache License"));
    assert!(read("THIRD-PARTY").contains("Tokio Contributors"));
    if cfg!(target_os = "linux") {
        assert!(run_in(&folder, "ldd", &["./driftlock"]).success().contains("libc.so"));
    }
}

#[test]
#[ignore = "needs the files: run `make test-dist`"]
fn the_extension_lies_where_its_installer_looks() {
    let scratch = Scratch::new();
    run_in(scratch.path(), "tar", &["-xf", &built(&format!("extension-{VERSION}.tar"))]).success();
    let read = |file| fs::read_to_string(scratch.path().join(file)).unwrap();
    let extension = read("resources/extension-driftlock.js/extension-driftlock.js");
    assert!(extension.contains("registerStatusPanelExtension") && extension.len() < 1 << 20);
    assert!(read("THIRD-PARTY").contains("======== lzma1"));
}

#[test]
#[ignore = "needs the files: run `make test-dist`"]
fn the_krew_manifest_installs_a_plugin_from_the_archive() {
    let (scratch, plugins) = (Scratch::new(), Scratch::new());
    unpack(&scratch);
    let plugin = &read_yaml(&built("krew.yaml"))[0];
    assert_eq!(plugin["spec"]["version"], format!("v{VERSION}"));
    let platform = &plugin["spec"]["platforms"][0];
    let name = platform["uri"].as_str().unwrap().rsplit('/').next().unwrap();
    assert_eq!(platform["sha256"], sha256(Path::new(&built(name))));

    for file in platform["files"].as_array().unwrap() {
        let from = scratch.path().join(file["from"].as_str().unwrap());
        fs::rename(&from, plugins.path().join(from.file_name().unwrap())).unwrap();
    }
    let link = plugins.join(&format!("kubectl-{}", plugin["metadata"]["name"].as_str().unwrap()));
    std::os::unix::fs::symlink(platform["bin"].as_str().unwrap(), link).unwrap();
    let kubectl =
        |args: &[&str]| run(Command::new(tool("kubectl")).args(args).env("PATH", plugins.path()));
    assert_eq!(kubectl(&["driftlock", "--version"]).success(), format!("driftlock {VERSION}\n"));
    let labels = &platform["selector"]["matchLabels"];
    let client = kubectl(&["version", "--client", "--output=json"]).json();
    let selected = [&labels["os"], &labels["arch"]].map(|it| it.as_str().unwrap()).join("/");
    assert_eq!(client["clientVersion"]["platform"], selected);
}

#[test]
#[ignore = "needs the files: run `make test-dist`"]
fn the_sbom_has_the_crates_in_the_program_and_not_those_of_the_build() {
    let sbom: Value = serde_json::from_slice(&fs::read(built(".cdx.json")).unwrap()).unwrap();
    assert_eq!(sbom["metadata"]["component"]["version"], VERSION);
    let components = sbom["components"].as_array().unwrap();
    let name = |it: &Value| [&it["name"], &it["version"]].map(|it| it.as_str().unwrap()).join("-");
    let listed: BTreeSet<_> = components.iter().map(name).collect();

    // A crate that can panic leaves the path of its source in the program.
    let scratch = Scratch::new();
    let program = fs::read(unpack(&scratch).join("driftlock")).unwrap();
    let path = regex::bytes::Regex::new(r"/registry/src/[^/]+/([^/]+)/src/").unwrap();
    let found = path.captures_iter(&program).map(|it| String::from_utf8_lossy(&it[1]).into_owned());
    let found: BTreeSet<_> = found.collect();
    assert!(found.len() > 50, "{found:?}");
    assert_eq!(Vec::from_iter(found.difference(&listed)), [""; 0]);

    for absent in ["cc", "criterion", "proptest", "serde_derive", "windows-sys"] {
        assert!(components.iter().all(|it| it["name"] != absent), "{absent}");
    }
}

/// As in the workflow, which brings the archives from other machines.
#[test]
fn a_release_names_each_platforms_archive_and_the_published_image() {
    const URL: &str = "https://example.com/v";
    const IMAGE: &str = "registry.example.com:5000/team/driftlock";
    let dist = Scratch::new();
    let platforms =
        [("darwin", "amd64"), ("darwin", "arm64"), ("linux", "amd64"), ("linux", "arm64")];
    let names = platforms.map(|(os, arch)| format!("driftlock-{VERSION}-{os}-{arch}.tar.gz"));
    for name in &names {
        dist.write(name, name);
    }
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths(env::split_paths(&path).chain([repository(".tools/bin")])).unwrap();
    let mut script = Command::new(repository("packaging/dist.sh"));
    run(script.arg(dist.path()).args([IMAGE, URL]).env("PATH", path)).success();

    let plugin = &read_yaml(&dist.join("krew.yaml"))[0];
    for (index, ((os, arch), name)) in platforms.iter().zip(&names).enumerate() {
        let entry = &plugin["spec"]["platforms"][index];
        assert_eq!(entry["selector"]["matchLabels"], json!({"os": os, "arch": arch}));
        assert_eq!(entry["uri"], format!("{URL}/{name}"));
        assert_eq!(entry["sha256"], sha256(&dist.path().join(name)));
    }

    let chart = format!("driftlock-{VERSION}.tgz");
    let args = ["template", "driftlock", &chart, "--namespace=driftlock"];
    let rendered = manifests::from_yaml(&run_in(dist.path(), tool("helm"), &args).success());
    let plain = read_yaml(&dist.join(&format!("driftlock-{VERSION}.yaml")));
    assert_eq!(plain[0]["kind"], "Namespace");
    assert_eq!(plain.len(), rendered.len() + 1);
    for objects in [rendered, plain] {
        let deployment = objects.iter().find(|it| it["kind"] == "Deployment").unwrap();
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], format!("{IMAGE}:{VERSION}"));
    }
}

#[test]
fn a_tag_must_be_the_version_of_the_program_and_of_the_chart() {
    let tag = format!("v{VERSION}");
    run(Command::new(repository("packaging/check-tag.sh")).arg(&tag)).success();

    let copy = Scratch::new();
    let sources = ["-R", "packaging", "Cargo.toml", &copy.join("")];
    run_in(&repository(""), "cp", &sources).success();
    for (tag, version, app_version, cause) in [
        ("v9.9.9", "9.9.9", "9.9.9", "the version in Cargo.toml"),
        (VERSION, VERSION, VERSION, "the version in Cargo.toml"),
        (&tag, "9.9.9", VERSION, "the version in Chart.yaml"),
        (&tag, VERSION, "9.9.9", "the appVersion in Chart.yaml"),
    ] {
        let chart = format!("version: {version}\nappVersion: {app_version}\n");
        copy.write("charts/driftlock/Chart.yaml", chart);
        let stderr = run(Command::new(copy.join("packaging/check-tag.sh")).arg(tag)).failure();
        assert!(stderr.contains(cause), "{stderr}");
    }
}
