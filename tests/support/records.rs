//! What workers were given, and what a run wrote down.

use serde_json::Value;

use super::{World, list, text};

/// A worker's quirk that keeps its prompt and its input for [`World::seen`]. The parts of a vote start together, so
/// each launch takes its number by creating the file.
pub const RECORD: &str = r#"launch=1
while seen="$WORLD/seen-$OKSTRA_WORKER-$OKSTRA_DISPATCH_KIND-$launch"; ! (set -C; : >"$seen.md") 2>&- && [ -e "$seen.md" ]
do launch=$((launch + 1)); done
cat >"$seen.md"; cp "$OKSTRA_INPUT" "$seen.json"
"#;

pub struct Seen {
    pub prompt: String,
    pub input: Value,
}

impl World {
    /// What a worker with the quirk [`RECORD`] got at its first launch of this kind.
    #[track_caller]
    pub fn seen(&self, worker: &str, kind: &str) -> Seen {
        self.seen_at(worker, kind, 1)
    }

    #[track_caller]
    pub fn seen_at(&self, worker: &str, kind: &str, launch: usize) -> Seen {
        let read = |extension| self.read(self.dir.join(format!("seen-{worker}-{kind}-{launch}.{extension}")));
        Seen { prompt: read("md"), input: serde_json::from_str(&read("json")).unwrap() }
    }

    /// The run's error log, each row as `worker kind: message`.
    #[track_caller]
    pub fn error_log(&self, status: &Value) -> Vec<String> {
        let line = |row: &str| {
            let row: Value = serde_json::from_str(row).unwrap();
            let worker = row["worker"].as_str().unwrap_or("-");
            format!("{worker} {}: {}", text(&row["kind"]), text(&row["message"]))
        };
        self.read(self.run_file(status, "logs", "errors")).lines().map(line).collect()
    }
}

#[track_caller]
pub fn finding_about<'a>(report: &'a Value, summary: &str) -> &'a Value {
    let found = list(&report["findings"]).iter().find(|finding| text(&finding["summary"]).contains(summary));
    found.unwrap_or_else(|| panic!("no finding about {summary:?} in {:#}", report["findings"]))
}
