//! `okstra setup`: installs the skills and registers the MCP server. Every change is worked out before any is made.

mod hooks;
mod hosts;
mod settings;
mod writing;

pub use hosts::forwarded;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Context, LocalCommand};
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::{assets, files, text};
use hooks::{Hook, HookChange};
use hosts::{Host, Places};
use writing::{Action, replace};

/// Ends each installed skill. A file without it is the user's, and is never replaced or removed.
const GENERATED_MARK: &str =
    "<!-- `okstra setup` replaces this file. Delete this line to keep your edits. -->\n";
const BOM: &str = "\u{feff}";

/// Install okstra's skills and MCP server in your coding agents, or a git hook in this repository
#[derive(clap::Args)]
pub struct Setup {
    /// claude, codex, gemini or opencode. Can be repeated. Default: those that are on PATH
    #[arg(long, value_delimiter = ',')]
    host: Vec<Host>,
    /// pre-push, which stops a push for an open high finding, or post-commit, which reviews each commit in the background
    #[arg(long, conflicts_with = "host")]
    hook: Option<Hook>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Uninstall the skills and the MCP server, or the hook
    #[arg(long)]
    remove: bool,
}

outputs! {
    pub struct Outcome {
        dry_run: bool,
        changes: Vec<Change>,
        #[serde(skip_serializing_if = "Option::is_none")]
        hook: Option<HookChange>,
    }

    pub struct Change {
        host: Host,
        action: Action,
        path: PathBuf,
        #[serde(skip)]
        content: String,
    }
}

impl Change {
    /// Empty `content` stands for no file.
    fn between(host: Host, path: PathBuf, before: Option<&str>, content: String) -> Option<Self> {
        let action = match before {
            None if content.is_empty() => return None,
            None => Action::Create,
            Some(before) if before == content => Action::Unchanged,
            Some(_) if content.is_empty() => Action::Remove,
            Some(_) => Action::Update,
        };
        Some(Self { host, action, path, content })
    }

    fn apply(&self, user: &Path) -> Result<()> {
        match self.action {
            Action::Unchanged | Action::Keep => Ok(()),
            Action::Create | Action::Update => {
                replace(&self.path, &self.content).while_trying("write", &self.path)
            }
            // A link into the user's dotfiles stays, and its target must still be valid.
            Action::Remove if self.path.is_symlink() => {
                let is_json =
                    self.path.extension().is_some_and(|ending| ending == "json" || ending == "jsonc");
                replace(&self.path, if is_json { "{}\n" } else { "" }).while_trying("write", &self.path)
            }
            Action::Remove => {
                fs::remove_file(&self.path).while_trying("remove", &self.path)?;
                // Remove the folders that are left empty: up to the user's home, or at most two levels outside it.
                let levels = if self.path.starts_with(user) { usize::MAX } else { 2 };
                let above = self.path.ancestors().skip(1).take(levels);
                let _ = above.take_while(|folder| *folder != user).try_for_each(fs::remove_dir);
                Ok(())
            }
        }
    }
}

fn read(path: &Path) -> Result<Option<String>> {
    files::if_present(fs::read_to_string(path)).while_trying("read", path)
}

impl Setup {
    fn hosts(&self, context: &Context) -> Result<Vec<Host>> {
        let is_wanted = |host: &Host| match &self.host[..] {
            [] => self.remove || context.env.find_program(host.as_str()).is_some(),
            named => named.contains(host),
        };
        let hosts: Vec<_> = Host::ALL.iter().copied().filter(is_wanted).collect();
        if hosts.is_empty() {
            return Err(Error::new(Kind::NotFound, "none of claude, codex, gemini and opencode is on PATH")
                .hint("Install one, or name it, as in `okstra setup --host claude`."));
        }
        Ok(hosts)
    }

    fn settings_change(&self, host: Host, places: &Places, program: &str) -> Result<Option<Change>> {
        let (path, before) = (&places.settings, read(&places.settings)?);
        let whole = before.as_deref().unwrap_or("");
        let (bom, text) = whole.split_at(if whole.starts_with(BOM) { BOM.len() } else { 0 });
        let server = |present: &Value| host.server(program, present);
        let edit = if host == Host::Codex { settings::edit_toml } else { settings::edit_json };
        let edited = edit(text, places.servers_key, if self.remove { None } else { Some(&server) }).map_err(
            |why| {
                Error::new(Kind::InvalidConfig, format!("{} cannot be read: {why}", path.display()))
                    .hint("Nothing was changed. Fix that file, or name the other hosts with --host.")
            },
        )?;
        Ok(Change::between(host, path.clone(), before.as_deref(), format!("{bom}{edited}")))
    }

    fn skill_changes(&self, host: Host, folder: &Path) -> Result<Vec<Change>> {
        // Skills that an earlier release installed and this one lacks are removed.
        let installed = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut wanted: BTreeMap<_, _> = installed
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("okstra-"))
            .map(|entry| (entry.path().join("SKILL.md"), String::new()))
            .collect();
        let skills = assets::files_under("skills").into_iter().filter(|_| !self.remove);
        wanted.extend(skills.map(|(path, skill)| (folder.join(path), format!("{skill}\n{GENERATED_MARK}"))));
        let mut changes = Vec::new();
        for (path, content) in wanted {
            changes.extend(match read(&path)? {
                Some(own) if !own.contains(GENERATED_MARK.trim_end()) => {
                    Some(Change { host, action: Action::Keep, path, content })
                }
                before => Change::between(host, path, before.as_deref(), content),
            });
        }
        Ok(changes)
    }
}

impl LocalCommand for Setup {
    const NAME: &'static str = "setup";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        if let Some(hook) = self.hook {
            let hook = Some(hooks::change(context, hook, self.remove, self.dry_run)?);
            return Ok(Outcome { dry_run: self.dry_run, changes: Vec::new(), hook });
        }
        let no_home = || Error::new(Kind::NotFound, "HOME is not set").hint("Set it to your home folder.");
        let user = Path::new(context.env.get("HOME").ok_or_else(no_home)?);
        let program = context.client_program()?;
        let mut changes = Vec::new();
        for host in self.hosts(context)? {
            let places = host.places(&context.env, user);
            changes.extend(self.settings_change(host, &places, &program.to_string_lossy())?);
            changes.extend(self.skill_changes(host, &places.skills)?);
        }
        if !self.dry_run {
            changes.iter().try_for_each(|change| change.apply(user))?;
        }
        Ok(Outcome { dry_run: self.dry_run, changes, hook: None })
    }
}

impl Present for Outcome {
    fn text(&self, _: Style) -> String {
        if let Some(HookChange { hook, action, path }) =
            self.hook.as_ref().filter(|it| it.action != Action::Unchanged)
        {
            let done = match (self.dry_run, action) {
                (true, Action::Remove) => "would be removed from",
                (true, _) => "would be installed in",
                (false, Action::Remove) => "is removed from",
                (false, _) => "is installed in",
            };
            return format!("okstra's {hook} hook {done} {}\n", path.display());
        }
        let row = |change: &Change| {
            let note = if change.action == Action::Keep { " (your own version)" } else { "" };
            vec![
                change.host.to_string(),
                change.action.to_string(),
                format!("{}{note}", change.path.display()),
            ]
        };
        let shown: Vec<_> = self.changes.iter().filter(|change| change.action != Action::Unchanged).collect();
        let closing = match (shown.iter().any(|change| change.action != Action::Keep), self.dry_run) {
            (false, _) => "There is nothing to change.\n",
            (true, true) => "\nThis was a dry run: nothing was changed.\n",
            (true, false) => "\nDone. An agent that is running sees this once it is restarted.\n",
        };
        text::table(&shown.into_iter().map(row).collect::<Vec<_>>()) + closing
    }
}
