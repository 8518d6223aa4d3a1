//! Adds a research cycle's results, and a worker's answer, to the record.

use jiff::Timestamp;

use super::change::{self, Change};
use super::guidance;
use crate::contracts::readers;
use crate::engine::attempt::Invocation;
use crate::engine::discussion::steps::unrecovered;
use crate::engine::discussion::{
    Activity, Author, Claim, Command, CycleAction, Failure, Question, Research, position,
};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::results::{self, WorkerResult};
use crate::engine::run::{Driver, Run};
use crate::engine::task::TaskType;
use crate::runtime::turn::Turn;
use crate::runtime::{audit, convergence};
use crate::store::Tx;
use crate::support::error::{Error, Result};
use crate::support::text;

/// Per worker and cycle.
const MAX_QUESTIONS: usize = 5;

fn failure(worker: &WorkerId, during: Activity, invocation: Option<&Invocation>) -> Command {
    let fault = invocation
        .map(|invocation| invocation.last_fault().map_or("it was given up", |fault| &fault.message));
    let message = text::one_line(fault.unwrap_or("it is no longer in this discussion"));
    Command::Fail(Failure { worker: worker.clone(), during, message })
}

fn question_for_the_user(asked: results::Question) -> Question {
    let (text, why) = match asked {
        results::Question::Plain(text) => (text, String::new()),
        results::Question::Explained { question, why, .. } => (question, why),
    };
    Question { to: Author::User, text: text.trim().into(), why }
}

/// Records the cycle's analyses and failures. With `closing`, it also records its claims and questions, and closes
/// it.
pub async fn record_cycle(turn: &mut Turn, closing: bool) -> Result<()> {
    audit::audit(turn).await?;
    let (at, cycle) = (turn.view(), turn.scope().cycle);
    let analyses =
        convergence::analyses(&mut turn.app.store.read().await?, at, DispatchKind::Initial).await?;
    let mut change = Change::begin(turn).await?;
    let (mut questions, mut positions) = (Vec::new(), Vec::new());
    for (worker, analysis) in text::without_controls(analyses)? {
        let asked = analysis
            .questions
            .into_iter()
            .map(question_for_the_user)
            .filter(|question| !question.text.is_empty());
        questions.extend(asked.take(MAX_QUESTIONS).map(|question| (worker.clone(), question)));
        let position = analysis.position.or_else(|| readers::position_in_summary(&analysis.summary));
        positions.extend(position.map(|position| (worker.clone(), position)));
        let research = Research { cycle, summary: analysis.summary, missing: analysis.missing_information };
        change.apply(Command::Report { worker, research }, None)?;
    }
    for failed in unrecovered(at) {
        change.apply(failure(&failed.worker, Activity::Cycle(cycle), Some(failed)), None)?;
    }
    if closing {
        let findings = &convergence::state_of(at)?.findings;
        let claims =
            text::without_controls(findings.iter().map(|finding| Claim::of(cycle, finding)).collect())?;
        let sides = position::sides(cycle, positions, findings);
        change.apply(Command::CloseCycle { claims, sides, questions }, None)?;
    }
    change.commit(turn).await
}

pub async fn record_answer(turn: &mut Turn) -> Result<()> {
    audit::audit(turn).await?;
    let (question, worker) = turn
        .progress
        .discussion()
        .direct_question(turn.scope())
        .ok_or_else(|| Error::internal("this scope has no question for a worker"))?;
    let invocation = turn.view().invocations().find(|each| each.worker == worker);
    let reply = match invocation {
        Some(invocation) => turn.app.store.read().await?.result(invocation).await?,
        None => None,
    };
    let command = match reply {
        Some(WorkerResult::Answer { text }) => {
            Command::Answer { question, author: Author::Worker(worker), text: text::strip_controls(&text) }
        }
        _ => failure(&worker, Activity::Question(question), invocation),
    };
    let mut change = Change::begin(turn).await?;
    change.apply(command, None)?;
    change.commit(turn).await
}

/// Opens a research cycle if the draft has changed. Handing a discussion to the daemon means that the user has
/// finished adding to it.
pub async fn research_what_is_new(tx: &mut Tx, run: &Run) -> Result<()> {
    if run.task_type != TaskType::Discussion || run.driver != Driver::Daemon {
        return Ok(());
    }
    let (task, _) = tx.task_of(&run.id).await?;
    let mut discussion = tx.discussion(task).await?;
    if discussion.cycle_action() != CycleAction::Dispatch || discussion.open_questions().next().is_some() {
        return Ok(());
    }
    let stored = discussion.entries().len();
    discussion.apply(Command::OpenCycle, None, Timestamp::now()).map_err(guidance::refused(run))?;
    let added = &discussion.entries()[stored..];
    tx.add_entries(task, added).await?;
    tx.append(&run.id, &change::event(run, added)).await.map(drop)
}
