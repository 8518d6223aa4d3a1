//! Chooses a run's workers, and works out how to start each.

use std::collections::BTreeSet;

use crate::config::catalog::Catalog;
use crate::config::user::UserConfig;
use crate::engine::ids::WorkerId;
use crate::engine::keyword::nearest;
use crate::engine::run::{Launch, Lent, McpServer, Seat};
use crate::engine::vendor;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::limits;
use crate::support::secrets::Secrets;
use crate::workers::providers::{self, COMMAND, NATIVE, Provider, acp};

const DEFAULT_ROSTER_SIZE: usize = 3;

pub struct Providers<'a> {
    pub config: &'a UserConfig,
    pub env: &'a Env,
    /// The MCP servers that the project declares.
    pub mcp_servers: &'a [McpServer],
}

impl Providers<'_> {
    /// The built-in providers' names, then those defined in config.toml.
    pub fn names(&self) -> Vec<&str> {
        let custom = self.config.providers.keys().map(String::as_str).filter(|name| built_in(name).is_none());
        let mut names: Vec<&str> = providers::built_in().map(|provider| provider.name).collect();
        names.extend(custom);
        names
    }

    pub fn launch(&self, name: &str) -> Result<Launch> {
        let settings = self.config.providers.get(name).cloned().unwrap_or_default();
        let invalid =
            |why: &str| Error::new(Kind::InvalidConfig, format!("[providers.{name}] in config.toml {why}"));
        if name == WorkerId::CRITIC
            || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
            || name.is_empty()
            || name.len() > 64
        {
            return Err(invalid("has a name that is not valid for a worker")
                .hint("Use letters, digits, - and _, and not `critic`."));
        }
        let ways = [settings.command.is_some(), settings.acp.is_some(), settings.program.is_some()];
        if ways.into_iter().filter(|is_set| *is_set).count() > 1 {
            return Err(
                invalid("says in two ways what to start").hint("Keep one of `program`, `command` and `acp`.")
            );
        }
        let own_line = settings.command.as_deref().or(settings.acp.as_deref());
        let (adapter, program, mut args) = match (own_line, built_in(name)) {
            (Some([program, args @ ..]), _) if settings.command.is_some() => {
                (COMMAND, program.clone(), args.to_vec())
            }
            (Some([program, args @ ..]), _) => {
                let preset = acp::preset_for(name, program);
                (
                    preset.map_or(acp::GENERIC.name, |preset| preset.provider.name),
                    program.clone(),
                    args.to_vec(),
                )
            }
            (Some([]), _) => {
                return Err(
                    invalid("has an empty `command` or `acp`").hint("Give it as [\"PROGRAM\", \"ARG\"].")
                );
            }
            (None, Some(provider)) => {
                let args = acp::preset(name).into_iter().flat_map(|preset| preset.args);
                let program = settings.program.clone().unwrap_or(provider.program.into());
                (provider.name, program, args.map(|arg| (*arg).to_owned()).collect())
            }
            (None, None) => {
                let suggestion =
                    nearest(name, providers::built_in().map(|provider| provider.name)).unwrap_or_default();
                return Err(invalid("is not built in and has no `command` or `acp`")
                    .hint(format!("Add one, or did you mean `{suggestion}`?")));
            }
        };
        args.extend_from_slice(&settings.args);
        if acp::is_adapter(adapter) && !settings.mcp_servers.is_empty() {
            return Err(invalid(
                "has `mcp_servers`, which okstra does not offer through the Agent Client Protocol",
            )
            .hint("Remove that line."));
        }
        let all_below_home = |paths: &[String]| -> Result<Vec<String>> {
            let outside = |path: &String| {
                invalid(&format!("names `{path}`, which is not below your home"))
                    .hint("Give `settings` and `logins` as in \"~/.agent/config.json\".")
            };
            paths.iter().map(|path| below_home(path, self.env).ok_or_else(|| outside(path))).collect()
        };
        if settings.env.iter().any(|variable| variable.contains('=')) {
            return Err(invalid("has a value in `env`, which takes only names")
                .hint("Export the variable in your shell, and list its name."));
        }
        let lent = Lent {
            env: settings.env.clone(),
            settings: all_below_home(&settings.settings)?,
            logins: all_below_home(&settings.logins)?,
        };
        let secrets = Secrets::of(self.env);
        Ok(Launch {
            adapter: adapter.into(),
            program,
            args: args.iter().map(|arg| secrets.hide(arg)).collect(),
            mcp_servers: self
                .mcp_servers
                .iter()
                .filter(|server| settings.mcp_servers.contains(&server.name))
                .cloned()
                .collect(),
            lent,
        })
    }

    fn vendor(&self, name: &str, model: Option<&str>) -> String {
        let configured = self.config.providers.get(name).and_then(|settings| settings.vendor.as_deref());
        let model = model.or_else(|| self.env.get(acp::preset(name)?.model_variable?));
        let usual =
            built_in(name).and_then(|provider| provider.vendor.or_else(|| Some(model?.split_once('/')?.0)));
        configured.or(model.and_then(vendor::maker_of)).or(usual).unwrap_or(name).to_lowercase()
    }

    /// Seats for `provider[:model]` entries, or for the configured or else the default roster if there are none.
    pub fn roster(&self, requested: &[String]) -> Result<Vec<Seat>> {
        self.names().into_iter().try_for_each(|name| self.launch(name).map(drop))?;
        let entries = match (requested, &self.config.workers[..]) {
            ([], []) => self.default_entries()?,
            ([], configured) | (configured, _) => configured.to_vec(),
        };
        if entries.len() > limits::ROSTER {
            let message =
                format!("a roster of {} is over the limit of {} workers", entries.len(), limits::ROSTER);
            return Err(Error::new(Kind::LimitExceeded, message)
                .hint("Name fewer: three from different vendors is usually best."));
        }
        let catalog = Catalog::extended_by(&self.config.models)?;
        let mut seats: Vec<Seat> = Vec::new();
        for entry in &entries {
            let (name, model) = entry
                .split_once(':')
                .map_or((entry.as_str(), None), |(name, model)| (name, Some(model.trim())));
            let provider = self.resolve_provider_name(name.trim())?;
            if model.is_some_and(|model| {
                model.is_empty() || model.starts_with('-') || model.contains(char::is_control)
            }) {
                return Err(Error::new(Kind::Usage, format!("`{entry}` has no usable model name"))
                    .hint("See `okstra models`."));
            }
            let model = model.map(|model| catalog.choose(provider, model));
            let vendor = self.vendor(provider, model.as_ref().map(|model| model.name.as_str()));
            let (id, launch) = (free_id(provider, &seats), self.launch(provider)?);
            seats.push(Seat { id, provider: provider.into(), vendor, model, launch });
        }
        Ok(seats)
    }

    fn resolve_provider_name(&self, name: &str) -> Result<&str> {
        let names = self.names();
        let bare = name.strip_suffix("-worker").unwrap_or(name);
        let find = |wanted: &str| names.iter().copied().find(|known| known.eq_ignore_ascii_case(wanted));
        let by_program =
            || providers::built_in().find(|provider| provider.program == bare).map(|provider| provider.name);
        find(name).or_else(|| find(bare)).or_else(by_program).ok_or_else(|| {
            Error::new(Kind::NoProvider, format!("there is no provider `{name}`")).hint(format!(
                "Use one of {}, or define it under [providers] in config.toml.",
                names.join(", ")
            ))
        })
    }

    fn is_installed(&self, name: &str) -> bool {
        self.launch(name).is_ok_and(|launch| self.env.find_program(&launch.program).is_some())
    }

    /// Those that okstra may choose by itself, which a preset that has never been run is not.
    pub fn installed(&self) -> impl Iterator<Item = &str> {
        let is_untried = move |name: &str| {
            let own =
                self.config.providers.get(name).is_some_and(|own| own.command.is_some() || own.acp.is_some());
            !own && acp::preset(name).is_some_and(|preset| !preset.has_been_run)
        };
        self.names().into_iter().filter(move |name| !is_untried(name) && self.is_installed(name))
    }

    fn default_entries(&self) -> Result<Vec<String>> {
        let mut vendors = BTreeSet::new();
        let chosen = self.installed().filter(|name| vendors.insert(self.vendor(name, None)));
        match &chosen.take(DEFAULT_ROSTER_SIZE).map(String::from).collect::<Vec<_>>()[..] {
            [] => Err(self
                .names()
                .into_iter()
                .find(|name| self.is_installed(name))
                .map_or_else(no_provider, only_untried)),
            [only] => Ok(vec![only.clone(), only.clone()]),
            several => Ok(several.to_vec()),
        }
    }
}

fn built_in(name: &str) -> Option<&'static Provider> {
    providers::built_in().find(|provider| provider.name == name)
}

/// `path` relative to the user's home, if it lies below that.
fn below_home(path: &str, env: &Env) -> Option<String> {
    let homes = ["~", "$HOME", env.get("HOME").unwrap_or("~").trim_end_matches('/')];
    let in_home = homes.into_iter().find_map(|home| path.strip_prefix(home)?.strip_prefix('/'));
    let relative = in_home.unwrap_or(path).trim_end_matches('/');
    relative.split('/').all(|part| !["", ".", "..", "~"].contains(&part)).then(|| relative.into())
}

fn only_untried(name: &str) -> Error {
    Error::new(Kind::NoProvider, format!("only {name} was found, and its preset has never been run"))
        .hint(format!("Try it with `--workers {name},{name}`, or install another agent CLI."))
}

fn no_provider() -> Error {
    let install_hints: String =
        NATIVE.iter().map(|provider| format!("\n  {}: {}", provider.name, provider.how_to_install)).collect();
    Error::new(Kind::NoProvider, "no agent CLI was found on PATH").hint(format!(
        "Install one, or better two, and log in. `okstra demo` works without any.{install_hints}"
    ))
}

/// The id of a provider's next seat: `claude`, then `claude-2`.
pub fn free_id(provider: &str, roster: &[Seat]) -> WorkerId {
    let (mut id, mut number) = (WorkerId::new(provider), 1);
    while roster.iter().any(|seat| seat.id == id) {
        number += 1;
        id = WorkerId::new(format!("{provider}-{number}"));
    }
    id
}

/// A roster entry in the form that `--workers` takes.
pub fn entry(provider: &str, model: Option<&str>) -> String {
    model.map_or(provider.into(), |model| format!("{provider}:{model}"))
}

/// A seat by its id, with or without `-worker`.
pub fn seat_called<'a>(roster: &'a [Seat], name: &str) -> Result<&'a Seat> {
    let find = |name: &str| roster.iter().find(|seat| seat.id.as_str().eq_ignore_ascii_case(name));
    find(name).or_else(|| find(name.strip_suffix("-worker")?)).ok_or_else(|| {
        let ids: Vec<_> = roster.iter().map(|seat| seat.id.as_str()).collect();
        Error::new(Kind::NotFound, format!("this run has no worker `{name}`"))
            .hint(format!("Its workers are {}.", ids.join(", ")))
    })
}
