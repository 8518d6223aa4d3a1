//! `okstra answer` and `okstra select`.

use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_lookup::Key;
use crate::commands::task_state::TaskState;
use crate::engine::ledger::{Answer, Fact, Selection};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::report::Report;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;

pub fn register(registry: &mut Registry) {
    registry.add::<GiveAnswer>().add::<Select>();
}

params! {
    /// Answer a question from the task's latest report or its plan. Later runs get the answer
    pub struct GiveAnswer {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        /// Such as Q1 or OQ-001
        #[arg(required = true)]
        pub question: String,
        #[arg(required = true)]
        pub text: String,
    }

    /// Choose one of the proposed options. The plan must implement it
    pub struct Select {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        /// Such as O-1
        #[arg(required = true)]
        pub option: String,
    }
}

outputs! {
    pub struct AnsweredQuestion {
        /// The question's id.
        pub question: String,
        pub text: String,
    }

    pub struct ChosenOption {
        pub selection: Selection,
    }
}

pub async fn answer(call: &Call, task_state: &mut TaskState, question: String, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::new(Kind::Usage, "the answer is empty").hint("Give it in quotes."));
    }
    let fact = Fact::Answered(Answer { question, answer: Secrets::of(&call.env).hide(text.trim()) });
    task_state.record(call, "answered", vec![fact]).await.map(drop)
}

/// Records what the user wants changed in the plan, as an answer that the planner and later reports use.
pub async fn give_feedback(call: &Call, task_state: &mut TaskState, text: &str) -> Result<()> {
    const QUESTION: &str = "What should change in the plan?";
    // Numbered, since an answer replaces the earlier one to the same question.
    let earlier = task_state.ledger.answers.iter().filter(|given| given.question.starts_with(QUESTION));
    let question = format!("{QUESTION} ({})", earlier.count() + 1);
    answer(call, task_state, question, text).await
}

/// `O-1`, `o1` and `1` are the same.
fn id_matches(id: &str, given: &str) -> bool {
    let parts = |text: &str| {
        let (letters, digits) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        Some((letters.trim_end_matches('-').to_ascii_uppercase(), digits.parse::<u32>().ok()?))
    };
    match (parts(id), parts(given)) {
        (Some((letters, number)), Some((given_letters, given_number))) => {
            number == given_number && (given_letters.is_empty() || given_letters == letters)
        }
        _ => false,
    }
}

step!(GiveAnswer, "answer", Write, AnsweredQuestion, |self, call| {
    let mut task_state = TaskState::of(&call, &self.task.key).await?;
    let reports = task_state.reports(&mut call.app.store.read().await?).await?;
    let latest = reports.iter().rfind(|report| !report.clarification_items.is_empty());
    let mut questions: Vec<_> = latest.into_iter().flat_map(Report::questions).collect();
    questions.extend(task_state.ledger.plan().into_iter().flat_map(|stored| stored.plan.questions()));
    let item = questions.iter().find(|item| id_matches(&item.id, &self.question)).ok_or_else(|| {
        let listed: String = questions.iter().map(|item| format!("\n  {} {}", item.id, item.text)).collect();
        Error::new(Kind::NotFound, format!("the task has no question {}", self.question)).hint(
            if questions.is_empty() {
                "Neither its reports nor its plan have any.".into()
            } else {
                format!("It asks:{listed}")
            },
        )
    })?;
    answer(&call, &mut task_state, item.text.clone(), &self.text).await?;
    let command = if task_state.ledger.plan().is_some() { "build" } else { "run" };
    let outcome = StepOutcome::new(
        format!("{} is answered: {}", item.id, item.text),
        AnsweredQuestion { question: item.id.clone(), text: item.text.clone() },
    );
    Ok(outcome.then(format!("okstra {command} --task-key {}", task_state.key())))
});

step!(Select, "select", Write, ChosenOption, |self, call| {
    let mut task_state = TaskState::of(&call, &self.task.key).await?;
    task_state.require_idle()?;
    let reports = task_state.reports(&mut call.app.store.read().await?).await?;
    let no_options = || {
        Error::new(Kind::Refused, "the task has no options to choose from")
            .hint(format!("Run `{}`.", task_state.run_command(TaskType::OptionSelection)))
    };
    let report =
        reports.into_iter().rfind(|report| !report.phase.options.is_empty()).ok_or_else(no_options)?;
    let options = &report.phase.options;
    let option = options
        .iter()
        .find(|option| id_matches(&option.id, &self.option) || option.finding.as_str() == self.option)
        .ok_or_else(|| {
            let listed: String = options
                .iter()
                .map(|option| format!("\n  {} ({}) {}", option.id, option.feasibility, option.title))
                .collect();
            Error::new(Kind::NotFound, format!("there is no option {}", self.option))
                .hint(format!("The options are:{listed}"))
        })?;
    let selection = Selection {
        run: report.header.run.clone(),
        option: option.id.clone(),
        title: option.title.clone(),
        trade_offs: option.trade_offs.clone(),
    };
    task_state.record(&call, "selected", vec![Fact::Selected(selection.clone())]).await?;
    let outcome =
        format!("{} is chosen: {}\nThe workers found it {}.", option.id, option.title, option.feasibility);
    Ok(StepOutcome::new(outcome, ChosenOption { selection }).then(task_state.build_command()))
});
