//! The steps of an analysis: independent findings, grouping, votes and the critic. Other workflows converge the same way.

use super::attempt::Invocation;
use super::convergence::Convergence;
use super::dispatch::DispatchKind;
use super::ids::{AttemptId, WorkerId};
use super::progress::Scoped;
use super::proof;
use super::review::Process;
use super::step::{RunStep, Step};
use super::workflow::Workflow;

/// Above this many items a model groups carelessly, so they are grouped by rule instead.
const MAX_ITEMS_FOR_A_GROUPER: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConvergeStep {
    Seed,
    /// An analysis was replaced after the findings were grouped.
    Reseed,
    /// Runs the reproduction test of one finding.
    Reproduce,
    ApplyRound(u32),
    ApplyGaps,
    Finalize,
}

pub(super) fn steps(at: Scoped) -> Vec<Step> {
    if !at.is_converged() {
        return at.convergence_steps();
    }
    if let Some(steps) = proof::steps(at) {
        return steps;
    }
    let wants_prose = at.run().spec.is_deep() && !at.run().spec.quick && !at.available().is_empty();
    let mut steps = at.batch_steps(wants_prose.then_some(DispatchKind::Report));
    steps.extend(at.is_all_settled().then_some(Step::Run(RunStep::Assemble)));
    steps
}

impl Scoped<'_> {
    pub fn accepted_analyses(self) -> Vec<AttemptId> {
        self.accepted(DispatchKind::Initial)
            .filter_map(|invocation| Some(invocation.attempts.last()?.id.clone()))
            .collect()
    }

    /// The round whose prompts are published and whose votes are not yet applied.
    pub fn pending_round(self) -> Option<u32> {
        let round = self.convergence()?.rounds_applied + 1;
        self.is_published(DispatchKind::Reverify(round)).then_some(round)
    }

    pub(super) fn convergence_steps(self) -> Vec<Step> {
        let Some(state) = self.convergence() else { return self.steps_before_grouping() };
        if self.progress.seeded_from.get(&self.scope) != Some(&self.accepted_analyses()) {
            vec![ConvergeStep::Reseed.into()]
        } else if self.run().spec.requested_tests().is_some() && state.untested().is_some() {
            vec![ConvergeStep::Reproduce.into()]
        } else {
            self.steps_after_grouping(state)
        }
    }

    fn steps_before_grouping(self) -> Vec<Step> {
        if !self.is_settled(DispatchKind::Initial) {
            return self.batch_steps([DispatchKind::Initial]);
        }
        let finding_counts: Vec<_> =
            self.accepted(DispatchKind::Initial).map(|invocation| invocation.findings).collect();
        // In a build, having no verifier's result fails the stage or the verification, and not the run.
        if finding_counts.is_empty() && self.progress.build().is_none() {
            return self.batch_then(DispatchKind::Initial, RunStep::Fail);
        }
        let call = self.call_before_seeding(&finding_counts).filter(|_| !self.available().is_empty());
        let mut steps = self.batch_steps(call);
        steps.extend(self.is_all_settled().then_some(Step::Converge(ConvergeStep::Seed)));
        steps
    }

    /// The grouper, who also takes a review's second look and says which claims restate listed findings, or the critic
    /// for a second look with nothing to group.
    fn call_before_seeding(self, finding_counts: &[usize]) -> Option<DispatchKind> {
        let spec = &self.run().spec;
        let items = finding_counts.iter().sum::<usize>();
        let authors = finding_counts.iter().filter(|count| **count > 0).count();
        let can_group = !spec.quick && spec.rules.enabled && (2..=MAX_ITEMS_FOR_A_GROUPER).contains(&items);
        let mut endings =
            self.accepted(DispatchKind::Initial).filter_map(|analysis| analysis.attempts.last()?.ending());
        let must_tell_old_from_new =
            items <= MAX_ITEMS_FOR_A_GROUPER && endings.any(|ending| ending.may_restate_a_finding);
        if must_tell_old_from_new || (can_group && (authors >= 2 || self.takes_second_look())) {
            Some(DispatchKind::Grouping)
        } else {
            self.takes_second_look().then_some(DispatchKind::Critic)
        }
    }

    /// Whether a worker looks for what the analysers missed before the votes, and not as a critic beside them.
    pub fn takes_second_look(self) -> bool {
        let spec = &self.run().spec;
        let cross_verifies = spec.rules.enabled && self.accepted(DispatchKind::Initial).count() >= 2;
        let mut endings =
            self.accepted(DispatchKind::Initial).filter_map(|analysis| analysis.attempts.last()?.ending());
        let nobody_saw_everything = endings.all(|ending| ending.left_files_unseen);
        match spec.process() {
            _ if spec.quick => false,
            Process::Deep => false,
            Process::Standard => cross_verifies || nobody_saw_everything,
            Process::FollowUp => nobody_saw_everything,
        }
    }

    /// In a review, the worker who was the critic, and so has no vote on the gaps.
    pub fn finder_of_gaps(self) -> Option<WorkerId> {
        let critic = self.accepted(DispatchKind::Critic).next()?;
        self.run().spec.review.is_some().then(|| critic.worker.clone())
    }

    fn needs_critic(self, state: &Convergence) -> bool {
        match self.progress.workflow {
            Workflow::Analysis | Workflow::Review => !self.run().spec.quick && state.cross_verifies(),
            Workflow::FinalVerification(_) => true,
            Workflow::Recheck(_)
            | Workflow::Fix(_)
            | Workflow::Experiments(_)
            | Workflow::Planning(_)
            | Workflow::Implementation(_)
            | Workflow::Handoff(_)
            | Workflow::Discussion(_) => false,
        }
    }

    fn steps_after_grouping(self, state: &Convergence) -> Vec<Step> {
        let available = self.available();
        let (mut publish, mut decide) = (Vec::new(), Vec::new());
        let critic_is_pending = state.gaps.is_none()
            && (self.is_published(DispatchKind::Critic)
                || (self.needs_critic(state) && !available.is_empty()));
        let has_gaps = self.accepted(DispatchKind::Critic).any(|critic| critic.findings > 0);
        let finder = self.finder_of_gaps();
        let has_a_voter = available.iter().any(|worker| Some(worker) != finder.as_ref());
        let gaps_need_votes = has_gaps && has_a_voter && !self.is_published(DispatchKind::CriticVerify);

        // Votes on the critic's gaps are requested between rounds, so they run alongside the second round if there is
        // one.
        if critic_is_pending && gaps_need_votes && self.pending_round().is_none() {
            publish.push(DispatchKind::CriticVerify);
        }
        let next_round = self.pending_round().or(state.next_round(&available));
        publish.extend(next_round.map(DispatchKind::Reverify));
        publish.extend(critic_is_pending.then_some(DispatchKind::Critic));

        let settled_round = next_round.filter(|round| self.is_settled(DispatchKind::Reverify(*round)));
        decide.extend(settled_round.map(ConvergeStep::ApplyRound));
        let gaps_are_judged =
            !gaps_need_votes && self.batch(DispatchKind::CriticVerify).all(Invocation::is_settled);
        if critic_is_pending && self.is_settled(DispatchKind::Critic) && gaps_are_judged {
            decide.push(ConvergeStep::ApplyGaps);
        }
        if next_round.is_none() && !critic_is_pending {
            decide.push(ConvergeStep::Finalize);
        }
        self.batch_steps(publish).into_iter().chain(decide.into_iter().map(Step::from)).collect()
    }
}
