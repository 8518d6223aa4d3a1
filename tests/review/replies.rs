//! A grave finding reaches the gate however its reply is written and its evidence spelled.

use serde_json::{Value, json};

use super::{finding_at, reviewers};
use crate::support::{World, agreeable, attempts_of, classes, finding_about, list, text};

const CHANGE: &str = "git checkout -qb topic; printf 'fee = 3\\n\\ntax = 4\\n' >fee.py";
const GATED: &str = "review --quick --fail-on high";

/// Each citation of the only finding, as `status path:line side`.
fn checked(world: &World) -> Vec<String> {
    let line = |cited: &Value| {
        let side = cited["side"].as_str().unwrap_or("head");
        format!("{} {}:{} {side}", text(&cited["status"]), text(&cited["path"]), cited["line"])
    };
    list(&world.report()["findings"][0]["sources"][0]["claim"]["evidence"]).iter().map(line).collect()
}

#[test]
fn a_severity_that_stays_unreadable_is_asked_for_again_and_then_fails_the_gate() {
    for severity in [json!("dire"), Value::Null] {
        let mut found = finding_at("The fee is wrong", "fee.py", 1, "fee = 3");
        found["severity"] = severity;
        let world = reviewers(&[found]);
        world.sh(CHANGE);
        world.okstra("review --quick --fail-on critical").exits(4);
        assert!(world.seen_at("a", "initial", 2).prompt.contains("\"The fee is wrong\" has"));
        assert_eq!(finding_about(&world.report(), "fee")["severity"], "critical");
    }
}

#[test]
fn findings_that_stay_unreadable_make_the_review_incomplete() {
    let world = World::new();
    let cut_short = r#"during initial && echo '{"findings": []} {"findings": [{"summary": "The fee' && exit"#;
    for (name, quirk) in [("a", cut_short), ("b", ""), ("c", "")] {
        world.worker(name, quirk, &agreeable(&[]));
    }
    world.sh(CHANGE);
    world.okstra(GATED).exits(4).says("The findings of a could not be read");
    assert_eq!(world.report()["verdict"]["direction"], "incomplete");
    assert_eq!(attempts_of(&world.json("review --quick"), "a"), ["initial error"; 2]);
}

#[test]
fn only_particular_code_that_the_change_leaves_refutes_a_grave_finding() {
    let against = [
        ("nothing", json!([]), "contested"),
        ("a bare path", json!([{"path": "fee.py"}]), "unverified"),
        ("one character", json!([{"path": "fee.py", "line": 1, "quote": "e"}]), "unverified"),
        ("a blank line", json!([{"path": "fee.py", "line": 2}]), "contested"),
        ("a line number", json!([{"path": "fee.py", "line": 3}]), "contested"),
        (
            "a deleted guard",
            json!([{"path": "shop/pay.py", "line": 13, "quote": "if order.paid:"}]),
            "contested",
        ),
        ("code", json!([{"path": "b/fee.py", "line": 3, "quote": "+tax = 4"}]), "worker-unique"),
    ];
    let misquoted =
        against.clone().map(|(name, ..)| finding_at(&format!("Met with {name}"), "fee.py", 1, "fee = 30"));
    let votes = against.clone().map(
        |(name, cited, _)| json!({"when": format!("with {name}"), "verdict": "REFUTED", "evidence": cited}),
    );
    let world = World::new();
    world.worker("a", "", &agreeable(&misquoted));
    world.worker("b", "", &json!({"votes": votes}));
    world.sh(&format!("{CHANGE}; grep -v 'if order.paid' shop/pay.py >../pay.py; cp ../pay.py shop"));
    world.okstra(GATED).exits(4);
    let mut expected = against.map(|(name, _, class)| format!("Met with {name}: {class}"));
    expected.sort();
    assert_eq!(classes(&world.report()), expected);
}

#[test]
fn a_quote_is_found_wherever_the_worker_could_have_seen_it() {
    let cite = |path: &str, line: u32, quote: &str| json!({"path": path, "line": line, "quote": quote});
    let cases = [
        (cite("shop/billing.py", 13, "-    if order.paid:"), "verified shop/pay.py:13 base"),
        (cite("a/shop/pay.py", 4, "FEE_RATE = 0.03"), "verified shop/pay.py:4 base"),
        (cite("a/gone.py", 1, ""), "located gone.py:1 base"),
        (cite("billing.py", 5, "ATTEMPTS = 3"), "verified shop/billing.py:5 head"),
        (cite("lib/rate.py", 1, "rate = 2"), "verified lib/rate.py:1 head"),
        (cite("a/lib/rate.py", 1, "-rate = 1"), "verified lib/rate.py:1 base"),
        (cite("wide.txt", 1, "limit = 10"), "verified wide.txt:1 head"),
        (cite("id.c", 1, "/* $Id: ... $ */ int fee;"), "verified id.c:1 head"),
        (cite("id.c", 1, "$Id: forged"), "broken id.c:1 head"),
    ];
    let evidence: Vec<_> = cases.iter().map(|(cited, _)| cited).collect();
    let world = reviewers(&[json!({"summary": "Many citations", "evidence": evidence})]);
    world.sh(r"git init -q ../lib; (cd ../lib; echo 'rate = 1' >rate.py; git add .; git commit -qm Rate)
        git -c protocol.file.allow=always submodule -q add $WORLD/lib lib
        printf '*.c ident\nwide.txt working-tree-encoding=UTF-16LE\n' >.gitattributes
        echo '/* $Id$ */ int fee;' >id.c; echo 'old = 1' >gone.py; git add .; git commit -qm Base
        git checkout -qb topic; git rm -q gone.py; git mv shop/pay.py shop/billing.py
        grep -v 'if order.paid' shop/billing.py >../pay.py; cp ../pay.py shop/billing.py
        echo 'rate = 2' >lib/rate.py");
    world.write("wide.txt", "limit = 10\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    world.okstra("review --quick").ok();
    assert_eq!(checked(&world), cases.map(|(_, expected)| expected));
}

#[test]
fn a_quote_is_found_as_the_diff_or_a_tool_spelled_it() {
    let cite = |path: &str, quote: &str| json!({"path": path, "line": 1, "quote": quote});
    let cases = [
        (cite("latin.py", "+name = 'café'"), "verified latin.py:1 head"),
        (cite("latin.py", "name = 'caf\u{fffd}'"), "verified latin.py:1 head"),
        (cite("latin.py", r"name = 'caf\xe9'"), "verified latin.py:1 head"),
        (cite("latin.py", "name = 'cafè'"), "broken latin.py:1 head"),
        (cite("bidi.py", "ok = 1 # <U+202E>admin"), "verified bidi.py:1 head"),
        (cite("link", "+shop/pay.py"), "verified link:1 head"),
        (cite("lib/rate.py", "-rate = 1"), "verified lib/rate.py:1 base"),
        (cite(r"app/\[id\]/a.ts", "let fee = 3"), "verified app/[id]/a.ts:1 head"),
        (cite("[a.ts](app/%5Bid%5D/a.ts)", "let fee = 3"), "verified app/[id]/a.ts:1 head"),
    ];
    let evidence: Vec<_> = cases.iter().map(|(cited, _)| cited).collect();
    let world = reviewers(&[json!({"summary": "Many citations", "evidence": evidence})]);
    world.sh("git init -q ../lib; (cd ../lib; echo 'rate = 1' >rate.py; git add .; git commit -qm Rate)
        git -c protocol.file.allow=always submodule -q add $WORLD/lib lib; git commit -qm Base
        git checkout -qb topic; git rm -qf lib; ln -s shop/pay.py link");
    world.write("latin.py", b"name = 'caf\xe9'\n");
    world.write("bidi.py", "ok = 1 # \u{202e}admin\n");
    world.write("app/[id]/a.ts", "let fee = 3\n");
    world.okstra("review --quick").ok();
    assert_eq!(checked(&world), cases.map(|(_, expected)| expected));
}

#[test]
fn a_verdict_against_the_change_with_no_finding_does_not_pass() {
    let world = World::new();
    world.worker("a", "", &json!({"replies": {"initial": {"verdict": "request_changes", "findings": []}}}));
    world.worker("b", "", &json!({"replies": {"initial": {"verdict": "approve", "findings": []}}}));
    world.sh(CHANGE);
    world.okstra(GATED).exits(4).says("The findings of a could not be read");
}
