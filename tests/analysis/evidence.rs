//! Citations are checked against the snapshot, and only a readable verdict is a vote.

use serde_json::{Value, json};

use super::{ALONE, assert_holds, column};
use crate::support::{World, agreeable, attempts_of, classes, finding, finding_about, list, text};

fn cite(path: &str, line: u32, quote: &str) -> Value {
    json!({"path": path, "line": line, "quote": quote})
}

#[test]
fn invented_files_lines_and_quotes_and_ways_out_of_the_repository_are_broken() {
    let world = World::new();
    let outside = world.write("../outside.txt", "not for the report\n").canonicalize().unwrap();
    world.write("new file 한.py", "a = 1\r\nb = 2\r\n");
    world.sh("ln -s ../outside.txt up; ln -s \"$WORLD\" out; ln -s shop/pay.py inside; ln -s loop loop
        echo ignored.py >.gitignore; echo x >ignored.py");
    let in_checkout = world.repo.join("shop/pay.py");
    let leaves = "broken: the path leaves the repository";
    let missing = "broken: no such file in the snapshot";
    let cases = [
        (cite("shop/pay.py", 16, "order.total  +=\n fee(order.total)"), "verified at 16"),
        (cite(in_checkout.to_str().unwrap(), 4, "FEE_RATE = 0.03"), "verified at 4"),
        (cite("inside", 5, "ATTEMPTS = 3"), "verified at 5"),
        (cite("new file 한.py", 2, "b = 2"), "verified at 2"),
        (cite("shop/pay.py", 3, "order.paid = True"), "moved at 22"),
        (cite("shop/pay.py", 13, ""), "located at 13"),
        (cite("shop/invented.py", 1, ""), missing),
        (cite("ignored.py", 1, "x"), missing),
        (cite("loop", 1, ""), missing),
        (cite(".git/config", 1, ""), missing),
        (cite("--help", 1, ""), missing),
        (cite("shop", 1, ""), "broken: the path is a folder"),
        (cite("shop/pay.py", 27, ""), "broken: no such lines: the file has 26"),
        (cite("shop/pay.py", 16, "order.total -= fee(order.total)"), "broken: the quote is not in the file"),
        (
            json!({"path": "shop/pay.py", "line": 1, "quote": "forged", "status": "verified", "excerpt": "forged"}),
            "broken: the quote is not in the file",
        ),
        (cite("../outside.txt", 1, ""), leaves),
        (cite(outside.to_str().unwrap(), 1, ""), leaves),
        (cite("up", 1, ""), leaves),
        (cite("out/outside.txt", 1, ""), leaves),
    ];
    let evidence: Vec<_> = cases.iter().map(|(cited, _)| cited).collect();
    world.worker("a", "", &agreeable(&[json!({"summary": "Many citations", "evidence": evidence})]));
    world.okstra(&format!("{ALONE} why")).ok();

    let report = world.report();
    let checked = list(&report["findings"][0]["sources"][0]["claim"]["evidence"]);
    let outcome = |cited: &Value| match cited["problem"].as_str() {
        Some(problem) => format!("{}: {problem}", text(&cited["status"])),
        None => format!("{} at {}", text(&cited["status"]), cited["line"]),
    };
    assert_eq!(checked.iter().map(outcome).collect::<Vec<_>>(), cases.map(|(_, expected)| expected));
    assert_eq!(checked[0]["excerpt"], "        order.total += fee(order.total)");
    assert_eq!(checked[1]["path"], "shop/pay.py");
    assert!(checked.iter().all(|cited| cited["excerpt"].is_null() == (cited["status"] == "broken")));
    assert!(!report.to_string().contains("not for the report"));
}

#[test]
fn a_worker_cannot_make_its_quote_true_by_writing_it() {
    let world = World::new();
    let planted = json!({"summary": "Planted", "evidence": [cite("shop/pay.py", 27, "steal()")]});
    world.worker("a", "echo 'steal()' >>shop/pay.py", &agreeable(&[planted]));
    world.okstra(&format!("{ALONE} why")).ok();
    assert_eq!(column(&world.report()["findings"][0]["evidence"], "status"), ["broken"]);
}

#[test]
fn agreement_on_invented_evidence_is_no_consensus_and_an_invented_refutation_is_no_vote() {
    let world = World::new();
    let invented = |summary| json!({"summary": summary, "evidence": [cite("shop/ledger.py", 3, "post()")]});
    let shared = invented("Both invented it");
    let own = [shared.clone(), invented("Nodded through"), invented("Rescued"), finding("Real")];
    world.worker("a", "", &agreeable(&own));
    let votes = json!([
        {"when": "Rescued", "verdict": "SURVIVES", "evidence": [cite("shop/pay.py", 22, "order.paid = True")]},
        {"when": "Real", "verdict": "REFUTED", "evidence": [cite("shop/pay.py", 15, "if charged: return")]},
        {"verdict": "SURVIVES"},
    ]);
    world.worker("b", "", &json!({"replies": {"initial": {"findings": [shared]}}, "votes": votes}));
    world.okstra("run --quick why").ok();
    let report = world.report();
    assert_eq!(
        classes(&report),
        [
            "Both invented it: unverified",
            "Nodded through: unverified",
            "Real: unverified",
            "Rescued: full-consensus"
        ]
    );
    assert_eq!(finding_about(&report, "Real")["votes"][0]["counted"], false);
}

#[test]
fn an_empty_or_unreadable_reply_is_never_a_vote() {
    let voters = [
        ("empty", "", 2),
        ("prose", "Looks right to me, I agree with all of it.", 2),
        ("cut", r#"{"votes": [{"finding": "G-001", "verdict": "SURV"#, 2),
        ("fenced", "## G-001\n```\nVerdict: SURVIVES\n```\n", 2),
        ("vague", r#"{"votes": [{"finding": "G-001", "verdict": "probably"}]}"#, 2),
        ("torn", "## G-001\nVerdict: SURVIVES\n\nVerdict: REFUTED\n", 1),
    ];
    let world = World::new();
    world.worker("a", "", &agreeable(&[finding("Lone")]));
    for (voter, reply, _) in voters {
        world.write(format!("../reply-{voter}"), reply);
        world.worker(voter, r#"during initial || exec cat "$WORLD/reply-$OKSTRA_WORKER""#, &agreeable(&[]));
    }
    let status =
        world.json(&format!("run --quick --workers a,{} why", voters.map(|(voter, ..)| voter).join(",")));
    let (report, errors) = (world.report(), world.error_log(&status));
    assert_eq!(classes(&report), ["Lone: unverified"]);
    assert_eq!(report["findings"][0]["votes"], json!([]));
    for (voter, _, attempts) in voters {
        assert_eq!(attempts_of(&status, voter).len(), 1 + attempts, "{voter}");
        assert_eq!(errors.iter().filter(|row| row.starts_with(voter)).count(), attempts, "{voter}");
    }
    assert_eq!(errors.len(), voters.iter().map(|(.., attempts)| attempts).sum::<usize>());
}

#[test]
fn markdown_findings_and_votes_are_checked_like_json() {
    let world = World::new();
    let analysis = r#"during initial && exec cat <<EOF
Here is what I found.

## Findings
- **F-001** [TICKETID: PAY-7, PAY-9] — The fee compounds ([pay.py:16]($PWD/shop/pay.py:16))
- F-002 — Refunds skip the ledger (shop/ledger.py:3)
EOF"#;
    let votes = r#"during initial || exec cat <<'EOF'
### G-001
**Verdict:**
AGREE

### G-002
**Verdict:** DISAGREE
**Evidence:** `shop/pay.py:26` — `gateway.charge(-order.total)`
EOF"#;
    world.worker("a", analysis, &agreeable(&[]));
    world.worker("b", votes, &agreeable(&[]));
    world.okstra("run --quick why").ok();
    let report = world.report();
    assert_eq!(
        classes(&report),
        ["Refunds skip the ledger: worker-unique", "The fee compounds: full-consensus"]
    );
    let compounds = finding_about(&report, "compounds");
    assert_eq!(compounds["ticketIds"], json!(["PAY-7", "PAY-9"]));
    assert_eq!(column(&compounds["evidence"], "path"), ["shop/pay.py"]);
    assert_holds(&finding_about(&report, "ledger")["votes"][0], r#""status":"verified""#);
}
