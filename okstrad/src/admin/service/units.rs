//! The service's files, filled in from the templates in `systemd/` and `launchd/`.

use std::path::{Path, PathBuf};

use crate::engine::keyword::keywords;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::home::Home;
use crate::support::outputs::outputs;

pub const LABEL: &str = "dev.okstra.okstrad";
pub const UNITS: [&str; 2] = ["okstrad.socket", "okstrad.service"];
const UNIT_TEMPLATES: [&str; 2] =
    [include_str!("../../../systemd/okstrad.socket"), include_str!("../../../systemd/okstrad.service")];
const PLIST_TEMPLATE: &str = include_str!("../../../launchd/dev.okstra.okstrad.plist");

keywords! {
    pub enum Manager {
        Systemd = "systemd",
        Launchd = "launchd",
    }
}

outputs! {
    pub struct ServiceFile {
        pub path: PathBuf,
        pub content: String,
    }
}

/// What stands for each `@NAME@` in a template.
type Values = [(&'static str, String); 4];

pub fn files(manager: Manager, env: &Env) -> Result<Vec<ServiceFile>> {
    let no_home = || {
        Error::new(Kind::InvalidConfig, "HOME is not set").hint("Set it: the service's files go below it.")
    };
    let (user, values) = (Path::new(env.get("HOME").ok_or_else(no_home)?), values(env)?);
    let file = |path, template| ServiceFile { path, content: fill(template, &values, manager) };
    Ok(match manager {
        Manager::Systemd => {
            let folder =
                env.get("XDG_CONFIG_HOME").map_or(user.join(".config"), PathBuf::from).join("systemd/user");
            UNITS
                .iter()
                .zip(UNIT_TEMPLATES)
                .map(|(unit, template)| file(folder.join(unit), template))
                .collect()
        }
        Manager::Launchd => {
            vec![file(user.join(format!("Library/LaunchAgents/{LABEL}.plist")), PLIST_TEMPLATE)]
        }
    })
}

fn values(env: &Env) -> Result<Values> {
    let home = Home::locate()?;
    let paths = [
        ("PROGRAM", std::env::current_exe().map_err(Error::internal)?),
        ("HOME", home.root().into()),
        ("SOCKET", home.socket().unwrap_or_else(|_| home.root().join("okstrad.sock"))),
        ("PATH", std::env::join_paths(env.search_path()).map_err(Error::internal)?.into()),
    ];
    let values = paths.map(|(name, path)| (name, path.to_string_lossy().into_owned()));
    if let Some((name, _)) = values.iter().find(|(_, value)| value.contains(char::is_control)) {
        let fact = format!("the service's {name} holds a control character");
        return Err(Error::new(Kind::InvalidInput, fact).hint("Rename that folder."));
    }
    Ok(values)
}

/// Substitutes in one pass, so that a value that contains `@NAME@` is not substituted again.
fn fill(template: &str, values: &Values, manager: Manager) -> String {
    let filled = |piece: &str| match values.iter().find(|(name, _)| *name == piece) {
        Some((name, value)) => escaped(name, value, manager),
        None => piece.into(),
    };
    template.split('@').map(filled).collect()
}

fn escaped(name: &str, value: &str, manager: Manager) -> String {
    match manager {
        Manager::Launchd => value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        // ListenStream takes the rest of its line literally. The other values are inside quotes.
        Manager::Systemd if name == "SOCKET" => value.replace('%', "%%"),
        Manager::Systemd => value.replace('%', "%%").replace('\\', "\\\\").replace('"', "\\\""),
    }
}
