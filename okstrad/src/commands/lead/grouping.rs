//! The commands that start and end a convergence: `prepare-groups`, `seed`, `finalize` and `validate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::json_files::{export, export_path, read_json};
use super::target::StepTarget;
use crate::commands::step_order::{out_of_order, require_ready, run_step};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::analysis::ConvergeStep;
use crate::engine::convergence::{Class, Convergence, Finding, SourceItem, grouping};
use crate::engine::dispatch::DispatchKind;
use crate::engine::keyword::keywords;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::convergence::{self, FINAL_STATE, WORK_STATE};
use crate::runtime::exports::RunFiles;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::{count, shell_word};
use crate::support::{files, new_id};

const GROUPS: &str = "groups";

pub fn register(registry: &mut Registry) {
    registry.add::<PrepareGroups>().add::<Seed>().add::<Finalize>().add::<Validate>();
}

params! {
    /// Write the rule-based grouping, for you to edit and pass to `seed`
    pub struct PrepareGroups {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        #[arg(long, value_name = "FILE")]
        pub output: Option<PathBuf>,
    }

    /// Turn the groups into findings, or continue from the stored state
    pub struct Seed {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        /// Your grouping. Default: the file from `prepare-groups`, else the grouping worker's result, else the
        /// rule-based one
        #[arg(long, value_name = "FILE")]
        pub groups: Option<PathBuf>,
        /// Where to export the state
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
        /// Where to export a state that is already final
        #[arg(long, value_name = "FILE")]
        pub final_state: Option<PathBuf>,
        /// Where a damaged export is moved to
        #[arg(long, value_name = "DIR")]
        pub migration_dir: Option<PathBuf>,
        /// Start again, after an analysis was replaced
        #[arg(long)]
        pub restart_from_round0: bool,
    }

    /// Give every finding its final class
    pub struct Finalize {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
        /// Where to export the final state
        #[arg(long, value_name = "FILE")]
        pub output: Option<PathBuf>,
    }

    /// Recompute every class from the stored votes. It exits 1 if one differs
    pub struct Validate {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
        #[arg(long, value_name = "FILE")]
        pub final_state: Option<PathBuf>,
    }
}

keywords! {
    pub enum SeedAction {
        Created = "created",
        Resumed = "resumed",
        Reused = "reused",
    }
}

outputs! {
    pub struct PreparedGroups {
        #[serde(flatten)]
        pub content: GroupsFile,
        pub groups_file: PathBuf,
    }

    pub struct GroupsFile {
        pub config: GroupsConfig,
        pub groups: Vec<Group>,
    }

    pub struct GroupsConfig {
        pub effective_max_rounds: u32,
    }

    pub struct Group {
        pub summary: String,
        pub ticket_ids: Vec<String>,
        pub source_items: Vec<String>,
    }

    pub struct ConvergenceCounts {
        pub work_state: PathBuf,
        pub findings: usize,
        pub queued: usize,
        /// How many findings each class has.
        pub classes: BTreeMap<Class, usize>,
        pub rounds_applied: u32,
        pub finalized: bool,
    }

    pub struct Seeded {
        #[serde(flatten)]
        pub counts: ConvergenceCounts,
        pub action: SeedAction,
        /// Where the damaged exports were moved to.
        pub moved: Vec<PathBuf>,
    }

    pub struct Finalized {
        #[serde(flatten)]
        pub counts: ConvergenceCounts,
        pub final_state: PathBuf,
    }

    pub struct Validation {
        pub ok: bool,
        pub faults: Vec<String>,
    }
}

pub fn state(turn: &Turn) -> Result<&Convergence> {
    turn.view()
        .convergence()
        .ok_or_else(|| out_of_order(&turn.progress, "the findings have not been grouped"))
}

/// Exports the state, and counts its findings by class.
pub fn export_counts(
    call: &Call,
    turn: &Turn,
    work_state: Option<&PathBuf>,
    prefix: &str,
) -> Result<StepOutcome<ConvergenceCounts>> {
    let state = state(turn)?;
    let path = export(call, turn, work_state, WORK_STATE, state)?;
    let count_in =
        |class: Option<Class>| state.findings.iter().filter(|finding| finding.class == class).count();
    let classes: BTreeMap<_, _> = Class::ALL.iter().map(|class| (*class, count_in(Some(*class)))).collect();
    let class_counts: String = classes
        .iter()
        .filter(|(_, number)| **number != 0)
        .map(|(class, number)| format!(", {number} {class}"))
        .collect();
    let outcome = format!(
        "{prefix} {}: {} queued{class_counts}.",
        count(state.findings.len(), "finding"),
        count_in(None)
    );
    let details = ConvergenceCounts {
        work_state: path,
        findings: state.findings.len(),
        queued: count_in(None),
        classes,
        rounds_applied: state.rounds_applied,
        finalized: state.finalized,
    };
    Ok(StepOutcome::of(&turn.progress, outcome, details))
}

async fn finished_source_items(turn: &Turn) -> Result<Vec<SourceItem>> {
    if !turn.view().is_settled(DispatchKind::Initial) {
        return Err(out_of_order(
            &turn.progress,
            "findings are grouped only once every worker of that pass has settled",
        ));
    }
    convergence::source_items(turn).await
}

step!(PrepareGroups, "convergence.prepare-groups", Write, PreparedGroups, |self, call| {
    let turn = self.target.turn(&call, std::slice::from_ref(&self.output)).await?;
    let by_rule = convergence::seeded(turn.view(), grouping::by_rule(&finished_source_items(&turn).await?));
    let group = |finding: &Finding| {
        let items: Vec<_> = finding.sources.iter().map(SourceItem::reference).collect();
        Group {
            summary: finding.summary.clone(),
            ticket_ids: finding.ticket_ids.clone(),
            source_items: items,
        }
    };
    let groups: Vec<_> = by_rule.findings.iter().map(group).collect();
    let file = GroupsFile { config: GroupsConfig { effective_max_rounds: by_rule.rules.max_rounds }, groups };
    let path = export_path(&call, &turn, self.output.as_ref(), GROUPS);
    // Never overwrite the file: the lead may have started editing it.
    if !path.exists() {
        RunFiles(turn.run()).write_json(&path, &file)?;
    }
    let advice = if read_json(&call, &path, "the groups file").is_ok_and(|found| found == json!(file)) {
        "Join those that make the same claim, or leave them."
    } else {
        "That file holds other groups, and was left as it is. Delete it and run this again to get the rule-based groups."
    };

    let outcome = format!("{} in {}\n{advice}", count(by_rule.findings.len(), "group"), path.display());
    let seed = format!(
        "okstra convergence seed {}{} --groups {}",
        turn.run().id,
        turn.scope().flags(),
        shell_word(&path.to_string_lossy())
    );
    let answer =
        StepOutcome::of(&turn.progress, outcome, PreparedGroups { content: file, groups_file: path });
    Ok(StepOutcome {
        next: if turn.view().is_due(ConvergeStep::Seed) { Some(seed) } else { answer.next.clone() },
        ..answer
    })
});

impl Seed {
    async fn groups_from_lead(&self, call: &Call, turn: &Turn) -> Result<Option<Vec<Vec<SourceItem>>>> {
        let items = finished_source_items(turn).await?;
        let default_path = RunFiles(turn.run()).state_in(turn.scope(), GROUPS);
        let is_first_seed =
            turn.progress.convergences.keys().all(|scope| scope.is_current() && *scope != turn.scope());
        let requested =
            self.groups.as_ref().filter(|path| call.path(path) != default_path || default_path.exists());
        let Some(path) = requested.or(Some(&default_path).filter(|path| is_first_seed && path.exists()))
        else {
            return Ok(None);
        };
        let refuse = |why: String| {
            Error::new(Kind::InvalidInput, format!("the groups in {} are refused: {why}", path.display()))
            .hint("Put every source item in exactly one group. `okstra convergence prepare-groups` writes such a file.")
        };
        let file = read_json(call, path, "the groups file")?;
        let references =
            |group: &Value| serde_json::from_value::<Vec<String>>(group["sourceItems"].clone()).ok();
        let groups: Option<Vec<_>> =
            file["groups"].as_array().and_then(|groups| groups.iter().map(references).collect());
        let groups = groups
            .ok_or_else(|| refuse("`groups` must be a list, each with a list of `sourceItems`".into()))?;
        grouping::from_references(&items, &groups).map(Some).map_err(|faults| refuse(faults.join("; ")))
    }

    fn move_if_damaged(
        &self,
        call: &Call,
        turn: &Turn,
        requested: Option<&PathBuf>,
        stem: &str,
    ) -> Result<Option<PathBuf>> {
        let run_files = RunFiles(turn.run());
        let path = export_path(call, turn, requested, stem);
        let Some(bytes) = files::if_present(std::fs::read(&path)).while_trying("read", &path)? else {
            return Ok(None);
        };
        if serde_json::from_str::<Convergence>(&String::from_utf8_lossy(&bytes))
            .is_ok_and(|exported| exported.misclassified().is_empty())
        {
            return Ok(None);
        }
        let folder = self
            .migration_dir
            .as_ref()
            .map_or_else(|| run_files.folder("state").join("damaged"), |folder| call.path(folder));
        let moved_to =
            folder.join(format!("{}-{}", new_id(), path.file_name().unwrap_or_default().to_string_lossy()));
        files::write(&moved_to, bytes)?;
        files::remove(&path).map(|()| Some(moved_to))
    }
}

step!(Seed, "convergence.seed", Write, Seeded, |self, call| {
    let mut turn = self
        .target
        .turn(&call, &[self.groups.clone(), self.work_state.clone(), self.final_state.clone()])
        .await?;
    let groups = self.groups_from_lead(&call, &turn).await?;
    let is_final = turn.view().convergence().is_some_and(|state| state.finalized);
    let was_restarted = turn.progress.convergences.keys().any(|scope| !scope.is_current());
    match (turn.view().is_due(ConvergeStep::Reseed), self.restart_from_round0) {
        (true, true) => {
            run_step(&mut turn, ConvergeStep::Reseed, "restart the convergence").await?;
        }
        (true, false) => {
            return Err(out_of_order(
                &turn.progress,
                "an analysis was replaced after the findings were grouped",
            ));
        }
        // Repeating a restart that just succeeded is not an error.
        (false, true)
            if turn
                .view()
                .convergence()
                .is_some_and(|state| !(is_final || was_restarted && state.rounds_applied == 0)) =>
        {
            return Err(out_of_order(
                &turn.progress,
                "a restart is refused: the results that the convergence rests on have not been replaced",
            ));
        }
        (false, _) => {}
    }
    let action = if is_final {
        SeedAction::Reused
    } else if turn.view().convergence().is_some() {
        SeedAction::Resumed
    } else {
        SeedAction::Created
    };
    if action == SeedAction::Created {
        require_ready(&turn, ConvergeStep::Seed, "group the findings")?;
        match groups {
            Some(groups) => convergence::store_seed(&turn, convergence::seeded(turn.view(), groups)).await?,
            None => convergence::seed(&turn).await?,
        }
        turn.reload().await?;
    }
    let exports = [(self.work_state.as_ref(), WORK_STATE), (self.final_state.as_ref(), FINAL_STATE)];
    let moved = exports
        .iter()
        .filter_map(|(requested, stem)| self.move_if_damaged(&call, &turn, *requested, stem).transpose())
        .collect::<Result<Vec<_>>>()?;
    if is_final {
        export(&call, &turn, self.final_state.as_ref(), FINAL_STATE, state(&turn)?)?;
    }
    let mut answer = export_counts(
        &call,
        &turn,
        self.work_state.as_ref(),
        &format!("The convergence was {action}, with"),
    )?;
    answer
        .outcome
        .extend(moved.iter().map(|path| format!("\nA damaged export was moved to {}", path.display())));
    Ok(answer.map(|counts| Seeded { counts, action, moved }))
});

step!(Finalize, "convergence.finalize", Write, Finalized, |self, call| {
    let mut turn = self.target.turn(&call, &[self.work_state.clone(), self.output.clone()]).await?;
    if !state(&turn)?.finalized {
        run_step(&mut turn, ConvergeStep::Finalize, "finalize the convergence").await?;
    }
    let path = export(&call, &turn, self.output.as_ref(), FINAL_STATE, state(&turn)?)?;
    let answer = export_counts(&call, &turn, self.work_state.as_ref(), "The convergence is final, with")?;
    Ok(answer.map(|counts| Finalized { counts, final_state: path }))
});

step!(Validate, "convergence.validate", Read, Validation, |self, call| {
    let turn = self.target.turn(&call, &[self.work_state.clone(), self.final_state.clone()]).await?;
    let state = state(&turn)?;
    let name = |class: Option<Class>| class.map_or("queued", Class::as_str);
    let wrong = state.misclassified().into_iter();
    let faults: Vec<_> = wrong
        .map(|(finding, class)| {
            format!("{} is stored as {}, and its votes give {}", finding.id, name(finding.class), name(class))
        })
        .collect();
    let outcome = if faults.is_empty() {
        format!("The stored votes give the stored class for {}.", count(state.findings.len(), "finding"))
    } else {
        faults.join("\n")
    };
    let ok = faults.is_empty();
    Ok(StepOutcome::of(&turn.progress, outcome, Validation { ok, faults }).failing_if(!ok))
});
