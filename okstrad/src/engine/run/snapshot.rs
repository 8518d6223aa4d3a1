//! The commit that a run's workers see, and what it leaves out.

use serde::{Deserialize, Serialize};

use crate::engine::keyword::keywords;
use crate::engine::review::Change;

keywords! {
    pub enum OmissionReason {
        Ignored = "ignored",
        NestedRepository = "nested-repository",
        TooLarge = "untracked-over-5-mib",
        Unreadable = "unreadable",
        UninitialisedSubmodule = "uninitialised-submodule",
        LfsPointer = "lfs-pointer",
        Dependencies = "untracked-dependencies",
        NotDownloaded = "not-downloaded",
    }
}

/// Something in the user's checkout that workers could not see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Omission {
    pub path: String,
    pub reason: OmissionReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: String,
    /// `commit` with each submodule's files in place of its link.
    pub filled: String,
    /// A copy of `filled` made safe for read-only workers. `None` if `filled` is safe already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// The agent instruction files and ignore files that the change touches. `view` has their versions from before the
    /// change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    /// Where the user's HEAD was.
    pub head: Option<String>,
    pub omitted: Vec<Omission>,
    /// The change under review, in a code review.
    pub change: Option<Change>,
}

fn first_names<'a>(mut all: impl Iterator<Item = &'a String>) -> Option<String> {
    const MAX_NAMES: usize = 20;
    let mut names: Vec<_> = all.by_ref().take(MAX_NAMES).map(String::as_str).collect();
    names.extend(all.next().map(|_| "…"));
    (!names.is_empty()).then(|| names.join(", "))
}

impl Snapshot {
    /// The commit in the worktree that read-only workers share.
    pub fn shown(&self) -> &str {
        self.view.as_deref().unwrap_or(&self.filled)
    }

    /// The first names of `withheld`, on one line.
    pub fn withheld_names(&self) -> Option<String> {
        first_names(self.withheld.iter())
    }

    /// The first paths that a partial clone lacks, on one line.
    pub fn not_downloaded_names(&self) -> Option<String> {
        let lacking = self.omitted.iter().filter(|omission| omission.reason == OmissionReason::NotDownloaded);
        first_names(lacking.map(|omission| &omission.path))
    }
}
