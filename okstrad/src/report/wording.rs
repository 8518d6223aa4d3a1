//! Phrases that every rendering shares.

use super::{Labels, Report, ReportedFinding, ReportedVote, TokenUsage};
use crate::engine::convergence::Class;
use crate::engine::evidence::is_ungrounded;
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::keyword::keywords;
use crate::engine::results::Verdict;
use crate::engine::review::{Change, RuleFile, RuleUse};
use crate::engine::task::TaskType;
use crate::engine::work::FactOutcome;
use crate::support::text::thousands;

const PATHS_IN_A_SENTENCE: usize = 5;

keywords! {
    /// A finding's class as displayed. A failed gate has its own, since it is stored as `full-consensus` without any
    /// vote.
    pub enum ShownClass {
        FailedGate = "failed-gate",
        FullConsensus = "full-consensus",
        PartialConsensus = "partial-consensus",
        Contested = "contested",
        Refuted = "worker-unique",
        Unverified = "unverified",
    }
}

pub fn open_report_command(run: &RunId) -> String {
    format!("okstra report {run} --open")
}

pub fn post_command(run: &RunId) -> String {
    format!("okstra post {run}")
}

pub fn class_name(class: ShownClass) -> &'static str {
    match class {
        ShownClass::FailedGate => "failed gate",
        ShownClass::FullConsensus => "full consensus",
        ShownClass::PartialConsensus => "partial consensus",
        ShownClass::Contested => "contested",
        ShownClass::Refuted => "refuted",
        ShownClass::Unverified => "unverified",
    }
}

pub fn group_name(class: ShownClass) -> &'static str {
    match class {
        ShownClass::FailedGate => "Failed gates",
        ShownClass::FullConsensus | ShownClass::PartialConsensus => "Consensus",
        ShownClass::Contested => "Differences",
        ShownClass::Refuted => "Refuted",
        ShownClass::Unverified => "Unverified",
    }
}

keywords! {
    /// A worker's position on a finding.
    pub enum Stance {
        Raised = "raised",
        Upheld = "upheld",
        Caveat = "caveat",
        Refuted = "refuted",
        Unsure = "unsure",
        Discounted = "discounted",
        Silent = "silent",
    }
}

impl Stance {
    pub fn words(self) -> &'static str {
        match self {
            Self::Raised | Self::Upheld | Self::Refuted => self.as_str(),
            Self::Caveat => "upheld with a caveat",
            Self::Unsure => "could not verify",
            Self::Discounted => "not counted: its citations are broken",
            Self::Silent => "no vote",
        }
    }
}

impl Report {
    pub(super) fn labels(&self) -> Labels {
        Labels::of(&self.header.language)
    }

    /// The classes that occur, each with its number of findings.
    pub(super) fn class_counts(&self) -> Vec<(ShownClass, usize)> {
        let counted = |class: &ShownClass| {
            (*class, self.findings.iter().filter(|each| each.shown_class() == *class).count())
        };
        ShownClass::ALL.iter().map(counted).filter(|(_, number)| *number > 0).collect()
    }

    /// The findings by class, or the tested facts by outcome. `None` where no worker was asked for either.
    pub(super) fn tally(&self) -> Option<String> {
        let labels = self.labels();
        let of_class = |(class, number): (ShownClass, usize)| {
            labels.fill("{0} {1}", &[&number, &labels.say(class_name(class))])
        };
        let classes: Vec<_> = self.class_counts().into_iter().map(of_class).collect();
        let of_outcome = |outcome: &FactOutcome| {
            let number = self.phase.facts.iter().filter(|fact| fact.outcome == *outcome).count();
            (number > 0).then(|| format!("{} {number}", labels.say(outcome.as_str())))
        };
        match self.findings.len() {
            0 if self.header.task_type == TaskType::TechnicalVerification => {
                let outcomes: Vec<_> = FactOutcome::ALL.iter().filter_map(of_outcome).collect();
                Some(format!("{}: {}", labels.say("Technical facts"), outcomes.join(", ")))
            }
            0 if self.phase.handoff.is_some() || !self.phase.rechecks.is_empty() => None,
            0 => Some(labels.say("No findings").into()),
            all => {
                let tests = self.proof_tally().map(|tests| format!(". {tests}")).unwrap_or_default();
                Some(format!("{}: {}{tests}", labels.count(all, "finding"), classes.join(", ")))
            }
        }
    }
}

impl ReportedFinding {
    pub(super) fn shown_class(&self) -> ShownClass {
        match self.classification {
            _ if self.is_gate() => ShownClass::FailedGate,
            Class::FullConsensus => ShownClass::FullConsensus,
            Class::PartialConsensus => ShownClass::PartialConsensus,
            Class::Contested => ShownClass::Contested,
            Class::WorkerUnique => ShownClass::Refuted,
            Class::Unverified => ShownClass::Unverified,
        }
    }

    /// Its class, the result of its reproduction test, and its stage and status in a build.
    pub(super) fn status_line(&self, labels: Labels) -> String {
        let parts = [
            self.state.map(|state| format!("{} {}", self.label(), labels.say(state.as_str()))),
            Some(labels.say(class_name(self.shown_class())).into()),
            self.proof_status(labels).map(String::from),
            self.stage.map(|stage| labels.fill("stage {0}", &[&stage])),
            self.corrected.then(|| labels.say("corrected").into()),
            (self.blocking && self.is_open()).then(|| labels.say("blocking").into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// Whether this is its voter's counted vote, or their last if none counted.
    pub(super) fn is_final_vote(&self, vote: &ReportedVote) -> bool {
        let mut same_voter = self.votes.iter().filter(|other| other.vote.worker == vote.vote.worker);
        vote.counted || same_voter.all(|other| !other.counted && other.vote.round <= vote.vote.round)
    }

    pub(super) fn stance_of(&self, worker: &WorkerId) -> Stance {
        if self.authors.contains(worker) {
            return Stance::Raised;
        }
        let position = self.votes.iter().find(|vote| vote.vote.worker == *worker && self.is_final_vote(vote));
        position.map_or(Stance::Silent, ReportedVote::stance)
    }
}

impl ReportedVote {
    pub fn stance(&self) -> Stance {
        match self.vote.verdict {
            Verdict::Unverifiable => Stance::Unsure,
            _ if is_ungrounded(&self.vote.evidence) => Stance::Discounted,
            Verdict::Survives => Stance::Upheld,
            Verdict::SurvivesWithCaveat => Stance::Caveat,
            Verdict::Refuted => Stance::Refuted,
        }
    }
}

impl Change {
    pub(super) fn line(&self, labels: Labels) -> String {
        let (files, commits) = (labels.count(self.file_count, "file"), labels.count(self.commits, "commit"));
        let work = match (self.commits, self.uncommitted) {
            _ if self.staged => labels.say("staged work").into(),
            (0, true) => labels.say("uncommitted work").into(),
            (_, true) => labels.fill("{0} and uncommitted work", &[&commits]),
            (_, false) => commits,
        };
        let place = |commit: &str, branch: &Option<String>| match branch {
            Some(branch) => format!("{commit:.12} ({branch})"),
            None => format!("{commit:.12}"),
        };
        let base = place(&self.base, &self.base_branch);
        let head = place(self.head_commit.as_ref().unwrap_or(&self.head), &self.branch);
        let mut line = if self.head_commit.as_ref() == Some(&self.base) {
            labels.fill("The change is {0} in {1}, on top of {2}.", &[&files, &work, &base])
        } else {
            labels.fill("The change is {0} in {1}, from {2} to {3}.", &[&files, &work, &base, &head])
        };
        if self.is_all_generated {
            line += &labels.fill(" No source changed, only {0}.", &[&first_few(&self.files, labels)]);
        }
        if !self.left_out.is_empty() {
            line += &labels.fill(" Left out: {0}.", &[&labels.count(self.left_out.len(), "file")]);
        }
        line.extend(self.rules_line(labels).map(|rules| format!(" {rules}")));
        line
    }

    /// `None` if the base has no rules for the changed files.
    pub(super) fn rules_line(&self, labels: Labels) -> Option<String> {
        let name = |file: &RuleFile| match file.used {
            RuleUse::Whole => file.path.clone(),
            RuleUse::Cut => labels.fill("{0} (only its beginning)", &[&file.path]),
            RuleUse::LeftOut => labels.fill("{0} (left out)", &[&file.path]),
        };
        let names: Vec<_> = self.rules.iter().map(name).collect();
        (!names.is_empty()).then(|| labels.fill("Rules: {0}.", &[&first_few(&names, labels)]))
    }

    /// `None` if all the changed source was reviewed.
    pub(super) fn unreviewed_line(&self, labels: Labels) -> Option<String> {
        let paths: Vec<_> = self.unreviewed().map(|file| file.path.clone()).collect();
        (!paths.is_empty()).then(|| labels.fill("Not reviewed: {0}.", &[&first_few(&paths, labels)]))
    }
}

pub(super) fn first_few(paths: &[String], labels: Labels) -> String {
    match paths.split_at_checked(PATHS_IN_A_SENTENCE) {
        Some((named, rest)) if !rest.is_empty() => {
            labels.fill("{0} and {1} more", &[&named.join(", "), &rest.len()])
        }
        _ => paths.join(", "),
    }
}

impl TokenUsage {
    pub fn tokens(&self) -> String {
        self.tokens_in(Labels::ENGLISH)
    }

    pub fn cost(&self) -> String {
        self.cost_in(Labels::ENGLISH)
    }

    /// Whether [`Self::cost`] gives a figure.
    pub fn has_a_cost(&self) -> bool {
        self.usage.cost_usd.is_some() || self.known_cost_usd.is_some_and(|known| known > 0.0)
    }

    pub(super) fn tokens_in(&self, labels: Labels) -> String {
        match self.unreported_calls {
            0 => thousands(self.total_tokens),
            _ if self.is_unknown() => labels.say("unknown").into(),
            _ => labels.fill("at least {0}", &[&thousands(self.total_tokens)]),
        }
    }

    /// An unknown cost is never shown as zero.
    pub(super) fn cost_in(&self, labels: Labels) -> String {
        let dollars = |cost: f64| if cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") };
        match (self.usage.cost_usd, self.known_cost_usd) {
            (Some(cost), _) => dollars(cost),
            (None, Some(known)) if known > 0.0 => labels.fill("at least {0}", &[&dollars(known)]),
            (None, _) if self.calls == 0 => "-".into(),
            (None, _) => labels.say("unknown").into(),
        }
    }
}
