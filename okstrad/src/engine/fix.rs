//! The steps of a fix: the proven edits first, and for what they leave, an executor whose work another worker checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attempt::InvocationState;
use super::dispatch::DispatchKind;
use super::evidence::citations;
use super::finding_list::Listed;
use super::ids::{FindingId, RunId, WorkerId};
use super::keyword::keywords;
use super::progress::Progress;
use super::reproduction::{Proof, Reproduction};
use super::scope::Scope;
use super::step::{BatchStep, RunStep, Step};

const MAX_ROUNDS: u32 = 2;
const MAX_PLACES: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FixSpec {
    /// The name of the list that the findings are in.
    pub branch: String,
    pub findings: Vec<ToFix>,
    /// The commands that run the project's own tests.
    pub check: Vec<String>,
    /// An executor writes it, although there are proven edits.
    pub rewrites: bool,
    /// The flags that the user must give again, each with a space before it.
    pub flags: String,
    /// The run that last prepared a fix for the same findings.
    pub earlier: Option<RunId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToFix {
    pub number: u32,
    pub summary: String,
    pub detail: String,
    pub suggestion: String,
    pub places: Vec<String>,
    /// The same for findings that one fix is thought to resolve.
    pub cause: FindingId,
    pub proof: Option<Proof>,
}

impl From<&Listed> for ToFix {
    fn from(listed: &Listed) -> Self {
        let finding = &listed.finding;
        Self {
            number: listed.number,
            summary: finding.summary.clone(),
            detail: finding.detail.clone(),
            suggestion: finding.suggestion.clone(),
            places: citations(&finding.evidence).take(MAX_PLACES).map(|cited| cited.location()).collect(),
            cause: finding.same_fix.clone().unwrap_or(finding.id.clone()),
            proof: listed
                .proof()
                .map(|proven| Proof { test: proven.test.clone(), edits: proven.edits.clone() }),
        }
    }
}

impl FixSpec {
    pub fn is_for_the_same_findings(&self, other: &Self) -> bool {
        // A new branch can have an old one's name, and numbers its findings afresh.
        let named = |finding: &ToFix| (finding.number, finding.summary.clone());
        self.branch == other.branch && self.findings.iter().map(named).eq(other.findings.iter().map(named))
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.findings.iter().map(|finding| finding.number)
    }

    /// `okstra fix 1 2`.
    pub fn command(&self) -> String {
        self.numbers().fold("okstra fix".to_owned(), |command, number| format!("{command} {number}"))
            + &self.flags
    }
}

keywords! {
    /// What a fix needs next, or how it ended.
    pub enum FixStage {
        Write = "write",
        Test = "test",
        Check = "check",
        Review = "review",
        Ready = "ready",
        Rejected = "rejected",
    }
}

keywords! {
    pub enum FixedBy {
        /// Its test passed before anything was changed.
        Nothing = "nothing",
        ProvenEdits = "proven-edits",
        /// The fix of another finding.
        SameCause = "same-cause",
        Executor = "executor",
    }
}

/// One finding's part in a fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FixRow {
    pub number: u32,
    pub summary: String,
    pub fixed_by: Option<FixedBy>,
    /// The last run of its test. Null if it has none that still runs.
    pub test: Option<Reproduction>,
    /// The run before the fix of a test that neither passed nor failed as it once did, and so judges nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inconclusive_test: Option<Reproduction>,
    /// Whether the fix adds the files of that test.
    pub adds_test: bool,
}

/// A run of the project's own tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectTests {
    pub passed: bool,
    /// Set if they fail without the fix too.
    pub failed_before: bool,
    /// The end of their output.
    pub log: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fix {
    pub stage: FixStage,
    /// The snapshot with the fix so far, in okstra's own repository.
    pub commit: String,
    /// How often the executor has written.
    pub rounds: u32,
    /// One for each of the spec's findings.
    pub rows: Vec<FixRow>,
    pub project_tests: Option<ProjectTests>,
    /// What is wrong with `commit`.
    pub problems: Vec<String>,
    pub written_by: Option<WorkerId>,
    /// What the executor says that it did.
    pub account: String,
    pub checked_by: Option<WorkerId>,
}

impl FixRow {
    fn test_passes(&self) -> Option<bool> {
        self.test.as_ref().map(Reproduction::passes)
    }
}

impl Fix {
    pub fn new(commit: String, rows: Vec<FixRow>) -> Self {
        let (rounds, project_tests, problems, written_by, account, checked_by) = Default::default();
        Self {
            stage: FixStage::Test,
            commit,
            rounds,
            rows,
            project_tests,
            problems,
            written_by,
            account,
            checked_by,
        }
    }

    /// Decides what follows, once each row has the result of its test on `commit`.
    pub fn judge_tests(&mut self, spec: &FixSpec) {
        let failure = |row: &FixRow| {
            let test = row.test.as_ref().filter(|test| !test.passes())?;
            Some(format!("The test of #{} does not pass: {}.\n{}", row.number, test.detail, test.log))
        };
        self.problems = self.rows.iter().filter_map(failure).collect();
        if self.rounds > 0 {
            return if self.problems.is_empty() { self.stage = FixStage::Check } else { self.write_again() };
        }
        let passing = self.rows.iter().zip(&spec.findings).filter(|(row, _)| row.test_passes() == Some(true));
        let mended_causes: Vec<_> = passing.map(|(_, finding)| &finding.cause).collect();
        self.stage = FixStage::Check;
        for (row, finding) in self.rows.iter_mut().zip(&spec.findings) {
            let is_covered = row.test_passes().unwrap_or(mended_causes.contains(&&finding.cause));
            if row.test_passes() == Some(false) || (row.fixed_by.is_none() && !is_covered) {
                (row.fixed_by, self.stage) = (Some(FixedBy::Executor), FixStage::Write);
            }
            row.fixed_by.get_or_insert(FixedBy::SameCause);
        }
    }

    /// `outcome` is `None` in a project that names no tests.
    pub fn judge_project_tests(&mut self, outcome: Option<ProjectTests>) {
        self.project_tests = outcome.clone();
        let Some(failed) = outcome.filter(|outcome| !outcome.passed) else {
            self.stage = if self.rounds > 0 { FixStage::Review } else { FixStage::Ready };
            return;
        };
        let when = if failed.failed_before { "with the fix and without it" } else { "with the fix" };
        self.problems = vec![format!("The project's tests fail {when}.\n{}", failed.log)];
        // Nobody asked for an agent, or none can be expected to fix that.
        if self.rounds == 0 || failed.failed_before {
            self.stage = FixStage::Rejected;
        } else {
            self.write_again();
        }
    }

    pub fn judge_review(&mut self, checker: WorkerId, objections: Vec<String>) {
        (self.checked_by, self.problems) = (Some(checker), objections);
        if self.problems.is_empty() { self.stage = FixStage::Ready } else { self.write_again() }
    }

    /// `commit` is `None` if the executor changed nothing.
    pub fn take_round(&mut self, executor: WorkerId, account: String, commit: Option<String>) {
        (self.written_by, self.account, self.checked_by, self.project_tests) =
            (Some(executor), account, None, None);
        self.rounds += 1;
        match commit {
            Some(commit) => (self.commit, self.stage) = (commit, FixStage::Test),
            None => {
                self.problems.push("The executor changed nothing.".into());
                self.stage = FixStage::Rejected;
            }
        }
    }

    fn write_again(&mut self) {
        self.stage = if self.rounds < MAX_ROUNDS { FixStage::Write } else { FixStage::Rejected };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixStep {
    Prepare,
    /// Commits what the executor wrote.
    Collect,
    Test,
    Check,
    /// Reads the checker's verdict.
    Judge,
}

#[derive(Clone, Debug)]
pub struct FixState {
    pub spec: FixSpec,
    /// `None` until it is prepared.
    pub fix: Option<Fix>,
}

impl FixState {
    pub(super) fn steps(&self, progress: &Progress) -> Vec<(Scope, Step)> {
        let only = |step: Step| vec![(Scope::RUN, step)];
        let Some(fix) = &self.fix else { return only(FixStep::Prepare.into()) };
        let (correction, kind, then) = match fix.stage {
            FixStage::Write => (fix.rounds, DispatchKind::Execute, FixStep::Collect),
            FixStage::Review => (fix.rounds.saturating_sub(1), DispatchKind::Initial, FixStep::Judge),
            FixStage::Test => return only(FixStep::Test.into()),
            FixStage::Check => return only(FixStep::Check.into()),
            FixStage::Ready | FixStage::Rejected => return only(RunStep::Assemble.into()),
        };
        let at = progress.at(Scope { correction, ..Scope::RUN });
        let then = if at.has_accepted(kind) {
            Step::from(then)
        } else if fix.stage == FixStage::Review && checker(progress, fix).is_some() {
            BatchStep::Publish(kind).into()
        } else {
            RunStep::Fail.into()
        };
        at.batch_then(kind, then).into_iter().map(|step| (at.scope, step)).collect()
    }
}

/// A worker of another vendor than the executor's, failing that another worker, and failing that the executor afresh.
/// One that has failed is replaced, though not by the executor.
pub fn checker(progress: &Progress, fix: &Fix) -> Option<WorkerId> {
    let (spec, executor) = (&progress.run.spec, fix.written_by.as_ref()?);
    let vendor = &spec.seat(executor)?.vendor;
    let failed = progress.invocations.iter().filter(|call| call.state == InvocationState::Failed);
    let failed: Vec<_> = failed.map(|call| &call.worker).collect();
    let can_check =
        |worker: &WorkerId| failed.is_empty() || (worker != executor && !failed.contains(&worker));
    let seat = spec
        .seated()
        .filter(|seat| can_check(&seat.id))
        .min_by_key(|seat| (seat.vendor == *vendor, seat.id == *executor))?;
    Some(seat.id.clone())
}
