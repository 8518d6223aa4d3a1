//! `okstra discussion recover`: retries, replaces or drops a failed worker, as the user chooses.

use super::flags::required;
use super::outcome::{Recorded, acknowledge};
use super::selector::DiscussionSelector;
use crate::commands::step_order::run_step_if_ready;
use crate::commands::step_outcome::step;
use crate::config::project::ProjectConfig;
use crate::config::user::UserConfig;
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::discussion::steps::DiscussStep;
use crate::engine::discussion::{Command, Failure, Recovery, prefix};
use crate::engine::ids::{EntryId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::run::Seat;
use crate::operation::registry::{Registry, params};
use crate::runtime::roster::{Providers, free_id};
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::workflows::discussion::change::Change;
use crate::workflows::discussion::guidance::refused;

pub fn register(registry: &mut Registry) {
    registry.add::<Recover>();
}

params! {
    /// Record the user's choice about a failed worker
    pub struct Recover {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// Such as X-0001
        #[arg(long, value_name = "X", required = true)]
        pub failure: String,
        /// retry (run it again), replace (use another worker) or reduce (continue without it)
        #[arg(long, required = true)]
        pub choice: Option<Recovery>,
        /// For replace: the new worker. Default: an installed provider that is not in the roster, or else a second
        /// worker from one that is
        #[arg(long, value_name = "PROVIDER[:MODEL]")]
        pub with: Option<String>,
    }
}

outputs! {
    pub struct Recovered {
        #[serde(flatten)]
        pub recorded: Recorded,
        pub workers: Vec<WorkerId>,
    }
}

fn replacement(
    providers: &Providers,
    progress: &Progress,
    requested: Option<&String>,
    failed: &WorkerId,
) -> Result<Seat> {
    let roster = &progress.run.spec.roster;
    let unused_provider =
        providers.installed().find(|name| roster.iter().all(|seat| seat.provider != *name)).map(String::from);
    let is_working = |seat: &&Seat| {
        seat.id != *failed
            && progress.seated().contains(&seat.id)
            && progress.discussion().open_failures().all(|(_, open)| open.worker != seat.id)
    };
    let seat = match requested.cloned().or(unused_provider) {
        Some(entry) => providers.roster(&[entry])?.pop(),
        None => roster.iter().find(is_working).cloned(),
    };
    let seat = seat.ok_or_else(|| {
        Error::new(Kind::NoProvider, format!("no other provider can take the place of {failed}"))
            .hint("Name one with --with PROVIDER[:MODEL], or choose retry.")
    })?;
    Ok(Seat { id: free_id(&seat.provider, roster), ..seat })
}

impl Change {
    /// Applies the user's choice to the run's roster and invocations.
    async fn recover(
        &mut self,
        providers: &Providers<'_>,
        failure: &Failure,
        choice: Recovery,
        new: Option<Seat>,
    ) -> Result<()> {
        let (spec, worker) = (&mut self.run.spec, &failure.worker);
        let others = spec.seated().filter(|seat| seat.id != *worker).count();
        let is_in_roster = spec.seated().any(|seat| seat.id == *worker);
        match choice {
            Recovery::Retry if !is_in_roster => {
                return Err(Error::new(Kind::Refused, format!("{worker} is no longer in this discussion"))
                    .hint("Choose replace or reduce."));
            }
            Recovery::Reduce if others == 0 => {
                return Err(Error::new(
                    Kind::Refused,
                    format!("{worker} is the last worker, so nobody would be left"),
                )
                .hint("Choose retry or replace."));
            }
            Recovery::Retry => {
                // Look up the program again: a wrong path may be why the worker failed.
                for seat in spec.roster.iter_mut().filter(|seat| seat.id == *worker && !spec.scripted) {
                    seat.launch = providers.launch(&seat.provider).unwrap_or(seat.launch.clone());
                }
                for invocation in self.tx.invocations(&self.run.id).await? {
                    if invocation.worker == *worker
                        && invocation.scope == failure.during.scope()
                        && invocation.state == InvocationState::Failed
                    {
                        let (state, forgiven) = (InvocationState::Ready, invocation.attempts.len());
                        self.tx.update_invocation(&Invocation { state, forgiven, ..invocation }).await?;
                    }
                }
            }
            Recovery::Replace | Recovery::Reduce => {
                spec.left_out.extend(is_in_roster.then(|| worker.clone()));
                spec.roster.extend(new);
            }
        }
        self.tx.update_run(&self.run).await
    }
}

step!(Recover, "discussion.recover", Write, Recovered, |self, call| {
    let (id, choice) =
        (EntryId::parse_lenient(prefix::FAILURE, &self.failure), required("--choice", self.choice)?);
    if self.with.is_some() && choice != Recovery::Replace {
        return Err(Error::new(Kind::Usage, "--with names a replacement").hint("Add --choice replace."));
    }
    let mut turn = self.selector.turn(&call).await?;
    let call = call.with_secrets_of(turn.run()).await?;
    let discussion = turn.progress.discussion();
    let failure = discussion.failure(&id).map_err(refused(turn.run()))?.1.clone();
    let config = UserConfig::load(&call.app.home)?;
    let (mcp_servers, _) = ProjectConfig::load(&turn.run().root)?.mcp_servers();
    let providers = Providers { config: &config, env: &call.env, mcp_servers: &mcp_servers };
    let is_new = choice == Recovery::Replace && discussion.recovery_of(&id).is_none();
    let seat = is_new
        .then(|| replacement(&providers, &turn.progress, self.with.as_ref(), &failure.worker))
        .transpose()?;

    let mut change = Change::begin(&turn).await?;
    let replacement = seat.as_ref().map(|seat| seat.id.clone());
    let receipt = change.apply(Command::Recover { failure: id, choice, replacement }, None)?;
    if receipt.added {
        change.recover(&providers, &failure, choice, seat).await?;
        // Store the caller's environment, as `resume` does: the user may have logged in or installed a program since.
        call.app.keep_environment(&turn.run().id, &call.env)?;
    }
    change.commit(&mut turn).await?;
    turn = turn.at(failure.during.scope());
    run_step_if_ready(&mut turn, DiscussStep::Instruct).await?;
    Ok(acknowledge(&turn.progress, &receipt)
        .map(|recorded| Recovered { recorded, workers: turn.progress.seated() }))
});
