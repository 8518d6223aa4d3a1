//! The open findings as SARIF 2.1.0. Refuted and corrected ones are left out.

use serde_json::{Value, json};

use super::markdown::escape;
use super::proof::TestView;
use super::{Labels, Report, ReportedFinding};
use crate::engine::evidence::Citation;
use crate::engine::fingerprint;
use crate::engine::results::Severity;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// GitHub knows an alert by its rule, so the rule holds nothing that votes can change.
fn rule(finding: &ReportedFinding, labels: Labels) -> Value {
    let (id, description) = if finding.is_gate() {
        ("failed-gate", labels.say("A check that okstra ran itself failed"))
    } else {
        ("finding", labels.say("A worker raised this, and the others did not refute it"))
    };
    let text = json!({"text": description});
    json!({"id": id, "shortDescription": text, "fullDescription": text, "help": text})
}

/// Sound citations, those of today's lines first.
fn citations_of(finding: &ReportedFinding) -> Vec<&Citation> {
    let mut sound = finding.supporting_citations();
    sound.sort_by_key(|cited| (cited.side.is_some(), cited.line.is_none()));
    sound
}

/// The one that its branch's list keeps for it, where there is a list.
fn fingerprints(findings: &[&ReportedFinding]) -> Vec<String> {
    let taken = findings.iter().filter_map(|finding| finding.fingerprint.as_deref()).collect();
    let cited: Vec<_> = findings
        .iter()
        .map(|finding| (citations_of(finding).first().copied(), finding.summary.as_str()))
        .collect();
    let with_spares = findings.iter().zip(fingerprint::of_each(&cited, &taken));
    with_spares.map(|(finding, spare)| finding.fingerprint.clone().unwrap_or(spare)).collect()
}

/// In a SARIF message a brace marks an argument, and `[text](target)` is a link even in plain text.
fn escape_message(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    if path.is_empty() { ".".into() } else { path.bytes().map(encode).collect() }
}

fn location(cited: &Citation, labels: Labels) -> Value {
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri(&cited.path), "uriBaseId": "%SRCROOT%"}}});
    if cited.cites_the_base() {
        // The line numbers refer to the base commit, so a region would mark the wrong lines of the current file.
        let message = format!(
            "{} ({})\n{}",
            cited.location(),
            labels.say("deleted by the change"),
            cited.excerpt.as_deref().unwrap_or("")
        );
        location["message"] = json!({"text": escape_message(message.trim_end())});
    } else if let Some(line) = cited.line {
        location["physicalLocation"]["region"] =
            json!({"startLine": line, "endLine": cited.end_line.unwrap_or(line)});
    }
    location
}

fn proof(finding: &ReportedFinding, labels: Labels) -> Vec<String> {
    let mut paragraphs = finding.proof_remarks(labels);
    if let Some(shown) = finding.reproduction.as_ref().map(|shown| TestView::of(shown, labels)) {
        paragraphs
            .push(format!("{}\n$ {}\n{}", shown.result, shown.command, shown.failure).trim_end().into());
        paragraphs.extend(
            (!shown.fix.is_empty()).then(|| format!("{}:\n{}", labels.say("Verified fix"), shown.fix)),
        );
    }
    paragraphs
}

fn result(finding: &ReportedFinding, rule: &Value, fingerprint: &str, labels: Labels) -> Value {
    let mut sound = citations_of(finding);
    // A pull request shows an alert only if the change wrote all of its lines.
    if let Some(changed) = &finding.changed_lines {
        sound.retain(|cited| cited.side.is_some() || cited.location() != changed.location());
        sound.insert(0, changed);
    }
    // GitHub refuses a whole file for one result with no location.
    let first = location(sound.first().copied().unwrap_or(&Citation::default()), labels);
    let related = sound.iter().zip(0..).skip(1).map(|(cited, id)| {
        let mut related = location(cited, labels);
        related["id"] = id.into();
        related
    });
    let votes = finding.votes.iter().filter(|vote| finding.is_final_vote(vote)).map(|vote| {
        format!("{} {}: {}", vote.vote.worker, labels.say(vote.stance().words()), vote.vote.reason)
    });
    let suggestion = format!("{}: {}", labels.say("Suggestion"), finding.suggestion);
    let paragraphs: Vec<_> = [finding.summary.clone(), finding.detail.clone()]
        .into_iter()
        .chain((!finding.suggestion.is_empty()).then_some(suggestion))
        .chain([format!("{}: {}", finding.id, finding.status_line(labels))])
        .chain(proof(finding, labels))
        .chain(votes)
        .filter(|paragraph| !paragraph.is_empty())
        .collect();
    let markdown: Vec<_> = paragraphs.iter().map(|paragraph| escape(paragraph)).collect();
    json!({
        "ruleId": rule["id"],
        "level": match finding.severity {
            Severity::Critical | Severity::High => "error",
            Severity::Medium => "warning",
            Severity::Low | Severity::Info => "note",
        },
        "message": {"text": escape_message(&paragraphs.join("\n\n")), "markdown": escape_message(&markdown.join("\n\n"))},
        "locations": [first],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
        "relatedLocations": related.collect::<Vec<_>>(),
        "properties": {
            "id": finding.id, "number": finding.number, "severity": finding.severity,
            "classification": finding.classification, "authors": finding.authors,
            "ticketIds": finding.ticket_ids, "reproduction": finding.reproduction, "notRun": finding.not_run,
        },
    })
}

pub fn render(report: &Report) -> String {
    let (labels, header) = (report.labels(), &report.header);
    let (mut rules, mut results) = (Vec::new(), Vec::new());
    let open: Vec<_> = report.findings.iter().filter(|finding| finding.is_open()).collect();
    for (finding, fingerprint) in open.iter().zip(fingerprints(&open)) {
        let rule = rule(finding, labels);
        results.push(result(finding, &rule, &fingerprint, labels));
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    let unreviewed = header.review.as_ref().and_then(|change| change.unreviewed_line(labels));
    let caveats = unreviewed
        .iter()
        .chain(&report.verdict.caveats)
        .map(|text| json!({"level": "warning", "message": {"text": escape_message(text)}}));
    // With `automationDetails`, GitHub would ignore the category that the uploader gives.
    let run = json!({
        "tool": {"driver": {"name": "okstra", "version": okstra::VERSION, "rules": rules}},
        "invocations": [{
            "executionSuccessful": unreviewed.is_none(),
            "startTimeUtc": format!("{:.3}", header.started_at),
            "endTimeUtc": format!("{:.3}", header.finished_at),
            "toolExecutionNotifications": caveats.collect::<Vec<_>>(),
        }],
        "results": results,
        "properties": {
            "run": header.run, "taskType": header.task_type, "taskKey": header.task_key, "snapshot": header.snapshot,
            "confidence": header.confidence, "direction": report.verdict.direction, "review": header.review,
        },
    });
    format!("{:#}\n", json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))
}
