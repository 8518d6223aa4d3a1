//! `okstra usage`.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::listing::{all_runs, table};
use crate::commands::task_state::TaskState;
use crate::config::user::UserConfig;
use crate::engine::accounts::{self, TokenUsage, row};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, params};
use crate::report::terminal::Style;
use crate::runtime::roster;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::{count, thousands};

params! {
    /// Show the tokens and cost of the project's runs, or of one task's
    pub struct ShowUsage {
        /// The task. Default: all of the project's tasks
        #[serde(alias = "taskKey")]
        pub key: Option<String>,
        /// Only calls that started on or after this date or time, such as 2026-03-01 or 2026-03-01T09:00Z
        #[arg(long, value_name = "DATE")]
        pub since: Option<String>,
    }
}

outputs! {
    pub struct UsageAnswer {
        task_key: Option<String>,
        #[schemars(with = "Option<String>")]
        since: Option<Timestamp>,
        /// The number of runs with at least one counted call.
        runs: usize,
        total: TokenUsage,
        models: Vec<ModelUsage>,
        phases: Vec<PhaseUsage>,
    }

    struct ModelUsage {
        provider: String,
        /// The model that answered, or else the requested one. Null if neither is known.
        model: Option<String>,
        #[serde(flatten)]
        usage: TokenUsage,
    }

    struct PhaseUsage {
        phase: TaskType,
        #[serde(flatten)]
        usage: TokenUsage,
    }
}

/// A date without a time means midnight in the caller's time zone.
fn parse_since(call: &Call, text: &str) -> Result<Timestamp> {
    let zone =
        call.env.get("TZ").and_then(|name| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok());
    let midnight = || {
        let day = text.parse::<Date>().ok().filter(|_| !text.contains(':'))?;
        Some(day.to_zoned_datetime(zone.unwrap_or_else(TimeZone::system)).ok()?.timestamp())
    };
    text.parse().ok().or_else(midnight).ok_or_else(|| {
        Error::new(Kind::Usage, format!("--since `{text}` is not a date"))
            .hint("Write it as 2026-03-01, or with a time and an offset as 2026-03-01T09:00Z.")
    })
}

impl Operation for ShowUsage {
    const NAME: &'static str = "usage";
    const ACCESS: Access = Access::Read;
    type Output = UsageAnswer;

    async fn run(self, call: Call) -> Result<UsageAnswer> {
        let since = self.since.map(|text| parse_since(&call, text.trim())).transpose()?;
        let prices = UserConfig::load(&call.app.home)?.prices;
        let (task_key, runs) = match &self.key {
            Some(key) => {
                TaskState::of(&call, key).await.map(|task| (Some(task.task.key.to_string()), task.runs))?
            }
            None => (None, all_runs(&mut call.app.store.read().await?, &call.repository()?.root).await?),
        };
        let mut tx = call.app.store.read().await?;
        let (mut total, mut counted) = (TokenUsage::default(), 0);
        let mut models: Vec<(_, TokenUsage)> = Vec::new();
        let mut phases: Vec<(_, TokenUsage)> = Vec::new();
        for run in &runs {
            let invocations = tx.invocations(&run.id).await?;
            let mut calls = accounts::calls(&run.spec.roster, &invocations, &prices);
            calls.retain(|call| since.is_none_or(|since| call.started_at >= since));
            counted += usize::from(!calls.is_empty());
            for call in calls {
                total.add(call.charge);
                row(&mut models, (call.seat.provider.clone(), call.model.map(String::from))).add(call.charge);
                row(&mut phases, run.task_type).add(call.charge);
            }
        }
        Ok(UsageAnswer {
            task_key,
            since,
            runs: counted,
            total,
            models: models
                .into_iter()
                .map(|((provider, model), usage)| ModelUsage { provider, model, usage })
                .collect(),
            phases: phases.into_iter().map(|(phase, usage)| PhaseUsage { phase, usage }).collect(),
        })
    }
}

fn usage_row(name: String, spent: &TokenUsage) -> [String; 6] {
    let tokens = &spent.usage;
    let cached = tokens.cache_read_tokens.saturating_add(tokens.cache_write_tokens);
    let format_tokens = |number| if spent.is_unknown() { "unknown".into() } else { thousands(number) };
    let [fresh, cached, output] = [tokens.input_tokens, cached, tokens.output_tokens].map(format_tokens);
    [name, spent.calls.to_string(), fresh, cached, output, spent.cost()]
}

impl Present for UsageAnswer {
    fn text(&self, style: Style) -> String {
        let since = self.since.map(|since| format!(" since {since}")).unwrap_or_default();
        let subject = self.task_key.as_deref().unwrap_or("This project");
        if self.total.calls == 0 {
            return format!("{subject} has made no agent calls{since}.\n");
        }
        let head = |first| [first, "Calls", "Fresh", "Cached", "Output", "Cost"];
        let models = self
            .models
            .iter()
            .map(|row| usage_row(roster::entry(&row.provider, row.model.as_deref()), &row.usage));
        let phases = self.phases.iter().map(|row| usage_row(row.phase.to_string(), &row.usage));
        let TokenUsage { unreported_calls: unreported, priced_calls: priced, usage, .. } = self.total;
        let lacks_a_price = |row: &ModelUsage| row.usage.known_cost_usd.is_none() && !row.usage.is_unknown();
        let notes = [
            (usage.cache_write_tokens > 0).then(|| {
                format!(
                    "Of the cached tokens, {} were written to the cache.\n",
                    thousands(usage.cache_write_tokens)
                )
            }),
            (unreported > 0).then(|| format!("{} reported no tokens.\n", count(unreported, "call"))),
            (priced > 0).then(|| format!("The cost of {} comes from your prices.\n", count(priced, "call"))),
            self.models.iter().find(|row| lacks_a_price(row)).map(|row| {
                format!("{0} reports no cost. Give one under [prices.{0}] in config.toml.\n", row.provider)
            }),
        ];
        let notes: String = notes.into_iter().flatten().collect();
        format!(
            "{}: {}{since}\n\n{}\n{}{}{notes}",
            style.bold(subject),
            count(self.runs, "run"),
            table(head("Model"), models.chain([usage_row("in all".into(), &self.total)])),
            table(head("Phase"), phases),
            if notes.is_empty() { "" } else { "\n" },
        )
    }
}
