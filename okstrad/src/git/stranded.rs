//! Finds the work in a worktree that `git add --all` would miss: hidden, ignored, or inside another repository.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::Path;

use super::history::nul_separated_strings;
use super::worktree::Worktree;
use super::{Git, nul_separated};
use crate::engine::planning::plan::covers;
use crate::engine::stages::stranded::{self, Cause, Stranded};
use crate::support::error::{IoContext, Result};
use crate::support::files;

const GITLINK_MODE: &str = "160000";
const PLAN_FILE: &str = "okstra-planned.json";
/// Git looks as far for a NUL when it tells text from binary.
const SNIFFED_BYTES: u64 = 8000;

pub(super) fn nul_terminated<'a>(paths: impl IntoIterator<Item = &'a String>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.bytes().chain([0])).collect()
}

/// The inode's time, which `mv` and `cp -p` cannot carry over.
fn changed_at(path: &Path) -> Option<(i64, i64)> {
    path.symlink_metadata().ok().map(|found| (found.ctime(), found.ctime_nsec()))
}

fn is_text(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && fs::File::open(path).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start)).is_ok()
        && !start.contains(&0)
}

/// The gitlinks that a `--raw -z` diff or log adds or moves, as path and commit.
fn new_gitlinks(raw: &[u8]) -> Vec<(String, String)> {
    let mut links = Vec::new();
    for entry in nul_separated_strings(raw).chunks(2) {
        if let [header, path] = entry
            && let [_, GITLINK_MODE, _, commit, _] = header.split_whitespace().collect::<Vec<_>>()[..]
        {
            links.push((path.clone(), commit.into()));
        }
    }
    links
}

impl Worktree {
    /// Records the stage's planned paths, so that whoever saves this worktree later does not take them for build output.
    pub fn note_planned(&self, paths: &[String]) -> Result<()> {
        files::write_json(&self.git_folder().join(PLAN_FILE), &paths)
    }

    fn planned(&self) -> Result<Vec<String>> {
        Ok(files::read_json(&self.git_folder().join(PLAN_FILE))?.unwrap_or_default())
    }

    /// Clears the marks that make git overlook an edit. A file that a sparse checkout left out stays out.
    pub(super) fn reveal_hidden_edits(&self) -> Result<()> {
        let (git, mut hidden) = (self.git(), Vec::new());
        for entry in nul_separated_strings(&git.bytes(&["ls-files", "-z", "-v"])?) {
            let Some((tag, path)) = entry.split_once(' ') else { continue };
            if tag == "h" || (["S", "s"].contains(&tag) && changed_at(&self.path().join(path)).is_some()) {
                hidden.push(path.to_owned());
            }
        }
        if hidden.is_empty() {
            return Ok(());
        }
        files::remove(&self.git_folder().join("index.lock"))?;
        for unmark in ["--no-assume-unchanged", "--no-skip-worktree"] {
            git.feed(&["update-index", unmark, "-z", "--stdin"], &nul_terminated(&hidden))?;
        }
        Ok(())
    }

    /// `git add --update`, less the gitlinks that are new since `start` and cannot be fetched.
    pub(super) fn add_tracked(&self, index: &Git, start: &str) -> Result<()> {
        index.add_edits(start)?;
        let links = self.unfetchable_links(index, &["diff", "--cached", "--no-ext-diff", start])?;
        if !links.is_empty() {
            let reset = [
                "--literal-pathspecs",
                "reset",
                "-q",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
                start,
            ];
            index.feed(&reset, &nul_terminated(&links))?;
        }
        Ok(())
    }

    /// That, and the untracked files that are not local.
    pub(super) fn add_files(&self, index: &Git, start: &str) -> Result<()> {
        self.add_tracked(index, start)?;
        // Last, since a gitlink hides the files of a folder whose `.git` has since been removed.
        let untracked = index.bytes(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let is_local = self.is_local()?;
        let wanted = nul_separated(&untracked)
            .filter(|path| !path.ends_with(b"/") && !is_local(&String::from_utf8_lossy(path)));
        let wanted: Vec<u8> = wanted.flat_map(|path| [path, b"\0"].concat()).collect();
        index.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &wanted).map(drop)
    }

    /// Copies the stranded files to `folder`, with the history of each nested repository and the commits that were
    /// made in each submodule.
    pub(super) fn copy_stranded(&self, index: &Git, folder: &Path) -> Result<()> {
        let (mut paths, mut submodules) = (BTreeSet::new(), BTreeSet::new());
        for file in self.stranded_from(index)? {
            submodules.extend((file.cause == Cause::Submodule).then(|| file.root.clone()));
            paths.extend((file.cause == Cause::NestedRepository).then(|| format!("{}/.git", file.root)));
            paths.extend(Some(file.path).filter(|path| !self.is_folder(path)));
        }
        for path in &paths {
            let from = self.path().join(path);
            copy_all(&from, &folder.join(path)).while_trying("copy", &from)?;
        }
        for root in &submodules {
            let Some(module) = self.submodule(root) else { continue };
            // It fails in a repository with no commit.
            let patches = module.patches(&["HEAD", "--branches", "--not", "--remotes"]).unwrap_or_default();
            if !patches.is_empty() {
                files::write(&folder.join(format!("{root}.commits.patch")), patches)?;
            }
        }
        Ok(())
    }

    /// The paths of the gitlinks that this `diff` or `log` brings in, and that a clone could not fetch.
    pub(super) fn unfetchable_links(&self, git: &Git, command: &[&str]) -> Result<Vec<String>> {
        let raw = ["--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=dirty", "--"];
        let links = new_gitlinks(&git.bytes(&[command, &raw].concat())?);
        let unfetchable = links.into_iter().filter(|(path, commit)| !self.can_be_fetched(path, commit));
        Ok(unfetchable.map(|(path, _)| path).collect())
    }

    fn can_be_fetched(&self, path: &str, commit: &str) -> bool {
        let holders = ["for-each-ref", "--count=1", "--contains", commit, "refs/remotes"];
        self.submodule(path).is_some_and(|module| module.run(&holders).is_ok_and(|found| !found.is_empty()))
    }

    /// The submodules that are at another commit than `index` records.
    fn moved_submodules(&self, index: &Git) -> Result<Vec<String>> {
        // The diff gives no commit for the worktree's side, so every one counts as unfetchable.
        self.unfetchable_links(index, &["diff", "--no-ext-diff", "--diff-filter=M"])
    }

    /// Checks the files of `commit` out. A submodule follows, since `add_files` would otherwise commit its move back.
    /// One that a worker has moved holds their work, and stays.
    pub(super) fn check_out_with_submodules(&self, commit: &str) -> Result<()> {
        let git = self.git();
        let moved_by_a_worker = self.moved_submodules(&git)?;
        git.run(&["read-tree", "-u", "--reset", commit])?;
        for path in self.moved_submodules(&git)?.iter().filter(|path| !moved_by_a_worker.contains(path)) {
            let Some(module) = self.submodule(path) else { continue };
            let wanted = git.run(&["rev-parse", &format!("{commit}:{path}")])?;
            if module.commit(&wanted)?.is_none() {
                module.run(&["fetch", "--quiet", "origin", &wanted])?;
            }
            module.run(&["checkout", "--quiet", "--detach", "--recurse-submodules", &wanted])?;
        }
        Ok(())
    }

    /// The repository at `path`, if it is checked out and `.gitmodules` says where it comes from.
    fn submodule(&self, path: &str) -> Option<Git> {
        let folder = self.path().join(path);
        let is_listed =
            ["config", "--file", ".gitmodules", "--fixed-value", "--get-regexp", r"\.path$", path];
        let is_in_place = folder.canonicalize().is_ok_and(|real| real == folder);
        (is_in_place && folder.join(".git").exists() && self.git().run(&is_listed).is_ok()).then(|| {
            let module = self.git().in_dir(&folder).with_var("GIT_WORK_TREE", &folder);
            module.with_var("GIT_DIR", &folder.join(".git"))
        })
    }

    fn is_folder(&self, path: &str) -> bool {
        self.path().join(path).symlink_metadata().is_ok_and(|found| found.is_dir())
    }

    /// The work here that cannot be committed. Build output is not work, nor is what sync and set-up left.
    pub fn stranded(&self) -> Result<Vec<Stranded>> {
        self.stranded_from(&self.git())
    }

    fn stranded_from(&self, index: &Git) -> Result<Vec<Stranded>> {
        let (planned, is_local) = (self.planned()?, self.is_local()?);
        let set_up_at = changed_at(&self.local_list());
        let mut found = Vec::new();
        let lent = self.lent_paths()?.unwrap_or_default();
        for (root, cause) in self.places_out_of_reach(index)? {
            if lent.iter().any(|path| covers(path, &root)) {
                continue;
            }
            let cause =
                if is_local(&root) || is_local(&format!("{root}/")) { Cause::Provided } else { cause };
            for path in self.files_in_place(&root, cause, &planned)? {
                let file = self.path().join(&path);
                let is_as_set_up = changed_at(&file).is_some_and(|changed| Some(changed) <= set_up_at);
                if !is_as_set_up {
                    found.push(Stranded { is_text: is_text(&file), path, root: root.clone(), cause });
                }
            }
        }
        // A submodule that was moved, with no file to show for it. `add_files` stages every move that can be fetched.
        for root in self.moved_submodules(index)? {
            if found.iter().all(|file| file.root != root) {
                found.push(Stranded { path: root.clone(), root, cause: Cause::Submodule, is_text: false });
            }
        }
        found.retain(|file| file.is_worth_keeping(&planned));
        Ok(found)
    }

    /// Ignored files and folders, nested repositories and submodules.
    fn places_out_of_reach(&self, index: &Git) -> Result<Vec<(String, Cause)>> {
        let mut places = Vec::new();
        for entry in status(index, "--ignored=matching")? {
            if let Some(path) = entry.strip_prefix("!! ") {
                places.push((path.trim_end_matches('/').into(), Cause::Ignored));
            } else if let Some(folder) = entry.strip_prefix("?? ").and_then(|path| path.strip_suffix('/')) {
                places.push((folder.into(), Cause::NestedRepository));
            }
        }
        for entry in nul_separated_strings(&index.bytes(&["ls-files", "-z", "--stage"])?) {
            if let Some((_, path)) = entry.strip_prefix(GITLINK_MODE).and_then(|rest| rest.split_once('\t')) {
                places.push((path.into(), Cause::Submodule));
            }
        }
        Ok(places)
    }

    fn files_in_place(&self, root: &str, cause: Cause, planned: &[String]) -> Result<BTreeSet<String>> {
        let mut paths = BTreeSet::new();
        let Some(module) = (cause == Cause::Submodule).then(|| self.submodule(root)).flatten() else {
            // A repository is work wherever it lies, as under `vendor/`.
            let is_a_repository = matches!(cause, Cause::NestedRepository | Cause::Submodule);
            if is_a_repository || !self.is_in_build_output("", root, planned) {
                self.walk(root, planned, &mut paths);
            }
            return Ok(paths);
        };
        let unpublished = ["log", "--format=", "--name-only", "-z", "HEAD", "--not", "--remotes", "--"];
        // The log fails in a repository with no commit.
        let mut changed = nul_separated_strings(&module.bytes(&unpublished).unwrap_or_default());
        changed.extend(
            status(&module, "--ignored=no")?.iter().filter_map(|entry| entry.get(3..)).map(String::from),
        );
        let inside = format!("{root}/");
        for path in changed.iter().map(|path| path.trim_end_matches('/')) {
            if !self.is_in_build_output(&inside, path, planned) {
                self.walk(&format!("{inside}{path}"), planned, &mut paths);
            }
        }
        Ok(paths)
    }

    /// Whether `path`, which is relative to `prefix`, or one of its folders is build output.
    fn is_in_build_output(&self, prefix: &str, path: &str, planned: &[String]) -> bool {
        let exists = |path: &str| self.path().join(path).exists();
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        folders.any(|each| stranded::is_build_output(&format!("{prefix}{each}"), planned, exists))
    }

    /// Adds the files at or under `path`, and never enters a folder of build output.
    fn walk(&self, path: &str, planned: &[String], found: &mut BTreeSet<String>) {
        let exists = |path: &str| self.path().join(path).exists();
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            let full = self.path().join(&path);
            if self.is_folder(&path) {
                // In an output folder that the plan reaches into, only the planned paths are work.
                let is_output = stranded::is_build_output(&path, &[], exists);
                for entry in fs::read_dir(&full).into_iter().flatten().flatten() {
                    let inner = format!("{path}/{}", entry.file_name().to_string_lossy());
                    let is_planned = stranded::leads_to_planned(&inner, planned)
                        || planned.iter().any(|each| covers(each, &inner));
                    if !stranded::is_build_output(&inner, planned, exists) && (!is_output || is_planned) {
                        pending.push(inner);
                    }
                }
            } else if full.is_file() || full.is_symlink() {
                found.insert(path);
            }
        }
    }

    /// The stranded files that the stage is incomplete without. An ignored file that `clean` has too, a
    /// checkout of the commit in which the set-up and the plan's commands ran, is their output.
    pub fn missing_from_commit(&self, clean: Option<&Worktree>) -> Result<Vec<Stranded>> {
        let (planned, mut missing) = (self.planned()?, Vec::new());
        for file in self.stranded()? {
            let here = self.path().join(&file.path);
            // A command may have left a link there, to a pipe or an endless device.
            let made = clean.map(|clean| clean.path().join(&file.path)).filter(|made| made.is_file());
            let made = made.and_then(|made| fs::read(made).ok());
            let is_the_same = made.as_ref().is_some_and(|made| files::holds(&here, made));
            let is_output = match file.cause {
                // A generator may write the time or its folder into it. A file that the plan names is meant as work.
                Cause::Ignored => is_the_same || (made.is_some() && !planned.contains(&file.path)),
                Cause::Provided => is_the_same,
                Cause::NestedRepository | Cause::Submodule => false,
            };
            if is_the_same && file.cause == Cause::Ignored {
                // Or it would be saved as work when the stage ends.
                files::remove(&here)?;
            } else if !is_output && file.is_needed(&planned) {
                missing.push(file);
            }
        }
        Ok(missing)
    }
}

/// Entries of the form `XY path`. What is inside submodules is left out.
pub(super) fn status(git: &Git, ignored: &str) -> Result<Vec<String>> {
    let all =
        ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"];
    Ok(nul_separated_strings(&git.bytes(&[&all[..], &[ignored]].concat())?))
}

fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    let mut folders = fs::DirBuilder::new();
    folders.recursive(true).mode(0o700).create(to.parent().unwrap_or(to))?;
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_dir() {
        folders.create(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_all(&from.join(&name), &to.join(&name))?;
        }
    } else if kind.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if kind.is_file() {
        fs::copy(from, to)?;
    }
    Ok(())
}
