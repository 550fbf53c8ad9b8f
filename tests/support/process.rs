//! Programs: finding them, running them, and making sure that none outlives the tests.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, thread};

use serde_json::Value;

use super::{repository, wait_for};

/// Finds a program in the same order as `scripts/tools.sh`.
pub fn tool(name: &str) -> PathBuf {
    tool_folders()
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed: run `make tools`, or put it on PATH"))
}

fn tool_folders() -> impl Iterator<Item = PathBuf> {
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    assets.into_iter().chain(path).chain([repository(".tools/bin")])
}

/// The program under test. It finds helm and kustomize, and never the developer's own cluster.
pub fn driftlock(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_driftlock"));
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("DRIFTLOCK_")
            || name.to_string_lossy().starts_with("ARGOCD_")
        {
            command.env_remove(name);
        }
    }
    command
        .args(args)
        .env("PATH", env::join_paths(tool_folders()).unwrap())
        // Tests make their accounts, roles and policies by hand. Those about that pass the flag.
        .env("DRIFTLOCK_UNMANAGED", "ignore")
        .env("KUBECONFIG", "/nonexistent")
        .env("ARGOCD_CONFIG_DIR", "/nonexistent")
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env_remove("CLICOLOR_FORCE");
    command
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts success, and returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        self.exits(0).stdout
    }

    /// Asserts failure, and returns stderr.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.succeeded(), "it succeeded:\n{}\n{}", self.stdout, self.stderr);
        self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub fn run(command: &mut Command) -> Output {
    run_with_input(command, "")
}

pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let spawned =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = thread::scope(|scope| {
        // A program may rightly exit without reading its input.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// Runs `command` with a terminal for its input, on which `typed` has been typed. Its stderr is part of stdout.
pub fn on_a_terminal(command: &Command, typed: &str) -> Output {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let terminal = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
    let mut keyboard = std::fs::File::from(keyboard);
    keyboard.write_all(typed.as_bytes()).unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"exec "$@" <"$0" 2>&1"#, &terminal])
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    run(&mut shell)
}

/// A shell that runs a command once this process is gone, however it went: the kernel then closes
/// the pipe that the shell is reading. Dropping it calls the command off.
struct LastWill(Child);

impl LastWill {
    fn new(command: &str, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {command}"), "sh"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of Ctrl-C.
            .process_group(0)
            .spawn();
        Self(shell.unwrap())
    }
}

impl Drop for LastWill {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A temporary folder that is removed on drop, or when the tests end.
pub struct Scratch {
    folder: tempfile::TempDir,
    _removal: LastWill,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("driftlock-test-").tempdir().unwrap();
        // The pause lets the programs that write there die first.
        let removal = LastWill::new(r#"sleep 1; rm -rf "$1""#, folder.path());
        Self { folder, _removal: removal }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The path of an entry, as text for a command line.
    pub fn join(&self, name: &str) -> String {
        self.path().join(name).to_str().unwrap().to_owned()
    }

    /// Writes a file, with the folders above it, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.join(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

/// A running program that is killed on drop, or when the tests end.
pub struct Daemon {
    child: Child,
    killer: Option<LastWill>,
    logs: Scratch,
}

impl Daemon {
    pub fn spawn(command: &mut Command) -> Self {
        let logs = Scratch::new();
        let log = |name| File::create(logs.join(name)).unwrap();
        let spawned =
            command.stdin(Stdio::null()).stdout(log("stdout")).stderr(log("stderr")).spawn();
        let child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let killer = Some(LastWill::new(r#"kill -9 "$1""#, child.id().to_string()));
        Self { child, killer, logs }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.log("stdout")
    }

    pub fn stderr(&self) -> String {
        self.log("stderr")
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.join(name)).unwrap()).into_owned()
    }

    /// Resident memory. On Linux that is without the program's code, which comes and goes.
    pub fn resident_mib(&self) -> f64 {
        let id = self.id().to_string();
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
        let kib = match status.lines().find_map(|line| line.strip_prefix("RssAnon:")) {
            Some(anonymous) => anonymous.replace("kB", ""),
            None => run(Command::new("ps").args(["-o", "rss=", "-p", &id])).success(),
        };
        kib.trim().parse::<f64>().unwrap() / 1024.0
    }

    /// Sends a signal by name, such as `TERM`.
    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.id())])).success();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap();
        if status.is_some() {
            // The process id is free for another program now.
            self.killer = None;
        }
        status
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the program to exit", || self.exit_status())
    }

    /// Polls `probe`, and fails at once, with the log, if the program exits meanwhile.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut probe: impl FnMut() -> bool) {
        super::wait_until(what, || {
            if let Some(status) = self.exit_status() {
                panic!("waiting for {what}, it ended with {status}:\n{}", self.stderr());
            }
            probe()
        });
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.killer = None;
        self.child.wait().ok();
    }
}

/// A loopback port that nothing listens on. It lies below the range that the kernel gives to
/// outgoing connections, one of which could otherwise take it before the server starts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset =
            std::process::id().wrapping_mul(211).wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed));
        let port = u16::try_from(12_000 + offset % 20_000).unwrap();
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}
