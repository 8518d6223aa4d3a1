fn main() {
    // These are embedded by macros, which cannot tell cargo about a file that is added later.
    for folder in ["migrations", "assets"] {
        println!("cargo:rerun-if-changed={folder}");
    }
    // The tests start the daemon's program thousands of times, and a debug build has 300,000 addresses to relocate.
    let is = |name: &str, value: &str| std::env::var(name).is_ok_and(|set| set == value);
    if is("PROFILE", "debug") && is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo:rustc-link-arg-bins=-no-pie");
    }
}
