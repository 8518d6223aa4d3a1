//! `okstra scorecard`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::listing::{all_runs, table};
use crate::config::user::UserConfig;
use crate::engine::accounts;
use crate::engine::accounts::scorecard::{Score, Scorecard};
use crate::engine::run::RunState;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, params};
use crate::report::terminal::Style;
use crate::runtime::roster;
use crate::store::records;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text::{count, thousands};

/// A worker with fewer voted-on findings than this is marked as a small sample.
const SMALL_SAMPLE: usize = 20;

params! {
    /// Compare providers and models by their confirmed findings and cost on this project
    pub struct ShowScorecard {}
}

outputs! {
    pub struct ScorecardAnswer {
        /// The number of finished runs that called at least one worker.
        runs: usize,
        /// Most confirmed findings first.
        workers: Vec<WorkerScore>,
    }

    struct WorkerScore {
        provider: String,
        /// The requested model. Null for the provider's default.
        model: Option<String>,
        #[serde(flatten)]
        score: Score,
        /// Null with no confirmed finding or no reported tokens. A lower bound if `usage.unreportedCalls` is not 0.
        tokens_per_confirmed_finding: Option<u64>,
        small_sample: bool,
    }
}

impl Operation for ShowScorecard {
    const NAME: &'static str = "scorecard";
    const ACCESS: Access = Access::Read;
    type Output = ScorecardAnswer;

    async fn run(self, call: Call) -> Result<ScorecardAnswer> {
        let (root, prices) = (call.repository()?.root, UserConfig::load(&call.app.home)?.prices);
        let mut tx = call.app.store.read().await?;
        let (mut card, mut runs) = (Scorecard::default(), 0);
        let mut by_first_run: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for listed in tx.findings_of_project(&root).await? {
            by_first_run
                .entry(listed.history.first().and_then(|raised| raised.run.clone()))
                .or_default()
                .push(listed);
        }
        // An open run has spent tokens on findings that are not judged yet.
        for run in
            all_runs(&mut tx, &root).await?.iter().filter(|run| matches!(run.state, RunState::Closed { .. }))
        {
            let invocations = tx.invocations(&run.id).await?;
            let calls = accounts::calls(&run.spec.roster, &invocations, &prices);
            let all = tx.all(&run.id, records::CONVERGENCE).await?.into_iter();
            let current: Vec<_> =
                all.filter(|(scope, _)| scope.is_current()).map(|(_, state)| state).collect();
            let listed = by_first_run.remove(&Some(run.id.clone())).unwrap_or_default();
            card.add_run(&run.spec.roster, &calls, &current, &listed);
            runs += usize::from(!calls.is_empty());
        }
        card.0.sort_by_key(|(_, score)| Reverse((score.confirmed, score.unique)));
        let row = |((provider, model), score): (_, Score)| WorkerScore {
            provider,
            model,
            tokens_per_confirmed_finding: score.tokens_per_confirmed(),
            small_sample: score.raised - score.unverified < SMALL_SAMPLE,
            score,
        };
        Ok(ScorecardAnswer { runs, workers: card.0.into_iter().map(row).collect() })
    }
}

impl WorkerScore {
    fn name(&self) -> String {
        roster::entry(&self.provider, self.model.as_deref()) + if self.small_sample { "*" } else { "" }
    }

    fn findings(&self) -> [String; 9] {
        let Score { runs, raised, confirmed, unique, contested, refuted, fixed, dismissed, .. } = self.score;
        let [runs, raised, confirmed, unique, contested, refuted, fixed, dismissed] =
            [runs, raised, confirmed, unique, contested, refuted, fixed, dismissed]
                .map(|number| number.to_string());
        [self.name(), runs, raised, confirmed, unique, contested, refuted, fixed, dismissed]
    }

    fn costs(&self) -> [String; 4] {
        let score = &self.score;
        let tokens_per_finding = match self.tokens_per_confirmed_finding {
            Some(tokens) if score.usage.unreported_calls > 0 => format!("at least {}", thousands(tokens)),
            Some(tokens) => thousands(tokens),
            None if score.confirmed == 0 => "none confirmed".into(),
            None => "unknown".into(),
        };
        let share = |part: usize, whole: usize| format!("{part} of {whole}");
        [
            self.name(),
            share(score.broken_citations, score.citations),
            share(score.failures, score.calls),
            tokens_per_finding,
        ]
    }
}

impl Present for ScorecardAnswer {
    fn text(&self, style: Style) -> String {
        if self.workers.is_empty() {
            return "No run of this project has ended yet.\nNext: okstra run \"your question\"\n".into();
        }
        let small_sample_note = self.workers.iter().any(|row| row.small_sample).then(|| {
            format!(
                "* Fewer than {SMALL_SAMPLE} of its findings were put to a vote: too few to judge it by.\n"
            )
        });
        format!(
            "{}\n\n{}\n{}\nConfirmed means upheld by the other workers, and alone that no other raised it.\n{}",
            style.bold(&format!("This project: {}", count(self.runs, "run"))),
            table(
                [
                    "Worker",
                    "Runs",
                    "Raised",
                    "Confirmed",
                    "Alone",
                    "Contested",
                    "Refuted",
                    "Fixed",
                    "Dismissed"
                ],
                self.workers.iter().map(WorkerScore::findings)
            ),
            table(
                ["Worker", "Broken citations", "Failed calls", "Tokens per confirmed"],
                self.workers.iter().map(WorkerScore::costs)
            ),
            small_sample_note.unwrap_or_default(),
        )
    }
}
