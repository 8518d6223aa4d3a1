//! What a stage's executor and the verifiers are shown.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::engine::dispatch::DispatchKind;
use crate::engine::planning::checklist::CheckPhase;
use crate::engine::planning::plan::Stage;
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::engine::stages::self_mock;
use crate::engine::stages::steps::StagesState;
use crate::git::blobs::{self, Entry};
use crate::runtime::prompts::Batch;
use crate::runtime::turn::Turn;
use crate::runtime::{convergence_batches, stage_workspace, worktrees};
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{blocking, text};

const MAX_CHANGED_PATHS: usize = 300;
const MAX_SELF_MOCKS: usize = 40;

pub async fn compose(turn: &Turn, state: &StagesState, kind: DispatchKind) -> Result<Batch> {
    let batch = match kind {
        DispatchKind::Execute => Batch::same_for(kind, [state.spec.executor.clone()], &executor_input(turn)?),
        DispatchKind::Initial => {
            let verifiers = match turn.scope().stage {
                Some(_) => state.verifiers(&turn.progress),
                None => turn.run().spec.roster.iter().map(|seat| seat.id.clone()).collect(),
            };
            Batch::same_for(kind, verifiers, &verifier_input(turn).await?)
        }
        _ => convergence_batches::compose(turn, kind).await?,
    };
    let paths = turn.view().stage_round().into_iter().flat_map(|(stage, _)| stage.planned_paths());
    let [diff_file, _] = stage_workspace::diff_files(&turn.app, turn.run(), turn.scope());
    Ok(batch
        .with("conventions", paths.filter_map(language_of).collect::<BTreeSet<_>>())
        .with("architecture", &state.spec.architecture)
        .with("diffFile", diff_file))
}

/// The language of a path, if okstra has coding conventions for it.
fn language_of(path: &str) -> Option<&'static str> {
    match path.rsplit('.').next()? {
        "rs" => Some("rust"),
        "py" => Some("python"),
        "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" => Some("javascript"),
        "go" => Some("go"),
        _ => None,
    }
}

fn executor_input(turn: &Turn) -> Result<Value> {
    let build = turn.build()?;
    let Some((stage, round)) = turn.view().stage_round() else { return Ok(json!({})) };
    let contract = |Stage { number, title, exit_contract, acceptance, .. }: &Stage| json!({"stage": number, "title": title, "exitContract": exit_contract, "acceptance": acceptance});
    let dependencies = stage.depends_on.iter().filter_map(|number| build.plan.stage(*number));
    let mid_checks =
        build.plan.checks().into_iter().filter(|check| check.is_due(CheckPhase::Mid, Some(stage.number)));
    let folders = worktrees::writable(turn.run(), DispatchKind::Execute, &build.executor);
    Ok(json!({
        "approach": build.plan.summary,
        "stage": stage,
        "dependencies": dependencies.map(contract).collect::<Vec<_>>(),
        "checks": mid_checks.filter_map(|check| check.command).collect::<Vec<_>>(),
        "toFix": round.to_fix,
        "fileSizeLimit": build.file_size.limit,
        "filesThatMayExceedTheLimit": turn.progress.ledger.size_waivers,
        "qaFolders": folders,
        "qaEnv": build.qa_env,
    }))
}

fn gate_for_a_verifier(gate: &Gate) -> Value {
    let output = gate
        .ran
        .as_ref()
        .filter(|_| gate.status != GateStatus::Passed || gate.id.kind == GateKind::Red)
        .map(|ran| &ran.output[ran.output.ceil_char_boundary(ran.output.len().saturating_sub(800))..]);
    json!({"id": gate.id, "status": gate.status, "detail": gate.detail, "output": output})
}

fn criteria(stage: &Stage) -> Value {
    json!({"number": stage.number, "title": stage.title, "acceptance": stage.acceptance,
        "testCases": stage.test_cases, "exitContract": stage.exit_contract})
}

/// The diff, the criteria and the gates. It leaves out the executor's summary, which could bias a verifier.
async fn verifier_input(turn: &Turn) -> Result<Value> {
    let (at, build) = (turn.view(), turn.build()?);
    let [diff, round_diff] = stage_workspace::diff_files(&turn.app, turn.run(), at.scope);
    let gates: Vec<_> = at.gates().into_iter().flatten().map(gate_for_a_verifier).collect();
    let Some((stage, round)) = at.stage_round() else {
        let stages = build.plan.stages.iter().filter(|stage| build.wants(stage));
        let cancelled = build.plan.stages.iter().filter(|stage| stage.cancelled).map(|stage| &stage.title);
        return Ok(json!({
            "diffFile": diff,
            "cancelledAndSoUnwanted": cancelled.collect::<Vec<_>>(),
            "stages": stages.map(criteria).collect::<Vec<_>>(),
            "planNotes": build.plan.notes(),
            "gates": gates,
        }));
    };
    let changed = round.committed.as_ref().map_or(&[][..], |committed| &committed.changed);
    let self_mocks = possible_self_mocks(turn, round.head().into(), changed.to_vec()).await?;
    let later = build.plan.live_stages().filter(|other| other.number > stage.number);
    let later = later.map(|other| json!({"number": other.number, "title": other.title}));
    let to_fix = round.to_fix.iter();
    let to_fix = to_fix.map(|each| json!({"id": each.id, "summary": each.summary, "places": each.places}));
    Ok(json!({
        "stage": criteria(stage),
        "steps": stage.steps.iter().map(|step| &step.action).collect::<Vec<_>>(),
        "laterStages": later.collect::<Vec<_>>(),
        "diffFile": diff,
        "thisRoundsDiffFile": (at.scope.correction > 0).then_some(round_diff),
        "changedPaths": changed.iter().take(MAX_CHANGED_PATHS).collect::<Vec<_>>(),
        "gates": gates,
        "possibleSelfMocks": self_mocks,
        "wasToBeFixed": to_fix.collect::<Vec<_>>(),
    }))
}

async fn possible_self_mocks(turn: &Turn, head: String, changed: Vec<String>) -> Result<Vec<String>> {
    let (git, secrets) = (turn.git()?, Secrets::of(&turn.environment()?));
    let tests: Vec<_> =
        changed.iter().filter(|path| self_mock::is_test(path) && !path.contains('\n')).cloned().collect();
    blocking(move || {
        let mut hints = Vec::new();
        blobs::read_each(&git, &head, &tests, |path, entry| {
            if let Entry::File(content) = entry {
                hints.extend(self_mock::hints(path, &secrets.hide(&text::decode_lossy(&content)), &changed));
            }
        })?;
        hints.truncate(MAX_SELF_MOCKS);
        Ok(hints)
    })
    .await
}
