//! Tells from a branch's reflog which reviews were of that branch, whatever it was called then.

use super::recall::ListedReview;

pub struct ReflogEntry {
    pub commit: String,
    pub second: i64,
    pub message: String,
}

/// A time in which the branch had one name.
pub struct Period {
    pub name: String,
    from: i64,
    until: i64,
}

pub struct Lineage {
    /// Newest first.
    pub periods: Vec<Period>,
    commits: Vec<String>,
}

impl Lineage {
    /// `reflog` is newest first.
    pub fn of(name: &str, reflog: &[ReflogEntry]) -> Self {
        let (mut periods, mut commits) = (Vec::new(), Vec::new());
        let mut period = Period { name: name.into(), from: i64::MIN, until: i64::MAX };
        for ReflogEntry { commit, second, message } in reflog {
            commits.push(commit.clone());
            let renamed =
                message.strip_prefix("Branch: renamed refs/heads/").and_then(|rest| rest.split_once(' '));
            if let Some((former, _)) = renamed {
                periods.push(Period { from: *second, ..period });
                period = Period { name: former.into(), from: i64::MIN, until: *second };
            } else if message.starts_with("branch: Created from") || message.starts_with("Branch: copied") {
                period.from = *second;
                break;
            }
        }
        periods.push(period);
        Self { periods, commits }
    }

    /// Whether a review that was filed under the period's name was of this branch. A branch that was deleted and then
    /// restored at a reviewed commit is the same one.
    pub fn includes(&self, period: &Period, review: &ListedReview) -> bool {
        let second = review.started_at.as_second();
        // A reflog counts whole seconds, so within the first one the commit decides.
        (period.from < second && second <= period.until)
            || (self.commits.contains(&review.head_commit)
                && (review.head_commit != review.subject.base || second == period.from))
    }
}
