//! okstra's branches in the user's repository, and the commits that it keeps in its own.

use super::Git;
use crate::support::error::{Error, Kind, Result};

impl Git {
    /// Refuses a branch that is checked out, since moving it would change that checkout.
    pub fn require_free(&self, branch: &str) -> Result<()> {
        let Some(path) = self.holder_of(branch)? else { return Ok(()) };
        let fact = format!("the branch {branch} is checked out in {path}, and okstra must move it");
        Err(Error::new(Kind::Refused, fact).hint("Switch that checkout to another branch."))
    }

    /// Moves one of okstra's branches in the user's repository. Commits that this drops from it stay there, under
    /// `refs/okstra/replaced/`.
    pub fn publish_branch(&self, branch: &str, to: &str) -> Result<()> {
        let tip = self.branch_tip(branch)?;
        if tip.as_deref() == Some(to) {
            return Ok(());
        }
        self.require_free(branch)?;
        let private = self.private()?;
        private.publish(to)?;
        if let Some(tip) = &tip
            && !self.contains(to, tip)?
        {
            private.user.run(&["update-ref", &format!("refs/okstra/replaced/{tip}"), tip])?;
        }
        let reference = format!("refs/heads/{branch}");
        private.user.run(&["update-ref", &reference, to, tip.as_deref().unwrap_or("")]).map(drop)
    }

    /// Keeps a commit in okstra's repository, whatever becomes of the branches and of the worktree that made it.
    pub fn keep_commit(&self, name: &str, commit: &str) -> Result<()> {
        let private = self.private()?;
        let mut borrowed = vec![private.user_objects()];
        borrowed.extend(self.worktree.as_deref().map(|(worktree, _)| worktree.git_folder().join("objects")));
        let borrowed: Vec<_> = borrowed.iter().map(|path| path.as_path()).collect();
        private.keep(&private.joint_git()?.with_objects(&private.objects(), &borrowed), name, commit)
    }

    /// The commit that was kept under this name.
    pub fn kept(&self, name: &str) -> Result<Option<String>> {
        self.private()?.git()?.commit(&format!("refs/okstra/{name}"))
    }
}
