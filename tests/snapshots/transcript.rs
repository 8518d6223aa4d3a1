//! A record of commands and their JSON results. It keeps every field's name, position and nullness, and stays short
//! by leaving out the ends of long strings, and results and list items that are shaped like earlier ones.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{assert_snapshot, redact};
use crate::support::{World, text};
use crate::surfaces::client::{Client, Framing};

const STRING_CHARS: usize = 120;
const LINE_BYTES: usize = 200;
const MAX_STEPS: usize = 100;

pub struct Transcript<'a> {
    world: &'a World,
    recorded: String,
    /// Each operation, with the shape of each result that it has given.
    seen: BTreeSet<(String, String)>,
}

impl<'a> Transcript<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, recorded: String::new(), seen: BTreeSet::new() }
    }

    /// Runs a command, which may end with any exit code but must not be refused.
    #[track_caller]
    pub fn run(&mut self, words: &str) -> Value {
        let result = self.run_or_fail(words);
        assert!(result.get("error").is_none(), "`{words}` was refused: {result}");
        result
    }

    #[track_caller]
    pub fn run_or_fail(&mut self, words: &str) -> Value {
        let ran = self.world.okstra(&format!("{words} --json"));
        let result = ran.json();
        let redacted = redact::text(self.world, words);
        let operation: Vec<_> = redacted.split(' ').take(2).collect();
        let heading = format!("$ okstra {redacted}  (exit {})", ran.code.unwrap());
        self.record(&operation.join(" "), &heading, &result);
        result
    }

    /// For an operation that has no command.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) {
        let result = Client::connect(self.world, Framing::Lines).call(method, params);
        self.record(method, &format!("> {method}"), &result);
    }

    /// Runs what `okstra next` names, until it names a command with these words.
    #[track_caller]
    pub fn advance_to(&mut self, words: &str) {
        assert!(self.advance(|command| command.contains(words)), "`okstra next` never named `{words}`");
    }

    /// Runs what `okstra next` names, until the run ends or needs the user.
    #[track_caller]
    pub fn advance_to_the_end(&mut self) {
        self.advance(|_| false);
    }

    /// Returns false if `okstra next` ran out of commands first.
    #[track_caller]
    fn advance(&mut self, stop_at: impl Fn(&str) -> bool) -> bool {
        for _ in 0..MAX_STEPS {
            let next = self.world.okstra("next --json");
            if next.code != Some(0) || !next.json()["command"].is_string() {
                self.run("next");
                return false;
            }
            let command = text(&next.json()["command"]).trim_start_matches("okstra ").to_owned();
            if stop_at(&command) {
                return true;
            }
            if command.starts_with("team ") {
                // Whether these come up, and what they report, depends on how far the workers have got.
                self.world.json(&command);
                self.world.json("team await");
            } else {
                self.run(&command);
            }
        }
        panic!("the run did not end:\n{}", self.recorded);
    }

    fn record(&mut self, operation: &str, heading: &str, result: &Value) {
        let result = shortened(&redact::json(self.world, result));
        if self.seen.insert((operation.into(), shape(&result))) {
            self.recorded += &format!("{heading}\n{}\n\n", layout(&result, 0));
        }
    }

    #[track_caller]
    pub fn assert_matches(&self, snapshot: &str) {
        assert_snapshot(snapshot, &self.recorded);
    }
}

/// The field names and types of a value, in order.
fn shape(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "bool".into(),
        Value::Number(_) => "number".into(),
        Value::String(_) => "string".into(),
        Value::Array(items) => {
            let distinct: BTreeSet<_> = items.iter().map(shape).collect();
            format!("[{}]", Vec::from_iter(distinct).join(","))
        }
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(name, field)| format!("{name}:{}", shape(field))).collect();
            format!("({})", fields.join(","))
        }
    }
}

fn shortened(value: &Value) -> Value {
    match value {
        Value::String(string) if string.chars().count() > STRING_CHARS => {
            string.chars().take(STRING_CHARS).chain(['…']).collect::<String>().into()
        }
        Value::Array(items) => {
            let mut shapes = BTreeSet::new();
            let is_kept = |item: &&Value| !item.is_object() || shapes.insert(shape(item));
            items.iter().filter(is_kept).map(shortened).collect()
        }
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), shortened(field))).collect()
        }
        other => other.clone(),
    }
}

/// JSON with each value on one line where it fits.
fn layout(value: &Value, depth: usize) -> String {
    let one_line = value.to_string();
    let (open, members, close): (_, Vec<_>, _) = match value {
        Value::Array(items) if one_line.len() > LINE_BYTES => {
            ('[', items.iter().map(|item| layout(item, depth + 1)).collect(), ']')
        }
        Value::Object(fields) if one_line.len() > LINE_BYTES => {
            let member = |(name, field)| format!("{name:?}: {}", layout(field, depth + 1));
            ('{', fields.iter().map(member).collect(), '}')
        }
        _ => return one_line,
    };
    let indent = "  ".repeat(depth);
    format!("{open} {} {close}", members.join(&format!(",\n{indent}  ")))
}
