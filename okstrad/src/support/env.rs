//! The caller's environment, and the part of it that workers get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::secrets::Secrets;

/// Marks every process of an attempt, and every call that one makes.
pub const ATTEMPT: &str = "OKSTRA_ATTEMPT";

/// Set inside okstra's sandbox, to the name of its mechanism.
pub const SANDBOX: &str = "OKSTRA_SANDBOX";

/// Variables that describe the caller's session, and are not passed to workers. `*` ends a prefix.
const CALLER_ONLY: &[&str] = &[
    // The terminal and the shell.
    "TMUX*",
    "CMUX_*",
    "ZELLIJ*",
    "STY",
    "TERM_PROGRAM*",
    "TERM_SESSION_ID",
    "ITERM_*",
    "KITTY_*",
    "WEZTERM_*",
    "GHOSTTY_*",
    "NVIM",
    "VSCODE_*",
    "PWD",
    "OLDPWD",
    "COLUMNS",
    "LINES",
    // The host agent. Settings such as CLAUDE_CODE_USE_BEDROCK are the user's, and stay.
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_MESSAGING_*",
    "CLAUDE_CODE_SESSION*",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_PROJECT_DIR",
    "CODEX_SANDBOX*",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "GEMINI_CLI_TRUST_WORKSPACE",
    "GEMINI_CLI_IDE_*",
    "OPENCODE",
    "OPENCODE_PID",
    // The service manager.
    "LISTEN_PID",
    "LISTEN_FDS",
    "LISTEN_FDNAMES",
    "NOTIFY_SOCKET",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "WATCHDOG_*",
    "MANAGERPID",
    "SYSTEMD_EXEC_PID",
    "XPC_SERVICE_NAME",
    "LAUNCH_JOB*",
    // Where git is, as set inside a hook.
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_CONFIG_PARAMETERS",
    // The worker protocol.
    "OKSTRA_WORKER",
    ATTEMPT,
    "OKSTRA_DISPATCH_KIND",
    "OKSTRA_AUDIENCE",
    "OKSTRA_INPUT",
    "OKSTRA_RESULT",
    "OKSTRA_MODEL",
];

/// Gemini CLI sets these in its shell to blank the user's hooks and credential helper.
const SET_BY_GEMINI: &[&str] = &["GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_*", "GIT_CONFIG_VALUE_*"];

fn fits(name: &str, rule: &str) -> bool {
    rule.split_once('*').map_or(name == rule, |(start, end)| name.starts_with(start) && name.ends_with(end))
}

/// With these a worker could write on GitHub as the user.
const FORGE_TOKENS: &[&str] = &[
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
];

type LazySecrets = LazyLock<Secrets, Box<dyn FnOnce() -> Secrets + Send>>;

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Env {
    variables: BTreeMap<String, String>,
    /// What `Secrets::of` gives, where the project is known. No program that is started gets it.
    #[serde(skip)]
    secrets: Option<Arc<LazySecrets>>,
}

impl Env {
    pub fn of_this_process() -> Self {
        let utf8 = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self { variables: utf8.collect(), secrets: None }
    }

    /// `find` is called at most once, when the secrets are first needed.
    pub fn finding_secrets(&self, find: impl FnOnce() -> Secrets + Send + 'static) -> Self {
        Self { secrets: Some(Arc::new(LazyLock::new(Box::new(find)))), ..self.clone() }
    }

    pub fn with_secrets(&self, secrets: Secrets) -> Self {
        self.finding_secrets(|| secrets)
    }

    pub fn without_secrets(&self) -> Self {
        Self { secrets: None, ..self.clone() }
    }

    pub(super) fn secrets(&self) -> Option<&Secrets> {
        self.secrets.as_deref().map(LazyLock::force)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.into(), value.to_string());
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.variables.iter()
    }

    /// The variables whose names fit one of the rules, in which `*` stands for any start or end.
    pub fn matching(&self, rules: &[impl AsRef<str>]) -> Vec<(&String, &String)> {
        self.iter().filter(|(name, _)| rules.iter().any(|rule| fits(name, rule.as_ref()))).collect()
    }

    pub fn copy_from(&mut self, other: &Self, rules: &[impl AsRef<str>]) {
        other.matching(rules).into_iter().for_each(|(name, value)| self.set(name, value));
    }

    pub fn for_workers(&self) -> Self {
        let from_gemini = if self.get("GEMINI_CLI").is_some() { SET_BY_GEMINI } else { &[] };
        let stays_behind = |name: &str| CALLER_ONLY.iter().chain(from_gemini).any(|rule| fits(name, rule));
        let can_be_set = |name: &str, value: &str| {
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
        };
        let mut kept = self.clone();
        kept.variables.retain(|name, value| !stays_behind(name) && can_be_set(name, value));
        kept
    }

    pub fn remove_forge_tokens(&mut self) {
        self.variables.retain(|name, _| !FORGE_TOKENS.contains(&name.as_str()));
    }

    /// Relative entries are skipped: in a worktree they would find the repository's own files.
    pub fn search_path(&self) -> Vec<PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or("/usr/bin:/bin"))
            .filter(|dir| dir.is_absolute())
            .collect()
    }

    /// Makes the relative entries of `PATH` mean what they mean in `folder`.
    pub fn resolve_search_path(&mut self, folder: &Path) {
        let Some(path) = self.get("PATH") else { return };
        let entries = std::env::split_paths(path).map(|entry| folder.join(entry));
        // A folder with a colon in its name cannot be in the list.
        let usable = entries.filter(|entry| std::env::join_paths([entry]).is_ok());
        let path = std::env::join_paths(usable).unwrap_or_default();
        self.set("PATH", path.display());
    }

    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let runs = |path: &PathBuf| path.is_file() && access(path.as_path(), AccessFlags::X_OK).is_ok();
        match name.strip_prefix("~/") {
            Some(rest) => Some(Path::new(self.get("HOME")?).join(rest)).filter(runs),
            None if name.starts_with('/') => Some(PathBuf::from(name)).filter(runs),
            None => self.search_path().into_iter().map(|dir| dir.join(name)).find(runs),
        }
    }

    /// A command that gets this environment and no other.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        let mut command = std::process::Command::new(program);
        command.env_clear().envs(self.iter());
        command
    }
}
