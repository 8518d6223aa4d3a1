//! What a report says of tests: which findings were run, with what result, and which were only agreed on.

use serde::Serialize;

use super::{FindingSource, Labels, Report, ReportedFinding};
use crate::engine::reproduction::{Control, ReproFile, ReproStatus, Reproduction};

/// A finding's test, prepared for display.
#[derive(Serialize)]
pub struct TestView<'a> {
    pub status: ReproStatus,
    /// The result, as a sentence.
    pub result: String,
    pub files: &'a [ReproFile],
    pub command: &'a str,
    pub failure: &'a str,
    pub log: &'a str,
    /// A sentence for each control that did not pass.
    pub failed_controls: Vec<String>,
    /// The verified fix, as a diff. Empty if there is none.
    pub fix: String,
}

impl<'a> TestView<'a> {
    pub fn of(shown: &'a Reproduction, labels: Labels) -> Self {
        let failed_controls = shown.failed_controls.iter().map(|failed| {
            let place = if failed.control == Control::Base {
                labels.say("On the base")
            } else {
                labels.say("With the proposed fix")
            };
            format!("{place}: {}", labels.say(&failed.detail))
        });
        let fix: Vec<_> =
            shown.edits.iter().map(|edit| format!("--- {}\n{}", edit.path, edit.as_diff())).collect();
        let runs = if shown.runs > 1 {
            format!(" ({})", labels.count(shown.runs as usize, "run"))
        } else {
            String::new()
        };
        Self {
            status: shown.status,
            result: format!("{}: {}{runs}", labels.say("Its own test"), labels.say(&shown.detail)),
            files: &shown.test.files,
            command: &shown.test.command,
            // unittest prints an assertion's message after a colon.
            failure: shown.failure.trim_start_matches([':', ' ']),
            log: shown.log.trim_end(),
            failed_controls: failed_controls.collect(),
            fix: fix.join("\n"),
        }
    }
}

impl ReportedFinding {
    pub(super) fn repro_status(&self) -> Option<ReproStatus> {
        self.reproduction.as_ref().map(|shown| shown.status)
    }

    pub fn is_proven(&self) -> bool {
        self.repro_status() == Some(ReproStatus::Reproduced)
    }

    fn was_run(&self) -> bool {
        self.reproduction.as_ref().is_some_and(|shown| shown.runs > 0)
    }

    /// A word or two for the status line. `None` where no test was to be expected.
    pub(super) fn proof_status(&self, labels: Labels) -> Option<&'static str> {
        Some(match self.repro_status() {
            Some(ReproStatus::Reproduced) => labels.say("reproduced"),
            Some(ReproStatus::ChangedBehaviour) => labels.say("changed behaviour"),
            Some(ReproStatus::NotReproduced) => labels.say("not reproduced"),
            Some(ReproStatus::Inconclusive) if self.was_run() => labels.say("test inconclusive"),
            None if self.not_run.is_none() => return None,
            _ if self.intended => labels.say("changed behaviour, not run"),
            _ => labels.say("not run"),
        })
    }

    /// Like the status, but says how a proven finding was proven.
    pub fn proof_note(&self, labels: Labels) -> Option<String> {
        let control = self.reproduction.as_ref().filter(|_| self.is_proven()).and_then(|shown| shown.control);
        let note = match control {
            Some(Control::Fix | Control::Both) => labels.say("test fails · fix verified"),
            Some(Control::Base) => labels.say("test fails · passes on the base"),
            None => self.proof_status(labels)?,
        };
        Some(note.into())
    }

    /// Why it has no test, and why the prover calls it intended.
    pub(super) fn proof_remarks(&self, labels: Labels) -> Vec<String> {
        let intended = self.intended_because.iter().filter(|why| !why.is_empty());
        let intended = intended.map(|why| format!("{}: {why}", labels.say("It may be intended")));
        let not_run =
            self.not_run.iter().map(|why| format!("{}: {}", labels.say("Not run"), labels.say(why)));
        not_run.chain(intended).collect()
    }
}

impl Report {
    /// How many tests it ran, and how many open findings had none. `None` where no test was to be expected.
    pub(super) fn proof_tally(&self) -> Option<String> {
        let labels = self.labels();
        let open = || self.findings.iter().filter(|finding| finding.is_open());
        open().find(|finding| finding.proof_status(labels).is_some())?;
        let list = self.list.clone().unwrap_or_default();
        let was_retested =
            |finding: &ReportedFinding| finding.number.is_some_and(|number| list.retested.contains(&number));
        let (earlier, own): (Vec<_>, Vec<_>) = open()
            .filter(|finding| finding.was_run() && !was_retested(finding))
            .partition(|finding| list.reuses.is_some() || finding.source == FindingSource::List);
        let proven =
            |findings: &[&ReportedFinding]| findings.iter().filter(|finding| finding.is_proven()).count();
        let unrun = open().filter(|finding| !finding.was_run()).count();
        let tally = labels.fill(
            "Tests: {0} run, {1} reproduced. {2} only read and judged.",
            &[&(own.len() + list.retested.len()), &(proven(&own) + list.failed_again.len()), &unrun],
        );
        Some(match proven(&earlier) {
            0 => tally,
            before => format!("{tally} {}", labels.fill("{0} reproduced earlier.", &[&before])),
        })
    }
}
