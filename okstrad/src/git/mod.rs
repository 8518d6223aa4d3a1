//! Git, through the `git` program. Invariant: nothing here changes the user's files, index, HEAD, stash or branches.

mod bench;
pub mod blobs;
pub mod change;
mod history;
mod listing;
pub mod project;
mod seal;
pub mod snapshot;
pub mod spare;
pub mod worktree;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::support::env::Env;
use crate::support::error::{Error, FREE_SPACE, IoContext, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::text;

const FILES_OF_A_COMMIT: usize = 12;

/// No hook, signer, file monitor or background maintenance runs on okstra's account.
const QUIET_CONFIG: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "core.quotePath=false",
    "commit.gpgSign=false",
    "log.showSignature=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

const QUIET_ENV: &[(&str, &str)] = &[
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_LFS_SKIP_SMUDGE", "1"),
    ("LC_ALL", "C"),
    ("GIT_AUTHOR_NAME", "okstra"),
    ("GIT_AUTHOR_EMAIL", "okstra@localhost"),
    ("GIT_COMMITTER_NAME", "okstra"),
    ("GIT_COMMITTER_EMAIL", "okstra@localhost"),
];

#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    env: Env,
}

impl Git {
    pub fn new(dir: &Path, callers: &Env) -> Self {
        let mut env = callers.for_workers();
        QUIET_ENV.iter().for_each(|(name, value)| env.set(name, value));
        Self { dir: dir.into(), env }
    }

    fn in_dir(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), env: self.env.clone() }
    }

    fn with_var(&self, name: &str, path: &Path) -> Self {
        let mut git = self.clone();
        git.env.set(name, path.display());
        git
    }

    fn command(&self, args: &[impl AsRef<OsStr>]) -> Result<Command> {
        let program = self.env.find_program("git");
        let program =
            program.ok_or_else(|| Error::new(Kind::Git, "git is not on PATH").hint("Install git."))?;
        let mut command = self.env.command(program);
        command
            .current_dir(&self.dir)
            .args(QUIET_CONFIG.iter().flat_map(|setting| ["-c", setting]))
            .args(args);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    fn checked(&self, output: std::io::Result<Output>) -> Result<Vec<u8>> {
        let output = output.while_trying("run git in", &self.dir)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = text::clip(&Secrets::of(&self.env).hide(&String::from_utf8_lossy(&output.stderr)), 600);
        let hint = match &said {
            said if said.contains("No space left") || said.contains("Out of diskspace") => FREE_SPACE,
            said if ["Read-only file system", "ermission"].iter().any(|sign| said.contains(sign)) => {
                "Make the repository writable: okstra keeps its snapshots there."
            }
            _ => "Mend what git reports.",
        };
        Err(Error::new(Kind::Git, format!("git failed in {}: {said}", self.dir.display())).hint(hint))
    }

    fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.checked(self.command(args)?.output())
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args)?).trim_end().into())
    }

    fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut child =
            self.command(args)?.stdin(Stdio::piped()).spawn().while_trying("run git in", &self.dir)?;
        let stdin = child.stdin.take();
        // Written from a thread, since git may fill its output pipe before it has read all its input.
        self.checked(std::thread::scope(|scope| {
            scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output()
        }))
    }

    /// The commit that `name` points to, if any.
    pub fn commit(&self, name: &str) -> Result<Option<String>> {
        let spec = format!("{name}^{{commit}}");
        let output = self.command(&["rev-parse", "--quiet", "--verify", "--end-of-options", &spec])?.output();
        if output.as_ref().is_ok_and(|output| output.status.code() == Some(1)) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&self.checked(output)?).trim().into()))
    }

    /// The last commits up to `commit`, with the files that each touched.
    pub fn history(&self, commit: &str) -> Result<String> {
        let format = "--format=%x00%h %ad %an%n    %s";
        // Without line counts, for which git would read every file that those commits touched.
        let log = [
            "log",
            "-30",
            "--no-color",
            "--no-renames",
            "--date=short",
            "--name-status",
            format,
            commit,
            "--",
        ];
        let entry = |commit: &str| {
            let lines: Vec<_> = commit.lines().filter(|line| !line.is_empty()).collect();
            let (shown, more) = lines.split_at(lines.len().min(2 + FILES_OF_A_COMMIT));
            let rest = if more.is_empty() { String::new() } else { format!("and {} more\n", more.len()) };
            format!("{}\n{rest}\n", shown.join("\n"))
        };
        Ok(self.run(&log)?.split('\0').skip(1).map(entry).collect())
    }
}

fn nul_separated(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}
