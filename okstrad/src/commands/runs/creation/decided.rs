//! What a new run is told of earlier discussions: the one that its task follows, and matches from the Memory Book.

use serde_json::{Value, json};

use crate::commands::memory;
use crate::commands::task_state::TaskState;
use crate::engine::discussion::follow_up::{Binding, Target};
use crate::engine::task::TaskType;
use crate::store::Tx;
use crate::store::tasks::Task;
use crate::support::error::Result;

#[derive(Default)]
pub struct Decided {
    /// The task's linked brief, or else the summary of its own discussion.
    decision: Option<String>,
    is_its_own: bool,
    /// The brief that awaits an amended plan.
    amendment: Option<Binding>,
    memories: Vec<Value>,
}

impl Decided {
    /// `briefs` are the task's, oldest first. Those that a discussion wrote are brought up to date.
    pub async fn read(
        tx: &mut Tx,
        task: &Task,
        task_state: Option<&TaskState>,
        own_words: Option<&str>,
        briefs: &mut Vec<String>,
    ) -> Result<Self> {
        let (mut decided, mut known) =
            (Self::default(), Vec::from_iter(task_state.map(|task_state| task_state.number)));
        if let Some(task_state) = task_state {
            let source = tx.followed_by(task_state.number).await?.map(|(number, _)| number);
            let discussion = tx.discussion(source.unwrap_or(task_state.number)).await?;
            let target = Target { root: task.root.clone(), key: task.key.clone() };
            // A task that kept an older revision must not be shown the newer one as a match.
            known.extend(source);
            if let Some(link) = discussion.link_of(&target) {
                let current = link.binding.brief.trim().to_owned();
                let written = briefs.iter_mut().filter(|brief| discussion.wrote_brief(&target, brief));
                written.for_each(|brief| brief.clone_from(&current));
                let is_newest = task_state.last_phase().is_none_or(|last| last.created_at < link.bound_at);
                briefs.extend(is_newest.then(|| current.clone()));
                decided.decision = Some(current);
                decided.amendment = link.pending.map(|amendment| amendment.binding.clone());
            } else {
                decided.decision = discussion.newest_revision().map(|(_, revision)| revision.summary());
                decided.is_its_own = true;
            }
        }
        let request = own_words.or(briefs.last().map(String::as_str)).unwrap_or(&task.title);
        decided.memories = memory::for_a_prompt(tx, &task.root, request, &known).await?;
        Ok(decided)
    }

    /// Adds to what the workers are told. Returns a warning for the user, if there is one.
    pub fn tell(self, earlier: &mut Value, brief: &str, task_type: TaskType) -> Option<String> {
        // A reopened discussion has its own revision in its draft.
        let is_news =
            |decision: &String| decision != brief && !(self.is_its_own && task_type == TaskType::Discussion);
        if let Some(decision) = self.decision.filter(is_news) {
            earlier["decision"] = json!(decision);
        }
        if !self.memories.is_empty() {
            earlier["memoryBook"] = json!(self.memories);
        }
        let Binding { revision, brief, .. } = self.amendment?;
        if matches!(
            task_type,
            TaskType::Implementation | TaskType::FinalVerification | TaskType::ReleaseHandoff
        ) {
            return Some(format!(
                "The task adopted revision {revision} of its discussion, and that amendment is not completed, so this \
                 run has the earlier brief. `okstra discussion links` says what is due."
            ));
        }
        earlier["amendment"] = json!({"revision": revision, "brief": brief});
        None
    }
}
