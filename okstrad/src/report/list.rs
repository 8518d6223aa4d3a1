//! What a review's report says of its branch's list of findings.

use super::{Labels, ReportedFinding};
use crate::engine::finding_list::standing::ListSummary;
use crate::support::text::shell_word;

impl ReportedFinding {
    /// Whether its branch's list has it as anything but open.
    pub fn is_settled(&self) -> bool {
        self.state.is_some() && !self.is_open()
    }

    /// `#3` for a listed finding, and otherwise its id.
    pub fn label(&self) -> String {
        self.number.map_or_else(|| self.id.to_string(), |number| format!("#{number}"))
    }
}

impl ListSummary {
    /// How the review relates to the one before it. `None` if it looked at the whole change.
    pub(super) fn origin_line(&self, labels: Labels) -> Option<String> {
        if let Some(run) = &self.reuses {
            return Some(labels.fill(
                "Nothing has changed since run {0}, so no agent was called. --full reviews it again.",
                &[run],
            ));
        }
        if self.is_as_posted {
            let line = labels.say("Nothing has changed since the posted review, so no agent was called. --full reviews it again.");
            return Some(line.into());
        }
        let since = self.since.as_ref()?;
        let (files, commit) = (labels.count(since.files.len(), "file"), format!("{:.7}", since.head_commit));
        Some(labels.fill("{0} changed since the review at {1}.", &[&files, &commit]))
    }

    /// `None` while all that the list holds is new.
    pub(super) fn tally(&self, labels: Labels) -> Option<String> {
        let [fixed, still_open, new, dismissed] =
            [self.fixed.len(), self.still_open.len(), self.new.len(), self.dismissed.len()];
        (fixed + still_open + dismissed > 0).then(|| {
            labels.fill(
                "{0} fixed · {1} still open · {2} new · {3} dismissed",
                &[&fixed, &still_open, &new, &dismissed],
            )
        })
    }

    /// What commands such as `okstra show` need in order to find this list.
    pub fn flag(&self) -> String {
        if self.is_checked_out { String::new() } else { format!(" --branch {}", shell_word(&self.branch)) }
    }
}
