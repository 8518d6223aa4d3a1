//! A private home, repository and `PATH`. No agent CLI of this machine's can be found from inside one.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use okstrad::support::assets;
use okstrad::support::env::Env;
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Gate, Ran, Running, text, wait_for};

/// The only programs on a world's `PATH`, beside those that its test adds.
const TOOLS: &[&str] = &[
    "git", "sh", "find", "cat", "cp", "mv", "rm", "mkdir", "ln", "env", "grep", "sed", "head", "tr", "wc",
    "yes", "sleep", "date", "setsid", "true", "uname", "basename",
];

/// Comes before each fake worker's own lines. `$WORLD` is the world's folder.
const PRELUDE: &str = r#"echo "$OKSTRA_WORKER $OKSTRA_DISPATCH_KIND" >>"$WORLD/launches"
during() { [ "$OKSTRA_DISPATCH_KIND" = "$1" ]; }
try=$(grep -c "^$OKSTRA_WORKER $OKSTRA_DISPATCH_KIND\$" "$WORLD/launches")
first_try() { during "$1" && [ "$try" = 1 ]; }
gate() { echo $$ >>"$WORLD/$1.arrived"; read -r _ <"$WORLD/$1.gate"; }
"#;

pub fn okstrad_program() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_okstrad"))
}

pub fn okstra_program() -> PathBuf {
    let client = okstrad_program().with_file_name("okstra");
    assert!(client.exists(), "the client is not built: run `cargo test` for the whole workspace");
    client
}

pub struct World {
    pub dir: PathBuf,
    /// `OKSTRA_HOME`.
    pub home: PathBuf,
    /// The demo's shop, committed on `main`. Commands run here.
    pub repo: PathBuf,
    pub env: BTreeMap<String, String>,
    _folder: tempfile::TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    pub fn under(parent: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("okstra-test").tempdir_in(parent).unwrap();
        let dir = folder.path().canonicalize().unwrap();
        let paths = [
            ("WORLD", ""),
            ("HOME", "/user"),
            ("OKSTRA_HOME", "/home"),
            ("PATH", "/bin"),
            ("TMPDIR", "/tmp"),
        ];
        let mut env: BTreeMap<_, _> =
            paths.map(|(name, below)| (name.to_owned(), format!("{}{below}", dir.display()))).into();
        env.insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
        let world = Self { home: dir.join("home"), repo: dir.join("shop"), dir, env, _folder: folder };
        ["bin", "tmp"].iter().for_each(|folder| fs::create_dir(world.dir.join(folder)).unwrap());
        TOOLS.iter().for_each(|tool| drop(world.link_tool(tool)));
        symlink(okstra_program(), world.dir.join("bin/okstra")).unwrap();
        world.write(
            "../user/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n",
        );
        assets::files_under("demo/shop")
            .into_iter()
            .for_each(|(path, content)| drop(world.write(path, content)));
        world.sh("git init -q && git add -A && git commit -qm 'Retry payments'");
        world
    }

    /// The workers `a`, `b` and `c`, each with one finding of its own and upholding the others'.
    /// `quirk` is shell that each runs first.
    pub fn with_three_workers(quirk: &str) -> Self {
        let world = Self::new();
        for name in ["a", "b", "c"] {
            world.worker(
                name,
                quirk,
                &super::agreeable(&[super::finding(&format!("found by {name}-{name}"))]),
            );
        }
        world
    }

    /// The demo's three scripted workers, whose findings end in every class.
    pub fn with_demo_workers(quirk: &str) -> Self {
        let world = Self::new();
        for (file, script) in assets::files_under("demo/workers") {
            world.worker(
                file.trim_start_matches("scripted-").trim_end_matches(".json"),
                quirk,
                &serde_json::from_str(script).unwrap(),
            );
        }
        world
    }

    /// Puts one of this machine's programs on the world's `PATH`. `None` if there is no such program.
    pub fn link_tool(&self, tool: &str) -> Option<PathBuf> {
        let found = Env::of_this_process().find_program(tool)?;
        symlink(&found, self.dir.join("bin").join(tool)).unwrap();
        Some(found)
    }

    /// Writes a file, relative to the repository.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Reads a file, relative to the repository.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.repo.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Adds lines to `config.toml`.
    pub fn configure(&self, lines: &str) {
        let path = self.home.join("config.toml");
        let earlier = fs::read_to_string(&path).unwrap_or_default();
        self.write(
            path,
            if lines.starts_with('[') {
                format!("{earlier}{lines}\n")
            } else {
                format!("{lines}\n{earlier}")
            },
        );
    }

    /// Defines a `command` provider that runs the shell in `quirk` and then, unless that exits, follows `script`.
    pub fn worker(&self, name: &str, quirk: &str, script: &Value) {
        let script = self.write(self.dir.join(format!("{name}.json")), script.to_string());
        let follow = format!("exec '{}' scripted-worker '{}'", okstrad_program().display(), script.display());
        let program =
            self.write(self.dir.join(format!("{name}.sh")), format!("{PRELUDE}{quirk}\n{follow}\n"));
        self.configure(&format!(
            "[providers.{name}]\ncommand = [\"sh\", {:?}]",
            program.display().to_string()
        ));
    }

    /// Puts a shell script on `PATH`, to stand in for an agent CLI or another program.
    pub fn program(&self, name: &str, body: &str) -> PathBuf {
        let path = self.write(self.dir.join("bin").join(name), format!("#!/bin/sh\n{PRELUDE}{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Makes `$WORLD/shared`, and returns the project's `sandbox` settings with which confined commands can write there.
    pub fn shared_with_sandbox(&self) -> Value {
        fs::create_dir_all(self.dir.join("shared")).unwrap();
        serde_json::json!({"write": [self.dir.join("shared")], "env": ["WORLD"]})
    }

    /// The same, and they can also add to `$WORLD/launches`.
    pub fn launches_shared_with_sandbox(&self) -> Value {
        let launches = self.dir.join("launches");
        fs::File::options().create(true).append(true).open(&launches).unwrap();
        let mut settings = self.shared_with_sandbox();
        settings["write"] = serde_json::json!([settings["write"][0], launches]);
        settings
    }

    pub fn gate(&self, name: &str) -> Gate {
        Gate::new(&self.dir, name)
    }

    /// Each launch of a fake so far, as `worker kind`, sorted.
    pub fn launches(&self) -> Vec<String> {
        let mut launches: Vec<_> = fs::read_to_string(self.dir.join("launches"))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect();
        launches.sort();
        launches
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.repo).stdin(Stdio::null());
        command
    }

    /// Starts `okstra` with these words, split as a shell would.
    pub fn start(&self, words: &str) -> Running {
        Running::start(self.command(okstra_program()).args(shlex::split(words).unwrap()))
    }

    #[track_caller]
    pub fn okstra(&self, words: &str) -> Ran {
        self.start(words).finish()
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        self.okstra(&format!("{words} --json")).ok().json()
    }

    /// Runs shell in the repository, where it must succeed, and returns its stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Running::start(self.command("/bin/sh").args(["-ec", script])).finish().ok().stdout.trim_end().into()
    }

    /// Starts a detached run and returns its id.
    #[track_caller]
    pub fn detach(&self, flags: &str) -> String {
        text(&self.json(&format!("run --detach {flags}"))["run"]).into()
    }

    /// The latest run's report.
    #[track_caller]
    pub fn report(&self) -> Value {
        self.json("report")
    }

    /// A file of the run whose status this is, by its folder and the start of its name.
    #[track_caller]
    pub fn run_file(&self, status: &Value, folder: &str, stem: &str) -> PathBuf {
        let folder = Path::new(text(&status["runManifest"])).ancestors().nth(2).unwrap().join(folder);
        let start = format!("{stem}-{}-", text(&status["taskType"]));
        let paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let found =
            paths.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with(&start)).max();
        found.unwrap_or_else(|| panic!("no {start}* in {}", folder.display()))
    }

    /// The live processes that this world started, with their arguments.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let mut system = System::new().unwrap();
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_environ(UpdateKind::Always)
            .with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        // A confined command has only the second.
        let marks = ["WORLD", "HOME"].map(|name| format!("{name}={}", self.dir.display()));
        let is_a_mark = |variable: &str| marks.iter().any(|mark| variable.starts_with(mark));
        let ours = system.processes().values().filter(|process| {
            process.status() != ProcessStatus::Zombie
                && process.environ().iter().any(|variable| is_a_mark(&variable.to_string_lossy()))
        });
        ours.map(|process| {
            (process.pid().as_u32() as i32, process.cmd().join(" ".as_ref()).to_string_lossy().into())
        })
        .collect()
    }

    /// Nothing but the daemon is alive, and no worktree or environment of a run is left.
    #[track_caller]
    pub fn assert_tidy(&self) {
        let strays: Vec<_> =
            self.processes().into_iter().filter(|(_, command)| !command.contains("okstrad serve")).collect();
        assert_eq!(strays, []);
        for folder in [self.home.join("worktrees"), self.home.join("active")] {
            assert_eq!(
                fs::read_dir(&folder)
                    .into_iter()
                    .flatten()
                    .map(|entry| entry.unwrap().path())
                    .collect::<Vec<_>>(),
                [] as [PathBuf; 0]
            );
        }
        assert!(!self.sh("git worktree list --porcelain").contains("/worktrees/okstra-"));
    }

    pub fn daemon_pid(&self) -> Option<i32> {
        self.json("daemon status")["pid"].as_i64().map(|pid| pid as i32)
    }

    /// SIGKILLs a process of this world, and waits until it is gone.
    #[track_caller]
    pub fn kill(&self, pid: i32) {
        let identity = okstrad::workers::processes::Identity::of(pid as u32).expect("a live process");
        identity.signal(Signal::SIGKILL);
        wait_for("a killed process to go", || (!identity.is_alive()).then_some(()));
    }

    #[track_caller]
    pub fn kill_daemon(&self) {
        self.kill(self.daemon_pid().expect("a running daemon"));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // Again and again, since a client that is killed late may just have started a daemon.
        for _ in 0..100 {
            let alive = self.processes();
            alive.iter().for_each(|(pid, _)| _ = kill(Pid::from_raw(*pid), Signal::SIGKILL));
            if alive.is_empty() {
                break;
            }
        }
        let socket_folder =
            okstra::socket_path(&self.home).ok().and_then(|socket| Some(socket.parent()?.to_owned()));
        socket_folder
            .filter(|folder| !folder.starts_with(&self.dir))
            .inspect(|folder| drop(fs::remove_dir_all(folder)));
    }
}
