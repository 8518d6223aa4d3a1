//! `okstrad scripted-worker`: a worker that follows a script and calls no model. The demo's workers are these.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Script {
    /// Whole replies, by dispatch kind.
    replies: BTreeMap<String, Value>,
    /// For each finding, the first entry whose `when` is in its summary gives the vote.
    votes: Vec<Value>,
    /// Items whose summaries hold the same one of these phrases are grouped.
    groups: Vec<String>,
}

pub fn run(script: &Path) -> Result<()> {
    let variable =
        |name| std::env::var(name).map_err(|_| Error::new(Kind::Usage, format!("{name} is not set")));
    let missing = || Error::new(Kind::NotFound, format!("no script at {}", script.display()));
    let script: Script = files::read_json(script)?.ok_or_else(missing)?;
    std::io::stdin().read_to_end(&mut Vec::new()).while_trying("read", Path::new("the prompt"))?;
    let input: Value = files::read_json(Path::new(&variable("OKSTRA_INPUT")?))?.unwrap_or_default();
    let listed = |key: &str| input[key].as_array().cloned().unwrap_or_default();
    let says =
        |item: &Value, phrase: &str| item["summary"].as_str().is_some_and(|summary| summary.contains(phrase));

    let kind = variable("OKSTRA_DISPATCH_KIND")?;
    let reply = match (script.replies.get(&kind), kind.as_str()) {
        (Some(reply), _) => reply.clone(),
        (None, "initial" | "critic") => json!({"findings": []}),
        (None, "report") => json!({"summary": "Written by a scripted worker."}),
        (None, "grouping") => {
            let items = listed("items");
            let group = |phrase: &String| {
                items.iter().filter(|item| says(item, phrase)).map(|item| &item["id"]).collect()
            };
            json!({"groups": script.groups.iter().map(group).collect::<Vec<Vec<_>>>()})
        }
        (None, _) => {
            let vote = |finding: &Value| {
                let mut vote = script
                    .votes
                    .iter()
                    .find(|vote| says(finding, vote["when"].as_str().unwrap_or("")))?
                    .clone();
                vote.as_object_mut()?.insert("finding".into(), finding["id"].clone());
                Some(vote)
            };
            json!({"votes": listed("findings").iter().filter_map(vote).collect::<Vec<_>>()})
        }
    };
    println!("{reply:#}");
    Ok(())
}
