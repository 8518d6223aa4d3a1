//! A group of commands as one MCP tool. As separate tools they would cost more tokens than all the rest.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::tools::{OperationTool, PROJECT_ROOT};
use crate::commands::registry;
use crate::support::error::{Error, Kind, Result};

const GROUPS: &[&str] = &["discussion", "memory"];
/// These only apply to a run that is driven step by step, which the other tools cannot do.
const LEAD_ONLY_VERBS: &[&str] = &["settle", "cycle-close", "question-prompt", "collect-answer"];
/// Nearly every verb takes these, so they are described once.
const SHARED: &[&str] = &["key", "draftVersion", PROJECT_ROOT];

pub struct GroupTool {
    pub name: &'static str,
    about: &'static str,
}

pub fn all() -> impl Iterator<Item = GroupTool> {
    let offered = registry().groups.iter().filter(|(name, _)| GROUPS.contains(name));
    offered.map(|(name, about)| GroupTool { name, about })
}

impl GroupTool {
    fn verbs(&self) -> impl Iterator<Item = (&'static str, OperationTool)> {
        registry().entries.iter().filter_map(|entry| {
            let (group, verb) = entry.name.split_once('.')?;
            (group == self.name && !LEAD_ONLY_VERBS.contains(&verb)).then_some((verb, OperationTool(entry)))
        })
    }

    pub fn describe(&self) -> Tool {
        let verbs: Vec<_> = self.verbs().map(|(verb, _)| verb).collect();
        let mut properties =
            JsonObject::from_iter([("verb".into(), json!({"type": "string", "enum": verbs}))]);
        let mut about = format!("{}. Each verb, with its own params (? if optional):", self.about);
        for (verb, tool) in self.verbs() {
            let mut own = Vec::new();
            for (name, mut property) in tool.properties() {
                let is_shared = SHARED.contains(&name.as_str());
                let Some(fields) = property.as_object_mut() else { continue };
                // The same param name means different things in different verbs, so only shared ones keep their help.
                let words =
                    fields.remove("enum").and_then(|words| serde_json::from_value::<Vec<String>>(words).ok());
                fields.retain(|key, _| is_shared || key != "description");
                if tool.requires(&name) || !is_shared {
                    let mark = if tool.requires(&name) { "" } else { "?" };
                    own.push(format!(
                        "{name}{mark}{}",
                        words.map(|words| format!("={}", words.join("|"))).unwrap_or_default()
                    ));
                }
                properties.entry(name).or_insert(property);
            }
            about += &format!(" {verb}({})", own.join(","));
        }
        let schema = [("type".into(), "object".into()), ("properties".into(), properties.into())];
        Tool::new(self.name, about, JsonObject::from_iter(schema))
            .with_annotations(ToolAnnotations::new().read_only(false))
    }

    pub fn command_line(&self, mut given: JsonObject) -> Result<Vec<String>> {
        let wanted = given.remove("verb");
        let found = self.verbs().find(|(verb, _)| wanted.as_ref().and_then(Value::as_str) == Some(verb));
        let (_, tool) = found.ok_or_else(|| {
            let verbs: Vec<_> = self.verbs().map(|(verb, _)| verb).collect();
            Error::new(Kind::Usage, format!("`{}` needs one of its verbs", self.name))
                .hint(format!("Set `verb` to one of {}.", verbs.join(", ")))
        })?;
        tool.command_line(given)
    }
}
