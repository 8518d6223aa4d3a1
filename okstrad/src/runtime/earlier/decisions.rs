//! Context from earlier discussions for a new run: the discussion that its task follows, and Memory Book matches.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::engine::discussion::follow_up::{Binding, LinkState, Target};
use crate::engine::discussion::wording::abridged;
use crate::engine::memory::{is_match, request_queries};
use crate::engine::run::Run;
use crate::engine::task::TaskType;
use crate::store::Tx;
use crate::store::memory::Memory;
use crate::store::tasks::{Task, TaskNumber};
use crate::support::error::Result;

/// Kept small, because every worker's prompt includes them.
const MAX_MEMORIES: usize = 3;
const MAX_MEMORY_BYTES: usize = 2000;

#[derive(Default)]
pub struct EarlierDecisions {
    /// The task's linked brief, or else the summary of its own discussion.
    decision: Option<String>,
    /// Whether `decision` comes from this task's discussion, and not from a linked one.
    is_from_this_task: bool,
    /// The brief that awaits an amended plan.
    amendment: Option<Binding>,
    /// Whether a newer revision affects the task, and the user has neither adopted nor declined it.
    is_outdated: bool,
    memories: Vec<Value>,
}

impl EarlierDecisions {
    /// `known_task` is the stored task's number, with its latest run that was not a review.
    /// `briefs` are the task's, oldest first. Those that a discussion wrote are brought up to date.
    pub async fn read(
        tx: &mut Tx,
        task: &Task,
        known_task: Option<(TaskNumber, Option<&Run>)>,
        typed_request: Option<&str>,
        briefs: &mut Vec<String>,
    ) -> Result<Self> {
        let mut decided = Self::default();
        let mut excluded_tasks = Vec::from_iter(known_task.map(|(number, _)| number));
        if let Some((task_number, last_run)) = known_task {
            let source = tx.followed_by(task_number).await?.map(|(number, _)| number);
            let discussion = tx.discussion(source.unwrap_or(task_number)).await?;
            let target = Target { root: task.root.clone(), key: task.key.clone() };
            // A task that kept an older revision must not be shown the newer one as a match.
            excluded_tasks.extend(source);
            if let Some(link) = discussion.link_of(&target) {
                let current = link.binding.brief.trim().to_owned();
                let written = briefs.iter_mut().filter(|brief| discussion.wrote_brief(&target, brief));
                written.for_each(|brief| brief.clone_from(&current));
                let is_newest = last_run.is_none_or(|last| last.created_at < link.bound_at);
                briefs.extend(is_newest.then(|| current.clone()));
                decided.decision = Some(current);
                decided.is_outdated = discussion.state_of(&link) == LinkState::Affected;
                decided.amendment = link.pending.map(|amendment| amendment.binding.clone());
            } else {
                decided.decision = discussion.newest_revision().map(|(_, revision)| revision.summary());
                decided.is_from_this_task = true;
            }
        }
        let request = typed_request.or(briefs.last().map(String::as_str)).unwrap_or(&task.title);
        decided.memories = related_memories(tx, &task.root, request, &excluded_tasks).await?;
        Ok(decided)
    }

    /// Adds these decisions to the prompt variable `earlier`. Returns a warning for the user, if there is one.
    pub fn add_to_prompt(self, earlier: &mut Value, brief: &str, task_type: TaskType) -> Option<String> {
        // A reopened discussion's draft already contains its last revision.
        let is_new_to_workers = |decision: &String| {
            decision != brief && !(self.is_from_this_task && task_type == TaskType::Discussion)
        };
        if let Some(decision) = self.decision.filter(is_new_to_workers) {
            earlier["decision"] = json!(decision);
        }
        if !self.memories.is_empty() {
            earlier["memoryBook"] = json!(self.memories);
        }
        if self.is_outdated {
            return Some(
                "A newer revision of the task's discussion affects it, and this run has the earlier brief. \
                 `okstra discussion links` shows how to adopt it."
                    .into(),
            );
        }
        let Binding { revision, brief, .. } = self.amendment?;
        if matches!(task_type, TaskType::FinalVerification | TaskType::ReleaseHandoff) {
            return Some(format!(
                "The task adopted revision {revision} of its discussion, and that amendment is not completed, so this \
                 run has the earlier brief. `okstra discussion links` shows what to do next."
            ));
        }
        earlier["amendment"] = json!({"revision": revision, "brief": brief});
        None
    }
}

/// The project's entries with the most words in common with `request`, apart from those of the tasks in `except`.
async fn related_memories(
    tx: &mut Tx,
    root: &Path,
    request: &str,
    except: &[TaskNumber],
) -> Result<Vec<Value>> {
    let queries = request_queries(request);
    let mut found = BTreeMap::<i64, (usize, Memory)>::new();
    for query in &queries {
        for memory in tx.search_memory(Some(root), query).await? {
            found.entry(memory.number).or_insert((0, memory)).0 += 1;
        }
    }
    let mut found: Vec<_> = found.into_values().rev().collect();
    found.retain(|(matches, memory)| {
        is_match(*matches, queries.len()) && !memory.superseded && !except.contains(&memory.task)
    });
    found.sort_by_key(|(matches, _)| std::cmp::Reverse(*matches));
    let to_json = |(_, memory): (_, Memory)| {
        let summary = abridged(&memory.summary, MAX_MEMORY_BYTES);
        json!({"id": memory.id, "task": memory.task_key, "revision": memory.revision, "summary": summary})
    };
    Ok(found.into_iter().take(MAX_MEMORIES).map(to_json).collect())
}
