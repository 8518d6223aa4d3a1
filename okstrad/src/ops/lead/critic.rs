//! The coverage critic, and on a final verification the acceptance critic. They share their steps.

use std::path::PathBuf;

use serde_json::json;

use super::grouping::{standing, state};
use super::rounds::{collect, print_prompts};
use super::{Place, StepOutcome, ensure_published, out_of_order, require, step};
use crate::engine::convergence::GapOutcome;
use crate::engine::dispatch::DispatchKind;
use crate::engine::progress::Step;
use crate::ops::registry::{Registry, params};
use crate::ops::{Call, convergence};
use crate::support::error::Result;

pub fn register(registry: &mut Registry) {
    registry
        .add::<CriticPrompt>()
        .add::<CriticVerifyPrompt>()
        .add::<CollectCriticVotes>()
        .add::<ApplyCriticGaps>();
}

params! {
    /// Publish and print the critic's instructions
    pub struct CriticPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
    }

    /// Publish the prompts for the vote on what the critic found, and print one worker's
    pub struct CriticVerifyPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
        /// The critic's result. The gaps come from the store, whatever it says
        #[arg(long, value_name = "FILE")]
        pub gaps: Option<PathBuf>,
        #[arg(long, required = true)]
        pub worker: String,
    }

    /// Read the votes on the critic's gaps
    pub struct CollectCriticVotes {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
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
        pub place: Place,
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
        /// The collected votes. They come from the store, whatever it says
        #[arg(long, value_name = "FILE")]
        pub results: Option<PathBuf>,
    }
}

step!(CriticPrompt, "convergence.critic-prompt", Write, |self, call| {
    let mut turn = self.place.turn(&call, std::slice::from_ref(&self.work_state)).await?;
    ensure_published(&mut turn, DispatchKind::Critic).await?;
    print_prompts(&turn, DispatchKind::Critic, None).await
});

step!(CriticVerifyPrompt, "convergence.critic-verify-prompt", Write, |self, call| {
    let mut turn = self.place.turn(&call, std::slice::from_ref(&self.gaps)).await?;
    crate::ops::roster::seat_called(&turn.run().spec.roster, &self.worker)?;
    ensure_published(&mut turn, DispatchKind::CriticVerify).await?;
    print_prompts(&turn, DispatchKind::CriticVerify, Some(&self.worker)).await
});

impl CollectCriticVotes {
    async fn collect(&self, call: &Call) -> Result<StepOutcome> {
        let mut turn = self.place.turn(call, &[self.candidates.clone(), self.output.clone()]).await?;
        if !turn.progress.is_published(DispatchKind::CriticVerify) {
            return Err(out_of_order(&turn.progress, "nothing of the critic's has been put to a vote"));
        }
        collect(call, &mut turn, DispatchKind::CriticVerify, &self.result, self.output.as_ref()).await
    }
}

step!(CollectCriticVotes, "convergence.collect-critic-votes", Write, |self, call| {
    self.collect(&call).await
});

impl ApplyCriticGaps {
    async fn apply(&self, call: &Call) -> Result<StepOutcome> {
        let mut turn = self.place.turn(call, &[self.work_state.clone(), self.results.clone()]).await?;
        if state(&turn)?.gaps.is_none() {
            require(&turn, Step::ApplyGaps, "apply what the critic found")?;
            convergence::apply_gaps(&turn).await?;
            turn.reload().await?;
        }
        let gaps = state(&turn)?.gaps.as_deref().unwrap_or_default();
        let merged = gaps.iter().filter(|gap| matches!(gap.outcome, GapOutcome::Merged { .. })).count();
        let unverified = gaps.iter().filter(|gap| gap.outcome == GapOutcome::Unjudged).count();
        let done = format!("The critic proposed {}, of which {merged} held. Of", gaps.len());
        let mut answer = standing(call, &turn, self.work_state.as_ref(), &done)?;
        answer.details.insert(
            "criticGaps".into(),
            json!({"proposed": gaps.len(), "merged": merged, "unverified": unverified}),
        );
        Ok(answer)
    }
}

step!(ApplyCriticGaps, "convergence.apply-critic-gaps", Write, |self, call| { self.apply(&call).await });
