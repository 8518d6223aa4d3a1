//! A commit of the working tree as it is, made through a copy of the index.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::listing::{Listing, Submodule};
use super::{Git, nul_separated, project};
use crate::engine::run::{Omission, OmissionReason, Snapshot};
use crate::support::error::{IoContext, Result};
use crate::support::limits::MIB;
use crate::support::{both, files, new_id};

const MAX_UNTRACKED_BYTES: u64 = 5 * MIB as u64;

const IGNORED: &[&str] = &["ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"];
const LFS_POINTERS: &[&str] = &["ls-files", "-z", "--", ":(attr:filter=lfs)"];

fn is_ours(path: &[u8]) -> bool {
    path.starts_with(b".okstra/")
}

struct Builder<'a> {
    top: &'a Git,
    scratch: &'a Path,
    omitted: Vec<Omission>,
}

/// A private index that holds what is to be snapshotted.
struct Staged {
    index: Git,
    tree: String,
    submodules: Vec<Submodule>,
}

/// Snapshots the checkout, or `base` if given, and keeps the result under `reference`.
pub fn take(git: &Git, base: Option<&str>, reference: &str, scratch: &Path) -> Result<Snapshot> {
    files::create_private_dir(scratch)?;
    let mut builder = Builder { top: git, scratch, omitted: Vec::new() };
    let (head, staged) = both(|| git.commit("HEAD"), || builder.stage(git, "", base));
    let (head, staged) = (head?, staged?);
    let commit = match base {
        Some(base) => base.into(),
        None => commit_tree(
            git,
            &staged.tree,
            head.as_deref(),
            "okstra: the working tree, uncommitted work included",
        )?,
    };
    let filled = match builder.fill_submodules(&staged, "", base.is_none())? {
        Some(tree) => commit_tree(git, &tree, Some(&commit), "okstra: submodules filled in")?,
        None => commit.clone(),
    };
    git.run(&["-c", "core.filesRefLockTimeout=5000", "update-ref", reference, &filled])?;
    Ok(Snapshot { commit, filled, head, omitted: builder.omitted, change: None })
}

fn commit_tree(git: &Git, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
    args.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
    git.run(&args)
}

impl Builder<'_> {
    fn omit(&mut self, prefix: &str, path: &[u8], reason: OmissionReason) {
        self.omitted.push(Omission { path: format!("{prefix}{}", String::from_utf8_lossy(path)), reason });
    }

    /// Fills a private index with `commit`, or else with the working tree.
    fn stage(&mut self, git: &Git, prefix: &str, commit: Option<&str>) -> Result<Staged> {
        let copy = self.scratch.join(format!("index-{}", new_id()));
        let index = git.with_var("GIT_INDEX_FILE", &copy);
        let listing = match commit {
            Some(commit) => index.run(&["read-tree", commit]).and_then(|_| Listing::of(&index, &[]))?,
            None => {
                if let Some(own) = project::git_dir(&git.dir) {
                    files::if_present(files::copy_with_time(&own.join("index"), &copy))
                        .while_trying("write", &copy)?;
                }
                let (ignored, listing) = both(|| git.bytes(IGNORED), || add_tracked(&index));
                for path in nul_separated(&ignored?).filter(|path| !is_ours(path)) {
                    self.omit(prefix, path, OmissionReason::Ignored);
                }
                let listing = listing?;
                self.add_untracked(&index, prefix, &listing.untracked)?;
                listing
            }
        };
        let (pointers, tree) = both(|| index.bytes(LFS_POINTERS), || index.run(&["write-tree"]));
        for path in nul_separated(&pointers?) {
            self.omit(prefix, path, OmissionReason::LfsPointer);
        }
        Ok(Staged { index, tree: tree?, submodules: listing.submodules })
    }

    fn add_untracked(&mut self, index: &Git, prefix: &str, untracked: &[u8]) -> Result<()> {
        let mut wanted = Vec::new();
        for path in nul_separated(untracked).filter(|path| !is_ours(path)) {
            let file = index.dir.join(OsStr::from_bytes(path));
            match file.symlink_metadata() {
                Ok(found) if found.is_dir() => self.omit(prefix, path, OmissionReason::NestedRepository),
                Ok(found) if found.len() > MAX_UNTRACKED_BYTES => {
                    self.omit(prefix, path, OmissionReason::TooLarge)
                }
                Ok(found) if found.is_symlink() || access(&file, AccessFlags::R_OK).is_ok() => {
                    wanted.extend(path.iter().chain(b"\0"));
                }
                Ok(_) | Err(_) => self.omit(prefix, path, OmissionReason::Unreadable),
            }
        }
        if !wanted.is_empty() {
            index.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &wanted)?;
        }
        Ok(())
    }

    /// Puts each initialised submodule's files in place of its link. `None` if there was none to fill.
    fn fill_submodules(&mut self, staged: &Staged, prefix: &str, as_it_is: bool) -> Result<Option<String>> {
        let (index, mut filled) = (&staged.index, false);
        for Submodule { commit, path } in &staged.submodules {
            let module = self.top.in_dir(&index.dir.join(path));
            if project::git_dir(&module.dir).is_none() || !(as_it_is || module.commit(commit)?.is_some()) {
                self.omit(prefix, path.as_bytes(), OmissionReason::UninitialisedSubmodule);
                continue;
            }
            let inner = format!("{prefix}{path}/");
            let own = self.stage(&module, &inner, (!as_it_is).then_some(commit))?;
            let tree = self.fill_submodules(&own, &inner, as_it_is)?.unwrap_or(own.tree);
            let pack = module
                .feed(&["pack-objects", "--quiet", "--revs", "--stdout"], format!("{tree}\n").as_bytes())?;
            index.feed(&["unpack-objects", "-q"], &pack)?;
            index.run(&["update-index", "--force-remove", "--", path])?;
            index.run(&["read-tree", &format!("--prefix={path}/"), &tree])?;
            filled = true;
        }
        filled.then(|| index.run(&["write-tree"])).transpose()
    }
}

/// Stages every edit to a tracked file.
fn add_tracked(index: &Git) -> Result<Listing> {
    let add = || {
        index.run(&["add", "--update"]).and_then(|_| Listing::of(index, &["--others", "--exclude-standard"]))
    };
    let listing = add()?;
    if listing.overlooked.is_empty() {
        return Ok(listing);
    }
    for unmark in ["--no-assume-unchanged", "--no-skip-worktree"] {
        index.feed(&["update-index", unmark, "-z", "--stdin"], &listing.overlooked)?;
    }
    add()
}

/// Commits everything in a checkout that is not ignored, whatever its size, under `reference`. False if nothing differs from `unless`.
pub fn rescue(git: &Git, unless: &str, reference: &str, scratch: &Path) -> Result<bool> {
    files::create_private_dir(scratch)?;
    let index = git.with_var("GIT_INDEX_FILE", &scratch.join(format!("index-{}", new_id())));
    index.run(&["read-tree", unless])?;
    index.run(&["add", "--all"])?;
    let tree = index.run(&["write-tree"])?;
    if tree == git.run(&["rev-parse", &format!("{unless}^{{tree}}")])? {
        return Ok(false);
    }
    let commit =
        commit_tree(git, &tree, git.commit("HEAD")?.as_deref(), "okstra: uncommitted work from a worktree")?;
    git.run(&["update-ref", reference, &commit]).map(|_| true)
}
