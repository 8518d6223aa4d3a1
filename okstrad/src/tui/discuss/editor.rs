//! The line that the user types. It counts letters and columns, and not bytes, so that Korean is edited rightly.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_width::UnicodeWidthChar;

use crate::support::text::strip_controls;

#[derive(Default)]
pub struct Editor {
    letters: Vec<char>,
    cursor: usize,
}

impl Editor {
    pub fn text(&self) -> String {
        self.letters.iter().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.letters.is_empty()
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// A paste keeps its line ends, which terminals send as carriage returns.
    pub fn insert(&mut self, text: &str) {
        let added: Vec<_> = strip_controls(&text.replace("\r\n", "\n").replace('\r', "\n")).chars().collect();
        let at = self.cursor;
        self.cursor += added.len();
        self.letters.splice(at..at, added);
    }

    fn erase_back_to(&mut self, start: usize) {
        self.letters.drain(start..self.cursor);
        self.cursor = start;
    }

    pub fn press(&mut self, key: KeyEvent) {
        let end = self.letters.len();
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Left, _) => self.cursor = self.cursor.saturating_sub(1),
            (KeyCode::Right, _) => self.cursor = end.min(self.cursor + 1),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.cursor = 0,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.cursor = end,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
                self.erase_back_to(self.cursor.saturating_sub(1))
            }
            (KeyCode::Delete, _) if self.cursor < end => _ = self.letters.remove(self.cursor),
            (KeyCode::Char('u'), true) => self.erase_back_to(0),
            (KeyCode::Char('w'), true) => {
                let before = &self.letters[..self.cursor];
                let word_end = before.iter().rposition(|c| !c.is_whitespace()).unwrap_or(0);
                self.erase_back_to(
                    before[..word_end].iter().rposition(|c| c.is_whitespace()).map_or(0, |at| at + 1),
                );
            }
            (KeyCode::Char(letter), false) => self.insert(&letter.to_string()),
            _ => {}
        }
    }

    /// The text in rows of at most `columns`, and the cursor's column and row.
    pub fn rows(&self, columns: usize) -> (Vec<String>, (usize, usize)) {
        let (mut rows, mut row, mut used, mut cursor) = (Vec::new(), String::new(), 0, (0, 0));
        // The space at the end is where the cursor stands after the last letter.
        for (at, letter) in self.letters.iter().chain([&' ']).enumerate() {
            let shown = match letter {
                '\n' => '↵',
                '\t' => ' ',
                other => *other,
            };
            let width = shown.width().unwrap_or(0);
            if used + width > columns && used > 0 {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            if at == self.cursor {
                cursor = (used, rows.len());
            }
            row.push(shown);
            used += width;
        }
        rows.push(row);
        (rows, cursor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn korean_is_erased_by_the_letter_and_measured_in_columns() {
        let mut editor = Editor::default();
        editor.insert("수수료가\r\x1b[31m");
        for code in [KeyCode::Backspace, KeyCode::Backspace, KeyCode::Left] {
            editor.press(code.into());
        }
        assert_eq!(editor.text(), "수수료");
        assert_eq!(editor.rows(5), (vec!["수수".into(), "료 ".into()], (0, 1)));
        editor.insert("a b");
        editor.press(KeyEvent::new(KeyCode::Char('w'), KeyModifiers::CONTROL));
        assert_eq!(editor.text(), "수수a 료");
    }
}
