//! Which repository a pull request is opened in, where that may not be the one that is pushed to.

use std::process::Stdio;

use crate::engine::repository_address::RepositoryAddress;
use crate::git::Git;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};

/// In the order in which `gh` takes them for the project's own repository.
const USUAL_REMOTES: &[&str] = &["upstream", "github", "origin"];

pub struct Target {
    /// The remote that has the pull request's base.
    pub remote: String,
    pub repository: RepositoryAddress,
    /// The owner of the repository that is pushed to, if that is another one.
    pub fork_owner: Option<String>,
}

impl Target {
    /// The repository of the remote `named`, or else the one that `gh` takes for the project's. `None` if the remote
    /// that is pushed to is on no forge.
    pub fn find(git: &Git, env: &Env, pushed_to: &str, named: Option<&str>) -> Result<Option<Self>> {
        let head = address_of(git, env, pushed_to, true).or_else(|| address_of(git, env, pushed_to, false));
        let target = |remote: &str| {
            let (head, mut repository) = (head.as_ref()?, address_of(git, env, remote, false)?);
            let from_env = env.get("GH_REPO").map(String::from);
            let default = from_env.or_else(|| default_set_on(git, remote)).filter(|_| named.is_none());
            if let Some((owner, name)) = default.as_deref().and_then(|default| default.rsplit_once('/')) {
                repository = RepositoryAddress::of(&format!(
                    "{}:{}/{name}",
                    repository.host,
                    owner.rsplit('/').next()?
                ))?;
            }
            let fork_owner = Some(head.owner.clone()).filter(|_| !head.is_same_as(&repository));
            (repository.host == head.host).then(|| Self { remote: remote.into(), repository, fork_owner })
        };
        if let Some(named) = named {
            return target(named).map(Some).ok_or_else(|| {
                Error::new(
                    Kind::Usage,
                    format!("--base-remote `{named}` is not a remote on the same forge as `{pushed_to}`"),
                )
                .hint("See `git remote -v`.")
            });
        }
        let listing = git.run(&["remote"])?;
        let defaults = listing.lines().filter(|remote| default_set_on(git, remote).is_some());
        Ok(defaults.chain(USUAL_REMOTES.iter().copied()).chain([pushed_to]).find_map(target))
    }
}

/// What `gh repo set-default` stored: `base` for the remote's own repository, or else another's name.
fn default_set_on(git: &Git, remote: &str) -> Option<String> {
    git.run(&["config", "--get", &format!("remote.{remote}.gh-resolved")]).ok()
}

/// `insteadOf` may expand a short form, and may as well lead to a mirror, so the URL as it was written is tried too.
fn address_of(git: &Git, env: &Env, remote: &str, for_a_push: bool) -> Option<RepositoryAddress> {
    let (flags, key): (&[&str], _) = if for_a_push { (&["--push"], "pushurl") } else { (&[], "url") };
    let read = |args: &[&str]| RepositoryAddress::of(&git.run(args).ok()?);
    let mut address = read(&[&["remote", "get-url"], flags, &["--", remote]].concat())
        .or_else(|| read(&["config", "--get", &format!("remote.{remote}.{key}")]))?;
    if address.is_over_ssh {
        address.host = host_behind(env, &address.host).unwrap_or(address.host);
    }
    Some(address)
}

/// Reads the user's SSH settings, and connects to nothing.
fn host_behind(env: &Env, alias: &str) -> Option<String> {
    let printed =
        env.command(env.find_program("ssh")?).args(["-G", alias]).stdin(Stdio::null()).output().ok()?;
    let settings = String::from_utf8(printed.stdout).ok()?;
    let host = settings.lines().find_map(|line| line.strip_prefix("hostname "))?;
    // GitHub's host for SSH over port 443.
    Some(if host == "ssh.github.com" { "github.com" } else { host }.to_lowercase())
}
