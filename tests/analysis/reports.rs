//! The report in each format, and model text that tries to be more than text.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::Value;

use super::{ALONE, assert_holds, column, with_one_worker};
use crate::reports::{HOSTILE_RUN, hostile_workers};
use crate::support::{World, classes, list, text};

#[test]
fn model_text_stays_text_in_every_format() {
    let world = hostile_workers();
    let ran = world.okstra(HOSTILE_RUN).ok();
    let shown = |format: &str| world.okstra(&format!("report --format {format}")).ok().stdout;
    let (markdown, html) = (shown("markdown"), shown("html"));
    for output in
        [&ran.stdout, &ran.stderr, &shown("text"), &shown("json"), &shown("sarif"), &markdown, &html]
    {
        assert!(!output.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{output}");
    }
    assert_holds(&html, "&lt;script&gt;alert(1)");
    assert!(
        !["<script>alert", "<img", "<i>why", "src=\"", "href=\"http"]
            .iter()
            .any(|markup| html.contains(markup))
    );
    let events: Vec<_> = Parser::new_ext(&markdown, Options::ENABLE_TABLES).collect();
    for pair in events.windows(2) {
        let is_markup = match pair {
            [
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }),
                _,
            ] => true,
            [Event::Start(Tag::Heading { .. }), Event::Text(title)] => title.starts_with("Forged"),
            _ => false,
        };
        assert!(!is_markup, "{pair:?}");
    }
    // A printed command holds the model's words as one argument.
    let command = world.report()["followUps"][0]["command"].clone();
    let words = world.sh(&format!("okstra() {{ echo $#; }}; {}", text(&command)));
    assert_eq!(words.parse::<usize>().unwrap(), shlex::split(text(&command)).unwrap().len() - 1);
    assert!(!world.repo.join("pwned").exists());
}

#[test]
fn the_report_reads_in_order_and_no_class_comes_from_the_writer() {
    let world = World::with_demo_workers(
        r#"during report && { echo '{"conclusion": "All is well.", "findings": [], "confidence": "reduced"}'; exit; }"#,
    );
    world.okstra("run --type error-analysis '1. Why twice?'").ok();
    let report = world.report();
    assert_eq!([&report["schemaVersion"], &report["header"]["confidence"]], ["1", "normal"]);
    assert_eq!(report["verdict"]["conclusion"], "All is well.");
    let mut sections = column(&report["findings"], "classification");
    sections.dedup_by_key(|class| class.rsplit('-').next().unwrap().to_owned());
    assert_eq!(sections, ["full-consensus", "contested", "worker-unique", "unverified"]);
    assert_eq!(report["tokenUsage"]["costUsd"], Value::Null);

    let markdown = world.okstra("report --format MarkDown").ok().stdout;
    let places = ["## Verdict", "CV-001", "E-001", "D-001", "R-001", "## Workers"]
        .map(|part| markdown.find(part).unwrap());
    assert!(places.is_sorted(), "{markdown}");
    let html = world.okstra("report --format html").ok().stdout;
    for target in html.split("href=\"#").skip(1).map(|link| link.split('"').next().unwrap()) {
        assert_holds(&html, &format!("id=\"{target}\""));
    }
    assert!(list(&report["findings"]).iter().all(|finding| html.contains(text(&finding["id"]))));
}

#[test]
fn if_the_writer_fails_the_report_appears_without_prose_and_says_so() {
    let world = with_one_worker("during report && exit 1");
    world.okstra("run --workers a why").ok().says("its prose is missing");
    assert_eq!(classes(&world.report()), ["The fee is added on each try: unverified"]);
}

#[test]
fn the_report_comes_from_the_store_whatever_became_of_its_files() {
    let mut world = with_one_worker("");
    let status = world.json(&format!("{ALONE} why"));
    let written =
        ["json", "markdown", "html"].map(|format| (format, world.read(text(&status["report"][format]))));
    world.sh("rm -r .okstra");
    for (format, content) in written {
        assert_eq!(world.okstra(&format!("report --format {format}")).ok().stdout, content);
        let path = world.okstra(&format!("report --path --format {format}")).ok().stdout;
        assert_eq!(world.read(path.trim()), content);
    }
    world.program("browse", r#"echo "$1" >"$WORLD/opening"; mv "$WORLD/opening" "$WORLD/opened""#);
    world.env.insert("BROWSER".into(), "browse".into());
    world.okstra("report --open").ok();
    let opened =
        crate::support::wait_for("the browser", || std::fs::read_to_string(world.dir.join("opened")).ok());
    assert_eq!(opened.trim(), status["report"]["html"]);
}
