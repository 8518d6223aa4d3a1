//! Ctrl-C detaches from a run, and says how to get back to it.
#![expect(unsafe_code, reason = "the standard library has no signal handling")]

use std::ffi::c_int;
use std::sync::OnceLock;

const SIGINT: c_int = 2;

static MESSAGE: OnceLock<String> = OnceLock::new();

unsafe extern "C" {
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn write(descriptor: c_int, bytes: *const u8, length: usize) -> isize;
    safe fn _exit(code: c_int) -> !;
}

extern "C" fn on_interrupt(_: c_int) {
    if let Some(message) = MESSAGE.get() {
        // SAFETY: the pointer and length are those of a static string, and write(2) may be called in a handler.
        unsafe { write(2, message.as_ptr(), message.len()) };
    }
    _exit(128 + SIGINT)
}

pub fn print_on_ctrl_c(message: &str) {
    if MESSAGE.set(message.into()).is_ok() {
        // SAFETY: the handler only reads a value that is already set, and makes async-signal-safe calls.
        unsafe { signal(SIGINT, on_interrupt) };
    }
}
