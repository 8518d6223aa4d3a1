//! What a handoff would publish, as the user is shown it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::commands::action_required::ActionRequired;
use crate::commands::task_state::TaskState;
use crate::engine::task::TaskType;
use crate::engine::work::{Action, HandoffSpec};
use crate::support::text;
use crate::workflows::handoff::destination::list_of_bases;
use crate::workflows::handoff::fork::Target;

/// Where a push would go, and what it would publish, as a line for each commit.
#[derive(Default)]
pub struct Publication {
    pub remote: String,
    pub target: Option<Target>,
    pub bases: Vec<String>,
    pub diff_summary: String,
    pub commits: Vec<String>,
    pub foreign: Vec<String>,
    pub holding_secrets: BTreeMap<String, String>,
}

pub struct Draft {
    pub spec: HandoffSpec,
    pub bases: Vec<String>,
    pub diff_summary: String,
    /// The user may edit it.
    pub body_file: PathBuf,
    /// Those of `spec.commits` that are not the task's, and so stop the push.
    pub foreign: Vec<String>,
    /// Those that hold one of the user's secrets, with its name. They stop it too.
    pub holding_secrets: BTreeMap<String, String>,
}

impl Draft {
    pub fn commits_that_stop_it(&self) -> Vec<String> {
        let foreign: BTreeSet<_> = self.foreign.iter().collect();
        let stops_it = |line: &&String| foreign.contains(line) || self.holding_secrets.contains_key(*line);
        self.spec.commits.iter().filter(stops_it).cloned().collect()
    }

    /// Every commit that the push would publish, and what to do about those that stop it.
    pub fn commits_shown(&self) -> String {
        let HandoffSpec { remote, commits, .. } = &self.spec;
        let foreign: BTreeSet<_> = self.foreign.iter().collect();
        let mut shown = match commits.len() {
            0 => format!("{remote} has every commit already.\n"),
            number => format!("The push publishes {} to {remote}:\n", text::count(number, "commit")),
        };
        for line in commits {
            let mark = match self.holding_secrets.get(line) {
                Some(name) => format!("  (holds the secret {name})"),
                None if foreign.contains(line) => "  (not the task's)".into(),
                None => String::new(),
            };
            shown += &format!("  {line}{mark}\n");
        }
        if !self.diff_summary.is_empty() {
            shown += &format!("The branch changes:\n{}", self.diff_summary);
        }
        if let Some(newest) = self.foreign.last().and_then(|line| line.split(' ').next()) {
            shown += &format!(
                "okstra does not push commits that are not the task's. If they may be public, push them yourself first, or add \
                 `--also-publish {newest}` to `okstra handoff release`. If not, move the task off them with `okstra git-reconcile`: \
                 `--reset-anchor {remote}/BRANCH` for those under its base, `--apply --stage N --use-ref REF` for those on a stage's branch.\n"
            );
        }
        let holding = commits.iter().rfind(|line| self.holding_secrets.contains_key(*line));
        if let Some(newest) = holding.and_then(|line| line.split(' ').next()) {
            shown += &format!(
                "okstra does not push a secret. Rewrite the stage's branch without it, and record that with `okstra git-reconcile`. \
                 If it may be public, add `--also-publish {newest}` to `okstra handoff release`.\n"
            );
        }
        shown
    }

    /// The answer in place of a push that would publish a secret, or commits which are not the task's.
    pub fn stopped(&self, task_state: &TaskState) -> Option<ActionRequired> {
        let HandoffSpec { action, remote, .. } = &self.spec;
        let command = format!(
            "okstra handoff release {} --action {action} --remote {} --dry-run",
            task_state.key(),
            text::shell_word(remote)
        );
        let message = format!("{}Nothing has been pushed.", self.commits_shown());
        (!self.foreign.is_empty() || !self.holding_secrets.is_empty()).then(|| {
            ActionRequired::new(task_state, Some(TaskType::ReleaseHandoff), "handoff", message, command)
        })
    }

    pub fn shown(&self) -> String {
        let HandoffSpec { action, commit, branch, remote, base, repository, title, body, .. } = &self.spec;
        let push = format!("git push {remote} {commit}:refs/heads/{branch}");
        let commits = self.commits_shown();
        match action {
            Action::Skip => "Nothing is to be pushed.".into(),
            Action::Push => format!("{commits}To be run: {push}"),
            Action::Pr => format!(
                "# {title}\n\n{body}\n{commits}To be run: {push}\n           gh pr create --head {} --base {}{}\nBases on {}: {}\nThe draft is in {}",
                self.spec.head(),
                base.as_deref().unwrap_or("BASE"),
                repository.as_ref().map(|address| format!(" --repo {address}")).unwrap_or_default(),
                repository.as_ref().unwrap_or(remote),
                list_of_bases(&self.bases),
                self.body_file.display()
            ),
        }
    }

    pub fn pending(&self, task_state: &TaskState) -> ActionRequired {
        let base = self.bases.first().map_or("BRANCH".into(), |base| text::shell_word(base));
        let command = format!(
            "okstra handoff release {} --action pr --base {base} --body-file {}",
            task_state.key(),
            text::shell_word(&self.body_file.to_string_lossy())
        );
        let message = format!(
            "{}\nNothing has been pushed. Pick the base, edit the draft if you wish, or use --action push or skip.",
            self.shown()
        );
        ActionRequired::new(task_state, Some(TaskType::ReleaseHandoff), "handoff", message, command)
    }
}
