//! What was not reviewed is not approved.

use super::*;
use crate::support::{classes, finding};

const GATE: &str = "review --quick --fail-on high";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 9\n";

fn on_a_branch(world: &World, attributes: &str) {
    world.write(".gitattributes", attributes);
    world.sh("git add .; git commit -qm Attributes; git checkout -qb topic; echo 'x = 1' >new.py");
}

#[test]
fn what_is_not_source_is_named_and_passes() {
    let world = reviewers(&[]);
    on_a_branch(&world, "gen/** linguist-generated\nthird/** linguist-vendored=true\n*.psd filter=lfs\n");
    for path in ["web/yarn.lock", "gen/api.py", "third/lib.py"] {
        world.write(path, "churn\n");
    }
    world.write("logo.png", PNG);
    world.write("art.psd", POINTER);
    world.write("huge.png", [PNG, &vec![b'x'; 6 << 20]].concat());
    world.okstra(GATE).ok().says("Verdict: approve");
    let named = [
        "art.psd: it is binary, and kept in Git LFS",
        "gen/api.py: the base marks it as generated",
        "huge.png: it is binary",
        "logo.png: it is binary",
        "third/lib.py: the base marks it as vendored",
        "web/yarn.lock: it is a lock file",
    ];
    assert_eq!(left_out(&world), named);
    let prompt = world.seen("a", "initial").prompt;
    assert!(prompt.contains("web/yarn.lock") && !prompt.contains("churn"), "{prompt}");
}

#[test]
fn a_lock_file_alone_is_reviewed_and_source_moved_among_vendored_files_too() {
    let world = reviewers(&[]);
    on_a_branch(&world, "third/** linguist-vendored\n");
    world.sh("mv new.py Cargo.lock");
    world.okstra(GATE).ok().says("only Cargo.lock");
    assert!(world.seen("a", "initial").prompt.contains("+x = 1"));
    world.sh("mkdir third; git mv shop/pay.py third; echo 'moved = 1' >>third/pay.py");
    world.okstra(GATE).ok();
    assert!(world.seen_at("a", "initial", 2).prompt.contains("+moved = 1"));
}

#[test]
fn source_that_was_left_out_is_named_in_every_format_and_fails_the_gate() {
    let world = reviewers(&[]);
    world.write("was-text", "echo hello\n");
    on_a_branch(&world, "vault filter=git-crypt\n*.sql filter=lfs\n");
    world.write("huge.py", "x = 1\n".repeat(1 << 20));
    world.write("padded.js", [&b"run()//"[..], &[0; 100]].concat());
    world.write("was-text", PNG);
    world.write("vault", "private\n");
    world.write("schema.sql", POINTER);
    world.write("tool", POINTER);
    world.sh("git init -q nested; git -C nested commit -q --allow-empty -m Nested");
    world.okstra(GATE).exits(4).says("Verdict: incomplete");
    let named = [
        "huge.py: it is untracked and over 5 MiB (source)",
        "nested/: it is an untracked repository of its own (source)",
        "padded.js: it is named like source, and cannot be read as text (source)",
        "schema.sql: it is kept in Git LFS (source)",
        "tool: it is kept in Git LFS (source)",
        "vault: it is encrypted (source)",
        "was-text: it was text, and can no longer be read as text (source)",
    ];
    assert_eq!(left_out(&world), named);
    assert!(!world.seen("a", "initial").prompt.contains("private"));
    for format in ["text", "markdown", "html", "json", "sarif"] {
        world
            .okstra(&format!("report --format {format}"))
            .says("incomplete")
            .says("huge.py")
            .says("padded.js");
    }
    world.okstra("wait").exits(4);
    world.okstra("resume").exits(4);
    world.okstra("review --quick").ok().says("Verdict: incomplete");
}

#[test]
fn a_file_is_unread_only_if_no_worker_read_it() {
    let world = World::new();
    let replying = |reply: Value| json!({"replies": {"initial": reply}});
    world.worker("a", "", &replying(json!({"findings": [], "unreadFiles": ["new.py"]})));
    world.worker("b", "", &replying(json!({"findings": [], "errors": ["Reading change.diff was denied."]})));
    world.worker("c", "", &replying(json!({"findings": [], "missingInformation": ["Who calls new.py."]})));
    world.worker("d", "exit 1", &json!({}));
    on_a_branch(&world, "");
    world.write("other.py", "y = 1\n");
    world.okstra(&format!("{GATE} --workers a,b,d")).exits(4).says("Not reviewed: new.py.");
    assert_eq!(left_out(&world), ["new.py: no worker read it (source)"]);
    world.okstra(&format!("{GATE} --workers a,b,c")).ok().says("Verdict: approve");
    world.okstra(&format!("{GATE} --workers d")).exits(1);
}

#[test]
fn a_critics_gap_fails_the_gate_unless_it_was_refuted() {
    let world = World::new();
    let gaps = ["Unjudged", "Disputed", "Wrong"].map(|summary| finding_at(summary, "new.py", 1, "x = 1"));
    let refuting = |when: &str| json!({"when": when, "verdict": "REFUTED", "reason": "No.", "evidence": finding("")["evidence"]});
    world.worker("a", "", &json!({"votes": [refuting("Wrong"), refuting("Disputed")]}));
    world.worker("b", "", &json!({"votes": [{"when": "Disputed", "verdict": "SURVIVES"}]}));
    world.worker("c", "", &json!({"replies": {"critic": {"findings": gaps}}}));
    on_a_branch(&world, "");
    world.okstra("review --deep --fail-on high").exits(4);
    assert_eq!(classes(&world.report()), ["Disputed: contested", "Unjudged: unverified"]);
}

#[test]
fn a_claim_is_not_refuted_along_with_another_that_it_was_grouped_with() {
    let world = World::new();
    let mut harmless = finding("Fee: a harmless slip");
    harmless["severity"] = json!("low");
    let grave =
        json!({"summary": "Fee: money is lost", "severity": "high", "evidence": [{"note": "By reasoning."}]});
    let against =
        json!({"when": "harmless", "verdict": "REFUTED", "reason": "No.", "evidence": harmless["evidence"]});
    let script = |findings: Value| json!({"replies": {"initial": {"findings": findings}}, "groups": ["Fee"], "votes": [against]});
    world.worker("a", "", &script(json!([harmless, grave])));
    world.worker("b", "", &script(json!([{"summary": "Other", "severity": "low"}])));
    on_a_branch(&world, "");
    world.okstra("review --fail-on high").exits(4);
    assert!(classes(&world.report()).contains(&"Fee: money is lost: unverified".into()));
}

#[test]
fn a_change_of_binaries_alone_is_named_and_passes() {
    let world = reviewers(&[]);
    world.write("logo.png", PNG);
    world.okstra(GATE).ok().says("Verdict: approve").says("logo.png");
    assert!(world.seen("a", "initial").prompt.contains("logo.png"));
}

#[test]
fn text_that_is_stored_like_a_binary_is_still_source() {
    let world = reviewers(&[]);
    world.sh(r#"git config filter.pack.clean "tr a-z '\000'""#);
    on_a_branch(&world, "rules filter=pack\n");
    world.write("rules", "allow everyone\n");
    world.write("wide.pas", b"\xff\xfe\0\0x\0\0\0\n\0\0\0");
    world.okstra(GATE).exits(4);
    let named = [
        "rules: it is text that a filter stores as a binary (source)",
        "wide.pas: it is UTF-32 text (source)",
    ];
    assert_eq!(left_out(&world), named);
}
