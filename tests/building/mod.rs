//! From a request to a pull request.

mod approval;
mod audit;
mod by_hand;
mod checklist;
mod checkout;
mod corrections;
mod crashes;
mod executor;
mod gates;
mod handoff;
mod hooks;
mod languages;
mod ledger;
mod options;
mod own_repository;
mod plans;
mod publishing;
mod real_cli;
mod reconcile;
mod test_gates;
mod uncommitted;
mod verification;
mod whole_way;

use serde_json::{Value, json};

use crate::support::{Ran, World, list, text};

/// Shell for a worker's quirk. `$n` is the stage that it works on, and `implement` does that stage right.
const VERBS: &str = r#"n=${PWD##*-}
executing() { [ "$OKSTRA_AUDIENCE" = implementation-executor ]; }
verifying() { [ "$OKSTRA_AUDIENCE" = implementation-verifier ]; }
implement() { echo "grep -q right part$n.txt" >tests/part$n.sh; echo right >part$n.txt; }
"#;

pub const IMPLEMENT: &str = "executing && implement";

/// Keeps its calls and the last body. It has one pull request once that was created.
const GH: &str = r#"echo "$*" >>"$WORLD/gh-calls"
case "$1 $2" in
'pr list') if [ -f "$WORLD/pr-body" ]; then echo '[{"url": "https://example.com/pull/7"}]'; else echo '[]'; fi ;;
'pr create') while [ "$1" != --body-file ]; do shift; done; cp "$2" "$WORLD/pr-body"; echo https://example.com/pull/7 ;;
*) exit 2 ;;
esac"#;

/// A stage that `implement` completes.
pub fn stage(number: u32, depends_on: &[u32]) -> Value {
    let (test, code) = (format!("tests/part{number}.sh"), format!("part{number}.txt"));
    let mut stage = stage_of(&test, &code, &format!("sh {test}"));
    (stage["number"], stage["dependsOn"]) = (json!(number), json!(depends_on));
    stage["title"] = json!(format!("Add part {number}"));
    stage
}

fn stage_of(test: &str, code: &str, command: &str) -> Value {
    json!({"number": 1, "title": "Add a part", "dependsOn": [], "acceptance": "The part is right.",
        "testCases": {"success": "right", "boundary": "empty", "failure": "wrong"},
        "steps": [{"action": "RED: test the part", "plannedPaths": [test], "command": command, "outcome": "FAIL"},
                  {"action": "GREEN: write the part", "plannedPaths": [code], "command": command, "outcome": "PASS"}]})
}

fn plan(stages: &[Value]) -> Value {
    json!({"title": "Add the parts", "summary": "One file for each part.", "stages": stages})
}

pub fn fork_and_join() -> Value {
    plan(&[stage(1, &[]), stage(2, &[]), stage(3, &[1, 2])])
}

/// A script for a worker that plans this, and upholds whatever it is asked about.
pub fn planning(plan: &Value) -> Value {
    json!({"replies": {"plan": plan}, "votes": [{"verdict": "SURVIVES", "reason": "It holds."}],
        "turns": [{"audience": "acceptance-worker", "reply": {"verdict": "PASS", "findings": []}}]})
}

/// A verifier's result with one blocker, in the first line of `path`.
fn blocked_by(summary: &str, path: &str) -> Value {
    json!({"verdict": "FAIL", "findings": [{"summary": summary, "severity": "high", "blocking": true,
        "suggestion": "Make it so.", "evidence": [{"path": path, "line": 1}]}]})
}

const TASK_BRANCH: &str = "okstra/general/parts/task";
pub const IMPLEMENTATION: &str = "run --type implementation --task-key parts";
pub const VERIFICATION: &str = "run --type final-verification --task-key parts";

/// A world with a bare remote, a scripted `gh`, and the task `parts`. `a` executes, and the others verify.
pub struct Site(World);

impl std::ops::Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Site {
    pub fn staffed(quirk: &str, scripts: &[Value]) -> Self {
        let world = World::new();
        for (name, script) in ["a", "b", "c"].iter().zip(scripts) {
            world.worker(name, &format!("{VERBS}{quirk}"), script);
        }
        world.program("gh", GH);
        world.sh("git init -q --bare ../remote.git; git remote add origin \"$WORLD/remote.git\"; git push -q origin main");
        Self(world)
    }

    fn new(quirk: &str) -> Self {
        Self::staffed(quirk, &[planning(&fork_and_join()), planning(&fork_and_join())])
    }

    pub fn approved(quirk: &str, stages: &[Value]) -> Self {
        Self::new(quirk).approving(stages)
    }

    #[track_caller]
    pub fn approving(self, stages: &[Value]) -> Self {
        self.import(&plan(stages)).ok();
        self.json("approve parts");
        self
    }

    /// With these stages done and accepted.
    fn accepted(stages: &[Value]) -> Self {
        let site = Self::approved(IMPLEMENT, stages);
        site.okstra(IMPLEMENTATION).ok();
        site.okstra(VERIFICATION).ok();
        site
    }

    fn import(&self, plan: &Value) -> Ran {
        self.write("../plan.json", plan.to_string());
        self.okstra("plan import parts ../plan.json")
    }

    fn hook(&self, name: &str, body: &str) {
        let path = self.write(format!(".git/hooks/{name}"), format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn settings(&self, project: &Value) {
        self.write(".okstra/project.json", project.to_string());
    }

    fn stages(&self) -> Vec<Value> {
        list(&self.json("stage-map parts")["stages"]).to_vec()
    }

    fn statuses(&self) -> Vec<String> {
        self.stages().iter().map(|stage| text(&stage["status"]).into()).collect()
    }

    pub fn head(&self, stage: usize) -> String {
        text(&self.stages()[stage - 1]["headCommit"]).into()
    }

    /// In the latest report, the gates of the first stage that did not pass: for each round, `id status`.
    fn gates_not_passed(&self) -> Vec<Vec<String>> {
        let not_passed = |round: &Value| {
            let gates = list(&round["gates"]).iter().filter(|gate| gate["status"] != "passed");
            gates.map(|gate| format!("{} {}", text(&gate["id"]), text(&gate["status"]))).collect()
        };
        list(&self.report()["stages"][0]["rounds"]).iter().map(not_passed).collect()
    }

    fn count(&self, launch: &str) -> usize {
        self.launches().iter().filter(|each| *each == launch).count()
    }

    fn refs(&self) -> String {
        self.sh("git for-each-ref")
    }

    fn remote(&self, git_words: &str) -> String {
        self.sh(&format!("git -C ../remote.git {git_words}"))
    }

    /// Gives the command that an answer names as the next.
    #[track_caller]
    fn follow(&self, answer: &Value) -> Ran {
        self.okstra(&format!("{} --json", text(&answer["nextCommand"]).trim_start_matches("okstra ")))
    }
}
