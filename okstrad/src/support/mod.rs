//! What every layer uses: errors, the home's layout, files, text and the environment.

pub mod assets;
pub mod clock;
pub mod env;
pub mod error;
pub mod fault_points;
pub mod files;
pub mod home;
pub mod limits;
pub mod outputs;
pub mod patterns;
pub mod secrets;
pub mod text;

/// Twelve hex digits: short enough to type, and 48 random bits.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].into()
}

/// The path of okstrad, for a command line that starts it again.
pub fn own_program() -> error::Result<String> {
    let program = std::env::current_exe().map_err(error::Error::internal)?;
    // Linux appends this to the path once an upgrade has replaced the running program's file.
    Ok(program.to_string_lossy().trim_end_matches(" (deleted)").into())
}

/// How a monitor, or one of its children, starts okstrad in another role. On Linux an upgrade does not change it.
pub fn same_program() -> error::Result<String> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { own_program() }
}

/// Runs git, or other work that blocks, off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> error::Result<T> + Send + 'static,
) -> error::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(error::Error::internal)?
}

/// Runs two closures in parallel, such as two git commands, whose time is mostly startup.
pub fn both<A: Send, B>(one: impl FnOnce() -> A + Send, other: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        (one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), other)
    })
}
