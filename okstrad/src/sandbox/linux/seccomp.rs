//! Refuses the system calls that lead around namespaces or Landlock.

use std::collections::BTreeMap;
use std::io;

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::kernel::Listener;
use super::{attributes, landlock};

/// A system call, and the tests of its arguments, all of which must hold for it to match.
type Call = (i64, Vec<Test>);
type Test = (u8, SeccompCmpOp, i32);

/// io_uring opens sockets unseen by seccomp, and the keyrings are the user's.
const NEVER: &[i64] = &[libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];

/// Shared memory and queues, which any process of the user's can reach by number.
const SYSTEM_V: &[i64] = &[
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
];

const SOCKET_TYPE: u64 = 0xf;

fn always(numbers: &[i64]) -> Vec<Call> {
    numbers.iter().map(|number| (*number, Vec::new())).collect()
}

pub fn within_namespaces() -> io::Result<()> {
    let mut refused = always(NEVER);
    // A virtual machine's link to its host belongs to no network namespace.
    refused.push((libc::SYS_socket, vec![(0, SeccompCmpOp::Eq, libc::AF_VSOCK)]));
    answer_with(libc::EPERM, refused)
}

pub fn without_namespaces(network: bool) -> io::Result<()> {
    let mut refused = [always(NEVER), always(SYSTEM_V)].concat();
    // Netlink lists the network interfaces, which many programs do as they start.
    let mut families = vec![libc::AF_NETLINK];
    if network {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    if landlock::confines_socket_files() {
        families.push(libc::AF_UNIX);
    } else {
        // One of a pair of datagram sockets can be pointed at any socket file.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            refused.push((libc::SYS_socketpair, vec![(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE), kind)]));
        }
    }
    refused
        .push((libc::SYS_socket, families.into_iter().map(|family| (0, SeccompCmpOp::Ne, family)).collect()));
    if !landlock::confines_truncation() {
        refused.extend(truncation_without_writing());
        // Its flags are in memory, where a filter cannot read them.
        answer_with(libc::ENOSYS, always(&[libc::SYS_openat2]))?;
    }
    answer_with(libc::EPERM, refused)?;
    answer_with(libc::EOPNOTSUPP, always(attributes::UNSUPPORTED))
}

fn truncation_without_writing() -> Vec<Call> {
    let mask = SeccompCmpOp::MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
    let mut calls = always(&[libc::SYS_truncate]);
    for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
        calls.push((libc::SYS_openat, vec![(2, mask.clone(), mode | libc::O_TRUNC)]));
        #[cfg(target_arch = "x86_64")]
        calls.push((libc::SYS_open, vec![(1, mask.clone(), mode | libc::O_TRUNC)]));
    }
    calls
}

/// Holds each change of a file's mode, owner or times for the listener to answer.
pub fn report_attribute_changes() -> io::Result<Listener> {
    // seccompiler has no such action, so one that is otherwise unused stands in for it.
    let mut program = compile(SeccompAction::Trace(0), always(attributes::GUARDED))?;
    for instruction in program.iter_mut().filter(|instruction| instruction.k == libc::SECCOMP_RET_TRACE) {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Listener::install(&program)
}

fn answer_with(error: i32, calls: Vec<Call>) -> io::Result<()> {
    seccompiler::apply_filter(&compile(SeccompAction::Errno(error as u32), calls)?).map_err(io::Error::other)
}

fn compile(action: SeccompAction, calls: Vec<Call>) -> io::Result<BpfProgram> {
    /// x86-64 has a second number for each call.
    const X32: i64 = 0x4000_0000;
    let build = || -> Result<BpfProgram, seccompiler::BackendError> {
        let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
        for (number, tests) in calls {
            let condition = |(argument, comparison, value): Test| {
                SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)
            };
            let conditions: Vec<_> = tests.into_iter().map(condition).collect::<Result<_, _>>()?;
            let rule = (!conditions.is_empty()).then(|| SeccompRule::new(conditions)).transpose()?;
            rules.entry(number).or_default().extend(rule.clone());
            if cfg!(target_arch = "x86_64") {
                rules.entry(number | X32).or_default().extend(rule);
            }
        }
        SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?
            .try_into()
    };
    build().map_err(io::Error::other)
}
