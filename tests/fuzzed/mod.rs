//! The fuzzers' checks, on the inputs that they start from and on each that once failed. `scripts/fuzz` runs the fuzzers.

mod framing;
mod results;
mod streams;

use crate::support::workspace;

fn check_each(folders: &[&str], check: fn(&[u8])) {
    for folder in folders {
        let inputs = std::fs::read_dir(workspace().join("tests/fixtures").join(folder)).unwrap();
        for path in inputs.map(|entry| entry.unwrap().path()) {
            println!("{}", path.display());
            check(&std::fs::read(path).unwrap());
        }
    }
}

#[test]
fn the_result_readers_hold_on_every_kept_input() {
    check_each(&["model-written", "fuzzed/results"], results::check);
}

#[test]
fn the_stream_readers_hold_on_every_kept_input() {
    check_each(&["streams", "fuzzed/streams"], streams::check);
}

#[test]
fn the_framing_holds_on_every_kept_input() {
    check_each(&["fuzzed/framing"], framing::check);
}
