//! The whole pipeline on a small repository with real bugs, with scripted workers as real processes.

mod review;

use std::path::Path;

use super::building::build::BuildPipeline;
use super::runs::options::{RunOptions, RunOverrides};
use super::runs::start_answer::StartAnswer;
use super::runs::{creation, progress_view};
use crate::engine::ids::WorkerId;
use crate::engine::keyword::keywords;
use crate::engine::run::{Launch, Seat};
use crate::engine::task::TaskType;
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::support::error::Result;
use crate::support::own_program;
use crate::support::{assets, blocking, files, new_id};
use crate::workers::providers::COMMAND;

pub fn register(registry: &mut Registry) {
    registry.add::<Demo>();
}

keywords! {
    pub enum DemoKind {
        Analysis = "analysis",
        Review = "review",
        Build = "build",
    }
}

params! {
    /// See a whole run, with scripted workers on a small repository. It needs no account
    pub struct Demo {
        /// `review` reviews, fixes, dismisses and reviews again. `build` goes from a request to a pushed branch. Default: an analysis
        pub what: Option<DemoKind>,
    }
}

impl Operation for Demo {
    const NAME: &'static str = "demo";
    const ACCESS: Access = Access::Write;
    type Output = StartAnswer;

    async fn run(self, call: Call) -> Result<StartAnswer> {
        let kind = self.what.unwrap_or(DemoKind::Analysis);
        let assets = if kind == DemoKind::Analysis { "demo".into() } else { format!("demo-{kind}") };
        let folder = call.app.home.demos().join(new_id());
        let call = Call { project_root: Some(folder.join("shop")), ..call };
        let git = Git::new(&folder.join("shop"), &call.env);
        let (roster, folder) =
            blocking(move || Ok((create_demo_repository(&assets, &folder, &git)?, folder))).await?;
        let notice = format!(
            "This is a demo: the workers are scripted, and no model is called.\nIts repository is {}/shop\n\n",
            folder.display()
        );
        call.console.print_progress(&notice).await;
        let overrides = RunOverrides { roster: Some(roster), scripted: true, ..Default::default() };
        let options_for = |request: &str, key: &str| RunOptions {
            request: Some(request.into()),
            task_key: Some(key.into()),
            ..Default::default()
        };
        if kind == DemoKind::Review {
            return review::play(&call, &folder, overrides).await;
        }
        if kind == DemoKind::Build {
            return BuildPipeline {
                call,
                options: options_for("Add refunds", "demo/refunds"),
                overrides,
                may_retry: false,
            }
            .run()
            .await;
        }
        let reproduce = call.env.find_program("python3").is_some();
        if !reproduce {
            call.console
                .print_progress("With python3 on PATH it would also prove a finding by a test.\n\n")
                .await;
        }
        let options = RunOptions {
            task_type: Some(TaskType::ErrorAnalysis),
            reproduce,
            ..options_for("Why is the fee charged twice?", "demo/fee")
        };
        let run = creation::create_for_daemon(&call, options, overrides).await?;
        progress_view::follow_to_end(&call, &run.id, 0, None).await.map(StartAnswer::from)
    }
}

fn create_demo_repository(demo: &str, folder: &Path, git: &Git) -> Result<Vec<Seat>> {
    assets::files_under(demo)
        .into_iter()
        .try_for_each(|(path, content)| files::write(&folder.join(path), content))?;
    let remote = folder.join("remote.git").to_string_lossy().into_owned();
    for args in [
        &["init", "--quiet", "--initial-branch=main"][..],
        // Stage commits use the repository's own identity, signing and hooks, and the demo must need none of the user's.
        &["config", "user.name", "okstra demo"],
        &["config", "user.email", "demo@localhost"],
        &["config", "commit.gpgSign", "false"],
        &["config", "core.hooksPath", "/dev/null"],
        &["init", "--quiet", "--bare", &remote],
        &["remote", "add", "origin", &remote],
        &["add", "--all", "--force"],
        &["commit", "--quiet", "--message", "Take payments"],
    ] {
        git.run(args)?;
    }
    let program = own_program()?;
    let seat = |(script, _): (&str, &str)| {
        let name = script.trim_end_matches(".json");
        let args =
            vec!["scripted-worker".into(), folder.join("workers").join(script).to_string_lossy().into()];
        let launch = Launch {
            adapter: COMMAND.into(),
            program: program.clone(),
            args,
            mcp_servers: Vec::new(),
            lent: Default::default(),
        };
        Seat { id: WorkerId::new(name), provider: name.into(), vendor: name.into(), model: None, launch }
    };
    Ok(assets::files_under(&format!("{demo}/workers")).into_iter().map(seat).collect())
}
