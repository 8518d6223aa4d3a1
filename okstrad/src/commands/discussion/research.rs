//! A lead's commands for research cycles, and for questions to one worker.

use super::entries::question_id;
use super::outcome::{Recorded, acknowledge, outcome};
use super::selector::DiscussionSelector;
use crate::commands::lead::jobs_file::{self, JobsFile};
use crate::commands::step_order::{out_of_order, run_step, run_step_if_ready};
use crate::commands::step_outcome::step;
use crate::engine::discussion::steps::DiscussStep;
use crate::engine::discussion::{Activity, Author, Claim, Command, CycleAction, Entry, Receipt};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{EntryId, InvocationId, WorkerId};
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::{self, count};
use crate::workflows::discussion::change::Change;
use crate::workflows::discussion::guidance::refused;

pub fn register(registry: &mut Registry) {
    registry
        .add::<CycleOpen>()
        .add::<Settle>()
        .add::<CycleClose>()
        .add::<QuestionPrompt>()
        .add::<CollectAnswer>();
}

params! {
    /// Open a research cycle, and publish the instruction that its workers share
    pub struct CycleOpen {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
    }

    /// For a lead: record the cycle's results. A worker whose retry also failed is recorded as a failure
    pub struct Settle {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
    }

    /// For a lead: record the finalized convergence's findings as claims
    pub struct CycleClose {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
    }

    pub struct QuestionSelector {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// A question to a worker, such as Q-0002
        #[arg(long, value_name = "Q", required = true)]
        pub question: String,
    }

    /// For a lead: publish the prompt for a question to a worker
    pub struct QuestionPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub question: QuestionSelector,
    }

    /// For a lead: record a worker's full reply, or its failure
    pub struct CollectAnswer {
        #[command(flatten)]
        #[serde(flatten)]
        pub question: QuestionSelector,
    }
}

outputs! {
    pub struct OpenedCycle {
        /// The id of the entry in the discussion's record. Absent if no cycle was opened.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub id: Option<EntryId>,
        pub action: CycleAction,
        pub cycle: Option<u32>,
        pub instruction: Option<String>,
        #[serde(flatten)]
        pub jobs: Option<JobsFile>,
    }

    pub struct SettledCycle {
        pub cycle: u32,
        /// The workers whose results have been recorded.
        pub results: Vec<Author>,
        pub failures: Vec<Entry>,
    }

    pub struct ClosedCycle {
        pub id: Option<EntryId>,
        pub added: bool,
        pub cycle: u32,
        pub claims: Vec<Entry>,
    }

    pub struct ReadyQuestion {
        pub question: EntryId,
        pub worker: WorkerId,
        pub invocation_id: InvocationId,
        pub prompt: String,
        #[serde(flatten)]
        pub jobs: Option<JobsFile>,
    }

    pub struct CollectedAnswer {
        #[serde(flatten)]
        pub recorded: Recorded,
        pub entry: Entry,
        pub failure: Option<EntryId>,
    }
}

/// Writes the batch's jobs file, if it has any jobs, and appends their list to `message`.
async fn write_jobs(
    call: &Call,
    turn: &Turn,
    kind: DispatchKind,
    message: &mut String,
) -> Result<Option<JobsFile>> {
    let batch: Vec<_> = turn.view().batch(kind).cloned().collect();
    if batch.is_empty() {
        return Ok(None);
    }
    let written = jobs_file::write_jobs(call, turn, &batch, None).await?;
    *message += &format!("\n{}", written.outcome);
    Ok(Some(written.details))
}

step!(CycleOpen, "discussion.cycle-open", Write, OpenedCycle, |self, call| {
    let mut turn = self.selector.turn(&call).await?;
    let mut change = Change::begin(&turn).await?;
    let action = change.discussion.cycle_action();
    let opened =
        (action == CycleAction::Dispatch).then(|| change.apply(Command::OpenCycle, None)).transpose()?;
    change.commit(&mut turn).await?;
    let (cycle, instruction) =
        turn.progress.discussion().open_cycle().map(|(n, text)| (n, text.to_owned())).unzip();
    let why_not = match action {
        CycleAction::Dispatch => None,
        CycleAction::NoSubject => Some("the subject has not been confirmed"),
        CycleAction::FailureOpen => Some("a failure waits for the user's choice"),
        CycleAction::CycleOpen => Some("a cycle is already open"),
        CycleAction::NothingNew => Some("there is no new answer, decision or material since the last cycle"),
        CycleAction::Completed => Some("the discussion is completed"),
    };
    if let Some(why) = why_not {
        let details = OpenedCycle { id: None, action, cycle, instruction, jobs: None };
        return Ok(outcome(&turn.progress, format!("No cycle was opened: {why}."), details));
    }
    turn = turn.at(Activity::Cycle(cycle.unwrap_or_default()).scope());
    run_step_if_ready(&mut turn, DiscussStep::Instruct).await?;
    let mut message = format!(
        "Cycle {} is open.\n\nEach worker is told:\n\n{}",
        turn.scope().cycle,
        instruction.as_deref().unwrap_or_default()
    );
    let id = opened.map(|receipt| receipt.id);
    let jobs = write_jobs(&call, &turn, DispatchKind::Initial, &mut message).await?;
    Ok(outcome(&turn.progress, message, OpenedCycle { id, action, cycle, instruction, jobs }))
});

/// Locks the run, scoped to its latest cycle.
async fn latest_cycle_turn(selector: &DiscussionSelector, call: &Call) -> Result<Turn> {
    let mut turn = selector.turn(call).await?;
    match turn.progress.discussion().cycles() {
        0 => return Err(out_of_order(&turn.progress, "no cycle has been opened")),
        cycle => turn = turn.at(Activity::Cycle(cycle).scope()),
    }
    Ok(turn)
}

step!(Settle, "discussion.settle", Write, SettledCycle, |self, call| {
    let mut turn = latest_cycle_turn(&self.selector, &call).await?;
    run_step_if_ready(&mut turn, DiscussStep::Settle).await?;
    let (progress, discussion, cycle) = (&turn.progress, turn.progress.discussion(), turn.scope().cycle);
    let failures: Vec<_> =
        discussion.open_failures().filter(|(_, failure)| failure.during == Activity::Cycle(cycle)).collect();
    let has_reported = |worker: &WorkerId| discussion.has_reported(cycle, worker);
    if discussion.open_cycle().is_some() && failures.is_empty() && !progress.seated().iter().all(has_reported)
    {
        return Err(out_of_order(progress, "the cycle's batch has not settled"));
    }
    let reported: Vec<_> = discussion
        .research()
        .filter(|(_, result)| result.cycle == cycle)
        .map(|(entry, _)| entry.author.clone())
        .collect();
    let listed: String =
        failures.iter().map(|(entry, _)| format!("\n  {} {}", entry.id, entry.text())).collect();
    let message = format!(
        "Cycle {cycle}: {} in, {}.{listed}",
        count(reported.len(), "result"),
        count(failures.len(), "failure")
    );
    let failures: Vec<_> = failures.into_iter().map(|(entry, _)| entry.clone()).collect();
    Ok(outcome(progress, message, SettledCycle { cycle, results: reported, failures }))
});

step!(CycleClose, "discussion.cycle-close", Write, ClosedCycle, |self, call| {
    let mut turn = latest_cycle_turn(&self.selector, &call).await?;
    let was_open = turn.progress.discussion().open_cycle().is_some();
    if was_open {
        let what = "close the cycle, which needs a finalized convergence and no open failure";
        run_step(&mut turn, DiscussStep::CloseCycle, what).await?;
    }
    let (discussion, cycle) = (turn.progress.discussion(), turn.scope().cycle);
    let claims: Vec<_> = discussion.claims().filter(|(_, claim)| claim.cycle == cycle).collect();
    let row = |(entry, claim): &(&Entry, &Claim)| {
        format!("\n  {} [{}] {}", entry.id, claim.class_label(), text::clip(&claim.summary, 200))
    };
    let message = format!(
        "Cycle {cycle} is closed, with {}.{}",
        count(claims.len(), "claim"),
        claims.iter().map(row).collect::<String>()
    );
    let claims: Vec<_> = claims.into_iter().map(|(entry, _)| entry.clone()).collect();
    let id = discussion.last_cycle_closed().map(|entry| entry.id.clone());
    Ok(outcome(&turn.progress, message, ClosedCycle { id, added: was_open, cycle, claims }))
});

impl QuestionSelector {
    /// Locks the run, scoped to this question.
    async fn turn(&self, call: &Call) -> Result<(Turn, EntryId, WorkerId)> {
        let (mut turn, id) = (self.selector.turn(call).await?, question_id(&self.question));
        turn.progress.discussion().question(&id).map_err(refused(turn.run()))?;
        turn = turn.at(Activity::Question(id.clone()).scope());
        let (_, worker) = turn.progress.discussion().direct_question(turn.scope()).ok_or_else(|| {
            Error::new(Kind::Refused, format!("{id} is addressed to the user, and not to a worker"))
                .hint("Ask the user, and record the answer with `okstra discussion answer`.")
        })?;
        Ok((turn, id, worker))
    }
}

step!(QuestionPrompt, "discussion.question-prompt", Write, ReadyQuestion, |self, call| {
    let (mut turn, id, worker) = self.question.turn(&call).await?;
    run_step_if_ready(&mut turn, DiscussStep::AskWorker).await?;
    let Some(invocation) = turn.view().invocations().find(|invocation| invocation.worker == worker) else {
        return Err(out_of_order(&turn.progress, format!("cannot put {id} to {worker} now")));
    };
    let prompt = call.app.store.read().await?.briefing(&invocation.id).await?.prompt;
    let mut message = format!("{id} is ready for {worker}.");
    let jobs = write_jobs(&call, &turn, DispatchKind::Question, &mut message).await?;
    let details = ReadyQuestion { question: id, worker, invocation_id: invocation.id.clone(), prompt, jobs };
    Ok(outcome(&turn.progress, message, details))
});

step!(CollectAnswer, "discussion.collect-answer", Write, CollectedAnswer, |self, call| {
    let (mut turn, id, worker) = self.question.turn(&call).await?;
    let added = run_step_if_ready(&mut turn, DiscussStep::CollectAnswer).await?;
    let (progress, during) = (&turn.progress, Activity::Question(id.clone()));
    let failure = progress
        .discussion()
        .open_failures()
        .find(|(_, failure)| failure.during == during)
        .map(|(entry, _)| entry);
    let entry = (progress.discussion().closing_of(&id).or(failure))
        .ok_or_else(|| out_of_order(progress, format!("{worker} has not replied to {id}")))?;
    let mut answer = acknowledge(progress, &Receipt { id: entry.id.clone(), added });
    answer.outcome = format!("{}, {}: {}", entry.id, entry.author, entry.text());
    let failure = failure.map(|entry| entry.id.clone());
    Ok(answer.map(|recorded| CollectedAnswer { recorded, entry: entry.clone(), failure }))
});
