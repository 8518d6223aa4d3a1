//! All that a worktree needs for confined commands to run in it, with the user's toolchains and dependencies.

use std::path::{Path, PathBuf};

use super::dependencies::{self, Lender, python};
use super::{Policy, environment, toolchains};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::files;

/// Caches that a project needs at build time: where the user has each, and the variable that moves it.
const PACKAGE_STORES: &[(&str, &str)] = &[
    (".cargo", "CARGO_HOME"),
    ("go/pkg/mod", "GOMODCACHE"),
    (".m2/repository", "M2_REPO"),
    (".nuget/packages", "NUGET_PACKAGES"),
];
/// Caches that only make an installation faster.
const DOWNLOAD_CACHES: &[&str] = &["npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It installs dependencies, into caches of the run's own.
    SetUp,
    Run,
}

#[derive(Clone)]
pub struct Workspace {
    pub worktree: PathBuf,
    /// Goes with the worktree. Confined commands can write only to the folders in it, and so cannot replace those.
    pub folder: PathBuf,
    /// Kept when `folder` is removed.
    pub build_cache: PathBuf,
    /// What a run's set-ups download. Only they can write to it.
    pub downloads: PathBuf,
    /// The user's checkouts of the project, the caller's first. They are unreadable, so no test can run their code.
    pub checkouts: Vec<PathBuf>,
    pub okstra_home: PathBuf,
    pub caller: Env,
}

impl Workspace {
    /// The environment and the policy that a command will get in a worktree that is not made yet.
    pub fn foresee(checkout: &Path, okstra_home: &Path, caller: &Env) -> Result<(Env, Policy)> {
        let (checkouts, mut caller) = (vec![checkout.to_owned()], caller.clone());
        if let Some(venv) = python::environment_of(&caller, &checkouts) {
            environment::put_first_on_path(&mut caller, &venv.join("bin"));
        }
        let scratch = tempfile::tempdir_in(okstra_home).while_trying("write in", okstra_home)?;
        let [worktree, folder, build_cache, downloads] =
            ["worktree", "folder", "cache", "downloads"].map(|name| scratch.path().join(name));
        let workspace = Self {
            worktree,
            folder,
            build_cache,
            downloads,
            checkouts,
            okstra_home: okstra_home.into(),
            caller,
        };
        workspace.confine(Purpose::Run, false)
    }

    fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    fn python(&self) -> PathBuf {
        self.folder.join("python")
    }

    fn lender(&self) -> Lender<'_> {
        Lender::new(&self.checkouts, &self.worktree)
    }

    /// Lists the user's linked dependencies, which must be readable. It is written last.
    fn borrowed_file(&self) -> PathBuf {
        self.folder.join("borrowed.json")
    }

    pub fn is_prepared(&self) -> bool {
        self.borrowed_file().exists()
    }

    /// Call it once, before the first command, which has this `purpose`. `git_settings` are for the home's git.
    pub fn prepare(&self, purpose: Purpose, git_settings: &str) -> Result<()> {
        files::remove(&self.folder)?;
        files::create_private_dir(&self.folder.join("tmp"))?;
        files::create_private_dir(&self.python())?;
        files::write(&self.git_settings(), git_settings)?;
        self.make_home(&self.home())?;
        let mut lender = self.lender();
        lender.for_an_installer = purpose == Purpose::SetUp;
        python::lend_interpreter(&mut lender, &self.caller, &self.python())?;
        files::write_json(&self.borrowed_file(), &lender.borrowed)
    }

    fn git_settings(&self) -> PathBuf {
        self.folder.join("gitconfig")
    }

    /// Makes a new home for confined commands, in place of anything that is there.
    pub fn make_home(&self, home: &Path) -> Result<()> {
        files::remove(home)?;
        environment::fill_home(home, &self.caller)?;
        environment::copy_without_credentials(&self.git_settings(), &home.join(".config/git/config"))
    }

    /// Lets a program run that may not be on `PATH`.
    pub fn lend_program(&self, program: &Path, policy: &mut Policy) {
        self.lend(toolchains::needed_for(program), policy);
    }

    fn lend(&self, paths: Vec<PathBuf>, policy: &mut Policy) {
        let mut never_whole = self.private_folders();
        never_whole.extend(["/tmp", "/run"].map(PathBuf::from));
        toolchains::lend(policy, paths, &never_whole);
    }

    fn private_folders(&self) -> Vec<PathBuf> {
        let homes = toolchains::user_home(&self.caller).into_iter().chain([self.okstra_home.as_path()]);
        self.checkouts.iter().cloned().chain(homes.map(PathBuf::from)).collect()
    }

    /// Gives the worktree the dependencies among the checkout's `untracked` paths that it lacks. Returns their paths.
    pub fn lend_dependencies(&self, untracked: &[String]) -> Result<Vec<String>> {
        let mut lender = self.lender();
        lender.borrowed = files::read_json(&self.borrowed_file())?.unwrap_or_default();
        let lent = dependencies::lend_untracked(&mut lender, untracked, &self.python())?;
        files::write_json(&self.borrowed_file(), &lender.borrowed).map(|()| lent)
    }

    /// The environment and the policy of a command.
    pub fn confine(&self, purpose: Purpose, network: bool) -> Result<(Env, Policy)> {
        let mut env = environment::passed_on(&self.caller, network);
        let mut policy = Policy { network, ..toolchains::system_policy() };
        env.set("HOME", self.home().display());
        env.set("TMPDIR", self.folder.join("tmp").display());
        env.set("MISE_TRUSTED_CONFIG_PATHS", self.worktree.display());

        // Before the worktree's own folders are on the paths: what confined code puts there must decide nothing.
        self.relocate_paths(&mut env, |_| None);
        let mut lent = toolchains::named_by(&env, &self.caller);
        lent.extend(files::read_json::<Vec<PathBuf>>(&self.borrowed_file())?.unwrap_or_default());
        lent.extend(self.use_caches(purpose, &mut env, &mut policy)?);
        env.copy_from(&self.caller, &["PATH", "PYTHONPATH", "NODE_PATH"]);
        self.point_at_worktree(&mut env);

        self.lend(lent, &mut policy);
        policy.hidden.extend(self.private_folders());
        policy.write.extend([self.worktree.clone(), self.home(), self.folder.join("tmp"), self.python()]);
        Ok((env, policy))
    }

    /// The same for a worker that only reads. It can write nowhere, and finds no program in the worktree.
    pub fn confine_reader(&self) -> (Env, Policy) {
        let mut env = environment::passed_on(&self.caller, true);
        let mut policy = Policy { network: true, ..toolchains::system_policy() };
        self.relocate_paths(&mut env, |_| None);
        self.lend(toolchains::named_by(&env, &self.caller), &mut policy);
        policy.hidden.extend(self.private_folders());
        policy.read.push(self.worktree.clone());
        (env, policy)
    }

    /// Makes the environment find the worktree's code wherever it would find the checkout's.
    pub fn point_at_worktree(&self, env: &mut Env) {
        self.relocate_paths(env, Some);
        python::activate(env, &self.python(), &self.worktree);
        // Python trusts its bytecode unless a file's size or second has changed, so an edit could go unnoticed.
        env.set("PYTHONDONTWRITEBYTECODE", "1");
    }

    /// Replaces each search path that has a counterpart in the worktree with what `replace` makes of that.
    fn relocate_paths(&self, env: &mut Env, replace: impl Fn(PathBuf) -> Option<PathBuf>) {
        let lender = self.lender();
        for name in ["PATH", "PYTHONPATH", "NODE_PATH"] {
            let Some(paths) = env.get(name) else { continue };
            let relocated = std::env::split_paths(paths).filter_map(|path| {
                lender
                    .counterpart(&path)
                    .filter(|there| name == "PYTHONPATH" || there.exists())
                    .map_or(Some(path), &replace)
            });
            let relocated = relocated.collect();
            environment::set_paths(env, name, relocated);
        }
    }

    /// Points each package manager at what the set-up fetched, or else at the user's packages. Returns what must be
    /// readable.
    fn use_caches(&self, purpose: Purpose, env: &mut Env, policy: &mut Policy) -> Result<Vec<PathBuf>> {
        let mut readable = Vec::new();
        for (usual, variable) in PACKAGE_STORES {
            let (own, users) = (self.downloads.join(variable), self.users_store(usual, variable));
            let store = if purpose == Purpose::SetUp {
                self.start_store(&own, users.as_deref())?;
                policy.write.push(own.clone());
                Some(own)
            } else if holds_packages(variable, &own) {
                policy.read.push(own.clone());
                Some(own)
            } else {
                users.clone()
            };
            if let Some(store) = &store {
                use_store(env, variable, store, users.as_deref().filter(|users| *users != store.as_path()));
            }
            readable.extend(users);
        }
        self.use_own_build_caches(env, policy)?;
        for variable in DOWNLOAD_CACHES.iter().filter(|_| purpose == Purpose::SetUp) {
            let cache = self.downloads.join(variable);
            files::create_private_dir(&cache)?;
            env.set(variable, cache.display());
            policy.write.push(cache);
        }
        Ok(readable)
    }

    /// In place of those that the user's projects share, which a test must not write to.
    fn use_own_build_caches(&self, env: &mut Env, policy: &mut Policy) -> Result<()> {
        files::create_private_dir(&self.build_cache)?;
        policy.write.push(self.build_cache.clone());
        env.set("GOCACHE", self.build_cache.join("go").display());
        // Empty, it turns off a wrapper in cargo's settings, such as sccache.
        env.set("RUSTC_WRAPPER", "");
        let settings = self.users_store(".cargo", "CARGO_HOME").map(|home| home.join("config.toml"));
        let settings = settings.and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
        for (key, variable) in [("target-dir", "CARGO_TARGET_DIR"), ("build-dir", "CARGO_BUILD_BUILD_DIR")] {
            if settings.contains(key) {
                env.set(variable, self.worktree.join("target").display());
            }
        }
        Ok(())
    }

    fn users_store(&self, usual: &str, variable: &str) -> Option<PathBuf> {
        let in_gopath = usual.strip_prefix("go/").filter(|_| self.caller.get(variable).is_none());
        match in_gopath.zip(self.caller.get("GOPATH")) {
            Some((rest, gopath)) => Some(std::env::split_paths(gopath).next()?.join(rest)),
            None => toolchains::located(&self.caller, usual, variable),
        }
    }

    /// With the user's settings, which may name a mirror.
    fn start_store(&self, own: &Path, users: Option<&Path>) -> Result<()> {
        if own.exists() {
            return Ok(());
        }
        files::create_private_dir(own)?;
        let copy = |users: &Path| {
            environment::copy_without_credentials(&users.join("config.toml"), &own.join("config.toml"))
        };
        users.map_or(Ok(()), copy)
    }
}

/// Maven, from 3.9, and NuGet take from `fallback` what `store` lacks.
fn use_store(env: &mut Env, variable: &str, store: &Path, fallback: Option<&Path>) {
    env.set(variable, store.display());
    if variable == "M2_REPO" {
        // Maven reads neither that variable nor HOME, and splits its options at every space.
        let settings = [("maven.repo.local", Some(store)), ("maven.repo.local.tail", fallback)];
        let options =
            settings.into_iter().filter_map(|(name, path)| Some(format!("-D{name}={}", path?.display())));
        let options: Vec<_> = options.filter(|option| !option.contains(char::is_whitespace)).collect();
        env.set("MAVEN_OPTS", options.join(" "));
    } else if variable == "NUGET_PACKAGES"
        && let Some(fallback) = fallback
    {
        env.set("NUGET_FALLBACK_PACKAGES", fallback.display());
    }
}

fn holds_packages(variable: &str, store: &Path) -> bool {
    match variable {
        "M2_REPO" | "NUGET_PACKAGES" => files::names_in(store).next().is_some(),
        _ => ["registry/cache", "git/db", "cache/download"].iter().any(|folder| store.join(folder).exists()),
    }
}
