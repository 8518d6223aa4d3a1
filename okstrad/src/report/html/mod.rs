//! The report as one HTML file that loads nothing. The template escapes every value, and only `links` makes markup.

mod drawings;
mod links;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use minijinja::value::{Rest, Serde};
use minijinja::{Environment, Value, context};

use super::Report;
use super::phase_tables::OPTIONS_TITLE;
use super::short_list::{MAX_IN_FULL, ShortList};
use super::view::{FindingView, View};
use super::wording::{Stance, class_name};
use crate::engine::results::Severity;
use crate::engine::task::slug;
use crate::support::error::{Error, Result};
use crate::support::{assets, text};
use links::Targets;

/// The colour class of a keyword. The keyword is shown too, so no information depends on colour alone.
fn tone(word: &str) -> &'static str {
    match word {
        "approve" | "full-consensus" | "partial-consensus" | "verified" | "upheld" | "ok" | "passed"
        | "done" | "agreed" | "feasible" | "holds" | "fixed" => "good",
        "hold" | "contested" | "caveat" | "moved" | "partial" | "advisory" | "disputed" | "inconclusive"
        | "single-vendor" | "reduced" | "started" | "blocking" | "not-reproduced" | "changed-behaviour" => {
            "warn"
        }
        "reject" | "incomplete" | "failed-gate" | "refuted" | "broken" | "failed" | "fails"
        | "not feasible" | "error" | "timeout" | "lost" | "confirmed" | "reproduced" | "still-fails" => "bad",
        "begin-implementation" | "continue-investigation" | "raised" | "todo" => "note",
        _ => "soft",
    }
}

/// The number of findings of each severity, most severe first.
fn by_severity<'a>(findings: impl Iterator<Item = &'a FindingView<'a>>) -> Vec<(Severity, usize)> {
    let mut counts = BTreeMap::new();
    findings.for_each(|finding| *counts.entry(finding.severity).or_default() += 1);
    counts.into_iter().collect()
}

pub fn render(report: &Report) -> Result<String> {
    let view = View::of(report);
    let (labels, header, targets) = (view.labels, &report.header, Arc::new(Targets::of(&view, report)));
    let mut templates = Environment::new();
    for (name, source) in assets::files_under("templates") {
        templates.add_template(name, source).map_err(Error::internal)?;
    }
    templates.add_function("t", move |english: &str, values: Rest<Value>| {
        labels.fill(english, &values.iter().map(|value| value as &dyn Display).collect::<Vec<_>>())
    });
    templates.add_filter("tone", tone);
    let known = targets.clone();
    templates.add_filter("linked", move |text: &str| Value::from_safe_string(known.linked(text)));

    let classes = report.class_counts().into_iter().map(|(class, number)| (class, class_name(class), number));

    let others =
        view.findings.iter().enumerate().filter(|(at, each)| each.is_open && Some(*at) != view.worst);
    let is_used = |stance: &&Stance| view.findings.iter().any(|finding| finding.cells.contains(stance));
    let page = context! {
        view => Value::from(Serde(&view)),
        short_list => Value::from(Serde(ShortList::of(report))),
        in_full => MAX_IN_FULL,
        header => Value::from(Serde(header)),
        verdict => Value::from(Serde(&report.verdict)),
        targets => Value::from(Serde(&*targets)),
        blocking => Value::from(Serde(report.clarification_items.iter().filter(|item| item.blocking).collect::<Vec<_>>())),
        classes => Value::from(Serde(classes.collect::<Vec<_>>())),
        severities => Value::from(Serde(by_severity(view.findings.iter()))),
        others => Value::from(Serde(by_severity(others.map(|(_, each)| each)))),
        options => Value::from(Serde(&report.phase.options)),
        options_section => slug(OPTIONS_TITLE).unwrap_or_default(),
        legend => Value::from(Serde(Stance::ALL.iter().filter(is_used).collect::<Vec<_>>())),
        stances => Value::from(Serde(Stance::ALL.iter().map(|it| (it, labels.say(it.words()))).collect::<BTreeMap<_, _>>())),
        graph => Value::from(Serde(drawings::stage_graph(report))),
        timeline => Value::from(Serde(drawings::timeline(report))),
        // The nonce for the page's scripts. No worker can know when the run ended, so none can inject a script that
        // would run.
        nonce => text::sha256(format!("{}{}", header.run, header.finished_at)),
    };
    templates.get_template("report.html").and_then(|template| template.render(page)).map_err(Error::internal)
}
