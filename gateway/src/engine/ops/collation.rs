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
            Self::Libc(locale) => {
                CString::new(text).map(|text| key.extend(locale.transform(&text))).map_err(Error::internal)
            }
        }
    }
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
        fn towupper_l(letter: c_uint, locale: libc::locale_t) -> c_uint;
        fn towlower_l(letter: c_uint, locale: libc::locale_t) -> c_uint;
        fn wctype_l(name: *const c_char, locale: libc::locale_t) -> c_ulong;
        fn iswctype_l(letter: c_uint, class: c_ulong, locale: libc::locale_t) -> c_int;
    }

    /// Never freed, so every copy stays valid.
    #[derive(Clone, Copy)]
    pub struct Locale(libc::locale_t);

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
            (!locale.is_null()).then_some(Self(locale))
        }

        pub fn transform(self, text: &CStr) -> Vec<u8> {
            let mut key = vec![0; 8 * text.count_bytes() + 8];
            loop {
                // SAFETY: it writes at most `key.len()` bytes, and the locale is valid.
                let length = unsafe { strxfrm_l(key.as_mut_ptr().cast(), text.as_ptr(), key.len(), self.0) };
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
            let class = unsafe { wctype_l(class.as_ptr(), self.0) };
            // SAFETY: any code point is a valid argument, and the class is this locale's or zero.
            move |letter| unsafe { iswctype_l(letter.into(), class, self.0) != 0 }
        }

        pub fn change_case(self, letter: char, upper: bool) -> char {
            let change = if upper { towupper_l } else { towlower_l };
            // SAFETY: any code point is a valid argument, and the locale is valid.
            char::from_u32(unsafe { change(letter.into(), self.0) }).unwrap_or(letter)
        }
    }
}
