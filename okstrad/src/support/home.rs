//! The layout of `OKSTRA_HOME`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::error::{Error, IoContext, Kind, Result};
use super::{files, text};
use crate::engine::ids::RunId;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// The home that this process's environment names. It may not exist yet.
    pub fn locate() -> Result<Self> {
        let path = okstra::home_dir().map_err(|error| {
            Error::new(Kind::InvalidConfig, error).hint("Set OKSTRA_HOME to a folder for okstra's state.")
        })?;
        Ok(Self(path.canonicalize().unwrap_or(path)))
    }

    pub fn create() -> Result<Self> {
        let path = Self::locate()?.0;
        files::create_private_dir(&path)?;
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700))
            .while_trying("protect", &path)?;
        Self::locate()
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> Result<PathBuf> {
        okstra::socket_path(&self.0).while_trying("find the socket of", &self.0)
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("okstra.db")
    }

    pub fn backups(&self) -> PathBuf {
        self.0.join("backups")
    }

    pub fn lock(&self, name: &str) -> PathBuf {
        self.0.join("locks").join(name)
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// Holds a folder for each of the run's monitored processes.
    pub fn run_logs(&self, run: &RunId) -> PathBuf {
        self.logs().join(run.as_str())
    }

    pub fn worktrees(&self) -> PathBuf {
        self.0.join("worktrees")
    }

    /// What a run needs only while it is active: its environment, scratch files and workers' inputs.
    pub fn active(&self) -> PathBuf {
        self.0.join("active")
    }

    pub fn run_scratch(&self, run: &RunId) -> PathBuf {
        self.active().join(run.as_str())
    }

    pub fn run_secrets(&self, run: &RunId) -> PathBuf {
        self.run_scratch(run).join("secrets.json")
    }

    pub fn run_environment(&self, run: &RunId) -> PathBuf {
        self.run_scratch(run).join("environment.json")
    }

    pub fn passwords(&self) -> PathBuf {
        self.0.join("passwords")
    }

    /// The run's `--check`, if it has a password. It is kept while the run can be resumed.
    pub fn typed_check(&self, run: &RunId) -> PathBuf {
        self.passwords().join(run.as_str())
    }

    /// Each command with a password in the plans that were imported for the project at `root`.
    pub fn typed_in_plans(&self, root: &Path) -> PathBuf {
        self.passwords().join(&text::sha256(root.to_string_lossy().as_bytes())[..16])
    }

    /// The one folder outside the worktree that workers are granted. No result is ever put here.
    pub fn run_inputs(&self, run: &RunId) -> PathBuf {
        self.run_scratch(run).join("inputs")
    }

    /// For each repository, the files of its last run's worktree.
    pub fn spares(&self) -> PathBuf {
        self.root().join("spares")
    }

    pub fn demos(&self) -> PathBuf {
        self.0.join("demo")
    }
}
