//! macOS: a generated profile for `sandbox-exec`.
#![cfg_attr(target_os = "linux", allow(dead_code, reason = "on Linux only the profile is tested"))]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::policy::Rule;
use super::{Options, Policy, Sandbox};
use crate::engine::sandbox::Mechanism;

pub const MECHANISMS: &[Mechanism] = &[Mechanism::Seatbelt];
pub const REMEDY: &str = "Start okstra's daemon outside any other sandbox";

/// What any process needs. Names and sizes of files stay visible, since every path lookup reads those of its parents.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper"))
"#;

/// Internet sockets, name lookup and the checking of certificates.
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SecurityServer"))
"#;

pub fn describe(_: Mechanism) -> String {
    "Seatbelt confines files, sockets and signals. With no private loopback, tests get no network at all"
        .into()
}

pub fn run(sandbox: &Sandbox, options: &Options) -> io::Result<u8> {
    Err(Command::new("/usr/bin/sandbox-exec")
        .args(arguments(&sandbox.policy))
        .arg("--")
        .args(&options.argv)
        .exec())
}

/// Paths are passed as parameters, so that none can be read as part of the profile. The last rule that matches decides.
fn arguments(policy: &Policy) -> Vec<String> {
    let (mut profile, mut arguments) = (BASE.to_owned(), Vec::new());
    profile += if policy.network { NETWORK } else { "" };
    for (number, (path, rule)) in policy.layout().rules.iter().enumerate() {
        arguments.push(format!("-DPATH{number}={}", path.display()));
        let below = format!("(subpath (param \"PATH{number}\"))");
        profile += &match rule {
            Rule::Hidden => format!(
                "(deny file-read* file-write* network-bind network-outbound {below})\n(allow file-read-metadata {below})\n"
            ),
            Rule::Read => format!("(allow file-read* file-map-executable {below})\n"),
            // The folder itself stays, or a link to another could take its place before the next command.
            Rule::Write => format!(
                "(allow file-read* file-map-executable file-write* network-bind network-inbound network-outbound {below})\n\
                 (deny file-write-unlink (literal (param \"PATH{number}\")))\n"
            ),
        };
    }
    arguments.extend(["-p".into(), profile]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_out_of_the_profile_and_deeper_rules_come_later() {
        let folder = tempfile::tempdir().unwrap();
        let (top, odd) = (folder.path().to_owned(), folder.path().join("\")(allow default)"));
        std::fs::create_dir(&odd).unwrap();
        let arguments = arguments(&Policy { read: vec![top], hidden: vec![odd], ..Policy::default() });
        let profile = arguments.last().unwrap();
        assert!(arguments[1].starts_with("-DPATH1=") && arguments[1].ends_with("(allow default)"));
        assert!(!profile.contains("allow default") && !profile.contains("remote ip"));
        assert!(
            profile.find("(allow file-read* file-map").unwrap() < profile.find("(deny file-read*").unwrap()
        );
    }
}
