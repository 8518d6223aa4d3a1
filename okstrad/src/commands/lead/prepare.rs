//! The lifecycle of a lead-driven run: `prepare`, `render-bundle`, `next`, `take-over` and `report assemble`.

use crate::commands::runs::options::RunOptions;
use crate::commands::runs::resume::Resume;
use crate::commands::runs::run_status::RunAnswer;
use crate::commands::runs::start_answer::StartAnswer;
use crate::commands::runs::{creation, progress_view};
use crate::commands::selector::Selector;
use crate::commands::step_order::run_step;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::contracts::frozen::overridable;
use crate::driver::next_command::due_command;
use crate::engine::discussion::steps::DiscussStep;
use crate::engine::run::{Driver, Outcome, RunState, RunStatus};
use crate::engine::step::RunStep;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::runtime::exports::RunFiles;
use crate::runtime::holds::explain_hold;
use crate::store::records;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::workflows::discussion::guidance;

pub fn register(registry: &mut Registry) {
    registry.add::<Prepare>().add::<RenderBundle>().add::<Next>().add::<TakeOver>().add::<Assemble>();
}

params! {
    /// For a lead: create a run, and take its steps yourself. It takes the flags of `run`
    pub struct Prepare {
        #[command(flatten)]
        #[serde(flatten)]
        pub options: RunOptions,
    }

    /// For a lead: `prepare`, and print the lead's launch prompt
    pub struct RenderBundle {
        #[command(flatten)]
        #[serde(flatten)]
        pub options: RunOptions,
    }

    /// For a lead: print the next command to run
    pub struct Next {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
    }

    /// For a lead: take a run's next steps yourself. Running attempts continue. `resume` hands it back
    pub struct TakeOver {
        #[command(flatten)]
        #[serde(flatten)]
        pub resume: Resume,
    }

    /// For a lead: build the report and end the run
    pub struct Assemble {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
    }
}

async fn prepare(call: &Call, options: RunOptions) -> Result<StartAnswer> {
    Ok(match creation::create(call, options, Driver::Lead, Default::default()).await? {
        Ok(run) => progress_view::wait_for_snapshot(call, &run.id).await?.into(),
        Err(required) => StartAnswer::ActionRequired(required),
    })
}

impl Operation for Prepare {
    const NAME: &'static str = "prepare";
    const ACCESS: Access = Access::Write;
    type Output = StartAnswer;

    async fn run(self, call: Call) -> Result<StartAnswer> {
        prepare(&call, self.options).await
    }
}

outputs! {
    pub struct Bundle {
        #[serde(flatten)]
        pub run: StartAnswer,
        pub launch_prompt: String,
    }

    pub struct NextCommand {
        pub state: RunStatus,
        pub command: Option<String>,
        /// The command, split into arguments.
        pub argv: Option<Vec<String>>,
    }

    pub struct TakenOver {
        pub driver: Driver,
    }
}

impl Operation for RenderBundle {
    const NAME: &'static str = "render-bundle";
    const ACCESS: Access = Access::Write;
    type Output = Bundle;

    async fn run(self, call: Call) -> Result<Bundle> {
        let template = overridable(&call.app.home, "lead/launch.md")?;
        let answer = prepare(&call, self.options).await?;
        let StartAnswer::Run(run) = &answer else {
            return Ok(Bundle { run: answer, launch_prompt: String::new() });
        };
        let launch_prompt =
            (template.replace("{run}", run.run.as_str()).replace("{type}", run.task_type.as_str()))
                .replace("{task}", &run.task_key)
                .replace("{manifest}", &run.run_manifest.to_string_lossy());
        Ok(Bundle { run: answer, launch_prompt })
    }
}

impl Present for Bundle {
    fn text(&self, style: Style) -> String {
        if self.run.exit_code() == 0 { self.launch_prompt.clone() } else { self.run.text(style) }
    }

    fn exit_code(&self) -> u8 {
        self.run.exit_code()
    }
}

step!(Next, "next", Read, NextCommand, |self, call| {
    let run = self.selector.resolve(&call).await?;
    let progress = call.app.store.progress(&run.id).await?;
    let (mut status, command) = (RunAnswer::load(&call, &run.id).await?, due_command(&progress));
    // A lead-driven discussion never enters the waiting state, since the lead asks the user itself.
    if run.driver == Driver::Lead && progress.whole_run().is_due(DiscussStep::UsersTurn) {
        (status.message, status.exit_code) =
            (Some(explain_hold(&guidance::hold(&progress), &run.id).message), 3);
    }
    let remark = match (&status.message, &progress.run.state) {
        (Some(why), _) => {
            format!("The run is {}, and what follows is for the user to decide: {why}", status.state)
        }
        (None, RunState::Closed { outcome: Outcome::Done }) => {
            format!("The run is done. Report: {}", RunFiles(&run).report("md").display())
        }
        (None, RunState::Closed { .. }) => format!("The run is {}.", status.state),
        (None, _) => String::new(),
    };
    // Remarks are shell comments, so that the whole output can be run.
    let printed = remark
        .lines()
        .map(|line| format!("# {line}\n"))
        .chain(command.iter().map(|command| format!("{command}\n")))
        .collect();
    let details =
        NextCommand { state: status.state, argv: command.as_deref().and_then(shlex::split), command };
    Ok(StepOutcome {
        exit_code: Some(status.exit_code()).filter(|code| *code != 4).unwrap_or(0),
        ..StepOutcome::of(&progress, remark, details)
    }
    .printing(printed))
});

step!(TakeOver, "take-over", Write, TakenOver, |self, call| {
    let run = self.resume.selector.resolve(&call).await?;
    self.resume.reactivate(&call, &run, Driver::Lead).await?;
    // Lock the run, to wait for any step that the driver has already started.
    let turn = call.app.turn(&run.id).await?;
    Ok(StepOutcome::of(
        &turn.progress,
        format!("The steps of run {} are yours.", run.id),
        TakenOver { driver: turn.run().driver },
    ))
});

impl Operation for Assemble {
    const NAME: &'static str = "report.assemble";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let id = self.selector.resolve(&call).await?.id;
        let mut turn = call.app.turn(&id).await?;
        if call.app.store.read().await?.get(&id, records::REPORT).await?.is_none() {
            run_step(&mut turn, RunStep::Assemble, "assemble the report").await?;
        }
        drop(turn);
        progress_view::wait_until(&call, &id, |_| false).await?;
        RunAnswer::load(&call, &id).await
    }
}
