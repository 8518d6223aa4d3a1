//! What the tests share. Nothing here sleeps to let something happen: it waits for the event, with a deadline.

mod ran;
mod records;
mod repositories;
pub mod terminal;
mod waiting;
mod world;

pub use ran::{Ran, Running};
pub use records::{RECORD, finding_about};
pub use waiting::{Gate, PATIENCE, wait_for};
pub use world::{World, okstra_program, okstrad_program};

use std::path::Path;

use serde_json::{Value, json};

/// The top of okstra's own repository.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A finding that cites a real line of the test repository's `shop/pay.py`.
pub fn finding(summary: &str) -> Value {
    json!({"summary": summary, "evidence": [{"path": "shop/pay.py", "line": 16, "quote": "order.total += fee(order.total)"}]})
}

/// A script for a worker that raises these findings and upholds everybody else's.
pub fn agreeable(findings: &[Value]) -> Value {
    json!({"replies": {"initial": {"findings": findings}}, "votes": [{"verdict": "SURVIVES", "reason": "It holds."}]})
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value:#}"))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value:#}"))
}

/// Each finding of a report as `summary: class`, sorted.
pub fn classes(report: &Value) -> Vec<String> {
    let line =
        |finding: &Value| format!("{}: {}", text(&finding["summary"]), text(&finding["classification"]));
    let mut classes: Vec<_> = list(&report["findings"]).iter().map(line).collect();
    classes.sort();
    classes
}

/// One worker's attempts in a run's status, each as `kind state`.
pub fn attempts_of(status: &Value, worker: &str) -> Vec<String> {
    let own = list(&status["attempts"]).iter().filter(|attempt| attempt["worker"] == worker);
    own.map(|attempt| format!("{} {}", text(&attempt["dispatchKind"]), text(&attempt["state"]))).collect()
}
