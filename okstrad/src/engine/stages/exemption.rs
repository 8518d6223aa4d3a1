//! Checks that a stage with a `tddExemption` changes only what that exemption allows.

use super::file_size::is_source;
use super::gate_id::GateKind;
use super::gates::{Gate, GateStatus};
use super::source_text::{Language, Source};
use super::test_changes::ChangedFile;
use crate::engine::planning::plan::{Stage, TddExemption};

const DOCUMENTATION_FOLDERS: &[&str] = &["doc", "docs", "examples"];

pub fn gates(stage: &Stage, files: &[ChangedFile]) -> Vec<Gate> {
    let Some(exemption) = stage.exemption() else { return Vec::new() };
    let exempt = format!("the stage's tddExemption is {exemption}");
    let gate = |file: &ChangedFile| {
        let (status, what) = if exemption == TddExemption::DocOnly && changes_code(file) {
            (GateStatus::Failed, "changes code. Put it back, or plan a stage with a test")
        } else {
            (GateStatus::Advisory, "is a source file, and is changed with no test")
        };
        Gate::new(
            GateKind::Exemption.about(&file.path),
            status,
            format!("{exempt}, but {} {what}", file.path),
        )
    };
    let is_for_no_code = matches!(exemption, TddExemption::DocOnly | TddExemption::ConfigOnly);
    let mut gates: Vec<_> =
        files.iter().filter(|file| is_for_no_code && is_source(&file.path)).map(gate).collect();
    if gates.is_empty() {
        gates.push(Gate::new(
            GateKind::Exemption,
            GateStatus::Passed,
            format!("{exempt}, so it has no RED gate"),
        ));
    }
    gates
}

/// Whether anything changed besides comments, strings and layout.
fn changes_code(file: &ChangedFile) -> bool {
    let is_documentation = file.path.split('/').any(|folder| DOCUMENTATION_FOLDERS.contains(&folder));
    let Some(language) = Language::of(&file.path).filter(|_| !is_documentation) else { return false };
    let code = |text: Option<&str>| {
        let source = Source::new(language, text.unwrap_or_default());
        source.shape.replace(|c: char| c.is_whitespace() || c == '"' || c == '_', "")
    };
    code(file.before.as_deref()) != code(file.after.as_deref())
}
