//! The models that a session offers: as a config option, or in the older `models` field that the crate has dropped.

use agent_client_protocol_schema::v1::{
    SessionConfigId, SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory,
    SessionConfigSelectOptions,
};
use serde::Deserialize;
use serde_json::Value;

use crate::workers::providers::text;

const MAX_NAMES_SHOWN: usize = 12;

pub struct Models {
    /// `None` if the model is set with `session/set_model`.
    pub option: Option<SessionConfigId>,
    current: String,
    /// The id and the name of each.
    offered: Vec<(String, String)>,
}

impl Models {
    pub fn of(session: &Value) -> Self {
        let mut options = session["configOptions"].as_array().into_iter().flatten();
        options.find_map(Self::of_option).unwrap_or_else(|| {
            let offered = session["models"]["availableModels"].as_array().into_iter().flatten();
            Self {
                option: None,
                current: text(&session["models"]["currentModelId"]).into(),
                offered: offered
                    .map(|model| (text(&model["modelId"]).into(), text(&model["name"]).into()))
                    .collect(),
            }
        })
    }

    fn of_option(option: &Value) -> Option<Self> {
        let option = SessionConfigOption::deserialize(option).ok()?;
        let is_the_model =
            matches!(option.category, Some(SessionConfigOptionCategory::Model)) || &*option.id.0 == "model";
        let (true, SessionConfigKind::Select(select)) = (is_the_model, option.kind) else { return None };
        let choices = match select.options {
            SessionConfigSelectOptions::Ungrouped(choices) => choices,
            SessionConfigSelectOptions::Grouped(groups) => {
                groups.into_iter().flat_map(|group| group.options).collect()
            }
            _ => Vec::new(),
        };
        let offered = choices.into_iter().map(|choice| (choice.value.0.to_string(), choice.name)).collect();
        Some(Self { option: Some(option.id), current: select.current_value.0.to_string(), offered })
    }

    /// A name that is not offered is passed on as it is.
    pub fn id_of<'a>(&'a self, wanted: &'a str) -> &'a str {
        let exactly = self.offered.iter().find(|(id, _)| id == wanted);
        let loosely = || {
            let mut offered = self.offered.iter();
            offered
                .find(|(id, name)| name.eq_ignore_ascii_case(wanted) || id.rsplit('/').next() == Some(wanted))
        };
        exactly.or_else(loosely).map_or(wanted, |(id, _)| id.as_str())
    }

    /// Its id, unless that is the agent's own encoding. Empty if the agent does not say.
    pub fn current(&self) -> &str {
        let is_plain = self.current.chars().all(|c| c.is_alphanumeric() || "./_-:".contains(c));
        let listed = self.offered.iter().find(|(id, _)| !is_plain && *id == self.current);
        listed.map_or(self.current.as_str(), |(_, name)| name.as_str())
    }

    pub fn summary(&self) -> String {
        let ids: Vec<_> = self.offered.iter().take(MAX_NAMES_SHOWN).map(|(id, _)| id.as_str()).collect();
        match self.offered.len() {
            0 => "It offers no choice, so name the model in its own arguments".into(),
            1..=MAX_NAMES_SHOWN => format!("It offers {}", ids.join(", ")),
            _ => format!("It offers {} and more", ids.join(", ")),
        }
    }
}
