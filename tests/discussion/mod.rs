//! Discussions: the record, its research, its revisions, and the tasks that follow them.

mod by_hand;
mod crashes;
mod failures;
mod follow_ups;
mod memory;
mod positions;
mod races;
mod refusals;
mod terminal;
mod whole_way;

use serde_json::{Value, json};

use crate::support::{Ran, World, finding, list, text};

const DISPUTED: &str = "수수료는 재시도마다 다시 붙는다";
const OBJECTION: &str = "게이트웨이가 중복을 거른다";
const ASKED: &str = "환불도 범위에 넣을까요?";
const REPLY: &str = "큐가 낫습니다.\n\n1. shop/pay.py:16 adds the fee in the loop.";

/// The workers `a` to `d`. In the first cycle `a` raises a claim that `b` disputes, and asks the user a question.
/// In later ones each finds one new thing. `quirk` is shell that each runs first.
pub fn panel(quirk: &str) -> World {
    let world = World::new();
    let later = r#"during initial && ! grep -q '"cycle": 1' "$OKSTRA_INPUT" && exec cat "$WORLD/later-$OKSTRA_WORKER.json""#;
    let quirk = format!("{quirk}\nduring question && exec cat \"$WORLD/reply\"\n{later}");
    world.write("../reply", REPLY);
    let cited = &finding("")["evidence"];
    for name in ["a", "b", "c", "d"] {
        let mut first = json!({"summary": format!("{name} looked at the loop"), "findings": []});
        let mut votes = vec![json!({"verdict": "SURVIVES", "reason": "It holds.", "evidence": cited})];
        if name == "a" {
            (first["findings"], first["questions"]) =
                (json!([finding(DISPUTED)]), json!([{"question": ASKED, "why": "It doubles the work."}]));
        } else if name == "b" {
            let against = json!({"when": DISPUTED, "verdict": "REFUTED", "basis": "counter-evidence", "reason": OBJECTION, "evidence": cited});
            votes.insert(0, against);
        }
        world.worker(name, &quirk, &json!({"replies": {"initial": first}, "votes": votes}));
        let mut found = finding(&format!("later-{name} {name}{name}{name}"));
        found["evidence"] = json!([{"note": format!("{name} reasons so")}]);
        world.write(format!("../later-{name}.json"), json!({"findings": [found]}).to_string());
    }
    world
}

/// The discussion of the task `talk`.
struct Talk<'a>(&'a World);

impl<'a> Talk<'a> {
    /// Driven by the daemon, with its subject confirmed.
    #[track_caller]
    fn open(world: &'a World) -> Self {
        let opened = world.okstra(
            "run --type discussion --task-key talk --workers a,b,c --max-rounds 1 'How to retry?' --json",
        );
        assert_eq!(opened.exits(3).json()["waitingFor"], "subject");
        let talk = Self(world);
        talk.id("confirm-subject --subject 'Payment retries' --question 'Queue or loop?'");
        talk
    }

    /// `words` are the verb and its flags.
    #[track_caller]
    fn say(&self, words: &str) -> Ran {
        self.0.okstra(&format!("discussion {words} talk"))
    }

    #[track_caller]
    fn json(&self, words: &str) -> Value {
        self.say(&format!("{words} --json")).ok().json()
    }

    #[track_caller]
    fn id(&self, words: &str) -> String {
        text(&self.json(words)["id"]).into()
    }

    /// Lets the daemon go on, and returns what it then waits for.
    #[track_caller]
    fn go_on(&self) -> String {
        text(&self.0.okstra("run --type discussion --task-key talk --json").exits(3).json()["waitingFor"])
            .into()
    }

    #[track_caller]
    fn wait(&self) -> String {
        text(&self.0.okstra("wait talk --json").exits(3).json()["waitingFor"]).into()
    }

    /// The least that can be completed.
    #[track_caller]
    fn fill(&self, requirement: &str) {
        self.id(&format!("add-requirement --author user --text '{requirement}' --observe 'a test'"));
        self.id("add-scope --kind in-scope --author leader --text shop/pay.py");
        self.id("add-scope --kind excluded --author user --text none");
    }

    #[track_caller]
    fn version(&self) -> String {
        text(&self.json("draft")["version"]).into()
    }

    #[track_caller]
    fn complete(&self, direction: &str) -> Value {
        self.json(&format!(
            "confirm-completion --draft-version {} --direction '{direction}' --risk 'more parts'",
            self.version()
        ))
    }

    /// Each entry without its time.
    #[track_caller]
    fn record(&self) -> Vec<String> {
        let line = |entry: &Value| {
            format!("{} {} {}", text(&entry["id"]), text(&entry["author"]), text(&entry["kind"]))
        };
        list(&self.json("record")["entries"]).iter().map(line).collect()
    }

    #[track_caller]
    fn refuses(&self, words: &str, code: i32, why: &str) {
        let before = self.json("record");
        self.say(words).exits(code).says(why);
        assert_eq!(self.json("record"), before, "{words}");
    }

    /// Each link as `task revision status`.
    #[track_caller]
    fn links(&self) -> Vec<String> {
        let line = |link: &Value| ["targetTask", "revision", "status"].map(|key| text(&link[key])).join(" ");
        list(&self.json("links")["links"]).iter().map(line).collect()
    }
}

/// A valid plan of one stage.
fn plan(title: &str) -> Value {
    let step = |action: &str, path: &str, outcome: &str| json!({"action": action, "plannedPaths": [path], "command": "true", "outcome": outcome});
    json!({"title": title, "stages": [{"number": 1, "title": title, "dependsOn": [], "acceptance": "The fee is charged once.",
        "testCases": {"success": "one try", "boundary": "three tries", "failure": "no try works"},
        "steps": [step("RED: test it", "tests/test_pay.py", "fail"), step("GREEN: do it", "shop/pay.py", "pass")]}]})
}

#[track_caller]
pub fn import_plan(world: &World, task: &str, title: &str) {
    world.write("../plan.json", plan(title).to_string());
    world.json(&format!("plan import {task} ../plan.json"));
}
