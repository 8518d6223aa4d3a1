//! What the daemon does to look after its home: it frees old runs, follows moved repositories and clears up after a
//! crash or a restore.

pub mod freeing;
pub mod moved;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::app::App;
use super::lifecycle;
use crate::config::user::UserConfig;
use crate::engine::attempt::Invocation;
use crate::engine::ids::RunId;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::files;
use crate::support::home::Home;
use crate::workers::supervisor;
use freeing::Freeing;

/// The pause between two looks for old runs is `gc_after`, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 60 * 60);

/// The runs that have a saved environment. It needs no database, which may be damaged.
pub fn active_runs(home: &Home) -> Vec<RunId> {
    files::names_in(&home.active()).map(RunId::new).collect()
}

/// Stops the workers, and removes the environments, that the database knows nothing of: those of a run that a crash
/// kept from being stored, or that a restore forgot. Call it before serving.
pub async fn clear_up_forgotten(app: &App) -> Result<()> {
    let mut tx = app.store.read().await?;
    let open = tx.open_runs().await?;
    for id in active_runs(&app.home) {
        let is_open = open.iter().any(|run| run.id == id);
        let invocations = if is_open { tx.invocations(&id).await? } else { Vec::new() };
        let attempts: Vec<_> = invocations.iter().filter_map(Invocation::open_attempt).collect();
        for job in lifecycle::job_dirs(app, &id).into_iter().filter(supervisor::is_running) {
            // The name of a job that is no attempt, such as a check, starts with its run's id.
            let is_awaited = (is_open && job.id().starts_with(id.as_str()))
                || attempts.iter().any(|attempt| attempt.id.as_str() == job.id());
            if !is_awaited {
                supervisor::cancel(&job)?;
            }
        }
        if !is_open {
            files::remove(&app.home.run_scratch(&id))?;
        }
    }
    Ok(())
}

/// Frees the runs that are older than `gc_after`, for as long as the daemon lives.
pub async fn keep_freeing_old_runs(app: Arc<App>) {
    loop {
        let pause = free_old_runs(&app).await.unwrap_or_else(|error| {
            tracing::warn!(error = error.message, "cannot free old runs");
            LONGEST_PAUSE
        });
        tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Returns the age that it applied.
async fn free_old_runs(app: &Arc<App>) -> Result<Duration> {
    let now = Timestamp::now();
    let cutoff = UserConfig::load(&app.home)?.gc_after.cutoff(now);
    let mut freeing = Freeing::new(app, Env::of_this_process().for_workers(), Some(cutoff), false);
    freeing.runs().await?;
    // This runs git in every project, which is not worth doing at each start of the daemon.
    if !freeing.freed.runs.is_empty() {
        freeing.snapshots().await;
    }
    freeing.spares().await;
    let freed = freeing.freed;
    if freed.bytes > 0 || !freed.kept.is_empty() {
        tracing::info!(runs = freed.runs.len(), freed.bytes, ?freed.saved, ?freed.kept, "freed old runs");
    }
    Ok(cutoff.duration_until(now).unsigned_abs())
}
