//! The whole pipeline on a small repository with real bugs, with scripted workers as real processes.

use std::path::Path;

use super::registry::{Access, Operation, Registry, params};
use super::start::{self, RunOptions};
use super::status::RunAnswer;
use super::{Call, follow};
use crate::engine::ids::WorkerId;
use crate::engine::run::{Driver, Launch, Seat};
use crate::engine::task::TaskType;
use crate::git::Git;
use crate::support::error::{Error, Result};
use crate::support::{assets, blocking, files, new_id};
use crate::workers::providers::COMMAND;

pub fn register(registry: &mut Registry) {
    registry.add::<Demo>();
}

params! {
    /// See a whole run, with scripted workers on a small buggy repository. It needs no account
    pub struct Demo {}
}

impl Operation for Demo {
    const NAME: &'static str = "demo";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let folder = call.app.home.demos().join(new_id());
        let call = Call { project_root: Some(folder.join("shop")), ..call };
        let git = Git::new(&folder.join("shop"), &call.env);
        let (roster, folder) = blocking(move || Ok((lay_out(&folder, &git)?, folder))).await?;
        let notice = format!(
            "This is a demo: the workers are scripted, and no model is called.\nIts repository is {}/shop\n\n",
            folder.display()
        );
        call.console.print_progress(&notice).await;
        let options = RunOptions {
            request: Some("Why is the fee charged twice?".into()),
            task_type: Some(TaskType::ErrorAnalysis),
            task_key: Some("demo/fee".into()),
            ..Default::default()
        };
        let run = start::create(&call, options, Driver::Daemon, Some(roster)).await?;
        follow::to_the_end(&call, &run.id, 0, None).await
    }
}

fn lay_out(folder: &Path, git: &Git) -> Result<Vec<Seat>> {
    assets::files_under("demo")
        .into_iter()
        .try_for_each(|(path, content)| files::write(&folder.join(path), content))?;
    git.run(&["init", "--quiet"])?;
    git.run(&["add", "--all", "--force"])?;
    git.run(&["commit", "--quiet", "--message", "Retry payments when the gateway times out"])?;
    let program = std::env::current_exe().map_err(Error::internal)?;
    // Linux says this of a running program whose file an upgrade has replaced.
    let program = program.to_string_lossy().trim_end_matches(" (deleted)").to_owned();
    let seat = |(script, _): (&str, &str)| {
        let name = script.trim_end_matches(".json");
        let args =
            vec!["scripted-worker".into(), folder.join("workers").join(script).to_string_lossy().into()];
        let launch =
            Launch { adapter: COMMAND.into(), program: program.clone(), args, mcp_servers: Vec::new() };
        Seat { id: WorkerId::new(name), provider: name.into(), vendor: name.into(), model: None, launch }
    };
    Ok(assets::files_under("demo/workers").into_iter().map(seat).collect())
}
