//! `okstra recheck`.

use super::runs::options::{RunOptions, RunOverrides};
use super::runs::run_status::RunAnswer;
use super::runs::{creation, progress_view};
use super::selector::Selector;
use crate::config::project::ProjectConfig;
use crate::engine::ids::{FindingId, RunId};
use crate::engine::reproduction::{self, ReproStatus, Reproduced, Reproduction};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;

pub fn register(registry: &mut Registry) {
    registry.add::<Recheck>();
}

params! {
    /// Run the tests of a run's reproduced findings on the current working tree, and say which are fixed
    #[command(after_help = "It calls no agent. It exits 4 unless every one of them is fixed.")]
    pub struct Recheck {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// How many times to run each test. Default: as in that run
        #[arg(long, value_name = "N")]
        pub repeat: Option<u32>,
        /// Allow the project's worktree.setup commands and sandbox settings, if they have changed since that run
        #[arg(long)]
        pub approve_setup: bool,
        /// Run a model's code as you, unconfined. The report records it
        #[arg(long)]
        pub no_sandbox: bool,
    }
}

impl Operation for Recheck {
    const NAME: &'static str = "recheck";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let named = self.selector.resolve(&call).await?;
        let of = named.spec.recheck().map_or(named.id.clone(), |recheck| recheck.of.clone());
        let findings = reproduced_in(&call, &of).await?;
        if findings.is_empty() {
            return Err(if named.spec.proves() || named.spec.requested_tests().is_some() {
                Error::new(Kind::Refused, format!("run {of} reproduced no finding"))
                    .hint(format!("`okstra report {of}` says why. To check an earlier run, name it."))
            } else {
                Error::new(Kind::Refused, format!("run {of} was not asked to write tests, so there is none to run"))
                    .hint("Name an earlier run, or review without --quick and --no-reproduce. Other runs need --reproduce.")
            });
        }
        // A review that ran no tests still has those of its branch's earlier findings.
        let original_spec = named.spec.reproduce.as_ref();
        // Test the caller's checkout if it belongs to this project, and otherwise the one that the run used.
        let is_here = call.repository().is_ok_and(|repository| repository.root == named.root);
        let original_checkout =
            Some(named.spec.checkout.clone()).filter(|path| path.exists()).unwrap_or(named.root.clone());
        let call = if is_here { call } else { Call { project_root: Some(original_checkout), ..call } };
        let project = ProjectConfig::load(&named.root)?;
        let secrets = Secrets::of(&call.env);
        let is_still_approved = named.spec.sandbox.grants == project.sandbox
            && original_spec.is_some_and(|spec| {
                spec.setup_approved && secrets.are_the_same(&spec.setup, &project.worktree.setup)
            });
        let options = RunOptions {
            task_type: Some(TaskType::Recheck),
            task_key: Some(named.task.to_string()),
            request: Some(format!("Recheck of run {of}")),
            reproduce: true,
            repeat: self.repeat.or(original_spec.map(|spec| spec.repeat)),
            approve_setup: self.approve_setup || is_still_approved,
            no_sandbox: self.no_sandbox,
            ..Default::default()
        };
        let recheck = Some(reproduction::Recheck { of, findings });
        let overrides = RunOverrides { roster: Some(Vec::new()), recheck, ..Default::default() };
        let run = creation::create_for_daemon(&call, options, overrides).await?;
        progress_view::follow_to_end(&call, &run.id, 0, None).await
    }
}

/// A review's report has the open findings of earlier reviews too. A run that has not ended has only its own.
async fn reproduced_in(call: &Call, run: &RunId) -> Result<Vec<Reproduced>> {
    let reproduced = |id: &FindingId, summary: &str, ran: &Option<Reproduction>| {
        let test = ran.as_ref().filter(|ran| ran.status == ReproStatus::Reproduced)?.test.clone();
        Some(Reproduced { id: id.clone(), summary: summary.into(), test })
    };
    let report = call.app.store.read().await?.get(run, records::REPORT).await?;
    if let Some(report) = report.filter(|report| report.list.is_some()) {
        let open = report.findings.iter().filter(|finding| finding.is_open());
        return Ok(open.filter_map(|each| reproduced(&each.id, &each.summary, &each.reproduction)).collect());
    }
    let progress = call.app.store.progress(run).await?;
    let own = progress.whole_run().convergence().into_iter().flat_map(|state| &state.findings);
    Ok(own.filter_map(|each| reproduced(&each.id, &each.summary, &each.reproduction)).collect())
}
