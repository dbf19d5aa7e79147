//! The event that comes before a table's rows, and describes its columns.

use fedgate_api::TableName;
use mysql_common::io::ParseBuf;

use super::charsets::Charsets;
use super::values::{Logged, code};

pub struct Map<'a> {
    pub number: u64,
    pub table: TableName,
    columns: ParseBuf<'a>,
}

impl<'a> Map<'a> {
    pub fn read(data: &'a [u8]) -> Option<Self> {
        let mut rest = ParseBuf(data);
        let (number, _flags) = (rest.checked_eat_u48_le()?, rest.checked_eat(2)?);
        let mut name = || Some((String::from_utf8_lossy(rest.checked_eat_u8_str()?), rest.checked_eat_u8()?).0);
        Some(Self { number, table: TableName::new(name()?, name()?), columns: rest })
    }

    /// With their names, of which there are none unless the source logs all that it knows of them.
    pub fn columns(&self, charsets: &Charsets) -> Option<(Vec<Logged>, Vec<String>)> {
        let mut rest = self.columns;
        let (codes, mut details) = (rest.checked_eat_lenenc_str()?, ParseBuf(rest.checked_eat_lenenc_str()?));
        let mut columns: Vec<_> = codes.iter().map(|code| Logged::new(*code, &mut details)).collect::<Option<_>>()?;
        let (mut names, _nullable) = (Vec::new(), rest.checked_eat(codes.len().div_ceil(8))?);
        let is_string = |code| matches!(code, code::VARCHAR | code::CHAR | code::BLOB | code::VECTOR);
        while !rest.is_empty() {
            let (topic, mut facts) = (rest.checked_eat_u8()?, ParseBuf(rest.checked_eat_lenenc_str()?));
            let mut concerned = Vec::from_iter(columns.iter_mut().filter(|own| match topic {
                2 | 3 => is_string(own.code) || (charsets.is_mariadb && own.code == code::GEOMETRY),
                5 => own.code == code::SET,
                6 => own.code == code::ENUM,
                _ => matches!(own.code, code::ENUM | code::SET),
            }));
            match topic {
                // The usual collation, and the exceptions.
                2 | 10 => {
                    let usual = charsets.get(facts.checked_eat_lenenc_int()?);
                    concerned.iter_mut().for_each(|own| own.charset = usual.cloned());
                    while !facts.is_empty() {
                        let own = concerned.get_mut(facts.checked_eat_lenenc_int()? as usize)?;
                        own.charset = charsets.get(facts.checked_eat_lenenc_int()?).cloned();
                    }
                }
                3 | 11 => {
                    for own in concerned {
                        own.charset = charsets.get(facts.checked_eat_lenenc_int()?).cloned();
                    }
                }
                4 => {
                    let mut name = || Some(str::from_utf8(facts.checked_eat_lenenc_str()?).ok()?.to_ascii_lowercase());
                    names = codes.iter().map(|_| name()).collect::<Option<_>>()?;
                }
                5 | 6 => {
                    for own in concerned {
                        let labels = 0..facts.checked_eat_lenenc_int()?;
                        own.labels =
                            labels.map(|_| facts.checked_eat_lenenc_str().map(Vec::from)).collect::<Option<_>>()?;
                    }
                }
                _ => continue,
            }
            facts.is_empty().then_some(())?;
        }
        Some((columns, names))
    }
}
