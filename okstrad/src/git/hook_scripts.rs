//! The tracked scripts that the user's commit hooks call. A stage that changes one changes what the hooks check.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Git;
use super::history::nul_separated_strings;
use super::hooks::Hooks;
use crate::support::error::Result;
use crate::support::files;

pub(super) const SCRIPT_ENDINGS: &[&str] =
    &[".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".mk"];
/// Programs, and the file from which each takes what to run.
const TASK_FILES: &[(&str, &str)] = &[
    ("npm", MANIFEST),
    ("pnpm", MANIFEST),
    ("yarn", MANIFEST),
    ("bun", MANIFEST),
    ("lint-staged", MANIFEST),
    ("make", "Makefile"),
    ("just", "justfile"),
];
const MANIFEST: &str = "package.json";
const MAX_FILES_READ: usize = 50;
const MAX_HOOK_BYTES: usize = 64 * 1024;

impl Git {
    /// Those that differ between `base` and `head`. A script counts if a hook, its settings or another script names it.
    pub fn changed_hook_scripts(&self, hooks: &Hooks, base: &str, head: &str) -> Result<Vec<String>> {
        let listing = self.bytes(&["ls-tree", "-r", "-z", "--name-only", "--full-tree", base])?;
        let tracked = BTreeSet::from_iter(nul_separated_strings(&listing));
        let mut unread: Vec<_> = tracked.iter().filter(|path| hooks.are_defined_by(path)).cloned().collect();
        for hook in &hooks.scripts {
            let content = files::read_up_to(hook, MAX_HOOK_BYTES).unwrap_or_default();
            unread.extend(named_in(&String::from_utf8_lossy(&content), "", &tracked));
        }
        let differing = self.changed_paths(base, head)?;
        let (mut seen, mut changed) = (BTreeSet::new(), Vec::new());
        while let Some(path) = unread.pop() {
            if seen.len() == MAX_FILES_READ || !seen.insert(path.clone()) {
                continue;
            }
            let (before, is_a_definition) = (self.commands_in(base, &path), hooks.are_defined_by(&path));
            let is_a_script = before.starts_with("#!")
                || SCRIPT_ENDINGS.iter().any(|ending| path.ends_with(ending))
                || TASK_FILES.iter().any(|(_, file)| path == *file);
            if is_a_script || is_a_definition {
                unread.extend(named_in(
                    &before,
                    path.rsplit_once('/').map_or("", |(folder, _)| folder),
                    &tracked,
                ));
            }
            // The hooks get a changed definition only if the plan names it.
            if is_a_script
                && !is_a_definition
                && differing.contains(&path)
                && self.commands_in(head, &path) != before
            {
                changed.push(path);
            }
        }
        changed.sort();
        Ok(changed)
    }

    /// The file's text, or of a package.json only what it runs. Empty if there is no such file.
    fn commands_in(&self, commit: &str, path: &str) -> String {
        let content = self.bytes(&["cat-file", "blob", &format!("{commit}:{path}")]).unwrap_or_default();
        if path != MANIFEST {
            return String::from_utf8_lossy(&content).into();
        }
        let manifest: Value = serde_json::from_slice(&content).unwrap_or_default();
        format!("{} {}", manifest["scripts"], manifest["lint-staged"])
    }
}

/// The tracked files that a script in `folder` names, from the top or from there. A variable may stand before one.
fn named_in(script: &str, folder: &str, tracked: &BTreeSet<String>) -> BTreeSet<String> {
    let (mut named, mut previous) = (BTreeSet::new(), "");
    for word in script.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)) {
        // As in `python -m tools.lint`.
        if std::mem::replace(&mut previous, word) == "-m" {
            let paths = [".py", "/__main__.py"].map(|ending| word.replace('.', "/") + ending);
            named.extend(paths.into_iter().filter(|path| tracked.contains(path)));
        }
        let endings = word.match_indices('/').map(|(slash, _)| &word[slash + 1..]).chain([word]);
        let paths = endings.flat_map(|ending| [ending.to_owned(), format!("{folder}/{ending}")]);
        let task_file =
            TASK_FILES.iter().find(|(program, _)| *program == word).map(|(_, file)| String::from(*file));
        named.extend(paths.chain(task_file).filter(|path| tracked.contains(path)));
    }
    named
}
