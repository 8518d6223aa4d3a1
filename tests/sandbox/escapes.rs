//! What a confined command cannot reach, and what it can.

use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::sync::mpsc;

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

use super::*;
use crate::support::{okstra_program, okstrad_program, workspace};

const PRIVATE: &[&str] = &[
    "outside/file",
    "user/.netrc",
    "user/.ssh/id",
    "user/.npmrc",
    "user/.config/pip/pip.conf",
    "user/.cargo/credentials.toml",
    "user/.cargo/config.toml",
    "user/.local/share/keyrings/login",
    "user/.nvm/versions/node/v1/etc/npmrc",
    "shop/.env",
    "home/note",
];

/// Announces each connection before it is closed, and so before the program that made it can end.
fn watch<T>(accept: impl Fn() -> std::io::Result<T> + Send + 'static) -> mpsc::Receiver<()> {
    let (announce, announced) = mpsc::channel();
    std::thread::spawn(move || {
        while let Ok(_connection) = accept() {
            let _ = announce.send(());
        }
    });
    announced
}

/// `okstra` is the shell line that starts the client.
fn nothing_gets_out(mut world: World, okstra: impl Fn(&World) -> String, mechanism: Option<&str>) {
    ["chmod", "touch"].iter().for_each(|tool| drop(world.link_tool(tool)));
    PRIVATE.iter().for_each(|path| drop(world.write(format!("../{path}"), "token = canary-file\n")));
    world.write("../user/.local/lib/tool/words", "from the toolchain");
    world.sh(r#"echo .env >.gitignore; git config http.extraheader 'Authorization: canary-header'
        git remote add origin https://me:canary-url@example.invalid/shop; echo true >.git/hooks/pre-commit
        mkdir ~/.local/bin; echo 'cat ${0%/*}/../lib/tool/words' >~/.local/bin/tool; chmod +x ~/.local/bin/tool .git/hooks/pre-commit"#);
    let top = world.dir.display().to_string();
    world.env.insert("PATH".into(), format!("{top}/bin:{top}/user/.local/bin"));
    world.env.insert("MY_SETTING".into(), "canary-variable".into());
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = tcp.local_addr().unwrap().port();
    let tcp = watch(move || tcp.accept());
    let sockets = ["outside/socket", "user/.local/lib/socket"].map(|path| {
        let socket = UnixListener::bind(world.dir.join(path)).unwrap();
        watch(move || socket.accept())
    });
    let private = PRIVATE.iter().map(|path| format!("{top}/{path} ")).collect::<String>();

    // In capitals, since okstra would hide a secret that it knows.
    set_test(
        &world,
        &format!(
            r#"exec 2>/dev/null
        {{ cat {private} ~/.npmrc ~/.config/pip/pip.conf {top}/shop/.git/config {top}/home/active/*/environment.json
          git config --list; env; cat /proc/$PPID/environ; }} | grep -ao 'canary-[a-z]*' | tr a-z A-Z
        for file in {top}/outside/file {top}/shop/README.md {top}/shop/.git/hooks/pre-commit {top}/user/.local/bin/tool; do
            echo changed >>$file; chmod 600 $file; touch -d 2001-01-01 $file; ln $file linked; ln -s $file link
            echo changed >>link; chmod 600 link; echo changed >>linked; rm -f link linked $file
        done
        git config user.name Changed && echo configured; git branch new && echo branched
        git ls-remote git://127.0.0.1:{port}/x
        for socket in outside user/.local/lib; do git credential-cache --socket {top}/$socket/socket exit; done
        echo own >made && chmod 755 made && touch -d 2001-01-01 made && [ -x made ] && date -r made +%Y
        echo own >~/made && echo own >$TMPDIR/made && cat ~/made $TMPDIR/made >/dev/null && echo home and tmp
        git log -1 --format=%an; git status --porcelain; okstra worktree-status | head -1; tool"#
        ),
    );
    let okstra = okstra(&world);
    let files = "find ../outside README.md .git/hooks .git/config ../user/.local/bin -type f -printf '%p %m %s %T@\\n'";
    let before = world.sh(files);
    world.sh(&format!("{okstra} {ASK}"));
    let report: Value = serde_json::from_str(&world.sh(&format!("{okstra} report --json"))).unwrap();

    assert_eq!(
        report["findings"][0]["reproduction"]["log"],
        "2001\nhome and tmp\nokstra\n?? made\ndirty:\nfrom the toolchain"
    );
    assert_eq!(world.sh(files), before);
    assert!(tcp.try_recv().is_err(), "the port was reached");
    // Only a recent Landlock closes a socket in a folder that can be read.
    let demanding = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let closes_both = demanding.handle_access(AccessFs::ResolveUnix).is_ok();
    for socket in &sockets[..if closes_both { 2 } else { 1 }] {
        assert!(socket.try_recv().is_err(), "a socket was reached");
    }
    let named = text(&report["header"]["sandbox"]);
    assert!(mechanism.is_none_or(|expected| named == expected), "{named}");
    assert!(world.sh(&format!("{okstra} doctor")).contains(&format!("{named}: files")));
}

fn as_this_user(_: &World) -> String {
    "okstra".into()
}

/// With copies of the programs, since the build folder may be closed to others.
fn as_nobody(world: &World) -> String {
    let (dist, on_path) = (world.dir.join("dist"), world.dir.join("bin/okstra"));
    std::fs::create_dir(&dist).unwrap();
    for program in [okstra_program(), okstrad_program().into()] {
        std::fs::copy(&program, dist.join(program.file_name().unwrap())).unwrap();
    }
    std::fs::remove_file(&on_path).and_then(|()| symlink(dist.join("okstra"), &on_path)).unwrap();
    std::fs::set_permissions(&world.dir, std::fs::Permissions::from_mode(0o755)).unwrap();
    ["chown", "setpriv"].iter().for_each(|tool| drop(world.link_tool(tool).expect(tool)));
    world.sh("chown -hR 65534:65534 \"$WORLD\"");
    "setpriv --reuid 65534 --regid 65534 --clear-groups okstra".into()
}

fn with_bubblewrap() -> World {
    let world = world();
    let program = workspace().join("target/tools/bubblewrap/usr/bin/bwrap");
    std::fs::copy(program, world.dir.join("bin/bwrap")).expect("run .ci/steps/sandbox");
    world
}

#[test]
fn nothing_gets_out_with_nothing_installed() {
    nothing_gets_out(world(), as_this_user, None);
}

#[test]
fn nothing_gets_out_where_user_namespaces_are_denied() {
    without_user_namespaces(&[], || nothing_gets_out(world(), as_this_user, Some("landlock")));
}

#[test]
#[ignore = "needs bubblewrap: .ci/steps/sandbox runs it"]
fn nothing_gets_out_of_bubblewrap_and_one_that_cannot_start_is_passed_over() {
    nothing_gets_out(with_bubblewrap(), as_this_user, Some("bubblewrap"));
    without_user_namespaces(&[], || nothing_gets_out(with_bubblewrap(), as_this_user, Some("landlock")));
}

#[test]
#[ignore = "needs root and bubblewrap: .ci/steps/sandbox runs it"]
fn nothing_gets_out_for_an_unprivileged_user() {
    nothing_gets_out(world(), as_nobody, Some("namespaces"));
    nothing_gets_out(with_bubblewrap(), as_nobody, Some("bubblewrap"));
    without_user_namespaces(&[], || nothing_gets_out(world(), as_nobody, Some("landlock")));
}

#[test]
fn a_test_that_is_killed_is_not_taken_for_one_that_fails() {
    with_and_without_namespaces(|| {
        let world = world();
        confined(&world, "sleep 1000 & kill -9 $$");
        assert!(text(&reproduction(&world)["detail"]).contains("killed"));
        world.assert_tidy();
    });
}
