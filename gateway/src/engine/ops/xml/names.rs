//! SQL's names as XML's, and the declarations of namespaces.

use std::fmt::Write;
use std::sync::LazyLock;

use fedgate_api::types::{NAME_BYTES, XmlShape};
use fedgate_api::{Error, Result, SqlState};
use regex::Regex;

use super::path::Language;
use crate::engine::refusal;

pub const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
/// It is compared for each node that is in its namespace.
const MAX_URI_BYTES: usize = 2000;

/// A URI or a relative reference, as in RFC 3986.
static URI: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let any = |more: &str| format!("(?:[A-Za-z0-9._~!$'()*+,;={more}-]|%[0-9A-Fa-f]{{2}})");
    let (scheme, segment) = ("[A-Za-z][A-Za-z0-9+.-]*:", any(":@"));
    let authority = format!(r"(?:{scheme})?//(?:{}*@)?(?:\[[^\]]*\]|{}*)(?::[0-9]+)?", any(":"), any(""));
    let start = format!("{authority}|{scheme}/?{segment}+|/{segment}+|{}+", any("@"));
    let path = format!("(?:{start})(?:/{segment}*)*|(?:{scheme})?/?");
    Regex::new(&format!(r"^(?:{path})(?:\?{}*)?(?:#{}*)?$", any(":@/?"), any(r":@/?\[\]"))).ok()
});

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

/// That which an attribute of this name declares.
pub fn declared_prefix(name: &str) -> Option<&str> {
    if name == "xmlns" { Some("") } else { name.strip_prefix("xmlns:") }
}

pub fn check_declaration(prefix: &str, uri: &str, language: Language, shape: XmlShape) -> Result<()> {
    let is_xpath = language == Language::XPath;
    let is_reserved = matches!(prefix, "xml" | "xmlns") || uri == XML_NAMESPACE;
    if uri.len() > MAX_URI_BYTES {
        Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("a namespace's URI has over {MAX_URI_BYTES} bytes")))
    } else if is_xpath && uri.contains('&') {
        // PostgreSQL leaves it half resolved.
        Err(refusal("xpath in a document that has an & in a namespace's URI"))
    } else if is_reserved || (uri.is_empty() && !prefix.is_empty()) {
        Err(shape.malformed(format_args!("the prefix \"{prefix}\" cannot stand for \"{uri}\"")))
    } else if is_xpath && !URI.as_ref().is_some_and(|pattern| pattern.is_match(uri)) {
        Err(shape.malformed(format_args!("the namespace \"{uri}\" is not a URI")))
    } else {
        Ok(())
    }
}
