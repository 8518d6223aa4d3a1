//! `okstra review`, reproductions and rechecks.

mod range;
mod reproduction;

use serde_json::{Value, json};

use crate::support::{RECORD, World, agreeable};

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
