//! A project's secrets: those of the caller's environment, the synced files and the user's commands, less what the
//! repository holds. Hiding a value that the code itself contains would rewrite diffs, tests and quotes, and protect
//! nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::config::project::ProjectConfig;
use crate::engine::ids::RunId;
use crate::engine::review::ReviewSpec;
use crate::engine::run::Run;
use crate::git::Git;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::home::Home;
use crate::support::secrets::{Approval, Certainty, Secrets, has_a_password};
use crate::support::{files, new_id};

/// The start of the label of a password in a plan.
const PLAN_LABEL: &str = "PLAN_";

/// The run's secrets with those of the synced files in `worktree`, if these hold any that it did not know.
pub fn with_copies(env: &Env, run: &Run, worktree: &Path, synced: &[String]) -> Option<Secrets> {
    let mut secrets = Secrets::of(env);
    secrets.add_synced(worktree, synced).then(|| {
        without_the_repositorys(secrets, &Git::new(&run.spec.checkout, env), run.spec.review.as_ref(), synced)
    })
}

/// `check` is a `--check` as it was typed.
pub fn find(
    callers: &Env,
    home: &Home,
    root: &Path,
    checkout: &Path,
    review: Option<&ReviewSpec>,
    check: Option<&str>,
) -> Secrets {
    let env = callers.without_secrets();
    // Whatever would copy the files refuses a project.json that cannot be read.
    let project = ProjectConfig::load(root).unwrap_or_default();
    let synced = project.worktree.sync;
    let mut secrets = Secrets::of(&env);
    secrets.add_synced(checkout, &synced);
    secrets.add_setting("qaEnv", &project.qa_env);
    project.worktree.setup.iter().for_each(|command| secrets.add_typed("SETUP", command, Approval::Needed));
    project.check.iter().for_each(|command| secrets.add_typed("PROJECT_CHECK", command, Approval::Needed));
    secrets.add_typed("CHECK", check.unwrap_or_default(), Approval::NotNeeded);
    typed_in_plans(home, root)
        .iter()
        .for_each(|(label, command)| secrets.add_typed(label, command, Approval::Needed));
    without_the_repositorys(secrets, &Git::new(checkout, &env), review, &synced)
}

/// So that the password is still known when the run is resumed.
pub fn keep_check(home: &Home, run: &RunId, check: Option<&str>) -> Result<()> {
    check
        .filter(|command| has_a_password(command, Approval::NotNeeded))
        .map_or(Ok(()), |command| keep(&home.typed_check(run), command))
}

/// Keeps those of a plan's commands that have a password, which `find` then knows. True if there are any.
pub fn keep_from_plan(home: &Home, root: &Path, mut commands: Vec<String>) -> Result<bool> {
    // Those that are kept already are written again, which restarts their ageing. Most are placeholders by now.
    for (label, kept) in typed_in_plans(home, root) {
        if commands.iter().any(|command| command.contains(&label) || *command == kept) {
            keep(&home.typed_in_plans(root).join(label), &kept)?;
        }
    }
    commands.retain(|command| has_a_password(command, Approval::Needed));
    for command in &commands {
        if !typed_in_plans(home, root).values().any(|kept| kept == command) {
            keep(&home.typed_in_plans(root).join(format!("{PLAN_LABEL}{}", &new_id()[..8])), command)?;
        }
    }
    Ok(!commands.is_empty())
}

/// Whether one of a plan's commands would run with a placeholder, because its password was freed.
pub fn is_any_freed(env: &Env, commands: &[String]) -> bool {
    let (secrets, placeholder) = (Secrets::of(env), format!("[redacted:{PLAN_LABEL}"));
    commands.iter().any(|command| secrets.reveal(command).contains(&placeholder))
}

fn keep(path: &Path, command: &str) -> Result<()> {
    path.parent().map(files::create_private_dir).transpose()?;
    files::write_durably(path, command)
}

/// Each command by its label, which is the name of its file.
fn typed_in_plans(home: &Home, root: &Path) -> BTreeMap<String, String> {
    let folder = home.typed_in_plans(root);
    let labels = files::names_in(&folder).filter(|name| name.starts_with(PLAN_LABEL));
    labels
        .filter_map(|label| fs::read_to_string(folder.join(&label)).ok().map(|command| (label, command)))
        .collect()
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
