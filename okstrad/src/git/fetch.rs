//! Fetches a pull request's commits into okstra's own repository. The user's gains no ref and no object.

use super::Git;
use crate::support::error::{Error, Kind, Result};

const FETCH: &[&str] =
    &["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=", "--"];

impl Git {
    /// Gets the commits with these ids from the repository `owner/name` on `site`. It tries the user's remotes of that
    /// name first, which may have their own keys. This is a git `with_snapshots`.
    pub fn fetch_commits(&self, site: &str, repository: &str, commits: &[&str]) -> Result<()> {
        if let Some(other) = commits.iter().find(|id| !id.chars().all(|c| c.is_ascii_hexdigit())) {
            return Err(Error::new(Kind::InvalidInput, format!("{other:?} is not a commit's id")));
        }
        let _held = self.private()?.hold_objects()?;
        let git = self
            .clone()
            // Loose, so that `gc` can free them.
            .with_setting("fetch.unpackLimit", "1000000000")
            .with_setting("fetch.writeCommitGraph", "false")
            .with_setting("http.lowSpeedLimit", "1")
            .with_setting("http.lowSpeedTime", "120");
        let fetch_from = |git: &Git, source: &str| git.run(&[FETCH, &[source], commits].concat()).map(drop);
        if self.remotes_of(repository)?.iter().any(|remote| fetch_from(&git, remote).is_ok()) {
            return Ok(());
        }
        // The user's own helpers are left out, since git would have them store gh's token.
        let git = git
            .with_setting("credential.helper", "")
            .with_setting("credential.helper", "!gh auth git-credential");
        fetch_from(&git, &format!("{site}/{repository}.git"))
            .map_err(|error| error.hint("The pull request could not be fetched. Check `gh auth status`."))
    }

    fn remotes_of(&self, repository: &str) -> Result<Vec<String>> {
        let (listing, wanted) = (self.run(&["remote", "--verbose"])?, repository.to_lowercase());
        let of_it = |line: &str| {
            let (name, rest) = line.split_once('\t')?;
            let url = rest.split_once(" (fetch)")?.0.to_lowercase();
            let site = url.trim_end_matches('/').trim_end_matches(".git").strip_suffix(&wanted)?;
            site.ends_with(['/', ':']).then(|| name.to_owned())
        };
        Ok(listing.lines().filter_map(of_it).collect())
    }
}
