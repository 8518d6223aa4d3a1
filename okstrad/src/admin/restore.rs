//! `okstra restore`. A waiting client starts a stopped daemon at once, so copying the file by hand is a race.

use std::path::PathBuf;

use crate::client::{Context, LocalCommand, daemon};
use crate::engine::ids::RunId;
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::runtime::upkeep;
use crate::server::serve::locks::{self, STARTING_LOCK};
use crate::store::restore;
use crate::support::error::{Error, IoContext, Result};
use crate::support::files;
use crate::support::home::Home;
use crate::support::outputs::outputs;

/// Stop the daemon, and replace its database with a backup. The one that is replaced is kept
#[derive(clap::Args)]
pub struct Restore {
    /// A file that `okstra backup` wrote
    file: PathBuf,
}

outputs! {
    struct Restored {
        from: PathBuf,
        /// Null if the home had no database.
        replaced_kept_at: Option<PathBuf>,
        /// The runs that were active. Each is back as the backup has it, or stopped and forgotten if that lacks it.
        interrupted: Vec<RunId>,
    }
}

impl LocalCommand for Restore {
    const NAME: &'static str = "restore";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        let from = std::path::absolute(&self.file).while_trying("find", &self.file)?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
        let backup = runtime.block_on(restore::check(&from))?;
        let home = Home::create()?;
        let starting = files::lock(&home.lock(STARTING_LOCK))?;
        let no_daemon = locks::take_over(&home, &starting)?;
        let interrupted = upkeep::active_runs(&home);
        let replaced_kept_at = runtime.block_on(backup.restore(&home))?;
        drop((no_daemon, starting));
        // A new daemon stops the workers that the backup knows nothing of.
        if !interrupted.is_empty() {
            daemon::ensure_running(&context.env)?;
        }
        Ok(Restored { from, replaced_kept_at, interrupted })
    }
}

impl Present for Restored {
    fn text(&self, _: Style) -> String {
        let kept = self
            .replaced_kept_at
            .iter()
            .map(|kept| format!("The database that it replaced is kept as {}\n", kept.display()));
        let interrupted = self.interrupted.iter().map(|run| {
            format!("Run {run} was active. It is back as the backup has it, or stopped if it began later.\n")
        });
        format!("Restored {}\n", self.from.display()) + &kept.chain(interrupted).collect::<String>()
    }
}
