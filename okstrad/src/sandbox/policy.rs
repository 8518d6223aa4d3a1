//! What a confined command may reach, and the same resolved against this machine's files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Everything else is out of reach. Where paths nest the deepest decides, but nothing in a writable folder is made
/// read-only. A path that does not exist is ignored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Kept out of reach even inside a folder that is granted.
    pub hidden: Vec<PathBuf>,
    pub network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    Hidden,
    Read,
    Write,
}

#[derive(Default)]
pub(super) struct Layout {
    /// By real path, parents first. Each differs from what it would inherit.
    pub rules: BTreeMap<PathBuf, Rule>,
    /// The symbolic links on the way to the granted paths, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl Policy {
    pub(super) fn layout(&self) -> Layout {
        let (mut layout, mut wanted) = (Layout::default(), BTreeMap::new());
        for (paths, rule) in
            [(&self.hidden, Rule::Hidden), (&self.read, Rule::Read), (&self.write, Rule::Write)]
        {
            for path in paths {
                let Ok(real) = path.canonicalize() else { continue };
                if rule != Rule::Hidden && real != *path {
                    layout.note_links(path, MAX_LINKS);
                }
                wanted.insert(real, rule);
            }
        }
        for (path, rule) in wanted {
            let inherited = layout.rule_for(&path);
            if rule != inherited && (rule, inherited) != (Rule::Read, Rule::Write) {
                layout.rules.insert(path, rule);
            }
        }
        layout
    }

    pub fn can_read(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.layout().rule_for(&real) != Rule::Hidden)
    }
}

impl Layout {
    pub fn rule_for(&self, real: &Path) -> Rule {
        real.ancestors().find_map(|path| self.rules.get(path).copied()).unwrap_or(Rule::Hidden)
    }

    fn note_links(&mut self, path: &Path, depth: usize) {
        for step in path.ancestors() {
            let (Ok(target), Some(parent), Some(name)) =
                (fs::read_link(step), step.parent(), step.file_name())
            else {
                continue;
            };
            let Ok(parent) = parent.canonicalize() else { continue };
            if self.links.insert(parent.join(name), target.clone()).is_none() && depth > 0 {
                self.note_links(&parent.join(target), depth - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn the_deepest_rule_decides_and_links_are_resolved() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        ["tools/keys/public", "work/docs", "other"]
            .iter()
            .for_each(|path| fs::create_dir_all(top.join(path)).unwrap());
        symlink("tools", top.join("current")).unwrap();
        symlink("current", top.join("latest")).unwrap();
        let below = |paths: &[&str]| paths.iter().map(|path| top.join(path)).collect();
        let policy = Policy {
            read: below(&["latest", "tools/keys/public", "work/docs", "absent"]),
            write: below(&["work"]),
            hidden: below(&["current/keys", "other"]),
            network: false,
        };
        let layout = policy.layout();
        let rules: Vec<_> = layout
            .rules
            .iter()
            .map(|(path, rule)| format!("{} {rule:?}", path.strip_prefix(&top).unwrap().display()))
            .collect();
        assert_eq!(rules, ["tools Read", "tools/keys Hidden", "tools/keys/public Read", "work Write"]);
        assert_eq!(Vec::from_iter(layout.links.into_keys()), below(&["current", "latest"]));
        assert!(
            policy.can_read(&top.join("latest/keys/public")) && !policy.can_read(&top.join("latest/keys"))
        );
    }
}
