//! Looks at what okstra keeps: job folders, processes, files and the database.

use std::path::{Path, PathBuf};

use okstrad::support::files;
use okstrad::workers::job::{JobDir, Started};
use okstrad::workers::processes::Identity;
use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use crate::support::{World, list, text, wait_for};

/// A run of `World::with_three_workers`, in which each analyses once and votes once.
pub const QUICK: &str = "--quick --workers a,b,c why";
/// The same with one worker, and so with no vote.
pub const ALONE: &str = "--quick --workers a why";

/// Shell for a quirk: `body` runs in one worker's first analysis.
pub fn first_analysis_of(worker: &str, body: &str) -> String {
    format!("if [ \"$OKSTRA_WORKER\" = {worker} ] && first_try initial; then\n{body}\nfi\n")
}

pub fn status(world: &World, run: &str) -> Value {
    world.json(&format!("status {run}"))
}

/// A worker's attempts at its analysis, in order.
pub fn analyses<'a>(status: &'a Value, worker: &str) -> Vec<&'a Value> {
    let attempts = list(&status["attempts"]).iter();
    attempts.filter(|attempt| attempt["worker"] == worker && attempt["dispatchKind"] == "initial").collect()
}

pub fn analysis_states<'a>(status: &'a Value, worker: &str) -> Vec<&'a str> {
    analyses(status, worker).into_iter().map(|attempt| text(&attempt["state"])).collect()
}

/// How often `a`, `b` and `c` were each launched to analyse.
pub fn analysis_launches(world: &World) -> [usize; 3] {
    let launches = world.launches();
    ["a initial", "b initial", "c initial"].map(|own| launches.iter().filter(|each| *each == own).count())
}

/// The folder of the worker's latest attempt at its analysis.
pub fn job_of(world: &World, run: &str, worker: &str) -> JobDir {
    let status = status(world, run);
    let attempt = analyses(&status, worker).pop().expect("an attempt");
    JobDir::new(world.home.join("logs").join(run).join(text(&attempt["id"])))
}

pub fn started(job: &JobDir) -> Started {
    files::read_json(&job.started()).unwrap().expect("a job that has started")
}

#[track_caller]
pub fn await_exit_record(job: &JobDir) {
    wait_for("the monitor's exit record", || job.exit().exists().then_some(()));
}

pub fn identity(pid: i32) -> Identity {
    Identity::of(pid as u32).expect("a live process")
}

/// The latest daemon, found without calling it.
pub fn daemon_identity(world: &World) -> Option<Identity> {
    files::read_json(&world.home.join("locks/daemon")).ok().flatten()
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let below = |entry: std::fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => files_below(&entry.path()),
        kind => Vec::from_iter(kind.is_file().then(|| entry.path())),
    };
    entries.flat_map(below).collect()
}

/// The first column, which must be text, of each row.
#[track_caller]
pub fn sql(database: &Path, statement: &'static str) -> Vec<String> {
    let asked = async {
        let mut connection = SqliteConnectOptions::new().filename(database).connect().await?;
        let rows = sqlx::query_scalar(statement).fetch_all(&mut connection).await?;
        connection.close().await.map(|()| rows)
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(asked).unwrap()
}
