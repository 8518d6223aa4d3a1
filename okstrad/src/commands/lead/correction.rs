//! `okstra correction prompt`: a lead's command for a stage's correction rounds.

use super::rounds::{PublishedPrompt, print_prompts};
use super::target::{StepTarget, ensure_published};
use crate::commands::step_order::{out_of_order, run_step_if_ready};
use crate::commands::step_outcome::step;
use crate::engine::dispatch::DispatchKind;
use crate::engine::keyword::keywords;
use crate::engine::scope::Scope;
use crate::engine::stages::stage::{MAX_CORRECTIONS, RoundDecision};
use crate::engine::stages::steps::StageStep;
use crate::operation::registry::{Registry, params};
use crate::runtime::turn::Turn;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};

pub fn register(registry: &mut Registry) {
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
    /// Open a correction round and print the executor's prompt, or print the verifiers' prompt
    pub struct CorrectionPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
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

impl CorrectionPrompt {
    /// Refuses if --base, --stage-base or --finding differs from what is stored.
    async fn require_flags_match(
        &self,
        turn: &Turn,
        start: &str,
        base: &str,
        blockers: Vec<String>,
    ) -> Result<()> {
        for (flag, flag_value, recorded) in
            [("--base", &self.base, start), ("--stage-base", &self.stage_base, base)]
        {
            let Some(name) = flag_value.clone() else { continue };
            let git = turn.git()?;
            if blocking(move || git.require_commit(&name, flag)).await? != recorded {
                return Err(Error::new(Kind::Refused, format!("{flag} is not the recorded commit"))
                    .hint(format!("It is {recorded}.")));
            }
        }
        let differs = blockers.iter().any(|id| !self.finding.contains(id))
            || self.finding.iter().any(|flag_value| !blockers.contains(flag_value));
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
    let mut turn = self.target.turn(&call, &[]).await?;
    let scope = Scope { correction: self.round, ..turn.scope() };
    match turn.progress.at(scope).round() {
        Some(round) => {
            self.require_flags_match(
                &turn,
                &round.start,
                &round.base,
                round.to_fix.iter().map(|blocker| blocker.id.to_string()).collect(),
            )
            .await?
        }
        None => {
            turn = turn.at(Scope { correction: self.round - 1, ..scope });
            let ready = turn.view().stage_round().zip(turn.view().decision()).filter(|_| {
                self.role == Some(Role::Executor) && turn.view().is_due(StageStep::OpenCorrection)
            });
            let Some(((_, previous), RoundDecision::Correct { blockers })) = ready else {
                return Err(out_of_order(
                    &turn.progress,
                    format!("cannot give that prompt of correction round {} now", self.round),
                ));
            };
            self.require_flags_match(
                &turn,
                previous.head(),
                &previous.base,
                blockers.iter().map(|blocker| blocker.id.to_string()).collect(),
            )
            .await?;
            run_step_if_ready(&mut turn, StageStep::OpenCorrection).await?;
        }
    }
    turn = turn.at(scope);
    let kind = if self.role == Some(Role::Executor) { DispatchKind::Execute } else { DispatchKind::Initial };
    ensure_published(&mut turn, kind).await?;
    print_prompts(&turn, kind, None).await
});
