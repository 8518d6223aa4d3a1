//! `config.toml` in the home.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::Deserialize;

use super::Language;
use super::age::Age;
use super::catalog::Model;
use crate::engine::accounts::Prices;
use crate::engine::run::Limits;
use crate::support::error::Result;
use crate::support::home::Home;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserConfig {
    pub workers: Vec<String>,
    pub report_language: Option<Language>,
    /// False makes `--panes off` the default.
    pub panes: Option<bool>,
    pub gc_after: Age,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: Vec<Model>,
    pub prices: Prices,
    limits: LimitsConfig,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub program: Option<String>,
    pub args: Vec<String>,
    pub command: Option<Vec<String>>,
    /// A program that speaks the Agent Client Protocol, with its arguments.
    pub acp: Option<Vec<String>>,
    pub vendor: Option<String>,
    /// The variables that it gets inside the sandbox. `*` stands for any start or end.
    pub env: Vec<String>,
    /// Paths below the user's home that it gets there: those that it reads, and those that it may renew.
    pub settings: Vec<String>,
    pub logins: Vec<String>,
    /// The MCP servers that this provider's CLI has been given.
    pub mcp_servers: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitsConfig {
    attempt_timeout: Option<Period>,
    stall_timeout: Option<Period>,
    quota_wait: Option<Period>,
    quota_backoff: Option<Period>,
    max_parallel: Option<std::num::NonZeroU16>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Period(SignedDuration);

impl TryFrom<toml::Value> for Period {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let period =
            value.as_str().and_then(|text| text.trim().to_lowercase().parse::<SignedDuration>().ok());
        (period.filter(|period| period.is_positive() && period.as_hours() <= 24 * 365).map(Self))
            .ok_or_else(|| format!("{value} is not a length of time such as \"90s\", \"45m\" or \"2h\""))
    }
}

impl UserConfig {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        let text = super::read_optional(&path)?.unwrap_or_default();
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            super::invalid(&path, before.split('\n').count(), error.message())
        })
    }

    pub fn limits(&self) -> Limits {
        let (usual, set) = (Limits::default(), &self.limits);
        let or = |period: Option<Period>, usual| period.map_or(usual, |period| period.0);
        Limits {
            attempt_timeout: or(set.attempt_timeout, usual.attempt_timeout),
            stall_timeout: or(set.stall_timeout, usual.stall_timeout),
            quota_wait: or(set.quota_wait, usual.quota_wait),
            quota_backoff: or(set.quota_backoff, usual.quota_backoff),
            max_parallel: set.max_parallel.map_or(usual.max_parallel, |limit| limit.get().into()),
        }
    }
}
