//! `okstrad scripted-worker`: a worker that follows a script and calls no model. The demo's workers are these.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Script {
    /// Whole replies, by dispatch kind.
    replies: BTreeMap<String, Box<RawValue>>,
    /// For each finding, the first entry whose `when` is in its summary gives the vote.
    votes: Vec<Value>,
    /// Likewise for each finding's proof.
    proofs: Vec<Value>,
    /// Items whose summaries hold the same one of these phrases are grouped.
    groups: Vec<String>,
    /// The first turn that matches the call overrides all of the above.
    turns: Vec<Turn>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Turn {
    audience: Option<String>,
    kind: Option<String>,
    stage: Option<u64>,
    /// Written in the worktree first.
    files: BTreeMap<String, String>,
    reply: Value,
}

pub fn run(script: &Path) -> Result<()> {
    let variable =
        |name| std::env::var(name).map_err(|_| Error::new(Kind::Usage, format!("{name} is not set")));
    let missing = || Error::new(Kind::NotFound, format!("no script at {}", script.display()));
    let script: Script = files::read_json(script)?.ok_or_else(missing)?;
    std::io::stdin().read_to_end(&mut Vec::new()).while_trying("read", Path::new("the prompt"))?;
    let input: Value = files::read_json(Path::new(&variable("OKSTRA_INPUT")?))?.unwrap_or_default();
    let input_array = |key: &str| input[key].as_array().map_or(&[][..], Vec::as_slice);
    let summary_contains =
        |item: &Value, phrase: &str| item["summary"].as_str().is_some_and(|summary| summary.contains(phrase));

    let for_each_finding = |entries: &[Value]| {
        let answer = |finding: &Value| {
            let is_for_it = |entry: &&Value| summary_contains(finding, entry["when"].as_str().unwrap_or(""));
            let mut entry = entries.iter().find(is_for_it)?.clone();
            entry.as_object_mut()?.insert("finding".into(), finding["id"].clone());
            Some(entry)
        };
        input_array("findings").iter().filter_map(answer).collect::<Vec<_>>()
    };

    let kind = variable("OKSTRA_DISPATCH_KIND")?;
    let audience = variable("OKSTRA_AUDIENCE")?;
    let matches_call = |turn: &&Turn| {
        turn.audience.as_ref().is_none_or(|wanted| *wanted == audience)
            && turn.kind.as_ref().is_none_or(|wanted| *wanted == kind)
            && turn.stage.is_none_or(|wanted| input["stage"]["number"] == wanted)
    };
    let turn = script.turns.iter().find(matches_call);
    turn.iter()
        .flat_map(|turn| &turn.files)
        .try_for_each(|(path, content)| files::write(&Path::new(".").join(path), content))?;
    let reply_for_kind =
        script.replies.get(&kind).map(|reply| serde_json::from_str(reply.get())).transpose()?;
    let scripted = turn.map(|turn| turn.reply.clone()).or(reply_for_kind);
    let reply = match (scripted, kind.as_str()) {
        (Some(reply), _) => reply,
        (None, _) if audience == "implementation-executor" => {
            json!({"summary": "Written by a scripted worker."})
        }
        (None, _) if ["implementation-verifier", "acceptance-worker"].contains(&audience.as_str()) => {
            json!({"verdict": "PASS", "findings": []})
        }
        (None, "initial" | "critic") => json!({"findings": []}),
        (None, "report") => json!({"summary": "Written by a scripted worker."}),
        (None, "grouping") => {
            let items = input_array("items");
            let group = |phrase: &String| {
                items.iter().filter(|item| summary_contains(item, phrase)).map(|item| &item["id"]).collect()
            };
            json!({"groups": script.groups.iter().map(group).collect::<Vec<Vec<_>>>()})
        }
        (None, "prove" | "prove-r2") => json!({"proofs": for_each_finding(&script.proofs)}),
        (None, _) => json!({"votes": for_each_finding(&script.votes)}),
    };
    // In one write, where `println!` would make one for each line.
    let reply = serde_json::to_string_pretty(&reply)? + "\n";
    std::io::stdout().write_all(reply.as_bytes()).while_trying("write", Path::new("the reply"))
}
