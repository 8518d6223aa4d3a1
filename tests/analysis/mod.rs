//! Analysis runs, from the request to the report.

mod briefs;
mod check;
mod checkout;
mod configuration;
mod critic;
mod evidence;
mod failures;
mod following;
mod limits;
mod model_written;
mod own_repository;
mod reports;
mod rounds;
mod snapshot;
mod spares;
mod tasks;
mod view;
mod workers;

use serde_json::Value;

use crate::support::{World, agreeable, finding, list, text};

/// One worker `a` with one finding: with `--quick --workers a`, the cheapest run there is.
fn with_one_worker(quirk: &str) -> World {
    let world = World::new();
    world.worker("a", quirk, &agreeable(&[finding("The fee is added on each try")]));
    world
}

const ALONE: &str = "run --quick --workers a";

/// One field of each row.
fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    list(rows).iter().map(|row| text(&row[field])).collect()
}

#[track_caller]
pub fn assert_holds(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "expected {part:?} in:\n{whole}");
}
