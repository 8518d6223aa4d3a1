//! A plan's validation checklist. An entry is prose, or an object with a `phase`, a `check` and perhaps a `command`.

use serde_json::Value;

use super::plan::{Plan, prose};
use super::validate::command_faults;
use crate::engine::keyword::keywords;
use crate::engine::stages::gate_id::{GateId, GateKind};
use crate::engine::stages::gates::{Gate, GateStatus};

keywords! {
    pub enum CheckPhase {
        /// On the anchor, before any stage is built.
        Pre = "pre",
        /// With the gates of each stage, or of one.
        Mid = "mid",
        /// In the final verification.
        Post = "post",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// As in [`Plan::notes`].
    pub id: String,
    pub phase: CheckPhase,
    /// The one stage that a `mid` check is for.
    pub stage: Option<u64>,
    pub text: String,
    pub command: Option<String>,
}

impl Plan {
    pub fn checks(&self) -> Vec<Check> {
        let check = |(entry, number): (&Value, usize)| Check {
            id: format!("VC-{number:03}"),
            phase: prose(&entry["phase"]).parse().unwrap_or(CheckPhase::Post),
            stage: entry["stage"].as_u64(),
            text: prose(entry.get("check").unwrap_or(entry)),
            command: entry["command"].as_str().filter(|command| !command.trim().is_empty()).map(String::from),
        };
        self.validation_checklist.iter().zip(1..).map(check).collect()
    }

    /// A gate for each check that okstra cannot run.
    pub fn unchecked(&self) -> Vec<Gate> {
        let gate = |check: Check| {
            let detail = format!("this {} check has no command: {}", check.phase, check.text);
            Gate::new(check.gate_id(), GateStatus::Unchecked, detail)
        };
        self.checks().into_iter().filter(|check| check.command.is_none()).map(gate).collect()
    }
}

impl Check {
    pub fn is_due(&self, phase: CheckPhase, stage: Option<u32>) -> bool {
        self.phase == phase && self.stage.is_none_or(|only| Some(only) == stage.map(u64::from))
    }

    pub fn gate_id(&self) -> GateId {
        GateKind::Check.about(&self.id)
    }
}

pub fn faults(plan: &Plan) -> Vec<String> {
    let mut faults = Vec::new();
    for (check, entry) in plan.checks().iter().zip(&plan.validation_checklist) {
        let mut found: Vec<String> =
            check.command.iter().flat_map(|command| command_faults(command)).collect();
        if let Some(Err(why)) = entry.get("phase").map(|phase| prose(phase).parse::<CheckPhase>()) {
            found.push(format!("its phase {why}"));
        }
        if entry.get("command").is_some_and(|command| !command.is_string()) {
            found.push("its `command` must be one string".into());
        }
        let is_for_a_live_stage = plan.live_stages().any(|stage| Some(stage.number.into()) == check.stage);
        if check.command.is_some()
            && entry.get("stage").is_some()
            && !(is_for_a_live_stage && check.phase == CheckPhase::Mid)
        {
            found.push("`stage` is only for a `mid` check, and must be the number of a stage".into());
        }
        faults.extend(found.into_iter().map(|fault| format!("check {}: {fault}", check.id)));
    }
    faults
}
