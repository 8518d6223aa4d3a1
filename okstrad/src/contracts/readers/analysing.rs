//! The JSON results of an analysis: findings, votes, groups and the report's prose.

use serde_json::Value;

use super::citation;
use super::json::{is_set, list, required_list, text, texts};
use crate::engine::evidence::{Citation, Evidence};
use crate::engine::ids::FindingId;
use crate::engine::reproduction::{Repro, ReproFile};
use crate::engine::results::{
    Analysis, Ballot, CastVote, Claim, ProposedFollowUp, ProposedGroups, Prose, Question, Severity,
};
use crate::support::limits;

fn evidence(value: &Value) -> Vec<Evidence> {
    let piece = |piece: &Value| {
        let path = text(piece.get("path").unwrap_or(&piece["file"]));
        if path.is_empty() {
            let words = text(piece.get("note").unwrap_or(piece));
            return if piece.is_string() {
                citation::read_all_or_note(&words)
            } else {
                vec![Evidence::Note { note: words }]
            };
        }
        let mut cited = citation::from_location(&path);
        let stated =
            ["line", "startLine", "lines"].iter().map(|key| text(&piece[key])).find(|line| !line.is_empty());
        if let Some(stated) = stated {
            (cited.line, cited.end_line) = citation::lines(&stated);
        }
        let end_line =
            citation::lines(&text(piece.get("endLine").unwrap_or(&piece["end_line"]))).0.or(cited.end_line);
        let quote = Some(text(&piece["quote"])).filter(|quote| !quote.is_empty());
        vec![Evidence::File(Citation { end_line, quote, ..cited })]
    };
    list(value).iter().filter(|piece| !text(piece).is_empty()).flat_map(piece).collect()
}

fn repro(object: &Value) -> Repro {
    // Not trimmed, since a file's leading spaces and last line break matter.
    let content = |value: &Value| value.as_str().map_or_else(|| text(value), String::from);
    let file = |file: &Value| ReproFile { path: text(&file["path"]), content: content(&file["content"]) };
    Repro {
        files: list(&object["files"]).iter().map(file).collect(),
        command: text(&object["command"]),
        expect_output: text(&object["expectOutput"]),
    }
}

pub fn analysis(object: &Value) -> Result<Analysis, String> {
    let claim = |(finding, number): (&Value, usize)| {
        let summary = finding["summary"].as_str().map(str::trim).filter(|summary| !summary.is_empty());
        Ok::<_, String>(Claim {
            id: text(&finding["id"]),
            summary: summary.ok_or(format!("finding {number} has no `summary`"))?.into(),
            detail: text(&finding["detail"]),
            severity: Severity::spelled(&text(&finding["severity"])).unwrap_or_default(),
            ticket_ids: texts(&finding["ticketIds"]),
            evidence: evidence(&finding["evidence"]),
            suggestion: text(&finding["suggestion"]),
            next_phase: finding["nextPhase"].as_str().map(String::from),
            blocking: is_set(&finding["blocking"]),
            plan_change: is_set(&finding["planChange"]),
            repro: finding["repro"].is_object().then(|| repro(&finding["repro"])),
        })
    };
    let question = |asked: &Value| match asked.get("question") {
        Some(question) => Question::Explained {
            question: text(question),
            why: text(&asked["why"]),
            blocking: asked["blocking"] == true,
            material: asked["material"] == true,
        },
        None => Question::Plain(text(asked)),
    };
    let findings = required_list(object, "findings")?;
    if findings.len() > limits::FINDINGS {
        return Err(super::too_many(findings.len()));
    }
    Ok(Analysis {
        summary: text(&object["summary"]),
        findings: findings.iter().zip(1..).map(claim).collect::<Result<_, _>>()?,
        missing_information: texts(&object["missingInformation"]),
        unread_files: texts(&object["unreadFiles"]),
        questions: list(&object["questions"])
            .iter()
            .filter(|asked| !text(asked).is_empty())
            .map(question)
            .collect(),
        addresses: texts(&object["addresses"]),
        verdict: object["verdict"].as_str().map(|verdict| verdict.trim().to_uppercase()),
        conditions: texts(&object["conditions"]),
        unproven_facts: texts(&object["unprovenFacts"]),
        errors: texts(&object["errors"])
            .into_iter()
            .chain(findings.iter().zip(1..).filter_map(unknown_severity))
            .collect(),
    })
}

fn unknown_severity((finding, number): (&Value, usize)) -> Option<String> {
    let given = text(&finding["severity"]);
    (!given.is_empty() && Severity::spelled(&given).is_none()).then(|| {
        format!(
            "finding {number} has the unknown severity `{given}`, and was taken as {}",
            Severity::default()
        )
    })
}

pub fn ballot(object: &Value) -> Result<Ballot, String> {
    let (mut votes, mut unread) = (Vec::new(), Vec::new());
    for (vote, number) in required_list(object, "votes")?.iter().zip(1..) {
        let finding = text(vote.get("finding").unwrap_or(&vote["id"]));
        match text(&vote["verdict"]).parse() {
            _ if finding.is_empty() => unread.push(format!("vote {number} names no `finding`")),
            Err(why) => unread.push(format!("the verdict on {finding} cannot be read: {why}")),
            Ok(verdict) => votes.push(CastVote {
                finding: FindingId::spelled(&finding),
                verdict,
                basis: text(&vote["basis"]).parse().ok(),
                reason: text(&vote["reason"]),
                evidence: evidence(&vote["evidence"]),
            }),
        }
    }
    if votes.is_empty() && !unread.is_empty() {
        return Err(unread.swap_remove(0));
    }
    Ok(Ballot { votes, errors: [texts(&object["errors"]), unread].concat() })
}

pub fn groups(object: &Value) -> Result<ProposedGroups, String> {
    Ok(ProposedGroups { groups: required_list(object, "groups")?.iter().map(texts).collect() })
}

pub fn prose(object: &Value) -> Result<Prose, String> {
    let follow_up = |row: &Value| ProposedFollowUp {
        title: text(row.get("title").unwrap_or(row)),
        reason: text(&row["reason"]),
        suggested_type: text(&row["suggestedType"]),
        origin: text(&row["origin"]),
        new_task_id: text(&row["newTaskId"]),
        scope: text(&row["scope"]),
        priority: text(&row["priority"]),
        auto_spawn: row["autoSpawn"] == true,
    };
    let prose = Prose {
        summary: text(&object["summary"]),
        conclusion: text(&object["conclusion"]),
        next_steps: texts(&object["nextSteps"]),
        follow_ups: list(&object["followUps"])
            .iter()
            .map(follow_up)
            .filter(|row| !row.title.is_empty())
            .collect(),
    };
    if prose.summary.is_empty() && prose.conclusion.is_empty() {
        Err("`summary` and `conclusion` are both empty".into())
    } else {
        Ok(prose)
    }
}
