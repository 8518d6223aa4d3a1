//! `okstra memory`: the Memory Book, and the entries of it that a request calls up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::call::Call;
use super::registry::{Access, Operation, Present, Registry, params};
use super::step_outcome::{StepOutcome, step};
use crate::engine::discussion::wording::abridged;
use crate::engine::memory::{is_match, request_queries, search_query};
use crate::report::terminal::Style;
use crate::store::Tx;
use crate::store::events::Event;
use crate::store::memory::{ID_PREFIX, Memory};
use crate::store::tasks::TaskNumber;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text;

/// Every worker of a run pays for these.
const ENTRIES_IN_A_PROMPT: usize = 3;
const BYTES_OF_EACH: usize = 2000;
const LONGEST_QUERY_BYTES: usize = 2000;

pub fn register(registry: &mut Registry) {
    registry.group("memory", "Search what earlier discussions decided");
    registry.add::<Search>().add::<List>().add::<Show>().add::<Forget>();
}

/// The project's entries with the most words in common with `request`, apart from those of the tasks in `except`.
pub async fn for_a_prompt(
    tx: &mut Tx,
    root: &Path,
    request: &str,
    except: &[TaskNumber],
) -> Result<Vec<Value>> {
    let (queries, mut found) = (request_queries(request), BTreeMap::<i64, (usize, Memory)>::new());
    for query in &queries {
        for memory in tx.search_memory(Some(root), query).await? {
            found.entry(memory.number).or_insert((0, memory)).0 += 1;
        }
    }
    let mut found: Vec<_> = found.into_values().rev().collect();
    found.retain(|(words, memory)| {
        is_match(*words, queries.len()) && !memory.superseded && !except.contains(&memory.task)
    });
    found.sort_by_key(|(words, _)| std::cmp::Reverse(*words));
    let shown = |(_, memory): (_, Memory)| {
        let summary = abridged(&memory.summary, BYTES_OF_EACH);
        json!({"id": memory.id, "task": memory.task_key, "revision": memory.revision, "summary": summary})
    };
    Ok(found.into_iter().take(ENTRIES_IN_A_PROMPT).map(shown).collect())
}

params! {
    /// List the Memory Book's entries, newest first
    pub struct List {
        /// Those of every project. It is the default outside a repository
        #[arg(long)]
        pub all_projects: bool,
    }

    /// Find the entries that hold every one of these words
    pub struct Search {
        /// The words, in any language
        #[arg(required = true)]
        pub text: String,
        #[command(flatten)]
        #[serde(flatten)]
        pub among: List,
    }

    /// Print an entry's summary
    pub struct Show {
        /// Such as MB-0001
        #[arg(required = true)]
        pub id: String,
    }

    /// Take an entry out of the Memory Book. Its revision stays published
    pub struct Forget {
        /// Such as MB-0001
        #[arg(required = true)]
        pub id: String,
    }
}

outputs! {
    pub struct Memories {
        pub entries: Vec<Memory>,
    }

    pub struct Forgotten {
        pub id: String,
    }
}

impl Present for Memories {
    fn text(&self, _: Style) -> String {
        let row = |memory: &Memory| {
            let revision =
                format!("{}{}", memory.revision, if memory.superseded { " (superseded)" } else { "" });
            vec![memory.id.clone(), memory.task_key.clone(), revision, text::clip(&memory.title, 70)]
        };
        match &self.entries[..] {
            [] => "No entries.\n".into(),
            entries => text::table(&entries.iter().map(row).collect::<Vec<_>>()),
        }
    }
}

impl Present for Memory {
    fn text(&self, _: Style) -> String {
        let newer = if self.superseded { " A newer revision supersedes it." } else { "" };
        let head = format!("{}: revision {} of {}.{newer}", self.id, self.revision, self.task_key);
        text::strip_controls(&format!("{head}\n\n{}\n", self.summary.trim_end()))
    }
}

impl List {
    fn root(&self, call: &Call) -> Result<Option<PathBuf>> {
        match call.repository() {
            Err(error) if call.project_root.is_some() => Err(error),
            found => Ok(found.ok().filter(|_| !self.all_projects).map(|repository| repository.root)),
        }
    }
}

impl Operation for List {
    const NAME: &'static str = "memory.list";
    const ACCESS: Access = Access::Read;
    type Output = Memories;

    async fn run(self, call: Call) -> Result<Memories> {
        let root = self.root(&call)?;
        Ok(Memories { entries: call.app.store.read().await?.memories(root.as_deref()).await? })
    }
}

impl Operation for Search {
    const NAME: &'static str = "memory.search";
    const ACCESS: Access = Access::Read;
    type Output = Memories;

    async fn run(self, call: Call) -> Result<Memories> {
        let query = Some(&self.text)
            .filter(|text| text.len() <= LONGEST_QUERY_BYTES)
            .and_then(|text| search_query(text));
        let query = query.ok_or_else(|| {
            Error::new(Kind::Usage, "a search needs a few words")
                .hint("`okstra memory list` shows every entry.")
        })?;
        let root = self.among.root(&call)?;
        Ok(Memories { entries: call.app.store.read().await?.search_memory(root.as_deref(), &query).await? })
    }
}

fn number_of(id: &str) -> Result<i64> {
    let typed = id.trim().to_uppercase();
    typed.strip_prefix(ID_PREFIX).unwrap_or(&typed).parse().map_err(|_| unknown(id))
}

fn unknown(id: &str) -> Error {
    Error::new(Kind::NotFound, format!("the Memory Book has no entry `{id}`"))
        .hint("See `okstra memory list`.")
}

impl Operation for Show {
    const NAME: &'static str = "memory.show";
    const ACCESS: Access = Access::Read;
    type Output = Memory;

    async fn run(self, call: Call) -> Result<Memory> {
        call.app.store.read().await?.memory(number_of(&self.id)?).await?.ok_or_else(|| unknown(&self.id))
    }
}

step!(Forget, "memory.forget", Write, Forgotten, |self, call| {
    let number = number_of(&self.id)?;
    let mut tx = call.app.store.write().await?;
    let held = tx.memory(number).await?;
    if !tx.forget(number).await? {
        return Err(unknown(&self.id));
    }
    let id = format!("{ID_PREFIX}{number:04}");
    if held.is_some() {
        tx.commit_for(None, Event::MemoryForgotten { id: id.clone() }).await?;
    }
    Ok(StepOutcome::new(format!("{id} is forgotten. Its revision stays published."), Forgotten { id }))
});
