//! Confines a worker that writes, or that speaks the Agent Client Protocol. It gets the network, and a home that
//! holds only its own CLI's settings and login.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::app::App;
use super::confinement::{self, Access, Confined};
use super::worktrees;
use crate::engine::attempt::Invocation;
use crate::engine::run::{Launch, Lent, Run};
use crate::sandbox::{Policy, Sandbox};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::{blocking, files};
use crate::workers::job::JobDir;
use crate::workers::providers::needs::Needs;
use crate::workers::providers::{self, acp};

const MAX_LOGIN_BYTES: usize = 1024 * 1024;

/// The worker's environment, and okstra's sandbox for it. A `command` provider is the user's own program, and gets none.
pub async fn prepare(
    app: &App,
    run: &Run,
    invocation: &Invocation,
    launch: &Launch,
    dir: &JobDir,
) -> Result<(Env, Option<Sandbox>)> {
    let (mut caller, writes) = (app.environment(&run.id)?, invocation.kind.writes());
    if !writes && !acp::is_adapter(&launch.adapter) {
        return Ok((caller, None));
    }
    let (tree, mut prepared) = (worktrees::of_invocation(app, run, invocation)?, None);
    if launch.adapter != providers::COMMAND {
        let read = vec![app.home.run_inputs(&run.id), dir.path().into()];
        let Confined { mut env, sandbox, workspace } = if writes {
            let write = worktrees::writable(run, invocation.kind, &invocation.worker);
            let access = Access { network: true, writes_git: true, read, write, ..Access::default() };
            confinement::confine(app, run, &tree, access).await?
        } else {
            confinement::confine_reader(app, run, &tree, read).await?
        };
        match sandbox.zip(providers::needs_of(launch)) {
            Some((mut sandbox, needs)) => {
                let home = home(app, run, dir);
                workspace.make_home(&home)?;
                // An interpreter's script is among its arguments.
                let scripts = launch.args.iter().map(PathBuf::from).filter(|path| path.is_absolute());
                for program in caller.find_program(&launch.program).into_iter().chain(scripts) {
                    workspace.lend_program(&program, &mut sandbox.policy);
                }
                if !writes {
                    files::create_private_dir(&home.join("tmp"))?;
                    env.set("TMPDIR", home.join("tmp").display());
                }
                move_in(needs, &launch.lent, &caller, &home, &mut env, &mut sandbox.policy)?;
                prepared = Some((env, Some(sandbox)));
            }
            None if writes => workspace.point_at_worktree(&mut caller),
            None => {}
        }
    }
    if writes {
        blocking(move || tree.hand_over()).await?;
    }
    Ok(prepared.unwrap_or((caller, None)))
}

/// New for each attempt, since okstra writes to it and must meet no link of an earlier one's there.
fn home(app: &App, run: &Run, dir: &JobDir) -> PathBuf {
    app.home.run_scratch(&run.id).join(format!("{}-home", dir.id()))
}

fn move_in(
    needs: &Needs,
    lent: &Lent,
    caller: &Env,
    home: &Path,
    env: &mut Env,
    policy: &mut Policy,
) -> Result<()> {
    let (settings, logins) = (needs.settings(lent, caller), needs.logins(lent, caller));
    let (copied, folders): (Vec<_>, Vec<_>) = settings.into_iter().partition(|(_, users)| users.is_file());
    let linked: BTreeMap<_, _> = folders.iter().chain(&logins).cloned().collect();
    for (name, users) in copied {
        // A copy, since a CLI rewrites its settings, and the user's can name programs to run.
        if !linked.keys().any(|linked| Path::new(name).starts_with(linked)) {
            files::write_privately(&home.join(name), std::fs::read(&users).while_trying("read", &users)?)?;
        }
    }
    for (name, users) in linked {
        let own = home.join(name);
        // It is there already if it lies in a folder that is linked.
        if !own.exists() {
            own.parent().map(files::create_private_dir).transpose()?;
            symlink(users, &own).while_trying("create", &own)?;
        }
    }
    policy.read.extend(folders.into_iter().map(|(_, users)| users));
    policy.write.extend(logins.into_iter().map(|(_, users)| users));
    for (name, value) in needs.variables(lent, caller) {
        env.set(name, value);
        policy.read.extend(Some(PathBuf::from(value)).filter(|path| path.is_absolute() && path.is_file()));
    }
    env.set("HOME", home.display());
    policy.write.push(home.into());
    Ok(())
}

/// Call it once the worker has ended. A CLI that renews its login may replace the link with a file, and the user's
/// login has then expired.
pub fn finish(app: &App, run: &Run, invocation: &Invocation, launch: &Launch, dir: &JobDir) -> Result<()> {
    if invocation.kind.writes() {
        worktrees::of_invocation(app, run, invocation)?.hand_over()?;
    }
    let home = home(app, run, dir);
    if !home.exists() {
        return Ok(());
    }
    let caller = app.environment(&run.id)?;
    for (name, users) in
        providers::needs_of(launch).iter().flat_map(|needs| needs.logins(&launch.lent, &caller))
    {
        let own = home.join(name);
        let is_no_link = own.canonicalize().is_ok_and(|real| real == own);
        let renewed = files::read_up_to(&own, MAX_LOGIN_BYTES).ok().filter(|_| is_no_link);
        if let Some(login) =
            renewed.filter(|login| serde_json::from_slice::<serde_json::Value>(login).is_ok())
        {
            files::write_durably(&users.canonicalize().unwrap_or(users), login)?;
        }
    }
    files::remove(&home)
}
