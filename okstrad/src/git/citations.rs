//! Checks a reply's citations against the commit that its worker was looking at.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;

use super::blobs::{self, Entry};
use super::worktree::Worktree;
use super::{Git, change, nul_separated, project};
use crate::engine::evidence::{self, Citation, Evidence, FileIndex, IndexedText, Source};
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{files, limits, text};

pub struct Snapshot<'a> {
    pub git: &'a Git,
    pub commit: &'a str,
    /// The code before the change, so that what the change deleted can be cited.
    pub base: Option<&'a str>,
    pub worktree: &'a Worktree,
    /// The user's checkout, which has the submodules' histories.
    pub checkout: &'a Git,
    /// The absolute folders that a worker may know the repository by.
    pub roots: &'a [String],
    pub secrets: &'a Secrets,
}

/// A citation that is not yet shown to be sound.
struct Open<'a> {
    /// As its worker meant it, where the citation's own has its secrets hidden.
    path: String,
    cited: &'a mut Citation,
}

impl Snapshot<'_> {
    /// Each step looks only for what the ones before it did not find.
    pub fn check(&self, pieces: Vec<&mut Evidence>) -> Result<()> {
        let mut open = Vec::new();
        for piece in pieces {
            let Evidence::File(cited) = piece else { continue };
            match evidence::repository_path(&self.secrets.reveal(&cited.path), self.roots) {
                Some(path) => {
                    cited.path = if path.is_empty() { ".".into() } else { self.secrets.hide(&path) };
                    evidence::check(cited, &Source::Missing);
                    open.push(Open { path, cited });
                }
                None => evidence::check(cited, &Source::Outside),
            }
        }
        self.look_in(self.commit, &mut open, |each| vec![each.path.clone()])?;
        if let Some(base) = self.base {
            self.look_in(base, &mut open, |each| {
                Vec::from_iter(each.may_be_elsewhere().then(|| each.path.clone()))
            })?;
        }
        for commit in [self.commit].into_iter().chain(self.base) {
            self.look_under_other_spellings(commit, &mut open)?;
        }
        open.retain(|each| each.cited.quote.is_some());
        if let Some(base) = self.base.filter(|_| !open.is_empty()) {
            let renames = self.renames(base)?;
            for commit in [self.commit, base] {
                self.look_in(commit, &mut open, |each| Vec::from_iter(renames.get(&each.path).cloned()))?;
            }
        }
        if let Some(base) = self.base.filter(|_| !open.is_empty()) {
            self.look_in_old_submodules(base, &mut open)?;
        }
        self.look_in_the_worktree(&mut open);
        Ok(())
    }

    fn source(&self, path: &str, bytes: &[u8]) -> Source {
        // Hidden as the reply was, so that a quote of a line with a secret in it still matches.
        let as_in_the_diff = change::decode(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut indexed = IndexedText::of_file(path, self.secrets.hide(&as_in_the_diff));
        if str::from_utf8(bytes).is_err() {
            // A worker's own tools read the file as UTF-8 all the same.
            indexed.add_reading(&self.secrets.hide(&text::decode_lossy(bytes)));
        }
        Source::Text(indexed)
    }

    fn look_in(
        &self,
        commit: &str,
        open: &mut Vec<Open>,
        paths_of: impl Fn(&Open) -> Vec<String>,
    ) -> Result<()> {
        self.look_below("", self.git, commit, open, paths_of)
    }

    /// `commit` belongs to the repository at `folder`, which is empty or ends in a slash.
    fn look_below(
        &self,
        folder: &str,
        git: &Git,
        commit: &str,
        open: &mut Vec<Open>,
        paths_of: impl Fn(&Open) -> Vec<String>,
    ) -> Result<()> {
        let mut citing: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (at, each) in open.iter().enumerate() {
            paths_of(each).into_iter().for_each(|path| citing.entry(path).or_default().push(at));
        }
        let side = (commit != self.commit).then(|| evidence::BASE_SIDE.to_owned());
        let paths: Vec<_> = citing.keys().filter(|path| !path.contains(['\n', '\r'])).cloned().collect();
        blobs::read_each(git, commit, &paths, |path, entry| {
            let source = match entry {
                Entry::File(bytes) => self.source(path, &bytes),
                Entry::Folder => Source::Folder,
                Entry::Outside => Source::Outside,
                Entry::Missing => return,
            };
            let (citing, path) = (&citing[path], format!("{folder}{path}"));
            for at in citing {
                let each = &mut open[*at];
                let mut checked = each.cited.clone();
                evidence::check(&mut checked, &source);
                // A file that exists says better than a missing one what is wrong with the citation.
                if !each.cited.is_sound() && (checked.is_sound() || each.cited.cites_a_missing_file()) {
                    let shown = if path.is_empty() { checked.path.clone() } else { self.secrets.hide(&path) };
                    let side = side.clone().filter(|_| checked.is_sound());
                    *each.cited = Citation { path: shown, side, ..checked };
                    each.path = path.clone();
                }
            }
        })?;
        open.retain(|each| !each.cited.is_sound());
        Ok(())
    }

    fn look_under_other_spellings(&self, commit: &str, open: &mut Vec<Open>) -> Result<()> {
        if !open.iter().any(Open::may_be_elsewhere) {
            return Ok(());
        }
        let listing = self.git.bytes(&["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit])?;
        let files = FileIndex::new(nul_separated(&listing).filter_map(|path| str::from_utf8(path).ok()));
        self.look_in(commit, open, |each| {
            let meant = files.meant_by(&each.path, each.cited.quote.is_some());
            meant.into_iter().filter(|_| each.may_be_elsewhere()).map(String::from).collect()
        })
    }

    /// The base has only a link for each submodule.
    fn look_in_old_submodules(&self, base: &str, open: &mut Vec<Open>) -> Result<()> {
        let listing = self.git.run(&["ls-tree", "-r", "-d", "-z", "--full-tree", base])?;
        let links =
            listing.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
        for (commit, path) in links {
            let folder = format!("{path}/");
            let inside = |each: &Open| {
                let unprefixed = each.path.strip_prefix("a/").unwrap_or(&each.path);
                Vec::from_iter(
                    each.path.strip_prefix(&folder).or(unprefixed.strip_prefix(&folder)).map(String::from),
                )
            };
            if let Some(git) = self.submodule_git(path) {
                self.look_below(&folder, &git, commit, open, inside)?;
            }
        }
        Ok(())
    }

    /// Git keeps a submodule's objects even after the submodule is removed.
    fn submodule_git(&self, path: &str) -> Option<Git> {
        let folder = self.checkout.dir.join(path);
        if folder.join(".git").exists() {
            return Some(self.checkout.in_dir(&folder));
        }
        let kept = project::shared_git_dir(&self.checkout.dir).join("modules").join(path).join("objects");
        kept.is_dir().then(|| self.git.with_objects(&kept, &[]))
    }

    /// Each renamed file's new path by its old one, and its old path by its new one.
    fn renames(&self, base: &str) -> Result<BTreeMap<String, String>> {
        let listing = self.git.bytes(&[
            "diff-tree",
            "-r",
            "-z",
            "-M",
            "--diff-filter=R",
            "--name-status",
            base,
            self.commit,
        ])?;
        let fields: Vec<_> =
            nul_separated(&listing).map(|field| String::from_utf8_lossy(field).into_owned()).collect();
        let both_ways =
            |[_, old, new]: &[String; 3]| [(old.clone(), new.clone()), (new.clone(), old.clone())];
        Ok(fields.as_chunks().0.iter().flat_map(both_ways).collect())
    }

    /// Under `ident` or a filter, the worktree shows other text than the commit holds. A worker can write there, so a
    /// file counts only if git turns it back into the commit's. A link's text is its target, as in the diff.
    fn look_in_the_worktree(&self, open: &mut [Open]) {
        open.sort_by(|a, b| a.path.cmp(&b.path));
        for citing in open.chunk_by_mut(|a, b| a.path == b.path) {
            let path = citing[0].path.clone();
            let file = self.worktree.path().join(&path);
            let bytes = match file.read_link() {
                Ok(target) => Some(target.into_os_string().into_vec()),
                Err(_) if citing[0].cited.cites_a_missing_file() => None,
                Err(_) => files::read_up_to(&file, limits::RESULT_BYTES).ok(),
            };
            let Some(bytes) = bytes else { continue };
            let source = self.source(&path, &bytes);
            let mut is_unchanged = None;
            for each in citing {
                let mut checked = each.cited.clone();
                evidence::check(&mut checked, &source);
                if checked.is_sound()
                    && *is_unchanged.get_or_insert_with(|| self.is_checkout_of(&path, &bytes))
                {
                    *each.cited = checked;
                }
            }
        }
    }

    fn is_checkout_of(&self, path: &str, bytes: &[u8]) -> bool {
        let hashed = self.worktree.git().feed(&["hash-object", "--stdin", "--path", path], bytes);
        let stored = self.git.run(&["rev-parse", "--verify", &format!("{}:{path}", self.commit)]);
        matches!((hashed, stored), (Ok(hashed), Ok(stored)) if hashed.trim_ascii() == stored.as_bytes())
    }
}

impl Open<'_> {
    /// Line numbers alone are never taken to mean another version of a file that exists.
    fn may_be_elsewhere(&self) -> bool {
        self.cited.quote.is_some() || self.cited.cites_a_missing_file()
    }
}
