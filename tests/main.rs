//! End-to-end tests: the real binaries, with real git, SQLite and processes, each test in a world of its own.
#![allow(dead_code, unused_imports, reason = "the suites are being filled in")]

mod support;

mod analysis;
mod first_use;
mod hosts;
mod lead;
mod real_cli;
mod reliability;
