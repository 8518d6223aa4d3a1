//! `okstra plan-items`: a lead's commands for reviewing a plan.

use super::rounds::{PublishedPrompt, print_prompts};
use super::target::{StepTarget, ensure_published};
use crate::commands::step_order::{out_of_order, run_step};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::dispatch::DispatchKind;
use crate::engine::planning::review::{Item, PlanReview, ReviewState};
use crate::engine::planning::steps::PlanningStep;
use crate::operation::registry::{Registry, params};
use crate::runtime::turn::Turn;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text::{self, clip};
use crate::workflows::planning::plan_review::review_of;

pub fn register(registry: &mut Registry) {
    registry.group("plan-items", "For a lead: split a plan into items, and have them verified");
    registry.add::<SeedItems>().add::<ItemsPrompt>().add::<ApplyItemVotes>().add::<SelfFix>();
}

params! {
    /// Store the planner's draft or self-fix, and split it into items
    pub struct SeedItems {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
    }

    /// Publish the prompts for the vote on the items, and print one verifier's prompt
    pub struct ItemsPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        #[arg(long)]
        pub worker: Option<String>,
    }

    /// Count the votes on the items, once
    pub struct ApplyItemVotes {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
    }

    /// Publish and print the prompt for the planner's one self-fix
    pub struct SelfFix {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
    }
}

outputs! {
    pub struct PlanItems {
        pub items: Vec<Item>,
        pub self_fix_spent: bool,
    }
}

fn review(turn: &Turn) -> Result<&PlanReview> {
    review_of(turn).ok_or_else(|| out_of_order(&turn.progress, "no plan has been split into items"))
}

fn items(turn: &Turn) -> Result<StepOutcome<PlanItems>> {
    let review = review(turn)?;
    let rows: Vec<_> = review
        .items
        .iter()
        .map(|item| vec![item.id.clone(), item.status().to_string(), clip(&item.summary, 80)])
        .collect();
    Ok(StepOutcome::of(
        &turn.progress,
        text::table(&rows),
        PlanItems { items: review.items.clone(), self_fix_spent: review.self_fix_spent },
    ))
}

step!(SeedItems, "plan-items.seed", Write, PlanItems, |self, call| {
    let mut turn = self.target.turn(&call, &[]).await?;
    if turn.view().is_due(PlanningStep::Adopt) || review_of(&turn).is_none() {
        run_step(&mut turn, PlanningStep::Adopt, "split the plan into items").await?;
    }
    items(&turn)
});

step!(ApplyItemVotes, "plan-items.apply", Write, PlanItems, |self, call| {
    let mut turn = self.target.turn(&call, &[]).await?;
    if review_of(&turn).is_none_or(|review| matches!(review.phase, ReviewState::Voting(_))) {
        run_step(&mut turn, PlanningStep::ApplyVotes, "count the votes on the plan").await?;
    }
    items(&turn)
});

step!(ItemsPrompt, "plan-items.prompt", Write, PublishedPrompt, |self, call| {
    let mut turn = self.target.turn(&call, &[]).await?;
    let latest = if turn.view().is_published(DispatchKind::PlanVerify(2)) { 2 } else { 1 };
    let kind = DispatchKind::PlanVerify(if let ReviewState::Voting(round) = review(&turn)?.phase {
        round
    } else {
        latest
    });
    ensure_published(&mut turn, kind).await?;
    print_prompts(&turn, kind, self.worker.as_deref()).await
});

step!(SelfFix, "plan-items.self-fix", Write, PublishedPrompt, |self, call| {
    let mut turn = self.target.turn(&call, &[]).await?;
    if review(&turn)?.self_fix_spent {
        return Err(out_of_order(
            &turn.progress,
            "the planner has had its one self-fix, and the user must decide what is still disputed",
        ));
    }
    ensure_published(&mut turn, DispatchKind::SelfFix).await?;
    print_prompts(&turn, DispatchKind::SelfFix, None).await
});
