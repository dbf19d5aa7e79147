//! Text in the log is in its column's character set. The source itself says what the bytes of the simple ones mean.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::Result;

use crate::text;
use crate::wire::{Answer, Wire};

/// Their tables differ from the standard ones, and are too large to ask for.
pub const UNREADABLE: [&str; 9] = ["big5", "cp932", "eucjpms", "euckr", "gb18030", "gb2312", "gbk", "sjis", "ujis"];

#[derive(Clone)]
pub enum Charset {
    Binary,
    Ascii,
    Utf8,
    Utf16 {
        is_little_endian: bool,
    },
    Utf32,
    /// A character for each byte.
    Simple(Arc<[char]>),
}

pub struct Charsets {
    /// By the number of a collation.
    all: HashMap<u64, Charset>,
    /// Only MariaDB logs one for a geometry.
    pub is_mariadb: bool,
}

impl Charsets {
    pub async fn read(wire: &mut Wire) -> Result<Self> {
        let (mut named, bytes) = (HashMap::new(), text::bytes(&Vec::from_iter(0..=u8::MAX)));
        let mut simple = Vec::new();
        for [name, most] in
            wire.rows("SELECT CHARACTER_SET_NAME, MAXLEN FROM information_schema.CHARACTER_SETS").await?
        {
            let charset = match &*name {
                "binary" => Charset::Binary,
                "ascii" => Charset::Ascii,
                "utf8" | "utf8mb3" | "utf8mb4" => Charset::Utf8,
                "ucs2" | "utf16" | "utf16le" => Charset::Utf16 { is_little_endian: name == "utf16le" },
                "utf32" => Charset::Utf32,
                _ => {
                    simple.extend((most == "1").then_some(name));
                    continue;
                }
            };
            named.insert(name, charset);
        }
        let asked =
            Vec::from_iter(simple.iter().map(|name| format!("SELECT CONVERT({bytes} USING {})", text::name(name))));
        for (name, answer) in simple.into_iter().zip(wire.all(&asked).await?) {
            let letters: Arc<[char]> = answer.texts().pop().map(|[all]| all).unwrap_or_default().chars().collect();
            named.extend((letters.len() == 256).then_some((name, Charset::Simple(letters))));
        }
        // MariaDB has its newer collations only in the second, where MySQL has no numbers.
        let lists = ["COLLATIONS", "COLLATION_CHARACTER_SET_APPLICABILITY"]
            .map(|list| format!("SELECT ID, CHARACTER_SET_NAME FROM information_schema.{list}"));
        let found = wire.script(&lists).await?;
        let charset = |[id, name]: [String; 2]| Some((id.parse().ok()?, named.get(&name)?.clone()));
        let all = found.each.iter().flat_map(Answer::texts).filter_map(charset).collect();
        Ok(Self { all, is_mariadb: super::settings::is_mariadb(wire).await? })
    }

    pub fn get(&self, collation: u64) -> Option<&Charset> {
        self.all.get(&collation)
    }
}

impl Charset {
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        Some(Cow::Owned(match self {
            Self::Ascii if !bytes.is_ascii() => return None,
            Self::Binary | Self::Ascii | Self::Utf8 => return str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Utf16 { is_little_endian } => {
                let (units, []) = bytes.as_chunks() else { return None };
                let unit = if *is_little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
                char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok).collect::<Option<_>>()?
            }
            Self::Utf32 => {
                let (units, []) = bytes.as_chunks() else { return None };
                units.iter().map(|unit| char::from_u32(u32::from_be_bytes(*unit))).collect::<Option<_>>()?
            }
            Self::Simple(letters) => bytes.iter().map(|byte| letters[usize::from(*byte)]).collect(),
        }))
    }
}
