//! `okstra setup --hook`. It adds a block to the user's own hook, so that the hook keeps its file name.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::writing::{Action, replace};
use crate::client::Context;
use crate::engine::keyword::keywords;
use crate::git::{Git, project};
use crate::operation::call::repository_around;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::{assets, files, text};

const BEGIN: &str = "# okstra: from here. `okstra setup --hook NAME --remove` takes it out.\n";
const END: &str = "# okstra: to here.\n";
/// What is left without the block, of a hook that okstra made. The user's own is set aside if it cannot take the block.
const MADE_BY_OKSTRA: &str =
    "#!/bin/sh\nif [ -x \"$0.before-okstra\" ]; then exec \"$0.before-okstra\" \"$@\"; fi\n";

keywords! {
    pub enum Hook {
        PrePush = "pre-push",
        PostCommit = "post-commit",
    }
}

outputs! {
    pub struct HookChange {
        pub hook: Hook,
        pub action: Action,
        pub path: PathBuf,
    }
}

fn folder(context: &Context) -> Result<PathBuf> {
    let repository = repository_around(&context.folder()?)?;
    let git_folder = project::shared_git_dir(&repository.checkout);
    let Some(configured) = Git::new(&repository.checkout, &context.env).configured_hooks_folder()? else {
        return Ok(git_folder.join("hooks"));
    };
    let folder = repository.checkout.join(configured);
    let real = folder.canonicalize().unwrap_or(folder.clone());
    let is_inside =
        [&repository.checkout, &repository.root, &git_folder].iter().any(|own| real.starts_with(own));
    if is_inside && !real.iter().any(|part| part == "..") {
        return Ok(folder);
    }
    Err(Error::new(
        Kind::Refused,
        format!(
            "core.hooksPath is {}, outside this repository, so other repositories may use it too",
            folder.display()
        ),
    )
    .hint("Give this one its own, with `git config core.hooksPath .git/hooks`."))
}

/// The content of a hook that is a shell script of its own, and that git runs.
fn shell_script(path: &Path) -> Option<String> {
    let found = path.symlink_metadata().ok()?;
    let script = fs::read_to_string(path)
        .ok()
        .filter(|_| found.is_file() && found.permissions().mode() & 0o100 != 0)?;
    let mut words = script.split_once('\n')?.0.strip_prefix("#!")?.split([' ', '/']);
    words.any(|word| ["sh", "bash", "dash", "zsh"].contains(&word)).then_some(script.clone())
}

fn without_the_block(script: &str) -> String {
    let parts = script.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    parts.map_or(script.into(), |(before, after)| format!("{before}{after}"))
}

fn with_the_block(script: &str, hook: Hook, program: &Path) -> Result<String> {
    let (first_line, rest) = script.split_once('\n').unwrap_or((script, ""));
    let body = assets::text(&format!("hooks/{hook}.sh"))?.trim_start_matches("# shellcheck shell=sh\n");
    let program = text::shell_word(&program.to_string_lossy());
    Ok(format!("{first_line}\n{BEGIN}okstra_program=$(command -v {program} || true)\n{body}{END}{rest}"))
}

pub fn change(context: &Context, hook: Hook, remove: bool, dry_run: bool) -> Result<HookChange> {
    let path = folder(context)?.join(hook.as_str());
    let aside = path.with_extension("before-okstra");
    let present = shell_script(&path);
    let own = present.as_deref().map_or(MADE_BY_OKSTRA.into(), without_the_block);
    let wanted = if remove { own } else { with_the_block(&own, hook, &context.client_program()?)? };
    let action = match &present {
        None if remove => Action::Unchanged,
        None => Action::Create,
        Some(present) if *present == wanted => Action::Unchanged,
        Some(_) if remove => Action::Remove,
        Some(_) => Action::Update,
    };
    let exists = |path: &Path| path.symlink_metadata().is_ok();
    if action == Action::Create && exists(&path) && exists(&aside) {
        return Err(Error::new(
            Kind::Refused,
            format!("{} cannot be set aside, since {} exists", path.display(), aside.display()),
        )
        .hint("Delete the one that you no longer need."));
    }
    let write = || match action {
        Action::Unchanged | Action::Keep => Ok(()),
        Action::Remove if wanted == MADE_BY_OKSTRA && exists(&aside) => fs::rename(&aside, &path),
        Action::Remove if wanted == MADE_BY_OKSTRA => fs::remove_file(&path),
        Action::Remove | Action::Update => replace(&path, &wanted),
        Action::Create => {
            files::if_present(fs::rename(&path, &aside))?;
            replace(&path, &wanted)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
        }
    };
    if !dry_run {
        write().while_trying("write", &path)?;
    }
    Ok(HookChange { hook, action, path })
}
