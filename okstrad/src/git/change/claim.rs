//! What the author says that the change does: its commit messages.

use crate::git::Git;
use crate::git::history::nul_separated_strings;
use crate::support::error::Result;

const MAX_COMMITS: &str = "--max-count=50";

impl Git {
    /// The messages of the latest commits since `base`, oldest first, each after its short id. A merge's message says
    /// nothing of the change.
    pub fn messages_since(&self, base: &str, commits: &[String]) -> Result<Vec<String>> {
        let mut args = vec!["log", "-z", "--no-merges", "--reverse", "--format=%h %B"];
        args.push(MAX_COMMITS);
        args.extend(commits.iter().map(String::as_str));
        args.extend(["--not", base, "--"]);
        Ok(nul_separated_strings(&self.bytes(&args)?))
    }
}
