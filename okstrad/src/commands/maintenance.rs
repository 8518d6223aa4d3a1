//! `okstra daemon status`, `okstra backup` and `okstra gc`.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::config::age::Age;
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::runtime::upkeep::freeing::{Freed, Freeing};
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
        /// Only runs that ended this long ago, such as 7d or 12h. Their prompts are freed too
        #[arg(long, value_name = "AGE")]
        pub older_than: Option<String>,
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

impl Operation for Gc {
    const NAME: &'static str = "gc";
    const ACCESS: Access = Access::Write;
    type Output = Freed;

    async fn run(self, call: Call) -> Result<Freed> {
        let age = self.older_than.map(|age| age.parse::<Age>()).transpose();
        let age =
            age.map_err(|why| Error::new(Kind::Usage, why).hint("Give --older-than a number and its unit."))?;
        let cutoff = age.map(|age| age.cutoff(Timestamp::now()));
        let mut freeing = Freeing::new(&call.app, call.env.clone(), cutoff, self.dry_run);
        freeing.runs().await?;
        if let (Ok(here), false) = (call.repository(), self.dry_run) {
            let git = Git::with_snapshots(&here.root, &call.env, &call.app.home);
            freeing.note_failure("the snapshots", blocking(move || git.move_old_refs()).await);
        }
        freeing.snapshots().await;
        freeing.spares().await;
        Ok(freeing.freed)
    }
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
