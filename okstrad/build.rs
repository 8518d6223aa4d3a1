fn main() {
    // These are embedded by macros, which cannot tell cargo about a file that is added later.
    for folder in ["migrations", "assets"] {
        println!("cargo:rerun-if-changed={folder}");
    }
}
