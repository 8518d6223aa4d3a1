//! Traces a finding or a requirement to its stages and commits. Each link to a stage gives its reason, since some
//! reasons are stronger than others.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::report_parts;
use super::{Labels, Report, ReportedFinding, ReportedVote};
use crate::engine::census::{Requirement, mentions};
use crate::engine::evidence::citations;
use crate::engine::ids::{FindingId, RunId};
use crate::engine::keyword::keywords;
use crate::engine::ledger::{Ledger, StageStatus};
use crate::engine::planning::plan::{Stage, covers};
use crate::engine::task::TaskType;

keywords! {
    pub enum Subject {
        Finding = "finding",
        Requirement = "requirement",
        Ticket = "ticket",
    }
}

keywords! {
    /// Strongest first.
    pub enum Via {
        Raised = "raised-in-stage",
        Named = "named",
        Chosen = "chosen-option",
        File = "same-file",
        Task = "same-task",
    }
}

impl Via {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Raised => "it was raised in this stage",
            Self::Named => "the stage names it",
            Self::Chosen => "the plan is for this option",
            Self::File => "the stage plans to change a file that it cites",
            Self::Task => "the plan is for the whole request; no stage names it",
        }
    }
}

report_parts! {
    pub struct Thread {
        pub id: String,
        pub kind: Subject,
        pub text: String,
        /// Null for a ticket, which belongs to the task and not to one run.
        pub run: Option<RunId>,
        pub phase: Option<TaskType>,
        /// A finding's severity and class.
        pub standing: Option<String>,
        /// For a requirement or a ticket: the findings that mention it.
        pub findings: Vec<TracedFinding>,
        pub votes: Vec<TracedVote>,
        pub decisions: Vec<TracedDecision>,
        pub stages: Vec<TracedStage>,
        pub commits: Vec<TracedCommit>,
        pub pull_request: Option<String>,
    }

    pub struct TracedFinding {
        pub run: RunId,
        pub phase: TaskType,
        pub id: FindingId,
        pub summary: String,
    }

    pub struct TracedVote {
        pub run: RunId,
        pub finding: FindingId,
        #[serde(flatten)]
        pub vote: ReportedVote,
    }

    pub struct TracedDecision {
        /// `option`, `answer`, `approval`, `tdd-bypass` or `acceptance`.
        pub kind: String,
        pub text: String,
    }

    pub struct TracedStage {
        pub number: u32,
        pub title: String,
        pub status: StageStatus,
        pub via: Via,
    }

    pub struct TracedCommit {
        pub stage: u32,
        pub commit: String,
    }
}

/// All that a task has recorded.
pub struct History<'a> {
    /// Oldest first.
    pub reports: &'a [Report],
    pub ledger: &'a Ledger,
    /// Each with the run whose brief has it.
    pub requirements: &'a [(RunId, Requirement)],
    pub tickets: &'a [String],
}

type Found<'a> = (&'a Report, &'a ReportedFinding);

/// The finding that has this id in the report, or to which the row with this id belongs.
fn find_finding<'a>(report: &'a Report, id: &str) -> Option<Found<'a>> {
    let cross_verification = &report.cross_verification;
    let anchors = cross_verification
        .consensus
        .iter()
        .chain(&cross_verification.differences)
        .map(|row| (&row.id, &row.finding));
    let mut rows = anchors
        .chain(report.evidence.primary.iter().map(|row| (&row.id, &row.finding)))
        .chain(report.phase.options.iter().map(|row| (&row.id, &row.finding)));
    let finding_id = rows.find(|(row, _)| row.eq_ignore_ascii_case(id));
    let finding_id = finding_id.map_or_else(|| FindingId::parse_lenient(id), |(_, finding)| finding.clone());
    let is_match = |finding: &&ReportedFinding| {
        finding.id == finding_id
            || finding.id.as_str() == id
            || finding.source_items.iter().any(|item| item == id)
    };
    Some((report, report.findings.iter().find(is_match)?))
}

fn stage_mentions(stage: &Stage, id: &str) -> bool {
    let of_steps =
        stage.steps.iter().flat_map(|step| step.ticket_ids.iter().chain([&step.action, &step.expected]));
    [&stage.title, &stage.acceptance].into_iter().chain(of_steps).any(|text| mentions(text, id))
}

impl Thread {
    fn new(kind: Subject, id: &str, text: &str) -> Self {
        Self {
            id: id.into(),
            kind,
            text: text.into(),
            run: None,
            phase: None,
            standing: None,
            findings: Vec::new(),
            votes: Vec::new(),
            decisions: Vec::new(),
            stages: Vec::new(),
            commits: Vec::new(),
            pull_request: None,
        }
    }

    fn add_votes(&mut self, (report, finding): Found) {
        self.votes.extend(finding.votes.iter().map(|vote| TracedVote {
            run: report.header.run.clone(),
            finding: finding.id.clone(),
            vote: vote.clone(),
        }));
    }

    fn add_decision(&mut self, kind: &str, text: String) {
        self.decisions.push(TracedDecision { kind: kind.into(), text });
    }
}

impl History<'_> {
    pub fn trace(&self, id: &str) -> Vec<Thread> {
        let mut threads: Vec<_> = self
            .reports
            .iter()
            .filter_map(|report| find_finding(report, id))
            .map(|found| self.trace_finding(found))
            .collect();
        let mut seen = BTreeSet::new();
        let listed = self.requirements.iter().filter(|(_, found)| found.id.eq_ignore_ascii_case(id));
        for (run, found) in listed.clone().filter(|(_, found)| seen.insert(&found.text)) {
            // Another brief of the task may have given the same number to something else.
            let has_same_requirement = |report: &Report| {
                listed.clone().all(|(run, other)| *run != report.header.run || other.text == found.text)
            };
            let phase =
                self.reports.iter().find(|report| report.header.run == *run).map(|it| it.header.task_type);
            let thread = Thread {
                run: Some(run.clone()),
                phase,
                ..Thread::new(Subject::Requirement, &found.id, &found.text)
            };
            threads.push(self.trace_request(thread, has_same_requirement));
        }
        let tickets = self.tickets.iter().filter(|ticket| ticket.eq_ignore_ascii_case(id));
        let title = self.reports.first().map_or("", |report| &report.header.title);
        threads.extend(
            tickets.map(|ticket| self.trace_request(Thread::new(Subject::Ticket, ticket, title), |_| true)),
        );
        threads
    }

    fn trace_finding(&self, (report, finding): Found) -> Thread {
        let (run, id) = (&report.header.run, finding.id.as_str());
        let mut thread = Thread {
            run: Some(run.clone()),
            phase: Some(report.header.task_type),
            standing: Some(format!("{}, {}", finding.severity, finding.status_line(Labels::ENGLISH))),
            ..Thread::new(Subject::Finding, id, &finding.summary)
        };
        thread.add_votes((report, finding));
        let option = report.phase.options.iter().find(|option| option.finding == finding.id);
        let selection = self.ledger.selection.as_ref().filter(|selection| selection.run == *run);
        let chosen = selection.filter(|selection| option.is_some_and(|option| option.id == selection.option));
        if let Some((option, selection)) = option.zip(selection) {
            let instead = if chosen.is_some() { String::new() } else { format!(", and not {}", option.id) };
            thread.add_decision(
                "option",
                format!("You chose {}{instead}: {}", selection.option, selection.title),
            );
        }
        let plan = self.ledger.plan();
        let informs_the_plan = finding.classification.is_consensus()
            && option.is_none()
            && report.header.task_type.informs_the_plan();
        self.add_stages(&mut thread, |stage| {
            let changes = |path: &str| stage.planned_paths().any(|planned| covers(planned, path));
            let cites_its_file =
                citations(&finding.evidence).any(|cited| cited.is_sound() && changes(&cited.path));
            let links = [
                (Via::Raised, finding.stage == Some(stage.number)),
                // A planner sees the ids of its own run only.
                (
                    Via::Named,
                    plan.is_some_and(|plan| plan.run.as_ref() == Some(run)) && stage_mentions(stage, id),
                ),
                (Via::Chosen, chosen.is_some() && plan.is_some_and(|plan| plan.selection.as_ref() == chosen)),
                (Via::File, informs_the_plan && cites_its_file),
            ];
            links.into_iter().find_map(|(via, holds)| holds.then_some(via))
        });
        thread
    }

    /// Traces a requirement or a ticket through the reports for which `applies` is true.
    fn trace_request(&self, mut thread: Thread, applies: impl Fn(&Report) -> bool) -> Thread {
        let id = thread.id.clone();
        for report in self.reports.iter().filter(|report| applies(report)) {
            for finding in &report.findings {
                let claims =
                    finding.sources.iter().flat_map(|item| [&item.claim.summary, &item.claim.detail]);
                if claims.chain(&finding.ticket_ids).any(|text| mentions(text, &id)) {
                    thread.add_votes((report, finding));
                    thread.findings.push(TracedFinding {
                        run: report.header.run.clone(),
                        phase: report.header.task_type,
                        id: finding.id.clone(),
                        summary: finding.summary.clone(),
                    });
                }
            }
        }
        let is_named = self.stages().any(|stage| stage_mentions(stage, &id));
        self.add_stages(&mut thread, |stage| {
            if is_named { stage_mentions(stage, &id).then_some(Via::Named) } else { Some(Via::Task) }
        });
        thread
    }

    fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.ledger.plan().into_iter().flat_map(|stored| stored.plan.live_stages())
    }

    /// Adds the stages for which there is a `via`, and what was decided, committed and shipped for them.
    fn add_stages(&self, thread: &mut Thread, via: impl Fn(&Stage) -> Option<Via>) {
        let (ledger, id) = (self.ledger, thread.id.clone());
        for given in ledger
            .answers
            .iter()
            .filter(|given| mentions(&given.question, &id) || mentions(&given.answer, &id))
        {
            thread.add_decision("answer", format!("{} {}", given.question, given.answer));
        }
        for (stage, via) in self.stages().filter_map(|stage| Some((stage, via(stage)?))) {
            let number = stage.number;
            if thread.stages.is_empty() && ledger.approval.is_some() {
                thread.add_decision("approval", "You approved the plan.".into());
            }
            thread.stages.push(TracedStage {
                number,
                title: stage.title.clone(),
                status: ledger.status(stage),
                via,
            });
            if let Some(why) = ledger.bypasses.get(&number) {
                thread.add_decision("tdd-bypass", format!("Stage {number}: {why}"));
            }
            let Some(position) = ledger.stages.get(&number).map(|record| &record.position) else { continue };
            let rows = self
                .reports
                .iter()
                .flat_map(|report| &report.phase.stages)
                .filter(|row| row.number == number);
            let heads: Vec<_> = rows.flat_map(|row| &row.rounds).map(|round| &round.head_commit).collect();
            // After a rebase the rounds' commits are no longer the branch's.
            let heads = if heads.contains(&&position.head) { heads } else { vec![&position.head] };
            let mut seen = BTreeSet::from([&position.base]);
            let commits = heads.into_iter().filter(|commit| seen.insert(commit));
            thread
                .commits
                .extend(commits.map(|commit| TracedCommit { stage: number, commit: commit.clone() }));
        }
        if thread.stages.iter().any(|stage| stage.status == StageStatus::Done) {
            if let Some(judged) = &ledger.judgement {
                thread.add_decision("acceptance", format!("{} at {:.12}", judged.verdict, judged.commit));
            }
            thread.pull_request = ledger.handoffs.iter().rev().find_map(|(.., url)| url.clone());
        }
    }
}
