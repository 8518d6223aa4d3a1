//! The steps of an implementation, stage by stage, and of a final verification.

use std::collections::{BTreeMap, BTreeSet};

use super::gates::{Gate, leaves_something_to_verify};
use super::stage::{self, RoundDecision, RoundResults, StageRound};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::planning::plan::Stage;
use crate::engine::progress::{Progress, Scoped};
use crate::engine::scope::Scope;
use crate::engine::step::{RunStep, Step};
use crate::engine::work::BuildSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageStep {
    /// Rebases a stage onto the current heads of its dependencies.
    Rebase,
    Open,
    Audit,
    Commit,
    RunGates,
    OpenCorrection,
    Finish,
    Fail,
}

#[derive(Clone, Debug)]
pub struct StagesState {
    pub spec: BuildSpec,
    /// Empty in a final verification.
    pub rounds: BTreeMap<Scope, StageRound>,
    pub gates: BTreeMap<Scope, Vec<Gate>>,
}

impl StagesState {
    pub fn latest_scope_of(&self, stage: u32) -> Option<Scope> {
        self.rounds.keys().copied().filter(|scope| scope.stage == Some(stage)).max()
    }

    /// What the executor said that it could not do in any round, since a correction's account covers only that round.
    pub fn not_done(&self, stage: u32) -> Vec<String> {
        let rounds = self.rounds.iter().filter(|(scope, _)| scope.stage == Some(stage));
        let said = rounds
            .flat_map(|(_, round)| round.committed.as_ref().map_or(&round.not_done, |work| &work.not_done));
        let mut seen = BTreeSet::new();
        said.filter(|what| seen.insert(*what)).cloned().collect()
    }

    /// The rounds that were begun and have no outcome.
    pub fn open_rounds(&self) -> impl Iterator<Item = Scope> {
        self.rounds.iter().filter(|(_, round)| round.outcome.is_none()).map(|(scope, _)| *scope)
    }

    /// All workers but the executor.
    pub fn verifiers(&self, progress: &Progress) -> Vec<WorkerId> {
        progress.seated().into_iter().filter(|worker| *worker != self.spec.executor).collect()
    }

    /// Each stage's first due step comes before any wait, so that one stage never holds up another.
    pub(in crate::engine) fn implementation_steps(&self, progress: &Progress) -> Vec<(Scope, Step)> {
        let (plan, ledger) = (&self.spec.plan, &progress.ledger);
        let (mut first, mut rest) = (Vec::<(Scope, Step)>::new(), Vec::new());
        let current = ledger.current(plan);
        let latest: BTreeMap<_, _> = self.rounds.keys().map(|scope| (scope.stage, *scope)).collect();
        for stage in plan.live_stages() {
            let scope = latest.get(&Some(stage.number)).copied().unwrap_or(Scope::of_stage(stage.number, 0));
            let steps = match self.rounds.get(&scope) {
                Some(round) => self.round_steps(progress.at(scope), round),
                None if current.contains(&stage.number) || !ledger.has_foundation(&current, stage) => {
                    Vec::new()
                }
                // Only the first is worked out, since the driver takes one step at a time.
                None if first.iter().any(|(_, step)| *step == Step::from(StageStep::Open)) => Vec::new(),
                None if ledger.needs_rebase(plan, stage) => vec![StageStep::Rebase.into()],
                None if self.spec.wants(stage) && ledger.obstacle(plan, stage).is_none() => {
                    vec![StageStep::Open.into()]
                }
                None => Vec::new(),
            };
            let mut steps = steps.into_iter().map(|step| (scope, step)).peekable();
            first.extend(steps.next_if(|(_, step)| *step != Step::AWAIT));
            rest.extend(steps);
        }
        rest.sort_by_key(|(_, step)| *step != Step::AWAIT);
        if first.is_empty() && rest.is_empty() {
            vec![(Scope::RUN, RunStep::Assemble.into())]
        } else {
            [first, rest].concat()
        }
    }

    fn round_steps(&self, at: Scoped, round: &StageRound) -> Vec<Step> {
        if round.outcome.is_some() {
            return Vec::new();
        }
        let is_committed = round.committed.is_some();
        let step = if !at.to_audit().is_empty() {
            StageStep::Audit
        } else if round.violation.is_some() || round.refusal.is_some() {
            StageStep::Fail
        } else if !is_committed && !at.is_settled(DispatchKind::Execute) {
            return at.batch_steps([DispatchKind::Execute]);
        } else if !is_committed {
            if at.has_accepted(DispatchKind::Execute) { StageStep::Commit } else { StageStep::Fail }
        } else if let Some(gates) = at.gates() {
            if leaves_something_to_verify(gates)
                && !at.is_converged()
                && !self.verifiers(at.progress).is_empty()
            {
                return at.convergence_steps();
            }
            match at.decision() {
                Some(RoundDecision::Pass) => StageStep::Finish,
                Some(RoundDecision::Correct { .. }) => StageStep::OpenCorrection,
                Some(RoundDecision::Fail { .. }) => StageStep::Fail,
                None => return Vec::new(),
            }
        } else {
            StageStep::RunGates
        };
        vec![step.into()]
    }

    pub(in crate::engine) fn final_verification_steps(&self, at: Scoped) -> Vec<Step> {
        if at.gates().is_none() {
            return vec![StageStep::RunGates.into()];
        }
        if !at.is_converged() {
            return at.convergence_steps();
        }
        let mut steps = at.batch_steps([]);
        steps.extend(at.is_all_settled().then_some(Step::Run(RunStep::Assemble)));
        steps
    }
}

impl<'a> Scoped<'a> {
    pub fn round(self) -> Option<&'a StageRound> {
        self.progress.workflow.stages()?.rounds.get(&self.scope)
    }

    pub fn stage_round(self) -> Option<(&'a Stage, &'a StageRound)> {
        self.progress.build()?.plan.stage(self.scope.stage?).zip(self.round())
    }

    /// The results of this scope's gates. `None` until they have run.
    pub fn gates(self) -> Option<&'a [Gate]> {
        self.progress.workflow.stages()?.gates.get(&self.scope).map(Vec::as_slice)
    }

    /// The round's outcome, judged on what is known of it so far.
    pub fn decision(self) -> Option<RoundDecision> {
        let (stage, round) = self.stage_round()?;
        let gates = self.gates().unwrap_or_default();
        Some(stage::decide(&RoundResults {
            stage,
            round,
            correction: self.scope.correction,
            gates,
            accepted_verifiers: leaves_something_to_verify(gates)
                .then(|| self.accepted(DispatchKind::Initial).count()),
            findings: self.convergence().map_or(&[], |state| &state.findings),
        }))
    }
}
