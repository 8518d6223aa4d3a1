//! What a plan is bound to fail on, as far as that can be told without running anything.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::confinement::apply_grants;
use crate::config::project::ProjectConfig;
use crate::engine::ledger::{Ledger, StageStatus};
use crate::engine::planning::plan::{Plan, Stage, covers};
use crate::engine::planning::programs;
use crate::engine::stages::file_size::SizeRules;
use crate::git::Git;
use crate::sandbox::Workspace;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::home::Home;
use crate::support::patterns;
use crate::support::text::{count, one_line};

/// A file with this much room under the limit, or less, is unlikely to take a change.
const LITTLE_ROOM: usize = 20;
/// A planned folder may hold any number of large files that the stage never touches.
const MAX_FILES_IN_FOLDERS: usize = 5;
const PYTHON_PROJECT_FILES: &[&str] = &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"];

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// The planned files that the size gate lets grow by little or nothing.
    pub full_files: Vec<FullFile>,
    /// The programs that the plan's commands or the set-up start, and that a stage would not find.
    pub missing_programs: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FullFile {
    pub path: String,
    pub lines: usize,
    pub limit: usize,
}

impl Forecast {
    pub fn of(
        git: &Git,
        env: &Env,
        home: &Home,
        plan: &Plan,
        ledger: &Ledger,
        project: &ProjectConfig,
    ) -> Result<Self> {
        let to_build: Vec<_> =
            plan.live_stages().filter(|stage| ledger.status(stage) != StageStatus::Done).collect();
        if to_build.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self {
            full_files: full_files(git, &to_build, ledger, project.file_size)?,
            missing_programs: missing_programs(git, env, home, plan, ledger, project)?,
        })
    }

    /// A paragraph for the user, or nothing if no failure is foreseen. `task` is the task's key, quoted for the shell.
    pub fn text(&self, task: &str) -> String {
        let mut lines: Vec<_> = self.full_files.iter().map(FullFile::sentence).collect();
        if !lines.is_empty() {
            lines.push(format!(
                "Plan a new file or a split, change `fileSize` in .okstra/project.json, or waive the gate for a file: \
                 okstra approve {task} --waive-size PATH"
            ));
        }
        for program in &self.missing_programs {
            let remedy = if program.starts_with('/') {
                "Install it, or add its folder to sandbox.read in project.json"
            } else if program.contains('/') {
                "Install or commit it, or have worktree.sync or worktree.setup bring it"
            } else {
                "Install it, or add its folder to PATH or to sandbox.read in project.json"
            };
            lines.push(format!("The stage's sandbox will not find `{}`. {remedy}.", one_line(program)));
        }
        if lines.is_empty() { String::new() } else { format!("\nBound to fail:\n  {}\n", lines.join("\n  ")) }
    }
}

impl FullFile {
    fn sentence(&self) -> String {
        let growth = match self.limit.saturating_sub(self.lines) {
            0 => "at all".into(),
            room => format!("by more than {}", count(room, "line")),
        };
        let (path, lines, limit) = (one_line(&self.path), self.lines, self.limit);
        format!("FILE-SIZE, if {path} grows {growth}: it has {lines} lines, and the limit is {limit} lines.")
    }
}

/// The commit that the stage starts from, or the nearest that exists so far.
fn known_base<'a>(stage: &Stage, ledger: &'a Ledger) -> Option<&'a String> {
    let own = ledger.stages.get(&stage.number).map(|record| &record.position.base);
    let dependency = stage.depends_on.iter().filter_map(|number| ledger.stages.get(number)).next_back();
    own.or(dependency.map(|record| &record.position.head)).or(ledger.anchor.as_ref())
}

fn full_files(git: &Git, stages: &[&Stage], ledger: &Ledger, rules: SizeRules) -> Result<Vec<FullFile>> {
    let mut planned_on = BTreeMap::<_, BTreeSet<_>>::new();
    for stage in stages {
        if let Some(base) = known_base(stage, ledger) {
            planned_on.entry(base).or_default().extend(stage.planned_paths());
        }
    }
    let (mut named, mut in_folders, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (base, planned) in planned_on {
        // The plan can still be read after its commit was lost. The implementation says how to fix that.
        if git.commit(base)?.is_none() {
            continue;
        }
        let is_gated = |path: &str| {
            !ledger.size_waivers.contains(path) && planned.iter().any(|planned| covers(planned, path))
        };
        let nearly_full = rules.limit.saturating_sub(LITTLE_ROOM + 1);
        for (path, lines) in git.files_longer_than(base, nearly_full, is_gated)? {
            if (lines <= rules.limit || rules.block_growth) && seen.insert(path.clone()) {
                let list = if planned.contains(path.as_str()) { &mut named } else { &mut in_folders };
                list.push(FullFile { path, lines, limit: rules.limit });
            }
        }
    }
    named.extend(in_folders.into_iter().take(MAX_FILES_IN_FOLDERS));
    Ok(named)
}

fn missing_programs(
    git: &Git,
    caller: &Env,
    home: &Home,
    plan: &Plan,
    ledger: &Ledger,
    project: &ProjectConfig,
) -> Result<Vec<String>> {
    let (setup, sync) = (&project.worktree.setup, patterns::expand(git.dir(), &project.worktree.sync));
    let (mut env, mut policy) = Workspace::foresee(git.dir(), home.root(), caller)?;
    apply_grants(&project.sandbox, git.dir(), caller, &mut env, &mut policy);

    // A Python environment that the set-up makes goes on `PATH`, and may hold any program.
    let is_python = setup.iter().any(|command| command.contains("venv"))
        || PYTHON_PROJECT_FILES.iter().any(|name| git.dir().join(name).exists());
    let commands = match setup.first() {
        Some(first) if is_python => vec![first.clone()],
        _ => [setup.clone(), plan.commands()].concat(),
    };
    let planned: BTreeSet<_> = plan.live_stages().flat_map(Stage::planned_paths).collect();
    let is_found = |program: &String| {
        if program.starts_with('/') || !program.contains('/') {
            let is_okstras = ["okstra", "okstrad"].contains(&program.as_str());
            return is_okstras || env.find_program(program).is_some_and(|path| policy.can_read(&path));
        }
        let path = program.trim_start_matches("./");
        !setup.is_empty()
            || planned.iter().any(|planned| covers(planned, path))
            || sync.iter().any(|synced| covers(synced, path))
            || may_be_in_a_worktree(git, ledger, path)
    };
    let programs: BTreeSet<_> = commands.iter().flat_map(|command| programs::started_by(command)).collect();
    Ok(programs.into_iter().filter(|program| !is_found(program)).collect())
}

/// Whether the file is among the dependencies that a worktree is lent, is committed, or may be a build's output.
fn may_be_in_a_worktree(git: &Git, ledger: &Ledger, path: &str) -> bool {
    if path.split('/').any(|folder| ["node_modules", ".venv", "venv"].contains(&folder)) {
        return git.dir().join(path).exists();
    }
    let anchor = ledger.anchor.as_deref().unwrap_or("HEAD");
    git.run(&["cat-file", "-e", &format!("{anchor}:{path}")]).is_ok()
        || git.succeeds(&["check-ignore", "--quiet", "--", path]).unwrap_or(true)
}
