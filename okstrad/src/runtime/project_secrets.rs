//! A project's secrets: those of the caller's environment and of the synced files, less what the repository holds.
//! Hiding a value that the code itself contains would rewrite diffs, tests and quotes, and protect nothing.

use std::path::Path;

use crate::config::project::ProjectConfig;
use crate::engine::review::ReviewSpec;
use crate::engine::run::Run;
use crate::git::Git;
use crate::support::env::Env;
use crate::support::secrets::{Certainty, Secrets};

/// The run's secrets with those of the synced files in `worktree`, if these hold any that it did not know.
pub fn with_copies(env: &Env, run: &Run, worktree: &Path, synced: &[String]) -> Option<Secrets> {
    let mut secrets = Secrets::of(env);
    secrets.add_synced(worktree, synced).then(|| {
        without_the_repositorys(secrets, &Git::new(&run.spec.checkout, env), run.spec.review.as_ref(), synced)
    })
}

pub fn find(callers: &Env, root: &Path, checkout: &Path, review: Option<&ReviewSpec>) -> Secrets {
    let env = callers.without_secrets();
    // Whatever would copy the files refuses a project.json that cannot be read.
    let project = ProjectConfig::load(root).unwrap_or_default();
    let synced = project.worktree.sync;
    let mut secrets = Secrets::of(&env);
    secrets.add_synced(checkout, &synced);
    secrets.add_setting("qaEnv", &project.qa_env);
    without_the_repositorys(secrets, &Git::new(checkout, &env), review, &synced)
}

/// Ordinary words are code wherever the repository has them. A key is public only once the base has it, so one that
/// the change under review adds stays hidden.
fn without_the_repositorys(
    mut secrets: Secrets,
    git: &Git,
    review: Option<&ReviewSpec>,
    synced: &[String],
) -> Secrets {
    let base = review.map_or("HEAD", |review| &review.base);
    secrets.clear_found(Certainty::Certain, |values| git.found_in_commit(base, values));
    secrets.clear_found(Certainty::Likely, |values| git.found_in_checkout(synced, values));
    if let Some(branch) = review.and_then(|review| review.branch.as_deref()) {
        secrets.clear_found(Certainty::Likely, |values| git.found_in_commit(branch, values));
    }
    secrets
}
