//! Which pull request is meant.

use std::path::Path;

use super::gh;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::text::clip;

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// With the scheme.
    pub site: String,
    pub owner: String,
    pub name: String,
    pub number: u32,
}

impl Address {
    /// Reads the address of a pull request, or of any of its tabs or comments.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) =
            url.split_once("://").filter(|(scheme, _)| ["https", "http"].contains(scheme))?;
        let parts: Vec<_> = rest.split(['?', '#']).next()?.split('/').collect();
        let [host, owner, name, "pull", number, ..] = parts[..] else { return None };
        let is_a_name = |part: &str| {
            !part.trim_matches('.').is_empty()
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let site = format!("{scheme}://{}", host.to_lowercase().trim_start_matches("www."));
        let address = Self { site, owner: owner.into(), name: name.into(), number: number.parse().ok()? };
        [host, owner, name].into_iter().all(is_a_name).then_some(address)
    }

    /// Resolves the value of `--pr`. A number refers to the repository that `gh` picks in `checkout`.
    pub async fn named(given: &str, checkout: &Path, env: &Env) -> Result<Self> {
        let given = given.trim();
        match given.trim_start_matches('#').parse::<u32>() {
            Ok(number) => Self::ask_gh(Some(&number.to_string()), checkout, env).await,
            Err(_) => Self::parse(given).ok_or_else(|| {
                Error::new(Kind::Usage, format!("--pr `{}` is not a pull request", clip(given, 200)))
                    .hint("Give its number, or an address such as https://github.com/OWNER/REPO/pull/12.")
            }),
        }
    }

    /// `selector` is a number or a branch. Without one, it is that of the current branch.
    pub async fn ask_gh(selector: Option<&str>, checkout: &Path, env: &Env) -> Result<Self> {
        let mut args = vec!["pr", "view", "--json", "url", "--jq", ".url", "--"];
        args.extend(selector);
        let printed = gh::run(env, checkout, &args, None).await?;
        Self::parse(printed.stdout.trim()).ok_or_else(|| {
            Error::new(Kind::NotFound, format!("gh finds no pull request: {}", printed.complaint())).hint(
                "Name one with --pr NUMBER or --pr URL, or open one with `gh pr create`. `gh auth status` checks your login.",
            )
        })
    }

    pub fn repository(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    pub fn url(&self) -> String {
        format!("{}/{}/pull/{}", self.site, self.repository(), self.number)
    }

    pub(super) fn host(&self) -> &str {
        self.site.rsplit('/').next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_from_any_page_of_the_pull_request_and_from_nothing_else() {
        for tail in ["", "/", "/files#diff-1", "?w=1", "#discussion_r5"] {
            let address = Address::parse(&format!("https://www.GitHub.com/o/r.js/pull/12{tail}"));
            assert_eq!(address.unwrap().url(), "https://github.com/o/r.js/pull/12");
        }
        for other in
            ["h/o/r/issues/1", "h/o/r/pull/x", "h/../r/pull/1", "u@h/o/r/pull/1", "h/o/{repo}/pull/1"]
        {
            assert_eq!(Address::parse(&format!("https://{other}")), None, "{other}");
        }
    }
}
