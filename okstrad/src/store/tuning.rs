//! Two settings of SQLite's that sqlx has no option for.
#![expect(unsafe_code, reason = "they are set only through SQLite's C interface")]

use std::ffi::c_int;

use libsqlite3_sys as sqlite;
use sqlx::SqliteConnection;

/// SQLite otherwise takes one lock, for the whole process, at every allocation.
pub fn stop_counting_memory() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the option takes one int. No other thread may be in SQLite, and every connection is made after this.
    ONCE.call_once(|| _ = unsafe { sqlite::sqlite3_config(sqlite::SQLITE_CONFIG_MEMSTATUS, 0 as c_int) });
}

/// SQLite otherwise compiles a statement again each time that it is given new values, in case they call for another plan.
pub async fn keep_plans(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut locked = connection.lock_handle().await?;
    let (handle, unread) = (locked.as_raw_handle().as_ptr(), std::ptr::null_mut::<c_int>());
    // SAFETY: the handle is open and locked. The option takes an int, and a pointer that may be null.
    unsafe { sqlite::sqlite3_db_config(handle, sqlite::SQLITE_DBCONFIG_ENABLE_QPSG, 1 as c_int, unread) };
    Ok(())
}
