//! Publishes a batch: who is asked, with what input, in which words. A published prompt never changes.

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
use crate::store::events::Event;
use crate::store::invocations::Briefing;
use crate::store::{Tx, records};
use crate::support::error::{IoContext, Result};
use crate::support::{files, new_id};

/// A longer request goes by file.
const INLINE_REQUEST_BYTES: usize = 32 * 1024;
const REQUIREMENTS_LISTED: usize = 100;

/// One worker's share of a batch.
pub struct Ask {
    pub worker: WorkerId,
    pub part: u32,
    /// What the prompt presents of other workers' text.
    pub material: Value,
}

/// What a workflow wants asked.
pub struct Batch {
    kind: DispatchKind,
    asks: Vec<Ask>,
    /// Template variables beside those that every prompt has. Stored templates name them, so none can be renamed.
    variables: Map<String, Value>,
}

impl Batch {
    pub fn new(kind: DispatchKind, asks: impl IntoIterator<Item = Ask>) -> Self {
        Self { kind, asks: asks.into_iter().collect(), variables: Map::new() }
    }

    pub fn same_for(
        kind: DispatchKind,
        workers: impl IntoIterator<Item = WorkerId>,
        material: &Value,
    ) -> Self {
        Self::new(kind, workers.into_iter().map(|worker| Ask { worker, part: 1, material: material.clone() }))
    }

    pub fn with(mut self, variable: &str, value: impl serde::Serialize) -> Self {
        self.variables.insert(variable.into(), json!(value));
        self
    }
}

pub async fn contracts_of(tx: &mut Tx, run: &Run) -> Result<Contracts> {
    Contracts::thaw(&tx.contracts(&run.spec.contracts_digest).await?, &run.spec.contracts_digest)
}

pub async fn publish(turn: &Turn, Batch { kind, asks, variables }: Batch) -> Result<()> {
    let (progress, run, scope) = (&turn.progress, turn.run(), turn.scope());
    let mut tx = turn.app.store.read().await?;
    let contracts = contracts_of(&mut tx, run).await?;
    let brief = tx.get(&run.id, records::BRIEF).await?.unwrap_or_default();
    let earlier = tx.get(&run.id, records::EARLIER).await?.filter(|earlier| *earlier != json!({}));
    drop(tx);

    let mut facts = facts(progress, &brief, &Inputs::of(&turn.app, run));
    facts["reproduce"] = json!(run.spec.reproduce.is_some().then_some(true));
    facts["laterRound"] = json!(matches!(kind, DispatchKind::Reverify(2..)));
    facts["writes"] = json!(kind.writes());
    facts["correction"] = json!(scope.correction);
    facts["earlierText"] = json!(earlier.as_ref().map(prompt::material));
    facts["earlier"] = json!(earlier);
    variables.into_iter().for_each(|(name, value)| facts[name] = value);
    let (composer, mut batch) = (Composer::new(&contracts, kind, run.task_type)?, Vec::new());
    for ask in asks {
        facts["material"] =
            json!(Some(&ask.material).filter(|material| **material != json!({})).map(prompt::material));
        facts["mcpServers"] =
            json!(run.spec.seat(&ask.worker).map_or(&[][..], |seat| &seat.launch.mcp_servers));
        let prompt = composer.compose(&kind.public_name(scope), &facts)?;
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
                input: serde_json::to_string_pretty(&input(kind, ask.material, &facts, &brief))?,
            },
        ));
    }
    // Exported first, so that a read-only project fails the step before anything is stored.
    batch.iter().try_for_each(|(invocation, briefing)| {
        let own = RunFiles(run);
        // Left by a run of another home, it would pass for a subagent's reply.
        let stale = own.result(invocation);
        let moved = std::fs::rename(&stale, own.rejected_result(invocation, 0));
        files::if_present(moved).while_trying("move", &stale)?;
        own.write(&own.prompt(invocation), &briefing.prompt)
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
    requirements.truncate(REQUIREMENTS_LISTED);
    json!({"request": brief, "requirements": requirements, "tickets": [], "mcpServers": []})
}

fn facts(progress: &Progress, brief: &str, inputs: &Inputs) -> Value {
    let spec = &progress.run.spec;
    let mut facts = request_facts(brief);
    if brief.len() > INLINE_REQUEST_BYTES {
        facts["request"] = json!(brief[..brief.floor_char_boundary(2048)]);
        facts["requestFile"] = json!(inputs.request);
    }
    facts["tickets"] = json!(spec.tickets);
    facts["historyFile"] = json!(inputs.history);
    facts["language"] = json!(spec.language);
    facts["withheld"] = json!(progress.snapshot.as_ref().and_then(|snapshot| snapshot.withheld_names()));
    facts["lenses"] = json!(spec.lenses);
    facts["maxCandidates"] = json!(spec.max_candidates);
    let failures = progress.checks.iter().filter(|check| !check.passed).count();
    let check = |command| json!({"command": command, "runs": progress.checks.len(), "failures": failures, "logFile": inputs.check_log});
    facts["check"] = json!(spec.check.as_ref().map(|spec| check(&spec.command)));
    facts
}

/// `OKSTRA_INPUT`: what the prompt presents, for a worker that is a program.
fn input(kind: DispatchKind, mut material: Value, facts: &Value, brief: &str) -> Value {
    let shown: &[&str] = match kind {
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
            "reproduce",
        ],
        DispatchKind::Critic | DispatchKind::Report => &["language", "corrections"],
        DispatchKind::Plan
        | DispatchKind::SelfFix
        | DispatchKind::Experiment
        | DispatchKind::Execute
        | DispatchKind::Question => &["language", "tickets", "earlier"],
        DispatchKind::Grouping
        | DispatchKind::Reverify(_)
        | DispatchKind::CriticVerify
        | DispatchKind::PlanVerify(_) => return material,
    };
    material["request"] = json!(brief);
    shown.iter().filter(|key| !facts[**key].is_null()).for_each(|key| material[*key] = facts[*key].clone());
    material
}
