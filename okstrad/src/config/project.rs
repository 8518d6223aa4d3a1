//! `.okstra/project.json`. It may come with a cloned repository, so nothing in it runs unless the user approves.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::Language;
use crate::engine::run::McpServer;
use crate::engine::sandbox::Grants;
use crate::engine::stages::file_size::SizeRules;
use crate::engine::task::slug;
use crate::support::error::Result;

pub const FILE: &str = ".okstra/project.json";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProjectConfig {
    project_id: Option<String>,
    pub report_language: Option<Language>,
    pub convergence: ConvergenceConfig,
    /// False turns off the proof that a review makes by default.
    pub reproduce: Option<bool>,
    /// The commands that run the project's tests, which a fix must pass.
    #[serde(deserialize_with = "one_or_many")]
    pub check: Vec<String>,
    pub worktree: WorktreeConfig,
    pub sandbox: Grants,
    mcp_servers: Vec<Value>,
    pub file_size: SizeRules,
    pub architecture: Architecture,
    /// Describes the test environment that conformance scripts may run against.
    pub qa_env: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Architecture {
    /// `layered` and `hexagonal` give verifiers a dependency rule to check.
    pub style: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ConvergenceConfig {
    pub enabled: Option<bool>,
    pub max_rounds: Option<Rounds>,
    pub trust_agreement: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub struct Rounds(pub u32);

impl TryFrom<u32> for Rounds {
    type Error = String;

    fn try_from(rounds: u32) -> Result<Self, String> {
        if (1..=3).contains(&rounds) {
            Ok(Self(rounds))
        } else {
            Err(format!("maxRounds is {rounds}, and must be 1, 2 or 3"))
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeConfig {
    #[serde(deserialize_with = "paths_inside")]
    pub sync: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub setup: Vec<String>,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(one) => Ok(vec![one]),
        many => serde_json::from_value(many).map_err(serde::de::Error::custom),
    }
}

fn paths_inside<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let paths = one_or_many(input)?;
    let stays_inside = |path: &String| {
        let parts: Vec<_> = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
        !parts.is_empty()
            && parts.iter().all(|part| matches!(part, Component::Normal(name) if *name != ".git"))
    };
    match paths.iter().find(|path| !stays_inside(path)) {
        Some(path) => Err(serde::de::Error::custom(format!("`{path}` is not a path inside the repository"))),
        None => Ok(paths),
    }
}

/// The main checkout's. A bare repository has no such checkout, so the worktree of its default branch stands in, or
/// else the first by name that has the file. It does not depend on the caller's, since a project has one id.
fn settings_file(root: &Path) -> PathBuf {
    let git_folder = if root.join(".git").is_dir() { root.join(".git") } else { root.into() };
    let read = |path: PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let is_bare =
        ["config", "config.worktree"].iter().any(|name| read(git_folder.join(name)).contains("bare = true"));
    if !is_bare || root.join(FILE).exists() {
        return root.join(FILE);
    }
    let default_branch = read(git_folder.join("HEAD"));
    let mut records: Vec<_> = std::fs::read_dir(git_folder.join("worktrees"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    records.sort_by_key(|record| (read(record.join("HEAD")) != default_branch, record.clone()));
    let mut files =
        records.iter().map(|record| record.join(read(record.join("gitdir")).trim_end()).with_file_name(FILE));
    files.find(|file| file.exists()).unwrap_or_else(|| root.join(FILE))
}

impl ProjectConfig {
    pub fn load(root: &Path) -> Result<Self> {
        let path = settings_file(root);
        Self::parse(&path, super::read_optional(&path)?)
    }

    /// From the file's content in `commit`.
    pub fn of_commit(commit: &str, content: &[u8]) -> Result<Self> {
        let path = PathBuf::from(format!("{commit:.12}:{FILE}"));
        Self::parse(&path, super::as_text(&path, content)?)
    }

    fn parse(path: &Path, text: Option<String>) -> Result<Self> {
        let Some(text) = text else { return Ok(Self::default()) };
        serde_json::from_str(&text).map_err(|error| {
            let complaint = error.to_string();
            super::invalid(
                path,
                error.line(),
                complaint.rsplit_once(" at line ").map_or(&complaint, |(what, _)| what),
            )
        })
    }

    pub fn project_id(&self, root: &Path) -> String {
        let folder = || slug(&root.file_name()?.to_string_lossy());
        self.project_id.as_deref().and_then(slug).or_else(folder).unwrap_or_else(|| "project".into())
    }

    /// The well-formed entries, and a warning for each of the others.
    pub fn mcp_servers(&self) -> (Vec<McpServer>, Vec<String>) {
        let (mut servers, mut warnings) = (Vec::new(), Vec::new());
        for (entry, number) in self.mcp_servers.iter().zip(1..) {
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            };
            let fault = match McpServer::deserialize(entry) {
                Ok(server) if is_name(&server.name) => {
                    servers.push(server);
                    continue;
                }
                Ok(_) => "its name may hold only letters, digits, - and _".into(),
                Err(error) => error.to_string(),
            };
            warnings
                .push(format!("Entry {number} of mcpServers in .okstra/project.json was left out: {fault}"));
        }
        (servers, warnings)
    }
}
