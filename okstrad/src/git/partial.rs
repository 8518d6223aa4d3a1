//! Keeps okstra from downloading the files that a partial clone lacks. They stay in each snapshot's tree, and out of
//! its worktrees, as they are out of the user's checkout. What a change touches is downloaded for its diff.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::private::PrivateRepository;
use super::worktree::Worktree;
use super::{Git, nul_separated, view};
use crate::support::error::Result;
use crate::support::files;

/// Makes one command obey the patterns of [`Worktree::list_downloaded_files`]. Its marks then stay in the index.
pub(super) const SPARSE: &[&str] = &["-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=false"];

/// The ids of the files of the user's HEAD that have not been downloaded.
#[derive(Default)]
pub(super) struct NotDownloaded(HashSet<String>);

impl PrivateRepository {
    pub(super) fn is_partial_clone(&self) -> bool {
        let mut packs = fs::read_dir(self.user_objects().join("pack")).into_iter().flatten().flatten();
        packs.any(|pack| pack.path().extension().is_some_and(|extension| extension == "promisor"))
    }

    /// It goes by HEAD, so that the files in which another commit differs from it are downloaded.
    pub(super) fn not_downloaded(&self) -> Result<NotDownloaded> {
        let git = self.joint_git()?;
        if !self.is_partial_clone() || git.commit("HEAD")?.is_none() {
            return Ok(NotDownloaded::default());
        }
        let missing =
            git.run(&["rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", "HEAD", "--"])?;
        Ok(NotDownloaded(
            missing.lines().filter_map(|line| line.strip_prefix('?')).map(String::from).collect(),
        ))
    }
}

impl NotDownloaded {
    pub fn contains(&self, id: &str) -> bool {
        self.0.contains(id)
    }

    /// Where those files are in `commit`. A folder that holds no other file stands for all that it holds.
    pub fn paths_in(&self, git: &Git, commit: &str) -> Result<BTreeSet<PathBuf>> {
        if self.0.is_empty() {
            return Ok(BTreeSet::new());
        }
        let tree = view::parse_tree(&view::ls_tree(git, commit)?)?;
        let (absent, present): (Vec<_>, Vec<_>) =
            tree.iter().partition(|(_, entry)| self.contains(&entry.id));
        let mut in_use: HashSet<&Path> = present.iter().flat_map(|(path, _)| path.ancestors()).collect();
        in_use.insert(Path::new(""));
        let topmost = absent.iter().filter_map(|(path, _)| {
            path.ancestors().take_while(|above| !in_use.contains(above)).last().map(Path::to_owned)
        });
        Ok(topmost.collect())
    }
}

impl Worktree {
    /// Writes the patterns of a sparse checkout of `commit` that needs no download. The next reset of the worktree's
    /// git settings removes them.
    pub(super) fn list_downloaded_files(&self, commit: &str) -> Result<()> {
        let mut patterns = b"/*\n".to_vec();
        for path in self.private.not_downloaded()?.paths_in(&self.private.joint_git()?, commit)? {
            patterns.extend(b"!/");
            for byte in path.as_os_str().as_bytes() {
                match byte {
                    b'\n' | b'\r' => patterns.push(b'?'),
                    b'*' | b'?' | b'[' | b'\\' | b' ' => patterns.extend([b'\\', *byte]),
                    _ => patterns.push(*byte),
                }
            }
            patterns.push(b'\n');
        }
        files::write(&self.git_folder().join("info/sparse-checkout"), patterns)
    }

    /// Takes out of `index` the files that were never checked out here, which git would otherwise take for deleted.
    pub(super) fn remove_not_downloaded(&self, index: &Git) -> Result<()> {
        if !self.private.is_partial_clone() {
            return Ok(());
        }
        let (own, listed) = (self.git().bytes(&["ls-files", "-z", "-t"])?, index.bytes(&["ls-files", "-z"])?);
        let left_out: HashSet<_> =
            nul_separated(&own).filter_map(|entry| entry.strip_prefix(b"S ")).collect();
        let is_absent = |path: &[u8]| self.path().join(view::as_path(path)).symlink_metadata().is_err();
        let paths = nul_separated(&listed).filter(|path| left_out.contains(path) && is_absent(path));
        let paths: Vec<u8> = paths.flat_map(|path| [path, b"\0"].concat()).collect();
        index.feed(&["update-index", "--force-remove", "-z", "--stdin"], &paths).map(drop)
    }
}
