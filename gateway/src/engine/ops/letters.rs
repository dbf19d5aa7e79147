//! Letter case and classes of characters in a collation's locale.

use std::collections::HashMap;
use std::sync::LazyLock;

use fedgate_api::{Collation, Result};
use parking_lot::Mutex;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};
use unicode_segmentation::UnicodeSegmentation;

use super::collation::{Locale, missing};
use crate::engine::refusal;

/// The members of each class in the C locale, and in ICU's. Those without the latter are the same in every locale.
const CLASSES: [(&str, &str, Option<&str>); 13] = [
    ("alnum", "[[:alnum:]]", Some(r"[\pL\p{Nd}]")),
    ("alpha", "[[:alpha:]]", Some(r"\pL")),
    ("ascii", "[[:ascii:]]", None),
    ("blank", "[[:blank:]]", None),
    ("cntrl", r"[\x00-\x1f\x7f-\x9f]", None),
    ("digit", "[0-9]", Some(r"\p{Nd}")),
    ("graph", "[[:graph:]]", Some(r"[^\p{Cc}\p{Cf}\p{Cn}\pZ]")),
    ("lower", "[a-z]", Some(r"\p{Ll}")),
    ("print", "[[:print:]]", Some(r"\PC")),
    ("punct", "[[:punct:]]", Some(r"\pP")),
    ("space", "[[:space:]]", Some(r"[\pZ\t-\r\x1c-\x1f\x85]")),
    ("upper", "[A-Z]", Some(r"\p{Lu}")),
    ("xdigit", "[[:xdigit:]]", None),
];

pub struct Letters {
    collation: Collation,
    locale: Option<Locale>,
}

impl Letters {
    pub fn of(collation: &Collation) -> Result<Self> {
        Ok(Self { collation: collation.clone(), locale: Locale::load(collation)? })
    }

    /// For changing the case of whole strings.
    pub fn for_words(collation: &Collation) -> Result<Self> {
        // These languages have their own rules in ICU, which Unicode's plain mapping lacks.
        match collation {
            Collation::Icu(name) if matches!(name.split(['-', '_']).next(), Some("az" | "el" | "hy" | "lt" | "tr")) => {
                Err(missing(name))
            }
            _ => Self::of(collation),
        }
    }

    pub fn in_case(&self, text: &str, upper: bool) -> String {
        match (&self.locale, upper) {
            (None, true) => text.to_ascii_uppercase(),
            (None, false) => text.to_ascii_lowercase(),
            (Some(Locale::Icu(_)), true) => text.to_uppercase(),
            (Some(Locale::Icu(_)), false) => text.to_lowercase(),
            (Some(Locale::Libc(_)), _) => text.chars().map(|letter| self.change_case(letter, upper)).collect(),
        }
    }

    /// One character for another.
    pub fn change_case(&self, letter: char, upper: bool) -> char {
        match &self.locale {
            Some(Locale::Libc(locale)) => locale.change_case(letter, upper),
            Some(Locale::Icu(_)) if upper => Some(letter.to_uppercase())
                .filter(|all| all.len() == 1)
                .and_then(|mut all| all.next())
                .unwrap_or(letter),
            Some(Locale::Icu(_)) => letter.to_lowercase().next().unwrap_or(letter),
            None if upper => letter.to_ascii_uppercase(),
            None => letter.to_ascii_lowercase(),
        }
    }

    /// `initcap`.
    pub fn capitalized(&self, text: &str) -> Result<String> {
        let is_in_word = |letter: char| match &self.locale {
            Some(Locale::Libc(locale)) => locale.is_in(c"alnum")(letter),
            _ => letter.is_ascii_alphanumeric(),
        };
        if let Some(Locale::Icu(_)) = self.locale {
            return self.titled(text);
        }
        let mut in_word = false;
        Ok(text
            .chars()
            .map(|letter| self.change_case(letter, !std::mem::replace(&mut in_word, is_in_word(letter))))
            .collect())
    }

    /// ICU finds words by Unicode's rules. Its versions differ on `@`, `:` and Hangul, and some letters have a title
    /// case.
    fn titled(&self, text: &str) -> Result<String> {
        let is_dutch = matches!(&self.collation, Collation::Icu(name) if name.starts_with("nl"));
        let unsure = || refusal("initcap of this text in an ICU collation");
        let mut titled = String::new();
        for word in text.split_word_bounds() {
            let Some((at, first)) = word.char_indices().find(|(_, letter)| letter.is_alphanumeric()) else {
                titled += if word == "@" { Err(unsure()) } else { Ok(word) }?;
                continue;
            };
            let special = first.to_uppercase().len() > 1 || matches!(first, 'Ǆ'..='ǌ' | 'Ǳ'..='ǳ' | 'ა'..='ჿ' | 'İ');
            let lower = word[at..].to_lowercase();
            if special
                || word.contains(|letter| matches!(letter, ':' | '가'..='힣'))
                || (is_dutch && lower.starts_with(['i', 'í']))
            {
                return Err(unsure());
            }
            titled.extend(word[..at].chars().chain(first.to_uppercase()).chain(lower.chars().skip(1)));
        }
        Ok(titled)
    }

    /// The members of a class such as `alpha`.
    pub fn class(&self, name: &str) -> Option<ClassUnicode> {
        static SCANNED: LazyLock<Mutex<HashMap<(Collation, &str), ClassUnicode>>> = LazyLock::new(Mutex::default);
        let single = |letter| ClassUnicodeRange::new(letter, letter);
        if name == "word" {
            return self.class("alnum").map(|class| ClassUnicode::new(class.iter().copied().chain([single('_')])));
        }
        let (name, ascii, unicode) = CLASSES.into_iter().find(|class| class.0 == name)?;
        let pattern = match (&self.locale, unicode) {
            (Some(Locale::Libc(locale)), Some(_)) => {
                let is_member = locale.is_in(&std::ffi::CString::new(name).ok()?);
                let scan = || ClassUnicode::new(('\0'..=char::MAX).filter(|letter| is_member(*letter)).map(single));
                return Some(SCANNED.lock().entry((self.collation.clone(), name)).or_insert_with(scan).clone());
            }
            (Some(Locale::Icu(_)), Some(unicode)) => unicode,
            _ => ascii,
        };
        match regex_syntax::parse(pattern).ok()?.into_kind() {
            HirKind::Class(Class::Unicode(class)) => Some(class),
            _ => None,
        }
    }
}
