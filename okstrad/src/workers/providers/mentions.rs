//! Stops a CLI from treating an `@word` in a prompt as a file mention, and pasting that file in.
//!
//! Every `@` in a prompt comes from quoted text: diffs, file names, requests and other workers' replies.

use std::ops::Range;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::{CommandLine, Request};
use crate::support::text;

/// Turns file mentions off with Claude Code's environment variables.
pub fn disable_in_claude(line: &mut CommandLine, request: &Request) {
    line.env.push(("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1".into()));
    // Versions before 2.1.299 have only this broader setting, which also drops reminders that are useful to an
    // executor.
    if request.prompt.contains('@') {
        line.env.push(("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1".into()));
    }
}

/// For a CLI with no switch. Gemini CLI leaves `\@` alone but shows the backslash, which would alter quoted code. So
/// only prose is escaped that way: JSON gets its own escape, and other fenced text goes to a file among the inputs.
pub fn escape_in_prompt(line: &mut CommandLine, request: &Request) {
    let (mut prompt, mut copied) = (String::new(), 0);
    for (range, content) in fenced_blocks(request.prompt) {
        if !content.contains('@') {
            continue;
        }
        prompt += &escape_prose(&request.prompt[copied..range.start], request.inputs);
        copied = range.end;
        if serde_json::from_str::<serde::de::IgnoredAny>(&content).is_ok() {
            prompt += &request.prompt[range].replace('@', "\\u0040");
        } else {
            let file = request.inputs.join(format!("quoted-{}.txt", &text::sha256(&content)[..12]));
            prompt +=
                &format!("This text is in {} instead. Read all of it before you go on.", file.display());
            line.files.push((file, content));
        }
    }
    line.prompt = Some(prompt + &escape_prose(&request.prompt[copied..], request.inputs));
}

/// Escapes each `@`, except in the path of the inputs folder, which must stay valid.
fn escape_prose(prose: &str, inputs: &Path) -> String {
    let inputs = inputs.to_string_lossy();
    prose.split(&*inputs).map(|part| part.replace('@', "\\@")).collect::<Vec<_>>().join(&inputs)
}

/// Each fenced block's byte range, fences included, and its content.
fn fenced_blocks(markdown: &str) -> Vec<(Range<usize>, String)> {
    let (mut blocks, mut content) = (Vec::new(), None);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => content = Some(String::new()),
            Event::Text(text) => content.iter_mut().for_each(|content| content.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(content.take().map(|content| (range, content))),
            _ => {}
        }
    }
    blocks
}
