//! The user's hooks: where they are, and how a worktree comes to run those and not the executor's.

use std::fs;
use std::path::{Component, Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::worktree::Worktree;
use crate::engine::planning::plan::covers;
use crate::support::error::Result;

pub const COMMIT_HOOKS: &[&str] = &["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];
/// The starts of the names of the files and folders in which hook managers are told what to run.
const HOOK_SETTINGS: &[&str] = &[
    ".husky",
    ".pre-commit-config.",
    "prek.toml",
    "lefthook",
    ".lefthook",
    ".lintstagedrc",
    "lint-staged.config.",
    ".commitlintrc",
    "commitlint.config.",
    ".simple-git-hooks",
    ".overcommit.",
];

#[derive(Clone)]
pub struct Hooks {
    /// The user's own files.
    pub scripts: Vec<PathBuf>,
    pub place: HookPlace,
}

#[derive(Clone)]
pub enum HookPlace {
    /// The repository's `hooks` folder, which the worktree's git folder leads to.
    GitFolder,
    /// A `core.hooksPath` that is the same for every checkout.
    Fixed(PathBuf),
    /// A `core.hooksPath` inside each checkout, with the user's checkout that has it.
    Relative { folder: String, checkout: PathBuf },
}

impl Hooks {
    /// Whether a change to this path could change what the hooks do.
    pub fn are_defined_by(&self, path: &str) -> bool {
        let is_theirs = matches!(&self.place, HookPlace::Relative { folder, .. } if covers(folder, path) || covers(path, folder));
        let name = path.rsplit('/').next().unwrap_or(path);
        is_theirs || HOOK_SETTINGS.iter().any(|start| path.starts_with(start) || name.starts_with(start))
    }
}

fn scripts_in(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let scripts = names.iter().map(|name| folder.join(name));
    scripts.filter(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok()).collect()
}

impl Worktree {
    /// `None` if the user's `checkout` has no hook with one of these `names`.
    pub fn users_hooks(&self, checkout: &Path, names: &[&str]) -> Result<Option<Hooks>> {
        let user = &self.private.user;
        let configured = user.settings()?.remove("core.hookspath").and_then(|mut values| values.pop());
        let Some(configured) = configured else {
            let scripts = scripts_in(&self.private.user_folder.join("hooks"), names);
            return Ok((!scripts.is_empty()).then_some(Hooks { scripts, place: HookPlace::GitFolder }));
        };
        let path = match (configured.strip_prefix("~/"), user.env.get("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => Path::new(&configured).components().filter(|part| *part != Component::CurDir).collect(),
        };
        let is_plain = |part: Component| matches!(part, Component::Normal(name) if name != ".git");
        let is_inside = path.components().next().is_some() && path.components().all(is_plain);
        // A linked worktree of the user's may lack what was installed in the main one.
        let found = [checkout, user.dir.as_path()].into_iter().find_map(|checkout| {
            let scripts = scripts_in(&checkout.join(&path), names);
            let place = match is_inside {
                true => {
                    HookPlace::Relative { folder: path.to_string_lossy().into(), checkout: checkout.into() }
                }
                false => HookPlace::Fixed(checkout.join(&path)),
            };
            (!scripts.is_empty()).then_some(Hooks { scripts, place })
        });
        Ok(found)
    }

    /// Makes `definitions` what they are in `base`, and gives the hooks' folder the user's untracked files.
    pub fn put_hooks_in_place(&self, hooks: &Hooks, base: &str, definitions: &[String]) -> Result<()> {
        self.take_hooks_away(hooks, base, definitions)?;
        match &hooks.place {
            HookPlace::Relative { folder, checkout } => {
                self.sync_from(checkout, std::slice::from_ref(folder))
            }
            HookPlace::GitFolder | HookPlace::Fixed(_) => Ok(()),
        }
    }

    /// Empties the hooks' folder of untracked files, and makes `definitions` what they are in `tree`.
    pub fn take_hooks_away(&self, hooks: &Hooks, tree: &str, definitions: &[String]) -> Result<()> {
        let git = self.git();
        if !definitions.is_empty() {
            // Git refuses to restore a path that neither side has, as when this is repeated after a crash.
            let differing = git.changed_paths(&git.run(&["write-tree"])?, tree)?;
            let wanted: Vec<_> = differing.into_iter().filter(|path| definitions.contains(path)).collect();
            self.restore_paths_from(tree, &wanted)?;
        }
        if let HookPlace::Relative { folder, .. } = &hooks.place
            && fs::symlink_metadata(self.path().join(folder)).is_ok()
        {
            git.run(&["--literal-pathspecs", "clean", "-ffdxq", "--", folder])?;
        }
        Ok(())
    }

    /// Stages what a hook did to tracked files. What else it left is not work.
    pub fn stage_hooks_edits(&self, start: &str) -> Result<()> {
        self.add_tracked(&self.git(), start)
    }

    /// Whether Git LFS is installed and keeps any of the tracked files.
    pub fn uses_lfs(&self) -> Result<bool> {
        Ok(self.private.user.env.find_program("git-lfs").is_some()
            && !self.git().bytes(&["ls-files", "-z", "--", ":(attr:filter=lfs)"])?.is_empty())
    }

    pub fn signs_commits(&self) -> Result<bool> {
        let last = self.private.user.settings()?.remove("commit.gpgsign").and_then(|mut values| values.pop());
        Ok(last
            .is_some_and(|value| !["false", "no", "off", "0", ""].contains(&value.to_lowercase().as_str())))
    }
}
