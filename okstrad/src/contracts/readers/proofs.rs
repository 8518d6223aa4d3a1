//! Tests and fixes: the prover's result, and what an analyser attaches to a finding.

use serde_json::Value;

use super::json::{field, is_named, is_set, list, text, text_of};
use crate::engine::edits::Edit;
use crate::engine::ids::FindingId;
use crate::engine::reproduction::{Repro, ReproFile};
use crate::engine::results::{OfferedProof, OfferedProofs};
use crate::support::text::clip;

const TEST: &[&str] = &["repro", "reproduction"];
const PATH: &[&str] = &["path", "file"];
const MAX_REASON_COLUMNS: usize = 400;

pub fn read(answer: &Value) -> Result<OfferedProofs, String> {
    let proofs = match field(answer, &["proofs"]) {
        Value::Object(by_id) if by_id.values().all(Value::is_object) => {
            by_id.iter().map(|(id, entry)| proof(id, entry)).collect()
        }
        entries => list(entries)
            .iter()
            .map(|entry| proof(&text_of(entry, &["finding", "findingId", "id"]), entry))
            .collect::<Result<_, _>>(),
    };
    Ok(OfferedProofs { proofs: proofs? })
}

fn proof(id: &str, entry: &Value) -> Result<OfferedProof, String> {
    if id.is_empty() {
        return Err("an entry of `proofs` names no `finding`".into());
    }
    let reason = |value: &Value| clip(value.as_str().unwrap_or_default(), MAX_REASON_COLUMNS);
    let intended = field(entry, &["intended"]);
    Ok(OfferedProof {
        finding: FindingId::parse_lenient(id),
        repro: repro(entry),
        edits: edits(entry),
        cannot: reason(field(entry, &["cannot"])),
        intended: is_set(intended).then(|| reason(intended)),
    })
}

/// Not trimmed, since leading spaces and a last line break matter in code.
fn code(object: &Value, names: &[&str]) -> String {
    let mut fields = object.as_object().into_iter().flatten();
    let line = |line: &Value| line.as_str().map_or_else(|| text(line), String::from);
    let lines = fields.find(|(key, _)| is_named(key, names)).map_or(&[][..], |(_, value)| list(value));
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The test of a finding or a proof. One with every field empty is how a strict schema spells "none".
pub fn repro(owner: &Value) -> Option<Repro> {
    let object = field(owner, TEST);
    let file = |file: &Value| ReproFile { path: text_of(file, PATH), content: code(file, &["content"]) };
    let test = Repro {
        counts_on_failure: None,
        files: list(field(object, &["files"])).iter().map(file).collect(),
        command: text_of(object, &["command"]),
        expect_output: text_of(object, &["expectOutput", "expectedOutput"]),
    };
    (test != Repro::default()).then_some(test)
}

/// The fix of a finding or a proof, beside its test or within it.
pub fn edits(owner: &Value) -> Vec<Edit> {
    let given = [owner, field(owner, TEST)].map(|object| list(field(object, &["edits"])));
    let edit = |edit: &Value| Edit {
        path: text_of(edit, PATH),
        old: code(edit, &["old", "oldString", "oldText"]),
        new: code(edit, &["new", "newString", "newText"]),
    };
    given.into_iter().find(|edits| !edits.is_empty()).unwrap_or_default().iter().map(edit).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn code_keeps_its_spaces_and_a_strict_schemas_blanks_mean_nothing() {
        let edit = json!({"file": "a.py", "old_string": "  a\n", "new_string": " "});
        let test =
            json!({"files": [{"path": "t", "content": ["if a:", "  b"]}], "command": "c", "edits": [edit]});
        let blank = json!({"files": [], "command": "", "expectOutput": ""});
        let answer = json!({"proofs": {"G-1": {"repro": test, "intended": false},
            "G-002": {"repro": blank, "edits": [], "cannot": "No GPU.", "intended": ""}, "G-003": {"intended": true}}});
        let [first, second, third] = &read(&answer).unwrap().proofs[..] else { panic!("three proofs") };
        assert_eq!(first.edits, [Edit { path: "a.py".into(), old: "  a\n".into(), new: " ".into() }]);
        assert_eq!((first.finding.as_str(), &first.intended), ("G-001", &None));
        assert_eq!(first.repro.as_ref().unwrap().files[0].content, "if a:\n  b");
        assert_eq!((&second.repro, second.cannot.as_str(), &second.intended), (&None, "No GPU.", &None));
        assert!(third.intended.is_some());
        assert!(read(&json!({"proofs": [{"cannot": "Which?"}]})).is_err());
    }
}
