//! The user's pre-push hook. It may run the stages' code, as `npm test` does, so it runs in the sandbox, and the push
//! then runs outside without it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::engine::work::HandoffSpec;
use crate::git::Git;
use crate::git::hooks::{HookPlace, Hooks};
use crate::git::worktree::Worktree;
use crate::runtime::hook_access;
use crate::runtime::jobs::Finished;
use crate::runtime::turn::Turn;
use crate::support::error::{IoContext, Result};
use crate::support::{blocking, files, secrets};

/// The name of the hook, and of its job.
pub const NAME: &str = "pre-push";
/// Runs its other arguments with the first as their input. `git hook run` can do that only from git 2.40.
const WITH_INPUT: &str = r#"line=$1; shift; printf '%s\n' "$line" | "$@""#;

pub async fn find(turn: &Turn, tree: &Worktree) -> Result<Option<Hooks>> {
    let (tree, checkout) = (tree.clone(), turn.run().spec.checkout.clone());
    blocking(move || tree.users_hooks(&checkout, &[NAME])).await
}

/// Gives the hook what git would, but no address that holds a credential.
pub async fn run(
    turn: &Turn,
    handoff: &HandoffSpec,
    tree: &Worktree,
    hooks: &Hooks,
    url: &str,
) -> Result<Finished> {
    let HandoffSpec { commit, branch, remote, .. } = handoff;
    let jobs = turn.jobs();
    let mut remotes_tip = None;
    if !jobs.was_started(NAME).await? {
        let git = Git::new(&turn.run().root, &turn.environment()?);
        let (tree, hooks, commit, remote) = (tree.clone(), hooks.clone(), commit.clone(), remote.clone());
        let outgoing = blocking(move || {
            tree.put_hooks_in_place(&hooks, &commit, &[])?;
            git.outgoing(&remote, &commit)
        });
        remotes_tip = outgoing.await?.branches.remove(branch);
    }
    let remotes_tip = remotes_tip.unwrap_or_else(|| "0".repeat(commit.len()));
    let input = format!("{commit} {commit} refs/heads/{branch} {remotes_tip}");
    let script = match &hooks.place {
        HookPlace::Relative { folder, .. } => format!("./{folder}/{NAME}"),
        HookPlace::GitFolder | HookPlace::Fixed(_) => {
            hooks.scripts.first().map(|script| script.display().to_string()).unwrap_or_default()
        }
    };
    let address = if secrets::sets_a_credential(&format!("url = {url}")) { remote.as_str() } else { url };
    let mut settings = hook_access::settings(jobs, tree, hooks).await?;
    // The upload needs the user's credentials, and is left to the push.
    settings.env.set("GIT_LFS_SKIP_PUSH", "1");
    let argv = ["/bin/sh", "-c", WITH_INPUT, NAME, input.as_str(), script.as_str(), remote.as_str(), address];
    jobs.program_with_settings(NAME, &argv, tree.path(), &settings).await
}

/// The push's `core.hooksPath`. It has no hook, or only the upload of Git LFS that the user's left out.
pub async fn folder_for_the_push(turn: &Turn, tree: &Worktree, has_a_hook: bool) -> Result<PathBuf> {
    let (tree, folder) = (tree.clone(), turn.app.home.run_scratch(&turn.run().id).join("hooks"));
    blocking(move || {
        // Running git there also undoes what the hook did to its settings.
        tree.git().commit("HEAD")?;
        if !(has_a_hook && tree.uses_lfs()?) {
            return Ok(PathBuf::from("/dev/null"));
        }
        let script = folder.join(NAME);
        files::create_private_dir(&folder)?;
        files::write(&script, "#!/bin/sh\nexec git lfs pre-push \"$@\"\n")?;
        fs::set_permissions(&script, Permissions::from_mode(0o700)).while_trying("write", &script)?;
        Ok(folder)
    })
    .await
}
