//! Git, through the `git` program. Invariant: the user's repository gains okstra's branches and their commits, and
//! nothing else in it changes.

pub mod blobs;
mod branches;
pub mod change;
mod checkout;
pub mod citations;
mod dependencies;
mod fetch;
pub mod fixes;
pub mod git_folder;
mod handing_over;
mod history;
mod hook_scripts;
pub mod hooks;
mod listing;
pub mod outgoing;
mod partial;
pub mod private;
pub mod project;
pub mod provenance;
mod prune;
mod rescue;
mod seal;
pub mod snapshot;
pub mod spare;
mod stranded;
mod submodules;
mod test_tree;
mod untouched;
mod upgrade;
mod view;
pub mod worktree;
mod writable;
mod writes;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, OnceLock};

use crate::support::env::Env;
use crate::support::error::{Error, FREE_SPACE, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::secrets::Secrets;
use crate::support::text;
use private::PrivateRepository;
use worktree::Worktree;

const MAX_FILES_PER_COMMIT: usize = 12;

/// Keeps hooks, signing, file monitors and background maintenance from running for okstra's git commands, and the
/// way that the user likes logs shown from changing what okstra reads.
const QUIET_CONFIG: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "core.quotePath=false",
    "commit.gpgSign=false",
    "format.pretty=medium",
    "grep.patternType=basic",
    "i18n.logOutputEncoding=UTF-8",
    "log.date=default",
    "log.mailmap=false",
    "log.showRoot=true",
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
    /// Each is `name=value`.
    settings: Vec<String>,
    private: Option<Arc<PrivateRepository>>,
    /// Set if `dir` is one of okstra's worktrees, with whether its settings have been reset for this `Git`.
    worktree: Option<Arc<(Worktree, OnceLock<()>)>>,
}

impl Git {
    /// Git in the user's repository. It cannot see okstra's snapshots.
    pub fn new(dir: &Path, caller_env: &Env) -> Self {
        let mut env = caller_env.for_workers();
        QUIET_ENV.iter().for_each(|(name, value)| env.set(name, value));
        Self { dir: dir.into(), env, settings: Vec::new(), private: None, worktree: None }
    }

    /// Git in the user's checkout that also sees the objects of okstra's own repository, and writes any new ones there.
    pub fn with_snapshots(dir: &Path, caller_env: &Env, home: &Home) -> Self {
        let private = PrivateRepository::of(Self::new(dir, caller_env), home);
        let git = private.user.with_objects(&private.objects(), &[&private.user_objects()]);
        Self { private: Some(Arc::new(private)), ..git }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn private(&self) -> Result<&PrivateRepository> {
        self.private.as_deref().ok_or_else(|| Error::internal("this git does not know okstra's repository"))
    }

    fn in_dir(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), ..self.clone() }
    }

    fn with_var(&self, name: &str, path: &Path) -> Self {
        let mut git = self.clone();
        git.env.set(name, path.display());
        git
    }

    fn with_setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push(format!("{name}={value}"));
        self
    }

    fn command(&self, args: &[impl AsRef<OsStr>]) -> Result<Command> {
        self.private.as_deref().map_or(Ok(()), PrivateRepository::create_if_missing)?;
        if let Some((worktree, is_reset)) = self.worktree.as_deref()
            && is_reset.get().is_none()
        {
            worktree.unlink_if_old()?;
            worktree.reset_git_settings()?;
            is_reset.get_or_init(|| ());
        }
        let program = self.env.find_program("git");
        let program =
            program.ok_or_else(|| Error::new(Kind::Git, "git is not on PATH").hint("Install git."))?;
        let mut command = self.env.command(program);
        command
            .current_dir(&self.dir)
            .args(QUIET_CONFIG.iter().flat_map(|setting| ["-c", setting]))
            .args(self.settings.iter().flat_map(|setting| ["-c", setting]))
            .args(args);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    fn checked(&self, output: std::io::Result<Output>) -> Result<Vec<u8>> {
        let output = output.while_trying("run git in", &self.dir)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = text::clip(&Secrets::of(&self.env).hide(&String::from_utf8_lossy(&output.stderr)), 600);
        let hint = match &message {
            message if message.contains("No space left") || message.contains("Out of diskspace") => {
                FREE_SPACE
            }
            message
                if ["Read-only file system", "ermission"].iter().any(|phrase| message.contains(phrase)) =>
            {
                "Make the folder that git names writable."
            }
            message if ["bad object", "not a tree object"].iter().any(|phrase| message.contains(phrase)) => {
                "A commit is gone: `okstra gc` freed it, or the repository was replaced or pruned. Start a new run."
            }
            _ => "Fix the problem in git's message above. Running `git status` in that folder may show more.",
        };
        Err(Error::new(Kind::Git, format!("git failed in {}: {message}", self.dir.display())).hint(hint))
    }

    fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.checked(self.command(args)?.output())
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args)?).trim_end().into())
    }

    fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.feed_command(self.command(args)?, input)
    }

    fn feed_command(&self, mut command: Command, input: &[u8]) -> Result<Vec<u8>> {
        let mut child = command.stdin(Stdio::piped()).spawn().while_trying("run git in", &self.dir)?;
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
            let (shown, more) = lines.split_at(lines.len().min(2 + MAX_FILES_PER_COMMIT));
            let rest = if more.is_empty() { String::new() } else { format!("and {} more\n", more.len()) };
            format!("{}\n{rest}\n", shown.join("\n"))
        };
        Ok(self.run(&log)?.split('\0').skip(1).map(entry).collect())
    }
}

fn nul_separated(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

/// Quotes a string for a git config file or a list of paths.
fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
