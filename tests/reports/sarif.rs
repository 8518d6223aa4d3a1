//! SARIF. The ignored test needs what `.ci/steps/sarif` installs.

use serde_json::{Value, json};

use super::{HOSTILE_RUN, fields, hostile_workers, reviewed};
use crate::support::{Running, World, agreeable, list, text, workspace};

fn after_the_demos_run() -> World {
    let world = World::with_demo_workers("");
    world.okstra("run --type error-analysis why").ok();
    world
}

fn results(world: &World) -> Value {
    world.okstra("report --format sarif").ok().json()["runs"][0]["results"].take()
}

#[test]
fn each_finding_but_the_refuted_one_is_a_result_at_its_checked_lines() {
    let world = after_the_demos_run();
    let results = results(&world);
    assert_eq!(
        fields(&results, &["ruleId", "level"]),
        [
            "finding error",
            "finding error",
            "finding warning",
            "finding note",
            "finding warning",
            "finding warning"
        ]
    );
    assert_eq!(results[4]["properties"]["classification"], "contested");
    assert!(!results.to_string().contains("pay() twice"));
    let place = |at: usize| &results[at]["locations"][0]["physicalLocation"];
    assert_eq!(place(0)["artifactLocation"]["uri"], "shop/pay.py");
    assert_eq!(place(0)["region"], json!({"startLine": 15, "endLine": 16}));
    // Its only citation is of a file that does not exist.
    assert_eq!(place(5)["artifactLocation"]["uri"], ".");
    let path = world.okstra("report --format sarif --path").ok().stdout;
    assert_eq!(world.read(path.trim()), world.okstra("report --format sarif").ok().stdout);
}

#[test]
fn a_finding_keeps_its_fingerprint_when_it_is_reworded_moved_or_judged_otherwise() {
    let world = World::new();
    world.worker("a", "", &json!({}));
    let fingerprints = |source: &str, findings: [(&str, &str, u32); 2]| {
        let findings = findings.map(|(summary, severity, line)| {
            json!({"summary": summary, "severity": severity, "evidence": [{"path": "new.py", "line": line}]})
        });
        world.write("new.py", source);
        world.write("../a.json", agreeable(&findings).to_string());
        world.okstra("run --quick --workers a why").ok();
        let of = |result: &Value| text(&result["partialFingerprints"]["primaryLocationLineHash"]).to_owned();
        list(&results(&world)).iter().map(of).collect::<Vec<_>>()
    };
    let before = fingerprints("charge(fee)\ncharge(fee)\n", [("First", "high", 1), ("Second", "low", 2)]);
    let after =
        fingerprints("if due:\n  charge(fee)\n  charge(fee)\n", [("One", "low", 2), ("Two", "high", 3)]);
    assert_ne!(before[0], before[1]);
    assert_eq!([&before[0], &before[1]], [&after[1], &after[0]]);
}

#[test]
fn a_reviews_result_is_at_lines_that_the_change_wrote_and_the_uploader_names_the_category() {
    let world = World::new();
    world.write("fee.py", "fee = 1\ntax = 2\n");
    world.sh("git add -A && git commit -qm Fee && git switch -qc tips");
    world.write("fee.py", "fee = 1\ntax = 2\ntip = 3\n");
    let evidence = json!([{"path": "fee.py", "line": 1}, {"path": "fee.py", "line": 2, "endLine": 3}]);
    world.worker("a", "", &agreeable(&[json!({"summary": "The tip is not taxed", "evidence": evidence})]));
    world.okstra("review --quick --workers a").ok();
    let run = world.okstra("report --format sarif").ok().json()["runs"][0].take();
    let region = &run["results"][0]["locations"][0]["physicalLocation"]["region"];
    assert_eq!(*region, json!({"startLine": 3, "endLine": 3}));
    assert_eq!(run.get("automationDetails"), None);
}

#[test]
fn a_path_is_a_uri_and_a_message_holds_no_link_or_placeholder() {
    let world = World::new();
    world.write("결제 #1.py", "x = 1\n");
    world.worker(
        "a",
        "",
        &agreeable(&[
            json!({"summary": "See [this](1) {0}", "evidence": [{"path": "결제 #1.py", "line": 1}]}),
        ]),
    );
    world.okstra("run --quick --workers a why").ok();
    let result = results(&world)[0].take();
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "%EA%B2%B0%EC%A0%9C%20%231.py"
    );
    assert!(text(&result["message"]["text"]).starts_with("See [this] (1) {{0}}"), "{result}");
}

#[test]
#[ignore = "needs the schema and sarif-tools, which .ci/steps/sarif installs"]
fn it_validates_against_the_schema_and_sarif_tools_reads_it() {
    let tools = workspace().join("target/tools/sarif");
    let schema = tools.join("schema.json").display().to_string();
    let (hostile, empty) = (hostile_workers(), World::new());
    hostile.okstra(HOSTILE_RUN).ok();
    empty.worker("a", "", &agreeable(&[]));
    empty.okstra("run --quick why").ok();
    for world in [after_the_demos_run(), hostile, empty, reviewed("ko", "")] {
        let tool = |name: &str, words: &[&str]| {
            Running::start(world.command(tools.join("bin").join(name)).args(words)).finish()
        };
        // One of the schema's own patterns is not valid in a stricter dialect.
        let validate =
            |file| tool("check-jsonschema", &["--regex-variant=python", "--schemafile", &schema, file]);
        let sarif = world.okstra("report --format sarif").ok().stdout;
        world.write("okstra.sarif", &sarif);
        validate("okstra.sarif").ok();
        world.write("wrong.sarif", sarif.replace("executionSuccessful", "succeeded"));
        validate("wrong.sarif").exits(1).says("executionSuccessful");

        let (results, summary) = (results(&world), tool("sarif", &["summary", "okstra.sarif"]).ok());
        let with = |level: &str| list(&results).iter().filter(|result| result["level"] == level).count();
        ["error", "warning", "note"]
            .iter()
            .fold(summary, |summary, level| summary.says(&format!("{level}: {}", with(level))));
        tool("sarif", &["--check", "error", "summary", "okstra.sarif"]).exits(with("error") as i32);
        tool("sarif", &["csv", "--output", "rows.csv", "okstra.sarif"]).ok();
        assert_eq!(world.read("rows.csv").contains("shop/pay.py,1"), with("error") > 0);
    }
}
