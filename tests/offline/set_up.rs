//! The Makefile and its scripts on a machine that lacks what they look for.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Output, Scratch, repository, run, run_with_input, tool};

/// A clone without `.tools`, and a `PATH` with little but a shell.
struct Machine(Scratch);

impl Machine {
    fn new() -> Self {
        let folder = Scratch::new();
        let mut copy = Command::new("cp");
        copy.args(["-R", "Cargo.toml", "Makefile", "demo", "packaging", "scripts"]);
        run(copy.arg(folder.path()).current_dir(repository(""))).success();
        fs::create_dir(folder.join("bin")).unwrap();
        for name in ["bash", "chmod", "dirname", "make", "mktemp", "rm", "sed"] {
            symlink(tool(name), folder.join(&format!("bin/{name}"))).unwrap();
        }
        let machine = Self(folder);
        machine.install("cargo", "echo compiling >&2");
        machine
    }

    /// Another process writes it: a thread that forked meanwhile would leave the file busy.
    fn install(&self, name: &str, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"cat >"$0" && chmod +x "$0""#, &self.0.join(&format!("bin/{name}"))]);
        run_with_input(&mut shell, format!("#!/bin/sh\n{script}\n")).success();
    }

    fn run(&self, command: &str) -> Output {
        let mut shell = Command::new(tool("bash"));
        shell.args(["-c", command]).current_dir(self.0.path());
        run(shell.env_clear().env("PATH", self.0.join("bin")))
    }
}

#[test]
fn without_conda_one_line_says_what_to_install_before_anything_is_compiled() {
    let machine = Machine::new();
    for target in ["demo", "playground", "test"] {
        let output = machine.run(&format!("make {target}")).exits(2);
        assert_eq!(output.stdout, "");
        let lines = Vec::from_iter(output.stderr.lines().filter(|it| !it.starts_with("make: ***")));
        let [line] = lines[..] else { panic!("{}", output.stderr) };
        assert!(
            line.starts_with("Install micromamba") && line.contains("kube-apiserver"),
            "{line}"
        );
    }
}

#[test]
fn the_image_is_built_by_the_first_engine_that_works() {
    let machine = Machine::new();
    let engines = ["docker", "podman", "buildah"];
    for engine in engines {
        machine.install(engine, &format!("echo {engine} \"$@\""));
    }
    for engine in engines {
        let calls = machine.run("packaging/image.sh files driftlock image.tar").success();
        assert!(calls.starts_with(engine) && calls.contains("rootfs=files"), "{calls}");
        machine.install(engine, "exit 1");
    }
}

#[test]
fn a_glibc_that_could_not_resolve_names_in_the_image_is_refused() {
    let machine = Machine::new();
    machine.install("dpkg-query", "echo 2.31-13");
    machine.install("dpkg", "[ \"$*\" = '--compare-versions 2.31-13 lt 2.34' ]");
    let stderr = machine.run("packaging/rootfs.sh dev files").failure();
    assert!(stderr.starts_with("This needs Debian 12"), "{stderr}");
}
