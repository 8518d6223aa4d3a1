//! Connects a review with its branch's list of findings: before the workers are asked, and after the votes.

pub mod branches;
pub mod entry;
pub mod recall;
pub mod team_rules;

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::convergence::Finding;
use crate::engine::evidence::citations;
use crate::engine::finding_list::FindingList;
use crate::engine::finding_list::anchor::{FileLines, Files};
use crate::engine::finding_list::range::Range;
use crate::engine::finding_list::recall::Subject;
use crate::engine::results::FixClaim;
use crate::engine::review::Change;
use crate::engine::run::{Run, Snapshot};
use crate::git::{Git, blobs, change};
use crate::store::finding_lists::ListKey;
use crate::support::error::Result;

/// Lines that have left their file are looked for in this many of the changed files.
const MAX_FILES_SEARCHED: usize = 1000;

/// The list that a run's findings go to. `None` for any run but a review, and for one that was stored without a list.
pub fn key_of(run: &Run) -> Option<ListKey> {
    Some(ListKey::new(&run.root, &run.spec.review.as_ref()?.list.as_ref()?.branch))
}

fn read_files<'a>(git: &Git, commit: &str, paths: impl IntoIterator<Item = &'a String>) -> Result<Files> {
    let paths: Vec<_> = paths.into_iter().filter(|path| !path.contains('\n')).cloned().collect();
    let mut files = Files::new();
    blobs::read_each(git, commit, &paths, |path, entry| {
        if let blobs::Entry::File(bytes) = entry {
            files.insert(path.into(), FileLines::of(&change::decode(&bytes)));
        }
    })?;
    Ok(files)
}

fn changed_files(change: &Change) -> BTreeSet<String> {
    change.files.iter().chain(change.left_out.iter().map(|file| &file.path)).cloned().collect()
}

fn cited_paths(findings: &[Finding]) -> impl Iterator<Item = String> {
    findings.iter().flat_map(|finding| citations(&finding.evidence)).map(|cited| cited.path.clone())
}

/// Reads the code that the listed findings are about, and the files in `also_cited`.
fn read_range(
    git: &Git,
    subject: &Subject,
    snapshot: &Snapshot,
    list: &FindingList,
    also_cited: BTreeSet<String>,
) -> Result<Range> {
    let changed_files = snapshot.change.as_ref().map(changed_files).unwrap_or_default();
    let anchors = || list.findings.iter().flat_map(|listed| &listed.anchors);
    let mut paths = also_cited;
    paths.extend(anchors().map(|anchor| anchor.path.clone()));
    let mut after = read_files(git, &snapshot.filled, &paths)?;
    if anchors().any(|anchor| after.get(&anchor.path).and_then(|file| anchor.intact_in(file)).is_none()) {
        let others: Vec<_> = changed_files.difference(&paths).take(MAX_FILES_SEARCHED).cloned().collect();
        after.extend(read_files(git, &snapshot.filled, &others)?);
        paths.extend(others);
    }
    let Subject { base, part, content, .. } = subject.clone();
    Ok(Range {
        before: read_files(git, &base, &paths)?,
        after,
        base,
        part,
        content,
        changed_files,
        earlier: BTreeMap::new(),
    })
}

/// The files that `claims` cite, in the trees on which their findings were raised. A freed tree has no files.
fn read_earlier(git: &Git, list: &FindingList, claims: &[FixClaim]) -> Result<BTreeMap<String, Files>> {
    let mut wanted: BTreeMap<&String, BTreeSet<&String>> = BTreeMap::new();
    for claim in claims {
        let Some(listed) = list.get(claim.number) else { continue };
        let paths = citations(&claim.evidence).filter(|cited| cited.is_sound()).map(|cited| &cited.path);
        wanted.entry(&listed.raised_on.content).or_default().extend(paths);
    }
    wanted.retain(|tree, _| !tree.is_empty() && tree.chars().all(|c| c.is_ascii_hexdigit()));
    wanted.into_iter().map(|(tree, paths)| Ok((tree.clone(), read_files(git, tree, paths)?))).collect()
}
