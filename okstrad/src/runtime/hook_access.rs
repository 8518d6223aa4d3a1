//! The sandbox of the user's commit and pre-push hooks. They run a stage's code, and need what was installed for them.

use std::fs;
use std::path::{Path, PathBuf};

use super::confinement::Access;
use super::jobs::{JobSettings, Jobs};
use crate::git::hooks::{HookPlace, Hooks};
use crate::git::worktree::Worktree;
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::{files, patterns};

/// Who commits, and how the user tells hook managers what to leave out.
const PASSED_ON: &[&str] =
    &["GIT_AUTHOR_*", "GIT_COMMITTER_*", "EMAIL", "SKIP", "HUSKY", "LEFTHOOK", "LEFTHOOK_EXCLUDE"];
const MAX_SCRIPT_BYTES: usize = 64 * 1024;

pub async fn settings(jobs: Jobs<'_>, tree: &Worktree, hooks: &Hooks) -> Result<JobSettings> {
    let caller = jobs.app.environment(&jobs.run.id)?;
    let mut access = Access { writes_git: true, read: hooks.scripts.clone(), ..Access::default() };
    if let HookPlace::Fixed(folder) = &hooks.place {
        access.read.push(folder.clone());
        // husky's launchers start the scripts one folder up.
        access.read.extend(folder.parent().filter(|_| folder.ends_with("_")).map(PathBuf::from));
    }
    access.programs = hooks.scripts.iter().flat_map(|script| programs_named_in(script)).collect();

    // pre-commit writes beside its environments. It gets a folder of its own, whose index leads to the user's.
    let own_store = tree.sandbox_folder().join("tmp/pre-commit");
    let users_store = pre_commits_store(&caller);
    if let Some(store) = &users_store {
        let interpreters = patterns::expand(store, &["repo*/py_env*/bin/python".into()]);
        access.programs.extend(interpreters.iter().map(|path| store.join(path)));
        access.read.push(store.clone());
    }
    let environments = access.programs.iter().filter_map(|program| program.ancestors().nth(2));
    let environments: Vec<_> =
        environments.filter(|folder| folder.join("pyvenv.cfg").exists()).map(PathBuf::from).collect();
    access.read.extend(environments);

    let mut settings = jobs.confined(tree, access).await?;
    settings.env.copy_from(&caller, PASSED_ON);
    if let Some(store) = users_store {
        files::remove(&own_store)?;
        files::create_private_dir(&own_store)?;
        fs::copy(store.join("db.db"), own_store.join("db.db")).while_trying("copy", &store)?;
        settings.env.set("PRE_COMMIT_HOME", own_store.display());
    }
    Ok(settings)
}

fn pre_commits_store(caller: &Env) -> Option<PathBuf> {
    let caches = caller.get("XDG_CACHE_HOME").map(PathBuf::from);
    let caches = caches.or_else(|| Some(Path::new(caller.get("HOME")?).join(".cache")));
    let store = caller.get("PRE_COMMIT_HOME").map(PathBuf::from).or_else(|| Some(caches?.join("pre-commit")));
    store.filter(|store| store.join("db.db").is_file())
}

/// A hook manager writes the full path of its program, or of its interpreter, into the hooks that it installs.
fn programs_named_in(script: &Path) -> Vec<PathBuf> {
    let content = files::read_up_to(script, MAX_SCRIPT_BYTES).unwrap_or_default();
    let content = String::from_utf8_lossy(&content);
    let quoted = content.split(['\'', '"', '\n', '=']);
    let words = content.split(|c: char| c.is_whitespace() || "'\"=!;()".contains(c));
    let paths = quoted.chain(words).filter(|word| word.starts_with('/'));
    paths.filter_map(|path| Env::default().find_program(path)).collect()
}
