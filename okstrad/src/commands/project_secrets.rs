//! A project's secrets: those of the caller's environment and of the synced files, less what the repository holds.
//! Hiding a value that the code itself contains would rewrite diffs, tests and quotes, and protect nothing.

use std::path::Path;

use crate::config::project::ProjectConfig;
use crate::engine::review::ReviewSpec;
use crate::engine::run::Run;
use crate::git::Git;
use crate::operation::call::Call;
use crate::support::blocking;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::secrets::{Certainty, Secrets};

impl Call {
    /// With the secrets of the caller's project, which are looked for only if the operation asks for them.
    pub fn finding_secrets(&self) -> Self {
        let call = self.clone();
        Self { env: self.env.finding_secrets(move || call.find_secrets(None)), ..self.clone() }
    }

    /// With the secrets of the project in which it is about to make a run.
    pub async fn with_secrets_for_new_run(&self, review: Option<ReviewSpec>) -> Result<Self> {
        let call = self.clone();
        let secrets = blocking(move || Ok(call.find_secrets(review.as_ref()))).await?;
        Ok(Self { env: self.env.with_secrets(secrets), ..self.clone() })
    }

    /// With the secrets of the run's project, wherever the caller is.
    pub async fn with_secrets_of(&self, run: &Run) -> Result<Self> {
        let (env, run) = (self.env.clone(), run.clone());
        let secrets =
            blocking(move || Ok(find(&env, &run.root, &run.spec.checkout, run.spec.review.as_ref()))).await?;
        Ok(Self { env: self.env.with_secrets(secrets), ..self.clone() })
    }

    fn find_secrets(&self, review: Option<&ReviewSpec>) -> Secrets {
        match self.repository() {
            Ok(repository) => find(&self.env, &repository.root, &repository.checkout, review),
            Err(_) => Secrets::of(&self.env.without_secrets()),
        }
    }
}

/// The run's secrets with those of the synced files in `worktree`, if these hold any that it did not know.
pub fn with_copies(env: &Env, run: &Run, worktree: &Path, synced: &[String]) -> Option<Secrets> {
    let mut secrets = Secrets::of(env);
    secrets.add_synced(worktree, synced).then(|| {
        without_the_repositorys(secrets, &Git::new(&run.spec.checkout, env), run.spec.review.as_ref(), synced)
    })
}

fn find(callers: &Env, root: &Path, checkout: &Path, review: Option<&ReviewSpec>) -> Secrets {
    let env = callers.without_secrets();
    // Whatever would copy the files refuses a project.json that cannot be read.
    let synced = ProjectConfig::load(root).unwrap_or_default().worktree.sync;
    let mut secrets = Secrets::of(&env);
    secrets.add_synced(checkout, &synced);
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
    secrets.clear_found(Certainty::Possible, |values| git.found_in_checkout(synced, values));
    if let Some(branch) = review.and_then(|review| review.branch.as_deref()) {
        secrets.clear_found(Certainty::Possible, |values| git.found_in_commit(branch, values));
    }
    secrets
}
