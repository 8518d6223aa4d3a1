//! A discussion's complete record as text.

use super::wording;
use super::{Body, Discussion, Entry};

impl Entry {
    /// The entry as text. The first line names its kind.
    pub fn text(&self) -> String {
        match &self.body {
            Body::Subject(body) => format!("Subject: {}\nQuestion: {}", body.subject, body.question),
            Body::Question(body) if body.why.is_empty() => format!("Question to {}: {}", body.to, body.text),
            Body::Question(body) => format!("Question to {}: {}\nWhy: {}", body.to, body.text, body.why),
            Body::Answer { question, text } => format!("Answer to {question}: {text}"),
            Body::Decision(body) => {
                let closes = body.question.as_ref().map(|id| format!(" on {id}")).unwrap_or_default();
                format!("Decision{closes}: {}", body.text)
            }
            Body::Material { material, text } => format!("Material ({material}): {text}"),
            Body::CycleOpened { cycle, .. } => format!("Cycle {cycle} opened"),
            Body::Research(body) => {
                let missing: String = body.missing.iter().map(|what| format!("\nMissing: {what}")).collect();
                format!("Research of cycle {}: {}{missing}", body.cycle, body.summary)
            }
            Body::Claim(body) => {
                format!("Claim of cycle {}: {}", body.cycle, wording::claim(body, usize::MAX))
            }
            Body::Position(body) => format!("Position of cycle {}: {}", body.cycle, body.text()),
            Body::Choice(body) => format!("Direction chosen: {}", body.direction),
            Body::CycleClosed { cycle } => format!("Cycle {cycle} closed"),
            Body::Failure(body) => format!("{} failed in {}: {}", body.worker, body.during, body.message),
            Body::Recovery { failure, choice, replacement } => {
                let with = replacement.as_ref().map(|worker| format!(", with {worker}")).unwrap_or_default();
                format!("Recovery from {failure}: {choice}{with}")
            }
            Body::Requirement(body) => format!("Requirement: {}", wording::requirement(body)),
            Body::Scope(body) => format!("Scope ({}): {}", body.scope, body.text),
            Body::Withdrawal { item, reason } => format!("{item} withdrawn: {reason}"),
            Body::Revision(body) => {
                format!("Completed: {}\nRisk: {}\nDigest: {}", body.direction, body.risk, body.digest)
            }
            Body::Reopened { revision, reason } => format!("{revision} reopened: {reason}"),
            Body::Linked { target, label, binding, .. } => {
                format!("{} follows {} as `{label}`", target.key, binding.revision)
            }
            Body::Kept { target, revision } => format!("{} does not take up {revision}", target.key),
            Body::AmendmentOpened { target, amendment } => {
                format!(
                    "{} adopts {} once an amended plan is approved",
                    target.key, amendment.binding.revision
                )
            }
        }
    }
}

impl Discussion {
    pub fn history(&self) -> String {
        let describe = |entry: &Entry| {
            let at = entry.at.strftime("%F %T UTC");
            wording::item(format!("{}, {}, {at}\n{}", entry.id, entry.author, entry.text()))
        };
        self.entries.iter().map(describe).collect()
    }
}
