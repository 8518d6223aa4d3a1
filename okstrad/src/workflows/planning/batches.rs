//! What the planner and the voters on its plan are shown.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::config::project::ProjectConfig;
use crate::engine::convergence::{Class, Finding};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::planning::review::PlanReview;
use crate::engine::planning::steps::{PlanningState, plan_verifiers};
use crate::runtime::prompts::Batch;
use crate::runtime::turn::Turn;
use crate::runtime::{convergence_batches, snapshots};
use crate::support::blocking;
use crate::support::error::Result;
use crate::support::text::clip;

const MAX_LARGE_FILES: usize = 40;
const MAX_FINDINGS_SHOWN: usize = 60;

pub async fn compose(turn: &Turn, state: &PlanningState, kind: DispatchKind) -> Result<Batch> {
    let (at, review) = (turn.view(), state.review.as_ref());
    match kind {
        DispatchKind::Plan | DispatchKind::SelfFix => {
            let available = at.available();
            let first_planner = at
                .batch(DispatchKind::Plan)
                .map(|first| &first.worker)
                .find(|worker| available.contains(worker));
            let planner = first_planner.or(available.first()).cloned();
            let material = planner_input(turn, review).await?;
            Ok(Batch::same_for(kind, planner, &material).with("selfFix", kind == DispatchKind::SelfFix))
        }
        DispatchKind::PlanVerify(_) => {
            Ok(Batch::same_for(kind, plan_verifiers(at), &plan_verifier_input(review))
                .with("planItems", true))
        }
        _ => convergence_batches::compose(turn, kind).await,
    }
}

fn finding_for_the_planner(finding: &Finding) -> Value {
    let sound = citations(&finding.evidence).filter(|cited| cited.is_sound());
    let places: Vec<_> = sound.map(|cited| cited.location()).collect();
    json!({"classification": finding.class, "summary": clip(&finding.summary, 400),
        "detail": clip(&finding.detail, 600), "places": places})
}

async fn planner_input(turn: &Turn, review: Option<&PlanReview>) -> Result<Value> {
    let (progress, ledger) = (&turn.progress, &turn.progress.ledger);
    let rules = ProjectConfig::load(&turn.run().root)?.file_size;
    let (git, commit) = (turn.git()?, snapshots::require_snapshot(progress)?.commit.clone());
    let waived = ledger.size_waivers.clone();
    let mut large =
        blocking(move || git.files_longer_than(&commit, rules.target, |path| !waived.contains(path))).await?;
    large.truncate(MAX_LARGE_FILES);
    let findings = turn
        .view()
        .convergence()
        .into_iter()
        .flat_map(|state| &state.findings)
        .filter(|finding| finding.class != Some(Class::WorkerUnique));
    let findings: Vec<_> = findings.take(MAX_FINDINGS_SHOWN).map(finding_for_the_planner).collect();
    let mut material = json!({"findings": findings, "fileSizeLimit": rules.limit, "filesNearTheLimit": large,
        "tddBypasses": ledger.bypasses});
    if let Some(stored) = ledger.plan() {
        material["earlierPlan"] = json!(stored.plan);
        material["earlierStages"] = stored
            .plan
            .stages
            .iter()
            .map(|stage| json!({"number": stage.number, "status": ledger.status(stage)}))
            .collect();
    }
    if let Some(review) = review {
        material["yourDraft"] = json!(review.plan);
        material["objections"] = review
            .items
            .iter()
            .flat_map(|item| {
                item.objections()
                    .map(|vote| json!({"item": item.id, "kind": vote.kind, "reason": vote.reason}))
            })
            .collect();
    }
    Ok(material)
}

/// Shaped like a voting round's input, so that a program that votes on findings can also vote on plan items.
fn plan_verifier_input(review: Option<&PlanReview>) -> Value {
    let items = review.into_iter().flat_map(|review| review.to_verify());
    let stages = review.into_iter().flat_map(|review| review.plan.live_stages());
    let outline = stages.map(|stage| {
        let paths: BTreeSet<_> = stage.planned_paths().collect();
        json!({"number": stage.number, "dependsOn": stage.depends_on, "title": stage.title, "plannedPaths": paths})
    });
    let findings = items.map(|item| json!({"id": item.id, "summary": item.summary, "detail": item.content}));
    json!({"findings": findings.collect::<Vec<_>>(), "stages": outline.collect::<Vec<_>>()})
}
