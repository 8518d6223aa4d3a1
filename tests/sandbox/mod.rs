//! The sandbox, under each mechanism. Every attempt to get out is aimed at a file or a listener of the test's own.
#![cfg(target_os = "linux")]

mod acp;
mod dependencies;
mod escapes;
mod planted;
mod projects;
mod settings;
mod writers;

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde_json::{Value, json};

use crate::support::{World, finding, list, text};

const ASK: &str = "run --quick --type error-analysis --reproduce why";

/// Runs `test` on a thread whose processes cannot make a user namespace, as in Docker, nor any of these calls.
fn without_user_namespaces(also_refused: &[i64], test: impl FnOnce() + Send) {
    let flag = libc::CLONE_NEWUSER as u64;
    let has_flag =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag).unwrap();
    let rule = SeccompRule::new(vec![has_flag]).unwrap();
    let mut calls =
        BTreeMap::from([libc::SYS_unshare, libc::SYS_clone].map(|call| (call, vec![rule.clone()])));
    calls.extend(also_refused.iter().map(|call| (*call, Vec::new())));
    let (refuse, machine) =
        (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter: BpfProgram =
        SeccompFilter::new(calls, SeccompAction::Allow, refuse, machine).unwrap().try_into().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            test();
        });
    });
}

/// With the best mechanism that needs nothing installed, and then with Landlock.
fn with_and_without_namespaces(test: impl Fn() + Sync) {
    test();
    without_user_namespaces(&[], &test);
}

/// A world whose one worker reports a defect, with the test that `set_test` gives.
fn world() -> World {
    let world = World::new();
    world.configure(&format!("[providers.a]\ncommand = [\"cat\", {:?}]", world.dir.join("reply.json")));
    world
}

/// The test is made to fail, so that its output is kept.
fn set_test(world: &World, script: &str) {
    let mut found = finding("It is wrong");
    found["repro"] =
        json!({"files": [], "command": format!("{script}\nexit 1"), "expectOutput": "never printed"});
    world.write("../reply.json", json!({"findings": [found]}).to_string());
}

fn reproduction(world: &World) -> Value {
    list(&world.report()["findings"])[0]["reproduction"].clone()
}

/// What a model's test printed.
#[track_caller]
fn confined(world: &World, script: &str) -> String {
    set_test(world, script);
    world.okstra(&format!("{ASK} --approve-setup")).ok();
    text(&reproduction(world)["log"]).into()
}
