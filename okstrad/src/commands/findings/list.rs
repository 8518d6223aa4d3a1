//! `okstra findings`, and how the commands on a finding find it.

use crate::engine::finding_list::{FindingList, FindingState, Listed, main_citation};
use crate::engine::results::Severity;
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, params};
use crate::report::terminal::Style;
use crate::runtime::finding_lists::branches;
use crate::store::finding_lists::ListKey;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::{self, one_line};

params! {
    pub struct WhichList {
        /// The branch whose findings are meant. Default: the current one
        #[arg(long, value_name = "BRANCH")]
        pub branch: Option<String>,
    }

    /// List the branch's open findings
    pub struct ListFindings {
        /// List the fixed, dismissed and refuted ones too
        #[arg(long)]
        pub all: bool,
        #[command(flatten)]
        #[serde(flatten)]
        pub list: WhichList,
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    pub struct FindingRows {
        pub branch: String,
        /// False if the branch has had no review.
        pub reviewed: bool,
        pub findings: Vec<FindingRow>,
    }

    #[derive(serde::Deserialize)]
    pub struct FindingRow {
        pub number: u32,
        pub state: FindingState,
        pub severity: Severity,
        pub summary: String,
        /// Where the last review saw it. Null if it cites no file, or no line.
        pub path: Option<String>,
        pub line: Option<usize>,
        /// Why it is fixed, dismissed or refuted, or still open after a fix.
        pub reason: Option<String>,
    }
}

impl WhichList {
    pub async fn key(&self, call: &Call) -> Result<ListKey> {
        let repository = call.repository()?;
        let name = match self.branch.clone() {
            Some(branch) => branch,
            None => {
                let git = Git::new(&repository.checkout, &call.env);
                blocking(move || git.line_of_work()).await?
            }
        };
        let key = ListKey::new(&repository.root, &name);
        branches::follow(&call.app, Git::new(&repository.checkout, &call.env), &key).await?;
        Ok(key)
    }
}

/// Reads `3`, `#3`, or `L-003` as a report has it.
pub fn parse_number(text: &str) -> Option<u32> {
    text.trim().trim_start_matches('#').trim_start_matches("L-").parse().ok()
}

pub fn require_number(text: &str) -> Result<u32> {
    parse_number(text).ok_or_else(|| {
        Error::new(Kind::Usage, format!("`{}` is not a finding's number", text::clip(text, 60)))
            .hint("`okstra findings` lists the numbers.")
    })
}

pub fn require_listed<'a>(list: &'a FindingList, key: &ListKey, number: u32) -> Result<&'a Listed> {
    list.get(number).ok_or_else(|| {
        Error::new(Kind::NotFound, format!("{} has no finding #{number}", key.name))
            .hint("`okstra findings --all` lists this branch's findings, and --branch names another.")
    })
}

impl From<&Listed> for FindingRow {
    fn from(listed: &Listed) -> Self {
        let cited = main_citation(&listed.finding);
        Self {
            number: listed.number,
            state: listed.state,
            severity: listed.finding.judged_severity(),
            summary: text::strip_controls(&listed.finding.summary),
            path: cited.map(|cited| text::strip_controls(&cited.path)),
            line: cited.and_then(|cited| cited.line),
            reason: listed
                .reason()
                .or(listed
                    .awaits_confirmation()
                    .then_some("a fix was applied, which a review has yet to confirm"))
                .map(String::from),
        }
    }
}

impl FindingRow {
    pub fn place(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.path.as_ref().map_or("-".into(), |path| one_line(path) + &line)
    }
}

impl Operation for ListFindings {
    const NAME: &'static str = "findings";
    const ACCESS: Access = Access::Read;
    type Output = FindingRows;

    async fn run(self, call: Call) -> Result<FindingRows> {
        let key = self.list.key(&call).await?;
        let list = call.app.store.read().await?.finding_list(&key).await?;
        if let Some(name) = self.list.branch.clone().filter(|_| list.is_none()) {
            let git = Git::new(&call.repository()?.checkout, &call.env);
            blocking(move || git.require_commit(&name, "--branch")).await?;
        }
        let all = list.iter().flat_map(|list| &list.findings);
        let wanted = all.filter(|listed| self.all || listed.state == FindingState::Open);
        Ok(FindingRows {
            findings: wanted.map(FindingRow::from).collect(),
            reviewed: list.is_some(),
            branch: key.name,
        })
    }
}

impl Present for FindingRows {
    fn text(&self, style: Style) -> String {
        let branch = one_line(&self.branch);
        if !self.reviewed {
            return format!("{branch} has not been reviewed.\nNext: okstra review\n");
        } else if self.findings.is_empty() {
            return format!("{branch} has no open finding.\n");
        }
        let cells = |row: &FindingRow| {
            let reason = row.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            let words = one_line(&format!("{}{reason}", row.summary));
            vec![
                format!("#{}", row.number),
                row.state.to_string(),
                row.severity.to_string(),
                row.place(),
                words,
            ]
        };
        let table = text::table(&self.findings.iter().map(cells).collect::<Vec<_>>());
        format!("{table}\n{}\n", style.dim("okstra show N | fix N | dismiss N \"why\""))
    }
}
