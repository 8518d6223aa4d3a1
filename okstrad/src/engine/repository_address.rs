//! A repository on a forge, as a remote's URL names it.

#[derive(Clone, Debug)]
pub struct RepositoryAddress {
    pub host: String,
    pub owner: String,
    pub name: String,
    /// The host may then be an alias from the user's SSH settings.
    pub is_over_ssh: bool,
}

impl RepositoryAddress {
    /// `None` for a local path, and for any path but `OWNER/NAME`. A user name and password are dropped.
    pub fn of(url: &str) -> Option<Self> {
        let (is_over_ssh, (authority, path)) = match url.split_once("://") {
            Some((scheme, rest)) => (scheme.contains("ssh"), rest.split_once('/')?),
            None => (true, url.split_once(':').filter(|(authority, _)| !authority.contains('/'))?),
        };
        let host = authority.rsplit('@').next()?.split(':').next()?.to_lowercase();
        let path = path.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        let is_plain = |part: &str| {
            !part.is_empty()
                && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let is_valid = [host.as_str(), owner, name].into_iter().all(is_plain) && !host.starts_with('-');
        is_valid.then(|| Self { host, owner: owner.into(), name: name.into(), is_over_ssh })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.to_string().eq_ignore_ascii_case(&other.to_string())
    }
}

/// As `gh --repo` takes it.
impl std::fmt::Display for RepositoryAddress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}/{}", self.host, self.owner, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::RepositoryAddress;

    #[test]
    fn every_form_of_url_names_one_repository_and_a_path_names_none() {
        let read = |url| RepositoryAddress::of(url).map(|address| address.to_string());
        for url in [
            "https://me:token@Forge.example/acme/shop.git/",
            "ssh://git@forge.example:22/acme/shop",
            "git@forge.example:acme/shop.git",
            "forge.example:/acme/shop",
        ] {
            assert_eq!(read(url).as_deref(), Some("forge.example/acme/shop"), "{url}");
        }
        for url in
            ["../acme/shop.git", "file:///acme/shop", "./a:b/c", "https://forge.example/a/b/c", "-o:a/b"]
        {
            assert_eq!(read(url), None, "{url}");
        }
    }
}
