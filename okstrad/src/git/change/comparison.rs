//! Lists what differs between the base and the snapshot, submodules' files included.
//!
//! It works in a throwaway repository that borrows the objects of the real ones, and has none of their settings or
//! attributes. The base's own attributes are read from its index, which needs no recent git as `--attr-source` does.

use std::collections::{BTreeSet, HashSet};
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tempfile::TempDir;

use super::Range;
use crate::git::history::{PLAIN_DIFF, nul_separated_strings};
use crate::git::listing::{Listing, Submodule};
use crate::git::{Git, project};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::files;

const SHA256_DIGITS: usize = 64;

/// A file on one side of the change.
pub struct Version {
    pub path: String,
    pub mode: String,
    pub object: String,
}

impl Version {
    pub fn is_a_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// A changed file. It has at least one version.
pub struct Entry {
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl Entry {
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.old.iter().chain(&self.new)
    }

    pub fn path(&self) -> &str {
        self.versions().last().map_or("", |version| &version.path)
    }

    pub fn keeps_its_content(&self) -> bool {
        self.old.as_ref().zip(self.new.as_ref()).is_some_and(|(old, new)| old.object == new.object)
    }
}

/// The paths to which the base's `.gitattributes` give each meaning.
#[derive(Default)]
pub struct Marks {
    pub generated: HashSet<String>,
    pub vendored: HashSet<String>,
    pub in_lfs: HashSet<String>,
    pub encrypted: HashSet<String>,
}

pub struct Comparison {
    /// Reads the objects of both sides. Its index holds the base.
    pub git: Git,
    pub entries: Vec<Entry>,
    /// Submodules that changed, and whose files cannot be compared.
    pub unavailable_submodules: BTreeSet<String>,
    pub has_uncommitted_work: bool,
    _folder: TempDir,
}

impl Comparison {
    pub fn of(range: &Range, scratch: &Path) -> Result<Self> {
        let Range { snapshots, checkout, base, committed, snapshot, part } = *range;
        fetch_old_contents(range)?;
        files::create_private_dir(scratch)?;
        let folder = tempfile::tempdir_in(scratch).while_trying("write in", scratch)?;
        let git = empty_repository(folder.path(), &checkout.env, base.len() == SHA256_DIGITS)?;
        for source in [snapshots, checkout] {
            let inside =
                |name: &str| source.run(&["rev-parse", "--git-path", name]).map(|path| source.dir.join(path));
            borrow_objects(&git, &inside("objects")?)?;
            borrow_from_modules(&git, &inside("modules")?)?;
        }

        let after = git.with_var("GIT_INDEX_FILE", &folder.path().join(".git/index-after"));
        let old_tree = tree_with_submodules(&git, base, &checkout.dir)?;
        let new_tree = tree_with_submodules(&after, &snapshot.filled, &checkout.dir)?;
        let has_uncommitted_work = tree_with_submodules(&after, committed, &checkout.dir)? != new_tree;
        let mut entries = changed(&git, &old_tree, &new_tree, "--find-renames")?;
        let mut links = changed(&git, base, &snapshot.commit, "--no-renames")?;
        for link in &mut links {
            link.old.take_if(|version| !version.is_a_submodule());
            link.new.take_if(|version| !version.is_a_submodule());
        }
        links.retain(|link| link.versions().next().is_some());

        // A link that is left in those trees is one whose commit was not found. A removal needs no commit.
        let is_still_a_submodule = |path: &str| {
            links.iter().any(|link| link.new.as_ref().is_some_and(|new| new.path == path))
                || project::git_dir(&checkout.dir.join(path)).is_some()
        };
        let is_unavailable = |entry: &&Entry| match (&entry.old, &entry.new) {
            _ if entry.keeps_its_content() => false,
            (_, Some(new)) if new.is_a_submodule() => true,
            (Some(old), _) => old.is_a_submodule() && is_still_a_submodule(&old.path),
            (None, _) => false,
        };
        let mut unavailable: BTreeSet<String> =
            entries.iter().filter(is_unavailable).map(|entry| entry.path().into()).collect();

        let listed: HashSet<&str> =
            entries.iter().flat_map(Entry::versions).map(|each| each.path.as_str()).collect();
        links.retain(|link| !listed.contains(link.path()));
        entries.extend(links);
        entries.retain(|entry| !unavailable.iter().any(|module| Path::new(entry.path()).starts_with(module)));
        entries.retain(|entry| entry.versions().any(|version| part.includes(&version.path)));
        unavailable.retain(|module| part.reaches_into(module));
        entries.sort_by(|a, b| a.path().cmp(b.path()));
        Ok(Self { git, entries, unavailable_submodules: unavailable, has_uncommitted_work, _folder: folder })
    }

    /// An unavailable submodule is asked about as a folder, with a `/` at its end.
    pub fn marks<'a>(&self, paths: impl Iterator<Item = &'a String>) -> Result<Marks> {
        let mut asked: String = paths.map(|path| format!("{path}\0")).collect();
        asked.extend(self.unavailable_submodules.iter().map(|path| format!("{path}/\0")));
        let args =
            ["check-attr", "--cached", "--stdin", "-z", "linguist-generated", "linguist-vendored", "filter"];
        let answers = self.git.feed(&args, asked.as_bytes())?;
        let answers = String::from_utf8_lossy(&answers);
        let fields: Vec<_> = answers.split('\0').collect();
        let mut marks = Marks::default();
        for [path, attribute, value] in fields.as_chunks().0 {
            let marked = match (*attribute, *value) {
                ("linguist-generated", "set" | "true") => &mut marks.generated,
                ("linguist-vendored", "set" | "true") => &mut marks.vendored,
                ("filter", "lfs") => &mut marks.in_lfs,
                // git-crypt's filters, with or without the name of a key, and transcrypt's.
                ("filter", name) if name.starts_with("git-crypt") || name.starts_with("crypt") => {
                    &mut marks.encrypted
                }
                _ => continue,
            };
            marked.insert((*path).into());
        }
        Ok(marks)
    }
}

/// A partial clone may lack the old side of a changed file. A diff in it fetches those, and no others.
fn fetch_old_contents(range: &Range) -> Result<()> {
    let Range { checkout, base, committed, .. } = *range;
    if checkout.succeeds(&["config", "--get-regexp", r"^remote\..*\.promisor$"])? {
        checkout.run(&[PLAIN_DIFF, &["--shortstat", base, committed, "--"]].concat())?;
    }
    Ok(())
}

fn empty_repository(folder: &Path, callers: &Env, uses_sha256: bool) -> Result<Git> {
    let mut env = Env::default();
    callers
        .iter()
        .filter(|(name, _)| !name.starts_with("GIT_"))
        .for_each(|(name, value)| env.set(name, value));
    env.set("HOME", folder.display());
    env.set("XDG_CONFIG_HOME", folder.display());
    env.set("GIT_CONFIG_NOSYSTEM", 1);
    env.set("GIT_ATTR_NOSYSTEM", 1);
    env.set("GIT_DEFAULT_HASH", if uses_sha256 { "sha256" } else { "sha1" });
    let git = Git::new(folder, &env);
    git.run(&["init", "--quiet", "--template="])?;
    Ok(git)
}

fn borrow_objects(git: &Git, objects: &Path) -> Result<()> {
    let list = git.dir.join(".git/objects/info/alternates");
    let line = [objects.as_os_str().as_bytes(), b"\n"].concat();
    let file = OpenOptions::new().create(true).append(true).open(&list);
    file.and_then(|mut file| file.write_all(&line)).while_trying("write", &list)
}

/// Git keeps a submodule's repository here even after the submodule is removed or moved.
fn borrow_from_modules(git: &Git, folder: &Path) -> Result<()> {
    if folder.join("HEAD").is_file() {
        borrow_objects(git, &folder.join("objects"))?;
        return borrow_from_modules(git, &folder.join("modules"));
    }
    let children = std::fs::read_dir(folder).into_iter().flatten().flatten();
    children
        .filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()))
        .try_for_each(|child| borrow_from_modules(git, &child.path()))
}

/// The tree of `commit`, with the files of each submodule whose commit can be found in place of its link.
fn tree_with_submodules(index: &Git, commit: &str, checkout: &Path) -> Result<String> {
    index.run(&["read-tree", commit])?;
    let mut tried = HashSet::new();
    loop {
        let mut submodules = Listing::of(index, &[])?.submodules;
        submodules.retain(|module| tried.insert(module.path.clone()));
        if submodules.is_empty() {
            return index.run(&["write-tree", "--missing-ok"]);
        }
        for Submodule { commit, path } in submodules {
            if let Some(own) = project::git_dir(&checkout.join(&path)) {
                borrow_objects(index, &project::common_dir(&own).join("objects"))?;
            }
            if index.commit(&commit)?.is_some() {
                index.run(&["update-index", "--force-remove", "--", &path])?;
                index.run(&["read-tree", &format!("--prefix={path}/"), &commit])?;
            }
        }
    }
}

fn changed(git: &Git, old: &str, new: &str, renames: &str) -> Result<Vec<Entry>> {
    let listing =
        git.bytes(&["diff-tree", "-r", "-z", "--ignore-submodules=none", renames, old, new, "--"])?;
    let mut fields = nul_separated_strings(&listing).into_iter();
    let mut entries = Vec::new();
    while let (Some(summary), Some(old_path)) = (fields.next(), fields.next()) {
        let summary: Vec<_> = summary.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_object, new_object, status] = summary[..] else { continue };
        let new_path =
            if status.starts_with('R') { fields.next().unwrap_or_default() } else { old_path.clone() };
        let version = |path, mode: &str, object: &str| {
            (mode != "000000").then(|| Version { path, mode: mode.into(), object: object.into() })
        };
        entries.push(Entry {
            old: version(old_path, old_mode, old_object),
            new: version(new_path, new_mode, new_object),
        });
    }
    Ok(entries)
}
