//! Temporary Git checkouts, one for each repository. The Applications that share one take turns by a lock.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use super::credentials::RepositoryLogin;
use super::error::named;
use super::program::{Finished, Subprocess};
use super::tree::{FileTree, Scratch};
use super::{Error, offload};

/// Fetches only add to a checkout, so it is thrown away after this long.
const LIFETIME: Duration = Duration::from_hours(6);
/// For this long after a timeout, those who waited for the lock fail at once instead of each timing out too.
const RESPITE: Duration = Duration::from_secs(2);
/// Works like `--unshallow`, which Git refuses in a copy that is not shallow.
const WHOLE_HISTORY: &str = "--depth=2147483647";

type SharedRepository = Arc<Mutex<Repository>>;

pub struct Repositories {
    by_url: parking_lot::Mutex<HashMap<String, (Instant, SharedRepository)>>,
    timeout: Duration,
}

pub struct Repository {
    url: String,
    timeout: Duration,
    copy: Option<Checkout>,
    timed_out: Option<(Instant, Error)>,
}

struct Checkout {
    /// Holds `git` beside `files`, so that no path in the repository reaches Git's own data.
    scratch: Scratch,
    files: PathBuf,
    /// The commit that is checked out and unchanged.
    pristine: Option<(String, FileTree)>,
}

/// A repository, for as long as nobody else is to touch it.
pub struct LockedRepository {
    repository: OwnedMutexGuard<Repository>,
    variables: Vec<(String, String)>,
    /// Keeps the credential files that `variables` name from being removed.
    _keys: Scratch,
}

impl Repositories {
    pub fn new(timeout: Duration) -> Self {
        Self { by_url: parking_lot::Mutex::default(), timeout }
    }

    pub async fn lock(
        &self,
        url: &str,
        login: &RepositoryLogin<'_>,
    ) -> Result<LockedRepository, Error> {
        if url.is_empty() || url.starts_with('-') || url.contains(char::is_control) {
            return Err(Error::Invalid("the Application's repoURL is not a URL".to_owned()));
        }
        let (repository, expired) = {
            let mut all = self.by_url.lock();
            let expired: Vec<_> =
                all.extract_if(|_, (since, _)| since.elapsed() > LIFETIME).collect();
            let new = || Repository {
                url: url.to_owned(),
                timeout: self.timeout,
                copy: None,
                timed_out: None,
            };
            let entry = all
                .entry(url.to_owned())
                .or_insert_with(|| (Instant::now(), Arc::new(Mutex::new(new()))));
            (Arc::clone(&entry.1), expired)
        };
        if !expired.is_empty() {
            tokio::task::spawn_blocking(|| drop(expired));
        }
        let repository = repository.lock_owned().await;
        if let Some((_, error)) =
            repository.timed_out.as_ref().filter(|(at, _)| at.elapsed() < RESPITE)
        {
            return Err(error.clone());
        }
        let keys = Scratch::new()?;
        Ok(LockedRepository { repository, variables: login.git_variables(&keys)?, _keys: keys })
    }
}

impl LockedRepository {
    /// What makes `git` log in, for programs that run it themselves.
    pub fn variables(&self) -> &[(String, String)] {
        &self.variables
    }

    /// The commit that a branch, a tag or the start of a commit id stands for now.
    pub async fn resolve(&mut self, revision: &str) -> Result<String, Error> {
        let revision = if revision.is_empty() { "HEAD" } else { revision };
        let unknown = || {
            Error::Invalid(format!(
                "the repository has no branch, tag or commit {}",
                named(revision)
            ))
        };
        if revision.contains(['*', '^', '~', '<', '>', '=', '|']) {
            return Err(Error::Unsupported(format!(
                "the range of tags {} before Argo CD has resolved it",
                named(revision)
            )));
        }
        if revision.starts_with('-') {
            return Err(unknown());
        }
        // `NAME^{}` is the commit behind an annotated tag, so it is preferred below.
        let peeled = format!("{revision}^{{}}");
        let listed =
            self.git("git ls-remote", &["--", "origin", revision, &peeled]).await?.output()?;
        let listed = String::from_utf8_lossy(&listed);
        let commit_of = |name: &str| {
            listed.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'))
        };
        for prefix in ["", "refs/heads/", "refs/tags/"] {
            if let Some(commit) = commit_of(&format!("{prefix}{peeled}"))
                .or(commit_of(&format!("{prefix}{revision}")))
            {
                return Ok(commit.to_owned());
            }
        }
        if revision.len() < 7 || !revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(unknown());
        }
        self.fetch_everything().await?;
        self.find(revision).await?.ok_or_else(unknown)
    }

    /// The files of `commit`. Call [`Self::mark_dirty`] before changing any.
    pub async fn check_out(&mut self, commit: &str) -> Result<FileTree, Error> {
        let unknown = || Error::Invalid(format!("the repository has no commit {}", named(commit)));
        if !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(unknown());
        }
        let pristine = self.repository.copy.as_ref().and_then(|copy| copy.pristine.as_ref());
        if let Some((_, tree)) = pristine.filter(|(current, _)| current == commit) {
            return Ok(tree.clone());
        }
        self.mark_dirty();
        if self.find(commit).await?.is_none() {
            let shallow = self
                .git("git fetch", &["--quiet", "--depth=1", "--no-tags", "--", "origin", commit])
                .await?;
            // Some servers hand out only what a branch or tag leads to.
            if !shallow.succeeded() {
                self.fetch_everything().await?;
                self.find(commit).await?.ok_or_else(unknown)?;
            }
        }
        self.git("git checkout", &["--quiet", "--force", "--detach", commit]).await?.output()?;
        self.git("git clean", &["-ffdxq"]).await?.output()?;
        let files = self.repository.copy.as_ref().ok_or(Error::Interrupted)?.files.clone();
        if files.join(".gitmodules").exists() {
            self.git("git submodule", &["--quiet", "sync", "--recursive"]).await?.output()?;
            self.git(
                "git submodule",
                &["--quiet", "update", "--init", "--recursive", "--force", "--checkout"],
            )
            .await?
            .output()?;
        }
        let tree = offload(move || FileTree::open(&files)).await?;
        if let Some(copy) = &mut self.repository.copy {
            copy.pristine = Some((commit.to_owned(), tree.clone()));
        }
        Ok(tree)
    }

    /// The best common ancestor of `head` and of a merge of `commits`, leaving out those that the remote
    /// lacks. A CI pipeline often checks out a merge commit that is on no branch, so its ancestors stand in
    /// for it.
    pub async fn merge_base(&mut self, head: &str, commits: &[String]) -> Result<String, Error> {
        let unrelated = || Error::Invalid("the two revisions have no commit in common".to_owned());
        let is_commit = |id: &str| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_commit(head) || !commits.iter().all(|id| is_commit(id)) {
            return Err(Error::Unresolved);
        }
        self.fetch_everything().await?;
        if let [only] = commits {
            // A pull request's commit may be on no branch. If it cannot be had, that shows below.
            self.git("git fetch", &["--quiet", WHOLE_HISTORY, "--", "origin", only]).await?;
        }
        let mut args = vec!["--ignore-missing", "--no-walk=unsorted"];
        args.extend(commits.iter().map(String::as_str));
        let known = self.git("git rev-list", &args).await?.output()?;
        let known = String::from_utf8_lossy(&known);
        let args = Vec::from_iter([head].into_iter().chain(known.lines()));
        let base = self.git("git merge-base", &args).await?;
        Ok(String::from_utf8_lossy(&base.output().map_err(|_| unrelated())?).trim().to_owned())
    }

    /// Has the next checkout restore the files.
    pub fn mark_dirty(&mut self) {
        if let Some(copy) = &mut self.repository.copy {
            copy.pristine = None;
        }
    }

    async fn find(&mut self, revision: &str) -> Result<Option<String>, Error> {
        let found = self
            .git("git rev-parse", &["--verify", "--quiet", &format!("{revision}^{{commit}}")])
            .await?;
        Ok(found.output().ok().map(|id| String::from_utf8_lossy(&id).trim().to_owned()))
    }

    async fn fetch_everything(&mut self) -> Result<(), Error> {
        let all = [
            "--quiet",
            "--force",
            "--tags",
            WHOLE_HISTORY,
            "--",
            "origin",
            "+refs/heads/*:refs/remotes/origin/*",
        ];
        self.git("git fetch", &all).await?.output().map(drop)
    }

    /// Runs `git` in the checkout. A `git` that is killed leaves lock files behind, so the checkout is kept
    /// only if it ends by itself.
    async fn git(&mut self, what: &'static str, args: &[&str]) -> Result<Finished, Error> {
        let repository = &mut *self.repository;
        let copy = match repository.copy.take() {
            Some(copy) => copy,
            None => Checkout::new(&repository.url, repository.timeout).await?,
        };
        let mut git =
            copy.git(what, repository.timeout).args(args).envs(self.variables.iter().cloned());
        // The Application's URL may be a local path, but a submodule's must not reach this machine's files.
        if what != "git submodule" {
            git = git.envs([("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")]);
        }
        let outcome = git.run().await;
        match &outcome {
            Ok(_) => repository.copy = Some(copy),
            Err(error) => {
                repository.timed_out = Some((Instant::now(), error.clone()));
                tokio::task::spawn_blocking(|| drop(copy));
            }
        }
        outcome
    }
}

impl Checkout {
    async fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        let scratch = Scratch::new()?;
        let copy = Self { files: scratch.directory("files")?, scratch, pristine: None };
        copy.git("git init", timeout).args(["--quiet", "--template="]).output().await?;
        copy.git("git config", timeout).args(["--", "remote.origin.url", url]).output().await?;
        Ok(copy)
    }

    fn git(&self, what: &'static str, timeout: Duration) -> Subprocess {
        let places =
            [("GIT_DIR", self.scratch.path().join("git")), ("GIT_WORK_TREE", self.files.clone())];
        Subprocess::new(what, &self.files, timeout).envs(places)
    }
}
