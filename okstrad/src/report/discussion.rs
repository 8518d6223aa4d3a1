//! A discussion's part of the report: the revision that the user confirmed, and how they came to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Labels, Report};
use crate::engine::discussion::revision::Content;
use crate::engine::discussion::wording::names;
use crate::engine::discussion::{Body, Discussion};
use crate::engine::ids::EntryId;
use crate::engine::progress::Progress;
use crate::engine::routing::{Direction, NextPhase};
use crate::support::text::shell_word;

super::model::report_parts! {
    pub struct DiscussionPart {
        pub revision: EntryId,
        pub digest: String,
        pub direction: String,
        pub risk: String,
        #[serde(flatten)]
        pub content: Content,
        /// Research cycles, those before any reopening included.
        pub cycles: u32,
        pub questions: Vec<ExchangeRow>,
        pub failures: Vec<FailureRow>,
    }

    pub struct ExchangeRow {
        pub id: EntryId,
        pub from: String,
        pub to: String,
        pub question: String,
        pub outcome: String,
    }

    pub struct FailureRow {
        pub id: EntryId,
        pub failure: String,
        pub recovery: String,
    }
}

pub fn part(discussion: &Discussion) -> Option<DiscussionPart> {
    let (entry, revision) = discussion.completion()?;
    let questions = discussion.questions().map(|(entry, question)| ExchangeRow {
        id: entry.id.clone(),
        from: entry.author.to_string(),
        to: discussion.addressee((entry, question)).to_string(),
        question: question.text.clone(),
        outcome: discussion.closing_of(&entry.id).map_or(String::new(), |closing| match &closing.body {
            Body::Answer { text, .. } => text.clone(),
            _ => closing.text(),
        }),
    });
    let failures = discussion.failures().map(|(entry, _)| FailureRow {
        id: entry.id.clone(),
        failure: entry.text(),
        recovery: discussion
            .recovery_of(&entry.id)
            .map_or("Its question was closed".into(), |own| own.text()),
    });
    Some(DiscussionPart {
        revision: entry.id.clone(),
        digest: revision.digest.clone(),
        direction: revision.direction.clone(),
        risk: revision.risk.clone(),
        content: revision.content.clone(),
        cycles: discussion.cycles(),
        questions: questions.collect(),
        failures: failures.collect(),
    })
}

/// The verdict is the user's own. The workers' questions were put to them on the way, and none is left.
pub fn conclude(report: &mut Report, progress: &Progress) {
    let Some(part) = &report.phase.discussion else { return };
    let (verdict, key) = (&mut report.verdict, shell_word(&progress.run.task.to_string()));
    report.header.title = part.content.subject.clone();
    report.clarification_items.clear();
    (verdict.conclusion, verdict.direction) = (part.direction.clone(), Direction::Approve);
    let labels = Labels::of(&progress.run.spec.language);
    verdict.summary = labels.fill(
        "You confirmed this as revision {0}, and accepted the risk: {1}",
        &[&part.revision, &part.risk],
    );
    verdict.next_recommended_phase =
        progress.ledger.next_phase().unwrap_or(NextPhase::PendingRoutingDecision);
    verdict.next_command = format!("okstra discussion links {key}");
    if progress.convergences.is_empty() {
        let untrue = labels.say("There was only one usable analysis, so no finding was cross-verified.");
        verdict.caveats.retain(|caveat| caveat != untrue);
        verdict
            .caveats
            .push(labels.say("No research cycle ran for this revision, so no worker has checked it.").into());
    }
}

type Table = (&'static str, &'static [&'static str], Vec<Vec<String>>);

impl DiscussionPart {
    /// Each with its title and its columns.
    pub fn tables(&self) -> Vec<Table> {
        let content = &self.content;
        let facts = [
            ("Question", content.question.clone()),
            ("Revision", self.revision.to_string()),
            ("Digest", self.digest.clone()),
            ("Accepted risk", self.risk.clone()),
            ("Research cycles", self.cycles.to_string()),
        ];
        let requirements = content.requirements.iter().map(|item| {
            let (own, labels) = (&item.value, item.value.applies_to.join(", "));
            let labels = if labels.is_empty() { "all".into() } else { labels };
            vec![item.id.to_string(), own.text.clone(), labels, own.observe.clone().unwrap_or_default()]
        });
        let scope = content.scope.iter();
        let scope = scope
            .map(|item| vec![item.id.to_string(), item.value.scope.to_string(), item.value.text.clone()]);
        let decisions =
            content.decisions.iter().map(|item| vec![item.id.to_string(), item.value.text.clone()]);
        let disagreements = content.disagreements.iter().map(|item| {
            let against: Vec<_> =
                item.value.objections().map(|vote| format!("{}: {}", vote.worker, vote.reason)).collect();
            vec![
                item.id.to_string(),
                item.value.summary.clone(),
                names(&item.value.raised_by),
                against.join(" "),
            ]
        });
        let questions = self.questions.iter().map(|row| {
            vec![
                row.id.to_string(),
                row.from.clone(),
                row.to.clone(),
                row.question.clone(),
                row.outcome.clone(),
            ]
        });
        let failures = self
            .failures
            .iter()
            .map(|row| vec![row.id.to_string(), row.failure.clone(), row.recovery.clone()]);
        vec![
            (
                "The discussion",
                &["What", "Value"],
                facts.map(|(what, value)| vec![what.into(), value]).into(),
            ),
            (
                "Requirements",
                &["ID", "Requirement", "Applies to", "How to observe it"],
                requirements.collect(),
            ),
            ("Scope", &["ID", "Kind", "What"], scope.collect()),
            ("Decisions", &["ID", "Decision"], decisions.collect()),
            ("Still disputed", &["ID", "Claim", "Raised by", "Objections"], disagreements.collect()),
            ("Questions and answers", &["ID", "From", "To", "Question", "Outcome"], questions.collect()),
            ("Failures", &["ID", "Failure", "Your choice"], failures.collect()),
        ]
    }
}
