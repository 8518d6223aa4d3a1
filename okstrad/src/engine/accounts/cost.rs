//! Sums of tokens and cost. Invariant: what is unknown is never counted as zero.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::run::Seat;
use crate::engine::usage::Usage;

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = String;

    fn try_from(dollars: f64) -> Result<Self, String> {
        let usable = (0.0..1e9).contains(&dollars).then_some(Self(dollars));
        usable.ok_or_else(|| format!("{dollars} is not a price in dollars for a million tokens"))
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: Rate,
    output: Rate,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
}

impl Price {
    fn cost_of(&self, usage: &Usage) -> f64 {
        let parts = [
            (usage.input_tokens, self.input),
            (usage.cache_read_tokens, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate.0).sum::<f64>() / 1e6
    }
}

/// The user's prices, by `provider:model` or `provider`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Prices(BTreeMap<String, Price>);

/// The tokens and cost of one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    pub usage: Option<Usage>,
    /// True if the cost comes from the user's prices rather than from the CLI.
    pub priced: bool,
}

impl Prices {
    /// Prefers the cost that the CLI reported, unless it is zero, which some CLIs report for a model that they do not
    /// know.
    pub fn charge(&self, seat: &Seat, served: Option<&str>, usage: Option<Usage>) -> Charge {
        let models = served.into_iter().chain(seat.model_name());
        let mut keys =
            models.map(|model| format!("{}:{model}", seat.provider)).chain([seat.provider.clone()]);
        match (usage, keys.find_map(|key| self.0.get(&key))) {
            (Some(usage), Some(price)) if usage.cost_usd.is_none_or(|cost| cost == 0.0) => {
                Charge { usage: Some(Usage { cost_usd: Some(price.cost_of(&usage)), ..usage }), priced: true }
            }
            _ => Charge { usage, priced: false },
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenUsage {
    pub calls: usize,
    /// Calls that reported no tokens, and so are missing from the counts.
    pub unreported_calls: usize,
    /// Calls whose cost was worked out from the user's prices.
    #[serde(default)]
    pub priced_calls: usize,
    #[serde(flatten)]
    pub usage: Usage,
    pub total_tokens: u64,
    /// The sum over the calls whose cost is known. `costUsd` is null unless that is all of them.
    pub known_cost_usd: Option<f64>,
}

impl TokenUsage {
    pub fn add(&mut self, charge: Charge) {
        let usage = charge.usage.unwrap_or_default();
        self.usage = if self.calls == 0 { usage } else { self.usage.plus(usage) };
        self.calls += 1;
        self.unreported_calls += usize::from(charge.usage.is_none());
        self.priced_calls += usize::from(charge.priced);
        self.total_tokens = self.usage.total_tokens();
        self.known_cost_usd = self.known_cost_usd.into_iter().chain(usage.cost_usd).reduce(|a, b| a + b);
    }

    pub fn is_unknown(&self) -> bool {
        self.calls > 0 && self.unreported_calls == self.calls
    }
}

impl FromIterator<Charge> for TokenUsage {
    fn from_iter<I: IntoIterator<Item = Charge>>(charges: I) -> Self {
        let mut sum = Self::default();
        charges.into_iter().for_each(|charge| sum.add(charge));
        sum
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn a_total_cost_is_given_only_when_every_call_has_one(
            calls in prop::collection::vec(prop::option::of((0..1000u64, prop::option::of(0..100u8))), 1..6),
        ) {
            let usage = |(output_tokens, cost): (u64, Option<u8>)| Usage { output_tokens, cost_usd: cost.map(f64::from), ..Default::default() };
            let sum: TokenUsage = calls.iter().map(|call| Charge { usage: call.map(usage), priced: false }).collect();
            let costs: Vec<f64> = calls.iter().filter_map(|call| Some(f64::from((*call)?.1?))).collect();
            prop_assert_eq!(sum.total_tokens, calls.iter().flatten().map(|(tokens, _)| tokens).sum::<u64>());
            prop_assert_eq!(sum.known_cost_usd, (!costs.is_empty()).then(|| costs.iter().sum()));
            prop_assert_eq!(sum.usage.cost_usd, sum.known_cost_usd.filter(|_| costs.len() == calls.len()));
        }
    }
}
