//! Resolves the caller's flags and the configuration into the settings that a new run keeps.

use crate::commands::runs::options::{RunOptions, RunOverrides};
use crate::config::project::{self, ProjectConfig};
use crate::config::user::UserConfig;
use crate::contracts::frozen::Contracts;
use crate::engine::reproduction::ReproduceSpec;
use crate::engine::results::Severity;
use crate::engine::review::Process;
use crate::engine::run::{CheckSpec, ConvergenceRules, RunSpec};
use crate::engine::sandbox::SandboxSpec;
use crate::engine::work::Work;
use crate::git::project::Repository;
use crate::git::{Git, blobs};
use crate::operation::call::Call;
use crate::runtime::roster::Providers;
use crate::sandbox;
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::text;

const DEFAULT_ROUNDS: u32 = 2;

/// The settings of a new run that do not depend on the database.
pub struct RunSettings {
    pub repository: Repository,
    pub spec: RunSpec,
    pub frozen_contracts: String,
    pub warnings: Vec<String>,
}

pub fn resolve_settings(call: &Call, options: &RunOptions, overrides: RunOverrides) -> Result<RunSettings> {
    let repository = call.repository()?;
    let user = UserConfig::load(&call.app.home)?;
    let (git, project) = match overrides.review.as_ref().and_then(|review| review.pull_request.as_ref()) {
        Some(pull_request) => {
            let git = Git::with_snapshots(&repository.checkout, &call.env, &call.app.home);
            let project = project_for_a_pull_request(&git, &pull_request.base_tip)?;
            (git, project)
        }
        None => (Git::new(&repository.checkout, &call.env), ProjectConfig::load(&repository.root)?),
    };
    let (mcp_servers, warnings) = project.mcp_servers();
    let (frozen_contracts, contracts_digest) = Contracts::current(&call.app.home)?.freeze()?;
    let secrets = Secrets::of(&call.env);
    let base_commit = options.base_ref.as_ref().map(|name| git.require_commit(name, "--base-ref"));
    let rounds = options
        .max_rounds
        .or(project.convergence.max_rounds.map(|rounds| rounds.0))
        .unwrap_or(DEFAULT_ROUNDS);
    let setup: Vec<_> = project.worktree.setup.iter().map(|command| secrets.hide(command)).collect();
    let may_test = options.reproduce || (!options.no_reproduce && project.reproduce != Some(false));
    let proves = may_test && options.asks_for_proof();
    // A quick review asks for no new test, but runs those of its branch's findings.
    let runs_tests = options.reproduce || (may_test && overrides.review.is_some());
    let spec = RunSpec {
        checkout: repository.checkout.clone(),
        base_commit: base_commit.transpose()?,
        scripted: overrides.scripted,
        work: match (overrides.handoff, overrides.fix) {
            (Some(handoff), _) => Work::Handoff(Box::new(handoff)),
            (None, Some(fix)) => Work::Fix(Box::new(fix)),
            (None, None) => Work::Study,
        },
        roster: overrides.roster.map_or_else(
            || {
                Providers { config: &user, env: &call.env, mcp_servers: &mcp_servers }
                    .roster(&options.workers)
            },
            Ok,
        )?,
        left_out: Vec::new(),
        limits: user.limits(),
        rules: ConvergenceRules {
            enabled: project.convergence.enabled.unwrap_or(true),
            max_rounds: if options.quick { 1 } else { rounds },
            trust_agreement: project.convergence.trust_agreement,
            blockers_only: false,
            needs_disproof_from: overrides
                .review
                .as_ref()
                .map(|review| review.fail_on.map_or(Severity::High, |gate| gate.max(Severity::High))),
            worth_a_round_from: overrides
                .review
                .as_ref()
                .filter(|review| review.process != Process::Deep)
                .map(|review| review.fail_on.map_or(Severity::Medium, |gate| gate.max(Severity::Medium))),
        },
        quick: options.quick,
        language: project
            .report_language
            .clone()
            .or(user.report_language)
            .map_or("en".into(), |language| language.0),
        contracts_digest,
        tickets: options
            .ticket
            .iter()
            .map(|ticket| secrets.hide(&text::one_line(ticket)))
            .filter(|ticket| !ticket.is_empty())
            .collect(),
        check: options.check.as_ref().map(|command| CheckSpec {
            command: secrets.hide(command),
            repeat: options.repeat.unwrap_or(1),
            sync: project.worktree.sync.clone(),
            setup: setup.clone(),
            setup_approved: options.approve_setup,
        }),
        review: overrides.review,
        reproduce: runs_tests.then(|| ReproduceSpec {
            repeat: options.repeat.unwrap_or(1),
            setup,
            setup_approved: options.approve_setup,
            recheck: overrides.recheck,
            proves,
            is_implied: !options.reproduce,
        }),
        sandbox: SandboxSpec {
            enforcement: sandbox::enforcement(&call.env, options.no_sandbox),
            grants: project.sandbox.clone(),
            approved: options.approve_setup,
        },
        lenses: options.lens.iter().map(|lens| text::one_line(lens)).collect(),
        max_candidates: options.max_candidates,
        seed: 0,
    };
    Ok(RunSettings { repository, spec, frozen_contracts, warnings })
}

/// The base's settings, since the checkout may be the pull request's. None of the user's own files is synced for it.
fn project_for_a_pull_request(git: &Git, base: &str) -> Result<ProjectConfig> {
    let mut content = Vec::new();
    blobs::read_each(git, base, &[project::FILE.into()], |_, entry| {
        if let blobs::Entry::File(bytes) = entry {
            content = bytes;
        }
    })?;
    let mut project = ProjectConfig::of_commit(base, &content)?;
    project.worktree.sync.clear();
    Ok(project)
}
