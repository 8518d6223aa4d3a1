//! What an agent CLI needs of the user's in order to work inside okstra's sandbox.

use std::path::{Path, PathBuf};

use crate::engine::run::Lent;
use crate::support::env::Env;

/// Paths are relative to `HOME`. In variables, `*` stands for any start or end.
pub struct Needs {
    pub variables: &'static [&'static str],
    /// It can read these, and what it changes in them does not reach the user.
    pub settings: &'static [&'static str],
    /// It may renew these.
    pub logins: &'static [&'static str],
    /// Each variable that moves its files, with the starts of the paths that it stands for.
    pub moved_by: &'static [(&'static str, &'static [&'static str])],
    /// The clouds that it uses if the variable is set.
    pub clouds: &'static [(&'static str, Cloud)],
}

pub struct Cloud {
    variables: &'static [&'static str],
    login: &'static str,
}

pub const AWS: Cloud = Cloud { variables: &["AWS_*"], login: ".aws" };
pub const GOOGLE: Cloud = Cloud {
    variables: &["GOOGLE_*", "CLOUD_ML_REGION", "VERTEX_*"],
    login: ".config/gcloud/application_default_credentials.json",
};

/// With their passwords, which a command does not get.
const PROXIES: &[&str] = &["*_PROXY", "*_proxy"];
/// Where a CLI on macOS keeps its login.
const KEYCHAINS: &str = "Library/Keychains";

impl Needs {
    fn clouds_in_use(&self, caller: &Env) -> impl Iterator<Item = &'static Cloud> {
        self.clouds.iter().filter(|(switch, _)| caller.get(switch).is_some()).map(|(_, cloud)| cloud)
    }

    /// Less those that move its files, which it finds in their usual places in its own home.
    pub fn variables<'a>(&self, lent: &Lent, caller: &'a Env) -> Vec<(&'a String, &'a String)> {
        let for_clouds = self.clouds_in_use(caller).flat_map(|cloud| cloud.variables);
        let mut rules: Vec<&str> = self.variables.iter().chain(PROXIES).chain(for_clouds).copied().collect();
        rules.extend(lent.env.iter().map(String::as_str));
        caller
            .matching(&rules)
            .into_iter()
            .filter(|(name, _)| self.moved_by.iter().all(|(mover, _)| mover != name))
            .collect()
    }

    /// Those that exist, each with the place where the user has it.
    pub fn settings<'a>(&self, lent: &'a Lent, caller: &Env) -> Vec<(&'a str, PathBuf)> {
        let names = self.settings.iter().copied().chain(self.clouds_in_use(caller).map(|cloud| cloud.login));
        self.locate_all(names.collect::<Vec<&'static str>>(), &lent.settings, caller)
    }

    pub fn logins<'a>(&self, lent: &'a Lent, caller: &Env) -> Vec<(&'a str, PathBuf)> {
        self.locate_all([self.logins, &[KEYCHAINS]].concat(), &lent.logins, caller)
    }

    fn locate_all<'a>(
        &self,
        mut names: Vec<&'a str>,
        lent: &'a [String],
        caller: &Env,
    ) -> Vec<(&'a str, PathBuf)> {
        names.extend(lent.iter().map(String::as_str));
        names.into_iter().filter_map(|name| self.locate(name, caller)).collect()
    }

    fn locate<'a>(&self, name: &'a str, caller: &Env) -> Option<(&'a str, PathBuf)> {
        let moved = self.moved_by.iter().find_map(|(variable, starts)| {
            let rest = starts.iter().find_map(|start| name.strip_prefix(start))?;
            Some(Path::new(caller.get(variable)?).join(rest))
        });
        let is_its_own = self.settings.contains(&name) || self.logins.contains(&name);
        let path =
            moved.filter(|_| is_its_own).or_else(|| Some(Path::new(caller.get("HOME")?).join(name)))?;
        path.exists().then_some((name, path))
    }
}
