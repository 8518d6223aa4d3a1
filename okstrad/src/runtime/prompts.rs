//! Publishes a batch: who is asked, with what input, in which words. A published prompt never changes.

use serde_json::{Value, json};

use super::exports::RunFiles;
use super::turn::Turn;
use super::workspace::Inputs;
use super::{convergence, review_diff};
use crate::contracts::frozen::Contracts;
use crate::contracts::prompt::{self, Composer};
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::census;
use crate::engine::convergence::{Assignment, Convergence, Finding, grouping};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::ids::{InvocationId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::results::Verdict;
use crate::engine::run::Run;
use crate::store::events::Event;
use crate::store::invocations::Briefing;
use crate::store::{Tx, records};
use crate::support::error::{Error, IoContext, Result};
use crate::support::text::clip;
use crate::support::{files, new_id};
use crate::workflows::stages::batches;

/// A longer request goes by file.
const INLINE_REQUEST_BYTES: usize = 32 * 1024;
const REQUIREMENTS_LISTED: usize = 100;
/// The critic and the writer are shown this many findings, the most severe first.
const FINDINGS_SUMMARISED: usize = 200;

struct Ask {
    worker: WorkerId,
    part: u32,
    /// What the prompt presents of other workers' text.
    material: Value,
}

/// Who holds a role that takes one worker. The critic is not the grouper, so that no one model shapes the whole run.
pub fn holder(kind: DispatchKind, available: &[WorkerId]) -> Option<&WorkerId> {
    if kind == DispatchKind::Critic { available.last() } else { available.first() }
}

pub async fn contracts_of(tx: &mut Tx, run: &Run) -> Result<Contracts> {
    Contracts::thaw(&tx.contracts(&run.spec.contracts_digest).await?, &run.spec.contracts_digest)
}

pub async fn publish(turn: &Turn, kind: DispatchKind) -> Result<()> {
    publish_with(turn, kind, None).await
}

/// `corrections` asks the report writer once more, with its errors to mend.
pub async fn publish_with(turn: &Turn, kind: DispatchKind, corrections: Option<&str>) -> Result<()> {
    let (progress, run) = (&turn.progress, turn.run());
    let of_the_phase = batches::asks(turn, kind)
        .await?
        .or_else(|| crate::workflows::discussion::research::asks(progress, kind));
    let mut tx = turn.app.store.read().await?;
    let contracts = contracts_of(&mut tx, run).await?;
    let brief = tx.get(&run.id, records::BRIEF).await?.unwrap_or_default();
    let earlier = tx.get(&run.id, records::EARLIER).await?.filter(|earlier| *earlier != json!({}));
    let asks = match of_the_phase {
        Some(asks) => asks.into_iter().map(|(worker, material)| Ask { worker, part: 1, material }).collect(),
        None => asks(&mut tx, progress, kind).await?,
    };
    drop(tx);

    let mut facts = facts(progress, &brief, &Inputs::of(&turn.app, run));
    facts["change"] = review_diff::facts(&turn.app, progress).await?;
    facts["reproduce"] = json!(run.spec.reproduce.is_some().then_some(true));
    facts["laterRound"] = json!(matches!(kind, DispatchKind::Reverify(2..)));
    facts["corrections"] = json!(corrections);
    facts["earlierText"] = json!(earlier.as_ref().map(prompt::material));
    facts["earlier"] = json!(earlier);
    batches::facts(turn, kind)
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, value)| facts[key] = value.clone());
    let (composer, mut batch) = (Composer::new(&contracts, kind, run.task_type)?, Vec::new());
    for ask in asks {
        facts["material"] =
            json!(Some(&ask.material).filter(|material| **material != json!({})).map(prompt::material));
        crate::workflows::discussion::research::present(&ask.material, &mut facts);
        facts["mcpServers"] =
            json!(run.spec.seat(&ask.worker).map_or(&[][..], |seat| &seat.launch.mcp_servers));
        let prompt = composer.compose(&kind.public_name(progress.scope), &facts)?;
        let invocation = Invocation {
            id: InvocationId::new(new_id()),
            scope: progress.scope,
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

async fn asks(tx: &mut Tx, progress: &Progress, kind: DispatchKind) -> Result<Vec<Ask>> {
    let available = progress.available();
    let part = progress.batch(kind).count() as u32 + 1;
    let one = |material: Value| {
        holder(kind, &available)
            .map(|worker| Ask { worker: worker.clone(), part, material })
            .into_iter()
            .collect()
    };
    let each = |assignments: Vec<Assignment>| {
        let ask = |share: Assignment| Ask {
            worker: share.worker,
            part: share.part,
            material: json!({"findings": share.findings}),
        };
        assignments.into_iter().map(ask).collect()
    };
    Ok(match kind {
        DispatchKind::Initial => progress
            .run
            .spec
            .roster
            .iter()
            .map(|seat| Ask { worker: seat.id.clone(), part: 1, material: json!({}) })
            .collect(),
        DispatchKind::Grouping => {
            let items =
                grouping::source_items(&convergence::analyses(tx, progress, DispatchKind::Initial).await?);
            let anonymous = items.iter().enumerate().map(|(index, item)| {
                let places: Vec<_> = citations(&item.claim.evidence).take(8).map(|cited| cited.location()).collect();
                let claim = &item.claim;
                json!({"id": grouping::anonymous_id(index), "summary": clip(&claim.summary, 600), "detail": clip(&claim.detail, 600), "places": places})
            });
            one(json!({"items": anonymous.collect::<Vec<_>>()}))
        }
        DispatchKind::Reverify(_) => each(convergence::state_of(progress)?.plan_round(&available)),
        DispatchKind::CriticVerify => each(
            convergence::state_of(progress)?.plan_gaps(&convergence::gaps(tx, progress).await?, &available),
        ),
        DispatchKind::Critic => one(summarised(
            convergence::state_of(progress)?,
            |finding| json!({"id": finding.id, "summary": clip(&finding.summary, 600)}),
        )),
        DispatchKind::Report => one(summarised(convergence::state_of(progress)?, for_the_writer)),
        DispatchKind::Experiment
        | DispatchKind::Plan
        | DispatchKind::SelfFix
        | DispatchKind::PlanVerify(_)
        | DispatchKind::Question
        | DispatchKind::Execute => return Err(Error::internal(format!("this run has no {kind} batch"))),
    })
}

fn summarised(state: &Convergence, show: impl Fn(&Finding) -> Value) -> Value {
    let mut material =
        json!({"findings": state.findings.iter().take(FINDINGS_SUMMARISED).map(show).collect::<Vec<_>>()});
    if state.findings.len() > FINDINGS_SUMMARISED {
        material["lessSevereFindingsNotShown"] = json!(state.findings.len() - FINDINGS_SUMMARISED);
    }
    material
}

fn for_the_writer(finding: &Finding) -> Value {
    let doubts = finding.votes.iter().filter(|vote| {
        vote.verdict != Verdict::Survives && finding.standing_vote(&vote.worker) == Some(vote)
    });
    json!({
        "id": finding.id,
        "classification": finding.class,
        "severity": finding.severity,
        "summary": clip(&finding.summary, 600),
        "detail": clip(&finding.detail, 600),
        "suggestion": clip(&finding.suggestion, 300),
        "itsTest": finding.reproduction.as_ref().map(|reproduction| reproduction.status),
        "objections": doubts.map(|vote| clip(&vote.reason, 300)).collect::<Vec<_>>(),
    })
}
