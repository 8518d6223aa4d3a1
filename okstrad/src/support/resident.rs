//! Lets a process that is about to sleep for long give back the memory that it is not using.

/// Frees what the allocator has kept, and unmaps the program's code. The code stays in the system's page cache, which all
/// okstra processes share, and what is needed again is mapped again.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "these are calls to the C library")]
pub fn shrink() {
    use nix::libc;

    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: it takes the allocator's own locks.
    unsafe { libc::malloc_trim(0) };
    // SAFETY: the linker puts only read-only parts of the file between these two, so what is read again is the same.
    unsafe { libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_DONTNEED) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn shrink() {}
