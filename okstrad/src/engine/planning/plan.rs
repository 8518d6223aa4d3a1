//! A plan. Fields that the validator requires have defaults here, so that it can report every missing one at once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::keyword::{fold, keywords};

keywords! {
    /// Why a RED step's test fails without the change.
    pub enum FailsBy {
        /// It runs, and gets the wrong result.
        WrongResult = "wrong-result" | "assertion",
        /// It uses code that does not exist yet, so it may not even load or compile.
        MissingCode = "missing-code",
    }
}

keywords! {
    /// Why a stage needs no failing test first.
    pub enum TddExemption {
        DocOnly = "doc-only",
        ConfigOnly = "config-only",
        PureRename = "pure-rename",
        UserBypass = "user-bypass",
    }
}

keywords! {
    /// The label that a step's action starts with.
    pub enum TddPhase {
        Red = "RED",
        Green = "GREEN",
        Refactor = "REFACTOR",
    }
}

keywords! {
    /// How a step's command must end.
    pub enum PlannedOutcome {
        Pass = "PASS",
        Fail = "FAIL",
    }
}

macro_rules! plan_parts {
    ($($item:item)+) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )+};
}

plan_parts! {
    pub struct Plan {
        pub title: String,
        /// The approach, in a few sentences.
        pub summary: String,
        pub stages: Vec<Stage>,
        pub migration_risks: Vec<Value>,
        pub validation_checklist: Vec<Value>,
        pub rollback: Vec<Value>,
        pub open_questions: Vec<Value>,
    }

    pub struct Stage {
        pub number: u32,
        pub title: String,
        pub depends_on: Vec<u32>,
        pub acceptance: String,
        pub test_cases: TestCases,
        pub steps: Vec<PlanStep>,
        /// `doc-only`, `config-only`, `pure-rename` or `user-bypass`.
        pub tdd_exemption: Option<String>,
        /// What later stages can rely on.
        pub exit_contract: Value,
        /// What must be ready first. One that is not marked `"ready": true` blocks the stage.
        pub preparations: Vec<Value>,
        pub conformance: Vec<Conformance>,
        pub cancelled: bool,
        /// The existing tests that the stage may delete, skip or weaken.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub test_changes: Vec<TestChange>,
    }

    pub struct TestChange {
        /// A file, a folder, or one test as `FILE::NAME`.
        pub test: String,
        pub reason: String,
    }

    pub struct TestCases {
        pub success: String,
        pub boundary: String,
        pub failure: String,
    }

    pub struct PlanStep {
        pub action: String,
        pub planned_paths: Vec<String>,
        pub command: String,
        /// `FAIL` or `PASS`.
        pub outcome: String,
        pub expected: String,
        /// Text that a RED step's failure must print.
        pub expect_output: Option<String>,
        pub ticket_ids: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub fails_by: Option<FailsBy>,
    }

    pub struct Conformance {
        pub command: String,
        /// Any of `db`, `http` and `external` makes a failure advisory.
        pub requires: Vec<String>,
    }
}

/// A free-form entry as one line.
pub fn prose(entry: &Value) -> String {
    match entry {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(prose).collect::<Vec<_>>().join("; "),
        Value::Object(fields) => {
            let texts = fields.iter().filter(|(key, _)| *key != "id").map(|(key, value)| {
                if value.is_string() { prose(value) } else { format!("{key}: {}", prose(value)) }
            });
            texts.collect::<Vec<_>>().join("; ")
        }
        other => other.to_string(),
    }
}

impl Plan {
    /// The plan's own JSON, from a plan, an export or a report. A single value is accepted for a list, and null fields
    /// are ignored.
    pub(super) fn json_in(document: &Value) -> Option<Value> {
        let places = [&document["plan"]["plan"], &document["plan"], document];
        let mut plan = places.into_iter().find(|plan| plan.get("stages").is_some())?.clone();
        normalize_json(&mut plan);
        Some(plan)
    }

    pub fn read(document: &Value) -> Result<Self, String> {
        let plan = Self::json_in(document).ok_or("it has no `stages`")?;
        let mut plan: Self =
            serde_json::from_value(plan).map_err(|error| format!("a field has the wrong type: {error}"))?;
        for stage in &mut plan.stages {
            stage.tdd_exemption =
                stage.tdd_exemption.as_deref().map(fold).filter(|exemption| !exemption.is_empty());
            for step in &mut stage.steps {
                step.outcome = step.outcome.trim().to_uppercase();
                step.planned_paths
                    .iter_mut()
                    .for_each(|path| *path = path.trim().trim_start_matches("./").into());
            }
        }
        Ok(plan)
    }

    pub fn stage(&self, number: u32) -> Option<&Stage> {
        self.stages.iter().find(|stage| stage.number == number)
    }

    pub fn live_stages(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().filter(|stage| !stage.cancelled)
    }

    /// Whether a conformance check that requires a service runs this command. It then gets the network.
    pub fn needs_a_service(&self, command: &str) -> bool {
        let mut checks = self.live_stages().flat_map(|stage| &stage.conformance);
        checks.any(|check| check.is_advisory() && check.command == command)
    }

    /// Every command that the plan runs. One that several steps share is repeated.
    pub fn commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        for stage in self.live_stages() {
            commands.extend(stage.steps.iter().map(|step| step.command.clone()));
            commands.extend(stage.conformance.iter().map(|check| check.command.clone()));
        }
        commands.extend(self.checks().into_iter().filter_map(|check| check.command));
        commands.retain(|command| !command.trim().is_empty());
        commands
    }

    /// The risks, validation checklist and rollback steps, each with its id.
    pub fn notes(&self) -> Vec<(String, String)> {
        let lists =
            [("DM", &self.migration_risks), ("VC", &self.validation_checklist), ("RB", &self.rollback)];
        let numbered = lists.into_iter().flat_map(|(prefix, entries)| {
            entries
                .iter()
                .zip(1..)
                .map(move |(entry, number)| (format!("{prefix}-{number:03}"), prose(entry)))
        });
        numbered.collect()
    }
}

fn normalize_json(value: &mut Value) {
    const LISTS: &[&str] = &[
        "dependsOn",
        "plannedPaths",
        "ticketIds",
        "requires",
        "preparations",
        "testChanges",
        "migrationRisks",
        "validationChecklist",
        "rollback",
        "openQuestions",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalize_json),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            if fields.get("status").and_then(Value::as_str).is_some_and(|status| fold(status) == "cancelled")
            {
                fields.shift_remove("status");
                fields.insert("cancelled".into(), true.into());
            }
            for (key, value) in fields.iter_mut() {
                if LISTS.contains(&key.as_str()) && !value.is_array() {
                    *value = Value::Array(vec![value.take()]);
                }
                normalize_json(value);
            }
        }
        _ => {}
    }
}

impl Stage {
    /// `None` also for an unknown word, which is stored as it was written so that the validator can name it.
    pub fn exemption(&self) -> Option<TddExemption> {
        self.tdd_exemption.as_deref()?.parse().ok()
    }

    pub fn open_preparations(&self) -> Vec<String> {
        let is_ready = |entry: &Value| {
            entry["ready"] == true
                || entry["status"]
                    .as_str()
                    .is_some_and(|status| ["ready", "done", "closed"].contains(&fold(status).as_str()))
        };
        self.preparations.iter().filter(|entry| !is_ready(entry)).map(prose).collect()
    }

    pub fn planned_paths(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().flat_map(|step| &step.planned_paths).map(String::as_str)
    }
}

impl PlanStep {
    /// Whether the action starts with `RED:`, `GREEN:` or `REFACTOR:`.
    pub fn is(&self, phase: TddPhase) -> bool {
        self.action
            .trim_start()
            .split_once(':')
            .is_some_and(|(label, _)| label.eq_ignore_ascii_case(phase.as_str()))
    }

    /// `None` also for an unknown word, which is kept so that the validator can report it.
    pub fn planned_outcome(&self) -> Option<PlannedOutcome> {
        self.outcome.parse().ok()
    }

    pub fn is_a_failing_test(&self) -> bool {
        self.is(TddPhase::Red) && self.planned_outcome() == Some(PlannedOutcome::Fail)
    }

    pub fn must_pass(&self) -> bool {
        self.planned_outcome() == Some(PlannedOutcome::Pass)
    }
}

impl TestChange {
    /// Whether it is about the test `name` in the file `path`.
    pub fn covers(&self, path: &str, name: &str) -> bool {
        match self.test.trim().trim_start_matches("./").split_once("::") {
            Some((file, test)) => file == path && (test == name || test.ends_with(&format!("::{name}"))),
            None => covers(self.test.trim().trim_start_matches("./"), path),
        }
    }
}

impl Conformance {
    pub fn is_advisory(&self) -> bool {
        self.requires.iter().any(|need| ["db", "http", "external"].contains(&fold(need).as_str()))
    }
}

/// Whether `path` is the planned file, or lies in the planned folder.
pub fn covers(planned: &str, path: &str) -> bool {
    path.strip_prefix(planned.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
