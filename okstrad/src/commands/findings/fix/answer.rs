//! What `okstra fix` answers.

use crate::commands::runs::run_status::RunAnswer;
use crate::engine::fix::{FixRow, FixStage, FixState, FixedBy, ProjectTests};
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::keyword::keywords;
use crate::engine::reproduction::ReproFile;
use crate::engine::run::Run;
use crate::engine::workflow::Workflow;
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::{Present, Question};
use crate::report::TokenUsage;
use crate::report::assembly::{attempt_rows, token_usage};
use crate::report::terminal::Style;
use crate::runtime::fixes;
use crate::runtime::snapshots::require_snapshot;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::text::{count, one_line, strip_controls};

keywords! {
    pub enum FixOutcome {
        Applied = "applied",
        /// It waits for the user to apply it.
        Ready = "ready",
        Rejected = "rejected",
        /// The findings' tests pass as it is.
        Needless = "needless",
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    #[serde(untagged)]
    pub enum FixAnswer {
        Fix(Box<PreparedFix>),
        /// The run has not ended with a result.
        Run(Box<RunAnswer>),
        Tests(TestsAdded),
        Brief(FixBrief),
        /// Only a caller on a terminal is asked, so this is never a JSON result.
        #[serde(skip)]
        Question(Question),
    }

    #[derive(serde::Deserialize)]
    pub struct PreparedFix {
        pub run: RunId,
        pub outcome: FixOutcome,
        pub findings: Vec<FixRow>,
        pub files: Vec<String>,
        pub diff: String,
        /// Null if project.json has no `check`, or it was not run.
        pub project_tests: Option<ProjectTests>,
        /// Why it was rejected.
        pub problems: Vec<String>,
        pub written_by: Option<WorkerId>,
        /// What the executor says that it did.
        pub executor_says: String,
        pub checked_by: Option<WorkerId>,
        /// False if only the executor's own vendor was at hand to check it.
        pub checked_by_another_vendor: bool,
        pub token_usage: TokenUsage,
        pub next_command: String,
        /// The user has read it in a question.
        #[serde(skip)]
        pub was_shown: bool,
    }

    #[derive(serde::Deserialize)]
    pub struct TestsAdded {
        pub files: Vec<ReproFile>,
        pub commands: Vec<String>,
    }

    #[derive(serde::Deserialize)]
    pub struct FixBrief {
        pub prompt: String,
    }
}

/// A finished run's fix, with the commits before and after it.
pub struct Prepared {
    pub shown: PreparedFix,
    pub from: String,
    pub to: String,
    pub branch: String,
}

impl Prepared {
    pub async fn load(call: &Call, run: &Run) -> Result<Self> {
        let progress = call.app.store.progress(&run.id).await?;
        let Workflow::Fix(FixState { spec, fix: Some(fix) }) = progress.workflow.clone() else {
            return Err(Error::new(Kind::NotFound, format!("run {} prepared no fix", run.id))
                .hint("`okstra fix N` prepares one."));
        };
        let (from, to) = (require_snapshot(&progress)?.filled.clone(), fix.commit.clone());
        let (git, secrets) =
            (Git::with_snapshots(&run.root, &call.env, &call.app.home), Secrets::of(&call.env));
        let (before, after) = (from.clone(), to.clone());
        let (files, diff) = blocking(move || {
            Ok((git.changed_paths(&before, &after)?, fixes::diff(&git, &secrets, &before, &after)?))
        })
        .await?;
        let failed_before = fix.project_tests.as_ref().is_some_and(|tests| tests.failed_before);
        let (outcome, next_command) = match fix.stage {
            FixStage::Ready if files.is_empty() => (FixOutcome::Needless, "okstra review".into()),
            FixStage::Ready => (FixOutcome::Ready, format!("{} --apply", spec.command())),
            _ if failed_before => (FixOutcome::Rejected, format!("{} --no-check", spec.command())),
            _ if fix.rounds == 0 => (FixOutcome::Rejected, format!("{} --rewrite", spec.command())),
            _ => (FixOutcome::Rejected, format!("{} --prompt", spec.command())),
        };
        let vendor = |worker: &Option<WorkerId>| Some(run.spec.seat(worker.as_ref()?)?.vendor.clone());
        let shown = PreparedFix {
            run: run.id.clone(),
            outcome,
            checked_by_another_vendor: fix.checked_by.is_some()
                && vendor(&fix.checked_by) != vendor(&fix.written_by),
            findings: fix.rows,
            files,
            diff,
            project_tests: fix.project_tests,
            problems: fix.problems,
            written_by: fix.written_by,
            executor_says: fix.account,
            checked_by: fix.checked_by,
            token_usage: token_usage(attempt_rows(&progress.invocations).iter()),
            next_command,
            was_shown: false,
        };
        Ok(Self { shown, from, to, branch: spec.branch })
    }
}

impl PreparedFix {
    /// Where one finding's fix came from, and what vouches for it.
    pub fn standing_of(&self, row: &FixRow) -> String {
        let mut parts = vec![match (row.fixed_by, &self.written_by) {
            (Some(FixedBy::Nothing), _) => "already fixed".to_owned(),
            (Some(FixedBy::ProvenEdits), _) => "the proven edits".into(),
            (Some(FixedBy::SameCause), _) => "shares another finding's fix".into(),
            (Some(FixedBy::Executor), Some(executor)) => format!("written by {executor}"),
            _ => "not fixed".into(),
        }];
        if let Some(checker) = self.checked_by.as_ref().filter(|_| row.fixed_by == Some(FixedBy::Executor)) {
            let same = if self.checked_by_another_vendor { "" } else { ", of the same vendor" };
            parts.push(format!("checked by {checker}{same}"));
        }
        parts.push(match &row.test {
            None => match &row.inconclusive_test {
                Some(ran) => format!("untested, since before the fix {}", ran.detail),
                None => "no test ran".into(),
            },
            Some(test) if !test.passes() => "its test fails".into(),
            Some(_) if row.adds_test || row.fixed_by == Some(FixedBy::Nothing) => "its test passes".into(),
            Some(_) => "its test passes, and is not added, since its file's name is taken".into(),
        });
        parts.join(" · ")
    }

    /// The diff, and then how it was made and tested.
    pub fn account(&self, style: Style) -> String {
        let mut text = strip_controls(&self.diff) + if self.diff.is_empty() { "" } else { "\n" };
        for row in &self.findings {
            let number = style.bold(&format!("#{}", row.number));
            text +=
                &format!("{number} {}\n   {}\n", one_line(&row.summary), style.dim(&self.standing_of(row)));
        }
        if let Some(executor) = self.written_by.as_ref().filter(|_| !self.executor_says.is_empty()) {
            text += &format!("{executor} says: {}\n", one_line(&self.executor_says));
        }
        if self.project_tests.as_ref().is_some_and(|tests| tests.passed) {
            text += "The project's tests pass.\n";
        }
        text.extend(
            self.problems
                .iter()
                .map(|problem| strip_controls(problem).trim_end().replace('\n', "\n   ") + "\n"),
        );
        let usage = &self.token_usage;
        if usage.calls > 0 {
            text += &format!(
                "{}; tokens {}; cost {}\n",
                count(usage.calls, "call"),
                usage.tokens(),
                usage.cost()
            );
        }
        text + "\n"
    }
}

impl Present for PreparedFix {
    fn text(&self, style: Style) -> String {
        let account = if self.was_shown { String::new() } else { self.account(style) };
        let outcome = match self.outcome {
            FixOutcome::Applied => {
                format!("Changed {}, and committed nothing.", count(self.files.len(), "file"))
            }
            FixOutcome::Ready => "The fix is ready. No file was changed.".into(),
            FixOutcome::Rejected => "No fix held up, so no file was changed.".into(),
            FixOutcome::Needless => "There is nothing to change.".into(),
        };
        format!("{account}{outcome}\nNext: {}\n", self.next_command)
    }
}

impl Present for FixAnswer {
    fn text(&self, style: Style) -> String {
        match self {
            Self::Fix(fix) => fix.text(style),
            Self::Run(run) => run.text(style),
            Self::Brief(brief) => brief.prompt.clone(),
            Self::Question(question) => question.text(style),
            Self::Tests(TestsAdded { files, commands }) => {
                let added: String =
                    files.iter().map(|file| format!("Added {}\n", one_line(&file.path))).collect();
                strip_controls(&format!(
                    "{added}A model wrote it, so read it before you run:\n  {}\n",
                    commands.join("\n  ")
                ))
            }
        }
    }

    fn exit_code(&self) -> u8 {
        match self {
            Self::Fix(fix) if fix.outcome == FixOutcome::Ready => 3,
            Self::Fix(fix) if fix.outcome == FixOutcome::Rejected => 4,
            Self::Run(run) => run.exit_code(),
            Self::Fix(_) | Self::Tests(_) | Self::Brief(_) | Self::Question(_) => 0,
        }
    }

    fn question(&self) -> Option<&Question> {
        if let Self::Question(question) = self { Some(question) } else { None }
    }
}
