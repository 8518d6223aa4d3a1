//! `okstra show`.

use super::list::{FindingRow, WhichList, parse_number, require_listed};
use crate::commands::runs::report;
use crate::commands::selector::Selector;
use crate::engine::finding_list::{HistoryEntry, Listed};
use crate::engine::ids::FindingId;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, params};
use crate::report::terminal::{self, Style};
use crate::report::{ReportedFinding, assembly};
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text;

params! {
    /// Show a finding in full: its code, explanation, votes, test, fix and history
    pub struct Show {
        /// Its number in the branch's list, or its id in a run's report, such as G-001
        #[arg(required = true)]
        pub finding: String,
        /// With an id: the run or task that it is from. Default: the project's latest run
        #[arg(conflicts_with = "branch")]
        pub run: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        pub list: WhichList,
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    pub struct ShownFinding {
        #[serde(flatten)]
        pub finding: ReportedFinding,
        pub path: Option<String>,
        pub line: Option<usize>,
        /// Oldest first. Empty for a finding that is in no branch's list.
        pub history: Vec<HistoryEntry>,
    }
}

impl Operation for Show {
    const NAME: &'static str = "show";
    const ACCESS: Access = Access::Read;
    type Output = ShownFinding;

    async fn run(self, call: Call) -> Result<ShownFinding> {
        let shown = match (parse_number(&self.finding), &self.run) {
            (Some(number), None) => {
                let key = self.list.key(&call).await?;
                let list = call.app.store.read().await?.finding_list(&key).await?.unwrap_or_default();
                let listed = require_listed(&list, &key, number)?;
                ShownFinding::new(assembly::listed_finding(listed), Some(listed))
            }
            _ => self.in_a_report(&call).await?,
        };
        Ok(text::without_controls(shown)?)
    }
}

impl Show {
    async fn in_a_report(self, call: &Call) -> Result<ShownFinding> {
        let run = Selector { run: self.run, run_manifest: None }.resolve(call).await?;
        let (id, number) = (FindingId::parse_lenient(&self.finding), parse_number(&self.finding));
        let is_meant = |finding: &ReportedFinding| {
            finding.id.as_str().eq_ignore_ascii_case(id.as_str())
                || (number.is_some() && finding.number == number)
        };
        let finding =
            report::stored(call, &run).await?.findings.into_iter().find(is_meant).ok_or_else(|| {
                Error::new(
                    Kind::NotFound,
                    format!("run {} has no finding `{}`", run.id, text::clip(&self.finding, 60)),
                )
                .hint(format!(
                    "`okstra report {}` lists its findings, and `okstra findings` the branch's.",
                    run.id
                ))
            })?;
        let mut tx = call.app.store.read().await?;
        let list = match tx.list_of(&run).await? {
            Some(key) => tx.finding_list(&key).await?,
            None => None,
        };
        let listed = finding.number.and_then(|number| list.as_ref()?.get(number));
        Ok(ShownFinding::new(finding, listed))
    }
}

impl ShownFinding {
    fn new(mut finding: ReportedFinding, listed: Option<&Listed>) -> Self {
        finding.state = listed.map(|listed| listed.state);
        let (path, line) = listed.map(FindingRow::from).map(|row| (row.path, row.line)).unwrap_or_default();
        Self { finding, path, line, history: listed.map(|listed| listed.history.clone()).unwrap_or_default() }
    }
}

impl Present for ShownFinding {
    fn text(&self, style: Style) -> String {
        terminal::finding::render(&self.finding, &self.history, style)
    }
}
