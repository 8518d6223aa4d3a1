//! What a file's name says of it.

const LOCK_FILES: &str = "Cargo.lock package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb \
    deno.lock poetry.lock Pipfile.lock uv.lock pdm.lock pixi.lock pylock.toml conda-lock.yml Gemfile.lock composer.lock \
    go.sum go.work.sum Gopkg.lock glide.lock flake.lock mix.lock rebar.lock pubspec.lock Podfile.lock Package.resolved \
    Cartfile.resolved packages.lock.json paket.lock gradle.lockfile MODULE.bazel.lock .terraform.lock.hcl Chart.lock \
    conan.lock renv.lock cabal.project.freeze stack.yaml.lock shard.lock";

/// Extensions and whole names, in lower case. Text under any other name is source too, which its bytes show.
const SOURCE: &str = "rs py pyi js jsx mjs cjs ts tsx mts cts vue svelte go java kt kts scala groovy gradle swift c h cc \
    cpp cxx hpp m mm cs fs vb vbs rb php sh bash zsh fish ps1 psm1 bat cmd lua dart ex exs erl hs ml clj zig pl pm r jl \
    sql proto graphql tf hcl nix cmake mk html htm css scss xml json ipynb yaml yml toml ini cfg conf properties env csv \
    tsv txt md rst makefile dockerfile jenkinsfile gemfile rakefile gitattributes gitmodules";

const MACHINE_WRITTEN_ENDINGS: &str = ".min.js .min.css .map .snap .golden .svg .csv .tsv .jsonl .ndjson .po .lock .pb.go \
    _pb2.py .pb.cc .pb.h .g.dart .designer.cs .pbxproj";
const MACHINE_WRITTEN_FOLDERS: &str =
    "node_modules vendor third_party dist generated __generated__ __snapshots__ testdata fixtures";

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn is_a_lock_file(path: &str) -> bool {
    LOCK_FILES.split(' ').any(|name| name == file_name(path))
}

/// A guess, which only puts the file after the others. A change could give any file such a name, so it hides none.
pub fn looks_machine_written(path: &str) -> bool {
    let is_such_a_folder = |folder: &str| MACHINE_WRITTEN_FOLDERS.split(' ').any(|name| name == folder);
    MACHINE_WRITTEN_ENDINGS.split(' ').any(|ending| path.ends_with(ending))
        || path.rsplit('/').skip(1).any(is_such_a_folder)
}

/// Whether the file is source whatever its bytes are, so that it can never pass for a binary.
pub fn is_source(path: &str) -> bool {
    let ending = file_name(path).rsplit('.').next().unwrap_or_default();
    SOURCE.split(' ').any(|known| known.eq_ignore_ascii_case(ending))
}
