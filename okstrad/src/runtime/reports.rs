//! Assembles a run's report, and ends the run.

use jiff::Timestamp;

use super::app::App;
use super::exports::{self, ReportFiles, RunFiles};
use super::finding_lists::entry;
use super::turn::Turn;
use super::{audit, convergence, follow_ups, lifecycle, notices, snapshots, worktrees};
use crate::config::user::UserConfig;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::results::WorkerResult;
use crate::engine::run::{NoticeKind, Outcome, Run};
use crate::git::Git;
use crate::report::assembly::{self, Sources};
use crate::report::local_paths::LocalFolders;
use crate::report::{Report, html, markdown};
use crate::store::records;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::{blocking, both, fault_points};

/// Builds the report from stored state, and ends the run.
pub async fn assemble(turn: &Turn) -> Result<()> {
    let (progress, run) = (&entry::progress_to_report(turn).await?, turn.run());
    let (head, audited) = tokio::join!(checkout_head(turn), audit::audit(turn));
    audited?;
    note_if_head_moved(turn, head).await?;
    let mut tx = turn.app.store.read().await?;
    let critique = convergence::second_look(&mut tx, progress.whole_run()).await?;
    let prose = convergence::results(&mut tx, progress.whole_run(), DispatchKind::Report).await?.pop();
    let results = convergence::results(&mut tx, progress.whole_run(), DispatchKind::Experiment).await?;
    let checks = |(worker, result): (WorkerId, _)| {
        if let WorkerResult::Experiments { checks } = result {
            checks.into_iter().map(|check| (worker.clone(), check)).collect()
        } else {
            Vec::new()
        }
    };
    let mut analyses = Vec::new();
    for scope in progress.convergences.keys().filter(|scope| scope.is_current()) {
        analyses.extend(convergence::analyses(&mut tx, progress.at(*scope), DispatchKind::Initial).await?);
    }
    let sources = Sources {
        progress,
        convergence: &assembly::all_convergences(progress),
        brief: &tx.get(&run.id, records::BRIEF).await?.unwrap_or_default(),
        earlier: &tx.get(&run.id, records::EARLIER).await?.unwrap_or_default(),
        analyses: &analyses,
        experiments: &results.into_iter().flat_map(checks).collect::<Vec<_>>(),
        critique: critique.as_ref().map(|(_, critique)| critique),
        prose: if let Some((_, WorkerResult::Prose(prose))) = &prose { Some(prose) } else { None },
        notices: &tx.notices(&run.id).await?.into_iter().map(|(_, notice)| notice).collect::<Vec<_>>(),
        // A mistake made in config.toml since the run began must not prevent the report.
        prices: &UserConfig::load(&turn.app.home).unwrap_or_default().prices,
        now: Timestamp::now(),
        list: None,
    };
    drop(tx);
    let entry = entry::enter(turn, &sources).await?;
    let (report, facts) =
        assembly::build(&Sources { list: entry.as_ref().map(|entry| &entry.standing), ..sources })?;
    let owned_run = run.clone();
    let report = blocking(move || export(&owned_run, &report).map(|()| report)).await?;
    if report.phase.plan.is_some() {
        let mut ledger = progress.ledger.clone();
        facts.iter().for_each(|fact| _ = ledger.apply(fact.clone()));
        exports::write_plan(&run.root, &run.task, &ledger)?;
    }
    fault_points::reach("report-written");

    let mut tx = turn.write_facts(facts).await?;
    let (_, mut task) = tx.task_of(&run.id).await?;
    let unchanged_phase = task.next_phase.filter(|_| run.task_type.is_an_inspection());
    task.next_phase = unchanged_phase.or(Some(report.verdict.next_recommended_phase));
    tx.save_task(&task).await?;
    tx.put(&run.id, records::REPORT, &report).await?;
    if let Some(entry) = &entry {
        entry.save(&mut tx).await?;
    }
    tx.save_verdict(run, &report).await?;
    follow_ups::spawn_automatic(&mut tx, &run.id, &report.follow_ups).await?;
    lifecycle::decide(tx, &run.id, Outcome::Done).await
}

async fn checkout_head(turn: &Turn) -> Result<Option<String>> {
    let git = Git::new(&turn.run().spec.checkout, &turn.app.environment(&turn.run().id)?);
    blocking(move || git.commit("HEAD")).await
}

/// The user may have made the commit, so a moved HEAD is only reported, and not treated as a worker's write.
async fn note_if_head_moved(turn: &Turn, now: Result<Option<String>>) -> Result<()> {
    let before = snapshots::require_snapshot(&turn.progress)?.head.clone();
    let now = now.unwrap_or(before.clone());
    if now == before {
        return Ok(());
    }
    let short = |commit: Option<String>| {
        commit.map_or("no commit".into(), |commit| commit.chars().take(12).collect::<String>())
    };
    let message = format!(
        "Your checkout's HEAD moved during the run, from {} to {}. The run did not see that, and left it alone.",
        short(before),
        short(now)
    );
    notices::note_once(turn, NoticeKind::CheckoutChanged, message).await
}

pub fn export(run: &Run, report: &Report) -> Result<()> {
    let (run_files, paths) = (RunFiles(run), ReportFiles::of(run));
    let (json_and_markdown, html_page) = both(
        || {
            run_files
                .write_json(&paths.json, report)
                .and_then(|()| run_files.write(&paths.markdown, markdown::render(report)))
        },
        || run_files.write(&paths.html, html::render(report)?),
    );
    json_and_markdown.and(html_page)
}

/// The folders of this machine that a comment on the run must not name.
pub fn local_folders(app: &App, run: &Run, env: &Env) -> LocalFolders {
    let mut folders = vec![
        (worktrees::shared(app, run, env).path().to_owned(), "."),
        (worktrees::named(app, run, env, "tests").path().to_owned(), "."),
        (run.spec.checkout.clone(), "."),
        (run.root.clone(), "."),
        (app.home.root().to_owned(), "…"),
    ];
    folders.extend(env.get("HOME").map(|home| (home.trim_end_matches('/').into(), "~")));
    // A program may print a folder's real path, and not the link that leads there.
    let real = folders.iter().filter_map(|(folder, stand_in)| Some((folder.canonicalize().ok()?, *stand_in)));
    let real: LocalFolders = real.collect();
    [folders, real].concat()
}
