//! The environment for code that a model wrote: enough to find a toolchain, and no credential.

use std::path::Path;

use super::env::Env;
use super::secrets::Secrets;

const PASSED_ON: &[&str] = &[
    "PATH",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "SDKROOT",
    "DEVELOPER_DIR",
    "JAVA_HOME",
    "GOROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
];

/// Toolchains that live in the user's home, each with the variable that finds it from another.
const UNDER_HOME: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("CARGO_HOME", ".cargo"),
    ("PYENV_ROOT", ".pyenv"),
    ("PYTHONUSERBASE", ".local"),
    ("RBENV_ROOT", ".rbenv"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("GOPATH", "go"),
];

/// `home` stands in for the user's, where agent CLIs keep their logins.
pub fn bare(callers: &Env, home: &Path) -> Env {
    let mut env = Env::default().with_secrets(Secrets::of(callers).never_revealed());
    for name in PASSED_ON {
        callers.get(name).into_iter().for_each(|value| env.set(name, value));
    }
    for (name, folder) in UNDER_HOME {
        let usual = callers.get("HOME").map(|home| Path::new(home).join(folder)).filter(|path| path.is_dir());
        let found = callers.get(name).map(Into::into).or(usual);
        found.into_iter().for_each(|path| env.set(name, path.display()));
    }
    env.set("HOME", home.display());
    env
}
