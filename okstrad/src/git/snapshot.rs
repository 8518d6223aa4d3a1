//! A commit of the working tree as it is, made through a copy of the index. Its objects go to okstra's own repository.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::dependencies::DependencyFolders;
use super::listing::{Listing, Submodule};
use super::private::PrivateRepository;
use super::{Git, nul_separated, project, view};
use crate::engine::run::{Omission, OmissionReason, Snapshot};
use crate::support::error::{Error, IoContext, Result};
use crate::support::limits::MIB;
use crate::support::{both, files, new_id};

const MAX_UNTRACKED_BYTES: u64 = 5 * MIB as u64;

const IGNORED: &[&str] = &["ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"];
/// A partial clone would otherwise download every file that it lacks.
const WRITE_TREE: &[&str] = &["write-tree", "--missing-ok"];
const LFS_POINTERS: &[&str] = &["ls-files", "-z", "--", ":(attr:filter=lfs)"];

fn is_ours(path: &[u8]) -> bool {
    path.starts_with(b".okstra/")
}

struct Builder<'a> {
    private: &'a PrivateRepository,
    scratch: &'a Path,
    /// In a review they would bury the change.
    omits_dependencies: bool,
    omitted: Vec<Omission>,
    /// Set when a symbolic link is staged, here or in a submodule.
    has_links: bool,
}

/// A private index that holds what is to be snapshotted.
struct Staged {
    index: Git,
    tree: String,
    submodules: Vec<Submodule>,
}

/// Snapshots the checkout, or `base` if given, and keeps the result under `reference` in okstra's repository.
/// `git` is one `with_snapshots`. `before_change` is given where workers are to judge a change. `runs_tests` is set
/// where tests are run on it: they are lent the user's dependencies, and a copy would take their place.
pub fn take(
    git: &Git,
    base: Option<&str>,
    before_change: Option<&str>,
    runs_tests: bool,
    reference: &str,
    scratch: &Path,
) -> Result<Snapshot> {
    files::create_private_dir(scratch)?;
    let private = git.private()?;
    let _held = private.hold_objects()?;
    let omits_dependencies = before_change.is_some() || runs_tests;
    let mut builder = Builder { private, scratch, omits_dependencies, omitted: Vec::new(), has_links: false };
    let read_head = || {
        private.move_old_refs()?;
        let head = match Commit::read(git, "HEAD") {
            Err(_) if git.commit("HEAD")?.is_none() => None,
            head => Some(head?),
        };
        let last = base.map(|base| Commit::read(git, base)).transpose()?.or(head.clone());
        last.iter().try_for_each(|last| last.copy(git))?;
        Ok::<_, Error>((head.map(|head| head.id), last))
    };
    let (head, staged) = both(read_head, || builder.stage(git, "", base));
    let ((head, last), staged) = (head?, staged?);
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
    let not_downloaded = private.not_downloaded()?;
    for path in not_downloaded.paths_in(git, &commit)? {
        builder.omit("", path.as_os_str().as_bytes(), OmissionReason::NotDownloaded);
    }
    let copy_uncommitted = || match &last {
        Some(last) if last.tree == staged.tree => Ok(()),
        Some(last) => private.copy_for_snapshot(git, &[&commit, "--not", &last.id]),
        None => private.copy_for_snapshot(git, &[&commit]),
    };
    let (copied, view) = both(copy_uncommitted, || {
        view::make(git, &filled, builder.has_links, before_change, &not_downloaded, scratch)
    });
    let view::View { commit: view, withheld } = copied.and(view)?;
    private.set_ref(reference, &view)?;
    let view = (view != filled).then_some(view);
    Ok(Snapshot { commit, filled, view, withheld, head, omitted: builder.omitted, change: None })
}

#[derive(Clone)]
struct Commit {
    id: String,
    tree: String,
    has_parents: bool,
}

impl Commit {
    fn read(git: &Git, name: &str) -> Result<Self> {
        let ids = git.run(&["log", "-1", "--format=%H %T %P", name, "--"])?;
        let mut ids = ids.split(' ').map(String::from);
        let (id, tree) =
            ids.next().zip(ids.next()).ok_or_else(|| Error::internal("git described no commit"))?;
        Ok(Self { id, tree, has_parents: ids.next().is_some() })
    }

    /// Git does not write the objects that the user's repository has already, and `git gc` can drop some of those: the
    /// last commit after an amend, and what is only staged. So a snapshot copies both.
    fn copy(&self, git: &Git) -> Result<()> {
        if self.has_parents {
            git.private()?.copy_for_snapshot(git, &[&self.id, "--not", &format!("{}^@", self.id)])
        } else {
            // The files of a first commit, or of a shallow clone's, are the whole project: too much to copy.
            git.private()?.copy_for_snapshot(git, &["--filter=tree:0", &self.id])
        }
    }
}

pub(super) fn commit_tree(git: &Git, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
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
        let index = git
            .with_var("GIT_INDEX_FILE", &copy)
            // `git add` would pass over edits outside a sparse checkout's cone.
            .with_setting("core.sparseCheckout", "false")
            // Git LFS would store the content of uncommitted files in the user's repository.
            .with_setting("lfs.storage", &self.scratch.join("lfs").to_string_lossy());
        let listing = match commit {
            Some(commit) => index.run(&["read-tree", commit]).and_then(|_| Listing::of(&index, &[]))?,
            None => {
                if let Some(own) = project::git_dir(&git.dir) {
                    files::if_present(files::copy_with_time(&own.join("index"), &copy))
                        .while_trying("write", &copy)?;
                }
                let ((staged, ignored), listing) =
                    both(|| (differences_from_head(git), git.bytes(IGNORED)), || add_tracked(&index));
                let staged = staged?;
                for path in nul_separated(&ignored?).filter(|path| !is_ours(path)) {
                    self.omit(prefix, path, OmissionReason::Ignored);
                }
                let listing = listing?;
                self.add_untracked(&index, prefix, &listing.untracked)?;
                put_back_staged_only(&index, &staged)?;
                self.has_links |= staged.iter().any(|difference| difference.entry.starts_with(view::LINK));
                listing
            }
        };
        self.has_links |= listing.has_links;
        let (pointers, tree) = both(|| index.bytes(LFS_POINTERS), || index.run(WRITE_TREE));
        for path in nul_separated(&pointers?) {
            self.omit(prefix, path, OmissionReason::LfsPointer);
        }
        Ok(Staged { index, tree: tree?, submodules: listing.submodules })
    }

    fn add_untracked(&mut self, index: &Git, prefix: &str, untracked: &[u8]) -> Result<()> {
        let mut wanted = Vec::new();
        let (mut dependencies, mut installed) = (DependencyFolders::of(index), BTreeSet::new());
        for path in nul_separated(untracked).filter(|path| !is_ours(path)) {
            let relative = Path::new(OsStr::from_bytes(path));
            if self.omits_dependencies
                && let Some(folder) = dependencies.above(relative)?
            {
                installed.insert(folder);
                continue;
            }
            let file = index.dir.join(relative);
            match file.symlink_metadata() {
                Ok(found) if found.is_dir() => self.omit(prefix, path, OmissionReason::NestedRepository),
                Ok(found) if found.len() > MAX_UNTRACKED_BYTES => {
                    self.omit(prefix, path, OmissionReason::TooLarge)
                }
                Ok(found) if found.is_symlink() || access(&file, AccessFlags::R_OK).is_ok() => {
                    self.has_links |= found.is_symlink();
                    wanted.extend(path.iter().chain(b"\0"));
                }
                Ok(_) | Err(_) => self.omit(prefix, path, OmissionReason::Unreadable),
            }
        }
        for folder in installed {
            self.omit(prefix, folder.join("").as_os_str().as_bytes(), OmissionReason::Dependencies);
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
            let folder = index.dir.join(path);
            let own_objects = project::shared_git_dir(&folder).join("objects");
            let module =
                self.private.user.in_dir(&folder).with_objects(&self.private.objects(), &[&own_objects]);
            if project::git_dir(&module.dir).is_none() || !(as_it_is || module.commit(commit)?.is_some()) {
                self.omit(prefix, path.as_bytes(), OmissionReason::UninitialisedSubmodule);
                continue;
            }
            let inner = format!("{prefix}{path}/");
            let own = self.stage(&module, &inner, (!as_it_is).then_some(commit))?;
            let tree = self.fill_submodules(&own, &inner, as_it_is)?.unwrap_or(own.tree);
            self.private.copy_for_snapshot(&module, &[&tree])?;
            index.run(&["update-index", "--force-remove", "--", path])?;
            index.run(&["read-tree", &format!("--prefix={path}/"), &tree])?;
            filled = true;
        }
        filled.then(|| index.run(WRITE_TREE)).transpose()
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

/// An entry of the index that differs from HEAD.
struct Difference {
    /// The mode and the object, which are zeros for a deletion.
    entry: String,
    path: Vec<u8>,
}

/// Apart from conflicts and `git add --intent-to-add`, which stage no content.
fn differences_from_head(index: &Git) -> Result<Vec<Difference>> {
    let options =
        ["--cached", "-z", "--ita-invisible-in-index", "--diff-filter=u", "--ignore-submodules=none"];
    let listing = match index.bytes(&[&["diff-index"], &options[..], &["HEAD", "--"]].concat()) {
        Err(_) if index.commit("HEAD")?.is_none() => Vec::new(),
        listing => listing?,
    };
    let (mut fields, mut differences) = (nul_separated(&listing), Vec::new());
    while let Some((change, path)) = fields.next().zip(fields.next()) {
        if let [_, mode, _, object, _] = String::from_utf8_lossy(change).split(' ').collect::<Vec<_>>()[..] {
            differences.push(Difference { entry: format!("{mode} {object}"), path: path.into() });
        }
    }
    Ok(differences)
}

/// A change that is staged and was then undone in the file is still what `git commit` would commit.
fn put_back_staged_only(index: &Git, staged: &[Difference]) -> Result<()> {
    if staged.is_empty() {
        return Ok(());
    }
    let now = differences_from_head(index)?;
    let as_path = |difference: &Difference| Path::new(OsStr::from_bytes(&difference.path)).to_owned();
    let changed: BTreeSet<_> = now.iter().map(as_path).collect();
    let mut entries = Vec::new();
    for difference in staged {
        let path = as_path(difference);
        // Where a file and a folder have changed places, the working tree wins.
        let changed_at_or_below =
            changed.range(path.clone()..).next().is_some_and(|next| next.starts_with(&path));
        if !changed_at_or_below && !path.ancestors().any(|folder| changed.contains(folder)) {
            entries.extend([difference.entry.as_bytes(), b"\t", &difference.path, b"\0"].concat());
        }
    }
    if entries.is_empty() {
        Ok(())
    } else {
        index.feed(&["update-index", "-z", "--index-info"], &entries).map(drop)
    }
}
