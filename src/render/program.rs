//! Runs `git`, `helm` or `kustomize`: without a shell or a terminal, for a limited time and output.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::{Error, failure};
use crate::json::text::{printable, shortened};
use crate::json::yaml;

const MAX_DIAGNOSTIC_BYTES: usize = 64 << 10;

/// The only variables that Helm and Kustomize inherit, since a kustomization can copy a variable into a
/// manifest. They are enough to reach a repository.
const INHERITED: [&str; 18] = [
    "PATH",
    "HOME",
    "USER",
    "TMPDIR",
    "SYSTEMROOT",
    "SSH_AUTH_SOCK",
    "GIT_SSH_COMMAND",
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "XDG_CONFIG_HOME",
    "HELM_REGISTRY_CONFIG",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Set when driftlock runs in a Git hook. They would point `git` at the user's own repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

pub struct Subprocess {
    /// The program and its subcommand, such as `helm template`.
    what: &'static str,
    command: Command,
    timeout: Duration,
}

pub struct Finished {
    what: &'static str,
    succeeded: bool,
    stdout: Vec<u8>,
    stderr: String,
}

impl Subprocess {
    pub fn new(what: &'static str, directory: &Path, timeout: Duration) -> Self {
        let mut words = what.split(' ');
        let program = words.next().unwrap_or(what);
        let mut command = Command::new(program);
        if program == "git" {
            for name in REPOSITORY_VARIABLES {
                command.env_remove(name);
            }
            command.args([
                "-c",
                "core.hooksPath=/dev/null",
                "-c",
                "core.autocrlf=false",
                "-c",
                "core.fsmonitor=false",
            ]);
            command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
        } else {
            let inherited =
                INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
            command.env_clear().envs(inherited).env("KUBECONFIG", "/dev/null");
        }
        command.args(words).current_dir(directory).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.envs([
            ("LC_ALL", "C"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_LFS_SKIP_SMUDGE", "1"),
            // No `ext::`, which runs a command, and no `file` for what a repository refers to.
            ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git"),
            ("SSH_ASKPASS", "false"),
            ("SSH_ASKPASS_REQUIRE", "force"),
        ]);
        #[cfg(test)]
        command.env("PATH", super::tests::search_path());
        #[cfg(unix)]
        command.process_group(0);
        Self { what, command, timeout }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    /// Its output, if it succeeds.
    pub async fn output(self) -> Result<Vec<u8>, Error> {
        self.run().await?.output()
    }

    /// Fails only if it cannot be started, or has to be stopped.
    pub async fn run(mut self) -> Result<Finished, Error> {
        let (what, after) = (self.what, self.timeout);
        let failed = |cause: std::io::Error| Error::Program {
            what,
            hint: match cause.kind() {
                ErrorKind::NotFound => "the program is not on the PATH".to_owned(),
                _ => cause.to_string(),
            },
        };
        let mut child = self.command.spawn().map_err(failed)?;
        let mut group = Group(child.id());
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let output = async {
            let output = read_up_to(stdout, yaml::MAX_BYTES + 1).await.map_err(failed)?.0;
            let limit = yaml::MAX_BYTES;
            if output.len() > limit { Err(Error::TooLarge { what, limit }) } else { Ok(output) }
        };
        let diagnostics = async {
            let (start, rest) = read_up_to(stderr, MAX_DIAGNOSTIC_BYTES).await.map_err(failed)?;
            // The rest is read and discarded, or the program would block on a full pipe.
            if let Some(mut rest) = rest {
                tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.map_err(failed)?;
            }
            Ok(String::from_utf8_lossy(&start).into_owned())
        };
        let whole = async {
            let (stdout, stderr) = tokio::try_join!(output, diagnostics)?;
            let succeeded = child.wait().await.map_err(failed)?.success();
            group.0 = None;
            Ok(Finished { what, succeeded, stdout, stderr })
        };
        tokio::time::timeout(after, whole).await.unwrap_or(Err(Error::TimedOut { what, after }))
    }
}

async fn read_up_to<R: AsyncRead + Unpin>(
    mut pipe: Option<R>,
    limit: usize,
) -> std::io::Result<(Vec<u8>, Option<R>)> {
    let mut bytes = Vec::new();
    if let Some(pipe) = &mut pipe {
        pipe.take(limit as u64).read_to_end(&mut bytes).await?;
    }
    Ok((bytes, pipe))
}

/// Kills the process group of an unfinished program when it is dropped. `git` leaves the network to helper
/// processes, which would outlive it.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) =
            self.0.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            // It fails only if they have all gone.
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.succeeded
    }

    pub fn complains_of(&self, phrase: &str) -> bool {
        !self.succeeded && self.stderr.contains(phrase)
    }

    /// The output of Helm or Kustomize. If it has failed, the error hides `values`, and suggests `command` to
    /// repeat the render at the repository's `root`.
    pub fn rendered(
        self,
        root: &Path,
        values: impl FnOnce() -> BTreeSet<String>,
        command: String,
    ) -> Result<Vec<u8>, Error> {
        if self.succeeded {
            return Ok(self.stdout);
        }
        let message = failure::message(&self.stderr, root, &values());
        Err(Error::Build { what: self.what, message, command })
    }

    pub fn output(self) -> Result<Vec<u8>, Error> {
        if self.succeeded {
            return Ok(self.stdout);
        }
        let hint = hint(&self.stderr).unwrap_or_else(|| "it names no cause".to_owned());
        Err(Error::Program { what: self.what, hint })
    }
}

/// The line of `stderr` that names the cause of a failure, without any password in a URL.
fn hint(stderr: &str) -> Option<String> {
    if stderr.contains("terminal prompts disabled") {
        return Some("the repository asks for a login, and got none that it accepts".to_owned());
    }
    let is_verdict =
        |line: &&str| ["fatal: ", "error: ", "Error: "].iter().any(|it| line.starts_with(it));
    // Over SSH, git's own verdict is the same whatever went wrong.
    let is_from_ssh = |line: &&str| {
        ["ssh: ", "Permission denied (", "Host key verification failed"]
            .iter()
            .any(|it| line.contains(it))
    };
    let verdict = || Some(stderr.lines().find(is_verdict)?.split_once(": ")?.1);
    let line = stderr.lines().find(is_from_ssh).or_else(verdict)?;
    Some(printable(&shortened(&failure::without_passwords(line), 300)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(what: &'static str, seconds: u64) -> Subprocess {
        Subprocess::new(what, &std::env::temp_dir(), Duration::from_secs(seconds))
    }

    #[tokio::test]
    async fn endless_output_is_cut_off() {
        let error = program("cat /dev/zero", 300).output().await.unwrap_err();
        assert_eq!(error.to_string(), "cat /dev/zero produced more than 64 MiB");
    }

    #[tokio::test]
    async fn a_program_that_hangs_is_stopped() {
        let error = program("sleep 600", 1).output().await.unwrap_err();
        assert_eq!(error.to_string(), "sleep 600 did not finish in 1s");
    }

    #[tokio::test]
    async fn a_missing_program_is_named() {
        let error = program("no-such-program", 60).output().await.unwrap_err();
        assert_eq!(error.to_string(), "no-such-program failed: the program is not on the PATH");
    }

    #[tokio::test]
    async fn a_renderer_does_not_see_the_environment() {
        assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
        let seen = String::from_utf8(program("env", 60).output().await.unwrap()).unwrap();
        assert!(seen.contains("PATH=") && !seen.contains("CARGO_PKG_NAME"));
    }

    #[test]
    fn over_ssh_the_hint_is_its_own_complaint() {
        let stderr =
            "Host key verification failed.\r\nfatal: Could not read from remote repository.\n";
        assert_eq!(hint(stderr).unwrap(), "Host key verification failed.");
    }

    #[test]
    fn a_hint_holds_no_password() {
        let git = hint("fatal: unable to access 'https://me:hunter2@git.example.com/a/': 403");
        assert_eq!(git.unwrap(), "unable to access 'https://git.example.com/a/': 403");
    }
}
