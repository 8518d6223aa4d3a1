//! Reads what okstra has posted on a pull request, and the replies that dismiss findings. Anyone can write a marker,
//! so only the account's own comments count.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::pull_request::{PullRequest, parsed};
use crate::engine::posting::memory::{Mark, Memory};
use crate::engine::posting::{Dismissal, Posted, Summary, Thread, marker, read_dismissal};
use crate::support::error::{Error, Kind, Result};

const MAX_PAGES: usize = 100;
const COMMENT: &str = "body createdAt viewerDidAuthor author { login } editor { login }";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comment {
    /// Asked for only of a review.
    full_database_id: Option<String>,
    body: String,
    created_at: Timestamp,
    viewer_did_author: bool,
    /// Absent for a deleted account.
    author: Option<Account>,
    editor: Option<Account>,
}

#[derive(PartialEq, Deserialize)]
struct Account {
    login: String,
}

#[derive(Deserialize)]
struct Comments {
    nodes: Vec<Comment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewThread {
    id: String,
    is_resolved: bool,
    opening: Comments,
    latest: Comments,
}

/// A dismissal with the number that it gave. It has no marks if it names no posted finding.
type Asked = (Dismissal, Option<u32>);

impl Comment {
    fn is_in_its_authors_words(&self) -> bool {
        self.editor.is_none() || self.editor == self.author
    }

    /// `in_thread` is what a reply without a number is about.
    fn dismissal(&self, in_thread: &[Mark], memory: Option<&Memory>) -> Option<Asked> {
        let (number, reason) = read_dismissal(&self.body).filter(|_| self.is_in_its_authors_words())?;
        let marks: Vec<Mark> = match number {
            Some(number) => {
                // A number that was not yet given cannot have meant the finding that has it now.
                let is_meant = |mark: &Mark| mark.number == number && mark.raised <= self.created_at;
                memory?.findings.iter().map(Mark::of).filter(is_meant).collect()
            }
            None => in_thread.into(),
        };
        let by = self.author.as_ref()?.login.clone();
        Some((Dismissal { marks, by, reason, at: self.created_at }, number))
    }
}

impl PullRequest {
    /// Every item of one of the pull request's lists.
    async fn all<T: DeserializeOwned>(&self, list: &str, fields: &str) -> Result<Vec<T>> {
        let query = format!(
            "query($owner: String!, $name: String!, $number: Int!, $after: String) {{
               repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{
                 list: {list}(first: 100, after: $after) {{ nodes {{ {fields} }} pageInfo {{ hasNextPage endCursor }} }}
               }} }}
             }}"
        );
        let address = &self.address;
        let mut variables = json!({"owner": address.owner, "name": address.name, "number": address.number});
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let answer = self.graphql("read the pull request's comments", &query, variables.clone()).await?;
            let page = &answer["repository"]["pullRequest"]["list"];
            items.extend(parsed::<Vec<T>>(page["nodes"].clone())?);
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(items);
            }
            variables["after"] = page["pageInfo"]["endCursor"].clone();
        }
        Err(Error::new(Kind::LimitExceeded, format!("the pull request has over 10,000 {list}"))
            .hint("Review its branch, and paste `okstra report --format comment`."))
    }

    pub async fn posted(&self) -> Result<Posted> {
        let mut posted = Posted::default();
        let reviews: Vec<Comment> = self.all("reviews", &format!("fullDatabaseId {COMMENT}")).await?;
        let is_the_summary =
            |review: &Comment| review.viewer_did_author && marker::has(marker::SUMMARY, &review.body);
        let Some(review) = reviews.into_iter().find(is_the_summary) else { return Ok(posted) };
        posted.memory = Memory::read(&review.body).filter(|_| review.is_in_its_authors_words());
        if posted.memory.is_none() {
            posted
                .warnings
                .push("Someone has edited okstra's summary, so the earlier reviews are forgotten.".into());
        }
        posted.summary = Some(Summary { id: review.full_database_id.unwrap_or_default(), body: review.body });

        let fields = format!(
            "id isResolved opening: comments(first: 1) {{ nodes {{ {COMMENT} }} }} \
             latest: comments(last: 50) {{ nodes {{ {COMMENT} }} }}"
        );
        let mut asked = Vec::new();
        for thread in self.all::<ReviewThread>("reviewThreads", &fields).await? {
            let opening = thread.opening.nodes.first().filter(|comment| comment.viewer_did_author);
            let marks = opening.and_then(|comment| marker::read::<Vec<Mark>>(marker::FINDING, &comment.body));
            let Some(marks) = marks else { continue };
            let replies = thread.latest.nodes.iter();
            asked.extend(replies.filter_map(|reply| reply.dismissal(&marks, posted.memory.as_ref())));
            posted.threads.push(Thread { id: thread.id, is_resolved: thread.is_resolved, marks });
        }
        let comments: Vec<Comment> = self.all("comments", COMMENT).await?;
        asked.extend(comments.iter().filter_map(|comment| comment.dismissal(&[], posted.memory.as_ref())));
        self.keep_those_allowed(asked, &mut posted).await?;
        Ok(posted)
    }

    async fn keep_those_allowed(&self, asked: Vec<Asked>, posted: &mut Posted) -> Result<()> {
        let mut may_write: BTreeMap<String, bool> = BTreeMap::new();
        for (dismissal, number) in asked {
            let by = &dismissal.by;
            if !may_write.contains_key(by) {
                let access = self.has_write_access(by).await?;
                let why = match access {
                    Some(true) => None,
                    Some(false) => Some("they lack write access"),
                    None => Some("this token may not ask who has write access"),
                };
                posted.warnings.extend(why.map(|why| format!("A dismissal by {by} is ignored: {why}.")));
                may_write.insert(by.clone(), why.is_none());
            }
            if !may_write[by] {
                continue;
            }
            if dismissal.marks.is_empty() {
                let why = match number {
                    Some(number) => format!("the summary's record has no #{number} from before that comment"),
                    None => "outside a finding's thread it needs a number".to_owned(),
                };
                posted.warnings.push(format!("A dismissal by {by} is ignored: {why}."));
            } else {
                posted.dismissals.push(dismissal);
            }
        }
        Ok(())
    }
}
