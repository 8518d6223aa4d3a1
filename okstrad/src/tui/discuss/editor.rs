//! The line that the user types, and how it is laid out in rows.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest};
use unicode_width::UnicodeWidthChar;

use crate::support::text::strip_controls;

#[derive(Default)]
pub struct Editor(Input);

impl Editor {
    pub fn text(&self) -> String {
        self.0.value().into()
    }

    pub fn is_empty(&self) -> bool {
        self.0.value().is_empty()
    }

    pub fn clear(&mut self) {
        self.0.reset();
    }

    /// A paste keeps its line ends, which terminals send as carriage returns. It is inserted in one piece, since one
    /// character at a time would take quadratic time.
    pub fn insert(&mut self, text: &str) {
        let added = strip_controls(&text.replace("\r\n", "\n").replace('\r', "\n"));
        let (mut value, cursor) = (self.text(), self.0.cursor());
        let offset = value.chars().take(cursor).map(char::len_utf8).sum();
        value.insert_str(offset, &added);
        self.0 = Input::new(value).with_cursor(cursor + added.chars().count());
    }

    pub fn press(&mut self, key: KeyEvent) {
        let request = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Left, _) => InputRequest::GoToPrevChar,
            (KeyCode::Right, _) => InputRequest::GoToNextChar,
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => InputRequest::GoToStart,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => InputRequest::GoToEnd,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => InputRequest::DeletePrevChar,
            (KeyCode::Delete, _) => InputRequest::DeleteNextChar,
            (KeyCode::Char('u'), true) => InputRequest::DeleteFromStart,
            (KeyCode::Char('w'), true) => InputRequest::DeletePrevWord,
            (KeyCode::Char(letter), false) => return self.insert(&letter.to_string()),
            _ => return,
        };
        self.0.handle(request);
    }

    /// The text in rows of at most `columns`, and the cursor's column and row.
    pub fn rows(&self, columns: usize) -> (Vec<String>, (usize, usize)) {
        let (mut rows, mut row, mut used, mut cursor) = (Vec::new(), String::new(), 0, (0, 0));
        // The space at the end is where the cursor stands after the last letter.
        for (at, letter) in self.0.value().chars().chain([' ']).enumerate() {
            let shown = match letter {
                '\n' => '↵',
                '\t' => ' ',
                other => other,
            };
            let width = shown.width().unwrap_or(0);
            if used + width > columns && used > 0 {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            if at == self.0.cursor() {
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
