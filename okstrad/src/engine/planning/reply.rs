//! Reads what the user types when asked to approve a plan.

/// Replies that ask for no change. Taking one for feedback would pay for a new plan that nobody wanted.
const NOT_FEEDBACK: &[&str] = &[
    "abort",
    "approve",
    "approved",
    "cancel",
    "exit",
    "go ahead",
    "help",
    "later",
    "lgtm",
    "looks good",
    "no thanks",
    "nope",
    "not now",
    "not yet",
    "okay",
    "quit",
    "stop",
    "sure",
    "wait",
    "waive",
    "yeah",
    "yep",
    "yes please",
    "아니요",
    "아니오",
];

#[derive(Debug, PartialEq)]
pub enum ApprovalReply<'a> {
    Approve,
    /// Approve, and waive the size gate for the files that were listed.
    Waive,
    Feedback(&'a str),
    Stop,
}

impl<'a> ApprovalReply<'a> {
    pub fn read(line: &'a str) -> Self {
        let words = line.trim_matches(|c: char| !c.is_alphanumeric()).replace(',', "").to_lowercase();
        let is_a_slip = words.chars().count() <= 3 && words.len() <= 6;
        match words.as_str() {
            "y" | "yes" => Self::Approve,
            "w" => Self::Waive,
            words if is_a_slip || NOT_FEEDBACK.contains(&words) => Self::Stop,
            _ => Self::Feedback(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ApprovalReply::{self, *};

    #[test]
    fn only_a_plain_yes_approves_and_only_words_pay_for_a_new_plan() {
        assert_eq!(["y", "Yes.", "W"].map(ApprovalReply::read), [Approve, Approve, Waive]);
        for line in ["", "n", "No!", "yse", "ok", "No, thanks", "?", "ㅛ", "네"] {
            assert_eq!(ApprovalReply::read(line), Stop, "{line}");
        }
        for line in ["yes, but in one stage", "no: keep the loop", "simpler", "合并阶段"] {
            assert_eq!(ApprovalReply::read(line), Feedback(line));
        }
    }
}
