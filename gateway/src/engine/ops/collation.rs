//! Sort order in a source's locale. ICU locales use ICU, and libc locales the same libc locale here:
//! the two do not sort alike, so neither stands in for the other.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Arc, LazyLock};

use fedgate_api::{Collation, Error, Result};
use icu_collator::CollatorBorrowed;
use parking_lot::Mutex;

#[derive(Clone)]
pub enum Locale {
    Icu(Arc<CollatorBorrowed<'static>>),
    Libc(libc_locale::Locale),
}

impl Locale {
    /// `None` for a collation that sorts by bytes.
    pub fn sorting(collation: &Collation) -> Result<Option<Self>> {
        match collation {
            Collation::Libc(name) if matches!(name.to_ascii_lowercase().as_str(), "c.utf-8" | "c.utf8") => Ok(None),
            _ => Self::load(collation),
        }
    }

    pub fn load(collation: &Collation) -> Result<Option<Self>> {
        static LOADED: LazyLock<Mutex<HashMap<Collation, Locale>>> = LazyLock::new(Mutex::default);
        if let Some(locale) = LOADED.lock().get(collation) {
            return Ok(Some(locale.clone()));
        }
        let locale = match collation {
            Collation::Bytes => return Ok(None),
            Collation::Icu(name) => icu(name).map(Self::Icu).ok_or_else(|| missing(name))?,
            Collation::Libc(name) => libc_locale::Locale::open(name).map(Self::Libc).ok_or_else(|| missing(name))?,
            Collation::SourceOnly | Collation::Extension | Collation::Labels(_) => {
                return Err(missing("of this column"));
            }
        };
        LOADED.lock().insert(collation.clone(), locale.clone());
        Ok(Some(locale))
    }

    /// Appends bytes that sort as the text does. None of them is zero.
    pub fn sort_key(&self, text: &str, key: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Icu(collator) => collator.write_sort_key_to(text, key).map_err(Error::internal),
            Self::Libc(locale) => libc_key(*locale, text).map(|own| key.extend(own)),
        }
    }
}

/// PostgreSQL sorts by `strcoll`, which in glibc does not quite agree with `strxfrm`: when it compares accents, it
/// overlooks the first of two other characters that stand before a letter. So `1 A` sorts before `1a`.
fn libc_key(locale: libc_locale::Locale, text: &str) -> Result<Vec<u8>> {
    const LEVEL_END: u8 = 1;
    let transform = |text: &str| CString::new(text).map(|text| locale.transform(&text)).map_err(Error::internal);
    // Ideographs and Hangul do not count as letters here.
    let is_letter = |letter: char| letter.is_alphabetic() && !('\u{3400}'..='\u{d7ff}').contains(&letter);
    let overlooked = |(at, first): &(usize, char)| {
        let mut rest = text[*at..].chars().skip(1).map(is_letter);
        let has_weight = first.is_ascii_digit() || *first == '$' || !first.is_ascii();
        has_weight && !is_letter(*first) && rest.next() == Some(false) && rest.next() == Some(true)
    };
    let key = transform(text)?;
    if !locale.overlooks || !text.char_indices().any(|letter| overlooked(&letter)) {
        return Ok(key);
    }
    let seen: String = text.char_indices().filter(|letter| !overlooked(letter)).map(|(_, letter)| letter).collect();
    let (seen, mut levels) = (transform(&seen)?, key.splitn(3, |byte| *byte == LEVEL_END).collect::<Vec<_>>());
    if let (Some(level), Some(accents)) = (levels.get_mut(1), seen.split(|byte| *byte == LEVEL_END).nth(1)) {
        *level = accents;
    }
    Ok(levels.join(&LEVEL_END))
}

fn icu(name: &str) -> Option<Arc<CollatorBorrowed<'static>>> {
    // Keywords such as strength and reordering would be ignored.
    if name.contains("-k") || name.contains("-va-") {
        return None;
    }
    let locale: icu_locale_core::Locale = name.replace('_', "-").parse().ok()?;
    CollatorBorrowed::try_new(locale.into(), Default::default()).ok().map(Arc::new)
}

pub fn missing(name: &str) -> Error {
    Error::unsupported(format!("the locale {name} at the gateway")).with_hint(
        "Install that UTF-8 locale on the gateway's machine and restart it, or choose byte order with COLLATE \"C\".",
    )
}

/// No crate wraps these calls without changing the locale of the whole process.
#[allow(unsafe_code)]
mod libc_locale {
    use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong};

    unsafe extern "C" {
        fn strxfrm_l(key: *mut c_char, text: *const c_char, room: usize, locale: libc::locale_t) -> usize;
        fn strcoll_l(a: *const c_char, b: *const c_char, locale: libc::locale_t) -> c_int;
        fn towupper_l(letter: c_uint, locale: libc::locale_t) -> c_uint;
        fn towlower_l(letter: c_uint, locale: libc::locale_t) -> c_uint;
        fn wctype_l(name: *const c_char, locale: libc::locale_t) -> c_ulong;
        fn iswctype_l(letter: c_uint, class: c_ulong, locale: libc::locale_t) -> c_int;
    }

    /// Never freed, so every copy stays valid.
    #[derive(Clone, Copy)]
    pub struct Locale {
        handle: libc::locale_t,
        /// Whether it has the quirk that [`super::libc_key`] describes.
        pub overlooks: bool,
    }

    // SAFETY: a locale object is only read after it is made, and POSIX lets threads share one.
    unsafe impl Send for Locale {}
    unsafe impl Sync for Locale {}

    impl Locale {
        pub fn open(name: &str) -> Option<Self> {
            let (_, encoding) = name.split_once('.')?;
            let name = CString::new(name).ok().filter(|_| encoding.replace('-', "").eq_ignore_ascii_case("utf8"))?;
            let categories = libc::LC_COLLATE_MASK | libc::LC_CTYPE_MASK;
            // SAFETY: the name is a C string, and a null base asks for a new object.
            let locale = unsafe { libc::newlocale(categories, name.as_ptr(), std::ptr::null_mut()) };
            let plain = (!locale.is_null()).then_some(Self { handle: locale, overlooks: false })?;
            let (a, b) = (c"1 A", c"1a");
            // SAFETY: both are C strings, and the locale is valid.
            let before = unsafe { strcoll_l(a.as_ptr(), b.as_ptr(), locale) } < 0;
            Some(Self { overlooks: before && plain.transform(a) > plain.transform(b), ..plain })
        }

        pub fn transform(self, text: &CStr) -> Vec<u8> {
            let mut key = vec![0; 8 * text.count_bytes() + 8];
            loop {
                // SAFETY: it writes at most `key.len()` bytes, and the locale is valid.
                let length = unsafe { strxfrm_l(key.as_mut_ptr().cast(), text.as_ptr(), key.len(), self.handle) };
                if length < key.len() {
                    key.truncate(length);
                    return key;
                }
                key.resize(length + 1, 0);
            }
        }

        /// The test for a class such as `alpha`.
        pub fn is_in(self, class: &CStr) -> impl Fn(char) -> bool + use<> {
            // SAFETY: the name is a C string, and the locale is valid.
            let class = unsafe { wctype_l(class.as_ptr(), self.handle) };
            let handle = self.handle;
            // SAFETY: any code point is a valid argument, and the class is this locale's or zero.
            move |letter| unsafe { iswctype_l(letter.into(), class, handle) != 0 }
        }

        pub fn change_case(self, letter: char, upper: bool) -> char {
            let change = if upper { towupper_l } else { towlower_l };
            // SAFETY: any code point is a valid argument, and the locale is valid.
            char::from_u32(unsafe { change(letter.into(), self.handle) }).unwrap_or(letter)
        }
    }
}
