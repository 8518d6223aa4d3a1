//! `okstra dismiss`.

use std::path::PathBuf;

use super::list::{FindingRow, WhichList, parse_number, require_listed, require_number};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::finding_list::FindingState;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::runtime::finding_lists::team_rules;
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::{self, Secrets};
use crate::support::{limits, text};

const MAX_REASON_BYTES: usize = 4 * 1024;

params! {
    /// Dismiss a finding. Later reviews are told why, and --fail-on does not count it
    #[command(after_help = "Examples:
  okstra dismiss 3 \"a unit is required, on purpose\"
  okstra dismiss 3 --always \"we never validate internal ids\"
  okstra dismiss 3 --undo")]
    pub struct Dismiss {
        /// Its number, as `okstra findings` lists it
        #[arg(required = true)]
        pub finding: String,
        /// Why it is no defect, or is not to be fixed
        pub reason: Option<String>,
        /// Make it open again
        #[arg(long, conflicts_with = "always")]
        pub undo: bool,
        /// Also add the reason to REVIEW.md, so that it holds for every branch and for the team once it is merged
        #[arg(long)]
        pub always: bool,
        #[command(flatten)]
        #[serde(flatten)]
        pub list: WhichList,
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    pub struct Dismissal {
        #[serde(flatten)]
        pub finding: FindingRow,
        /// With `--always`: the file that has the reason.
        pub rules_file: Option<PathBuf>,
    }
}

impl Dismiss {
    fn reason(&self, call: &Call) -> Result<String> {
        let given = self.reason.as_deref().unwrap_or_default();
        if given.len() > MAX_REASON_BYTES {
            return Err(limits::too_large("the reason", MAX_REASON_BYTES));
        }
        let reason = secrets::hide_pasted(&Secrets::of(&call.env).hide(&text::one_line(given)));
        let mut words = reason.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        if words.peek().is_some() && words.all(|word| parse_number(word).is_some()) {
            return Err(Error::new(Kind::Usage, format!("`{reason}` is a finding's number, and no reason"))
                .hint("Take one finding at a time: okstra dismiss N \"why\""));
        }
        match (self.undo, reason.is_empty()) {
            (true, _) if self.always => Err(Error::new(Kind::Usage, "--undo does not go with --always")
                .hint("To take a rule back, delete its line in REVIEW.md.")),
            (true, true) => Ok("the dismissal was undone".into()),
            (false, true) => {
                Err(Error::new(Kind::Usage, "a dismissal needs its reason, which later reviews are told")
                    .hint("Give it in quotes: okstra dismiss N \"why\""))
            }
            (_, false) => Ok(reason),
        }
    }
}

step!(Dismiss, "dismiss", Write, Dismissal, |self, call| {
    let (number, reason) = (require_number(&self.finding)?, self.reason(&call)?);
    let key = self.list.key(&call).await?;
    let _lock = call.app.finding_lists.take(&key).await;
    let before = call.app.store.read().await?.finding_list(&key).await?.unwrap_or_default();
    let mut listed = require_listed(&before, &key, number)?.clone();
    let state = if self.undo { FindingState::Open } else { FindingState::Dismissed };
    if !matches!(listed.state, FindingState::Open | FindingState::Dismissed) {
        return Err(Error::new(
            Kind::Refused,
            format!("#{number} is {}, and counts for nothing", listed.state),
        )
        .hint(format!("`okstra show {number}` has its history.")));
    }
    let mut outcome = format!("#{number} is {state}: {}", text::clip(&listed.finding.summary, 200));
    let mut rules_file = None;
    if self.always {
        let path = team_rules::add(&call.repository()?.checkout, &listed, &reason)?;
        outcome += "\nREVIEW.md has the reason. It holds for other branches once it is merged.";
        rules_file = Some(path);
    } else if self.undo
        && let Some(line) = team_rules::line_of(&call.repository()?.checkout, &listed)
    {
        outcome += &format!("\nREVIEW.md still has its rule, on line {line}. Delete that to take it back.");
    }
    let is_news = listed.state != state || listed.reason().is_some_and(|earlier| earlier != reason);
    if is_news {
        listed.set_state(state, &reason, None, jiff::Timestamp::now());
        let mut tx = call.app.store.write().await?;
        tx.save_finding(&key, &listed).await?;
        tx.commit_for(None, Event::FindingStateChanged { branch: key.name, number, state }).await?;
    }
    Ok(StepOutcome::new(outcome, Dismissal { finding: FindingRow::from(&listed), rules_file }))
});
