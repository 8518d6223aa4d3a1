//! `okstra review`, reproductions and rechecks.

mod base;
mod context;
pub mod coverage;
mod diff;
mod incomplete;
mod process;
mod proof;
mod range;
mod replies;
mod reproduction;
mod screen;

use serde_json::{Value, json};

use crate::support::{RECORD, World, agreeable, list, text};

/// Three workers that keep their prompts, and uphold whatever they are asked about. Only `a` finds anything.
fn reviewers(findings: &[Value]) -> World {
    let world = World::new();
    for (name, own) in [("a", findings), ("b", &[]), ("c", &[])] {
        world.worker(name, RECORD, &agreeable(own));
    }
    world
}

fn finding_at(summary: &str, path: &str, line: u32, quote: &str) -> Value {
    json!({"summary": summary, "severity": "high", "evidence": [{"path": path, "line": line, "quote": quote}]})
}

/// What the latest review left out, sorted, each as `path: reason`.
fn left_out(world: &World) -> Vec<String> {
    let line = |file: &Value| {
        let kind = if file["isSource"] == true { " (source)" } else { "" };
        format!("{}: {}{kind}", text(&file["path"]), text(&file["reason"]))
    };
    let mut lines: Vec<_> = list(&world.report()["header"]["review"]["leftOut"]).iter().map(line).collect();
    lines.sort();
    lines
}
