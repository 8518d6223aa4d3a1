//! Markdown reduced to what carries meaning: headings, lines, table rows. Emphasis is dropped, and so is quoted text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::text::strip_controls;

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Heading {
        level: usize,
        text: String,
    },
    /// `depth` is 0 outside a list. `opens_item` is true of a list item's first line.
    Line {
        depth: usize,
        opens_item: bool,
        text: String,
    },
    /// Each cell with its column's name, as [`key`] gives it.
    Row(Vec<(String, String)>),
}

pub struct Outline(pub Vec<Block>);

/// A label or a column's name in lower case, with letters only.
pub fn key(label: &str) -> String {
    label.chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect()
}

/// `Label: value`, or a label alone on its line.
pub fn labelled(line: &str) -> (String, &str) {
    let (label, value) = line.split_once([':', '：']).unwrap_or((line, ""));
    (if label.contains('`') { String::new() } else { key(label) }, value.trim())
}

/// The reply without a fence around the whole of it.
pub fn unwrapped(reply: &str) -> &str {
    let reply = reply.trim().trim_end_matches(super::END_MARKER).trim_end();
    let is_fence = |line: &str| line.starts_with("```") || line.starts_with("~~~");
    let inner = || {
        // A preamble may come before a fence that says that it holds Markdown.
        let start = if is_fence(reply) {
            0
        } else {
            reply.find("\n```markdown\n").or_else(|| reply.find("\n```md\n"))? + 1
        };
        let (opening, rest) = reply[start..].split_once('\n')?;
        let (body, closing) = rest.rsplit_once('\n')?;
        let says_markdown = ["markdown", "md"].contains(&opening.trim_start_matches(['`', '~']).trim());
        let follows_a_verdict = reply[..start].contains("erdict");
        let only_block = !body.lines().any(|line| line.trim_end() == closing);
        (is_fence(closing) && !follows_a_verdict && (says_markdown || only_block)).then_some(body)
    };
    inner().unwrap_or(reply)
}

#[derive(Default)]
struct Builder {
    blocks: Vec<Block>,
    text: String,
    depth: usize,
    opens_item: bool,
    /// Inside code, a block quote or struck-out text.
    muted: usize,
    link: Option<String>,
    columns: Vec<String>,
    cells: Vec<String>,
}

impl Outline {
    pub fn of(reply: &str) -> Self {
        let mut builder = Builder::default();
        // A colour code or a no-break space would hide the heading or list item that it stands in.
        let plain = strip_controls(reply).replace('\u{a0}', " ");
        Parser::new_ext(unwrapped(&plain), Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
            .for_each(|event| builder.take(event));
        builder.end_line();
        Self(builder.blocks)
    }
}

impl Builder {
    fn taken_text(&mut self) -> String {
        std::mem::take(&mut self.text).trim().into()
    }

    fn end_line(&mut self) {
        let text = self.taken_text();
        if !text.is_empty() {
            self.blocks.push(Block::Line {
                depth: self.depth,
                opens_item: std::mem::take(&mut self.opens_item),
                text,
            });
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_)) => {
                self.end_line();
                self.muted += 1;
            }
            Event::Start(Tag::Strikethrough) => self.muted += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Strikethrough) => self.muted -= 1,
            _ if self.muted > 0 => {}
            Event::Text(text) | Event::InlineHtml(text) => {
                self.text.push_str(if text.starts_with("<br") { " " } else { &text })
            }
            Event::Code(code) => self.text.push_str(&format!("`{code}`")),
            Event::Start(Tag::Link { dest_url, .. }) => self.link = Some(dest_url.into_string()),
            Event::End(TagEnd::Link) => {
                let local =
                    self.link.take().filter(|target| !target.starts_with('#') && !target.starts_with("http"));
                self.text.extend(local.map(|target| format!(" ({target})")));
            }
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::Paragraph | TagEnd::Item) => {
                self.end_line()
            }
            Event::Start(Tag::List(_)) => {
                self.end_line();
                self.depth += 1;
            }
            Event::End(TagEnd::List(_)) => self.depth -= 1,
            Event::Start(Tag::Item) => self.opens_item = true,
            Event::Start(Tag::Heading { .. } | Tag::Table(_)) => self.end_line(),
            Event::End(TagEnd::Heading(level)) => {
                let text = self.taken_text();
                self.blocks.push(Block::Heading { level: level as usize, text });
            }
            Event::End(TagEnd::TableCell) => {
                let cell = self.taken_text();
                self.cells.push(cell);
            }
            Event::End(TagEnd::TableHead) => {
                self.columns = self.cells.drain(..).map(|name| key(&name)).collect()
            }
            Event::End(TagEnd::TableRow) => {
                self.blocks.push(Block::Row(self.columns.iter().cloned().zip(self.cells.drain(..)).collect()))
            }
            _ => {}
        }
    }
}
