//! Markdown as GitHub's own parser renders it. These need what `.ci/steps/markdown` installs.

use okstrad::engine::markdown::{code, code_block, inline, lines, table_cell};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use regex_lite::Regex;

use super::{HOSTILE_RUN, hostile_workers};
use crate::support::{Running, World, list, text, workspace};

const RENDER: &str = "import cmarkgfm, json, sys
options = cmarkgfm.Options.CMARK_OPT_UNSAFE | cmarkgfm.Options.CMARK_OPT_FOOTNOTES
render = lambda text: cmarkgfm.github_flavored_markdown_to_html(text, options)
json.dump([render(text) for text in json.load(open(sys.argv[1], encoding='utf-8'))], sys.stdout)";

const PIECES: &str = "` `` ``` \\ | * ** _ __ ~ ~~ # ## - + = --- : :-: > < ! [ ] ( ) . ; \" 1 1. 2) a b 한 é & &lt; &#64; \
    <b> <!-- <img\tsrc=x> <http://e.invalid> http:// HTTPS://e.invalid/ www. e.invalid @ @octocat a@e.invalid mailto: \
    #12 GH-3 $ $$ [^1] [^1]: [x] [a]: ](x) [!NOTE] :tada:";

fn rendered(world: &World, documents: &[String]) -> Vec<String> {
    let file = world.write("../documents.json", serde_json::to_vec(documents).unwrap());
    let mut python = world.command(workspace().join("target/tools/markdown/bin/python"));
    let pages = Running::start(python.args(["-c", RENDER]).arg(file)).finish().ok().json();
    list(&pages).iter().map(|page| text(page).into()).collect()
}

struct Reader {
    tag: Regex,
    code: Regex,
    /// What GitHub acts on after rendering, outside code.
    live: Regex,
}

impl Reader {
    fn new() -> Self {
        let [tag, code, live] = ["<(/?[^ >]*)[^>]*>", "(?s)<code>.*?</code>", r"(?i)@\w|(#|gh-)\d|\$|://"]
            .map(|pattern| Regex::new(pattern).unwrap());
        Self { tag, code, live }
    }

    /// The elements that it opens, other than code.
    fn elements(&self, html: &str) -> Vec<String> {
        let names = self.tag.captures_iter(html).map(|found| found[1].to_owned());
        names.filter(|name| !name.starts_with('/') && name != "code").collect()
    }

    fn is_inert(&self, html: &str) -> bool {
        !self.live.is_match(&self.code.replace_all(html, " "))
    }

    fn text(&self, html: &str) -> String {
        let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&amp;", "&")];
        let text = self.tag.replace_all(html, "").into_owned();
        entities.iter().fold(text, |text, (entity, character)| text.replace(entity, character))
    }
}

fn visible(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace() && *c != '`').collect()
}

#[test]
#[ignore = "needs cmarkgfm"]
fn any_text_is_rendered_as_itself_wherever_it_stands() {
    let pieces: Vec<_> = PIECES.split(' ').chain([" ", " ", " ", "    ", "\n", "\n\n", "\r"]).collect();
    let texts = prop::collection::vec(prop::sample::select(pieces), 1..12).prop_map(|pieces| pieces.concat());
    let mut runner = TestRunner::deterministic();
    let mut texts: Vec<_> = (0..2000).map(|_| texts.new_tree(&mut runner).unwrap().current()).collect();
    texts
        .extend([79, 80, 81, 254, 255, 256, 1001].map(|length| format!("{0}\n<b>\n{0}", "`".repeat(length))));
    texts.retain(|text| !visible(text).is_empty());
    let document = |text: &String| {
        let (line, block) = (inline(text), code_block(text));
        let (cell, code_cell) = (table_cell(&line), table_cell(&code(text)));
        format!(
            "# {line}\n\n{line}\n{line}\n\n- {line}\n\n| {cell} | {code_cell} |\n|---|---|\n\n{block}\n\n{line}"
        )
    };
    let (world, reader) = (World::new(), Reader::new());
    let documents: Vec<_> = texts.iter().map(document).collect();
    for ((text, markdown), html) in texts.iter().zip(&documents).zip(rendered(&world, &documents)) {
        let expected = ["h1", "p", "ul", "li", "table", "thead", "tr", "th", "th", "pre", "p"];
        assert_eq!(reader.elements(&html), expected, "{markdown}\n{html}");
        assert!(reader.is_inert(&html), "{markdown}\n{html}");
        assert_eq!(visible(&reader.text(&html)), visible(text).repeat(8), "{markdown}\n{html}");
    }
    let documents: Vec<_> = texts.iter().map(|text| lines(text)).collect();
    for (markdown, html) in documents.iter().zip(rendered(&world, &documents)) {
        let is_plain = reader.elements(&html).iter().all(|name| ["p", "pre"].contains(&name.as_str()));
        assert!(is_plain && reader.is_inert(&html), "{markdown}\n{html}");
    }
}

#[test]
#[ignore = "needs cmarkgfm"]
fn hostile_workers_put_nothing_live_into_any_markdown() {
    let (world, reader) = (hostile_workers(), Reader::new());
    world.okstra(HOSTILE_RUN).ok();
    let sarif = world.okstra("report --format sarif").ok().json();
    let files =
        world.sh("find .okstra -name 'final-report*.md' -o -name task-index.md -o -name stub-brief.md");
    let mut documents: Vec<_> = files.lines().map(|file| world.read(file)).collect();
    assert!(files.contains("stub-brief") && files.contains("final-report"), "{files}");
    documents.push(text(&sarif["runs"][0]["results"][0]["message"]["markdown"]).into());
    world.write("shop/hostile.py", "@octocat closes #1\n```\n");
    world.okstra("review").ok();
    documents.push(world.okstra("report --format comment").ok().says("**Fix:**").stdout);
    for html in rendered(&world, &documents) {
        let html = html.replace("<a href=\"runs/", "<p \"");
        let is_forged = |name: &String| ["a", "img", "script", "b", "i"].contains(&name.as_str());
        assert!(!reader.elements(&html).iter().any(is_forged) && !html.contains(">Forged</h"), "{html}");
        assert!(reader.is_inert(&html), "{html}");
    }
}
