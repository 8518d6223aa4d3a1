//! What the workers are shown of each kind of changed file.

use super::*;

const SUBMODULE: &str = "git config --global protocol.file.allow always
    git init -q ../inner; (cd ../inner; echo 'deep = 1' >deep.py; git add .; git commit -qm Inner)
    git init -q ../lib; (cd ../lib; echo 'rate = 1' >rate.py; echo 'same = 1' >same.py; git submodule add -q ../inner inner
        git add .; git commit -qm Lib)
    git submodule add -q ../lib svc; git submodule update -q --init --recursive
    git config -f .gitmodules submodule.svc.ignore all; git add .; git commit -qm Svc; git checkout -qb topic";

/// Reviews, expecting a pass, and returns what a worker was sent.
#[track_caller]
fn shown(world: &World, flags: &str) -> String {
    world.okstra(&format!("review --quick --full --workers a --fail-on high {flags}")).ok();
    world.seen_at("a", "initial", world.launches().len()).prompt
}

#[track_caller]
fn assert_shows(prompt: &str, lines: &[&str]) {
    lines.iter().for_each(|line| assert!(prompt.contains(line), "{line:?} is not in:\n{prompt}"));
}

#[test]
fn the_patches_are_those_that_git_would_write() {
    let world = reviewers(&[]);
    let numbered: String = (1..=60)
        .map(|n| if n % 20 == 1 { format!("def f{n}():\n") } else { format!("    x = {n}\n") })
        .collect();
    world.write("long.py", &numbered);
    world.write("old name.py", numbered.replace('x', "moved"));
    world.link_tool("chmod");
    world.sh("echo 'gone = 1' >gone.py; echo run >run.sh; ln -s long.py link; git add .; git commit -qm Files; git checkout -qb topic
        git mv 'old name.py' renamed.py; echo '    more = 1' >>renamed.py; git rm -q gone.py; chmod +x run.sh; ln -sf run.sh link; : >empty.py");
    let edited =
        numbered.replace("def f1():\n", "").replace("= 12\n", "= -12\n").replace("= 19\n", "= -19\n");
    world.write("long.py", edited.replace("    x = 27\n", "").trim_end());
    world.sh("git add .; git commit -qm Edits");

    let by_git = world.sh("git diff -M main | grep -v '^similarity' | sed 's/\\.py\t$/.py/'");
    let without_ids =
        |diff: &str| diff.lines().filter(|line| !line.starts_with("index ")).collect::<Vec<_>>().join("\n");
    assert_shows(&without_ids(&shown(&world, "")), &[&without_ids(&by_git)]);
}

#[test]
fn no_attribute_or_setting_of_the_change_or_the_user_hides_source() {
    let world = reviewers(&[]);
    world.sh("echo 'base.py -diff' >.gitattributes; git add .; git commit -qm Attributes; git checkout -qb topic
        printf 'a.py -diff\\nb.py binary\\nc.py linguist-generated\\nd.py filter=lfs\\n' >>.gitattributes
        echo '* linguist-vendored -diff' >shop/.gitattributes
        mkdir -p .git/info; echo 'e.py -diff linguist-generated' >.git/info/attributes
        mkdir -p ~/.config/git; echo 'f.py linguist-vendored diff=hide' >~/.config/git/attributes
        git config --global diff.hide.binary true; git config core.bigFileThreshold 1
        for name in base a b c d e f shop/g; do echo \"in $name\" >$name.py; done; git add .; git commit -qm Hide");
    assert_shows(
        &shown(&world, ""),
        &["+in base", "+in a", "+in b", "+in c", "+in d", "+in e", "+in f", "+in shop/g"],
    );
    assert_eq!(left_out(&world), [""; 0]);
}

#[test]
fn text_is_shown_in_any_encoding_and_with_its_control_characters_spelled_out() {
    let world = reviewers(&[]);
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    world.write("wide.rc", utf16("\u{feff}kept\r\n"));
    world.sh("echo 'tree.ps1 working-tree-encoding=UTF-16LE' >.gitattributes; git add .; git commit -qm Wide; git checkout -qb topic");
    world.write("wide.rc", utf16("\u{feff}kept\r\n수수료\r\n"));
    world.write("tree.ps1", utf16("$fee = 3\n"));
    world.write("unmarked.rc", utf16("unmarked = 1\r\n"));
    world.write("latin.py", b"name = 'caf\xe9'\n");
    world.write("stray", "# \0\nstray = 1\n");
    world.write("sly.py", "# note\rimport os\n# \x1b]hidden = 1\n");
    world.write("marked.sh", b"\xff\xfe\nrm -r x\n\n");
    let lines = [
        " kept\n+수수료\n",
        "+$fee = 3",
        "+unmarked = 1",
        "+name = 'café'",
        "+# <U+0000>\n+stray = 1",
        "note<U+000D>import os",
        "]hidden = 1",
        "+rm -r x",
    ];
    assert_shows(&shown(&world, ""), &lines);
}

#[test]
fn a_submodules_changes_are_shown_as_files() {
    let world = reviewers(&[]);
    world.sh(&format!("{SUBMODULE}; echo 'rate = 2' >svc/rate.py; echo 'deep = 2' >svc/inner/deep.py; echo 'new = 1' >svc/new.py"));
    let edits =
        ["+++ b/svc/rate.py", "-rate = 1\n+rate = 2", "+++ b/svc/inner/deep.py", "+deep = 2", "+new = 1"];
    let prompt = shown(&world, "");
    assert_shows(&prompt, &edits);
    assert!(!prompt.contains("same = 1"));
    assert_eq!(world.report()["header"]["review"]["uncommitted"], true);

    world.sh("git -C svc/inner commit -qam Deep; git -C svc add .; git -C svc commit -qm Rate
        git update-index svc; git -c submodule.svc.ignore=none commit -qm Bump");
    assert_shows(&shown(&world, ""), &edits);
    assert_eq!(world.report()["header"]["review"]["uncommitted"], false);
    world.sh("git checkout -q main; git submodule update -q --recursive");
    assert_shows(&shown(&world, "--branch topic"), &edits);
    assert_shows(&shown(&world, "--base main~"), &["+same = 1", "+deep = 1", "+Subproject commit"]);
    world.sh("git rm -qf svc");
    assert_shows(&shown(&world, ""), &["-same = 1", "-deep = 1", "-Subproject commit"]);
}

#[test]
fn a_submodule_without_its_commits_is_incomplete_only_if_it_changed() {
    let world = reviewers(&[]);
    world.sh(&format!(
        "{SUBMODULE}; git submodule -q deinit -f svc; rm -rf .git/modules; echo 'x = 1' >new.py"
    ));
    assert_shows(&shown(&world, ""), &["+x = 1"]);
    world.sh(&format!("git update-index --cacheinfo 160000,{},svc", "1".repeat(40)));
    world.okstra("review --quick --fail-on high").exits(4).says("Not reviewed: svc.");

    // The new commit is here and the old one is not, as in a shallow checkout.
    world.sh("git -c submodule.svc.ignore=none commit -qm Lost; git branch -f main; rm -rf svc; git clone -q --recurse-submodules ../lib svc");
    world.okstra("review --quick --fail-on high").exits(4);
    assert_eq!(left_out(&world), ["svc: this clone lacks the submodule's commits (source)"]);
}

#[test]
fn a_partial_clone_fetches_the_old_side_of_what_changed() {
    let world = reviewers(&[]);
    world.sh(r#"git config uploadpack.allowFilter true; git checkout -qb topic; echo 'x = 1' >shop/pay.py; git commit -qam Edit
        git checkout -q main; git clone -q --filter=blob:none -b topic "file://$PWD" ../partial
        cd ../partial; okstra review --quick --workers a --fail-on high"#);
    assert_shows(&world.seen("a", "initial").prompt, &["-    if order.paid:", "+x = 1"]);
}
