//! The snapshot as read-only workers see it: with no link that leads out of it, and without what the change did to the
//! files that instruct an agent CLI or hide files from it. Diffs and citations use the snapshot itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::partial::NotDownloaded;
use super::snapshot::commit_tree;
use super::{Git, nul_separated};
use crate::support::error::{Error, Result};
use crate::support::{files, new_id};

/// Files and folders, at any depth, from which some agent CLI takes instructions, skills or settings.
const AGENT_FILES: &[&str] = &[
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "CONTEXT.md",
    "GEMINI.md",
    "QWEN.md",
    "copilot-instructions.md",
    ".cursorrules",
    ".goosehints",
    // It can send an agent's key to another address.
    ".env",
    "opencode.json",
    "opencode.jsonc",
    ".mcp.json",
    ".agent",
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".goose",
    ".kiro",
    ".opencode",
    ".qwen",
];
/// The same, for those in `.github`.
const IN_GITHUB: &[&str] =
    &["agents", "copilot", "extensions", "hooks", "instructions", "skills", "lsp.json", "mcp.json"];
/// What these list, an agent's search tools skip, and Gemini CLI refuses to read.
const IGNORE_FILES: &[&str] = &[
    ".gitignore",
    ".ignore",
    ".rgignore",
    ".geminiignore",
    ".qwenignore",
    ".cursorignore",
    ".gooseignore",
    ".kiroignore",
];

const FILE: &str = "100644";
pub(super) const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

pub struct View {
    /// The snapshot itself, unless something had to be altered.
    pub commit: String,
    /// The agent and ignore files that the change touches.
    pub withheld: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    mode: String,
    pub id: String,
}

type Tree = BTreeMap<PathBuf, Entry>;

/// `base` is the commit before the change, if the run is about one.
pub(super) fn make(
    git: &Git,
    snapshot: &str,
    may_have_links: bool,
    base: Option<&str>,
    not_downloaded: &NotDownloaded,
    scratch: &Path,
) -> Result<View> {
    if base.is_none() && !may_have_links {
        return Ok(View { commit: snapshot.into(), withheld: Vec::new() });
    }
    let original = parse_tree(&ls_tree(git, snapshot)?)?;
    let (mut tree, mut withheld) = (original.clone(), Vec::new());
    if let Some(base) = base {
        withheld = withhold_steering(git, &mut tree, &parse_tree(&ls_tree(git, base)?)?, scratch)?;
    }
    // Reading these links would download them one at a time, so they are taken to lead out.
    for entry in tree.values_mut().filter(|entry| entry.mode == LINK && not_downloaded.contains(&entry.id)) {
        entry.mode = FILE.into();
    }
    // Such a link becomes a file that holds its target, as git makes it where links are not supported.
    for (link, target) in link_targets(git, &tree)? {
        if may_lead_out(&tree, &link, &target) {
            tree.entry(link).and_modify(|entry| entry.mode = FILE.into());
        }
    }
    if tree == original {
        return Ok(View { commit: snapshot.into(), withheld });
    }
    let tree = index_of(git, tree.iter(), scratch)?.run(&["write-tree", "--missing-ok"])?;
    let commit = commit_tree(git, &tree, Some(snapshot), "okstra: the snapshot as workers see it")?;
    Ok(View { commit, withheld })
}

/// Puts back the base's agent and ignore files, and returns those that the change touches.
fn withhold_steering(git: &Git, tree: &mut Tree, base: &Tree, scratch: &Path) -> Result<Vec<String>> {
    let changed = tree.clone();
    let (mut steering, source): (BTreeSet<_>, BTreeSet<_>) = (tree.keys().chain(base.keys()))
        .filter(|path| tree.get(*path) != base.get(*path))
        .cloned()
        .partition(|path| is_an_agent_or_ignore_file(path));
    for path in &steering {
        if let (Some(_), Some(earlier)) = (tree.remove(path), base.get(path)) {
            tree.insert(path.clone(), earlier.clone());
        }
    }
    // The base has no files for a submodule, so nothing shows whether the change touched those.
    let is_submodule = |folder: &Path| base.get(folder).is_some_and(|entry| entry.mode == SUBMODULE);
    steering.retain(|path| !path.ancestors().any(is_submodule));

    // Editing a `.gitignore` is everyday work. Such edits stay, unless they hide one more of the snapshot's files.
    let is_a_gitignore =
        |path: &Path| path.ends_with(".gitignore") && !path.parent().is_some_and(is_an_agent_or_ignore_file);
    if steering.iter().any(|path| is_a_gitignore(path)) {
        let mut with_edits = tree.clone();
        with_edits.retain(|path, _| changed.contains_key(path) || !is_a_gitignore(path));
        with_edits
            .extend(changed.into_iter().filter(|(path, _)| steering.contains(path) && is_a_gitignore(path)));
        let all: BTreeSet<_> = with_edits.keys().cloned().collect();
        if hidden(git, &with_edits, &all, scratch)?.is_subset(&hidden(git, tree, &all, scratch)?) {
            *tree = with_edits;
            steering.retain(|path| !is_a_gitignore(path));
        }
    }

    let mut unsafe_to_keep = drawing_on(git, tree, &source)?;
    unsafe_to_keep.extend(hiding(git, tree, &source, scratch)?);
    tree.retain(|path, _| !unsafe_to_keep.contains(path));
    Ok(steering.iter().map(|path| path.to_string_lossy().into()).collect())
}

/// In any letter case, since a CLI on macOS finds it in any.
fn is_one_of(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

fn has_name(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| is_one_of(names, name))
}

fn is_an_agent_or_ignore_file(path: &Path) -> bool {
    let mut steps = path.iter().zip(path.iter().skip(1));
    has_name(path, IGNORE_FILES)
        || path.iter().any(|name| is_one_of(AGENT_FILES, name))
        || steps.any(|(folder, name)| folder.eq_ignore_ascii_case(".github") && is_one_of(IN_GITHUB, name))
}

/// Agent files that take in a changed file: through a link, or through the `@path` imports of GEMINI.md.
fn drawing_on(git: &Git, tree: &Tree, changed: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    for (start, entry) in tree.iter().filter(|(path, _)| is_an_agent_or_ignore_file(path)) {
        let has_imports = has_name(start, &["GEMINI.md", "QWEN.md"]);
        if entry.mode != LINK && !has_imports {
            continue;
        }
        let (mut unread, mut visited) = (vec![start.clone()], BTreeSet::new());
        while let Some(path) = unread.pop() {
            if changed.range(path.clone()..).next().is_some_and(|next| next.starts_with(&path)) {
                found.insert(start.clone());
                break;
            }
            if let Some(entry) = tree.get(&path).filter(|_| visited.insert(path.clone())) {
                let targets = references(git, entry, has_imports)?;
                unread.extend(targets.iter().filter_map(|target| inside(&path, target)));
            }
        }
    }
    Ok(found)
}

fn references(git: &Git, entry: &Entry, has_imports: bool) -> Result<Vec<PathBuf>> {
    let content = || git.run(&["cat-file", "blob", &entry.id]);
    Ok(match entry.mode.as_str() {
        LINK => vec![content()?.into()],
        mode if has_imports && mode != SUBMODULE => {
            content()?.split_whitespace().filter_map(|word| word.strip_prefix('@')).map(Into::into).collect()
        }
        _ => Vec::new(),
    })
}

/// The ignore files above any changed file that they hide, such as one added with `git add --force`.
fn hiding(git: &Git, tree: &Tree, changed: &BTreeSet<PathBuf>, scratch: &Path) -> Result<Vec<PathBuf>> {
    let hidden = hidden(git, tree, changed, scratch)?;
    Ok(ignore_files_above(tree, &hidden).into_iter().map(|(path, _)| path.clone()).collect())
}

fn ignore_files_above<'a>(tree: &'a Tree, paths: &BTreeSet<PathBuf>) -> Vec<(&'a PathBuf, &'a Entry)> {
    let folders: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors()).collect();
    let is_above = |path: &Path| path.parent().is_some_and(|folder| folders.contains(folder));
    (tree.iter())
        .filter(|(path, entry)| has_name(path, IGNORE_FILES) && entry.mode != SUBMODULE && is_above(path))
        .collect()
}

/// Those of `paths` that the tree's ignore files hide.
fn hidden(git: &Git, tree: &Tree, paths: &BTreeSet<PathBuf>, scratch: &Path) -> Result<BTreeSet<PathBuf>> {
    let ignore_files = ignore_files_above(tree, paths);
    if ignore_files.is_empty() {
        return Ok(BTreeSet::new());
    }
    // Git matches the patterns, in a folder that has them all as `.gitignore` files.
    let top = scratch.join(format!("ignores-{}", new_id()));
    let mut patterns: BTreeMap<PathBuf, Vec<u8>> = BTreeMap::new();
    for ((path, _), content) in ignore_files.iter().zip(contents(git, &ignore_files)?) {
        let joined = patterns.entry(top.join(path).with_file_name(".gitignore")).or_default();
        joined.extend(content.into_iter().chain(*b"\n"));
    }
    patterns.iter().try_for_each(|(path, content)| files::write(path, content))?;
    let index = index_of(git, paths.iter().filter_map(|path| tree.get_key_value(path)), scratch)?;
    let ignored = ["ls-files", "-z", "--cached", "--ignored", "--exclude-per-directory=.gitignore"];
    let index = index.with_var("GIT_DIR", Path::new(&git.run(&["rev-parse", "--absolute-git-dir"])?));
    let hidden = (index.in_dir(&top).with_var("GIT_WORK_TREE", &top))
        .bytes(&[&["-c", "core.ignoreCase=true"], &ignored[..]].concat())?;
    Ok(nul_separated(&hidden).map(|path| as_path(path).to_owned()).collect())
}

/// A link to a folder higher up counts too: a path through it with `..` can look inside, and be outside.
fn may_lead_out(tree: &Tree, link: &Path, target: &Path) -> bool {
    let Some(place) = inside(link, target) else { return true };
    let is_a_file = tree.get(&place).is_some_and(|entry| entry.mode != LINK && entry.mode != SUBMODULE);
    !is_a_file && place.iter().count() < link.iter().count()
}

/// Where `target`, named in `file`, lies in the tree. `None` if it may lie outside.
///
/// A `..` after a name is refused, since that name may be a link. So no chain of accepted links can lead out.
fn inside(file: &Path, target: &Path) -> Option<PathBuf> {
    let (mut place, mut has_descended) = (file.parent()?.to_owned(), false);
    for part in target.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if !has_descended && place.pop() => {}
            Component::Normal(name) if !name.as_bytes().contains(&0) => {
                place.push(name);
                has_descended = true;
            }
            _ => return None,
        }
    }
    Some(place)
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn ls_tree(git: &Git, commit: &str) -> Result<Vec<u8>> {
    git.bytes(&["ls-tree", "-r", "-z", "--full-tree", commit])
}

pub(super) fn parse_tree(listing: &[u8]) -> Result<Tree> {
    let entry = |line: &[u8]| {
        let tab = line.iter().position(|byte| *byte == b'\t')?;
        let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ').map(String::from);
        Some((as_path(&line[tab + 1..]).to_owned(), Entry { mode: fields.next()?, id: fields.nth(1)? }))
    };
    nul_separated(listing).map(entry).collect::<Option<_>>().ok_or_else(|| unreadable("ls-tree"))
}

fn link_targets(git: &Git, tree: &Tree) -> Result<Vec<(PathBuf, PathBuf)>> {
    let links: Vec<_> = tree.iter().filter(|(_, entry)| entry.mode == LINK).collect();
    let targets = links.iter().zip(contents(git, &links)?);
    Ok(targets.map(|((link, _), target)| (link.to_path_buf(), as_path(&target).into())).collect())
}

fn contents(git: &Git, entries: &[(&PathBuf, &Entry)]) -> Result<Vec<Vec<u8>>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let ids: String = entries.iter().map(|(_, entry)| format!("{}\n", entry.id)).collect();
    let answers = git.feed(&["cat-file", "--batch=%(objectsize)"], ids.as_bytes())?;
    let mut rest = &answers[..];
    let mut next_content = || {
        let (size, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
        let size: usize = str::from_utf8(size).ok()?.trim_end().parse().ok()?;
        rest = after.get(size + 1..)?;
        Some(after[..size].to_vec())
    };
    entries.iter().map(|_| next_content()).collect::<Option<_>>().ok_or_else(|| unreadable("cat-file"))
}

fn unreadable(command: &str) -> Error {
    Error::internal(format!("the output of `git {command}` cannot be read"))
}

/// Git with a new index that holds only these entries.
fn index_of<'a>(
    git: &Git,
    entries: impl Iterator<Item = (&'a PathBuf, &'a Entry)>,
    scratch: &Path,
) -> Result<Git> {
    let index = git.with_var("GIT_INDEX_FILE", &scratch.join(format!("index-{}", new_id())));
    let mut lines = Vec::new();
    for (path, Entry { mode, id }) in entries {
        lines.extend([format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }
    index.feed(&["update-index", "-z", "--index-info"], &lines)?;
    Ok(index)
}
