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

use std::any::Any;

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
    // The types are erased, or tokio's task code would be compiled again for each of over a hundred callers.
    let work: Box<dyn FnOnce() -> error::Result<Box<dyn Any + Send>> + Send> =
        Box::new(|| Ok(Box::new(work()?)));
    let outcome = tokio::task::spawn_blocking(work).await.map_err(error::Error::internal)??;
    outcome
        .downcast()
        .map(|outcome| *outcome)
        .map_err(|_| error::Error::internal("a task's result changed its type"))
}

/// Runs two closures in parallel, such as two git commands, whose time is mostly startup.
pub fn both<A: Send, B>(one: impl FnOnce() -> A + Send, other: impl FnOnce() -> B) -> (A, B) {
    // Not generic, so that the thread code is compiled once.
    fn run(one: Box<dyn FnOnce() + Send + '_>, other: Box<dyn FnOnce() + '_>) {
        std::thread::scope(|scope| {
            let one = scope.spawn(one);
            other();
            one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
    }
    let (mut first, mut second) = (None, None);
    run(Box::new(|| first = Some(one())), Box::new(|| second = Some(other())));
    first.zip(second).expect("both have run")
}
