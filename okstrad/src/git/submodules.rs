//! Fills a worktree's submodules from the user's checkout, with no network.

use std::path::Path;

use super::listing::{Listing, Submodule};
use super::worktree::{PLAIN_CHECKOUT, Worktree};
use super::{Git, project};
use crate::support::error::Result;
use crate::support::{files, secrets};

impl Worktree {
    /// Each becomes a shallow repository of its own. One stays empty if the checkout lacks its commit.
    pub fn fill_submodules(&self, checkout: &Path) -> Result<()> {
        fill(&self.private.user, &self.git(), checkout)
    }
}

fn fill(plain: &Git, parent: &Git, checkout: &Path) -> Result<()> {
    if !parent.dir.join(".gitmodules").exists() {
        return Ok(());
    }
    for Submodule { commit, path } in Listing::of(parent, &[])?.submodules {
        let (source, folder) = (checkout.join(&path), parent.dir.join(&path));
        let users = plain.in_dir(&source);
        let is_in_place =
            folder.canonicalize().ok() == parent.dir.canonicalize().ok().map(|top| top.join(&path));
        if !is_in_place || project::git_dir(&source).is_none() || users.commit(&commit)?.is_none() {
            continue;
        }
        files::remove(&folder.join(".git"))?;
        let module = plain.in_dir(&folder);
        let format = if commit.len() == 40 { "--object-format=sha1" } else { "--object-format=sha256" };
        module.run(&["init", "--quiet", "--template=", format])?;
        // The ref marks the commit as published, so that only later ones count as a worker's.
        let (from, wanted) = (source.to_string_lossy(), format!("{commit}:refs/remotes/checkout/pinned"));
        let allowed = ["-c", "protocol.file.allow=always", "-c", "protocol.version=2"];
        let fetch = ["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", &from, &wanted];
        module.run(&[&allowed[..], &fetch].concat())?;
        module.run(&[PLAIN_CHECKOUT, &["checkout", "--quiet", "--force", "--detach", &commit]].concat())?;
        let url = users.run(&["config", "remote.origin.url"]).ok();
        if let Some(url) = url.filter(|url| !secrets::sets_a_credential(&format!("url = {url}"))) {
            module.run(&["remote", "add", "--", "origin", &url])?;
        }
        fill(plain, &module, &source)?;
    }
    Ok(())
}
