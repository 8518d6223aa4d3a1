//! Which changed files the workers saw, and the second look at those that none saw.

use super::*;

/// A change whose diff is too long for a prompt: only `a.py` is pasted.
pub fn write_large_change(world: &World) {
    for name in ["a", "b", "c", "d"] {
        let lines: String =
            (0..700).map(|n| format!("line_{n}_of_{name} = 'some words to make it long'\n")).collect();
        world.write(format!("{name}.py"), lines);
    }
}

pub fn coverage(world: &World) -> Vec<String> {
    let line = |file: &Value| format!("{} {}", text(&file["path"]), text(&file["seen"]));
    list(&world.report()["header"]["review"]["coverage"]).iter().map(line).collect()
}

/// A stand-in for Codex that finds nothing, and during its analysis reports `commands`, each with its exit code.
fn codex_running(world: &World, commands: &[(&str, i32)]) {
    let completed = |item: Value| json!({"type": "item.completed", "item": item}).to_string();
    let ran = |(command, code): &(&str, i32)| {
        completed(json!({"type": "command_execution", "command": command, "exit_code": code}))
    };
    let commands = commands.iter().map(ran).collect::<Vec<_>>().join("\n");
    let reply = completed(json!({"type": "agent_message", "text": r#"{"findings": []}"#}));
    let end = json!({"type": "turn.completed", "usage": {}});
    let find_diff = r#"diff=$(sed -n 's/.*"diffFile": "\(.*\)".*/\1/p' "$OKSTRA_INPUT")"#;
    world.program(
        "codex",
        &format!("{RECORD}{find_diff}\nduring initial && cat <<EOF\n{commands}\nEOF\ncat <<'EOF'\n{reply}\n{end}\nEOF"),
    );
}

#[test]
fn a_file_that_nobody_saw_is_shown_in_a_second_look() {
    let world = World::new();
    write_large_change(&world);
    // The lines of the diff are those of c.py, and the first few of d.py.
    codex_running(&world, &[("cat ./b.py", 0), ("sed -n 1411,2130p $diff", 0), ("cat d.py", 1)]);
    world.okstra("review --quick --workers codex --fail-on high").exits(4).says("Not reviewed: d.py.");
    assert_eq!(coverage(&world), ["a.py shown", "b.py opened", "c.py opened", "d.py unseen"]);

    world.okstra("review --workers codex --fail-on high").ok();
    assert_eq!(coverage(&world), ["a.py shown", "b.py opened", "c.py opened", "d.py shown"]);
    let prompt = world.seen("codex", "critic").prompt;
    assert!(prompt.contains("+line_699_of_d") && !prompt.contains("_of_a"));
    world.okstra("report --format markdown").says("What the workers saw");
}

#[test]
fn what_the_second_look_leaves_unread_makes_the_review_incomplete() {
    let world = World::new();
    write_large_change(&world);
    codex_running(&world, &[]);
    world.okstra("review --workers codex --fail-on high").exits(4).says("Not reviewed: c.py, d.py.");
    assert!(world.seen("codex", "critic").prompt.contains("c.py (lines 1411 to 2115)"));
}

#[test]
fn a_diff_that_is_handed_over_counts_as_read_unless_the_worker_says_otherwise() {
    let world = World::new();
    write_large_change(&world);
    let nits = [1, 2].map(|n| json!({"summary": format!("Nit {n}"), "severity": "low"}));
    let skipping = json!({"findings": nits, "unreadFiles": ["d.py"]});
    world.worker("groups-only", "", &json!({"replies": {"initial": skipping}}));
    world.worker(
        "looks",
        "",
        &json!({"replies": {"initial": skipping, "grouping": {"groups": [], "findings": []}}}),
    );
    world.okstra("review --workers groups-only --fail-on high").exits(4);
    assert_eq!(coverage(&world), ["a.py shown", "b.py handed-over", "c.py handed-over", "d.py unseen"]);
    world.okstra("review --workers looks --fail-on high").ok();
    assert_eq!(coverage(&world)[3], "d.py shown");
}
