//! A finding's reproduction test, and the result of running it.

use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{FindingId, RunId};
use super::keyword::keywords;

/// A test that fails because of a defect, as a worker wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Repro {
    pub files: Vec<ReproFile>,
    pub command: String,
    pub expect_output: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReproFile {
    pub path: String,
    pub content: String,
}

keywords! {
    /// Ordered from the strongest evidence to the weakest.
    pub enum ReproStatus {
        Reproduced = "reproduced",
        NotReproduced = "not-reproduced",
        Inconclusive = "inconclusive",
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
    /// How often the command was run.
    pub runs: u32,
    /// The end of the output of the run that decided the status.
    pub log: String,
}

/// The settings that a run with `--reproduce` stores when it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReproduceSpec {
    pub repeat: u32,
    pub setup: Vec<String>,
    pub setup_approved: bool,
    pub recheck: Option<Recheck>,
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
pub struct Trial {
    /// `None` after a timeout or a signal.
    pub exit_code: Option<i32>,
    pub printed_expected: bool,
    pub log: String,
}

impl Trial {
    fn outcome(&self) -> (ReproStatus, &'static str) {
        match self.exit_code {
            Some(0) => (ReproStatus::NotReproduced, "the test passes"),
            None => (ReproStatus::Inconclusive, "the test timed out or was killed"),
            Some(126 | 127) => (ReproStatus::Inconclusive, "the test's command cannot be run"),
            Some(_) if self.printed_expected => {
                (ReproStatus::Reproduced, "the test fails as it said it would")
            }
            Some(_) => (ReproStatus::Inconclusive, "the test fails, but does not print its expectOutput"),
        }
    }

    /// Whether a repeat could change the outcome. One that timed out would only time out again.
    pub fn is_worth_repeating(&self) -> bool {
        self.exit_code.is_some() && self.outcome().0 != ReproStatus::Reproduced
    }
}

impl Reproduction {
    pub fn not_run(test: &Repro, why: impl std::fmt::Display) -> Self {
        let detail = format!("it was not run: {why}");
        Self { status: ReproStatus::Inconclusive, detail, test: test.clone(), runs: 0, log: String::new() }
    }

    /// Combines the trials: one expected failure means reproduced, and not reproduced requires every trial to pass.
    pub fn of(test: &Repro, trials: &[Trial]) -> Self {
        let with = |status| trials.iter().find(|trial| trial.outcome().0 == status);
        let deciding = with(ReproStatus::Reproduced).or(with(ReproStatus::Inconclusive)).or(trials.last());
        deciding.map_or(Self::not_run(test, "it has no command"), |trial| Self {
            status: trial.outcome().0,
            detail: trial.outcome().1.into(),
            test: test.clone(),
            runs: trials.len() as u32,
            log: trial.log.clone(),
        })
    }
}

impl Repro {
    /// Why the test must not be run, from the checks that need no worktree.
    pub fn fault(&self) -> Option<String> {
        match self.files.iter().find(|file| file.relative_path().is_none()) {
            Some(file) => Some(format!("{:?} is not a path inside the worktree", file.path)),
            None if self.command.trim().is_empty() || self.command.contains('\0') => {
                Some("it has no usable command".into())
            }
            None if self.expect_output.trim().is_empty() => Some("it has no expectOutput".into()),
            None => None,
        }
    }
}

impl ReproFile {
    /// `None` for a path that is absolute, or contains `..` or `.git`.
    pub fn relative_path(&self) -> Option<PathBuf> {
        let parts = Path::new(&self.path).components().filter(|part| *part != Component::CurDir);
        let plain = |part| match part {
            Component::Normal(name) if !name.eq_ignore_ascii_case(".git") => Some(name),
            _ => None,
        };
        let path: PathBuf = parts.map(plain).collect::<Option<_>>()?;
        (path.file_name().is_some() && !self.path.contains('\0')).then_some(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(trials: &[(Option<i32>, bool)]) -> ReproStatus {
        let trial =
            |&(exit_code, printed_expected)| Trial { exit_code, printed_expected, log: String::new() };
        Reproduction::of(&Repro::default(), &trials.iter().map(trial).collect::<Vec<_>>()).status
    }

    #[test]
    fn one_matching_failure_is_enough_and_any_other_failure_spoils_a_pass() {
        assert_eq!(status(&[(Some(0), false), (Some(1), false), (Some(1), true)]), ReproStatus::Reproduced);
        assert_eq!(status(&[(Some(0), true), (Some(0), false)]), ReproStatus::NotReproduced);
        for spoiler in [(Some(1), false), (None, true), (Some(127), true)] {
            assert_eq!(status(&[(Some(0), false), spoiler]), ReproStatus::Inconclusive);
        }
    }

    #[test]
    fn only_a_plain_relative_path_is_one() {
        let path = |path: &str| ReproFile { path: path.into(), content: String::new() }.relative_path();
        assert_eq!(path("./tests//a.py"), Some("tests/a.py".into()));
        for outside in ["", ".", "/tmp/a", "../a", "a/../../b", ".git/hooks/x", "a/.GIT", "a\0b"] {
            assert_eq!(path(outside), None, "{outside}");
        }
    }
}
