//! The report as one HTML file that loads nothing. The template escapes every value.

use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde_json::json;

use super::wording::names;
use super::{Report, ReportedFinding, WorkerRow};
use crate::engine::evidence::Evidence;
use crate::support::assets;
use crate::support::error::{Error, Result};

pub fn render(report: &Report) -> Result<String> {
    let section = |(title, findings): (&str, &[ReportedFinding])| json!({"title": title, "findings": findings.iter().map(|each| finding(report, each)).collect::<Vec<_>>()});
    let view = json!({
        "report": report,
        "tally": report.tally(),
        "phaseTables": report.phase.tables(),
        "criticTally": report.critic_tally(),
        "sections": report.sections().map(section).collect::<Vec<_>>(),
        "workerColumns": WorkerRow::COLUMNS,
        "workerRows": report.workers.iter().map(WorkerRow::cells).collect::<Vec<_>>(),
        "tokens": report.token_usage.tokens(),
        "cost": report.token_usage.cost(),
    });
    let mut templates = Environment::new();
    for (name, source) in assets::files_under("templates") {
        templates.add_template(name, source).map_err(Error::internal)?;
    }
    templates
        .get_template("report.html")
        .and_then(|page| page.render(Value::from(Serde(&view))))
        .map_err(Error::internal)
}

fn finding(report: &Report, finding: &ReportedFinding) -> serde_json::Value {
    let positions = finding.positions();
    let cell = |worker: &WorkerRow| match positions.iter().find(|vote| vote.vote.worker == worker.id) {
        _ if finding.authors.contains(&worker.id) => json!({"kind": "raised", "text": "raised"}),
        Some(vote) if vote.counted => json!({"kind": vote.vote.verdict, "text": vote.stance()}),
        Some(_) => json!({"kind": "none", "text": "not counted"}),
        None => json!({"kind": "none", "text": "no vote"}),
    };
    let evidence_id = |piece: &Evidence| {
        report
            .evidence
            .primary
            .iter()
            .find(|row| row.finding == finding.id && row.evidence == *piece)
            .map(|row| &row.id)
    };
    json!({
        "it": finding,
        "anchor": report.anchor(finding),
        "className": finding.standing(),
        "authors": names(&finding.authors),
        "evidenceIds": finding.evidence.iter().map(evidence_id).collect::<Vec<_>>(),
        "stances": finding.votes.iter().map(|vote| vote.stance()).collect::<Vec<_>>(),
        "cells": report.workers.iter().map(cell).collect::<Vec<_>>(),
    })
}
