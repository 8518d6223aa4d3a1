//! Installs the daemon as a user service, through systemd or launchd.

mod units;

use std::process::Stdio;
use std::time::Duration;

use crate::client::{Context, LocalCommand, daemon};
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::outputs::outputs;
use crate::support::{files, text};
use units::{LABEL, Manager, ServiceFile, UNITS};

/// `launchctl bootout` returns before the job is gone, and a `bootstrap` fails until it is.
const BOOTSTRAP_TRIES: u32 = 20;

#[derive(clap::Args)]
struct Target {
    /// Say what would be written and run, and do neither
    #[arg(long)]
    dry_run: bool,
    /// systemd or launchd. Default: this system's
    #[arg(long)]
    manager: Option<Manager>,
}

/// Start the daemon at login, and again if it crashes
#[derive(clap::Args)]
pub struct Install {
    #[command(flatten)]
    target: Target,
}

/// Stop the service and remove its files. Your runs and reports stay
#[derive(clap::Args)]
pub struct Uninstall {
    #[command(flatten)]
    target: Target,
}

/// Say whether the service is installed and active
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    target: Target,
}

outputs! {
    struct Service {
        manager: Manager,
        dry_run: bool,
        installed: bool,
        /// Null in a dry run, which asks the manager nothing.
        active: Option<bool>,
        files: Vec<ServiceFile>,
        /// The commands that were run, or in a dry run would be.
        commands: Vec<Vec<String>>,
        #[serde(skip)]
        env: Env,
    }
}

impl Service {
    fn new(target: &Target, env: &Env) -> Result<Self> {
        let native = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
        let manager = target.manager.unwrap_or(native);
        let files = units::files(manager, env)?;
        Ok(Self {
            manager,
            dry_run: target.dry_run,
            installed: false,
            active: None,
            files,
            commands: Vec::new(),
            env: env.clone(),
        })
    }

    fn run(&mut self, args: &[&str]) -> Result<()> {
        let manager: &[&str] =
            if self.manager == Manager::Systemd { &["systemctl", "--user"] } else { &["launchctl"] };
        let argv: Vec<String> = manager.iter().chain(args).map(|word| (*word).into()).collect();
        if self.commands.last() != Some(&argv) {
            self.commands.push(argv.clone());
        }
        if self.dry_run {
            return Ok(());
        }
        let failed = |why: String| {
            Error::new(Kind::Daemon, format!("`{}` failed: {why}", argv.join(" ")))
                .hint(format!("This needs a login session under {}. okstra works without a service: it starts its daemon itself.", self.manager))
        };
        let program = self.env.find_program(&argv[0]).ok_or_else(|| failed("it is not on PATH".into()))?;
        let output = self
            .env
            .command(&program)
            .args(&argv[1..])
            .stdin(Stdio::null())
            .output()
            .while_trying("run", &program)?;
        if output.status.success() {
            Ok(())
        } else {
            Err(failed(text::clip(&String::from_utf8_lossy(&output.stderr), 300)))
        }
    }

    fn stop_daemon(&self) -> Result<()> {
        if self.dry_run { Ok(()) } else { daemon::stop().map(drop) }
    }

    fn install(&mut self) -> Result<()> {
        for file in self.files.iter().filter(|_| !self.dry_run) {
            // Private, since launchd refuses a file that others can write.
            files::write_durably(&file.path, &file.content)?;
        }
        match self.manager {
            Manager::Systemd => {
                self.run(&["daemon-reload"])?;
                self.run(&["enable", UNITS[0], UNITS[1]])?;
                self.run(&["stop", UNITS[0], UNITS[1]])?;
                self.stop_daemon()?;
                self.run(&["start", UNITS[0], UNITS[1]])
            }
            Manager::Launchd => {
                // It fails when the job is not loaded, which is the usual case.
                let _ = self.run(&["bootout", &launchd_job()]);
                self.run(&["enable", &launchd_job()])?;
                self.stop_daemon()?;
                let plist = self.files[0].path.to_string_lossy().into_owned();
                let mut tries = 1..BOOTSTRAP_TRIES;
                while let Err(error) = self.run(&["bootstrap", &launchd_domain(), &plist]) {
                    tries.next().ok_or(error)?;
                    std::thread::sleep(Duration::from_millis(500));
                }
                Ok(())
            }
        }
    }

    fn uninstall(&mut self) -> Result<()> {
        // If no manager is running this fails, and the files should still be removed. The final state is reported.
        let _ = match self.manager {
            Manager::Systemd => self.run(&["disable", "--now", UNITS[0], UNITS[1]]),
            Manager::Launchd => self.run(&["bootout", &launchd_job()]),
        };
        self.files.iter().filter(|_| !self.dry_run).try_for_each(|file| files::remove(&file.path))?;
        if self.manager == Manager::Systemd {
            let _ = self.run(&["daemon-reload"]);
        }
        Ok(())
    }

    fn with_state(mut self) -> Self {
        self.installed = self.files.iter().all(|file| file.path.exists());
        let queried = match self.manager {
            Manager::Systemd => self.run(&["is-active", "--quiet", UNITS[0], UNITS[1]]),
            Manager::Launchd => self.run(&["print", &launchd_job()]),
        };
        self.active = (!self.dry_run).then_some(queried.is_ok());
        self
    }
}

fn launchd_domain() -> String {
    format!("gui/{}", nix::unistd::getuid())
}

fn launchd_job() -> String {
    format!("{}/{LABEL}", launchd_domain())
}

impl LocalCommand for Install {
    const NAME: &'static str = "service.install";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        if !self.target.dry_run {
            files::create_private_dir(&Home::create()?.logs())?;
        }
        let mut service = Service::new(&self.target, &context.env)?;
        let is_new = !service.files.iter().any(|file| file.path.exists());
        if let Err(error) = service.install() {
            if is_new {
                service.uninstall()?;
            }
            return Err(error);
        }
        let service = service.with_state();
        if service.active == Some(false) {
            let log = if service.manager == Manager::Systemd {
                "journalctl --user -u okstrad"
            } else {
                "okstra daemon logs"
            };
            let message = format!("the {} service is installed, and did not come up", service.manager);
            return Err(Error::new(Kind::Daemon, message)
                .hint(format!("See `{log}`. `okstra service uninstall` removes it.")));
        }
        Ok(service)
    }
}

impl LocalCommand for Uninstall {
    const NAME: &'static str = "service.uninstall";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        let mut service = Service::new(&self.target, &context.env)?;
        service.uninstall()?;
        service.files.iter_mut().for_each(|file| file.content.clear());
        Ok(service.with_state())
    }
}

impl LocalCommand for Status {
    const NAME: &'static str = "service.status";
    const ACCESS: Access = Access::Read;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        let mut service = Service::new(&self.target, &context.env)?;
        service
            .files
            .iter_mut()
            .for_each(|file| file.content = std::fs::read_to_string(&file.path).unwrap_or_default());
        Ok(service.with_state())
    }
}

impl Present for Service {
    fn text(&self, _: Style) -> String {
        let Some(active) = self.active else {
            let files =
                self.files.iter().map(|file| format!("# {}\n{}\n", file.path.display(), file.content));
            let quoted = |argv: &Vec<String>| text::shell_line(argv);
            return files
                .chain(self.commands.iter().map(|argv| format!("Would run: {}\n", quoted(argv))))
                .collect();
        };
        let not = |is: bool| if is { "" } else { "not " };
        let files: String = self
            .files
            .iter()
            .filter(|_| self.installed)
            .map(|file| format!("  {}\n", file.path.display()))
            .collect();
        format!(
            "The {} service is {}installed and {}active.\n{files}",
            self.manager,
            not(self.installed),
            not(active)
        )
    }
}
