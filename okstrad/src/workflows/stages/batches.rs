//! What the prompts of the building phases present.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::planning::plan::Stage;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::engine::stages::self_mock;
use crate::engine::task::TaskType;
use crate::engine::work::Work;
use crate::git::blobs::{self, Entry};
use crate::runtime::site;
use crate::runtime::turn::Turn;
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{blocking, text};
use crate::workflows::planning::batches::{for_plan_verifiers, for_the_planner};

const CHANGED_PATHS_NAMED: usize = 300;

/// Who is asked, and what each is shown. `None` for a batch that is asked as in any analysis.
pub async fn asks(turn: &Turn, kind: DispatchKind) -> Result<Option<Vec<(WorkerId, Value)>>> {
    let (progress, spec) = (&turn.progress, &turn.run().spec);
    let each = |workers: Vec<WorkerId>, material: Value| {
        Ok(Some(workers.into_iter().map(|worker| (worker, material.clone())).collect()))
    };
    let everybody = || spec.roster.iter().map(|seat| seat.id.clone()).collect::<Vec<_>>();
    match (kind, &spec.work) {
        (DispatchKind::Experiment, Work::Experiments { facts }) => {
            let ask = |worker: WorkerId| {
                (
                    worker.clone(),
                    json!({"facts": facts, "logFolder": site::experiments_folder(turn.run(), &worker)}),
                )
            };
            Ok(Some(everybody().into_iter().map(ask).collect()))
        }
        (DispatchKind::Plan | DispatchKind::SelfFix, _) => {
            let available = progress.available();
            let planner = progress
                .batch(DispatchKind::Plan)
                .map(|first| &first.worker)
                .find(|worker| available.contains(worker))
                .or(available.first());
            each(planner.cloned().into_iter().collect(), for_the_planner(turn).await?)
        }
        (DispatchKind::PlanVerify(_), _) => each(progress.plan_verifiers(), for_plan_verifiers(progress)),
        (DispatchKind::Execute, Work::Build(build)) => {
            each(vec![build.executor.clone()], for_the_executor(turn)?)
        }
        (DispatchKind::Initial, Work::Build(_)) if progress.scope.stage.is_some() => {
            each(progress.verifiers(), for_verifiers(turn).await?)
        }
        (DispatchKind::Initial, Work::Build(_)) => each(everybody(), for_verifiers(turn).await?),
        _ => Ok(None),
    }
}

/// The template variables that the material does not hold.
pub fn facts(turn: &Turn, kind: DispatchKind) -> Value {
    let progress = &turn.progress;
    let paths = progress.stage_round().into_iter().flat_map(|(stage, _)| stage.planned_paths());
    let language = |path: &str| match path.rsplit('.').next()? {
        "rs" => Some("rust"),
        "py" => Some("python"),
        "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" => Some("javascript"),
        "go" => Some("go"),
        _ => None,
    };
    json!({
        "writes": kind.writes(),
        "correction": progress.scope.correction,
        "conventions": paths.filter_map(language).collect::<BTreeSet<_>>(),
        "architecture": progress.build().and_then(|build| build.architecture.as_ref()),
        "planItems": matches!(kind, DispatchKind::PlanVerify(_)),
        "selfFix": kind == DispatchKind::SelfFix,
        "diffFile": progress.build().map(|_| site::diff_files(&turn.app, turn.run(), progress.scope)[0].clone()),
    })
}

fn for_the_executor(turn: &Turn) -> Result<Value> {
    let (build, Some((stage, round))) = (turn.build()?, turn.progress.stage_round()) else {
        return Ok(json!({}));
    };
    let contract = |Stage { number, title, exit_contract, acceptance, .. }: &Stage| json!({"stage": number, "title": title, "exitContract": exit_contract, "acceptance": acceptance});
    let dependencies = stage.depends_on.iter().filter_map(|number| build.plan.stage(*number));
    let folders = site::writable(turn.run(), DispatchKind::Execute, &build.executor);
    Ok(json!({
        "approach": build.plan.summary,
        "stage": stage,
        "dependencies": dependencies.map(contract).collect::<Vec<_>>(),
        "toFix": round.to_fix,
        "fileSizeLimit": build.file_size.limit,
        "qaFolders": folders,
        "qaEnv": build.qa_env,
    }))
}

fn gate_for_a_verifier(gate: &Gate) -> Value {
    let output = gate
        .ran
        .as_ref()
        .filter(|_| gate.status != GateStatus::Passed || gate.id.starts_with("RED"))
        .map(|ran| &ran.output[ran.output.ceil_char_boundary(ran.output.len().saturating_sub(800))..]);
    json!({"id": gate.id, "status": gate.status, "detail": gate.detail, "output": output})
}

fn criteria(stage: &Stage) -> Value {
    json!({"number": stage.number, "title": stage.title, "acceptance": stage.acceptance,
        "testCases": stage.test_cases, "exitContract": stage.exit_contract})
}

/// The diff, the criteria and the gates. Never the executor's account.
async fn for_verifiers(turn: &Turn) -> Result<Value> {
    let (progress, build) = (&turn.progress, turn.build()?);
    let [diff, round_diff] = site::diff_files(&turn.app, turn.run(), progress.scope);
    let gates: Vec<_> =
        progress.gates.get(&progress.scope).into_iter().flatten().map(gate_for_a_verifier).collect();
    let Some((stage, round)) =
        progress.stage_round().filter(|_| turn.run().task_type == TaskType::Implementation)
    else {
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
        "thisRoundsDiffFile": (progress.scope.correction > 0).then_some(round_diff),
        "changedPaths": changed.iter().take(CHANGED_PATHS_NAMED).collect::<Vec<_>>(),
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
        Ok(hints)
    })
    .await
}
