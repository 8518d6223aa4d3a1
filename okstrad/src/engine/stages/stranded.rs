//! Files that an executor wrote but that cannot be committed. Tells real work from build output, and reports the work.

use std::collections::BTreeMap;

use super::file_size::is_source;
use super::gate_id::GateKind;
use super::gates::{Gate, GateStatus};
use crate::engine::planning::plan::covers;

const MAX_GATES: usize = 20;
const MAX_FILES_NAMED: usize = 5;

/// Folders that only tools fill, wherever they are.
const TOOL_FOLDERS: &str = "__pycache__ node_modules bower_components dist htmlcov site-packages _build \
    .venv .tox .nox .eggs .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache .gradle .next .nuxt .svelte-kit \
    .turbo .parcel-cache .nyc_output .dart_tool .terraform .stack-work .zig-cache .build .git .okstra";
/// Folders that are build output only at a project's root. Elsewhere they can be source, as in `src/build/`.
const OUTPUT_FOLDERS: &str = "target build out obj coverage vendor";
const OUTPUT_SUFFIXES: &str = ".pyc .pyo .o .a .so .dylib .class .log .tmp .swp .pid .map .tsbuildinfo .egg-info \
    .coverage coverage.xml junit.xml lcov.info .eslintcache .DS_Store";
/// A folder with one of these is the root of a project.
const MANIFESTS: &str = "Cargo.toml package.json pyproject.toml setup.py go.mod pom.xml build.gradle \
    build.gradle.kts build.sbt Makefile CMakeLists.txt composer.json Gemfile pubspec.yaml";
/// Files that mark a folder as a tool's output, whatever the folder is named.
const TOOL_MARKERS: &str = "CACHEDIR.TAG pyvenv.cfg CMakeCache.txt";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Ignored,
    /// It is part of what `worktree.sync` or the set-up commands created.
    Provided,
    NestedRepository,
    Submodule,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stranded {
    pub path: String,
    /// The ignored folder, nested repository or submodule that holds it, or else its own path.
    pub root: String,
    pub cause: Cause,
    pub is_text: bool,
}

/// Whether this file or folder is a tool's output, and not what the plan names. `exists` looks in the worktree.
pub fn is_build_output(path: &str, planned: &[String], exists: impl Fn(&str) -> bool) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let parent = &path[..path.len() - name.len()];
    let is_one_of = |names: &str| names.split(' ').any(|each| each == name);
    let is_at_a_project_root =
        || parent.is_empty() || MANIFESTS.split(' ').any(|manifest| exists(&format!("{parent}{manifest}")));
    let looks_like_output = is_one_of(TOOL_FOLDERS)
        || OUTPUT_SUFFIXES.split(' ').any(|ending| name.ends_with(ending))
        || (is_one_of(OUTPUT_FOLDERS) && is_at_a_project_root())
        || TOOL_MARKERS.split(' ').any(|marker| exists(&format!("{path}/{marker}")));
    looks_like_output && !leads_to_planned(path, planned)
}

/// Whether the plan names this path, or one inside it.
pub fn leads_to_planned(path: &str, planned: &[String]) -> bool {
    planned.iter().any(|planned| covers(path, planned))
}

impl Stranded {
    /// Whether the stage is incomplete without it.
    pub fn is_needed(&self, planned: &[String]) -> bool {
        let is_code_or_named = is_source(&self.path) || planned.contains(&self.path);
        match self.cause {
            Cause::NestedRepository | Cause::Submodule => true,
            Cause::Provided => is_code_or_named,
            Cause::Ignored => is_code_or_named || (self.is_text && self.is_within(planned)),
        }
    }

    /// Ignored notes are worth keeping. A stray binary is not, and a synced file may hold the user's secrets.
    pub fn is_worth_keeping(&self, planned: &[String]) -> bool {
        self.is_needed(planned) || (self.cause == Cause::Ignored && (self.is_text || self.is_within(planned)))
    }

    fn is_within(&self, planned: &[String]) -> bool {
        planned.iter().any(|planned| covers(planned, &self.path))
    }
}

/// One failed gate for each place that holds such files. `kept_under` is where they were saved.
pub fn gates(files: &[Stranded], kept_under: Option<&str>) -> Vec<Gate> {
    let mut by_root = BTreeMap::<_, Vec<&str>>::new();
    for file in files {
        by_root.entry((&file.root, file.cause)).or_default().push(&file.path);
    }
    let kept = kept_under.map(|place| format!(". A copy is kept under {place}")).unwrap_or_default();
    let gate = |((root, cause), paths): ((&String, Cause), Vec<&str>)| {
        let mut named = paths[..paths.len().min(MAX_FILES_NAMED)].join(", ");
        if paths.len() > MAX_FILES_NAMED {
            named += &format!(" and {} more", paths.len() - MAX_FILES_NAMED);
        }
        let detail = format!("{named} cannot be committed, because {}{kept}", cause_and_remedy(cause, root));
        Gate::new(GateKind::Uncommitted.about(root), GateStatus::Failed, detail)
    };
    by_root.into_iter().take(MAX_GATES).map(gate).collect()
}

fn cause_and_remedy(cause: Cause, root: &str) -> String {
    match cause {
        Cause::Ignored => format!(
            "{root} is ignored by git. Move the work, or make an exception in .gitignore and declare that edit. Delete what is only scratch or build output"
        ),
        Cause::Provided => format!(
            "{root} is ignored or untracked, and comes from worktree.sync or the set-up. Undo the edit, and make the change in a tracked file"
        ),
        Cause::NestedRepository => {
            format!("{root} is a nested git repository. Remove {root}/.git to have its files committed")
        }
        Cause::Submodule => format!(
            "{root} is a submodule, and its remote does not have this work. Undo it there, and make the change outside the submodule"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_output_is_told_from_a_module_of_the_same_name() {
        let exists = |path: &str| ["web/package.json", "env/pyvenv.cfg"].contains(&path);
        let planned = ["out/report.py".to_owned(), "src".into()];
        for output in ["target", "web/build", "src/__pycache__", "env", "src/run.log", "shop.egg-info"] {
            assert!(is_build_output(output, &planned, exists), "{output}");
        }
        for work in ["src/build", "src/target", "lib", "out", "src/log.py"] {
            assert!(!is_build_output(work, &planned, exists), "{work}");
        }
    }
}
