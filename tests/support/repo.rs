//! A real Git repository.

use std::process::Command;

use serde_json::Value;

use super::remote::{Remote, respond};
use super::{Certificate, Scratch, run, tool};

pub struct Repo {
    pub folder: Scratch,
}

impl Repo {
    /// An empty repository on the branch `main`.
    pub fn new() -> Self {
        let repo = Self { folder: Scratch::new() };
        repo.git(&["init", "--initial-branch=main"]);
        repo
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.folder.path().display())
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let mut git = git_in(&self.folder.join("."));
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        run(git.args(args)).success().trim().to_owned()
    }

    /// Writes the files, commits all that has changed, and returns the commit.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            self.folder.write(name, content);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Commits `manifests` as the one file of `directory`.
    pub fn commit_manifests(&self, directory: &str, manifests: &[Value]) -> String {
        let documents: Vec<_> = manifests.iter().map(|it| format!("---\n{it}\n")).collect();
        self.commit(&[(&format!("{directory}/all.yaml"), &documents.concat())])
    }

    /// Serves it over Git's HTTP protocol, to callers with this `Authorization` header.
    pub fn serve(&self, certificate: Option<&Certificate>, authorization: &'static str) -> Remote {
        const GREETING: &str = "001e# service=git-upload-pack\n0000";
        let path = self.folder.join(".");
        Remote::start(certificate, move |call| {
            if call.authorization != authorization {
                return respond(401, "");
            }
            let mut upload = git_in(&path);
            upload.args(["-c", "uploadpack.allowAnySHA1InWant=true"]);
            upload.args(["upload-pack", "--stateless-rpc", "."]);
            let (kind, body) = if call.path.ends_with("/info/refs") {
                let references = run(upload.arg("--advertise-refs")).success();
                ("advertisement", format!("{GREETING}{references}").into())
            } else {
                let scratch = Scratch::new();
                let asked = scratch.write("asked", call.body);
                upload.stdin(std::fs::File::open(asked).unwrap());
                ("result", upload.output().unwrap().stdout)
            };
            let mut response = respond(200, body);
            let content_type = format!("application/x-git-upload-pack-{kind}");
            (response.headers_mut()).insert("content-type", content_type.parse().unwrap());
            response
        })
    }
}

/// The developer's own settings, such as signing and hooks, stay out.
fn git_in(directory: &str) -> Command {
    let mut git = Command::new(tool("git"));
    git.current_dir(directory)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    git
}
