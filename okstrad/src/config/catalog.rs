//! The model catalog, and the check that the model which answered is the one that was requested.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::run::ModelChoice;
use crate::support::assets;
use crate::support::error::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
pub struct Model {
    pub id: String,
    pub providers: Vec<String>,
    #[serde(default)]
    pub display_name: String,
    #[serde(default)]
    pub aliases: Vec<String>,
    /// What the CLI calls it, where that is not its id.
    #[serde(default)]
    pub cli_name: Option<String>,
    /// The channel of which this is a point release.
    #[serde(default)]
    pub channel: Option<String>,
    /// The words that appear in the name of every release, joined by `-`.
    #[serde(default)]
    pub family: Option<String>,
    #[serde(default = "offered_by_default")]
    pub offered: bool,
}

fn offered_by_default() -> bool {
    true
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    families: Vec<String>,
    pub models: Vec<Model>,
}

impl Catalog {
    /// The built-in catalog, where the user's entries replace those with the same id.
    pub fn extended_by(users: &[Model]) -> Result<Self> {
        let mut catalog: Self = toml::from_str(assets::text("models.toml")?).map_err(Error::internal)?;
        catalog.models.retain(|model| users.iter().all(|own| own.id != model.id));
        catalog.models.extend_from_slice(users);
        catalog.families.extend(users.iter().filter_map(|model| model.family.clone()));
        Ok(catalog)
    }

    /// A name that the catalog lacks is passed through.
    pub fn choose(&self, provider: &str, requested: &str) -> ModelChoice {
        let known = self.models.iter().find(|model| {
            let mut names = [&model.id].into_iter().chain(&model.aliases);
            model.providers.iter().any(|own| own == provider)
                && names.any(|name| name.eq_ignore_ascii_case(requested))
        });
        let name = known.map_or(requested, |model| model.cli_name.as_ref().unwrap_or(&model.id));
        let family = known.and_then(|model| model.family.as_deref()).or_else(|| self.family_of(name));
        ModelChoice { name: name.into(), family: family.map(String::from) }
    }

    /// The most specific family whose words are all in `name`.
    fn family_of(&self, name: &str) -> Option<&str> {
        let matching = self.families.iter().filter(|family| holds_words(name, family));
        matching.max_by_key(|family| family.split('-').count()).map(String::as_str)
    }

    pub fn passes_gate(&self, requested: &ModelChoice, served: &str) -> bool {
        let Some(family) = &requested.family else { return true };
        // `flash-lite` holds every word of `flash`, and is another family.
        let narrower = |other: &str| holds_words(other, family) && !holds_words(family, other);
        served == requested.name
            || (holds_words(served, family) && !self.family_of(served).is_some_and(narrower))
    }
}

fn holds_words(name: &str, family: &str) -> bool {
    family
        .split('-')
        .all(|word| name.split(|c: char| !c.is_alphanumeric()).any(|part| part.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_release_of_the_family_passes_and_no_other_family_does() {
        let catalog = Catalog::extended_by(&[]).unwrap();
        for (provider, requested, served, passes) in [
            ("claude", "opus", "claude-opus-5-5", true),
            ("claude", "opus-5-5", "us.anthropic.claude-opus-5-6-v1:0", true),
            ("claude", "sonnet", "claude-haiku-5-5", false),
            ("claude", "sonnet", "served-model-x", false),
            ("claude", "opusplan", "claude-sonnet-5-6", true),
            ("gemini", "gemini-2.5-pro", "gemini-3.1-pro-preview", true),
            ("gemini", "gemini-3.1-pro", "gemini-3.8-flash", false),
            ("gemini", "gemini-3.8-flash", "gemini-3.8-flash-lite", false),
            ("codex", "gpt-5.6-sol", "gpt-5.2", false),
        ] {
            assert_eq!(
                catalog.passes_gate(&catalog.choose(provider, requested), served),
                passes,
                "{requested} {served}"
            );
        }
    }

    #[test]
    fn known_names_are_translated_and_others_pass_through() {
        let catalog = Catalog::extended_by(&[]).unwrap();
        assert_eq!(catalog.choose("claude", "Opus-5.5").name, "claude-opus-5-5");
        assert_eq!(
            catalog.choose("codex", "brand-new"),
            ModelChoice { name: "brand-new".into(), family: None }
        );
    }
}
