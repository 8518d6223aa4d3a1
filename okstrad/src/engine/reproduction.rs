//! A finding's reproduction test, and the result of running it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edits::{Edit, path_inside};
use super::ids::{FindingId, RunId};
use super::keyword::keywords;
use super::stages::self_mock::is_test;
use super::stages::test_counts::TestCounts;

/// A test that fails because of a defect, as a worker wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Repro {
    pub files: Vec<ReproFile>,
    pub command: String,
    pub expect_output: String,
    /// Set by okstra: what the runner counted when the test failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts_on_failure: Option<TestCounts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReproFile {
    pub path: String,
    pub content: String,
}

/// A test with the fix that is meant to make it pass, before either is tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub test: Repro,
    pub edits: Vec<Edit>,
}

keywords! {
    /// Ordered from the strongest evidence to the weakest.
    pub enum ReproStatus {
        Reproduced = "reproduced",
        /// The test holds, but the prover or the voters call what it shows intended.
        ChangedBehaviour = "changed-behaviour",
        NotReproduced = "not-reproduced",
        Inconclusive = "inconclusive",
    }
}

keywords! {
    /// Where a test that fails on the snapshot passes: on the review's base, or with its fix.
    pub enum Control {
        Base = "base",
        Fix = "fix",
        Both = "both",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reproduction {
    pub status: ReproStatus,
    /// Why it has that status.
    pub detail: String,
    #[serde(flatten)]
    pub test: Repro,
    /// How often the command was run on the snapshot.
    pub runs: u32,
    /// The end of the output of the run that decided the status.
    pub log: String,
    /// The line of output that holds `expectOutput`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub failure: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<Control>,
    /// The fix. It is given only if the test passes with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_controls: Vec<FailedControl>,
}

/// A control that was tried, and did not pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedControl {
    pub control: Control,
    pub detail: String,
    pub log: String,
    /// The fix that was tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

/// The settings that a run which may run tests stores when it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReproduceSpec {
    pub repeat: u32,
    pub setup: Vec<String>,
    pub setup_approved: bool,
    pub recheck: Option<Recheck>,
    /// A prover is asked for tests after the votes.
    #[serde(default)]
    pub proves: bool,
    /// The user did not give `--reproduce`, so analysers write no tests, and the run waits for no approval.
    #[serde(default)]
    pub is_implied: bool,
}

/// The reproduced findings of an earlier run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    pub of: RunId,
    pub findings: Vec<Reproduced>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproduced {
    pub id: FindingId,
    pub summary: String,
    pub test: Repro,
}

/// One run of a test's command.
#[derive(Default)]
pub struct Trial {
    /// `None` after a timeout or a signal.
    pub exit_code: Option<i32>,
    /// The line of output that holds `expectOutput`.
    pub failure: Option<String>,
    /// A tracked file that the command wrote to or removed.
    pub altered: Option<String>,
    pub counts: Option<TestCounts>,
    /// The runner's output shows that the test did not run.
    pub is_skipped: bool,
    pub log: String,
}

impl Trial {
    fn status(&self) -> ReproStatus {
        match self.exit_code {
            _ if self.altered.is_some() => ReproStatus::Inconclusive,
            Some(0) if self.is_skipped => ReproStatus::Inconclusive,
            Some(0) => ReproStatus::NotReproduced,
            None | Some(126 | 127) => ReproStatus::Inconclusive,
            Some(_) if self.failure.is_some() => ReproStatus::Reproduced,
            Some(_) => ReproStatus::Inconclusive,
        }
    }

    fn detail(&self) -> String {
        if let Some(path) = &self.altered {
            return format!("the test alters the tracked file {path:?}, so it proves nothing");
        }
        let detail = match self.exit_code {
            Some(0) if self.is_skipped => "the test was skipped or not collected",
            Some(0) => "the test passes",
            None => "the test timed out or was killed",
            Some(126 | 127) => "the test's command cannot be run",
            Some(_) if self.failure.is_some() => "the test fails as it said it would",
            Some(_) => "the test fails, but does not print its expectOutput",
        };
        detail.into()
    }

    /// Whether a repeat could change the outcome. One that timed out would only time out again.
    pub fn is_worth_repeating(&self) -> bool {
        self.exit_code.is_some() && self.altered.is_none() && self.status() != ReproStatus::Reproduced
    }
}

impl Reproduction {
    pub fn not_run(test: &Repro, why: impl std::fmt::Display) -> Self {
        Self {
            status: ReproStatus::Inconclusive,
            detail: format!("it was not run: {why}"),
            test: test.clone(),
            runs: 0,
            log: String::new(),
            failure: String::new(),
            control: None,
            edits: Vec::new(),
            failed_controls: Vec::new(),
        }
    }

    /// Combines the trials on one tree: one expected failure is enough, and a pass requires every trial to pass.
    pub fn of(test: &Repro, trials: &[Trial]) -> Self {
        let with = |status| trials.iter().rfind(|trial| trial.status() == status);
        let deciding = with(ReproStatus::Reproduced).or(with(ReproStatus::Inconclusive)).or(trials.last());
        let untried = Self::not_run(test, "it has no command");
        let Some(trial) = deciding else { return untried };
        let counts = trial.counts.filter(|_| trial.status() == ReproStatus::Reproduced);
        Self {
            test: Repro { counts_on_failure: counts.or(test.counts_on_failure), ..test.clone() },
            status: trial.status(),
            detail: trial.detail(),
            runs: trials.len() as u32,
            log: trial.log.clone(),
            failure: trial
                .failure
                .clone()
                .filter(|_| trial.status() == ReproStatus::Reproduced)
                .unwrap_or_default(),
            ..untried
        }
    }

    pub fn passes(&self) -> bool {
        self.status == ReproStatus::NotReproduced
    }

    pub fn fails_as_expected(&self) -> bool {
        matches!(self.status, ReproStatus::Reproduced | ReproStatus::ChangedBehaviour)
    }

    /// Judges a failure on the snapshot by how the same test fared on the base, and with `edits`. A test that fails
    /// everywhere may simply be broken.
    pub fn with_controls(mut self, on_base: Option<Self>, with_fix: Option<Self>, edits: &[Edit]) -> Self {
        let passed = |control: &Option<Self>| control.as_ref().is_some_and(Self::passes);
        let (control, detail) = match (passed(&on_base), passed(&with_fix)) {
            (true, true) => (Some(Control::Both), "the test fails, and passes on the base and with the fix"),
            (true, false) => (Some(Control::Base), "the test fails, and passes on the base"),
            (false, true) => (Some(Control::Fix), "the test fails, and passes with the fix"),
            (false, false) if with_fix.is_some() => {
                (None, "the test fails, but its fix does not make it pass")
            }
            (false, false) if on_base.is_some() => {
                (None, "the test fails, but does not pass on the base either, and has no fix")
            }
            (false, false) => (None, "the test fails, but has no fix to show that it can pass"),
        };
        if passed(&with_fix) {
            self.edits = edits.into();
        }
        for (control, outcome, edits) in [(Control::Base, on_base, &[][..]), (Control::Fix, with_fix, edits)]
        {
            if let Some(Self { detail, log, .. }) = outcome.filter(|outcome| !outcome.passes()) {
                self.failed_controls.push(FailedControl { control, detail, log, edits: edits.into() });
            }
        }
        let status = if control.is_some() { ReproStatus::Reproduced } else { ReproStatus::Inconclusive };
        Self { status, detail: detail.into(), control, ..self }
    }

    /// For a test that passed a control, but not because of what the code does.
    pub fn proving_nothing(self, detail: &str) -> Self {
        Self {
            status: ReproStatus::Inconclusive,
            detail: detail.into(),
            control: None,
            edits: Vec::new(),
            ..self
        }
    }
}

impl Repro {
    /// Why the test must not be run, from the checks that need no worktree.
    pub fn fault(&self) -> Option<String> {
        match self.files.iter().find_map(|file| path_inside(&file.path).err()) {
            Some(why) => Some(why),
            None if self.command.trim().is_empty() || self.command.contains('\0') => {
                Some("it has no usable command".into())
            }
            None if self.expect_output.trim().is_empty() => Some("it has no expectOutput".into()),
            None => None,
        }
    }

    /// The line of `output` that holds `expectOutput`. A traceback or a compiler quotes the test's own lines however it
    /// fails, so those do not count.
    pub fn failure_in(&self, output: &str) -> Option<String> {
        let expected = self.expect_output.trim();
        let sources = self.files.iter().map(|file| &file.content).chain([&self.command]);
        let lines = sources.flat_map(|source| source.lines()).map(str::trim);
        let quotable = lines.filter(|line| line.contains(expected) && *line != expected);
        let output = quotable.fold(output.to_owned(), |output, line| output.replace(line, ""));
        let start = output.find(expected)?;
        let line_start = output[..start].rfind('\n').map_or(0, |end| end + 1);
        output[line_start..].lines().next().map(|line| line.trim().into())
    }
}

impl Proof {
    /// A test that the edits touch. They could make it pass without fixing anything.
    pub fn edited_test(&self) -> Option<&str> {
        let is_own =
            |path: &str| self.test.files.iter().any(|file| path_inside(&file.path) == path_inside(path));
        self.edits.iter().map(|edit| edit.path.as_str()).find(|path| is_own(path) || is_test(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(trials: &[(Option<i32>, bool)]) -> Reproduction {
        let trial = |&(exit_code, printed): &(_, bool)| Trial {
            exit_code,
            failure: printed.then(String::new),
            ..Trial::default()
        };
        Reproduction::of(&Repro::default(), &trials.iter().map(trial).collect::<Vec<_>>())
    }

    #[test]
    fn one_matching_failure_is_enough_and_any_other_failure_spoils_a_pass() {
        let status = |trials: &[_]| outcome(trials).status;
        assert_eq!(status(&[(Some(0), false), (Some(1), false), (Some(1), true)]), ReproStatus::Reproduced);
        assert_eq!(status(&[(Some(0), true), (Some(0), false)]), ReproStatus::NotReproduced);
        for spoiler in [(Some(1), false), (None, true), (Some(127), true)] {
            assert_eq!(status(&[(Some(0), false), spoiler]), ReproStatus::Inconclusive);
        }
    }

    #[test]
    fn a_failure_counts_only_with_a_control_that_passes_and_only_a_verified_fix_is_kept() {
        let (passes, fails) = (outcome(&[(Some(0), false)]), outcome(&[(Some(1), true)]));
        let controls = [None, Some(&fails), Some(&passes)];
        let expected = [
            [None, None, Some(Control::Fix)],
            [None, None, Some(Control::Fix)],
            [Some(Control::Base), Some(Control::Base), Some(Control::Both)],
        ];
        for (on_base, row) in controls.into_iter().zip(expected) {
            for (with_fix, control) in controls.into_iter().zip(row) {
                let judged =
                    fails.clone().with_controls(on_base.cloned(), with_fix.cloned(), &[Edit::default()]);
                assert_eq!((judged.control, judged.fails_as_expected()), (control, control.is_some()));
                assert_eq!(judged.edits.is_empty(), with_fix != Some(&passes));
            }
        }
    }

    #[test]
    fn a_quoted_line_of_the_test_is_not_its_failure() {
        let content = "def test():\n    assert pay.fee() == 3, 'charged twice'\n".into();
        let files = vec![ReproFile { path: "t.py".into(), content }];
        let test = Repro {
            files,
            command: "pytest".into(),
            expect_output: "charged twice".into(),
            ..Repro::default()
        };
        let quoted = ">   assert pay.fee() == 3, 'charged twice'\n";
        assert_eq!(test.failure_in(&format!("{quoted}E   AttributeError: fee")), None);
        let failed = format!("{quoted}  AssertionError: charged twice: 6\n1 failed");
        assert_eq!(test.failure_in(&failed).unwrap(), "AssertionError: charged twice: 6");
    }
}
