//! What the user is shown before they approve a plan, what blocks the approval, and the approval itself.

use crate::commands::action_required::ActionRequired;
use crate::commands::task_state::TaskState;
use crate::engine::keyword::nearest;
use crate::engine::ledger::{Fact, Ledger};
use crate::engine::planning::plan::covers;
use crate::engine::planning::questions::OpenQuestion;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::Access;
use crate::report::{Report, plan_text};
use crate::runtime::forecast::Forecast;
use crate::store::events::Event;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;

/// The shortest digest prefix that is accepted as identifying a plan.
const SHORTEST_DIGEST: usize = 12;

/// The task's latest plan, as it is put to the user.
pub struct Proposal {
    pub digest: String,
    pub text: String,
    pub forecast: Forecast,
}

impl Proposal {
    /// Reads git, so it belongs on a blocking thread.
    pub fn of(call: &Call, task_state: &TaskState) -> Result<Self> {
        let (digest, mut project) = task_state.digest()?;
        let (stored, ledger) = (task_state.plan()?, &task_state.ledger);
        let git = task_state.git(call);
        let forecast = Forecast::of(&git, &call.env, &call.app.home, &stored.plan, ledger, &project)?;
        project.worktree.setup.iter_mut().for_each(|command| *command = Secrets::of(&call.env).hide(command));
        let plan = plan_text::render(stored, ledger, &project);
        Ok(Self { digest, text: plan + &forecast.text(&task_state.key()), forecast })
    }

    pub async fn load(call: &Call, task_state: &TaskState) -> Result<Self> {
        let (call, task_state) = (call.clone(), task_state.clone());
        blocking(move || Self::of(&call, &task_state)).await
    }

    /// What the user must do next: answer the question that blocks the approval, or else approve.
    pub fn awaited(self, task_state: &TaskState, phase: TaskType, reports: &[Report]) -> ActionRequired {
        if let Some(question) = blocking_question(&task_state.ledger, reports) {
            return answer_required(task_state, &question);
        }
        let message = format!("{}\nThis plan needs your approval.", self.text);
        let command = format!("okstra approve {} --digest {}", task_state.key(), self.digest);
        let required = ActionRequired::new(task_state, Some(phase), "approval", message, command);
        ActionRequired { digest: Some(self.digest), ..required }
    }
}

/// The first unanswered question that blocks the approval: the plan's own, or one from the run that wrote it.
pub fn blocking_question(ledger: &Ledger, reports: &[Report]) -> Option<OpenQuestion> {
    let awaits_approval = ledger.approval.is_none();
    let stored = ledger.plan().filter(|stored| awaits_approval && stored.selection == ledger.selection)?;
    let planning = reports.iter().filter(|report| stored.run.as_ref() == Some(&report.header.run));
    ledger.first_blocking(planning.flat_map(Report::questions).chain(stored.plan.questions()))
}

pub fn answer_required(task_state: &TaskState, question: &OpenQuestion) -> ActionRequired {
    let OpenQuestion { id, text, why, .. } = question;
    let message = format!("A question blocks the plan. {id}: {text} {why}");
    let command = format!("okstra answer {} {id} \"your answer\"", task_state.key());
    ActionRequired::new(task_state, Some(TaskType::Planning), "answer", message, command)
}

/// Remembers which plan the user last saw, so that `approve` can refuse another. What a worker reads does not count.
pub async fn record_shown(call: &Call, task_state: &TaskState, digest: &str) -> Result<()> {
    let is_a_worker = Access::Write.permit("", &call.env).is_err();
    if is_a_worker || task_state.ledger.shown.as_deref() == Some(digest) {
        return Ok(());
    }
    let mut tx = call.app.store.write().await?;
    tx.add_facts(task_state.number, vec![Fact::Shown { digest: digest.into() }]).await?;
    let task_key = task_state.task.key.to_string();
    tx.commit_for(None, Event::LedgerChanged { task_key, change: "plan-shown".into() }).await
}

/// Approves the latest plan if it is the one `expected`, or else the one last shown. Returns its digest.
pub async fn approve(
    call: &Call,
    task_state: &mut TaskState,
    expected: Option<&str>,
    size_waivers: &[String],
) -> Result<String> {
    let (digest, _) = task_state.digest()?;
    require_seen(task_state, &digest, expected)?;
    let reports = task_state.reports(&mut call.app.store.read().await?).await?;
    if let Some(question) = blocking_question(&task_state.ledger, &reports) {
        let ActionRequired { message, next_command, .. } = answer_required(task_state, &question);
        return Err(Error::new(Kind::Refused, message.trim_end()).hint(format!("First: {next_command}")));
    }
    let mut facts = vec![Fact::Approved { digest: digest.clone() }];
    for path in size_waivers {
        facts.push(size_waiver(task_state, path)?);
    }
    task_state.record(call, "approved", facts).await?;
    Ok(digest)
}

fn require_seen(task_state: &TaskState, digest: &str, expected: Option<&str>) -> Result<()> {
    let why = match (expected.map(str::to_lowercase), &task_state.ledger.shown) {
        (Some(expected), _) if expected.len() < SHORTEST_DIGEST || !digest.starts_with(&expected) => format!(
            "{expected} is not the digest of the latest plan: the plan, or the set-up that goes with it, has changed"
        ),
        (None, Some(shown)) if shown != digest => {
            "the plan, or the set-up that goes with it, has changed since it was last shown".into()
        }
        _ => return Ok(()),
    };
    Err(Error::new(Kind::Refused, why)
        .hint(format!("Read it with `okstra plan show {}`, and approve that.", task_state.key())))
}

/// Refuses a path that no stage changes, since a mistyped waiver would come to light only after the stage was paid for.
fn size_waiver(task_state: &TaskState, given: &str) -> Result<Fact> {
    let path = given.trim_start_matches("./");
    let planned = task_state.plan()?.plan.live_stages().flat_map(|stage| stage.planned_paths());
    let declared = task_state.ledger.stages.values().flat_map(|record| &record.declared);
    let changed: Vec<_> = planned.chain(declared.map(|edit| edit.path.as_str())).collect();
    let is_a_folder = task_state.task.root.join(path).is_dir();
    if !is_a_folder && changed.iter().any(|changed| covers(changed, path)) {
        return Ok(Fact::SizeWaived { path: path.into() });
    }
    let near = nearest(path, changed).unwrap_or_default();
    Err(Error::new(Kind::NotFound, format!("--waive-size `{given}` is not a file that the plan changes"))
        .hint(format!("Give a file's path from the repository's root. The nearest in the plan is `{near}`.")))
}
