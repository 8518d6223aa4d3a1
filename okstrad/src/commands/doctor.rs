//! Checks what a run needs, without spending a token.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::panes::self_test;
use crate::config::project::ProjectConfig;
use crate::config::user::UserConfig;
use crate::contracts::frozen::Contracts;
use crate::engine::keyword::keywords;
use crate::engine::run::{Launch, Seat};
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::runtime::roster::Providers;
use crate::sandbox;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::text;
use crate::workers::providers::{self, Provider, acp};

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(30);
/// The first version with `rev-parse --end-of-options`.
const OLDEST_GIT: (u32, u32) = (2, 30);
const READ_ONLY_NOT_ENFORCED: &str =
    "read-only is not enforced by the program itself; okstra undoes writes to the worktree after each batch";
const NEVER_RUN: &str = "never run with the real program, so it is used only when you name it";

pub fn register(registry: &mut Registry) {
    registry.add::<Doctor>();
}

params! {
    /// Check git, the daemon and each provider's program, login and sandbox. It spends no tokens
    pub struct Doctor {
        /// Only test panes: open, resize and close one in the current tmux or cmux
        #[arg(long)]
        pub panes: bool,
    }
}

keywords! {
    pub enum Health {
        Ok = "ok",
        /// Not installed, and not needed.
        Absent = "absent",
        Warning = "warning",
        Failed = "failed",
    }
}

#[derive(Clone, serde::Serialize)]
#[serde(into = "String")]
pub enum Subject {
    Git,
    Okstra,
    Panes,
    Provider(String),
}

impl From<Subject> for String {
    fn from(subject: Subject) -> Self {
        match subject {
            Subject::Git => "git".into(),
            Subject::Okstra => "okstra".into(),
            Subject::Panes => "panes".into(),
            Subject::Provider(name) => name,
        }
    }
}

outputs! {
    pub struct Diagnosis {
        pub ok: bool,
        pub checks: Vec<Check>,
        #[serde(skip)]
        pub panes_only: bool,
    }

    pub struct Check {
        #[schemars(with = "String")]
        pub subject: Subject,
        pub name: &'static str,
        pub status: Health,
        pub detail: String,
    }
}

fn check(subject: &Subject, name: &'static str, (status, detail): (Health, String)) -> Check {
    Check { subject: subject.clone(), name, status, detail }
}

fn from_error(error: Error) -> (Health, String) {
    (Health::Failed, format!("{}. {}", error.message, error.hint.lines().next().unwrap_or("")))
}

/// Runs the program and returns its first line of output: `Ok` if it succeeded, `Err` otherwise.
async fn first_output_line(env: &Env, program: &Path, args: &[&str]) -> Result<String, String> {
    let mut command = tokio::process::Command::from(env.command(program));
    command.args(args).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PROGRAM_TIMEOUT, command.output())
        .await
        .map_err(|_| "it did not answer".to_owned())?;
    let output = output.map_err(|error| error.to_string())?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line = text::clip(
        &Secrets::of(env).hide(printed.lines().find(|line| !line.trim().is_empty()).unwrap_or("")),
        160,
    );
    if output.status.success() { Ok(line) } else { Err(line) }
}

async fn check_git(env: &Env) -> (Health, String) {
    let Some(git) = env.find_program("git") else {
        return (Health::Failed, "not on PATH. Install git.".into());
    };
    let version = first_output_line(env, &git, &["--version"]).await.unwrap_or_else(|line| line);
    let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    match numbers.next().zip(numbers.next()) {
        Some(found) if found >= OLDEST_GIT => (Health::Ok, version),
        _ => (Health::Failed, format!("{version}. Install git {}.{} or later.", OLDEST_GIT.0, OLDEST_GIT.1)),
    }
}

/// Only a warning, since a review or an analysis still runs without one.
fn check_sandbox(env: &Env) -> (Health, String) {
    sandbox::probe(env)
        .map_or_else(|why| (Health::Warning, why), |mechanism| (Health::Ok, sandbox::describe(mechanism)))
}

async fn check_login(env: &Env, provider: &Provider, program: &Path) -> (Health, String) {
    let login = &provider.login;
    if let Some(variable) = login.variables.iter().find(|variable| env.get(variable).is_some()) {
        return (Health::Ok, format!("{variable} is set; only a real call shows that it is valid"));
    }
    if let Some(file) = login
        .files
        .iter()
        .find(|file| env.get("HOME").is_some_and(|home| Path::new(home).join(file).exists()))
    {
        return (Health::Ok, format!("~/{file} exists; only a real call shows that it is valid"));
    }
    match login.command {
        Some(args) if first_output_line(env, program, args).await.is_ok() => {
            (Health::Ok, "it says that it is logged in".into())
        }
        Some(_) => (Health::Failed, format!("not logged in. {}.", provider.how_to_log_in)),
        None => (
            Health::Warning,
            format!(
                "no login was found, and it has no command that reports one. If runs fail: {}.",
                provider.how_to_log_in
            ),
        ),
    }
}

async fn check_provider(env: &Env, name: &str, launch: Launch, is_in_roster: bool) -> Vec<Check> {
    let subject = Subject::Provider(name.into());
    let built_in = providers::built_in().find(|provider| provider.name == launch.adapter);
    let speaks_acp = acp::is_adapter(&launch.adapter);
    let Some(program) = env.find_program(&launch.program) else {
        let fix = built_in.map_or(format!("Correct its `{}`", launch.adapter), |provider| {
            format!("To get it: {}", provider.how_to_install)
        });
        let health = if is_in_roster { Health::Failed } else { Health::Absent };
        return vec![check(
            &subject,
            "program",
            (health, format!("`{}` was not found. {fix}", launch.program)),
        )];
    };
    let mut checks = vec![check(&subject, "program", (Health::Ok, program.display().to_string()))];
    let by_okstra = match speaks_acp.then(|| sandbox::probe(env)) {
        Some(Ok(_)) => (Health::Ok, "read-only: okstra's sandbox".to_owned()),
        Some(Err(why)) => (Health::Failed, why),
        None => (Health::Warning, READ_ONLY_NOT_ENFORCED.into()),
    };
    // A custom provider's program is not run: it may not support `--version`, and might spend tokens.
    let Some(provider) = built_in else {
        return checks.into_iter().chain([check(&subject, "sandbox", by_okstra)]).collect();
    };
    let version = first_output_line(env, &program, &["--version"]).await;
    checks.push(check(
        &subject,
        "version",
        version.map_or_else(
            |line| (Health::Failed, format!("--version failed: {line}")),
            |line| (Health::Ok, line),
        ),
    ));
    checks.push(check(&subject, "login", check_login(env, provider, &program).await));
    let sandbox = match (provider.read_only_by, provider.sandbox_check) {
        (_, Some(args)) if let Err(line) = first_output_line(env, &program, args).await => (
            Health::Failed,
            format!("its sandbox cannot start ({line}). Allow unprivileged user namespaces."),
        ),
        (Some(mechanism), _) => (Health::Ok, format!("read-only: {mechanism}")),
        (None, _) => by_okstra,
    };
    checks.push(check(&subject, "sandbox", sandbox));
    if acp::preset(provider.name).is_some_and(|preset| !preset.has_been_run) {
        checks.push(check(&subject, "preset", (Health::Warning, NEVER_RUN.into())));
    }
    checks
}

async fn check_panes(call: &Call) -> Diagnosis {
    let step = |(name, outcome): (_, Result<String>)| {
        check(
            &Subject::Panes,
            name,
            outcome.map_or_else(|error| (Health::Failed, error.message.clone()), |found| (Health::Ok, found)),
        )
    };
    let checks: Vec<_> = self_test::run(call).await.into_iter().map(step).collect();
    Diagnosis { ok: checks.iter().all(|check| check.status == Health::Ok), checks, panes_only: true }
}

impl Operation for Doctor {
    const NAME: &'static str = "doctor";
    const ACCESS: Access = Access::Read;
    type Output = Diagnosis;

    async fn run(self, call: Call) -> Result<Diagnosis> {
        if self.panes {
            return Ok(check_panes(&call).await);
        }
        let (env, home) = (call.env.for_workers(), &call.app.home);
        let serving =
            format!("{}, pid {}, serving {}", okstra::VERSION, std::process::id(), home.root().display());
        let mut checks = vec![
            check(&Subject::Git, "version", check_git(&env).await),
            check(&Subject::Okstra, "daemon", (Health::Ok, serving)),
            check(&Subject::Okstra, "sandbox", check_sandbox(&env)),
        ];
        let project = call
            .repository()
            .map_or(Ok(ProjectConfig::default()), |repository| ProjectConfig::load(&repository.root));
        checks.extend(
            project
                .iter()
                .flat_map(|project| project.mcp_servers().1)
                .map(|warning| check(&Subject::Okstra, "configuration", (Health::Warning, warning))),
        );
        let config = UserConfig::load(home);
        let faults = [config.as_ref().err().cloned(), project.err(), Contracts::current(home).err()];
        checks.extend(
            faults
                .into_iter()
                .flatten()
                .map(|error| check(&Subject::Okstra, "configuration", from_error(error))),
        );

        let config = config.unwrap_or_default();
        let available = Providers { config: &config, env: &env, mcp_servers: &[] };
        let roster = available.roster(&[]);
        let in_roster = |name: &str| roster.iter().flatten().any(|seat| seat.provider == name);
        let provider_checks = available.names().into_iter().filter_map(|name| {
            Some(check_provider(&env, name, available.launch(name).ok()?, in_roster(name)))
        });
        checks.extend(
            futures_util::future::join_all(provider_checks.collect::<Vec<_>>()).await.into_iter().flatten(),
        );
        let is_required = |subject: &Subject| match subject {
            Subject::Git | Subject::Okstra => true,
            Subject::Panes => false,
            Subject::Provider(name) => in_roster(name),
        };
        let ok = roster.is_ok()
            && !checks.iter().any(|check| check.status == Health::Failed && is_required(&check.subject));
        let ids = |seats: Vec<Seat>| seats.iter().map(|seat| seat.id.as_str()).collect::<Vec<_>>().join(", ");
        checks.push(check(
            &Subject::Okstra,
            "roster",
            roster.map_or_else(from_error, |seats| (Health::Ok, ids(seats))),
        ));
        Ok(Diagnosis { ok, checks, panes_only: false })
    }
}

impl Present for Diagnosis {
    fn text(&self, _: Style) -> String {
        let row = |check: &Check| {
            vec![
                check.status.to_string(),
                check.subject.clone().into(),
                check.name.into(),
                text::one_line(&check.detail),
            ]
        };
        let verdict = match (self.ok, self.panes_only) {
            (true, true) => "Panes work here.",
            (false, true) => "Panes do not fully work here. Runs still do.",
            (true, false) => "Ready to run.",
            (false, false) => "Not ready: fix the failed checks.",
        };
        format!("{}\n{verdict}\n", text::table(&self.checks.iter().map(row).collect::<Vec<_>>()))
    }

    fn exit_code(&self) -> u8 {
        u8::from(!self.ok)
    }
}
