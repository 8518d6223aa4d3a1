//! The phase-specific part of a report as plain tables, which each output format lays out in its own way.

use super::columns::{Column, code, figure, log, name, sentence, shell_command, text, word};
use super::{
    AcceptanceRow, DiscussionPart, FactRow, HandoffRow, OptionRow, PhaseParts, RecheckRow, StageRow,
};
use crate::engine::discussion::position::Side;
use crate::engine::discussion::wording::names;
use crate::engine::ledger::StoredPlan;
use crate::engine::options::Rating;
use crate::engine::planning::plan::prose;
use crate::engine::stages::gates::Gate;

/// The HTML report links to this table.
pub const OPTIONS_TITLE: &str = "Options";

/// A table. Its title is English, and is the key for its translation.
pub struct Table {
    pub title: &'static str,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
    /// Whether it is also in the summary that is printed at the end of a run.
    pub in_summary: bool,
}

macro_rules! cells {
    ($($cell:expr),+ $(,)?) => { vec![$($cell.to_string()),+] };
}

fn table(title: &'static str, columns: &[Column], rows: Vec<Vec<String>>) -> Table {
    Table { title, columns: columns.into(), rows, in_summary: true }
}

impl PhaseParts {
    /// The tables that are not empty.
    pub fn tables(&self) -> Vec<Table> {
        let mut tables =
            vec![rechecks(&self.rechecks), options(&self.options), recommendation(&self.options)];
        tables.extend(facts(&self.facts));
        tables.extend(self.discussion.iter().flat_map(discussion));
        tables.extend(self.plan.iter().flat_map(plan));
        tables.extend(stages(&self.stages));
        tables.push(gate_table("Validation checklist", &self.checklist));
        tables.extend(self.acceptance.iter().flat_map(acceptance));
        tables.extend(self.handoff.iter().flat_map(handoff));
        tables.retain(|table| !table.rows.is_empty());
        tables
    }
}

fn gate_cells(gate: &Gate) -> Vec<String> {
    let [command, output] = gate.ran.as_ref().map_or([""; 2], |ran| [&ran.command, &ran.output]);
    cells![gate.id, gate.status, gate.detail, command, output]
}

fn gate_table(title: &'static str, gates: &[Gate]) -> Table {
    let columns = [name("Gate"), word("Status"), sentence("Detail"), shell_command("Command"), log("Output")];
    table(title, &columns, gates.iter().map(gate_cells).collect())
}

fn numbers(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(", ")
}

fn rechecks(rows: &[RecheckRow]) -> Table {
    let rows = rows.iter().map(|RecheckRow { finding, status, summary, reproduction: shown }| {
        cells![finding, status, summary, shown.detail, shown.test.command, shown.log]
    });
    table(
        "Recheck",
        &[
            name("Finding"),
            word("Status"),
            text("Summary"),
            sentence("Detail"),
            shell_command("Command"),
            log("Output"),
        ],
        rows.collect(),
    )
}

fn options(rows: &[OptionRow]) -> Table {
    let rows = rows.iter().map(|row| {
        let Rating { files, blast_radius, cost, risk, reversibility, .. } = &row.rating;
        cells![
            row.id,
            row.feasibility,
            row.title,
            files.join(", "),
            blast_radius,
            cost,
            risk,
            reversibility,
            row.finding
        ]
    });
    let columns = &[
        name("Option"),
        word("Feasibility"),
        text("Direction"),
        text("Files"),
        text("Blast radius"),
        text("Cost"),
        text("Risk"),
        text("Reversibility"),
        name("Finding"),
    ];
    table(OPTIONS_TITLE, columns, rows.collect())
}

fn recommendation(rows: &[OptionRow]) -> Table {
    let mut judged: Vec<_> = rows.iter().filter(|row| !row.rating.why.is_empty()).collect();
    judged.sort_by_key(|row| !row.rating.recommended);
    let rows = judged.into_iter().map(|row| {
        cells![row.id, if row.rating.recommended { "recommended" } else { "not recommended" }, row.rating.why]
    });
    table("Recommendation", &[name("Option"), word("Outcome"), text("Why")], rows.collect())
}

fn facts(rows: &[FactRow]) -> Vec<Table> {
    let facts = rows.iter().map(|row| cells![row.id, row.outcome, row.text]);
    let experiments = (rows.iter().flat_map(|row| &row.experiments)).map(|(worker, each)| {
        cells![each.fact, worker, each.outcome, each.observed, each.command, each.log, each.output]
    });
    vec![
        table("Technical facts", &[name("Fact"), word("Outcome"), text("Claim")], facts.collect()),
        table(
            "Experiments",
            &[
                name("Fact"),
                name("Worker"),
                word("Outcome"),
                text("Observed"),
                shell_command("Command"),
                text("Log"),
                log("Output"),
            ],
            experiments.collect(),
        ),
    ]
}

fn discussion(part: &DiscussionPart) -> Vec<Table> {
    let content = &part.content;
    let facts = vec![
        cells!["Question", content.question],
        cells!["Revision", part.revision],
        cells!["Digest", part.digest],
        cells!["Accepted risk", part.risk],
        cells!["Research cycles", part.cycles],
    ];
    let requirements = content.requirements.iter().map(|item| {
        let requirement = &item.value;
        let applies_to =
            if requirement.applies_to.is_empty() { "all".into() } else { requirement.applies_to.join(", ") };
        cells![item.id, requirement.text, applies_to, requirement.observe.as_deref().unwrap_or("")]
    });
    let scope = content.scope.iter().map(|item| cells![item.id, item.value.scope, item.value.text]);
    let decisions = content.decisions.iter().map(|item| cells![item.id, item.value.text]);
    let positions = content.positions.iter().map(|item| {
        let Side { held_by, position, .. } = &item.value;
        cells![item.id, position.answer, names(held_by), position.reason]
    });
    let disagreements = content.disagreements.iter().map(|item| {
        let against: Vec<_> =
            item.value.objections().map(|vote| format!("{}: {}", vote.worker, vote.reason)).collect();
        cells![item.id, item.value.summary, names(&item.value.raised_by), against.join(" ")]
    });
    let questions =
        part.questions.iter().map(|row| cells![row.id, row.from, row.to, row.question, row.outcome]);
    let failures = part.failures.iter().map(|row| cells![row.id, row.failure, row.recovery]);
    vec![
        table("The discussion", &[sentence("What"), text("Value")], facts),
        table(
            "Requirements",
            &[name("ID"), text("Requirement"), text("Applies to"), text("How to observe it")],
            requirements.collect(),
        ),
        table("Scope", &[name("ID"), word("Kind"), text("What")], scope.collect()),
        table("Decisions", &[name("ID"), text("Decision")], decisions.collect()),
        table(
            "The workers' answers",
            &[name("ID"), text("Answer"), text("Held by"), text("Why")],
            positions.collect(),
        ),
        table(
            "Still disputed",
            &[name("ID"), text("Claim"), text("Raised by"), text("Objections")],
            disagreements.collect(),
        ),
        table(
            "Questions and answers",
            &[name("ID"), name("From"), name("To"), text("Question"), word("Outcome")],
            questions.collect(),
        ),
        table("Failures", &[name("ID"), text("Failure"), text("Your choice")], failures.collect()),
    ]
}

fn plan(StoredPlan { plan, items, .. }: &StoredPlan) -> Vec<Table> {
    let approach = (!plan.summary.is_empty()).then(|| cells![plan.summary]);
    let stages = plan
        .live_stages()
        .map(|stage| cells![stage.number, numbers(&stage.depends_on), stage.title, stage.acceptance]);
    let items = items.iter().map(|item| {
        let [paths, command] = ["plannedPaths", "command"].map(|field| prose(&item.content["step"][field]));
        let objections: Vec<_> = item.objections().map(|vote| vote.reason.as_str()).collect();
        cells![item.id, item.status(), item.summary, paths, command, objections.join(" ")]
    });
    let questions = plan.questions().into_iter().map(|question| cells![question.id, question.sentence()]);
    let notes = plan.notes().into_iter().map(|(id, text)| vec![id, text]).chain(questions);
    vec![
        table("Approach", &[text("Approach")], approach.into_iter().collect()),
        table(
            "Plan",
            &[figure("Stage"), figure("After"), text("Title"), text("Accepted when")],
            stages.collect(),
        ),
        Table {
            in_summary: false,
            ..table(
                "Plan items",
                &[
                    name("Item"),
                    word("Status"),
                    text("What"),
                    code("Files"),
                    shell_command("Command"),
                    text("Objections"),
                ],
                items.collect(),
            )
        },
        table("Plan notes", &[name("ID"), text("Note")], notes.collect()),
    ]
}

fn stages(rows: &[StageRow]) -> Vec<Table> {
    let stages = rows.iter().map(|row| {
        let branch = if row.head_commit.is_some() { &row.branch } else { "" };
        cells![
            row.number,
            numbers(&row.depends_on),
            row.status,
            row.title,
            row.note.as_deref().unwrap_or(branch)
        ]
    });
    let gates = rows.iter().flat_map(|row| &row.rounds).flat_map(|round| {
        round.gates.iter().map(|gate| [cells![round.stage, round.round], gate_cells(gate)].concat())
    });
    let edits = rows
        .iter()
        .flat_map(|row| row.out_of_plan_edits.iter().map(|edit| cells![row.number, edit.path, edit.reason]));
    let not_done = rows.iter().flat_map(|row| row.not_done.iter().map(|what| cells![row.number, what]));
    let accounts = rows.iter().flat_map(|row| &row.rounds).filter(|round| !round.summary.is_empty());
    let accounts = accounts.map(|round| cells![round.stage, round.round, round.summary]);
    vec![
        table(
            "Stages",
            &[figure("Stage"), figure("After"), word("Status"), text("Title"), text("Branch, or why not")],
            stages.collect(),
        ),
        table(
            "Gate log",
            &[
                figure("Stage"),
                figure("Round"),
                name("Gate"),
                word("Status"),
                sentence("Detail"),
                shell_command("Command"),
                log("Output"),
            ],
            gates.collect(),
        ),
        table("Edits outside the plan", &[figure("Stage"), name("Path"), text("Why")], edits.collect()),
        table("What the executor could not do", &[figure("Stage"), text("What")], not_done.collect()),
        Table {
            in_summary: false,
            ..table(
                "The executor's account",
                &[figure("Stage"), figure("Round"), text("Summary")],
                accounts.collect(),
            )
        },
    ]
}

fn acceptance(row: &AcceptanceRow) -> Vec<Table> {
    let candidates = row.candidates.iter().map(|(summary, outcome)| cells![outcome, summary]);
    vec![
        gate_table("The plan's commands", &row.gates),
        table("Acceptance critic", &[word("Outcome"), text("Reason not to accept")], candidates.collect()),
    ]
}

fn handoff(HandoffRow { choices, log }: &HandoffRow) -> Vec<Table> {
    let chosen =
        cells![choices.action, choices.remote, choices.base.as_deref().unwrap_or(""), choices.branch];
    let commands = (log.commands.iter())
        .map(|ran| cells![ran.exit_code.map_or("none".into(), |code| code.to_string()), ran.command]);
    vec![
        table("Your choices", &[word("Action"), name("Remote"), name("Base"), name("Branch")], vec![chosen]),
        table("Commands", &[figure("Exit"), shell_command("Command")], commands.collect()),
        table("Commits", &[code("Commit")], choices.commits.iter().map(|line| cells![line]).collect()),
    ]
}
