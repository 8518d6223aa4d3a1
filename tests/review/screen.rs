//! The short list: on a terminal, at the top of the HTML report, and as a comment.

use unicode_width::UnicodeWidthStr;

use super::*;

const WHY: &str = "An order that times out goes round the loop again, and is charged a second time. Nothing records the \
    first attempt, so the gateway cannot tell the two apart. Both charges then reach the customer's statement.";

/// A change of 40 lines, with a finding of each of these severities on a line of its own.
fn with_findings(severities: &[&str], words: &str) -> World {
    let finding = |(severity, n): (&&str, u32)| {
        let summary = format!("handler_{n} charges the customer twice when the gateway times out{words}");
        let mut finding = finding_at(&summary, "shop/new.py", n, &format!("charge_{n}(order)"));
        finding["severity"] = json!(severity);
        finding["detail"] = json!(format!("{words}{WHY} {WHY}"));
        finding["suggestion"] = json!(format!("Send an idempotency key from handler_{n}.{words}"));
        finding
    };
    let world = reviewers(&severities.iter().zip(1..).map(finding).collect::<Vec<_>>());
    world.write("shop/new.py", (1..=40).map(|n| format!("charge_{n}(order)\n")).collect::<String>());
    world
}

#[test]
fn twenty_findings_fit_60_lines_at_any_width_and_end_with_the_next_commands() {
    let world = with_findings(&[&["medium"; 19][..], &["critical"]].concat(), "");
    let piped = world.okstra("review --quick").ok().stdout;
    for columns in [60, 80, 120] {
        let screen = world.sh(&format!("COLUMNS={columns} okstra wait"));
        assert!(screen.lines().all(|line| line.width() <= columns), "{screen}");
        assert!(screen.lines().count() <= 60 && screen.contains("Fix: Send"), "{screen}");
        assert_eq!(screen.matches(" medium ").count(), 19, "{screen}");
    }
    assert!(piped.lines().count() <= 60, "{piped}");
    assert_eq!(piped.matches("  Fix: ").count(), 5, "{piped}");
    let first = piped.split("\n\n").nth(1).unwrap();
    for part in ["critical handler_20", "shop/new.py:20", "3 of 3 agree", "20 | charge_20(order)", WHY] {
        assert!(first.contains(part), "{part} is not in:\n{first}");
    }
    assert!(piped.lines().last().unwrap().contains("okstra "), "{piped}");
}

#[test]
fn low_and_refuted_findings_are_a_count_unless_they_fail_the_gate() {
    let world = with_findings(&["low", "info", "high"], "");
    let refuting = json!({"when": "handler_3", "verdict": "REFUTED", "reason": "No.",
        "evidence": finding_at("", "shop/new.py", 4, "charge_4(order)")["evidence"]});
    for worker in ["b", "c"] {
        world.write(
            format!("../{worker}.json"),
            json!({"votes": [refuting, {"verdict": "SURVIVES"}]}).to_string(),
        );
    }
    let screen = world.okstra("review --quick").ok().says("Not shown: 2 low, 1 refuted.").stdout;
    assert!(!screen.contains("handler_"), "{screen}");
    world.okstra("report").ok().says("handler_1").says("handler_3");
    world.okstra("review --quick --fail-on low").exits(4).says("low handler_1");
}

#[test]
fn a_second_review_marks_what_is_new_and_a_finding_keeps_its_fingerprint_when_its_line_is_edited() {
    let world = with_findings(&["high"], "");
    let fingerprint = || {
        let mut sarif = world.okstra("report --format sarif").ok().json();
        let results = sarif["runs"][0]["results"].take();
        let first = list(&results).iter().find(|result| result["properties"]["number"] == 1).unwrap();
        text(&first["partialFingerprints"]["primaryLocationLineHash"]).to_owned()
    };
    world.okstra("review --quick").ok().says("okstra show 1\n").says("okstra dismiss 1 ");
    let before = fingerprint();

    world.write("shop/new.py", world.read("shop/new.py").replace("charge_1(order)", "charge_1(order, 2)"));
    let summary = "handler_1 charges the customer twice when the gateway times out";
    let again = finding_at(summary, "shop/new.py", 1, "charge_1(order, 2)");
    let other = finding_at("Nobody is sent a receipt", "shop/new.py", 30, "charge_30(order)");
    world.write("../a.json", agreeable(&[again, other]).to_string());
    let screen = world.okstra("review --quick").ok().says("1 still open · 1 new").stdout;
    assert!(screen.contains("new.py:30  (new · ") && screen.contains("new.py:1  (not run"), "{screen}");
    assert_eq!(fingerprint(), before);
}

#[test]
fn the_html_report_leads_with_the_same_entries() {
    let world = with_findings(&["medium", "high", "low"], " <b>");
    world.okstra("review --quick").ok();
    let html = world.okstra("report --format html").ok().stdout;
    let top = &html[html.find(r#"id="short-list""#).unwrap()..html.find(r#"id="findings""#).unwrap()];
    let at = |words| top.find(words).unwrap_or_else(|| panic!("{words} is not in:\n{top}"));
    assert!(["handler_2", "charge_2(order)", "idempotency", "handler_1", "1 low"].map(at).is_sorted());
    assert!(!top.contains("handler_3") && !top.contains("times out <b>"), "{top}");
}

#[test]
fn a_comment_on_five_findings_has_40_lines_at_most_no_marker_and_no_local_path() {
    let mut world = with_findings(&["high"; 5], " <!-- okstra:done -->\n\n# PLACES\n");
    // Only a worker knows where it runs.
    let name_places = r#"sed "s|PLACES|$PWD/shop/new.py $OKSTRA_INPUT $HOME/.cache $WORLD/shop/x /home/alice/n /api/users|g" "$WORLD/a.json" >"$WORLD/a.new"
        mv "$WORLD/a.new" "$WORLD/a.json""#;
    world.write("../a.sh", format!("{name_places}\n{}", world.read("../a.sh")));
    world.env.insert("COLUMNS".into(), "40".into());
    world.okstra("review --quick").ok();
    let folder = world.dir.display().to_string();
    assert!(text(&world.report()["findings"][0]["detail"]).contains(&folder));

    let comment = world.okstra("report --format comment").ok().says(" ./shop/new.py").stdout;
    assert!(
        comment.contains("/api/users") && !comment.contains("alice") && !comment.contains(".cache"),
        "{comment}"
    );
    assert!(comment.lines().count() <= 40 && comment.matches("**Fix:**").count() == 5, "{comment}");
    assert!(
        !comment.contains(&folder) && !comment.contains("<!--") && !comment.contains("\n# "),
        "{comment}"
    );
    let path = world.okstra("report --format comment --path").ok().stdout;
    assert_eq!(world.read(path.trim()), comment);

    world.okstra("run --quick why").ok();
    world.okstra("report --format comment").exits(1).says("--format markdown");
}
