//! Checks on the caller's own worktree, for a plan's commands, an executor or a user. They write nothing.

use std::path::Path;

use crate::commands::step_outcome::StepOutcome;
use crate::config::project::ProjectConfig;
use crate::engine::planning::plan::covers;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::git::Git;
use crate::git::project::Repository;
use crate::operation::call::{Call, repository_around};
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::support::blocking;
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::outputs::outputs;
use crate::support::patterns;

/// Tool output that is not source, even where the project does not ignore it.
const NOT_SOURCE: &[&str] = &[
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    "node_modules",
    ".venv",
    "target",
    ".DS_Store",
];

pub fn register(registry: &mut Registry) {
    registry.add::<WorktreeStatus>().add::<FileSize>();
}

params! {
    /// List the uncommitted source paths of the current worktree
    pub struct WorktreeStatus {
        /// Exit 1 if there are any
        #[arg(long)]
        pub check_clean: bool,
    }

    /// Run the file-size gate on the current worktree, including uncommitted work
    pub struct FileSize {
        /// The commit to compare with
        #[arg(long, value_name = "REF", required = true)]
        pub base: String,
    }
}

outputs! {
    pub struct Uncommitted {
        pub clean: bool,
        pub paths: Vec<String>,
    }

    pub struct SizeGates {
        pub ok: bool,
        pub gates: Vec<Gate>,
    }
}

/// Declares a check that runs in the daemon, or inside the sandbox in the caller's own process.
macro_rules! check {
    ($params:ident, $name:literal, $details:ty) => {
        impl Operation for $params {
            const NAME: &'static str = $name;
            const ACCESS: Access = Access::Read;
            type Output = StepOutcome<$details>;

            async fn run(self, call: Call) -> Result<Self::Output> {
                blocking(move || self.check(&call.repository()?, &call.env)).await
            }

            fn in_the_sandbox(self, folder: &Path, env: &Env) -> Result<Self::Output> {
                self.check(&repository_around(folder)?, env)
            }
        }
    };
}

check!(WorktreeStatus, "worktree-status", Uncommitted);
check!(FileSize, "correction.file-size", SizeGates);

impl WorktreeStatus {
    fn check(self, repository: &Repository, env: &Env) -> Result<StepOutcome<Uncommitted>> {
        let (git, synced) =
            (Git::new(&repository.checkout, env), ProjectConfig::load(&repository.root)?.worktree.sync);
        let synced = patterns::expand(&repository.checkout, &synced);
        let mut dirty = git.uncommitted_paths()?;
        dirty.retain(|path| {
            !path.split('/').any(|part| NOT_SOURCE.contains(&part))
                && !synced.iter().any(|kept| covers(kept, path))
        });
        let outcome =
            if dirty.is_empty() { "clean".into() } else { format!("dirty:\n  {}", dirty.join("\n  ")) };
        let clean = dirty.is_empty();
        Ok(StepOutcome::new(outcome, Uncommitted { clean, paths: dirty })
            .failing_if(self.check_clean && !clean))
    }
}

impl FileSize {
    fn check(self, repository: &Repository, env: &Env) -> Result<StepOutcome<SizeGates>> {
        let (git, rules) =
            (Git::new(&repository.checkout, env), ProjectConfig::load(&repository.root)?.file_size);
        let scratch = tempfile::tempdir().while_trying("write in", &std::env::temp_dir())?;
        let base = git.require_commit(&self.base, "--base")?;
        let (git, tree) = git.working_tree(scratch.path())?;
        let oversized = git.oversized_files(&base, &tree, rules)?;
        let gates: Vec<_> =
            oversized.iter().map(|file| Gate { detail: file.line(), ..file.gate() }).collect();
        let failed = gates.iter().any(|gate| gate.status == GateStatus::Failed);
        let lines: String = gates.iter().map(|gate| format!("{}\n", gate.detail)).collect();
        let outcome = format!("{lines}QA-RESULT: {}", if failed { "FAIL" } else { "PASS" });
        Ok(StepOutcome::new(outcome, SizeGates { ok: !failed, gates }).failing_if(failed))
    }
}
