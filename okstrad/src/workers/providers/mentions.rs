//! Keeps an `@word` in a prompt from being taken as an order to paste that file in.
//!
//! A prompt quotes diffs, file names, requests and other workers, so none of its `@` signs is okstra's own.

use std::ops::Range;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::{CommandLine, Request};
use crate::support::text;

/// Claude Code's own switches.
pub fn switch_off(line: &mut CommandLine, request: &Request) {
    line.env.push(("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1".into()));
    // Versions before 2.1.299 know only this wider one, which also drops reminders that an executor has use for.
    if request.prompt.contains('@') {
        line.env.push(("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1".into()));
    }
}

/// For a CLI with no switch. Gemini CLI leaves `\@` alone but shows the backslash, which would alter quoted code. So
/// only prose is escaped that way: JSON gets its own escape, and other fenced text goes to a file among the inputs.
pub fn remove_from_prompt(line: &mut CommandLine, request: &Request) {
    let (mut prompt, mut copied) = (String::new(), 0);
    for (place, content) in fenced_blocks(request.prompt) {
        if !content.contains('@') {
            continue;
        }
        prompt += &escape_prose(&request.prompt[copied..place.start], request.inputs);
        copied = place.end;
        if serde_json::from_str::<serde::de::IgnoredAny>(&content).is_ok() {
            prompt += &request.prompt[place].replace('@', "\\u0040");
        } else {
            let file = request.inputs.join(format!("quoted-{}.txt", &text::sha256(&content)[..12]));
            prompt +=
                &format!("This text is in {} instead. Read all of it before you go on.", file.display());
            line.files.push((file, content));
        }
    }
    line.prompt = Some(prompt + &escape_prose(&request.prompt[copied..], request.inputs));
}

/// The path of the inputs is the user's own, and must still lead there if it has an `@`.
fn escape_prose(prose: &str, inputs: &Path) -> String {
    let inputs = inputs.to_string_lossy();
    prose.split(&*inputs).map(|part| part.replace('@', "\\@")).collect::<Vec<_>>().join(&inputs)
}

/// Where each block is, fences included, and what it holds.
fn fenced_blocks(markdown: &str) -> Vec<(Range<usize>, String)> {
    let (mut blocks, mut content) = (Vec::new(), None);
    for (event, place) in Parser::new(markdown).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => content = Some(String::new()),
            Event::Text(text) => content.iter_mut().for_each(|content| content.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(content.take().map(|content| (place, content))),
            _ => {}
        }
    }
    blocks
}
