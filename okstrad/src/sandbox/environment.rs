//! The variables and the home folder of a confined command: enough to find a toolchain, and no credential.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::toolchains::{self, IN_HOME, PATH_VARIABLES};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::files;
use crate::support::secrets::sets_a_credential;

/// `*` ends a prefix.
const PASSED_ON: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TERM",
    "NO_COLOR",
    "CI",
    "USER",
    "LOGNAME",
    "SHELL",
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "RUSTFLAGS",
    "RUSTUP_TOOLCHAIN",
    "GOFLAGS",
    "GOTOOLCHAIN",
    "CGO_ENABLED",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NODENV_VERSION",
    "ASDF_DIR",
    "GIT_CONFIG_NOSYSTEM",
];

/// How to reach package registries.
const WITH_NETWORK: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "COREPACK_NPM_REGISTRY",
    "GOPROXY",
    "GOPRIVATE",
    "GOSUMDB",
];

/// Without these, each of the tools would fail as it looks for updates, though it has all that it needs.
const WITHOUT_NETWORK: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_SYNC", "1"),
    ("npm_config_offline", "true"),
    ("npm_config_update_notifier", "false"),
];

/// The files in the user's home that choose versions and registries. They are copied without their credentials.
const SETTINGS_IN_HOME: &[&str] = &[
    ".tool-versions",
    ".config/mise/config.toml",
    ".npmrc",
    ".pip/pip.conf",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".config/go/env",
    ".config/git/ignore",
];

/// The caller's variables that a toolchain needs.
pub fn passed_on(caller: &Env, network: bool) -> Env {
    let for_registries = if network { WITH_NETWORK } else { &[] };
    let homes = IN_HOME.iter().map(|(_, variable)| variable);
    let rules: Vec<_> =
        PASSED_ON.iter().chain(PATH_VARIABLES).chain(for_registries).chain(homes).copied().collect();
    let mut env = Env::default();
    for (name, value) in caller.matching(&rules).into_iter().filter(|(_, value)| !sets_a_credential(value)) {
        env.set(name, value);
    }
    if !network {
        WITHOUT_NETWORK.iter().for_each(|(name, value)| env.set(name, value));
    }
    env
}

pub fn put_first_on_path(env: &mut Env, folder: &Path) {
    let others = env.search_path().into_iter().filter(|other| other != folder);
    set_paths(env, "PATH", [folder.to_owned()].into_iter().chain(others).collect());
}

pub fn set_paths(env: &mut Env, name: &str, paths: Vec<PathBuf>) {
    if let Ok(joined) = std::env::join_paths(paths) {
        env.set(name, joined.display());
    }
}

/// Fills an empty home. Version managers find their folders through links, since their shims look in `HOME`.
pub fn fill_home(home: &Path, caller: &Env) -> Result<()> {
    for (usual, variable) in IN_HOME {
        let Some(folder) = toolchains::located(caller, usual, variable) else { continue };
        let link = home.join(usual);
        link.parent().map(files::create_private_dir).transpose()?;
        symlink(folder, &link).while_trying("create", &link)?;
    }
    let Some(users) = toolchains::user_home(caller) else { return Ok(()) };
    SETTINGS_IN_HOME.iter().try_for_each(|name| copy_without_credentials(&users.join(name), &home.join(name)))
}

pub fn copy_without_credentials(from: &Path, to: &Path) -> Result<()> {
    let Ok(settings) = fs::read_to_string(from) else { return Ok(()) };
    files::write(
        to,
        settings.split_inclusive('\n').filter(|line| !sets_a_credential(line)).collect::<String>(),
    )
}
