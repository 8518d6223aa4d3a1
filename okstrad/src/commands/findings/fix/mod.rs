//! `okstra fix`.

pub mod answer;
mod brief;
pub mod flags;
mod preparing;

use std::collections::BTreeSet;

use super::list::{WhichList, require_listed, require_number};
use crate::commands::runs::progress_view;
use crate::commands::runs::run_status::RunAnswer;
use crate::commands::runs::status::time_left;
use crate::engine::finding_list::{FindingState, Happening, HistoryEntry};
use crate::engine::fix::{FixSpec, FixedBy, ToFix};
use crate::engine::ids::RunId;
use crate::engine::run::{Run, RunStatus};
use crate::git::Git;
use crate::operation::call::{Call, ClientFile};
use crate::operation::registry::{Access, Operation, Question};
use crate::runtime::fixes;
use crate::runtime::holds::SETUP_APPROVAL;
use crate::store::events::Event;
use crate::store::finding_lists::ListKey;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, fault_points};
use answer::{FixAnswer, FixOutcome, Prepared, PreparedFix, TestsAdded};
use flags::FixFindings;

const MAX_FINDINGS: usize = 50;
/// The run's id follows, so that an answer is for the fix that was shown.
const QUESTION: &str = "?fix-";

impl Operation for FixFindings {
    const NAME: &'static str = "fix";
    const ACCESS: Access = Access::Write;
    type Output = FixAnswer;

    async fn run(self, call: Call) -> Result<FixAnswer> {
        let named = self.prepared.as_ref().map(|run| (RunId::new(run), true));
        if let Some((run, is_yes)) = answer_given(&call).or(named) {
            let run = call.app.store.read().await?.run(&run).await?;
            let prepared = Prepared::load(&call, &run).await?;
            let shown = if is_yes { apply(&call, &run, prepared).await? } else { prepared.shown };
            return Ok(FixAnswer::Fix(Box::new(PreparedFix { was_shown: true, ..shown })));
        }
        if self.prompt && (self.test_only || self.apply) {
            return Err(Error::new(
                Kind::Usage,
                "--prompt only prints, so it goes with neither --apply nor --test-only",
            )
            .hint("Leave one of them out."));
        }
        let (timeout, key) = (time_left(&call, self.timeout)?, self.list.key(&call).await?);
        let findings = self.open_findings(&call, &key).await?;
        if self.prompt {
            return Ok(FixAnswer::Brief(brief::of(&findings)));
        }
        require_checked_out(&call, &key).await?;
        if self.test_only {
            return add_tests(&call, &findings).await.map(FixAnswer::Tests);
        }
        let run = preparing::start(&call, &self, &key, findings).await?;
        progress_view::watch(&call, &run.id, 0, timeout, |progress| {
            progress.run.state.status() != RunStatus::Running
        })
        .await?;
        self.conclude(&call, &run).await
    }
}

async fn require_checked_out(call: &Call, key: &ListKey) -> Result<()> {
    if WhichList::default().key(call).await? == *key {
        return Ok(());
    }
    Err(Error::new(
        Kind::Refused,
        format!("a fix changes the working files, and they are not those of {}", key.name),
    )
    .hint("Switch to that branch first."))
}

/// The run whose fix the user was asked about, and whether they want it.
fn answer_given(call: &Call) -> Option<(RunId, bool)> {
    call.files.iter().find_map(|(key, answer)| {
        let is_yes = matches!(answer, ClientFile::Text(line) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()));
        Some((RunId::new(key.strip_prefix(QUESTION)?), is_yes))
    })
}

impl FixFindings {
    async fn open_findings(&self, call: &Call, key: &ListKey) -> Result<Vec<ToFix>> {
        let given = self.findings.iter().flat_map(|words| words.split(','));
        let numbers = given.map(require_number).collect::<Result<BTreeSet<_>>>()?;
        if !(1..=MAX_FINDINGS).contains(&numbers.len()) {
            return Err(Error::new(Kind::Usage, format!("a fix is for 1 to {MAX_FINDINGS} findings"))
                .hint("`okstra findings` lists their numbers."));
        }
        let list = call.app.store.read().await?.finding_list(key).await?.unwrap_or_default();
        let open = |number: u32| {
            let listed = require_listed(&list, key, number)?;
            let hint = match listed.state {
                FindingState::Open => return Ok(ToFix::from(listed)),
                FindingState::Dismissed => format!("`okstra dismiss {number} --undo` opens it again."),
                FindingState::Fixed | FindingState::Refuted => {
                    format!("`okstra show {number}` has its history.")
                }
            };
            Err(Error::new(Kind::Refused, format!("#{number} is {}, and not open", listed.state)).hint(hint))
        };
        numbers.into_iter().map(open).collect()
    }

    async fn conclude(&self, call: &Call, run: &Run) -> Result<FixAnswer> {
        let mut status = RunAnswer::load(call, &run.id).await?.timed_out();
        let command = run.spec.fix().map(FixSpec::command).unwrap_or_default();
        let again = if self.apply { format!("{command} --apply") } else { command };
        match (status.state, status.waiting_for.as_deref()) {
            (RunStatus::Done, _) => {}
            (RunStatus::Running, _) => status.next_command = Some(again),
            (_, Some(SETUP_APPROVAL)) => status.next_command = Some(format!("{again} --approve-setup")),
            _ => {}
        }
        if status.state != RunStatus::Done {
            return Ok(FixAnswer::Run(Box::new(status)));
        }
        let prepared = Prepared::load(call, run).await?;
        if prepared.shown.outcome == FixOutcome::Ready && !self.apply && call.console.can_ask() {
            let prompt =
                format!("{}Apply it to your working files? [y/N] ", prepared.shown.account(call.style(true)));
            return Ok(FixAnswer::Question(Question { key: format!("{QUESTION}{}", run.id), prompt }));
        }
        let shown = if self.apply { apply(call, run, prepared).await? } else { prepared.shown };
        Ok(FixAnswer::Fix(Box::new(shown)))
    }
}

/// Changes nothing unless the fix is ready.
async fn apply(
    call: &Call,
    run: &Run,
    Prepared { shown, from, to, branch }: Prepared,
) -> Result<PreparedFix> {
    if shown.outcome != FixOutcome::Ready {
        return Ok(shown);
    }
    let key = ListKey::new(&run.root, &branch);
    require_checked_out(call, &key).await?;
    let _lock = call.app.finding_lists.take(&key).await;
    let checkout = call.repository()?.checkout;
    let git = Git::with_snapshots(&checkout, &call.env, &call.app.home);
    blocking(move || fixes::apply(&git, &checkout, &from, &to)).await?;
    fault_points::reach("fix-applied");

    let list = call.app.store.read().await?.finding_list(&key).await?.unwrap_or_default();
    for row in shown.findings.iter().filter(|row| row.fixed_by != Some(FixedBy::Nothing)) {
        let mut listed = require_listed(&list, &key, row.number)?.clone();
        if listed.happened_in(&run.id, Happening::FixApplied) {
            continue;
        }
        let (at, note) = (jiff::Timestamp::now(), shown.standing_of(row));
        listed.history.push(HistoryEntry {
            at,
            run: Some(run.id.clone()),
            what: Happening::FixApplied,
            note,
        });
        let mut tx = call.app.store.write().await?;
        tx.save_finding(&key, &listed).await?;
        let event =
            Event::FindingStateChanged { branch: branch.clone(), number: row.number, state: listed.state };
        tx.commit_for(None, event).await?;
    }
    Ok(PreparedFix { outcome: FixOutcome::Applied, next_command: "okstra review".into(), ..shown })
}

async fn add_tests(call: &Call, findings: &[ToFix]) -> Result<TestsAdded> {
    let mut added = TestsAdded { files: Vec::new(), commands: Vec::new() };
    for ToFix { number, proof, .. } in findings {
        let Some(test) = proof.as_ref().map(|proof| &proof.test).filter(|test| !test.files.is_empty()) else {
            return Err(Error::new(
                Kind::Refused,
                format!("#{number} has no failing test with a file to add"),
            )
            .hint(format!("`okstra show {number}` says how it was tested, or why it was not.")));
        };
        added.files.extend(test.files.iter().cloned());
        added.commands.push(test.command.clone());
    }
    let checkout = call.repository()?.checkout;
    blocking(move || fixes::add_tests(&checkout, &added.files).map(|()| added)).await
}
