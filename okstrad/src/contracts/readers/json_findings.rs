//! Findings in JSON, in okstra's shape or in another that reviewers use.

use serde_json::Value;

use super::json::{field, fields, is_named, is_set, list, number, text, text_of, texts_of};
use super::{citation, deciding, json_evidence, outline, proofs, severity};
use crate::engine::results::{Claim, Severity};
use crate::support::limits;

pub const LISTS: &[&str] =
    &["findings", "issues", "bugs", "problems", "defects", "vulnerabilities", "comments"];
/// Keys whose entries may look like findings, and are not.
const OTHER_LISTS: &[&str] = &[
    "questions",
    "position",
    "answerUse",
    "followUps",
    "nextSteps",
    "strengths",
    "dismissed",
    "fixed",
    "rejected",
    "ruledOut",
    "falsePositives",
    "nonIssues",
];
/// Keys that name a severity, and whose plain strings are remarks on the worker's own run.
const REMARKS: &[&str] =
    &["info", "information", "note", "notice", "error", "warning", "suggestion", "style"];
const SUMMARY: &[&str] = &["summary", "title", "headline", "claim", "finding", "issue", "problem", "message"];
const BODY: &[&str] = &["description", "body", "comment", "text"];
/// Beside a severity these hold the finding's words. Elsewhere they may name a group, or anything else.
const WORDS: &[&str] = &["name", "what", "concern", "observation", "desc", "detail", "details"];
const DETAIL: &[&str] = &["detail", "details", "description", "body", "explanation", "rationale", "message"];
const SEVERITY: &[&str] = &["severity", "severityLevel", "sev", "priority", "level", "criticality", "심각도"];
/// These may hold a severity, or anything else.
const SEVERITY_HINTS: &[&str] = &["impact", "risk", "riskLevel", "importance", "rating", "type", "category"];
/// Keys whose `high` or `error` does not rate a defect.
const OTHER_SCALES: &[&str] = &["confidence", "certainty", "likelihood", "complexity", "coverage", "status"];

/// What the keys and groups around a finding say of it.
#[derive(Clone, Copy, Default)]
struct Surroundings<'a> {
    /// Below a key that names a list of findings.
    is_listed: bool,
    /// A bare string there is a finding too.
    takes_strings: bool,
    severity: Option<Severity>,
    path: Option<&'a str>,
}

/// Every finding in the answer, however it is split among keys and groups.
pub fn read(answer: &Value) -> Result<Vec<Claim>, String> {
    let own_list = field(answer, &["findings"]).as_array();
    let mut reader = Reader { claims: Vec::new(), own_findings: own_list.map(Vec::len) };
    match answer {
        Value::Array(_) => reader.take(answer, Surroundings::default())?,
        _ => reader.take_fields(answer, Surroundings::default())?,
    }
    if reader.claims.is_empty() && !has_a_list(answer) {
        return Err("`findings` is not a list".into());
    }
    Ok(reader.claims)
}

/// Whether the value is meant as findings, be it readable or not.
pub fn is_meant(value: &Value) -> bool {
    let has_a_priority = summary_of(value).is_some() && !field(value, &["priority"]).is_null();
    let is_urgent = has_a_priority && stated_severity(value).is_some_and(is_severe);
    has_a_list(value) || is_urgent || is_rated_finding(value) || read(value).is_ok()
}

/// Whether a key or a heading is one for findings: `additional_findings`, `Security issues found`.
pub fn names_a_list(title: &str) -> bool {
    const SET_ASIDE: &[&str] = &["nonissues", "dismissed", "rejected", "resolved", "fixed"];
    let words = outline::key(title);
    LISTS.iter().any(|name| words.trim_end_matches("found").ends_with(name))
        && !SET_ASIDE.iter().any(|word| words.starts_with(word))
}

fn has_a_list(value: &Value) -> bool {
    fields(value, LISTS).any(Value::is_array)
}

fn summary_of(finding: &Value) -> Option<&str> {
    let first_line_of_body = || fields(finding, BODY).find_map(Value::as_str)?.trim().lines().next();
    let rated_words = || fields(finding, SEVERITY).next().and(fields(finding, WORDS).find_map(Value::as_str));
    fields(finding, SUMMARY)
        .find_map(Value::as_str)
        .or_else(first_line_of_body)
        .or_else(rated_words)
        .map(str::trim)
}

fn is_severe(severity: Severity) -> bool {
    severity <= Severity::High
}

fn cites_a_place(words: &str) -> bool {
    !citation::read_all(words).is_empty()
}

/// Whether an object that was not read as a finding has a high severity, a sentence and a place, under whatever keys.
fn may_be_a_severe_finding(object: &Value) -> bool {
    let entries = object.as_object().into_iter().flatten().filter(|(key, _)| !is_named(key, OTHER_SCALES));
    let texts: Vec<_> = entries.filter_map(|(_, value)| value.as_str()).collect();
    let has_a_place =
        !json_evidence::of(object, None).is_empty() || texts.iter().any(|words| cites_a_place(words));
    texts.iter().any(|words| !is_named(words, REMARKS) && severity::alone(words).is_some_and(is_severe))
        && texts.iter().any(|words| words.trim().contains(' '))
        && (has_a_place || !field(object, &["severity"]).is_null())
}

/// Enough to make a string a finding in any list: `[high] …`, or `Critical: … (pay.py:5)`.
fn is_rated_sentence(words: &str, around: Surroundings) -> bool {
    let has_a_prefix = severity::prefix_of(words).is_some() && !severity::opens_like_a_remark(words);
    (has_a_prefix || severity::tag_of(words).is_some()) && (around.is_listed || cites_a_place(words))
}

/// Enough to make an object a finding under any key.
fn is_rated_finding(value: &Value) -> bool {
    let Some(summary) = summary_of(value) else { return false };
    let is_ranked = fields(value, SEVERITY).next().is_some() || severity::tag_of(summary).is_some();
    !field(value, &["severity"]).is_null() || (is_ranked && !json_evidence::of(value, None).is_empty())
}

struct Reader {
    claims: Vec<Claim>,
    /// How many the answer has under `findings`, if it has that list.
    own_findings: Option<usize>,
}

impl Reader {
    /// Beside `findings`, another list's strings may only repeat them, and `"comments": ["Nice work"]` are remarks.
    fn takes_strings_under(&self, key: &str) -> bool {
        match self.own_findings {
            None => names_a_list(key),
            Some(0) => names_a_list(key) && !outline::key(key).ends_with("comments"),
            Some(_) => false,
        }
    }

    fn take_fields<'a>(&mut self, object: &'a Value, around: Surroundings<'a>) -> Result<(), String> {
        let nested = object.as_object().into_iter().flatten().filter(|(key, value)| match value {
            Value::String(words) => {
                !is_named(key, REMARKS) && severity::alone(key).is_some() && cites_a_place(words)
            }
            other => other.is_array() || other.is_object(),
        });
        for (key, value) in nested.filter(|(key, _)| !is_named(key, OTHER_LISTS)) {
            let severity = severity::alone(key);
            let (names_a_list, is_own) = (names_a_list(key), is_named(key, &["findings"]));
            let is_graded_list = severity.is_some() && !value.is_object() && !is_named(key, REMARKS);
            let inside = Surroundings {
                is_listed: around.is_listed || names_a_list || is_graded_list,
                takes_strings: is_own
                    || is_graded_list
                    || self.takes_strings_under(key)
                    || around.takes_strings,
                severity: severity.or(around.severity),
                path: Some(key.as_str()).filter(|key| citation::looks_like_a_file(key)).or(around.path),
            };
            self.take(value, inside)?;
        }
        Ok(())
    }

    fn take<'a>(&mut self, value: &'a Value, around: Surroundings<'a>) -> Result<(), String> {
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.take(item, around)),
            Value::Object(_) => self.take_object(value, around),
            Value::String(words) if super::says_nothing(words) => Ok(()),
            Value::String(words) if around.takes_strings || is_rated_sentence(words, around) => {
                self.push(claim(value, words.trim(), around))
            }
            _ => Ok(()),
        }
    }

    fn take_object<'a>(&mut self, object: &'a Value, around: Surroundings<'a>) -> Result<(), String> {
        let is_a_group = |inner: &Vec<Value>| {
            inner.iter().any(Value::is_object) || (inner.is_empty() && summary_of(object).is_none())
        };
        let holds_findings = fields(object, LISTS).filter_map(Value::as_array).any(is_a_group);
        let is_finding = is_rated_finding(object) || (around.is_listed && !holds_findings);
        let inside = Surroundings {
            severity: stated_severity(object).or(around.severity),
            path: json_evidence::path_of(object).or(around.path),
            ..around
        };
        if let Some(summary) = summary_of(object).filter(|_| is_finding) {
            self.push(claim(object, summary, around))?;
            let mut nested = fields(object, LISTS).flat_map(list).filter(|item| is_rated_finding(item));
            return nested.try_for_each(|item| self.take(item, inside));
        }
        let count = self.claims.len();
        // An item with a place or a severity, and no words, is a broken finding and not a group.
        let is_broken = is_finding && !json_evidence::of(object, None).is_empty();
        if !is_broken {
            self.take_fields(
                object,
                Surroundings { takes_strings: around.takes_strings && !holds_findings, ..inside },
            )?;
        }
        let is_empty_group =
            object.as_object().is_some_and(|all| !all.is_empty() && all.values().all(Value::is_array));
        if is_finding && self.claims.len() == count && (is_broken || !is_empty_group) {
            return Err(format!("finding {} has no `summary`", count + 1));
        }
        if self.claims.len() == count && may_be_a_severe_finding(object) {
            return Err("it rates something as grave outside `findings`. Put each defect there".into());
        }
        Ok(())
    }

    fn push(&mut self, claim: Claim) -> Result<(), String> {
        self.claims.push(claim);
        if self.claims.len() > 2 * limits::FINDINGS {
            Err(super::too_many(self.claims.len()))
        } else {
            Ok(())
        }
    }
}

fn stated_severity(finding: &Value) -> Option<Severity> {
    // Only a priority has a customary numbering, in which 0 is the most severe.
    let numbered = severity::alone(&format!("P{}", text_of(finding, &["priority"])));
    let spelled = |value: &Value| {
        severity::parse_lenient(&text(fields(value, &["level", "label"]).next().unwrap_or(value)))
    };
    fields(finding, SEVERITY).filter_map(spelled).chain(numbered).min()
}

/// The error is what stands in place of a severity, which is empty where there is none.
fn severity_of(finding: &Value, summary: &str, around: Surroundings) -> Result<Severity, String> {
    let stated = stated_severity(finding);
    let given = text_of(finding, SEVERITY);
    let tagged = severity::tag_of(summary).map(|(severity, _)| severity);
    if stated.is_none() && tagged.is_none() && !given.is_empty() {
        return Err(given);
    }
    let hinted = || fields(finding, SEVERITY_HINTS).filter_map(|hint| severity::alone(hint.as_str()?));
    let implied = || hinted().chain(severity::prefix_of(summary)).chain(around.severity).min();
    stated.into_iter().chain(tagged).min().or_else(implied).ok_or(given)
}

fn claim(finding: &Value, summary: &str, around: Surroundings) -> Claim {
    let severity = severity_of(finding, summary, around);
    let mut evidence = json_evidence::of(finding, around.path);
    if evidence.is_empty() {
        evidence = citation::read_all(summary);
    }
    let untagged = severity::tag_of(summary).map(|(_, rest)| rest).filter(|rest| !rest.is_empty());
    Claim {
        id: text_of(finding, &["id"]),
        summary: untagged.unwrap_or_else(|| summary.into()),
        detail: fields(finding, DETAIL).map(text).find(|detail| detail != summary).unwrap_or_default(),
        severity: severity.clone().unwrap_or_default(),
        unread_severity: severity.err(),
        ticket_ids: texts_of(finding, &["ticketIds", "ticketId", "tickets"]),
        evidence,
        suggestion: text_of(finding, &["suggestion", "fix", "suggestedFix", "recommendation", "remediation"]),
        next_phase: field(finding, &["nextPhase"]).as_str().map(String::from),
        option: deciding::rating(finding),
        blocking: fields(finding, &["blocking", "isBlocking", "blocker"]).any(is_set),
        plan_change: is_set(field(finding, &["planChange"])),
        repeats: number(field(finding, &["repeats"])),
        repro: proofs::repro(finding),
        edits: proofs::edits(finding),
    }
}
