//! The track record of each provider and model: what it found, how the others voted on that, and what it cost.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::{AgentCall, TokenUsage, row};
use crate::engine::convergence::{Class, Convergence, Finding};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::finding_list::{FindingState, Listed};
use crate::engine::ids::WorkerId;
use crate::engine::run::Seat;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub served_models: BTreeSet<String>,
    pub runs: usize,
    pub raised: usize,
    /// Findings with full or partial consensus.
    pub confirmed: usize,
    /// Confirmed, and raised by no other provider or model.
    pub unique: usize,
    pub contested: usize,
    pub refuted: usize,
    pub unverified: usize,
    /// Findings of reviews that the user went on to fix, or dismissed.
    pub fixed: usize,
    pub dismissed: usize,
    /// Citations in its findings and its votes.
    pub citations: usize,
    pub broken_citations: usize,
    pub calls: usize,
    pub failures: usize,
    /// Usage of its analyses and votes, retries included: what adding this worker to a run costs.
    pub usage: TokenUsage,
    /// Usage of grouping, criticism, writing and building, which some worker does whatever the roster is.
    pub other_usage: TokenUsage,
}

impl Score {
    /// A lower bound if some calls reported no tokens.
    pub fn tokens_per_confirmed(&self) -> Option<u64> {
        self.usage.total_tokens.checked_div(self.confirmed as u64).filter(|_| !self.usage.is_unknown())
    }

    fn add_call(&mut self, call: &AgentCall) {
        use DispatchKind::{CriticVerify, Initial, Reverify};
        self.calls += 1;
        self.failures += usize::from(call.failed);
        let is_analysis_or_vote = matches!(call.kind, Initial | Reverify(_) | CriticVerify);
        (if is_analysis_or_vote { &mut self.usage } else { &mut self.other_usage }).add(call.charge);
        let requested = call.seat.model_name();
        self.served_models.extend(call.model.filter(|model| Some(*model) != requested).map(String::from));
    }

    /// `seats` are those of the run that have this provider and model.
    fn add_finding(&mut self, finding: &Finding, seats: &[&Seat]) {
        let is_this_model = |worker: &WorkerId| seats.iter().any(|seat| seat.id == *worker);
        let claimed = finding
            .sources
            .iter()
            .filter(|item| is_this_model(&item.worker))
            .map(|item| &item.claim.evidence);
        let voted =
            finding.votes.iter().filter(|vote| is_this_model(&vote.worker)).map(|vote| &vote.evidence);
        for cited in claimed.chain(voted).flat_map(|evidence| citations(evidence)) {
            self.citations += 1;
            self.broken_citations += usize::from(!cited.is_sound());
        }
        if !finding.authors.iter().any(is_this_model) {
            return;
        }
        self.raised += 1;
        match finding.class.unwrap_or(Class::Unverified) {
            Class::FullConsensus | Class::PartialConsensus => {
                self.confirmed += 1;
                self.unique += usize::from(finding.authors.iter().all(is_this_model));
            }
            Class::Contested => self.contested += 1,
            Class::WorkerUnique => self.refuted += 1,
            Class::Unverified => self.unverified += 1,
        }
    }
}

/// A provider, and the model that was asked of it: what `--workers` chooses.
pub type Choice = (String, Option<String>);

#[derive(Default)]
pub struct Scorecard(pub Vec<(Choice, Score)>);

impl Scorecard {
    /// `listed` are the findings that this run was the first to put on a list.
    pub fn add_run(
        &mut self,
        roster: &[Seat],
        calls: &[AgentCall],
        convergences: &[Convergence],
        listed: &[Listed],
    ) {
        let mut seats_by_choice: Vec<(Choice, Vec<&Seat>)> = Vec::new();
        for seat in roster.iter().filter(|seat| calls.iter().any(|call| call.seat.id == seat.id)) {
            let model = seat.model_name().map(String::from);
            row(&mut seats_by_choice, (seat.provider.clone(), model)).push(seat);
        }
        for (choice, seats) in seats_by_choice {
            let score = row(&mut self.0, choice);
            score.runs += 1;
            calls.iter().filter(|call| seats.contains(&call.seat)).for_each(|call| score.add_call(call));
            let findings =
                convergences.iter().filter(|state| state.finalized).flat_map(|state| &state.findings);
            findings.for_each(|finding| score.add_finding(finding, &seats));
            for own in
                listed.iter().filter(|each| seats.iter().any(|seat| each.finding.was_raised_by(&seat.id)))
            {
                score.fixed += usize::from(own.state == FindingState::Fixed || own.awaits_confirmation());
                score.dismissed += usize::from(own.state == FindingState::Dismissed);
            }
        }
    }
}
