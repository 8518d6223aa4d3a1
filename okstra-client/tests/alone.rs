//! The client with no daemon to be found. The end-to-end tests rely on this file too: it makes `cargo test` build the client.

use std::process::Command;

#[test]
fn a_missing_okstrad_is_named_with_the_fix() {
    let folder =
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("alone-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(env!("CARGO_BIN_EXE_okstra"), folder.join("okstra")).unwrap();
    let mut client = Command::new(folder.join("okstra"));
    let output = client.arg("status").env_clear().env("HOME", &folder).env("PATH", &folder).output().unwrap();
    std::fs::remove_dir_all(&folder).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("Install okstrad beside okstra"));
}
