//! Work that the run leaves for later, each piece with the command that starts it.

use std::collections::HashSet;

use super::Sources;
use crate::engine::evidence::citations;
use crate::engine::results::{ProposedFollowUp, Severity};
use crate::engine::task::{self, TaskType};
use crate::report::Labels;
use crate::report::model::*;
use crate::support::text::{self, shell_word};

fn start_command(task_type: TaskType, flags: &str, request: &str) -> String {
    format!("okstra run --type {task_type}{flags} -- {}", shell_word(&text::clip(request, 200)))
}

pub fn candidates(findings: &[ReportedFinding], cap: u32) -> Vec<Candidate> {
    let candidate = |finding: &ReportedFinding| {
        let advised = finding.sources.iter().find_map(|item| item.claim.next_phase.as_ref()?.parse().ok());
        let next_phase = advised.unwrap_or(TaskType::ChangeImpactAnalysis);
        Candidate {
            finding: finding.id.clone(),
            summary: finding.summary.clone(),
            next_phase,
            command: start_command(next_phase, "", &finding.summary),
        }
    };
    findings
        .iter()
        .filter(|finding| finding.classification.is_consensus())
        .take(cap as usize)
        .map(candidate)
        .collect()
}

impl FollowUp {
    /// A follow-up whose task id comes from its title. `id` and `command` are filled in later.
    fn draft(origin: Origin, title: String, reason: String, scope: String) -> Self {
        Self {
            id: String::new(),
            origin,
            new_task_id: task::id_from_request(&title),
            title,
            suggested_type: TaskType::ChangeImpactAnalysis,
            scope,
            reason,
            priority: Priority::P2,
            auto_spawn: false,
            command: String::new(),
        }
    }
}

/// An invalid field in the writer's proposal takes its default, so that it cannot fail a run that is already paid for.
fn from_proposal(row: &ProposedFollowUp) -> FollowUp {
    let origin = row.origin.parse().unwrap_or(Origin::ScopeBoundary);
    let draft = FollowUp::draft(origin, row.title.clone(), row.reason.clone(), row.scope.clone());
    // A new task has nothing yet to plan from, build or verify.
    let suggested_type = row
        .suggested_type
        .parse()
        .ok()
        .filter(|named: &TaskType| named.is_analysis() && !named.is_an_inspection());
    let named = task::slug(&row.new_task_id).map(|slug| task::id_from_request(&slug));
    FollowUp {
        new_task_id: named.unwrap_or(draft.new_task_id),
        suggested_type: suggested_type.unwrap_or(TaskType::RequirementsDiscovery),
        priority: row.priority.parse().unwrap_or(Priority::P2),
        auto_spawn: row.auto_spawn,
        ..draft
    }
}

fn from_verifier_concern(finding: &ReportedFinding, labels: Labels) -> FollowUp {
    let reason = labels.fill("A verifier's concern that did not block ({0}).", &[&finding.id]);
    let places: Vec<_> =
        citations(&finding.evidence).filter(|cited| cited.is_sound()).map(|cited| cited.location()).collect();
    let priority = match finding.severity {
        Severity::Critical => Priority::P0,
        Severity::High => Priority::P1,
        Severity::Medium | Severity::Low | Severity::Info => Priority::P2,
    };
    FollowUp {
        priority,
        auto_spawn: finding.classification.is_consensus() && finding.severity <= Severity::Medium,
        ..FollowUp::draft(Origin::VerifierConcern, finding.summary.clone(), reason, places.join(", "))
    }
}

fn from_unplanned_edits(stage: &StageRow, labels: Labels) -> impl Iterator<Item = FollowUp> {
    stage.out_of_plan_edits.iter().map(move |edit| {
        let title = labels.fill("Review the unplanned edit of {0}", &[&edit.path]);
        FollowUp::draft(Origin::OutOfPlan, title, edit.reason.clone(), edit.path.clone())
    })
}

/// The report writer's proposals, plus, in a build, the verifiers' non-blocking findings and the edits outside the
/// plan.
pub fn follow_ups(sources: &Sources, report: &Report) -> Vec<FollowUp> {
    let (labels, parent) = (sources.labels(), &sources.progress.run.task);
    let is_advice = |finding: &&ReportedFinding| {
        sources.progress.build().is_some() && !finding.blocking && finding.is_open()
    };
    let drafts = (sources.prose.iter().flat_map(|prose| &prose.follow_ups).map(from_proposal))
        .chain(report.findings.iter().filter(is_advice).map(|finding| from_verifier_concern(finding, labels)))
        .chain(report.phase.stages.iter().flat_map(|stage| from_unplanned_edits(stage, labels)));
    let (mut titles, mut used_ids) = (HashSet::new(), HashSet::from([parent.id.clone()]));
    let finish = |(mut row, number): (FollowUp, usize)| {
        while !used_ids.insert(row.new_task_id.clone()) {
            row.new_task_id += &format!("-{number}");
        }
        let key = shell_word(&format!("{}/{}", parent.group, row.new_task_id));
        let command = start_command(row.suggested_type, &format!(" --task-key {key}"), &row.title);
        FollowUp { id: format!("FU-{number:03}"), command, ..row }
    };
    drafts.filter(|row| titles.insert(row.title.to_lowercase())).zip(1..).map(finish).collect()
}
