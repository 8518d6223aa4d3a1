//! A phase's own part as plain tables, which every rendering shows in its own way.

use super::phase::PhaseParts;
use crate::engine::build::gates::Gate;
use crate::engine::build::plan::prose;

/// Its title and columns are English, and are looked up among the labels. A column's name decides how it is set.
pub struct Table {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

fn gate_cells(gate: &Gate) -> [String; 5] {
    [
        gate.id.clone(),
        gate.status.to_string(),
        gate.detail.clone(),
        gate.ran.as_ref().map(|ran| ran.command.clone()).unwrap_or_default(),
        gate.ran.as_ref().map(|ran| ran.output.clone()).unwrap_or_default(),
    ]
}

fn numbers(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(", ")
}

impl PhaseParts {
    /// Those with any rows.
    pub fn tables(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        let mut add = |title, columns, rows: Vec<Vec<String>>| {
            tables.extend((!rows.is_empty()).then_some(Table { title, columns, rows }))
        };

        add(
            "Recheck",
            &["Finding", "Status", "Summary", "Detail", "Command", "Output"][..],
            self.rechecks
                .iter()
                .map(|row| {
                    vec![
                        row.finding.to_string(),
                        row.status.to_string(),
                        row.summary.clone(),
                        row.reproduction.detail.clone(),
                        row.reproduction.test.command.clone(),
                        row.reproduction.log.clone(),
                    ]
                })
                .collect(),
        );
        add(
            "Options",
            &["Option", "Feasibility", "Direction", "Finding"][..],
            self.options
                .iter()
                .map(|row| {
                    vec![row.id.clone(), row.feasibility.clone(), row.title.clone(), row.finding.to_string()]
                })
                .collect(),
        );
        add(
            "Technical facts",
            &["Fact", "Outcome", "Claim"],
            self.facts
                .iter()
                .map(|row| vec![row.id.clone(), row.outcome.to_string(), row.text.clone()])
                .collect(),
        );
        let experiments = self.facts.iter().flat_map(|row| &row.experiments);
        let experiments = experiments.map(|(worker, each)| {
            vec![
                each.fact.clone(),
                worker.to_string(),
                each.outcome.to_string(),
                each.observed.clone(),
                each.command.clone(),
                each.log.clone(),
            ]
        });
        add(
            "Experiments",
            &["Fact", "Worker", "Outcome", "Observed", "Command", "Log"],
            experiments.collect(),
        );

        for (title, columns, rows) in self.discussion.iter().flat_map(|part| part.tables()) {
            add(title, columns, rows);
        }

        let planned = || self.plan.iter().flat_map(|stored| stored.plan.live_stages());
        let approach = self.plan.iter().map(|stored| vec![stored.plan.summary.clone()]);
        add("Approach", &["Approach"], approach.filter(|row| !row[0].is_empty()).collect());
        add(
            "Plan",
            &["Stage", "After", "Title", "Accepted when"],
            planned()
                .map(|stage| {
                    vec![
                        stage.number.to_string(),
                        numbers(&stage.depends_on),
                        stage.title.clone(),
                        stage.acceptance.clone(),
                    ]
                })
                .collect(),
        );
        let items = self.plan.iter().flat_map(|stored| &stored.items).map(|item| {
            let step = &item.content["step"];
            vec![
                item.id.clone(),
                item.status().to_string(),
                item.summary.clone(),
                prose(&step["plannedPaths"]),
                prose(&step["command"]),
                item.objections().map(|vote| vote.reason.as_str()).collect::<Vec<_>>().join(" "),
            ]
        });
        add("Plan items", &["Item", "Status", "What", "Files", "Command", "Objections"], items.collect());
        add(
            "Plan notes",
            &["ID", "Note"],
            self.plan
                .iter()
                .flat_map(|stored| stored.plan.notes())
                .map(|(id, text)| vec![id, text])
                .collect(),
        );

        let stages = self.stages.iter().map(|row| {
            vec![
                row.number.to_string(),
                numbers(&row.depends_on),
                row.status.to_string(),
                row.title.clone(),
                row.note
                    .clone()
                    .unwrap_or_else(|| row.head_commit.iter().map(|_| row.branch.as_str()).collect()),
            ]
        });
        add("Stages", &["Stage", "After", "Status", "Title", "Branch, or why not"], stages.collect());
        let rounds = self.stages.iter().flat_map(|row| &row.rounds);
        let gates = rounds.flat_map(|round| {
            round.gates.iter().map(|gate| {
                [round.stage, round.round]
                    .map(|number| number.to_string())
                    .into_iter()
                    .chain(gate_cells(gate))
                    .collect()
            })
        });
        add(
            "Gate log",
            &["Stage", "Round", "Gate", "Status", "Detail", "Command", "Output"],
            gates.collect(),
        );

        let edits = self.stages.iter().flat_map(|row| {
            row.out_of_plan_edits
                .iter()
                .map(|edit| vec![row.number.to_string(), edit.path.clone(), edit.reason.clone()])
        });
        add("Edits outside the plan", &["Stage", "Path", "Why"], edits.collect());

        let accepted = || self.acceptance.iter();
        add(
            "The plan's commands",
            &["Gate", "Status", "Detail", "Command", "Output"],
            accepted().flat_map(|row| &row.gates).map(|gate| gate_cells(gate).into()).collect(),
        );
        add(
            "Acceptance critic",
            &["Outcome", "Reason not to accept"],
            accepted()
                .flat_map(|row| &row.candidates)
                .map(|(summary, outcome)| vec![outcome.clone(), summary.clone()])
                .collect(),
        );

        let choices = self.handoff.iter().map(|row| {
            vec![
                row.choices.action.to_string(),
                row.choices.remote.clone(),
                row.choices.base.clone().unwrap_or_default(),
                row.choices.branch.clone(),
            ]
        });
        add("Your choices", &["Action", "Remote", "Base", "Branch"], choices.collect());
        let commands = self.handoff.iter().flat_map(|row| &row.log.commands).map(|ran| {
            vec![ran.exit_code.map_or("none".into(), |code| code.to_string()), ran.command.clone()]
        });
        add("Commands", &["Exit", "Command"], commands.collect());
        add(
            "Commits",
            &["Commit"],
            self.handoff.iter().flat_map(|row| &row.choices.commits).map(|line| vec![line.clone()]).collect(),
        );
        tables
    }
}
