//! The programs and libraries that a confined command may read: the system's, and those that the user has installed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::Policy;
use crate::support::env::Env;
use crate::support::secrets::sets_a_credential;

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    // Often a link into /run.
    "/etc/resolv.conf",
    "/opt",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/var/lib/ca-certificates",
    "/home/linuxbrew/.linuxbrew",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Java",
    "/Library/Preferences",
    "/Applications/Xcode.app",
    "/var/select",
    "/var/db/timezone",
    "/var/db/xcode_select_link",
];

/// What root, or the owner of a package manager's folder, could otherwise read or connect to.
const SYSTEM_SECRETS: &[&str] = &[
    "/tmp",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/usr/local/var",
    "/opt/homebrew/var",
    "/home/linuxbrew/.linuxbrew/var",
];

/// Where a package manager's settings may lie in an installation. Each is hidden if it holds a credential.
const SETTINGS: &[&str] =
    &["etc/npmrc", "etc/pip.conf", "etc/gitconfig", "pip.conf", ".condarc", "config.toml", "config"];
/// Where version managers keep their installations, each with settings of its own.
const VERSIONS: &[&str] = &["versions", "installs", "node-versions", "tools/image", "envs"];
/// Hidden in every folder that is lent.
const CREDENTIALS: &[&str] = &["credentials.toml", "credentials", ".env", ".netrc", ".npmrc", ".git"];

/// Toolchains and caches of packages below the user's home, each with the variable that can move it.
pub const IN_HOME: &[(&str, &str)] = &[
    (".rustup", "RUSTUP_HOME"),
    (".pyenv", "PYENV_ROOT"),
    (".local/share/uv/python", "UV_PYTHON_INSTALL_DIR"),
    (".nvm", "NVM_DIR"),
    (".volta", "VOLTA_HOME"),
    (".nodenv", "NODENV_ROOT"),
    (".local/share/fnm", "FNM_DIR"),
    (".local/share/pnpm", "PNPM_HOME"),
    (".cache/node/corepack", "COREPACK_HOME"),
    (".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH"),
    (".asdf", "ASDF_DATA_DIR"),
    (".local/share/mise", "MISE_DATA_DIR"),
    (".rbenv", "RBENV_ROOT"),
    (".goenv", "GOENV_ROOT"),
    (".sdkman", "SDKMAN_DIR"),
    (".m2/repository", "M2_REPO"),
    (".nuget/packages", "NUGET_PACKAGES"),
];

/// Variables that name folders or files of a toolchain, separated by `:`. They are passed on, and those are readable.
pub const PATH_VARIABLES: &[&str] = &[
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "PKG_CONFIG_PATH",
    "PYTHONPATH",
    "NODE_PATH",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "GOROOT",
    "GEM_HOME",
    "GEM_PATH",
    "DOTNET_ROOT",
    "SDKROOT",
    "DEVELOPER_DIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
];

pub fn system_policy() -> Policy {
    let paths = |list: &[&str]| list.iter().map(PathBuf::from).collect();
    let mut policy = Policy { read: paths(SYSTEM), hidden: paths(SYSTEM_SECRETS), ..Policy::default() };
    ["/", "/usr", "/usr/local"].iter().for_each(|prefix| hide_settings(&mut policy, Path::new(prefix)));
    policy
}

pub fn user_home(caller: &Env) -> Option<&Path> {
    caller.get("HOME").map(Path::new).filter(|home| home.is_absolute())
}

/// The folder that `variable` names, or else `usual` below the user's home, if it exists.
pub fn located(caller: &Env, usual: &str, variable: &str) -> Option<PathBuf> {
    let folder = caller.get(variable).map(PathBuf::from).or_else(|| Some(user_home(caller)?.join(usual)))?;
    (folder.is_absolute() && folder.exists()).then_some(folder)
}

/// What `env` needs to be readable: its `PATH`, the installations that those programs belong to, and the rest of its
/// toolchains.
pub fn named_by(env: &Env, caller: &Env) -> Vec<PathBuf> {
    let mut found: Vec<_> =
        IN_HOME.iter().filter_map(|(usual, variable)| located(caller, usual, variable)).collect();
    found.extend(PATH_VARIABLES.iter().filter_map(|name| env.get(name)).flat_map(std::env::split_paths));
    for folder in env.search_path() {
        found.extend(needed_for_programs_in(&folder));
    }
    found
}

/// The folder, its installation, and those of the programs that are linked into it, as pipx and `npm -g` do.
fn needed_for_programs_in(folder: &Path) -> Vec<PathBuf> {
    if ["/bin", "/sbin", "/usr/bin", "/usr/sbin"].iter().any(|system| folder == Path::new(system)) {
        return Vec::new();
    }
    let mut needed = vec![folder.to_owned()];
    needed.extend(installation_around(folder));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let in_system = |path: &Path| SYSTEM.iter().any(|system| path.starts_with(system));
    let mut seen = BTreeSet::new();
    for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
        // Homebrew and Nix link thousands, of which one for each of the system's folders is enough.
        let target = folder.join(fs::read_link(link.path()).unwrap_or_default());
        let is_plain = in_system(&target) && !target.is_symlink();
        if !is_plain || seen.insert(target.parent().map(PathBuf::from)) {
            needed.extend(needed_for(&link.path()));
        }
    }
    needed
}

/// The program, and the installation or the npm packages that it is part of.
pub fn needed_for(program: &Path) -> Vec<PathBuf> {
    let Some(real) = program.canonicalize().ok().filter(|real| real.is_file()) else { return Vec::new() };
    let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let around = packages.map(PathBuf::from).or_else(|| installation_around(real.parent()?));
    around.into_iter().chain([program.into()]).collect()
}

/// The folder that holds `programs` and their libraries, if it holds nothing else of the user's.
fn installation_around(programs: &Path) -> Option<PathBuf> {
    let prefix = programs.parent().filter(|_| programs.ends_with("bin") || programs.ends_with("sbin"))?;
    if prefix.ends_with(".local") || prefix.join(".git").exists() {
        return Some(prefix.join("lib"));
    }
    ["lib", "libexec"].iter().any(|name| prefix.join(name).is_dir()).then(|| prefix.into())
}

/// Makes each path readable, less its credentials. One that holds any of `private` is left out.
pub fn lend(policy: &mut Policy, mut paths: Vec<PathBuf>, private: &[PathBuf]) {
    let private: Vec<_> = private.iter().filter_map(|path| path.canonicalize().ok()).collect();
    paths.sort();
    paths.dedup();
    for path in paths.into_iter().filter(|path| path.is_absolute()) {
        let Ok(real) = path.canonicalize() else { continue };
        if private.iter().any(|private| private.starts_with(&real)) {
            continue;
        }
        if real.is_dir() {
            policy.hidden.extend(CREDENTIALS.iter().map(|name| real.join(name)).filter(|path| is_real(path)));
            hide_settings(policy, &real);
            VERSIONS.iter().for_each(|folder| hide_settings_of_versions(policy, &real.join(folder), 3));
        }
        policy.read.push(path);
    }
}

fn is_real(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_symlink())
}

fn hide_settings_of_versions(policy: &mut Policy, folder: &Path, depth: usize) {
    if folder.join("bin").exists() || folder.join("etc").exists() {
        hide_settings(policy, folder);
    } else if depth > 0 {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            hide_settings_of_versions(policy, &entry.path(), depth - 1);
        }
    }
}

fn hide_settings(policy: &mut Policy, prefix: &Path) {
    let holds_one =
        |file: &PathBuf| fs::read_to_string(file).is_ok_and(|text| text.lines().any(sets_a_credential));
    policy.hidden.extend(SETTINGS.iter().map(|name| prefix.join(name)).filter(holds_one));
}
