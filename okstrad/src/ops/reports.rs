//! Assembles a run's report, and prints it.

use std::path::PathBuf;
use std::process::Stdio;

use super::exports::RunFiles;
use super::registry::{Access, Operation, Present, Registry, outputs, params};
use super::selector::Selector;
use super::status::ReportFiles;
use super::{Call, Turn, convergence, follow_ups, lifecycle, workspace};
use crate::config::user::UserConfig;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::keyword::keywords;

use crate::engine::results::WorkerResult;
use crate::engine::run::{NoticeKind, Outcome, Run};
use crate::git::Git;
use crate::report::build::{self, Sources};
use crate::report::terminal::{self, Length, Style};
use crate::report::{Report, html, markdown, sarif};
use crate::store::records;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::{blocking, both, fault_points};

pub fn register(registry: &mut Registry) {
    registry.add::<ShowReport>();
}

/// Builds the report from stored state, and ends the run.
pub async fn assemble(turn: &Turn) -> Result<()> {
    let (progress, run) = (&turn.progress, turn.run());
    let (head, audited) = tokio::join!(head_now(turn), workspace::audit(turn));
    audited?;
    note_a_moved_head(turn, head).await?;
    let mut tx = turn.app.store.read().await?;
    let critique = convergence::analyses(&mut tx, progress, DispatchKind::Critic).await?.pop();
    let prose = convergence::results(&mut tx, progress, DispatchKind::Report).await?.pop();
    let results = convergence::results(&mut tx, progress, DispatchKind::Experiment).await?;
    let checks = |(worker, result): (WorkerId, _)| {
        if let WorkerResult::Experiments { checks } = result {
            checks.into_iter().map(|check| (worker.clone(), check)).collect()
        } else {
            Vec::new()
        }
    };
    let mut analyses = Vec::new();
    for scope in progress.convergences.keys().filter(|scope| scope.is_current()) {
        analyses
            .extend(convergence::analyses(&mut tx, &progress.within(*scope), DispatchKind::Initial).await?);
    }
    let (report, facts) = build::build(&Sources {
        progress,
        convergence: &build::all_convergences(progress),
        brief: &tx.get(&run.id, records::BRIEF).await?.unwrap_or_default(),
        analyses: &analyses,
        experiments: &results.into_iter().flat_map(checks).collect::<Vec<_>>(),
        critique: critique.as_ref().map(|(_, critique)| critique),
        prose: if let Some((_, WorkerResult::Prose(prose))) = &prose { Some(prose) } else { None },
        notices: &tx.notices(&run.id).await?.into_iter().map(|(_, notice)| notice).collect::<Vec<_>>(),
        // A slip in the file since the run began must not cost the user the report.
        prices: &UserConfig::load(&turn.app.home).unwrap_or_default().prices,
        now: jiff::Timestamp::now(),
    })?;
    drop(tx);
    let of = run.clone();
    let report = blocking(move || export(&of, &report).map(|()| report)).await?;
    if report.phase.plan.is_some() {
        let mut ledger = progress.ledger.clone();
        facts.iter().for_each(|fact| _ = ledger.apply(fact.clone()));
        super::build::export_plan(&run.root, &run.task, &ledger)?;
    }
    fault_points::reach("report-written");

    let mut tx = turn.write_facts(facts).await?;
    let (_, mut task) = tx.task_of(&run.id).await?;
    let stays = task.next_phase.filter(|_| run.task_type.is_an_inspection());
    task.next_phase = stays.or(Some(report.verdict.next_recommended_phase));
    tx.save_task(&task).await?;
    tx.put(&run.id, records::REPORT, &report).await?;
    follow_ups::spawn_at_the_end(&mut tx, &run.id, &report.follow_ups).await?;
    lifecycle::decide(tx, &run.id, Outcome::Done).await
}

async fn head_now(turn: &Turn) -> Result<Option<String>> {
    let git = Git::new(&turn.run().spec.checkout, &turn.app.environment(&turn.run().id)?);
    blocking(move || git.commit("HEAD")).await
}

/// It may be the user's own commit, so it is reported, blamed on nobody and left as it is.
async fn note_a_moved_head(turn: &Turn, now: Result<Option<String>>) -> Result<()> {
    let before = workspace::snapshot_of(&turn.progress)?.head.clone();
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
    workspace::note_once(turn, NoticeKind::CheckoutChanged, message).await
}

fn export(run: &Run, report: &Report) -> Result<()> {
    let (own, paths) = (RunFiles(run), ReportFiles::of(run));
    let (plain, page) = both(
        || {
            own.write_json(&paths.json, report)
                .and_then(|()| own.write(&paths.markdown, markdown::render(report)))
        },
        || own.write(&paths.html, html::render(report)?),
    );
    plain.and(page)
}

keywords! {
    pub enum Format {
        Text = "text",
        Markdown = "markdown" | "md",
        Json = "json",
        Html = "html",
        Sarif = "sarif",
    }
}

params! {
    /// Print a finished run's report
    pub struct ShowReport {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// text, markdown, json, html or sarif. Default: text
        #[arg(long)]
        pub format: Option<Format>,
        /// Print where the report's file is instead
        #[arg(long)]
        pub path: bool,
        /// Open the HTML report in your browser instead
        #[arg(long)]
        pub open: bool,
    }
}

outputs! {
    #[serde(untagged)]
    pub enum ReportAnswer {
        Path { path: PathBuf },
        Rendered { format: Format, content: String },
        Data {
            #[serde(flatten)]
            report: Box<Report>,
            #[serde(skip)]
            as_json: bool,
        },
    }
}

impl Present for ReportAnswer {
    fn text(&self, style: Style) -> String {
        match self {
            Self::Path { path } => format!("{}\n", path.display()),
            Self::Rendered { content, .. } => content.clone(),
            Self::Data { report, as_json: true } => {
                serde_json::to_string_pretty(report).unwrap_or_default() + "\n"
            }
            Self::Data { report, as_json: false } => terminal::render(report, Length::Whole, style),
        }
    }
}

pub async fn stored(call: &Call, run: &Run) -> Result<Report> {
    call.app.store.read().await?.get(&run.id, records::REPORT).await?.ok_or_else(|| {
        Error::new(
            Kind::NotFound,
            format!("run {} has no report: its state is {}", run.id, run.state.status()),
        )
        .hint(format!("`okstra status {}` says what comes next.", run.id))
    })
}

impl Operation for ShowReport {
    const NAME: &'static str = "report";
    const ACCESS: Access = Access::Read;
    type Output = ReportAnswer;

    async fn run(self, call: Call) -> Result<ReportAnswer> {
        let run = self.selector.resolve(&call).await?;
        let report = stored(&call, &run).await?;
        if !self.path && !self.open {
            return Ok(match self.format {
                Some(format @ Format::Markdown) => {
                    ReportAnswer::Rendered { format, content: markdown::render(&report) }
                }
                Some(format @ Format::Html) => {
                    ReportAnswer::Rendered { format, content: html::render(&report)? }
                }
                Some(format @ Format::Sarif) => {
                    ReportAnswer::Rendered { format, content: sarif::render(&report) }
                }
                plain => {
                    ReportAnswer::Data { report: Box::new(report), as_json: plain == Some(Format::Json) }
                }
            });
        }
        let files = ReportFiles::of(&run);
        let path = match self.format {
            Some(Format::Json) => files.json,
            Some(Format::Html) => files.html,
            Some(Format::Sarif) => {
                let path = RunFiles(&run).report("sarif");
                RunFiles(&run).write(&path, sarif::render(&report))?;
                path
            }
            None if self.open => files.html,
            Some(Format::Text | Format::Markdown) | None => files.markdown,
        };
        if !path.exists() {
            export(&run, &report)?;
        }
        if self.open {
            open(&call, &path)?;
        }
        Ok(ReportAnswer::Path { path })
    }
}

fn open(call: &Call, path: &std::path::Path) -> Result<()> {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let opener = call
        .env
        .get("BROWSER")
        .and_then(|browser| call.env.find_program(browser))
        .or_else(|| call.env.find_program(usual));
    let opener = opener.ok_or_else(|| {
        Error::new(Kind::NotFound, format!("{usual} is not on PATH"))
            .hint(format!("Open {} yourself.", path.display()))
    })?;
    let mut command = tokio::process::Command::from(call.env.command(&opener));
    command.arg(path).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop).while_trying("run", &opener)
}
