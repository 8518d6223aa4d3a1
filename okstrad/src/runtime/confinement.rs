//! Puts together the sandbox of a command in one of a run's worktrees.

use std::path::{Path, PathBuf};

use super::app::App;
use super::exports::RunFiles;
use crate::engine::run::Run;
use crate::engine::sandbox::{Enforcement, Grants, Mechanism};
use crate::engine::work::Work;
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::sandbox::{self, Policy, Purpose, Sandbox, Workspace};
use crate::support::env::{self, Env};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, own_program};

/// What a command may reach beyond its worktree, a home and a temporary folder of its own, and the user's toolchains.
#[derive(Clone, Default)]
pub struct Access {
    pub network: bool,
    /// The worktree's own git folder, which is otherwise read-only.
    pub writes_git: bool,
    /// It installs the dependencies, and so is lent none.
    pub sets_up: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Programs that may not be on `PATH`. Their installations are readable.
    pub programs: Vec<PathBuf>,
    /// No user has approved the command, so it cannot get a secret by naming its placeholder.
    pub unreviewed: bool,
}

impl Access {
    pub fn for_set_up() -> Self {
        Self { network: true, writes_git: true, sets_up: true, ..Self::default() }
    }
}

pub struct Confined {
    pub env: Env,
    /// `None` under `--no-sandbox`.
    pub sandbox: Option<Sandbox>,
    pub workspace: Workspace,
}

pub async fn confine(app: &App, run: &Run, tree: &Worktree, access: Access) -> Result<Confined> {
    let workspace = workspace(app, run, tree)?;
    let (run, tree) = (run.clone(), tree.clone());
    blocking(move || put_together(&run, &tree, workspace, access)).await
}

/// The caller's environment for an unconfined command in `tree`, in which an editable install leads there.
pub async fn pointed_at(app: &App, run: &Run, tree: &Worktree) -> Result<Env> {
    let (workspace, tree) = (workspace(app, run, tree)?, tree.clone());
    blocking(move || {
        // The command may install packages, which must not be written through a link into the user's.
        prepare_once(&workspace, &tree, Purpose::SetUp)?;
        let mut env = workspace.caller.clone();
        workspace.point_at_worktree(&mut env);
        Ok(env)
    })
    .await
}

fn prepare_once(workspace: &Workspace, tree: &Worktree, purpose: Purpose) -> Result<()> {
    if workspace.is_prepared() { Ok(()) } else { workspace.prepare(purpose, &tree.settings_for_a_home()?) }
}

fn workspace(app: &App, run: &Run, tree: &Worktree) -> Result<Workspace> {
    let mut checkouts = vec![run.spec.checkout.clone(), run.root.clone()];
    checkouts.retain(|checkout| checkout.exists());
    checkouts.dedup();
    Ok(Workspace {
        worktree: tree.path().into(),
        folder: tree.sandbox_folder(),
        build_cache: tree.build_cache(),
        downloads: app.home.run_scratch(&run.id).join("downloads"),
        checkouts,
        okstra_home: app.home.root().into(),
        caller: app.environment(&run.id)?,
    })
}

/// For a worker that only reads. It also gets the folders in `read`.
pub async fn confine_reader(app: &App, run: &Run, tree: &Worktree, read: Vec<PathBuf>) -> Result<Confined> {
    let workspace = workspace(app, run, tree)?;
    let (run, tree) = (run.clone(), tree.clone());
    blocking(move || {
        let (caller, (mut env, mut policy)) = (&workspace.caller, workspace.confine_reader());
        let mechanism = mechanism(&run, caller)?;
        policy.read.extend(tree.git_access(false).read.into_iter().chain(read));
        mechanism.iter().for_each(|mechanism| env.set(env::SANDBOX, mechanism));
        let sandbox = mechanism.map(|mechanism| Sandbox::new(mechanism, policy, caller));
        let env = env.with_secrets(Secrets::of(caller));
        Ok(Confined { env, sandbox, workspace })
    })
    .await
}

/// `None` under `--no-sandbox`.
pub fn mechanism(run: &Run, caller: &Env) -> Result<Option<Mechanism>> {
    Ok(match &run.spec.sandbox.enforcement {
        Enforcement::Off => None,
        Enforcement::Confined { by } => Some(*by),
        Enforcement::Undecided | Enforcement::Unavailable { .. } => {
            Some(sandbox::probe(caller).map_err(|why| {
                Error::new(Kind::Refused, why).hint(format!("Then continue with `okstra resume {}`.", run.id))
            })?)
        }
    })
}

fn put_together(run: &Run, tree: &Worktree, workspace: Workspace, access: Access) -> Result<Confined> {
    let caller = &workspace.caller;
    let mechanism = mechanism(run, caller)?;
    let purpose = if access.sets_up { Purpose::SetUp } else { Purpose::Run };
    prepare_once(&workspace, tree, purpose)?;
    if !access.sets_up && tree.lent_paths()?.is_none() {
        let untracked =
            workspace.checkouts.first().map(|checkout| Git::new(checkout, caller).untracked_entries());
        // A bare repository has no files to list.
        tree.note_lent(&workspace.lend_dependencies(&untracked.and_then(Result::ok).unwrap_or_default())?)?;
    }

    let grants = run.spec.sandbox.approved_grants();
    let (mut env, mut policy) =
        workspace.confine(purpose, access.network || grants.network || mechanism.is_none())?;
    if mechanism.is_none() && !access.unreviewed {
        env = caller.clone();
        workspace.point_at_worktree(&mut env);
    }
    access.programs.iter().for_each(|program| workspace.lend_program(program, &mut policy));
    let git = tree.git_access(access.writes_git);
    policy.read.extend(git.read.into_iter().chain(access.read));
    policy.write.extend(git.write.into_iter().chain(access.write));
    if let Work::Build(_) = run.spec.work {
        let qa = RunFiles(run).task_dir().join("qa");
        files::create_private_dir(&qa.join("output"))?;
        policy.write.push(qa.join("output"));
        policy.read.push(qa);
    }
    apply_grants(&grants, &run.spec.checkout, caller, &mut env, &mut policy);
    policy.read.extend(add_job_variables(&mut env, run));
    mechanism.iter().for_each(|mechanism| env.set(env::SANDBOX, mechanism));

    let secrets = Secrets::of(caller);
    let env = env.with_secrets(if access.unreviewed { secrets.never_revealed() } else { secrets });
    let sandbox = mechanism.map(|mechanism| Sandbox::new(mechanism, policy, caller));
    Ok(Confined { env, sandbox, workspace })
}

pub fn apply_grants(grants: &Grants, checkout: &Path, caller: &Env, env: &mut Env, policy: &mut Policy) {
    let resolve = |path: &String| match (Path::new(path).strip_prefix("~"), caller.get("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => checkout.join(path),
    };
    policy.read.extend(grants.read.iter().map(resolve));
    policy.write.extend(grants.write.iter().map(resolve));
    env.copy_from(caller, &grants.env);
}

/// Sets what every job gets, confined or not. Returns okstra's programs, which a plan's commands may call.
pub fn add_job_variables(env: &mut Env, run: &Run) -> Vec<PathBuf> {
    let folder = own_program().ok().and_then(|program| Some(Path::new(&program).parent()?.to_owned()));
    let path = std::env::join_paths(env.search_path().into_iter().chain(folder.clone()));
    env.set("PATH", path.unwrap_or_default().display());
    env.set("OKSTRA_QA_DIR", RunFiles(run).task_dir().join("qa").display());
    env.set("GIT_EDITOR", "true");
    folder.iter().flat_map(|folder| ["okstra", "okstrad"].map(|name| folder.join(name))).collect()
}
