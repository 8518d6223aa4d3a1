//! Ctrl-C detaches from a run, and says how to get back to it.
#![expect(unsafe_code, reason = "the standard library has no signal handling")]

use std::ffi::c_int;
use std::sync::OnceLock;

const SIGINT: c_int = 2;

static PARTING_WORDS: OnceLock<String> = OnceLock::new();

unsafe extern "C" {
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn write(descriptor: c_int, bytes: *const u8, length: usize) -> isize;
    safe fn _exit(code: c_int) -> !;
}

extern "C" fn leave(_: c_int) {
    if let Some(words) = PARTING_WORDS.get() {
        // SAFETY: the pointer and length are those of a static string, and write(2) may be called in a handler.
        unsafe { write(2, words.as_ptr(), words.len()) };
    }
    _exit(128 + SIGINT)
}

pub fn say_on_ctrl_c(words: &str) {
    if PARTING_WORDS.set(words.into()).is_ok() {
        // SAFETY: the handler only reads a value that is already set, and makes async-signal-safe calls.
        unsafe { signal(SIGINT, leave) };
    }
}
