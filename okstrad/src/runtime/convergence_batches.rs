//! Chooses the workers and builds the input for each batch of a convergence, and for its report.

use serde_json::{Value, json};

use super::convergence;
use super::prompts::{Ask, Batch};
use super::turn::Turn;
use crate::engine::convergence::{Assignment, Convergence, Finding, grouping};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::ids::WorkerId;
use crate::engine::progress::Scoped;
use crate::engine::results::Verdict;
use crate::store::Tx;
use crate::support::error::{Error, Result};
use crate::support::text::clip;

/// The critic and the writer are shown this many findings, the most severe first.
const MAX_FINDINGS_SHOWN: usize = 200;

/// The worker for a single-worker role. The critic differs from the grouper, so that no one model shapes the whole
/// run.
pub fn holder(kind: DispatchKind, available: &[WorkerId]) -> Option<&WorkerId> {
    if kind == DispatchKind::Critic { available.last() } else { available.first() }
}

pub async fn compose(turn: &Turn, kind: DispatchKind) -> Result<Batch> {
    Ok(Batch::new(kind, asks(&mut turn.app.store.read().await?, turn.view(), kind).await?))
}

async fn asks(tx: &mut Tx, at: Scoped<'_>, kind: DispatchKind) -> Result<Vec<Ask>> {
    let available = at.available();
    let part = at.batch(kind).count() as u32 + 1;
    let ask_one = |material: Value| {
        holder(kind, &available)
            .map(|worker| Ask { worker: worker.clone(), part, material })
            .into_iter()
            .collect()
    };
    let ask_each = |assignments: Vec<Assignment>| {
        let ask = |assignment: Assignment| Ask {
            worker: assignment.worker,
            part: assignment.part,
            material: json!({"findings": assignment.findings}),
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
        DispatchKind::Grouping => {
            let items = grouping::source_items(&convergence::analyses(tx, at, DispatchKind::Initial).await?);
            let anonymous = items.iter().enumerate().map(|(index, item)| {
                let places: Vec<_> = citations(&item.claim.evidence).take(8).map(|cited| cited.location()).collect();
                let claim = &item.claim;
                json!({"id": grouping::anonymous_id(index), "summary": clip(&claim.summary, 600), "detail": clip(&claim.detail, 600), "places": places})
            });
            ask_one(json!({"items": anonymous.collect::<Vec<_>>()}))
        }
        DispatchKind::Reverify(_) => ask_each(convergence::state_of(at)?.plan_round(&available)),
        DispatchKind::CriticVerify => {
            ask_each(convergence::state_of(at)?.plan_gaps(&convergence::gaps(tx, at).await?, &available))
        }
        DispatchKind::Critic => ask_one(findings_input(
            convergence::state_of(at)?,
            |finding| json!({"id": finding.id, "summary": clip(&finding.summary, 600)}),
        )),
        DispatchKind::Report => {
            ask_one(findings_input(convergence::state_of(at)?, finding_for_report_writer))
        }
        DispatchKind::Experiment
        | DispatchKind::Plan
        | DispatchKind::SelfFix
        | DispatchKind::PlanVerify(_)
        | DispatchKind::Question
        | DispatchKind::Execute => return Err(Error::internal(format!("this run has no {kind} batch"))),
    })
}

fn findings_input(state: &Convergence, show: impl Fn(&Finding) -> Value) -> Value {
    let mut material =
        json!({"findings": state.findings.iter().take(MAX_FINDINGS_SHOWN).map(show).collect::<Vec<_>>()});
    if state.findings.len() > MAX_FINDINGS_SHOWN {
        material["lessSevereFindingsNotShown"] = json!(state.findings.len() - MAX_FINDINGS_SHOWN);
    }
    material
}

fn finding_for_report_writer(finding: &Finding) -> Value {
    let objections = finding
        .votes
        .iter()
        .filter(|vote| vote.verdict != Verdict::Survives && finding.counted_vote(&vote.worker) == Some(vote));
    json!({
        "id": finding.id,
        "classification": finding.class,
        "severity": finding.severity,
        "summary": clip(&finding.summary, 600),
        "detail": clip(&finding.detail, 600),
        "suggestion": clip(&finding.suggestion, 300),
        "itsTest": finding.reproduction.as_ref().map(|reproduction| reproduction.status),
        "objections": objections.map(|vote| clip(&vote.reason, 300)).collect::<Vec<_>>(),
    })
}
