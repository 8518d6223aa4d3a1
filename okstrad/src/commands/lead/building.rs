//! By hand: the review of a plan, and a stage's correction rounds.

use super::place::{Place, ensure_published};
use super::rounds::{PublishedPrompt, print_prompts};
use crate::commands::step_order::{out_of_order, take, take_if_due};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::dispatch::DispatchKind;
use crate::engine::keyword::keywords;
use crate::engine::planning::review::{Item, PlanReview, ReviewState};
use crate::engine::planning::steps::PlanStep;
use crate::engine::scope::Scope;
use crate::engine::stages::stage::{Decision, MAX_CORRECTIONS};
use crate::engine::stages::steps::StageStep;
use crate::operation::registry::{Registry, params};
use crate::runtime::turn::Turn;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::{self, clip};
use crate::workflows::planning::plan_review::review_of;

pub fn register(registry: &mut Registry) {
    registry.group("plan-items", "For a lead: split a plan into items, and have them verified");
    registry.add::<SeedItems>().add::<ItemsPrompt>().add::<ApplyItemVotes>().add::<SelfFix>();
    registry
        .group("correction", "Correction rounds by hand, and the file-size gate")
        .add::<CorrectionPrompt>();
}

keywords! {
    pub enum Role {
        Executor = "executor",
        Verifier = "verifier",
    }
}

params! {
    /// Take in the planner's draft or self-fix, and split it into items
    pub struct SeedItems {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
    }

    /// Publish the prompts for the vote on the items, and print one verifier's
    pub struct ItemsPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
        #[arg(long)]
        pub worker: Option<String>,
    }

    /// Count the votes on the items, once
    pub struct ApplyItemVotes {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
    }

    /// Publish and print the prompt for the planner's one self-fix
    pub struct SelfFix {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
    }

    /// Open a correction round and print its executor's prompt, or print its verifiers'
    pub struct CorrectionPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
        /// 1 or 2
        #[arg(long, value_name = "N", required = true)]
        pub round: u32,
        /// executor or verifier
        #[arg(long, required = true)]
        pub role: Option<Role>,
        /// Refuse unless the round starts from this commit
        #[arg(long, value_name = "REF")]
        pub base: Option<String>,
        /// Refuse unless the stage is built on this commit
        #[arg(long, value_name = "REF")]
        pub stage_base: Option<String>,
        /// Refuse unless these are exactly the round's blockers
        #[arg(long, value_name = "ID", num_args = 1..)]
        pub finding: Vec<String>,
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
    let mut turn = self.place.turn(&call, &[]).await?;
    if turn.view().is_due(PlanStep::Adopt) || review_of(&turn).is_none() {
        take(&mut turn, PlanStep::Adopt, "split the plan into items").await?;
    }
    items(&turn)
});

step!(ApplyItemVotes, "plan-items.apply", Write, PlanItems, |self, call| {
    let mut turn = self.place.turn(&call, &[]).await?;
    if review_of(&turn).is_none_or(|review| matches!(review.phase, ReviewState::Voting(_))) {
        take(&mut turn, PlanStep::ApplyVotes, "count the votes on the plan").await?;
    }
    items(&turn)
});

step!(ItemsPrompt, "plan-items.prompt", Write, PublishedPrompt, |self, call| {
    let mut turn = self.place.turn(&call, &[]).await?;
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
    let mut turn = self.place.turn(&call, &[]).await?;
    if review(&turn)?.self_fix_spent {
        return Err(out_of_order(
            &turn.progress,
            "the planner has had its one self-fix, and what is still disputed is for the user",
        ));
    }
    ensure_published(&mut turn, DispatchKind::SelfFix).await?;
    print_prompts(&turn, DispatchKind::SelfFix, None).await
});

impl CorrectionPrompt {
    /// The lead says what it believes, and okstra refuses if the record says otherwise.
    async fn require_agreement(
        &self,
        turn: &Turn,
        start: &str,
        base: &str,
        blockers: Vec<&str>,
    ) -> Result<()> {
        for (flag, given, recorded) in
            [("--base", &self.base, start), ("--stage-base", &self.stage_base, base)]
        {
            let Some(name) = given.clone() else { continue };
            let git = turn.git()?;
            if blocking(move || git.require_commit(&name, flag)).await? != recorded {
                return Err(Error::new(Kind::Refused, format!("{flag} is not the recorded commit"))
                    .hint(format!("It is {recorded}.")));
            }
        }
        let differs = blockers.iter().any(|id| !self.finding.iter().any(|given| given == id))
            || self.finding.iter().any(|given| !blockers.contains(&given.as_str()));
        if !self.finding.is_empty() && differs {
            return Err(Error::new(Kind::Refused, "a correction round fixes exactly the open blockers")
                .hint(format!("They are {}.", blockers.join(" "))));
        }
        Ok(())
    }
}

step!(CorrectionPrompt, "correction.prompt", Write, PublishedPrompt, |self, call| {
    if !(1..=MAX_CORRECTIONS).contains(&self.round) {
        return Err(Error::new(
            Kind::Refused,
            format!("a stage has at most {MAX_CORRECTIONS} correction rounds, numbered from 1"),
        )
        .hint("Start a new implementation run; it inherits the unresolved blockers."));
    }
    let mut turn = self.place.turn(&call, &[]).await?;
    let scope = Scope { correction: self.round, ..turn.scope() };
    match turn.progress.at(scope).round() {
        Some(round) => {
            self.require_agreement(
                &turn,
                &round.start,
                &round.base,
                round.to_fix.iter().map(|blocker| blocker.id.as_str()).collect(),
            )
            .await?
        }
        None => {
            turn = turn.at(Scope { correction: self.round - 1, ..scope });
            let due = turn.view().stage_round().zip(turn.view().decision()).filter(|_| {
                self.role == Some(Role::Executor) && turn.view().is_due(StageStep::OpenCorrection)
            });
            let Some(((_, before), Decision::Correct { blockers })) = due else {
                return Err(out_of_order(
                    &turn.progress,
                    format!("cannot give that prompt of correction round {} now", self.round),
                ));
            };
            self.require_agreement(
                &turn,
                before.head(),
                &before.base,
                blockers.iter().map(|blocker| blocker.id.as_str()).collect(),
            )
            .await?;
            take_if_due(&mut turn, StageStep::OpenCorrection).await?;
        }
    }
    turn = turn.at(scope);
    let kind = if self.role == Some(Role::Executor) { DispatchKind::Execute } else { DispatchKind::Initial };
    ensure_published(&mut turn, kind).await?;
    print_prompts(&turn, kind, None).await
});
