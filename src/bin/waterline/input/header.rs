//! The names of a table's columns, and where the wanted ones are among them.

use itertools::Itertools;

use super::columns::{Column, Role, listed, positions, resolve};
use super::fields::Fields;
use super::flaw::UTF_16_HINT;
use super::time::{TimeOptions, looks_like_time};

const FREE_TEXT: &str = ". If it is free text, cut the time out, as in `awk '{print $1, $2}' FILE | \
    waterline run - --no-header --delimiter tab --time 1 ...`";

const NOT_UTF_8: &str =
    ". If the file is not UTF-8, name its encoding, as in `--encoding windows-1252`";

pub struct Header {
    pub delimiter: u8,
    pub names: Vec<String>,
    pub columns: Vec<Column>,
    /// For each of `columns`, the names that match it.
    pub places: Vec<Vec<usize>>,
}

impl Header {
    pub fn new(delimiter: u8, names: Vec<String>, columns: &[Column]) -> Self {
        let columns = resolve(columns, &names);
        let places = columns.iter().map(|column| positions(&names, &column.name)).collect();
        Self { delimiter, names, columns, places }
    }

    pub fn places_of(&self, role: Role) -> impl Iterator<Item = usize> {
        let columns = self.columns.iter().zip(&self.places);
        columns.filter(move |it| it.0.role == role).flat_map(|it| it.1.iter().copied())
    }

    /// What the `fields` of `row` have in the time's columns.
    pub fn time_in(&self, fields: &Fields, row: &[u8]) -> String {
        let places = self.places_of(Role::Time).filter(|&at| at < fields.spans.len());
        places.map(|at| fields.text(at, row)).join(" ")
    }

    /// The fields that `line` would have as a row, and whether it would have a time.
    pub fn as_row(&self, line: &[u8], times: &TimeOptions) -> (Fields, bool) {
        let fields = Fields::of_line(self.delimiter, line);
        let time = self.time_in(&fields, line);
        let timed = time.bytes().any(|byte| byte.is_ascii_digit()) && times.recognizes(&time);
        (fields, timed)
    }

    pub fn missing(&self) -> usize {
        self.places.iter().filter(|places| places.is_empty()).count()
    }

    /// Which columns are missing, and what may be the cause.
    pub fn lacks(&self) -> String {
        let Self { names, columns, places, .. } = self;
        let alone = names == &["1"] || names.len() == 1 && self.missing() == columns.len();
        let timed = names.iter().any(|name| looks_like_time(name));
        let wordy =
            names.iter().any(|it| it.contains(char::is_numeric) && it.matches(' ').count() > 1);
        let has = |character| names.iter().any(|name| name.contains(character));
        let hints = [
            (has('\0'), UTF_16_HINT),
            (has(char::REPLACEMENT_CHARACTER), NOT_UTF_8),
            (timed, ". That looks like data: the file needs a header line, or `--no-header`"),
            (alone, ". If that is several columns, name what divides them with `--delimiter`"),
            (wordy, FREE_TEXT),
        ];
        let hint: String = hints.iter().filter(|hint| hint.0).map(|hint| hint.1).collect();
        let missing = columns.iter().zip(places).filter(|it| it.1.is_empty());
        let missing = missing.map(|(column, _)| column.described()).join(" or ");
        format!("there is no column {missing}; the columns are {}{hint}", listed(names))
    }

    /// What to say if a wanted column has more than one place.
    pub fn duplicate(&self) -> Option<String> {
        let (column, places) = self.columns.iter().zip(&self.places).find(|it| it.1.len() > 1)?;
        let (column, first, second) = (column.described(), places[0] + 1, places[1] + 1);
        Some(format!(
            "{column} could be column {first} or column {second}; give them different names"
        ))
    }
}
