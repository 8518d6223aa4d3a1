//! `okstra memory`: the Memory Book.

use std::path::PathBuf;

use super::step_outcome::{StepOutcome, step};
use crate::engine::memory::search_query;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::store::events::Event;
use crate::store::memory::{ID_PREFIX, Memory};
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text;

const LONGEST_QUERY_BYTES: usize = 2000;

pub fn register(registry: &mut Registry) {
    registry.group("memory", "Search what earlier discussions decided");
    registry.add::<Search>().add::<List>().add::<Show>().add::<Forget>();
}

params! {
    /// List the Memory Book's entries, newest first
    pub struct List {
        /// Include every project. This is the default outside a repository
        #[arg(long)]
        pub all_projects: bool,
    }

    /// Find the entries that contain all of these words
    pub struct Search {
        /// The words, in any language
        #[arg(required = true)]
        pub text: String,
        #[command(flatten)]
        #[serde(flatten)]
        pub filter: List,
    }

    /// Print an entry's summary
    pub struct Show {
        /// Such as MB-0001
        #[arg(required = true)]
        pub id: String,
    }

    /// Remove an entry from the Memory Book. Its revision stays published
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
        let root = self.filter.root(&call)?;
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
    let existing = tx.memory(number).await?;
    if !tx.forget(number).await? {
        return Err(unknown(&self.id));
    }
    let id = format!("{ID_PREFIX}{number:04}");
    if existing.is_some() {
        tx.commit_for(None, Event::MemoryForgotten { id: id.clone() }).await?;
    }
    Ok(StepOutcome::new(format!("{id} is forgotten. Its revision stays published."), Forgotten { id }))
});
