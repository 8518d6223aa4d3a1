//! Snapshots of what programs and people see: JSON results, schemas and the main screens.
//!
//! After an intended change, run these tests with `INSTA_UPDATE=always` and review the diff of `accepted/`.

mod redact;
mod results;
mod schemas;
mod screens;
mod transcript;

use crate::support::workspace;

#[track_caller]
fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(workspace().join("tests/snapshots/accepted"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}
