//! SQL's names as XML's.

use std::fmt::Write;
use std::sync::LazyLock;

use fedgate_api::types::NAME_BYTES;

/// The ranges of the characters that may start a name, then of those that may only follow. PostgreSQL goes by the
/// editions of XML 1.0 before the fifth, which allow fewer than a parser takes.
static CHARACTERS: LazyLock<Vec<Vec<(u32, u32)>>> = LazyLock::new(|| {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        u32::from_str_radix(first, 16).ok().zip(u32::from_str_radix(last, 16).ok())
    };
    let lists = include_str!("name_characters.txt").split("\n\n");
    lists.map(|list| list.split_whitespace().filter_map(range).collect()).collect()
});

/// A name that is a column's own also loses its colons and a leading `xml`, which have a meaning in XML.
pub fn escaped_name(name: &str, of_column: bool) -> String {
    let (name, mut escaped) = (&name[..name.floor_char_boundary(NAME_BYTES)], String::new());
    let is_reserved = of_column && name.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("xml"));
    for (at, letter) in name.char_indices() {
        let mut ranges = CHARACTERS[..if at == 0 { 1 } else { 2 }].iter().flatten();
        let stays = match letter {
            ':' => at > 0 && !of_column,
            '_' => !name[at..].starts_with("_x"),
            _ => !(at == 0 && is_reserved) && ranges.any(|(first, last)| (*first..=*last).contains(&letter.into())),
        };
        let _ = if stays { escaped.write_char(letter) } else { write!(escaped, "_x{:04X}_", u32::from(letter)) };
    }
    escaped
}
