//! Chooses the workers and builds the input for each batch of a convergence, and for its report.

use serde_json::{Value, json};

use super::convergence;
use super::prompts::{Ask, Batch};
use super::turn::Turn;
use crate::engine::convergence::{Assignment, BlindFinding, Finding, grouping};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::{Citation, Evidence, citations};
use crate::engine::ids::WorkerId;
use crate::engine::progress::Scoped;
use crate::engine::results::Verdict;
use crate::engine::task::TaskType;
use crate::engine::{options, shorten};
use crate::store::Tx;
use crate::support::error::{Error, Result};

/// The critic and the writer are shown this many findings, the most severe first.
const MAX_FINDINGS_SHOWN: usize = 200;
/// The size of a whole list of findings in a prompt, and of one finding in it.
const LIST_BYTES: usize = 96 * 1024;
const ITEM_BYTES: usize = 4 * 1024;
/// With less room than this an item loses its detail, so that its summary stays whole.
const ITEM_BYTES_WITH_DETAIL: usize = 600;
const PLACES_SHOWN: usize = 8;

/// The worker for a single-worker role. The critic differs from the grouper, so that no one model shapes the whole
/// run.
pub fn worker_for_role(kind: DispatchKind, available: &[WorkerId]) -> Option<&WorkerId> {
    if kind == DispatchKind::Critic { available.last() } else { available.first() }
}

pub async fn compose(turn: &Turn, kind: DispatchKind) -> Result<Batch> {
    let asks = asks(&mut turn.app.store.read().await?, turn.view(), kind).await?;
    let is_second_look = kind == DispatchKind::Grouping && turn.view().takes_second_look();
    let options = turn.view().convergence().filter(|_| turn.run().task_type == TaskType::OptionSelection);
    let recommended = options.and_then(|state| options::recommended(&state.findings)).map(|best| &best.id);
    Ok(Batch::new(kind, asks).with("secondLook", is_second_look).with("recommended", recommended))
}

async fn asks(tx: &mut Tx, at: Scoped<'_>, kind: DispatchKind) -> Result<Vec<Ask>> {
    let available = at.available();
    let part = at.batch(kind).count() as u32 + 1;
    let ask_one = |material: Value| {
        worker_for_role(kind, &available)
            .map(|worker| Ask { worker: worker.clone(), part, material })
            .into_iter()
            .collect()
    };
    let ask_each = |assignments: Vec<Assignment>| {
        let ask = |assignment: Assignment| Ask {
            worker: assignment.worker,
            part: assignment.part,
            material: json!({"findings": assignment.findings.iter().map(BlindFinding::material).collect::<Vec<_>>()}),
        };
        assignments.into_iter().map(ask).collect()
    };
    Ok(match kind {
        DispatchKind::Initial => at
            .run()
            .spec
            .roster
            .iter()
            .map(|seat| Ask { worker: seat.id.clone(), part: 1, material: json!({}) })
            .collect(),
        DispatchKind::Grouping => ask_one(json!({"items": fitted(anonymous_items(tx, at).await?)})),
        DispatchKind::Reverify(_) => ask_each(convergence::state_of(at)?.plan_round(&available)),
        DispatchKind::CriticVerify => {
            let gaps = convergence::gaps(tx, at).await?;
            ask_each(convergence::state_of(at)?.plan_gaps(&gaps, at.finder_of_gaps().as_ref(), &available))
        }
        DispatchKind::Critic => ask_one(findings_input(match at.convergence() {
            Some(state) => state.findings.iter().map(|finding| finding_for_critic(finding, at)).collect(),
            None => anonymous_items(tx, at).await?,
        })),
        DispatchKind::Report => ask_one(findings_input(
            convergence::state_of(at)?.findings.iter().map(finding_for_report_writer).collect(),
        )),
        DispatchKind::Experiment
        | DispatchKind::Plan
        | DispatchKind::SelfFix
        | DispatchKind::PlanVerify(_)
        | DispatchKind::Prove(_)
        | DispatchKind::Question
        | DispatchKind::Execute => return Err(Error::internal(format!("this run has no {kind} batch"))),
    })
}

async fn anonymous_items(tx: &mut Tx, at: Scoped<'_>) -> Result<Vec<Value>> {
    let items = grouping::source_items(&convergence::analyses(tx, at, DispatchKind::Initial).await?);
    let mut numbered: Vec<_> = items.iter().enumerate().collect();
    if items.len() > MAX_FINDINGS_SHOWN {
        numbered.sort_by_key(|(_, item)| item.claim.severity);
    }
    let anonymous = numbered.into_iter().map(|(index, item)| {
        let claim = &item.claim;
        json!({"id": grouping::anonymous_id(index), "summary": claim.summary, "detail": claim.detail,
            "places": places(&claim.evidence), "suggestion": claim.suggestion})
    });
    Ok(anonymous.collect())
}

fn places(evidence: &[Evidence]) -> Vec<String> {
    citations(evidence).take(PLACES_SHOWN).map(Citation::location).collect()
}

/// Gives each item an equal share of the room for a list.
fn fitted(items: Vec<Value>) -> Vec<Value> {
    let share = (LIST_BYTES / items.len().max(1)).min(ITEM_BYTES);
    let fit = |mut item: Value| {
        for key in ["detail", "suggestion"].iter().filter(|_| share < ITEM_BYTES_WITH_DETAIL) {
            item.get_mut(key).into_iter().for_each(|text| *text = json!(""));
        }
        shorten::json(item, share)
    };
    items.into_iter().map(fit).collect()
}

fn findings_input(mut findings: Vec<Value>) -> Value {
    let not_shown = findings.len().saturating_sub(MAX_FINDINGS_SHOWN);
    findings.truncate(MAX_FINDINGS_SHOWN);
    let mut material = json!({"findings": fitted(findings)});
    if not_shown > 0 {
        material["lessSevereFindingsNotShown"] = json!(not_shown);
    }
    material
}

/// A review's critic must tell a new defect from another consequence of a listed one, which a summary does not show.
fn finding_for_critic(finding: &Finding, at: Scoped) -> Value {
    let mut shown = json!({"id": finding.id, "summary": finding.summary});
    if at.run().spec.review.is_some() {
        shown["detail"] = json!(finding.detail);
        shown["places"] = json!(places(&finding.evidence));
    }
    shown
}

fn finding_for_report_writer(finding: &Finding) -> Value {
    let objections = finding
        .votes
        .iter()
        .filter(|vote| vote.verdict != Verdict::Survives && finding.counted_vote(&vote.worker) == Some(vote));
    json!({
        "id": finding.id,
        "classification": finding.class,
        "severity": finding.judged_severity(),
        "summary": finding.summary,
        "detail": finding.detail,
        "suggestion": finding.suggestion,
        "itsTest": finding.reproduction.as_ref().map(|reproduction| reproduction.status),
        "objections": objections.map(|vote| &vote.reason).collect::<Vec<_>>(),
    })
}
