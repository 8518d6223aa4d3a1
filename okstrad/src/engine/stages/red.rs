//! The RED gate: a new test must be seen to run and pass with the change, and to fail without it as planned.

use std::collections::BTreeSet;

use super::gate_id::GateId;
use super::gates::{ExecutedCommand, Gate, GateStatus};
use super::self_mock::is_test;
use super::source_text::Language;
use super::test_changes::{ChangedFile, TestChanges, WrittenTest};
use super::test_results::{Outcome, TestResults, hidden_failure, missing_program, shows_a_load_failure};
use super::test_source::{is_collected, tests_in, with_only_the_new_tests};
use crate::engine::planning::plan::{FailsBy, PlanStep, Stage, TddPhase, covers};

const MAX_TESTS_NAMED: usize = 5;

/// What to put on the stage's base so that it has the stage's tests and none of its code.
#[derive(Clone, Default)]
pub struct TestsAlone {
    pub whole_files: Vec<String>,
    /// Files that hold code too, each with the content to give it.
    pub merged_files: Vec<(String, String)>,
    /// A file that a RED step shares with a code step, and in which no test can be told from the code.
    pub inseparable: Option<String>,
}

impl TestsAlone {
    /// If one step plans a folder and another a file in it, the longer path wins.
    pub fn of(stage: &Stage, changed: &[String], files: &[ChangedFile]) -> Self {
        let match_length = |path: &str, red: bool| {
            let steps = stage
                .steps
                .iter()
                .filter(|step| step.is(TddPhase::Red) == red && (red || !step.is(TddPhase::Refactor)));
            let planned = steps.flat_map(|step| &step.planned_paths).filter(|planned| covers(planned, path));
            planned.map(|planned| planned.trim_end_matches('/').len()).max()
        };
        let (mut alone, mut has_rust) = (Self::default(), false);
        for path in changed {
            let (Some(as_test), as_code) = (match_length(path, true), match_length(path, false)) else {
                continue;
            };
            let is_rust = Language::of(path) == Some(Language::Rust);
            let is_only_tests = is_test(path);
            if Some(as_test) > as_code || (Some(as_test) == as_code && is_only_tests) {
                alone.whole_files.push(path.clone());
            } else if Some(as_test) == as_code {
                match files.iter().find(|file| file.path == *path).and_then(merged) {
                    Some(content) => alone.merged_files.push((path.clone(), content)),
                    None => alone.inseparable = Some(path.clone()),
                }
            } else {
                continue;
            }
            has_rust |= is_rust && !path.starts_with("tests/") && !path.contains("/tests/");
        }
        if alone.whole_files.is_empty() && alone.merged_files.is_empty() {
            return alone;
        }
        alone.inseparable = None;
        // Rust compiles a new file only once another declares it, and then every declared file must exist.
        for file in files.iter().filter(|file| has_rust && file.path.ends_with(".rs")) {
            let Some(after) = file.after.as_deref().filter(|_| !alone.has(&file.path)) else { continue };
            let is_a_new_program = file.before.is_none() && after.contains("fn main(");
            let content =
                with_only_the_new_tests(&file.path, file.before.as_deref().unwrap_or_default(), after);
            alone
                .merged_files
                .extend(content.filter(|_| !is_a_new_program).map(|text| (file.path.clone(), text)));
        }
        alone
    }

    fn has(&self, path: &str) -> bool {
        self.whole_files.iter().chain(self.merged_files.iter().map(|(path, _)| path)).any(|own| own == path)
    }

    /// Whether a runner's results can be expected to cover them. A script may run one and then do checks of its own.
    fn are_for_a_runner(&self) -> bool {
        let is_for_one =
            |path: &String| Language::of(path).is_some_and(|language| language != Language::Shell);
        !self.merged_files.is_empty() || self.whole_files.iter().any(is_for_one)
    }
}

/// The file's old code with its new tests, if those differ from the old ones.
fn merged(file: &ChangedFile) -> Option<String> {
    let before = file.before.as_deref().unwrap_or_default();
    let content = with_only_the_new_tests(&file.path, before, file.after.as_deref()?)?;
    (tests_in(&file.path, &content) != tests_in(&file.path, before)).then_some(content)
}

/// One run of a command.
#[derive(Clone)]
pub struct ObservedRun {
    pub ran: ExecutedCommand,
    pub results: Option<TestResults>,
    /// A program that was not found.
    pub missing: Option<String>,
    hides_a_failure: bool,
    did_not_load: bool,
    has_failed_assertion: bool,
}

impl ObservedRun {
    pub fn new(ran: ExecutedCommand, output: &str) -> Self {
        Self {
            missing: missing_program(output).map(String::from),
            hides_a_failure: hidden_failure(&ran.command, output).is_some(),
            ran,
            results: TestResults::read(output),
            did_not_load: shows_a_load_failure(output),
            has_failed_assertion: output.contains("AssertionError") || output.contains("panicked at"),
        }
    }

    /// As it would be if no pipe hid it.
    pub fn exit_code(&self) -> Option<i32> {
        match self.ran.exit_code {
            Some(0) if self.hides_a_failure => Some(if self.results.is_some() { 1 } else { 127 }),
            code => code,
        }
    }

    fn shows(&self, written: &WrittenTest, outcome: Outcome) -> bool {
        self.results.as_ref().is_some_and(|results| results.shows(&written.test.name, outcome))
    }
}

pub struct RedCheck<'a> {
    pub stage: &'a Stage,
    pub step: &'a PlanStep,
    pub tests: &'a TestsAlone,
    pub changes: &'a TestChanges,
    /// The step's command on the base with the tests alone.
    pub without: ObservedRun,
    /// Whether that printed the step's `expectOutput`, if it has one.
    pub printed_expected: bool,
    /// The same command on the stage's commit.
    pub with: ObservedRun,
    /// The commands of the stage's `PASS` steps, on its commit.
    pub passing: &'a [ObservedRun],
}

fn names(tests: &[&WrittenTest]) -> String {
    // A runner's output does not distinguish tests with the same name.
    let all: BTreeSet<_> = tests.iter().map(|each| each.test.name.as_str()).collect();
    let named: Vec<_> = all.iter().copied().take(MAX_TESTS_NAMED).collect();
    match all.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

impl RedCheck<'_> {
    /// The tests that were written for this step.
    fn written(&self) -> Vec<&WrittenTest> {
        let paths = &self.step.planned_paths;
        let is_ours = |each: &&WrittenTest| {
            !each.test.name.is_empty()
                && self.tests.has(&each.path)
                && (paths.is_empty() || paths.iter().any(|planned| covers(planned, &each.path)))
        };
        self.changes.written.iter().filter(is_ours).collect()
    }

    fn seen_to_fail(&self) -> Vec<&WrittenTest> {
        self.written().into_iter().filter(|each| self.without.shows(each, Outcome::Failed)).collect()
    }

    fn results(&self) -> Option<&TestResults> {
        self.with.results.as_ref().filter(|_| self.tests.are_for_a_runner())
    }

    fn is_for_missing_code(&self) -> bool {
        let has_no_results = self.results().is_some() && self.without.results.is_none();
        (self.without.did_not_load || has_no_results) && !self.without.has_failed_assertion
    }

    /// Whether the output leaves open which tests ran, so that it must be compared with a run on the bare base.
    pub fn needs_a_baseline(&self) -> bool {
        let is_told_by_name = |results: &TestResults| {
            self.without.results.is_none() && results.names_every_pass() && !self.written().is_empty()
        };
        self.results().is_some_and(|results| results.passed > 0 && !is_told_by_name(results))
            && self.with.exit_code() == Some(0)
            && self.without.exit_code() != Some(0)
            && self.seen_to_fail().is_empty()
    }

    pub fn gate(&self, id: GateId, baseline: Option<&ObservedRun>) -> Gate {
        let gate = |status, detail: String, shown: &ObservedRun| Gate {
            id: id.clone(),
            status,
            detail,
            ran: Some(shown.ran.clone()),
        };
        let before = baseline.map(|baseline| baseline.results.clone().unwrap_or_default());
        if let Some(fault) = self.fault_with_the_change(before.as_ref()) {
            return gate(GateStatus::Failed, fault, &self.with);
        }
        let (status, detail) = match self.without.exit_code() {
            None => (
                GateStatus::NotCheckable,
                "without the change the command was killed, or ran past limits.attempt_timeout".into(),
            ),
            Some(126 | 127) => {
                (GateStatus::NotCheckable, "without the change the command cannot be run".into())
            }
            Some(_) => match self.fault_without_the_change(before.as_ref()) {
                Some(fault) => (GateStatus::Failed, fault.into()),
                None => self.what_was_seen(),
            },
        };
        gate(status, detail, &self.without)
    }

    fn fault_with_the_change(&self, before: Option<&TestResults>) -> Option<String> {
        let (written, command) = (self.written(), &self.step.command);
        if self.tests.whole_files.is_empty()
            && self.tests.merged_files.is_empty()
            && !self.step.planned_paths.is_empty()
        {
            return Some("no test was written: none of the RED steps' plannedPaths has a new one".into());
        }
        if let Some(results) = self.results().filter(|results| results.passed == 0 && results.failed == 0) {
            let why = if results.skipped > 0 {
                "every test is skipped"
            } else {
                "none is collected, or all are filtered out"
            };
            return Some(format!("the RED step's command runs no test, so it proves nothing: {why}"));
        }
        if self.with.exit_code() != Some(0) {
            // The gate of a PASS step with the same command says so.
            let is_reported =
                self.stage.steps.iter().any(|step| step.must_pass() && step.command == *command);
            return (!is_reported).then(|| "the RED step's command fails with the change too".into());
        }
        let results = self.results()?;
        let is_skipped = |each: &&WrittenTest| {
            let has_run = self.with.shows(each, Outcome::Passed) || self.without.shows(each, Outcome::Failed);
            let is_planned =
                self.stage.test_changes.iter().any(|change| change.covers(&each.path, &each.test.name));
            let is_marked = each.test.skips > 0 && results.skipped > 0 && !has_run;
            each.is_new && !is_planned && (self.with.shows(each, Outcome::Skipped) || is_marked)
        };
        let skipped: Vec<_> = written.iter().copied().filter(is_skipped).collect();
        if !skipped.is_empty() {
            return Some(format!(
                "a new test is skipped, so it proves nothing: {}. Make it run, or name it in the stage's testChanges",
                names(&skipped)
            ));
        }
        let failing = self.seen_to_fail();
        let has_passed = if results.names_every_pass() && !written.is_empty() {
            let proving = if failing.is_empty() { &written } else { &failing };
            proving.iter().any(|each| self.with.shows(each, Outcome::Passed))
        } else if let Some(without) = self.without.results.as_ref().filter(|_| !failing.is_empty()) {
            results.passed + self.changes.removed() > without.passed
        } else {
            let must_be_more =
                written.iter().any(|each| each.is_new) || (written.is_empty() && self.is_for_missing_code());
            before.is_none_or(|before| {
                results.passed + self.changes.removed() >= before.passed + usize::from(must_be_more)
            })
        };
        (!has_passed).then(|| {
            let which = if written.is_empty() { String::new() } else { format!(": {}", names(&written)) };
            format!("the RED step's command does not run the new test with the change, so it proves nothing. It is skipped, filtered out or never collected{which}")
        })
    }

    fn fault_without_the_change(&self, before: Option<&TestResults>) -> Option<&'static str> {
        let failed_already = before.zip(self.without.results.as_ref()).is_some_and(|(before, without)| {
            before.failed >= without.failed.max(1)
                && (!self.without.did_not_load || without.passed > before.passed)
        });
        let must_run = self.step.fails_by.map_or_else(
            || {
                self.step.expected.contains("AssertionError")
                    && self.step.expected.matches("Error").count() == 1
            },
            |reason| reason == FailsBy::WrongResult,
        );
        Some(match () {
            () if self.without.exit_code() == Some(0) => {
                "the test passes without the change, so it proves nothing"
            }
            () if !self.printed_expected => {
                "without the change it fails, but does not print its expectOutput, so it proves nothing"
            }
            () if failed_already => {
                "without the change only tests fail that failed before, so the new one proves nothing"
            }
            () if must_run && self.is_for_missing_code() => {
                "without the change the test cannot be loaded or compiled, but the step's failsBy plans a wrong result. Test through code that exists already"
            }
            () => return None,
        })
    }

    fn what_was_seen(&self) -> (GateStatus, String) {
        let (written, failing) = (self.written(), self.seen_to_fail());
        if self.results().is_none() {
            let detail = "the test fails without the change. Its runner is unknown, so it was judged by its exit code alone";
            return (GateStatus::Passed, detail.into());
        }
        let runs = || self.passing.iter().chain([&self.with]);
        let all_are_named = runs().filter_map(|run| run.results.as_ref()).all(TestResults::names_every_pass);
        let never_ran = |each: &&WrittenTest| {
            let is_seen = runs().any(|run| run.shows(each, Outcome::Passed))
                || self.without.shows(each, Outcome::Failed);
            let is_asked_for = runs().any(|run| {
                let name = each.path.rsplit('/').next().and_then(|name| name.split('.').next());
                name.is_some_and(|name| run.ran.command.contains(name))
            });
            let is_out_of_sight = !is_collected(&each.path) && !is_asked_for && !failing.is_empty();
            self.with.exit_code() == Some(0) && each.is_new && !is_seen && (all_are_named || is_out_of_sight)
        };
        let unseen: Vec<_> = written.iter().copied().filter(never_ran).collect();
        let asserts_nothing =
            !written.is_empty() && written.iter().all(|each| each.test.assertions.is_empty());
        let detail = match () {
            () if self.is_for_missing_code() && asserts_nothing => {
                let detail =
                    "without the change the test cannot be loaded, and it has no assertion that could fail";
                return (GateStatus::NotCheckable, detail.into());
            }
            () if self.is_for_missing_code() => {
                "the test fails without the change, since it uses code that is missing".into()
            }
            () if failing.is_empty() => "the test fails without the change".into(),
            () => format!("the test fails without the change: {}", names(&failing)),
        };
        if unseen.is_empty() {
            (GateStatus::Passed, detail)
        } else {
            (GateStatus::Advisory, format!("{detail}. No step's command was seen to run {}", names(&unseen)))
        }
    }
}
