//! The plan validator. It reports every fault at once.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::plan::{Plan, PlanStep, Stage, TddExemption, TddPhase};
use crate::engine::ledger::{Ledger, StageStatus};

const MAX_STEPS: usize = 8;
const MAX_STAGES: usize = 200;

static FORBIDDEN_COMMANDS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
    let git = r"\bgit(\s+-[cC]\s+\S+|\s+--?[\w=-]+)*\s+";
    [
        (
            format!(r"{git}status\b[^|;&]*(--porcelain|--short|\s-s\b)"),
            "asserts a clean tree with `git status`; use `okstra worktree-status --check-clean`",
        ),
        (
            format!(r"{git}tag\s+(-[afsm]\b|--annotate|--force|[^-\s|;&])"),
            "makes a tag, and stages are not tagged",
        ),
        (
            format!(r"{git}(show|cat-file|ls-tree|archive)\b[^|;&]*\.okstra"),
            "reads a .okstra path from a git object, where it never is",
        ),
    ]
    .map(|(pattern, why)| (Regex::new(&pattern).expect("a fixed pattern"), why))
});

/// `ledger` holds the task's earlier plan, the stages that are done, and the user's bypasses.
pub fn faults(plan: &Plan, ledger: &Ledger) -> Vec<String> {
    if plan.stages.len() > MAX_STAGES {
        return vec![format!(
            "the plan has {} stages, which is over the limit of {MAX_STAGES}",
            plan.stages.len()
        )];
    }
    let mut faults = Vec::new();
    if plan.live_stages().next().is_none() {
        faults.push("the plan has no stage".into());
    }
    for (stage, expected_number) in plan.stages.iter().zip(1..) {
        let mut fault = |what: String| faults.push(format!("stage {}: {what}", stage.number));
        if stage.number != expected_number {
            fault(format!(
                "stage numbers count up from 1 with none skipped or repeated, so this one must be {expected_number}"
            ));
        }
        if !stage.cancelled {
            dependency_faults(plan, stage).into_iter().chain(stage_faults(stage, ledger)).for_each(fault);
        }
    }
    faults.extend(super::checklist::faults(plan));
    faults.extend(history_faults(plan, ledger));
    faults
}

fn dependency_faults(plan: &Plan, stage: &Stage) -> Vec<String> {
    let unusable = stage.depends_on.iter().filter_map(|number| match plan.stage(*number) {
        None => Some(format!("it depends on stage {number}, which does not exist")),
        Some(other) => other.cancelled.then(|| format!("it depends on stage {number}, which is cancelled")),
    });
    let (mut reached, mut pending) = (BTreeSet::new(), stage.depends_on.clone());
    while let Some(number) = pending.pop() {
        pending.extend(
            plan.stage(number)
                .filter(|_| reached.insert(number))
                .into_iter()
                .flat_map(|other| &other.depends_on),
        );
    }
    unusable.chain(reached.contains(&stage.number).then(|| "its dependencies form a cycle".into())).collect()
}

fn stage_faults(stage: &Stage, ledger: &Ledger) -> Vec<String> {
    let cases = &stage.test_cases;
    let tested = [
        ("testCases.success", &cases.success),
        ("testCases.boundary", &cases.boundary),
        ("testCases.failure", &cases.failure),
    ];
    let required = [("title", &stage.title), ("acceptance", &stage.acceptance)]
        .into_iter()
        .chain(tested.into_iter().filter(|_| stage.tdd_exemption.is_none()));
    let mut faults: Vec<_> = required
        .filter(|(_, text)| text.trim().is_empty())
        .map(|(name, _)| format!("`{name}` is missing"))
        .collect();
    if !(1..=MAX_STEPS).contains(&stage.steps.len()) {
        faults.push(format!("it has {} steps, and must have 1 to {MAX_STEPS}", stage.steps.len()));
    }
    match (stage.exemption(), &stage.tdd_exemption) {
        (Some(TddExemption::UserBypass), _) if !ledger.bypasses.contains_key(&stage.number) => {
            faults.push(format!(
                "`user-bypass` needs the user's own --tdd-bypass \"{}:<reason>\"",
                stage.number
            ));
        }
        (Some(_), _) => {}
        (None, Some(other)) => {
            let known: Vec<_> = TddExemption::ALL.iter().map(|known| known.as_str()).collect();
            faults.push(format!("`{other}` is not a tddExemption; those are {}", known.join(", ")))
        }
        (None, None) => {
            if !stage.steps.first().is_some_and(PlanStep::is_a_failing_test) {
                faults.push("the first step must start with `RED:` and have the outcome FAIL".into());
            }
            if !stage.steps.iter().skip(1).any(|step| step.is(TddPhase::Green) && step.must_pass()) {
                faults.push("a later step must start with `GREEN:` and have the outcome PASS".into());
            }
        }
    }
    for (step, number) in stage.steps.iter().zip(1..) {
        faults.extend(step_faults(step).into_iter().map(|fault| format!("step {number}: {fault}")));
    }
    for (change, number) in stage.test_changes.iter().zip(1..) {
        let path = change.test.split("::").next().unwrap_or_default().trim_start_matches("./");
        faults.extend(path_fault(path).map(|fault| format!("testChanges {number}: `{path}` {fault}")));
        if change.reason.trim().is_empty() {
            faults.push(format!("testChanges {number}: `reason` is missing"));
        }
    }
    for (check, number) in stage.conformance.iter().zip(1..) {
        let empty = check.command.trim().is_empty().then(|| "`command` is missing".into());
        faults.extend(
            empty
                .into_iter()
                .chain(command_faults(&check.command))
                .map(|fault| format!("conformance {number}: {fault}")),
        );
    }
    faults
}

fn step_faults(step: &PlanStep) -> Vec<String> {
    let rules = [
        (step.action.trim().is_empty(), "`action` is missing"),
        (!step.outcome.is_empty() && step.planned_outcome().is_none(), "`outcome` must be PASS or FAIL"),
        (!step.outcome.is_empty() && step.command.trim().is_empty(), "it has an outcome and no `command`"),
        (step.outcome.is_empty() && !step.command.trim().is_empty(), "it has a command and no `outcome`"),
        (
            step.is(TddPhase::Red) && step.planned_paths.is_empty(),
            "a RED step needs `plannedPaths`: its test's files",
        ),
        (step.is(TddPhase::Red) && step.must_pass(), "a RED step's outcome must be FAIL"),
    ];
    let paths = step
        .planned_paths
        .iter()
        .filter_map(|path| Some(format!("the planned path `{path}` {}", path_fault(path)?)));
    rules
        .into_iter()
        .filter(|(broken, _)| *broken)
        .map(|(_, why)| why.into())
        .chain(paths)
        .chain(command_faults(&step.command))
        .collect()
}

fn path_fault(path: &str) -> Option<&'static str> {
    let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
    // Brackets are left alone: web frameworks name real files `[id].tsx` and `[...slug].tsx`.
    let has_ellipsis = |part: &&str| part.contains('…') || (part.contains("...") && !part.contains("[..."));
    match () {
        () if parts.iter().all(|part| ["", "."].contains(part)) => Some("is the repository's root"),
        () if path.starts_with(['/', '~']) => Some("is not relative"),
        () if path.contains(['*', '?']) || (path.contains('{') && path.contains(',')) => Some("is a glob"),
        () if parts.iter().any(has_ellipsis) => Some("has an ellipsis"),
        () if parts.contains(&"..") => Some("has `..`"),
        () if path.contains('\\') || parts.iter().any(|part| ["", "."].contains(part)) => {
            Some("must have single forward slashes between names")
        }
        () if [".git", ".okstra"].contains(&parts[0]) => Some("is never committed"),
        () => None,
    }
}

pub(super) fn command_faults(command: &str) -> impl Iterator<Item = String> {
    let hidden = command
        .chars()
        .any(|c| c.is_control() && !['\n', '\t'].contains(&c))
        .then_some("has a control character, which the user could not see");
    let forbidden =
        FORBIDDEN_COMMANDS.iter().filter(|(pattern, _)| pattern.is_match(command)).map(|(_, why)| *why);
    forbidden.chain(hidden).map(|why| format!("its command {why}"))
}

fn history_faults(plan: &Plan, ledger: &Ledger) -> Vec<String> {
    let earlier = ledger.plan().into_iter().flat_map(|stored| &stored.plan.stages);
    let fault = |before: &Stage| match plan.stage(before.number) {
        None => Some("the new plan must list it, as cancelled if it is no longer wanted"),
        Some(now) if before.cancelled && !now.cancelled => {
            Some("it was cancelled, and no number is reused: add a new stage")
        }
        Some(now) if ledger.status(before) == StageStatus::Done && !now.cancelled && now != before => {
            Some("it is done, and a done stage is never edited: cancel it and add a new one")
        }
        Some(_) => None,
    };
    earlier.filter_map(|before| Some(format!("stage {}: {}", before.number, fault(before)?))).collect()
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::engine::ledger::Fact;

    pub fn stage(number: u32, depends_on: &[u32]) -> Value {
        json!({"number": number, "title": "t", "dependsOn": depends_on, "acceptance": "a",
            "testCases": {"success": "s", "boundary": "b", "failure": "f"},
            "steps": [{"action": "RED: x", "plannedPaths": ["tests/t.py"], "command": "t", "outcome": "fail"},
                      {"action": "GREEN: y", "plannedPaths": "./app/[id].py", "command": "t", "outcome": "Pass"}]})
    }

    pub fn plan(stages: &[Value]) -> Plan {
        Plan::read(&json!({"stages": stages})).unwrap()
    }

    #[test]
    fn every_fault_is_reported_at_once() {
        assert_eq!(faults(&plan(&[stage(1, &[]), stage(2, &[1])]), &Ledger::default()), [""; 0]);
        let mut bad = stage(3, &[1, 9]);
        bad["steps"][0]["action"] = json!("write a test");
        bad["steps"][1]["plannedPaths"] = json!(["src/*.py", "a/...", "../x", ".", "/etc/x"]);
        bad["steps"][1]["command"] =
            json!("test -z \"$(git status --porcelain)\" && git tag s3 && git show HEAD:.okstra/x");
        let found = faults(&plan(&[stage(1, &[3]), bad]), &Ledger::default()).join("\n");
        for fault in [
            "must be 2",
            "stage 9, which",
            "cycle",
            "`RED:`",
            "glob",
            "ellipsis",
            "`..`",
            "root",
            "not relative",
            "--check-clean",
            "tag",
            "git object",
        ] {
            assert!(found.contains(fault), "{fault} is not in:\n{found}");
        }
    }

    #[test]
    fn only_the_user_can_bypass_the_red_step() {
        let bypassed = plan(&[
            json!({"number": 1, "title": "t", "acceptance": "a", "tddExemption": "User_Bypass", "steps": [{"action": "edit"}]}),
        ]);
        let mut ledger = Ledger::default();
        assert!(faults(&bypassed, &ledger)[0].contains("--tdd-bypass"));
        ledger.apply(Fact::TddBypassed { stage: 1, reason: "generated".into() });
        assert!(faults(&bypassed, &ledger).is_empty());
    }

    #[test]
    fn a_new_plan_keeps_the_earlier_stages() {
        let mut ledger = Ledger::with_plan(plan(&[stage(1, &[]), stage(2, &[])]));
        ledger.finish(1, "h1");
        let mut edited = stage(1, &[]);
        edited["title"] = json!("another");
        let found = faults(&plan(&[edited.clone()]), &ledger);
        assert!(found[0].contains("never edited") && found[1].contains("must list it"), "{found:?}");
        edited["cancelled"] = json!(true);
        let replaced = plan(&[edited, stage(2, &[]), stage(3, &[])]);
        assert!(faults(&replaced, &ledger).is_empty());
        assert!(
            faults(&plan(&[stage(1, &[]), stage(2, &[]), stage(3, &[])]), &Ledger::with_plan(replaced))[0]
                .contains("no number is reused")
        );
    }
}
