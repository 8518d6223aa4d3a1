//! `okstra daemon status`, `okstra backup` and `okstra gc`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::engine::ids::RunId;
use crate::engine::run::{Outcome, RunState};
use crate::git::private::PrivateRepository;
use crate::git::{Git, spare};
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::runtime::app::App;
use crate::runtime::{exports, worktrees};
use crate::support::error::{Error, Kind, Result};
use crate::support::home::Home;
use crate::support::outputs::outputs;
use crate::support::text::count;
use crate::support::{blocking, files};

pub fn register(registry: &mut Registry) {
    registry
        .add::<Backup>()
        .add::<Gc>()
        .group("daemon", "Start, stop and inspect the daemon")
        .add::<DaemonStatus>();
}

params! {
    /// Say whether the daemon is running, without starting it
    pub struct DaemonStatus {}

    /// Copy the database to a new file. It is safe while runs are active
    pub struct Backup {
        #[arg(required = true)]
        pub file: PathBuf,
    }

    /// Free the worktrees, logs and snapshots of finished runs, in every project, and the spare worktrees. Uncommitted work is saved first
    pub struct Gc {
        /// Say what would be freed, and free nothing
        #[arg(long)]
        pub dry_run: bool,
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    pub struct DaemonState {
        pub running: bool,
        pub pid: Option<u32>,
        pub socket: Option<PathBuf>,
        pub version: String,
        pub protocol: u64,
    }

    pub struct BackupTaken {
        pub path: PathBuf,
        pub bytes: u64,
    }

    pub struct Freed {
        pub dry_run: bool,
        pub runs: Vec<RunId>,
        pub bytes: u64,
        /// Each ref under which uncommitted work was saved, with the command that gets it back.
        pub saved: Vec<String>,
        /// What could not be freed, and why.
        pub kept: Vec<String>,
    }
}

impl DaemonState {
    fn of(home: Option<&Home>, pid: Option<u32>) -> Self {
        let socket = home.and_then(|home| home.socket().ok());
        Self {
            running: pid.is_some(),
            pid,
            socket,
            version: okstra::VERSION.into(),
            protocol: okstra::PROTOCOL,
        }
    }

    pub fn down() -> Self {
        Self::of(Home::locate().ok().as_ref(), None)
    }
}

impl Operation for DaemonStatus {
    const NAME: &'static str = "daemon.status";
    const ACCESS: Access = Access::Read;
    type Output = DaemonState;

    async fn run(self, call: Call) -> Result<DaemonState> {
        Ok(DaemonState::of(Some(&call.app.home), Some(std::process::id())))
    }

    fn while_down() -> Option<DaemonState> {
        Some(DaemonState::down())
    }
}

impl Present for DaemonState {
    fn text(&self, _: Style) -> String {
        match self.pid.zip(self.socket.as_ref()) {
            Some((pid, socket)) => format!(
                "okstrad {} (protocol {}) is running as pid {pid} on {}\n",
                self.version,
                self.protocol,
                socket.display()
            ),
            None => "okstrad is not running. The next okstra command starts it.\n".into(),
        }
    }
}

impl Operation for Backup {
    const NAME: &'static str = "backup";
    const ACCESS: Access = Access::Write;
    type Output = BackupTaken;

    async fn run(self, call: Call) -> Result<BackupTaken> {
        let path = call.path(&self.file);
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(Kind::Refused, format!("{} exists", path.display()))
                .hint("Name a new file: a backup never overwrites one."));
        }
        call.app.store.backup(&path).await?;
        Ok(BackupTaken { bytes: files::size(&path), path })
    }
}

impl Present for BackupTaken {
    fn text(&self, _: Style) -> String {
        format!("Backed up to {} ({}).\n", self.path.display(), megabytes(self.bytes))
    }
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
}

impl Operation for Gc {
    const NAME: &'static str = "gc";
    const ACCESS: Access = Access::Write;
    type Output = Freed;

    async fn run(self, call: Call) -> Result<Freed> {
        let home = &call.app.home;
        let runs_with_worktrees =
            names_in(&home.worktrees()).filter_map(|name| Some(name.split(['-', '.']).nth(1)?.to_owned()));
        let candidates: BTreeSet<_> =
            names_in(&home.logs()).chain(runs_with_worktrees).map(RunId::new).collect();
        let mut freed =
            Freed { dry_run: self.dry_run, runs: Vec::new(), bytes: 0, saved: Vec::new(), kept: Vec::new() };
        for id in candidates {
            let stored = call.app.store.read().await?.run(&id).await;
            if !stored.is_ok_and(|run| matches!(run.state, RunState::Closed { .. })) {
                continue;
            }
            // Lock the run, so that a concurrent `resume` cannot dispatch into the worktrees being removed.
            let (turn, env) = (call.app.turn(&id).await?, call.env.clone());
            let outcome = blocking(move || {
                let (app, run) = (&turn.app, turn.run());
                let logs = app.home.run_logs(&run.id);
                let others = worktrees::other_worktrees(app, run)
                    .into_iter()
                    .map(|name| worktrees::named(app, run, &env, &name));
                let trees = others.chain([worktrees::shared(app, run, &env)]);
                let bytes = files::size(&logs) + trees.map(|tree| files::size(tree.path())).sum::<u64>();
                if self.dry_run || !matches!(run.state, RunState::Closed { .. }) {
                    return Ok((bytes, None));
                }
                // Raw replies must survive, so first export any that are not yet in the project.
                if run.root.exists() {
                    Git::with_snapshots(&run.root, &env, &app.home).move_old_refs()?;
                    turn.progress
                        .invocations
                        .iter()
                        .try_for_each(|invocation| exports::write_replies(app, run, invocation))?;
                }
                let saved = worktrees::release_worktrees(app, &turn.progress, &env)?;
                [logs, app.home.run_scratch(&run.id)].iter().try_for_each(|path| files::remove(path))?;
                Ok((bytes, saved))
            });
            match outcome.await {
                Ok((bytes, saved)) => {
                    freed.bytes += bytes;
                    freed.saved.extend(saved);
                    freed.runs.push(id);
                }
                Err(error) => freed.kept.push(format!("run {id}: {}", error.message)),
            }
        }
        match free_snapshots(&call, self.dry_run).await {
            Ok(bytes) => freed.bytes += bytes,
            Err(error) => freed.kept.push(format!("the snapshots: {}", error.message)),
        }
        let spares = home.spares();
        let free_spares = move || {
            let bytes = files::size(&spares);
            if self.dry_run { Ok(bytes) } else { spare::discard_all(&spares).map(|()| bytes) }
        };
        match blocking(free_spares).await {
            Ok(bytes) => freed.bytes += bytes,
            Err(error) => freed.kept.push(format!("the spare worktrees: {}", error.message)),
        }
        Ok(freed)
    }
}

/// Returns the number of bytes freed. A failed run keeps its snapshot, since it can be resumed.
async fn free_snapshots(call: &Call, dry_run: bool) -> Result<u64> {
    let (home, mut bytes) = (&call.app.home, 0);
    if let (Ok(here), false) = (call.repository(), dry_run) {
        let git = Git::with_snapshots(&here.root, &call.env, home);
        blocking(move || git.move_old_refs()).await?;
    }
    for repository in PrivateRepository::all(home, &call.env) {
        let (runs, repository) =
            blocking(move || Ok((repository.runs_with_snapshots()?, repository))).await?;
        let mut finished = BTreeSet::new();
        for id in runs {
            let state = call.app.store.read().await?.run(&id).await.map(|run| run.state);
            if matches!(state, Ok(RunState::Closed { outcome: Outcome::Done | Outcome::Cancelled })) {
                finished.insert(id);
            }
        }
        bytes += blocking(move || repository.free_snapshots(&finished, dry_run)).await?;
    }
    Ok(bytes)
}

impl Present for Freed {
    fn text(&self, _: Style) -> String {
        let verb = if self.dry_run { "Would free" } else { "Freed" };
        let saved = self.saved.iter().map(|location| format!("Saved uncommitted work under {location}\n"));
        let kept = self.kept.iter().map(|why| format!("Kept {why}\n"));
        let total = format!(
            "{verb} {} from {}. Reports and results stay.\n",
            megabytes(self.bytes),
            count(self.runs.len(), "finished run")
        );
        saved.chain(kept).chain([total]).collect()
    }

    fn exit_code(&self) -> u8 {
        u8::from(!self.kept.is_empty())
    }
}

/// Removes the saved environment of any run that was never stored because of a crash. Call it before serving.
pub async fn remove_orphaned_scratch(app: &App) -> Result<()> {
    let open = app.store.read().await?.open_runs().await?;
    let mut orphans =
        names_in(&app.home.active()).map(RunId::new).filter(|id| open.iter().all(|run| run.id != *id));
    orphans.try_for_each(|id| files::remove(&app.home.run_scratch(&id)))
}
