//! Python's installed packages. An editable install names the user's checkout, in a `.pth` file, an import hook or a
//! link, so the worktree gets an environment of its own in which each names the worktree.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{Lender, entries, is_folder};
use crate::sandbox::{environment, toolchains};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::{files, text};

const IN_A_PROJECT: &[&str] = &[".venv", "venv"];
/// Where Poetry, Pipenv, virtualenvwrapper and pyenv keep environments, below the user's home.
const KEPT_IN_HOME: &[&str] = &[
    ".cache/pypoetry/virtualenvs",
    "Library/Caches/pypoetry/virtualenvs",
    ".local/share/virtualenvs",
    ".virtualenvs",
    ".pyenv/versions",
];
/// The interpreters that a version manager's shims may start: its folder, that folder's variable, and their place in it.
const BEHIND_SHIMS: &[(&str, &str, &str)] = &[
    (".pyenv", "PYENV_ROOT", "versions"),
    (".asdf", "ASDF_DATA_DIR", "installs/python"),
    (".local/share/mise", "MISE_DATA_DIR", "installs/python"),
];
const MAX_SCRIPT_BYTES: usize = 64 * 1024;

static QUOTED_PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'(/[^'\n]+)'|"(/[^"\n]+)""#).expect("a fixed pattern"));

pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

/// The virtual environment that is active, or else the project's.
pub fn environment_of(caller: &Env, checkouts: &[PathBuf]) -> Option<PathBuf> {
    let on_path =
        caller.find_program("python3").and_then(|python| Some(python.parent()?.parent()?.to_owned()));
    let active = caller.get("VIRTUAL_ENV").map(PathBuf::from).into_iter().chain(on_path);
    let in_project =
        checkouts.iter().flat_map(|checkout| IN_A_PROJECT.iter().map(|name| checkout.join(name)));
    let kept_in_home = toolchains::user_home(caller)
        .into_iter()
        .flat_map(|home| KEPT_IN_HOME.iter().flat_map(|folder| entries(&home.join(folder))))
        .map(|(_, folder)| folder)
        .filter(|folder| is_environment(folder) && has_project_installed(folder, checkouts));
    active.chain(in_project).chain(kept_in_home).find(|folder| folder.is_absolute() && is_environment(folder))
}

fn has_project_installed(prefix: &Path, checkouts: &[PathBuf]) -> bool {
    let mut files = site_folders(prefix).into_iter().flat_map(|site| entries(&prefix.join(site)));
    files.any(|(name, file)| {
        let mut lender = Lender::new(checkouts, Path::new("/worktree"));
        redirected(&mut lender, &name, &file, prefix).is_some_and(|content| content.contains("/worktree"))
    })
}

/// Mirrors in `own` the virtual environment, or without one the packages of the user and of the interpreters on `PATH`.
pub fn lend_interpreter(lender: &mut Lender, caller: &Env, own: &Path) -> Result<()> {
    if let Some(venv) = environment_of(caller, lender.checkouts) {
        return mirror_environment(lender, &venv, &own.join("venv"));
    }
    let user_base = own.join("user");
    if let Some(users) = toolchains::located(caller, ".local", "PYTHONUSERBASE") {
        for site in site_folders(&users) {
            lender.borrowed.push(users.join(&site));
            mirror_site(lender, &users.join(&site), &user_base.join(&site), &users.join(&site))?;
        }
    }
    // Python reads the user's packages before the interpreter's, so a redirected file there takes the other's place.
    for prefix in interpreters(caller) {
        for site in site_folders(&prefix) {
            let (from, to) = (prefix.join(&site), user_base.join(site.with_file_name("site-packages")));
            for (name, file) in entries(&from).into_iter().filter(|(name, _)| !to.join(name).exists()) {
                let content = redirected(lender, &name, &file, &from);
                let names_worktree = |content: &String| content.contains(&*lender.worktree.to_string_lossy());
                content
                    .filter(names_worktree)
                    .map(|content| files::write(&to.join(name), content))
                    .transpose()?;
            }
        }
    }
    Ok(())
}

fn interpreters(caller: &Env) -> Vec<PathBuf> {
    let mut prefixes: Vec<PathBuf> =
        caller.search_path().iter().filter_map(|bin| Some(bin.parent()?.into())).collect();
    for (usual, variable, place) in BEHIND_SHIMS {
        let Some(manager) = toolchains::located(caller, usual, variable) else { continue };
        prefixes.extend(entries(&manager.join(place)).into_iter().map(|(_, version)| version));
    }
    prefixes
}

/// Points `env` at the environment that the set-up made in the worktree, or else at what `lend_interpreter` made.
pub fn activate(env: &mut Env, own: &Path, worktree: &Path) {
    let in_worktree = IN_A_PROJECT.iter().map(|name| worktree.join(name));
    let is_from_set_up = |venv: &PathBuf| !venv.join(MIRROR_MARK).exists();
    // uv warns if the active environment is not the project's.
    let is_the_same = |venv: &PathBuf| mirrored_by(venv) == mirrored_by(&own.join("venv"));
    let mut candidates =
        in_worktree.filter(|venv| is_from_set_up(venv) || is_the_same(venv)).chain([own.join("venv")]);
    match candidates.find(|venv| is_environment(venv)) {
        Some(venv) => {
            environment::put_first_on_path(env, &venv.join("bin"));
            env.set("VIRTUAL_ENV", venv.display());
        }
        None => env.set("PYTHONUSERBASE", own.join("user").display()),
    }
}

/// A link to the `pyvenv.cfg` of the environment that is mirrored.
const MIRROR_MARK: &str = "okstra-mirror";

fn mirrored_by(mirror: &Path) -> Option<PathBuf> {
    mirror.join(MIRROR_MARK).canonicalize().ok()
}

/// Gives the worktree one of the checkout's environments. The one that is mirrored in `own` shares that mirror's
/// packages, which a set-up may have changed.
pub fn lend_environment(lender: &mut Lender, from: &Path, to: &Path, own: &Path) -> Result<()> {
    let (active, settings) = (own.join("venv"), from.join("pyvenv.cfg"));
    if mirrored_by(&active) != settings.canonicalize().ok() {
        return mirror_environment(lender, from, to);
    }
    ignore_in_git(to)?;
    fs::copy(&settings, to.join("pyvenv.cfg")).while_trying("copy", &settings)?;
    let mut others = entries(&active).into_iter().filter(|(name, _)| !to.join(name).exists());
    others.try_for_each(|(name, entry)| symlink(entry, to.join(name)).while_trying("write in", to))
}

/// As an environment does for itself, in a file that git would not read through a link.
fn ignore_in_git(folder: &Path) -> Result<()> {
    files::write(&folder.join(".gitignore"), "*\n")
}

fn mirror_environment(lender: &mut Lender, from: &Path, to: &Path) -> Result<()> {
    lender.borrowed.push(from.into());
    files::create_private_dir(&to.join("bin"))?;
    symlink(from.join("pyvenv.cfg"), to.join(MIRROR_MARK)).while_trying("write in", to)?;
    ignore_in_git(to)?;
    for site in site_folders(from) {
        mirror_site(lender, &from.join(&site), &to.join(&site), from)?;
    }
    for (name, program) in entries(&from.join("bin")) {
        mirror_program(&program, &to.join("bin").join(name), to)?;
    }
    // The interpreter is a link to a base installation, which has the standard library.
    let python = from.join("bin/python");
    lender
        .borrowed
        .extend(python.canonicalize().ok().and_then(|real| Some(real.parent()?.parent()?.to_owned())));
    lender.borrowed.push(python);
    for (name, entry) in entries(from).into_iter().filter(|(name, _)| !to.join(name).exists()) {
        let mirrored = to.join(&name);
        match name.as_str() {
            "pyvenv.cfg" => fs::copy(&entry, &mirrored).map(drop),
            "lib64" => symlink("lib", &mirrored),
            _ => symlink(&entry, &mirrored),
        }
        .while_trying("create", &mirrored)?;
    }
    Ok(())
}

/// A script's first line names the environment's interpreter, and must name the mirror's.
fn mirror_program(from: &Path, to: &Path, mirror: &Path) -> Result<()> {
    let content =
        files::read_up_to(from, MAX_SCRIPT_BYTES).ok().filter(|bytes| bytes.len() <= MAX_SCRIPT_BYTES);
    let content = content.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let body = match content.split_once('\n') {
        Some((first, body)) if first.starts_with("#!") && first.contains("python") => body.to_owned(),
        // The form that installers use where the interpreter's path is long or has spaces.
        Some(("#!/bin/sh", rest)) if rest.starts_with("'''exec'") => {
            rest.split_inclusive('\n').skip(2).collect()
        }
        _ if from.ends_with("activate") => return write_activate(to, mirror),
        _ => return symlink(from, to).while_trying("create", to),
    };
    let python = mirror.join("bin/python").to_string_lossy().into_owned();
    let start = if python.len() < 120 && !python.contains(char::is_whitespace) {
        format!("#!{python}")
    } else {
        format!("#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''", text::shell_word(&python))
    };
    files::write(to, format!("{start}\n{body}"))?;
    fs::set_permissions(to, fs::Permissions::from_mode(0o755)).while_trying("write", to)
}

fn write_activate(script: &Path, mirror: &Path) -> Result<()> {
    let mirror = text::shell_word(&mirror.to_string_lossy());
    files::write(script, format!("export VIRTUAL_ENV={mirror}\nexport PATH=\"$VIRTUAL_ENV/bin:$PATH\"\n"))
}

/// The folders of packages in an installation, relative to it.
fn site_folders(prefix: &Path) -> Vec<PathBuf> {
    let versions = entries(&prefix.join("lib")).into_iter().map(|(name, _)| name);
    let versions = versions.filter(|name| name.starts_with("python") || name.starts_with("pypy"));
    let candidates =
        versions.flat_map(|version| ["site", "dist"].map(|kind| format!("lib/{version}/{kind}-packages")));
    candidates.map(PathBuf::from).filter(|site| prefix.join(site).is_dir()).collect()
}

fn mirror_site(lender: &mut Lender, from: &Path, to: &Path, installed: &Path) -> Result<()> {
    files::create_private_dir(to)?;
    let found = entries(from);
    for (name, source) in found.iter().flat_map(|(_, entry)| copies_of_the_project(lender, entry)) {
        // Two distributions may share a namespace package.
        let _ = symlink(source, to.join(name));
    }
    for (name, entry) in found.iter().filter(|(name, _)| name != "__pycache__" && !to.join(name).is_symlink())
    {
        match redirected(lender, name, entry, installed) {
            Some(content) => files::write(&to.join(name), with_link_trees(lender, content, entry, to)?)?,
            None if lender.for_an_installer && is_folder(entry) => {
                lender.mirror(entry, &to.join(name), installed, |name| name != "__pycache__")?;
            }
            None => lender.link(entry, &to.join(name), installed)?,
        }
    }
    Ok(())
}

/// The content of a file that tells Python where code is, with each path redirected. `None` for any other file.
fn redirected(lender: &mut Lender, name: &str, file: &Path, installed: &Path) -> Option<String> {
    let is_list = name.ends_with(".pth") || name.ends_with(".egg-link");
    let is_hook = name.starts_with('_') && name.ends_with(".py");
    if !is_list && !is_hook {
        return None;
    }
    let original = fs::read_to_string(file).ok()?;
    // Hatch names its hook after the project alone.
    if is_hook && !name.contains("editable") && !original.contains("editables") {
        return None;
    }
    let mut redirect = |path: &Path| lender.redirect(path, installed).to_string_lossy().into_owned();
    let mut content = String::new();
    for line in original.lines() {
        if is_hook || line.starts_with("import") {
            content += &QUOTED_PATH.replace_all(line, |found: &Captures| {
                let path = &found[0][1..found[0].len() - 1];
                serde_json::Value::from(redirect(Path::new(path))).to_string()
            });
        } else if line.starts_with('/') || line.starts_with("..") {
            content += &redirect(&file.with_file_name(line.trim_end()));
        } else {
            content += line;
        }
        content.push('\n');
    }
    Some(content)
}

/// setuptools' strict mode names a tree of links in the checkout's `build/`, which the worktree lacks. It is mirrored
/// in `site`.
fn with_link_trees(lender: &mut Lender, mut content: String, file: &Path, site: &Path) -> Result<String> {
    for tree in fs::read_to_string(file).unwrap_or_default().lines().map(Path::new) {
        let name = tree.file_name().filter(|name| name.to_string_lossy().starts_with("__editable__."));
        let Some((name, absent)) = name.zip(lender.counterpart(tree)).filter(|_| is_folder(tree)) else {
            continue;
        };
        lender.mirror(tree, &site.join(name), tree, |name| name != "__pycache__")?;
        content = content.replace(&*absent.to_string_lossy(), &site.join(name).to_string_lossy());
    }
    Ok(content)
}

/// If `entry` is the record of a plain `pip install .` of the project: the names of the packages that it copied, each
/// with its source in the worktree.
fn copies_of_the_project(lender: &Lender, entry: &Path) -> Vec<(String, PathBuf)> {
    let origin = || {
        let is_a_record = entry.extension()? == "dist-info";
        let origin =
            files::read_json::<serde_json::Value>(&is_a_record.then(|| entry.join("direct_url.json"))?)
                .ok()??;
        let path = percent_encoding::percent_decode_str(origin["url"].as_str()?.strip_prefix("file://")?);
        lender.counterpart(Path::new(&*path.decode_utf8_lossy()))
    };
    let Some(project) = origin() else { return Vec::new() };
    let record = fs::read_to_string(entry.join("RECORD")).unwrap_or_default();
    let mut names: Vec<_> = record.lines().filter_map(|line| line.split([',', '/']).next()).collect();
    names.retain(|name| !name.is_empty() && *name != "..");
    names.dedup();
    let source_of = |name: &str| {
        [project.join("src").join(name), project.join(name)].into_iter().find(|path| path.exists())
    };
    names.into_iter().filter_map(|name| Some((name.to_owned(), source_of(name)?))).collect()
}
