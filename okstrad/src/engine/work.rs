//! The settings that a run of a building phase stores when it starts, and the outcomes of those phases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::convergence::Finding;
use super::fix::FixSpec;
use super::ids::WorkerId;
use super::keyword::keywords;
use super::planning::plan::{Plan, Stage};
use super::stages::file_size::SizeRules;
use super::stages::gates::{Gate, GateStatus};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum Work {
    /// An analysis, an option selection or a planning run, which need nothing more.
    #[default]
    Study,
    Experiments {
        facts: Vec<UnprovenFact>,
    },
    /// An implementation or a final verification.
    Build(Box<BuildSpec>),
    Handoff(Box<HandoffSpec>),
    Fix(Box<FixSpec>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnprovenFact {
    pub id: String,
    pub text: String,
}

keywords! {
    pub enum FactOutcome {
        Holds = "holds" | "confirmed" | "pass",
        Fails = "fails" | "refuted" | "fail",
        Inconclusive = "inconclusive",
        NotRun = "not-run",
    }
}

/// One worker's test of one fact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Experiment {
    pub fact: String,
    pub plan: String,
    pub command: String,
    pub log: String,
    pub outcome: FactOutcome,
    pub observed: String,
    /// The end of the log, as okstra read it.
    #[serde(default)]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BuildSpec {
    /// The plan as it was approved.
    pub plan: Plan,
    pub setup: Vec<String>,
    pub sync: Vec<String>,
    /// The one stage that was asked for.
    pub stage: Option<u32>,
    pub executor: WorkerId,
    pub file_size: SizeRules,
    pub architecture: Option<String>,
    pub qa_env: serde_json::Value,
}

impl BuildSpec {
    pub fn wants(&self, stage: &Stage) -> bool {
        !stage.cancelled && self.stage.is_none_or(|only| only == stage.number)
    }
}

keywords! {
    pub enum Action {
        Push = "push",
        Pr = "pr",
        Skip = "skip",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HandoffSpec {
    pub action: Action,
    pub commit: String,
    pub branch: String,
    pub remote: String,
    pub base: Option<String>,
    /// Where the pull request is opened, as `HOST/OWNER/NAME`. Without one, `gh` chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The owner of the fork that is pushed to, if `repository` is another's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork_owner: Option<String>,
    pub title: String,
    pub body: String,
    /// One line for each commit that is shipped.
    pub commits: Vec<String>,
    /// With `setup`, the approved preparation of the worktree in which a pre-push hook runs.
    pub sync: Vec<String>,
    pub setup: Vec<String>,
}

impl HandoffSpec {
    /// The pushed branch, as the pull request's repository knows it.
    pub fn head(&self) -> String {
        self.fork_owner.as_ref().map_or(self.branch.clone(), |owner| format!("{owner}:{}", self.branch))
    }

    pub fn repository_flag(&self) -> Vec<&str> {
        self.repository.iter().flat_map(|repository| ["--repo", repository.as_str()]).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HandoffLog {
    pub commands: Vec<CommandRun>,
    pub pushed: bool,
    pub pull_request: Option<String>,
    /// The pull request was open already.
    pub reused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandRun {
    pub command: String,
    pub exit_code: Option<i32>,
}

keywords! {
    pub enum Acceptance {
        Accepted = "accepted",
        Conditional = "conditional-accept",
        Blocked = "blocked",
    }
}

/// The verdict of a final verification, with each reason for which it is not `accepted`.
pub fn acceptance(
    gates: &[Gate],
    accepted_results: usize,
    findings: &[Finding],
    conditions: Vec<String>,
) -> (Acceptance, Vec<String>) {
    let failed = gates
        .iter()
        .filter(|gate| gate.status == GateStatus::Failed)
        .map(|gate| format!("{} failed", gate.id));
    let unrefuted = findings
        .iter()
        .filter(|finding| finding.blocks())
        .map(|finding| format!("{}: {}", finding.id, finding.summary));
    let reasons: Vec<_> = failed
        .chain(unrefuted)
        .chain((accepted_results == 0).then(|| "no verifier's result was accepted".into()))
        .collect();
    match (reasons.is_empty(), conditions.is_empty()) {
        (false, _) => (Acceptance::Blocked, reasons),
        (true, false) => (Acceptance::Conditional, conditions),
        (true, true) => (Acceptance::Accepted, Vec::new()),
    }
}
