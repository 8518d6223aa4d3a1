#![no_main]

#[path = "../../tests/fuzzed/streams.rs"]
mod streams;

libfuzzer_sys::fuzz_target!(|input: &[u8]| streams::check(input));
