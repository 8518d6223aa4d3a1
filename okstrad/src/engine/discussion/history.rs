//! The record in words, with nothing left out.

use super::wording;
use super::{Body, Discussion, Entry};

impl Entry {
    /// Its first line says what it is.
    pub fn text(&self) -> String {
        match &self.body {
            Body::Subject(own) => format!("Subject: {}\nQuestion: {}", own.subject, own.question),
            Body::Question(own) if own.why.is_empty() => format!("Question to {}: {}", own.to, own.text),
            Body::Question(own) => format!("Question to {}: {}\nWhy: {}", own.to, own.text, own.why),
            Body::Answer { question, text } => format!("Answer to {question}: {text}"),
            Body::Decision(own) => {
                let closes = own.question.as_ref().map(|id| format!(" on {id}")).unwrap_or_default();
                format!("Decision{closes}: {}", own.text)
            }
            Body::Material { material, text } => format!("Material ({material}): {text}"),
            Body::CycleOpened { cycle, .. } => format!("Cycle {cycle} opened"),
            Body::Research(own) => {
                let missing: String = own.missing.iter().map(|what| format!("\nMissing: {what}")).collect();
                format!("Research of cycle {}: {}{missing}", own.cycle, own.summary)
            }
            Body::Claim(own) => format!("Claim of cycle {}: {}", own.cycle, wording::claim(own, usize::MAX)),
            Body::CycleClosed { cycle } => format!("Cycle {cycle} closed"),
            Body::Failure(own) => format!("{} failed in {}: {}", own.worker, own.during, own.message),
            Body::Recovery { failure, choice, replacement } => {
                let with = replacement.as_ref().map(|worker| format!(", with {worker}")).unwrap_or_default();
                format!("Recovery from {failure}: {choice}{with}")
            }
            Body::Requirement(own) => format!("Requirement: {}", wording::requirement(own)),
            Body::Scope(own) => format!("Scope ({}): {}", own.scope, own.text),
            Body::Withdrawal { item, reason } => format!("{item} withdrawn: {reason}"),
            Body::Revision(own) => {
                format!("Completed: {}\nRisk: {}\nDigest: {}", own.direction, own.risk, own.digest)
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
        let told = |entry: &Entry| {
            let at = entry.at.strftime("%F %T UTC");
            wording::item(format!("{}, {}, {at}\n{}", entry.id, entry.author, entry.text()))
        };
        self.entries.iter().map(told).collect()
    }
}
