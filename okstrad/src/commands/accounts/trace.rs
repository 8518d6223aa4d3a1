//! `okstra trace`.

use crate::commands::task_lookup::Key;
use crate::commands::task_state::TaskState;
use crate::engine::census;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, params};
use crate::report::terminal::{Page, Style};
use crate::report::trace::{History, Thread};
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::count;

params! {
    /// Show the votes, decisions, stages, commits and pull request that a finding or requirement led to
    pub struct Trace {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        /// A finding (G-001, CV-001, D-001, claude:F-002), an option (O-1), a requirement (R1) or a ticket
        #[arg(required = true)]
        pub id: String,
        /// Search only the run whose id starts with this. Finding ids repeat across runs
        #[arg(long, value_name = "RUN")]
        pub run: Option<String>,
    }
}

outputs! {
    pub struct TraceAnswer {
        task_key: String,
        /// One entry for each finding, option, requirement or ticket with this id, oldest first.
        matches: Vec<Thread>,
    }
}

impl Operation for Trace {
    const NAME: &'static str = "trace";
    const ACCESS: Access = Access::Read;
    type Output = TraceAnswer;

    async fn run(self, call: Call) -> Result<TraceAnswer> {
        let task_state = TaskState::of(&call, &self.task.key).await?;
        let mut tx = call.app.store.read().await?;
        let mut requirements = Vec::new();
        for run in &task_state.runs {
            let brief = tx.get(&run.id, records::BRIEF).await?.unwrap_or_default();
            requirements
                .extend(census::requirements(&brief).into_iter().map(|found| (run.id.clone(), found)));
        }
        let history = History {
            reports: &task_state.reports(&mut tx).await?,
            ledger: &task_state.ledger,
            requirements: &requirements,
            tickets: &task_state.task.tickets,
        };
        let mut matches = history.trace(self.id.trim());
        matches.retain(|thread| match (&self.run, &thread.run) {
            (Some(wanted), Some(run)) => run.as_str().starts_with(wanted),
            _ => true,
        });
        if matches.is_empty() {
            let within = self.run.map(|run| format!(" in run {run}")).unwrap_or_default();
            let message = format!(
                "task {} has no finding, requirement or ticket `{}`{within}",
                task_state.task.key, self.id
            );
            return Err(Error::new(Kind::NotFound, message)
                .hint(format!("`okstra report {}` shows the ids of its latest run.", task_state.key())));
        }
        Ok(TraceAnswer { task_key: task_state.task.key.to_string(), matches })
    }
}

impl Present for TraceAnswer {
    fn text(&self, style: Style) -> String {
        let mut page = Page::new(style);
        for thread in &self.matches {
            page.heading(&format!("{}: {}", thread.id, thread.text));
            let of_run =
                thread.run.as_ref().zip(thread.phase).map(|(run, phase)| format!(" of {phase} run {run}"));
            let standing = thread.standing.as_ref().map(|standing| format!(": {standing}"));
            page.hang(
                2,
                "",
                &format!("{}{}{}", thread.kind, of_run.unwrap_or_default(), standing.unwrap_or_default()),
            );
            let findings =
                thread.findings.iter().map(|row| format!("{} ({}) {}", row.id, row.phase, row.summary));
            let votes = thread.votes.iter().map(|row| {
                let vote = &row.vote.vote;
                format!(
                    "{} {} {} in round {}: {}",
                    vote.worker,
                    row.vote.stance().words(),
                    row.finding,
                    vote.round,
                    vote.reason
                )
            });
            let decisions = thread.decisions.iter().map(|row| format!("{}: {}", row.kind, row.text));
            let stages = thread.stages.iter().map(|row| {
                format!("{} {} ({}), linked because {}", row.number, row.title, row.status, row.via.reason())
            });
            let commits =
                thread.commits.iter().map(|row| format!("{:.12} of stage {}", row.commit, row.stage));
            let parts: [(&str, Vec<String>); 6] = [
                ("Findings", findings.collect()),
                ("Votes", votes.collect()),
                ("Decisions", decisions.collect()),
                ("Stages", stages.collect()),
                ("Commits", commits.collect()),
                ("Pull request", thread.pull_request.iter().cloned().collect()),
            ];
            for (title, rows) in parts.iter().filter(|(_, rows)| !rows.is_empty()) {
                page.hang(2, "", title);
                rows.iter().for_each(|row| page.hang(4, "- ", row));
            }
            if thread.stages.is_empty() {
                page.hang(2, "", "No stage is linked to it.");
            }
        }
        if self.matches.len() > 1 {
            page.blank();
            page.hang(
                0,
                "",
                &format!("The id is used in {}. --run picks one.", count(self.matches.len(), "place")),
            );
        }
        page.finish()
    }
}
