//! Follow-ups, and the `todo` tasks that they become.

use serde_json::{Value, json};

use super::fields;
use crate::support::{RECORD, World, finding, text};

fn after_a_run() -> World {
    let world = World::new();
    let follow_ups = json!([
        {"title": "Find unpaid orders", "reason": "Some were never charged.", "scope": "shop/orders.py", "newTaskId": "Unpaid Orders",
            "origin": "open-question", "suggestedType": "error-analysis", "priority": "p0", "autoSpawn": true},
        {"title": "Round the fee", "newTaskId": "../fee", "origin": "whim", "suggestedType": "implementation", "priority": "urgent"}]);
    let replies = json!({"initial": {"findings": [finding("Twice")]}, "report": {"conclusion": "Twice.", "followUps": follow_ups}});
    world.worker("a", RECORD, &json!({"replies": replies}));
    world.okstra("run --workers a --task-key bugs/fee why").ok().says("FU-001");
    world
}

fn todo(world: &World) -> Vec<String> {
    let tasks = fields(&world.json("status")["tasks"], &["todo", "taskKey"]);
    let mut keys: Vec<_> =
        tasks.iter().filter_map(|task| task.strip_prefix("true ")).map(String::from).collect();
    keys.sort();
    keys
}

fn row(id: &str) -> Value {
    json!({"newTaskId": id, "title": format!("Do {id}"), "suggestedType": "feature-analysis", "autoSpawn": true})
}

#[test]
fn a_marked_row_is_a_todo_task_when_the_run_ends_and_starts_from_its_edited_stub() {
    let world = after_a_run();
    assert_eq!(
        fields(
            &world.report()["followUps"],
            &["id", "origin", "newTaskId", "suggestedType", "priority", "autoSpawn"]
        ),
        [
            "FU-001 open-question unpaid-orders error-analysis P0 true",
            "FU-002 scope-boundary fee-2 requirements-discovery P2 false"
        ]
    );
    assert_eq!(todo(&world), ["shop:bugs:unpaid-orders"]);
    world.okstra("status unpaid-orders").ok().says("is todo: Find unpaid orders");

    let stub = ".okstra/tasks/bugs/unpaid-orders/stub-brief.md";
    world.write(stub, world.read(stub) + "\nOnly those since March.\n");
    let again = world.json("spawn-followups");
    assert_eq!(fields(&again["followUps"], &["id", "status"]), ["FU-001 existing", "FU-002 skipped"]);
    assert_eq!(world.json("run --quick --workers a --task-key unpaid-orders")["taskType"], "error-analysis");
    let prompt = world.seen_at("a", "initial", 2).prompt;
    assert!(
        prompt.contains("Some were never charged.") && prompt.contains("Only those since March."),
        "{prompt}"
    );
    assert_eq!(todo(&world), [""; 0]);
}

#[test]
fn each_rows_command_starts_its_task_and_a_lost_stub_comes_from_the_store() {
    let world = after_a_run();
    let command = world.report()["followUps"][1]["command"].take();
    world.sh(text(&command));
    assert_eq!(world.report()["header"]["taskKey"], "shop:bugs:fee-2");
    world.sh("rm -r .okstra; okstra run --quick --task-key unpaid-orders");
    assert_eq!(world.report()["header"]["title"], "Find unpaid orders");
}

#[test]
fn a_file_gives_rows_of_ones_own_in_another_group() {
    let world = after_a_run();
    world.write("../rows.json", json!({"followUps": [row("one"), row("One"), row("two")]}).to_string());
    world.okstra("spawn-followups ../rows.json").exits(1).says("--parent-task-key");
    world.okstra("spawn-followups ../rows.json --parent-task-key absent").exits(1).says("no task `absent`");
    world.okstra("spawn-followups ../rows.json --parent-task-key fee --task-group a/b").exits(2);
    let spawned = world.json("spawn-followups ../rows.json --parent-task-key fee --task-group later");
    assert_eq!(fields(&spawned["followUps"], &["status"]), ["created", "existing", "created"]);
    assert!(world.read(text(&spawned["followUps"][2]["brief"])).contains("of shop:bugs:fee (manual, P2)"));

    let exported = text(&world.json("status fee")["report"]["json"]).to_owned();
    world.write(&exported, world.read(&exported).replace(r#""autoSpawn": false"#, r#""autoSpawn": true"#));
    world.okstra(&format!("spawn-followups {exported}")).ok().says("FU-001 existing").says("FU-002 created");
    assert_eq!(
        todo(&world),
        ["shop:bugs:fee-2", "shop:bugs:unpaid-orders", "shop:later:one", "shop:later:two"]
    );
}

#[test]
fn an_invalid_row_creates_nothing_and_every_fault_is_named() {
    let world = after_a_run();
    let wrong = json!({"newTaskId": "../..", "origin": "whim", "priority": "P9", "suggestedType": [], "autoSpawn": "maybe"});
    world.write(
        "../rows.json",
        json!({"header": {"taskKey": "fee"}, "followUps": [row("good"), wrong, 7]}).to_string(),
    );
    let refused = world.okstra("spawn-followups ../rows.json").exits(1);
    for field in
        ["`newTaskId`", "`origin`", "it has no `title`", "`suggestedType`", "`priority`", "`autoSpawn`"]
    {
        assert!(refused.stderr.contains(&format!("FU-002: {field}")), "{refused}");
    }
    refused.says("FU-003").says("Nothing was created");
    for (content, why) in [("{", "not JSON"), ("[]", "no list of `followUps`")] {
        world.write("../rows.json", content);
        world.okstra("spawn-followups ../rows.json").exits(1).says(why);
    }
    assert_eq!(todo(&world), ["shop:bugs:unpaid-orders"]);
    assert!(!world.repo.join(".okstra/tasks/bugs/good").exists());
}
