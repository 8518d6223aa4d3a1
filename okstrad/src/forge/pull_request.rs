//! Reads and writes one pull request.

use std::fs::File;

use serde::Deserialize;
use serde_json::{Value, json};

use super::address::Address;
use super::gh::{Api, Response};
use crate::engine::posting::diff_lines::{DiffLines, InlineComment};
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::{blocking, files, text};

/// GitHub lists 3,000 files at most.
const MAX_PAGES_OF_FILES: usize = 30;

pub struct PullRequest {
    pub address: Address,
    api: Api,
}

#[derive(Clone, Deserialize)]
pub struct Details {
    pub title: String,
    pub body: Option<String>,
    pub head: Head,
    pub base: Base,
}

#[derive(Clone, Deserialize)]
pub struct Head {
    pub sha: String,
}

#[derive(Clone, Deserialize)]
pub struct Base {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
}

/// Why a review was not created.
pub enum NotCreated {
    /// GitHub cannot take it as it is, as when a comment is on a line that it does not show.
    Unprocessable(Error),
    /// It may have been created all the same.
    InDoubt(Error),
}

pub(super) fn parsed<T: serde::de::DeserializeOwned>(answer: Value) -> Result<T> {
    serde_json::from_value(answer).map_err(|error| {
        Error::new(Kind::Io, format!("GitHub's answer cannot be read: {error}"))
            .hint("Check that the address is of GitHub, and that no proxy answers in its place.")
    })
}

impl PullRequest {
    pub fn to_read(address: Address, env: &Env, home: &Home) -> Result<Self> {
        let bodies = tempfile::tempfile_in(home.root()).while_trying("write in", home.root())?;
        Ok(Self::new(address, env, bodies))
    }

    /// Waits for any other post to it from this home to end.
    pub async fn to_post_on(address: Address, env: &Env, home: &Home) -> Result<Self> {
        let lock = home.lock(&format!("post-{:.16}", text::sha256(address.url().to_lowercase())));
        Ok(Self::new(address, env, blocking(move || files::lock(&lock)).await?))
    }

    fn new(address: Address, env: &Env, bodies: File) -> Self {
        Self { api: Api { env: env.clone(), host: address.host().into(), bodies }, address }
    }

    fn path(&self, below: &str) -> String {
        format!("repos/{}/pulls/{}{below}", self.address.repository(), self.address.number)
    }

    async fn get(&self, path: &str) -> Result<Response> {
        self.api.request("GET", path, None, true).await
    }

    pub(super) async fn graphql(&self, what: &str, query: &str, variables: Value) -> Result<Value> {
        let body = json!({"query": query, "variables": variables});
        Ok(self.api.request("POST", "graphql", Some(&body), true).await?.into_body(what)?["data"].take())
    }

    pub async fn details(&self) -> Result<Details> {
        parsed(self.get(&self.path("")).await?.into_body(&format!("read {}", self.address.url()))?)
    }

    pub async fn diff_lines(&self) -> Result<DiffLines> {
        #[derive(Deserialize)]
        struct ChangedFile {
            filename: String,
            /// Absent for a binary file and for a very large change.
            patch: Option<String>,
        }
        let mut lines = DiffLines::default();
        for page in 1..=MAX_PAGES_OF_FILES {
            let response = self.get(&self.path(&format!("/files?per_page=100&page={page}"))).await?;
            let is_the_last = !response.has_next_page();
            for file in parsed::<Vec<ChangedFile>>(response.into_body("list the changed files")?)? {
                lines.add(file.filename, &file.patch.unwrap_or_default());
            }
            if is_the_last {
                break;
            }
        }
        Ok(lines)
    }

    /// `None` if GitHub will not say.
    pub async fn has_write_access(&self, login: &str) -> Result<Option<bool>> {
        let login = percent_encoding::utf8_percent_encode(login, percent_encoding::NON_ALPHANUMERIC);
        let path = format!("repos/{}/collaborators/{login}/permission", self.address.repository());
        let response = self.get(&path).await?;
        match response.status {
            404 => Ok(Some(false)),
            403 if !response.is_rate_limited() => Ok(None),
            _ => {
                let answer = response.into_body("ask who may dismiss a finding")?;
                Ok(Some(matches!(answer["permission"].as_str(), Some("admin" | "write"))))
            }
        }
    }

    pub async fn create_review(
        &self,
        commit: &str,
        body: &str,
        comments: &[InlineComment],
    ) -> Result<Result<(), NotCreated>> {
        let review = json!({"commit_id": commit, "event": "COMMENT", "body": body, "comments": comments});
        let response = self.api.request("POST", &self.path("/reviews"), Some(&review), false).await?;
        let (status, is_in_doubt) = (response.status, response.is_in_doubt());
        match response.into_body("post the review") {
            Ok(_) => Ok(Ok(())),
            Err(error) if is_in_doubt => Ok(Err(NotCreated::InDoubt(error))),
            Err(error) if status == 422 => Ok(Err(NotCreated::Unprocessable(error))),
            Err(error) => Err(error),
        }
    }

    pub async fn edit_review(&self, id: &str, body: &str) -> Result<()> {
        let (path, body) = (self.path(&format!("/reviews/{id}")), json!({"body": body}));
        self.api.request("PUT", &path, Some(&body), true).await?.into_body("edit the summary").map(drop)
    }

    pub async fn set_resolved(&self, thread: &str, is_resolved: bool) -> Result<()> {
        let verb = if is_resolved { "resolve" } else { "unresolve" };
        let mutation = format!(
            "mutation($id: ID!) {{ {verb}ReviewThread(input: {{threadId: $id}}) {{ thread {{ id }} }} }}"
        );
        self.graphql(&format!("{verb} a thread"), &mutation, json!({"id": thread})).await.map(drop)
    }
}
