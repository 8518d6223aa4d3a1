//! The Neovim plugin, in a headless Neovim.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::findings::tested::{BROKEN, mending, proven_branch};
use crate::support::{Running, World, agreeable, finding, list, text, workspace};

fn neovim(world: &World, commands: &[&str]) -> Running {
    let program = okstrad::support::env::Env::of_this_process().find_program("nvim").expect("nvim");
    let mut command = world.command(program);
    command.env("COMMANDS", json!(commands).to_string()).env("NOT_UTF8", OsStr::from_bytes(b"caf\xe9"));
    command
        .env("PLUGIN", workspace().join("assets/editors/nvim"))
        .env("DRIVER", workspace().join("tests/surfaces/neovim-driver.lua"));
    command.args(["--headless", "--clean", "-n", "--cmd", "lua vim.opt.runtimepath:append(vim.env.PLUGIN)"]);
    Running::start(command.args(["-c", "lua dofile(vim.env.DRIVER)", "-c", "qall!"]))
}

fn shown(editor: Running) -> Value {
    let ran = editor.finish().ok();
    assert_eq!(ran.stderr, "");
    ran.json()
}

/// Neovim 0.7 writes an empty list as `{}`.
fn texts(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(text).collect()
}

/// A change to review, with a finding that is upheld, one that is refuted and one that cites nothing.
fn with_a_change(quirk: &str) -> World {
    let world = World::new();
    let mut charged_twice = finding("수수료가 두 번 붙는다 💸");
    charged_twice["severity"] = json!("high");
    let cited = json!([{"path": "shop/pay.py", "line": 9}]);
    let mut sceptic = agreeable(&[json!({"summary": "Nothing says who is on call", "severity": "low"})]);
    sceptic["votes"] = json!([
        {"when": "wrong", "verdict": "REFUTED", "reason": "It does not.", "evidence": cited},
        {"verdict": "SURVIVES", "reason": "Line 16 is in the loop."},
    ]);
    world.worker(
        "a",
        quirk,
        &agreeable(&[charged_twice, json!({"summary": "A wrong claim", "evidence": cited})]),
    );
    world.worker("b", quirk, &sceptic);
    world.write("shop/pay.py", world.read("shop/pay.py") + "# reviewed\n");
    world
}

#[test]
#[ignore = "needs Neovim: .ci/steps/neovim"]
fn a_review_is_followed_across_a_kill_and_its_findings_stand_on_their_lines() {
    let world = with_a_change("during initial && gate held");
    let held = world.gate("held");
    let editor = neovim(&world, &["OkstraReview --quick --workers a,b look at the fee"]);
    held.reached_by(2);
    world.kill_daemon();
    held.open();
    let shown = shown(editor);

    let message = "수수료가 두 번 붙는다 💸\nfull consensus: raised by a\nb upheld: Line 16 is in the loop.";
    let marked = "order.total += fee(order.total)";
    assert_eq!(
        shown["diagnostics"],
        json!([{"place": "shop/pay.py:16", "marked": marked, "severity": "ERROR", "message": message}])
    );
    let quickfix = texts(&shown["quickfix"]);
    assert_eq!(
        quickfix[0],
        "shop/pay.py:16 #1 수수료가 두 번 붙는다 💸 [full consensus: raised by a; b upheld]"
    );
    assert!(quickfix.len() == 2 && quickfix[1].starts_with(":0 #2 Nothing says"), "{quickfix:?}");
    assert!(texts(&shown["said"]).pop().unwrap().starts_with("okstra: 2 findings, and 1 refuted."));
    assert_eq!(world.launches().iter().filter(|launch| launch.ends_with("initial")).count(), 2);
}

#[test]
#[ignore = "needs Neovim: .ci/steps/neovim"]
fn findings_follow_unsaved_edits_and_refuted_ones_are_shown_on_request() {
    let world = with_a_change("");
    world.okstra("review --quick --workers a,b").ok();
    let commands = [
        "lua require('okstra').setup({show_refuted = true})",
        "edit shop/pay.py",
        "call append(0, ['', '', ''])",
        "OkstraShow",
    ];
    let shown = shown(neovim(&world, &commands));
    let places = list(&shown["diagnostics"])
        .iter()
        .map(|each| format!("{} {}", text(&each["place"]), text(&each["severity"])));
    assert_eq!(places.collect::<Vec<_>>(), ["shop/pay.py:19 ERROR", "shop/pay.py:12 HINT"]);
    assert_eq!(texts(&self::shown(neovim(&world, &["OkstraShow", "OkstraClear"]))["diagnostics"]), [""; 0]);
}

#[test]
#[ignore = "needs Neovim: .ci/steps/neovim"]
fn progress_is_told_a_review_can_be_cancelled_and_errors_say_what_to_do() {
    let world = with_a_change("gate held");
    let _held = world.gate("held");
    let cancels = "autocmd User OkstraProgress if v:lua.require'okstra'.status() =~ 'analysis' | execute 'OkstraCancel' | endif";
    let commands = [
        "OkstraReview --bass main",
        "OkstraShow no-such",
        cancels,
        "OkstraReview --workers=a,b",
        "lua require('okstra').setup({program = 'no-okstra'})",
        "OkstraReview",
    ];
    let shown = shown(neovim(&world, &commands));
    let said = texts(&shown["said"]).join("\n");
    for part in [
        "usage: :OkstraReview",
        "`okstra status` lists",
        "okstra: analysis: 0/2",
        " cancelled.",
        "no-okstra was not found",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
    assert_eq!(world.json("status")["tasks"][0]["state"], "cancelled");
}

#[test]
#[ignore = "needs Neovim: .ci/steps/neovim"]
fn the_finding_under_the_cursor_is_shown_fixed_and_dismissed() {
    let world = proven_branch(mending());
    let commands = [
        "edit refund.sh",
        "OkstraShow",
        "OkstraFinding",
        "2",
        "OkstraFinding",
        "lua vim.notify(table.concat(vim.fn.getline(1, '$')))",
        "close",
        "lua vim.fn.confirm = function() vim.notify(table.concat(vim.fn.getline(1, '$'))) return 1 end",
        "OkstraFix",
        "OkstraDismiss 1 it is meant",
    ];
    let shown = shown(neovim(&world, &commands));
    let said = texts(&shown["said"]).join("\n");
    for part in
        ["put the cursor on one", "sh tests/refund.sh", "+refund()", "changed refund.sh", "#1 is dismissed"]
    {
        assert!(said.contains(part), "{part}: {said}");
    }
    assert_eq!(texts(&shown["quickfix"]), [""; 0]);
    assert_eq!(world.read("refund.sh"), BROKEN.replace("+ 30", "+ 0"));
}
