//! Rows of text and figures, for a terminal, a spreadsheet or a Markdown page.

use comfy_table::{CellAlignment, presets};

#[derive(Clone, PartialEq, Debug)]
pub enum Cell {
    /// May come from a user, so every format escapes it.
    Text(String),
    /// A number as it is to be shown.
    Figure(String),
}

impl From<&str> for Cell {
    fn from(text: &str) -> Cell {
        Cell::Text(text.into())
    }
}

impl From<u64> for Cell {
    fn from(count: u64) -> Cell {
        Cell::Figure(count.to_string())
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Cell {
        Cell::Figure(count.to_string())
    }
}

impl Cell {
    pub const BLANK: Cell = Cell::Figure(String::new());

    /// A ratio of new to old, as a signed percentage.
    pub fn ratio(ratio: f64) -> Cell {
        if ratio.is_finite() { Cell::Figure(format!("{:+.2}%", (ratio - 1.0) * 100.0)) } else { Cell::BLANK }
    }

    pub fn change(before: u64, after: u64) -> Cell {
        Cell::ratio(after as f64 / before as f64)
    }

    fn render(&self, escape: fn(&str) -> String) -> String {
        match self {
            Cell::Text(text) => escape(text),
            Cell::Figure(figure) => figure.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Table {
        Table { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// Adds a row, which has a cell for each column.
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        self.rows.push(row.into_iter().collect());
    }

    pub fn text(&self) -> String {
        let mut table = self.laid_out(presets::NOTHING, printable);
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        table.trim_fmt() + "\n"
    }

    pub fn markdown(&self) -> String {
        self.laid_out(presets::ASCII_MARKDOWN, markdown_text).trim_fmt() + "\n"
    }

    pub fn csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let rows = self.rows.iter().map(|row| row.iter().map(|cell| cell.render(spreadsheet_text)).collect());
        for record in std::iter::once(self.header.clone()).chain(rows) {
            writer.write_record(&record).expect("every row has a cell for each column");
        }
        String::from_utf8_lossy(&writer.into_inner().expect("writing to memory succeeds")).into_owned()
    }

    fn laid_out(&self, preset: &str, escape: fn(&str) -> String) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_preset(preset).set_header(&self.header);
        table.add_rows(self.rows.iter().map(|row| row.iter().map(|cell| cell.render(escape))));
        for (column, cell) in table.column_iter_mut().zip(self.rows.first().into_iter().flatten()) {
            if matches!(cell, Cell::Figure(_)) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table
    }
}

/// Text that cannot move a terminal's cursor or break its line.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn markdown_text(text: &str) -> String {
    let escaped = |letter| "\\`*_[]<>|&~$".contains(letter).then_some('\\').into_iter().chain([letter]);
    printable(text).chars().flat_map(escaped).collect()
}

/// A leading quote keeps a spreadsheet from running the text as a formula.
fn spreadsheet_text(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_in_every_format() {
        let mut table = Table::new(["function", "change"]);
        table.push(["=a|<b>,\n".into(), Cell::change(200, 150)]);
        assert_eq!(table.csv(), "function,change\n\"'=a|<b>,\n\",-25.00%\n");
        assert!(table.markdown().contains("| =a\\|\\<b\\>,\u{fffd} | -25.00% |"), "{}", table.markdown());
        assert_eq!(table.text().lines().count(), 2);
    }
}
