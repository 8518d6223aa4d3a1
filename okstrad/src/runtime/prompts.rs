//! Publishes a batch: renders and stores each worker's prompt and input. A published prompt never changes.

use serde_json::{Map, Value, json};

use super::exports::RunFiles;
use super::turn::Turn;
use super::workspace::Inputs;
use crate::contracts::frozen::Contracts;
use crate::contracts::prompt::{self, Composer};
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::census;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{InvocationId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::run::Run;
use crate::engine::shorten;
use crate::store::events::Event;
use crate::store::invocations::Briefing;
use crate::store::{Tx, records};
use crate::support::error::{IoContext, Result};
use crate::support::{files, new_id};

/// A longer request is passed as a file.
const INLINE_REQUEST_BYTES: usize = 32 * 1024;
const MAX_REQUIREMENTS: usize = 100;

/// One worker's part of a batch.
pub struct Ask {
    pub worker: WorkerId,
    pub part: u32,
    /// The data that the prompt quotes, such as other workers' findings.
    pub material: Value,
}

/// The prompts that a workflow wants published.
pub struct Batch {
    kind: DispatchKind,
    asks: Vec<Ask>,
    /// Template variables in addition to the common ones. Stored templates refer to them, so none can be renamed.
    extra_variables: Map<String, Value>,
}

impl Batch {
    pub fn new(kind: DispatchKind, asks: impl IntoIterator<Item = Ask>) -> Self {
        Self { kind, asks: asks.into_iter().collect(), extra_variables: Map::new() }
    }

    /// A batch that gives every worker the same material.
    pub fn same_for(
        kind: DispatchKind,
        workers: impl IntoIterator<Item = WorkerId>,
        material: &Value,
    ) -> Self {
        Self::new(kind, workers.into_iter().map(|worker| Ask { worker, part: 1, material: material.clone() }))
    }

    pub fn with(mut self, variable: &str, value: impl serde::Serialize) -> Self {
        self.extra_variables.insert(variable.into(), json!(value));
        self
    }
}

pub async fn contracts_of(tx: &mut Tx, run: &Run) -> Result<Contracts> {
    Contracts::load(&tx.contracts(&run.spec.contracts_digest).await?, &run.spec.contracts_digest)
}

pub async fn publish(turn: &Turn, Batch { kind, asks, extra_variables }: Batch) -> Result<()> {
    let (progress, run, scope) = (&turn.progress, turn.run(), turn.scope());
    let mut tx = turn.app.store.read().await?;
    let contracts = contracts_of(&mut tx, run).await?;
    let brief = tx.get(&run.id, records::BRIEF).await?.unwrap_or_default();
    let earlier = tx.get(&run.id, records::EARLIER).await?.filter(|earlier| *earlier != json!({}));
    drop(tx);

    let mut variables = common_variables(progress, &brief, &Inputs::of(&turn.app, run));
    variables["reproduce"] = json!(run.spec.requested_tests().map(|_| true));
    variables["laterRound"] = json!(matches!(kind, DispatchKind::Reverify(2..)));
    variables["writes"] = json!(kind.writes());
    variables["correction"] = json!(scope.correction);
    variables["earlierText"] = json!(earlier.as_ref().map(prompt::material));
    variables["earlier"] = json!(earlier);
    extra_variables.into_iter().for_each(|(name, value)| variables[name] = value);
    let composer = Composer::new(&contracts, kind, run.task_type)?;
    let mut batch = Vec::new();
    for ask in asks {
        variables["material"] =
            json!(Some(&ask.material).filter(|material| **material != json!({})).map(prompt::material));
        variables["mcpServers"] =
            json!(run.spec.seat(&ask.worker).map_or(&[][..], |seat| &seat.launch.mcp_servers));
        let prompt = composer.compose(&kind.public_name(scope), &variables)?;
        let invocation = Invocation {
            id: InvocationId::new(new_id()),
            scope,
            kind,
            worker: ask.worker,
            part: ask.part,
            audience: composer.audience.clone(),
            state: InvocationState::Ready,
            forgiven: 0,
            findings: 0,
            label: None,
            attempts: Vec::new(),
        };
        batch.push((
            invocation,
            Briefing {
                prompt,
                input: serde_json::to_string_pretty(&input(kind, ask.material, &variables, &brief))?,
            },
        ));
    }
    // Exported first, so that a read-only project fails the step before anything is stored.
    batch.iter().try_for_each(|(invocation, briefing)| {
        let run_files = RunFiles(run);
        // A file left by a run with a different okstra home would be mistaken for a subagent's reply.
        let stale = run_files.result(invocation);
        let moved = std::fs::rename(&stale, run_files.rejected_result(invocation, 0));
        files::if_present(moved).while_trying("move", &stale)?;
        run_files.write(&run_files.prompt(invocation), &briefing.prompt)
    })?;
    let mut tx = turn.write().await?;
    for (invocation, briefing) in &batch {
        tx.insert_invocation(&run.id, invocation, briefing).await?;
    }
    tx.commit(&run.id, Event::PromptsPublished { dispatch_kind: kind, invocations: batch.len() }).await
}

/// The template variables that come from the request alone.
pub fn request_facts(brief: &str) -> Value {
    let mut requirements = census::requirements(brief);
    requirements.truncate(MAX_REQUIREMENTS);
    json!({"request": brief, "requirements": requirements, "tickets": [], "mcpServers": []})
}

fn common_variables(progress: &Progress, brief: &str, inputs: &Inputs) -> Value {
    let spec = &progress.run.spec;
    let mut variables = request_facts(brief);
    if brief.len() > INLINE_REQUEST_BYTES {
        variables["request"] = json!(shorten::at_sentence(brief, 2048));
        variables["requestFile"] = json!(inputs.request);
    }
    variables["tickets"] = json!(spec.tickets);
    variables["historyFile"] = json!(inputs.history);
    variables["language"] = json!(spec.language);
    variables["withheld"] = json!(progress.snapshot.as_ref().and_then(|snapshot| snapshot.withheld_names()));
    variables["notDownloaded"] =
        json!(progress.snapshot.as_ref().and_then(|snapshot| snapshot.not_downloaded_names()));
    variables["lenses"] = json!(spec.lenses);
    variables["maxCandidates"] = json!(spec.max_candidates);
    let failures = progress.checks.iter().filter(|check| !check.passed).count();
    let check = |command| json!({"command": command, "runs": progress.checks.len(), "failures": failures, "logFile": inputs.check_log});
    variables["check"] = json!(spec.check.as_ref().map(|spec| check(&spec.command)));
    variables
}

/// The content of `OKSTRA_INPUT`: the prompt's data as JSON, for a worker that is a program.
fn input(kind: DispatchKind, mut material: Value, variables: &Value, brief: &str) -> Value {
    let included: &[&str] = match kind {
        DispatchKind::Initial => &[
            "requirements",
            "tickets",
            "historyFile",
            "check",
            "language",
            "lenses",
            "maxCandidates",
            "earlier",
            "change",
            "listed",
            "fixDiff",
            "reproduce",
        ],
        DispatchKind::Grouping if variables["secondLook"] == true => {
            &["language", "change", "unseen", "listed"]
        }
        DispatchKind::Grouping if variables["listed"].is_object() => &["listed"],
        DispatchKind::Critic => &["language", "change", "unseen"],
        DispatchKind::Report => &["language", "corrections"],
        DispatchKind::Prove(_) => &["language", "change", "tests"],
        DispatchKind::Plan
        | DispatchKind::SelfFix
        | DispatchKind::Experiment
        | DispatchKind::Execute
        | DispatchKind::Question => &["language", "tickets", "earlier"],
        DispatchKind::Grouping
        | DispatchKind::Reverify(_)
        | DispatchKind::CriticVerify
        | DispatchKind::PlanVerify(_) => {
            if let Some(experiments) = variables["earlier"].get("experiments") {
                material["experiments"] = experiments.clone();
            }
            return material;
        }
    };
    material["request"] = json!(brief);
    included
        .iter()
        .filter(|key| !variables[**key].is_null())
        .for_each(|key| material[*key] = variables[*key].clone());
    material
}
