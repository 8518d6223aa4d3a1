//! How wide the terminal is, so that the daemon's live rows fit it.
#![expect(unsafe_code, reason = "the standard library cannot ask a terminal for its size")]

use std::ffi::{c_int, c_ulong};

const TIOCGWINSZ: c_ulong = if cfg!(target_os = "linux") { 0x5413 } else { 0x4008_7468 };

unsafe extern "C" {
    fn ioctl(descriptor: c_int, request: c_ulong, ...) -> c_int;
}

/// 0 where stderr is no terminal.
pub fn of_stderr() -> u16 {
    let mut rows_columns_and_pixels = [0u16; 4];
    // SAFETY: this request writes a `struct winsize`, which is four unsigned shorts, or else nothing.
    unsafe { ioctl(2, TIOCGWINSZ, rows_columns_and_pixels.as_mut_ptr()) };
    rows_columns_and_pixels[1]
}
