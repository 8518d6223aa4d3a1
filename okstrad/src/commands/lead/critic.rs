//! The coverage critic, and on a final verification the acceptance critic. They share their steps.

use std::path::PathBuf;

use super::grouping::{ConvergenceCounts, export_counts, state};
use super::rounds::{CollectedVotes, PublishedPrompt, collect, print_prompts};
use super::target::{StepTarget, ensure_published};
use crate::commands::step_order::{out_of_order, run_step};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::analysis::ConvergeStep;
use crate::engine::convergence::GapOutcome;
use crate::engine::dispatch::DispatchKind;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::roster;
use crate::support::error::Result;
use crate::support::outputs::outputs;

pub fn register(registry: &mut Registry) {
    registry
        .add::<CriticPrompt>()
        .add::<CriticVerifyPrompt>()
        .add::<CollectCriticVotes>()
        .add::<ApplyCriticGaps>();
    registry.add::<CollectAcceptanceVotes>().add::<ApplyAcceptanceCritic>();
}

params! {
    /// Publish and print the critic's instructions
    pub struct CriticPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
    }

    /// Publish the prompts for the vote on the critic's findings, and print one worker's prompt
    pub struct CriticVerifyPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        /// The critic's result. It only identifies the run: the gaps are read from the store
        #[arg(long, value_name = "FILE")]
        pub gaps: Option<PathBuf>,
        #[arg(long, required = true)]
        pub worker: String,
    }

    /// Read the votes on the critic's gaps
    pub struct CollectCriticVotes {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        /// The critic's result
        #[arg(long, visible_alias = "gaps", value_name = "FILE")]
        pub candidates: Option<PathBuf>,
        /// A voter's reply. Default: those that have been accepted
        #[arg(long, value_name = "WORKER=PATH", num_args = 1..)]
        pub result: Vec<String>,
        #[arg(long, value_name = "FILE")]
        pub output: Option<PathBuf>,
    }

    /// Merge or reject the critic's gaps, once, before `finalize`
    pub struct ApplyCriticGaps {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
        /// The collected votes. The file only identifies the run: the votes are read from the store
        #[arg(long, value_name = "FILE")]
        pub results: Option<PathBuf>,
    }
}

outputs! {
    pub struct AppliedGaps {
        #[serde(flatten)]
        pub counts: ConvergenceCounts,
        pub critic_gaps: GapCounts,
    }

    pub struct GapCounts {
        pub proposed: usize,
        pub merged: usize,
        pub unverified: usize,
    }
}

step!(CriticPrompt, "convergence.critic-prompt", Write, PublishedPrompt, |self, call| {
    let mut turn = self.target.turn(&call, std::slice::from_ref(&self.work_state)).await?;
    ensure_published(&mut turn, DispatchKind::Critic).await?;
    print_prompts(&turn, DispatchKind::Critic, None).await
});

step!(CriticVerifyPrompt, "convergence.critic-verify-prompt", Write, PublishedPrompt, |self, call| {
    let mut turn = self.target.turn(&call, std::slice::from_ref(&self.gaps)).await?;
    roster::seat_called(&turn.run().spec.roster, &self.worker)?;
    ensure_published(&mut turn, DispatchKind::CriticVerify).await?;
    print_prompts(&turn, DispatchKind::CriticVerify, Some(&self.worker)).await
});

impl CollectCriticVotes {
    async fn collect(&self, call: &Call) -> Result<StepOutcome<CollectedVotes>> {
        let mut turn = self.target.turn(call, &[self.candidates.clone(), self.output.clone()]).await?;
        if !turn.view().is_published(DispatchKind::CriticVerify) {
            return Err(out_of_order(&turn.progress, "none of the critic's findings has been put to a vote"));
        }
        collect(call, &mut turn, DispatchKind::CriticVerify, &self.result, self.output.as_ref()).await
    }
}

step!(CollectCriticVotes, "convergence.collect-critic-votes", Write, CollectedVotes, |self, call| {
    self.collect(&call).await
});

impl ApplyCriticGaps {
    async fn apply(&self, call: &Call) -> Result<StepOutcome<AppliedGaps>> {
        let mut turn = self.target.turn(call, &[self.work_state.clone(), self.results.clone()]).await?;
        if state(&turn)?.gaps.is_none() {
            run_step(&mut turn, ConvergeStep::ApplyGaps, "apply what the critic found").await?;
        }
        let gaps = state(&turn)?.gaps.as_deref().unwrap_or_default();
        let merged = gaps.iter().filter(|gap| matches!(gap.outcome, GapOutcome::Merged { .. })).count();
        let unverified = gaps.iter().filter(|gap| gap.outcome == GapOutcome::Unjudged).count();
        let prefix = format!("The critic proposed {}, of which {merged} held. Of", gaps.len());
        let critic_gaps = GapCounts { proposed: gaps.len(), merged, unverified };
        Ok(export_counts(call, &turn, self.work_state.as_ref(), &prefix)?
            .map(|counts| AppliedGaps { counts, critic_gaps }))
    }
}

step!(ApplyCriticGaps, "convergence.apply-critic-gaps", Write, AppliedGaps, |self, call| {
    self.apply(&call).await
});

params! {
    /// On a final verification: read the votes on the acceptance critic's candidates
    pub struct CollectAcceptanceVotes {
        #[command(flatten)]
        #[serde(flatten)]
        pub votes: CollectCriticVotes,
    }

    /// On a final verification: confirm each candidate, or downgrade it to a residual risk
    pub struct ApplyAcceptanceCritic {
        #[command(flatten)]
        #[serde(flatten)]
        pub candidates: ApplyCriticGaps,
    }
}

async fn require_a_final_verification(
    call: &Call,
    target: &StepTarget,
    paths: &[Option<PathBuf>],
) -> Result<()> {
    let turn = target.turn(call, paths).await?;
    let is_final_verification = turn.run().task_type == TaskType::FinalVerification;
    if is_final_verification {
        Ok(())
    } else {
        Err(out_of_order(&turn.progress, "only a final verification has an acceptance critic"))
    }
}

step!(CollectAcceptanceVotes, "convergence.collect-acceptance-votes", Write, CollectedVotes, |self, call| {
    require_a_final_verification(
        &call,
        &self.votes.target,
        &[self.votes.candidates.clone(), self.votes.output.clone()],
    )
    .await?;
    self.votes.collect(&call).await
});

step!(ApplyAcceptanceCritic, "convergence.apply-acceptance-critic", Write, AppliedGaps, |self, call| {
    let ApplyCriticGaps { target, work_state, results } = &self.candidates;
    require_a_final_verification(&call, target, &[work_state.clone(), results.clone()]).await?;
    self.candidates.apply(&call).await
});
