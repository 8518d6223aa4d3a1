//! Confines a worker that writes. It gets the network, and a home that holds only its own CLI's settings and login.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::app::App;
use super::confinement::{self, Access, Confined};
use super::worktrees;
use crate::engine::attempt::Invocation;
use crate::engine::run::Run;
use crate::sandbox::{Policy, Sandbox};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::{blocking, files};
use crate::workers::job::JobDir;
use crate::workers::providers::Provider;
use crate::workers::providers::needs::Needs;

const MAX_LOGIN_BYTES: usize = 1024 * 1024;

/// The worker's environment, and okstra's sandbox for it. A `command` provider is the user's own program, and gets none.
pub async fn prepare(
    app: &App,
    run: &Run,
    invocation: &Invocation,
    cli: Option<(&Provider, &Path)>,
    dir: &JobDir,
) -> Result<(Env, Option<Sandbox>)> {
    let (mut caller, tree) = (app.environment(&run.id)?, worktrees::of_invocation(app, run, invocation)?);
    let mut prepared = None;
    if let Some((provider, program)) = cli {
        let access = Access {
            network: true,
            writes_git: true,
            read: vec![app.home.run_inputs(&run.id), dir.path().into()],
            write: worktrees::writable(run, invocation.kind, &invocation.worker),
            ..Access::default()
        };
        let Confined { mut env, sandbox, workspace } = confinement::confine(app, run, &tree, access).await?;
        match sandbox.zip(provider.needs) {
            Some((mut sandbox, needs)) => {
                let home = home(app, run, dir);
                workspace.make_home(&home)?;
                workspace.lend_program(program, &mut sandbox.policy);
                move_in(needs, &caller, &home, &mut env, &mut sandbox.policy)?;
                prepared = Some((env, Some(sandbox)));
            }
            None => workspace.point_at_worktree(&mut caller),
        }
    }
    blocking(move || tree.hand_over()).await?;
    Ok(prepared.unwrap_or((caller, None)))
}

/// New for each attempt, since okstra writes to it and must meet no link of an earlier one's there.
fn home(app: &App, run: &Run, dir: &JobDir) -> PathBuf {
    app.home.run_scratch(&run.id).join(format!("{}-home", dir.id()))
}

fn move_in(needs: &Needs, caller: &Env, home: &Path, env: &mut Env, policy: &mut Policy) -> Result<()> {
    let link = |users: &Path, own: PathBuf| {
        own.parent().map(files::create_private_dir).transpose()?;
        symlink(users, &own).while_trying("create", &own)
    };
    for (name, users) in needs.settings(caller) {
        if users.is_file() {
            // A copy, since a CLI rewrites its settings, and the user's can name programs to run.
            files::write_privately(&home.join(name), std::fs::read(&users).while_trying("read", &users)?)?;
        } else {
            link(&users, home.join(name))?;
            policy.read.push(users);
        }
    }
    for (name, users) in needs.logins(caller) {
        link(&users, home.join(name))?;
        policy.write.push(users);
    }
    for (name, value) in needs.variables(caller) {
        env.set(name, value);
        policy.read.extend(Some(PathBuf::from(value)).filter(|path| path.is_absolute() && path.is_file()));
    }
    env.set("HOME", home.display());
    policy.write.push(home.into());
    Ok(())
}

/// Call it once the worker has ended. A CLI that renews its login may replace the link with a file, and the user's
/// login has then expired.
pub fn finish(
    app: &App,
    run: &Run,
    invocation: &Invocation,
    provider: Option<&Provider>,
    dir: &JobDir,
) -> Result<()> {
    worktrees::of_invocation(app, run, invocation)?.hand_over()?;
    let (caller, home) = (app.environment(&run.id)?, home(app, run, dir));
    for (name, users) in
        provider.and_then(|provider| provider.needs).iter().flat_map(|needs| needs.logins(&caller))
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
