//! A route's values: as the target is to read them, as they compare with what it has, and as people see them.

use fedgate_api::types::{Json, Type, Zone};
use fedgate_api::{Column, Field, Row};

use super::{Item, Route};

/// SQLite keeps a decimal as a float.
const FLOAT_DIGITS: u16 = 15;

impl Route {
    /// A value of the item at that place, as the target's column is to read it.
    pub fn adapt<'a>(&self, place: usize, field: Field<'a>) -> Field<'a> {
        match (field, self.selection.items[place].ty, self.columns[place].ty) {
            (Field::Text(text), Type::Bool, to) if to.is_integer() => {
                Field::Text(if text == b"t" { b"1" } else { b"0" })
            }
            (Field::Text(text), Type::Char(_), Type::Text | Type::Varchar(_)) => {
                Field::Text(&text[..text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)])
            }
            _ => field,
        }
    }

    /// The values, which are of the columns at those places, as the target's types would hold them.
    pub fn normal(&self, row: &Row, places: impl Iterator<Item = usize>, utc: &Zone) -> Row {
        let texts =
            Vec::from_iter(row.fields().zip(places).map(|(field, place)| normal(field, &self.columns[place], utc)));
        let fields = row.fields().zip(&texts);
        Row::new(fields.map(|(field, text)| text.as_ref().map_or(field, |text| Field::Text(text.as_bytes()))))
    }

    /// Whether they are sure to differ: in a value that both have, and that the target would have kept as it was.
    pub fn differ(&self, a: &Row, b: &Row) -> bool {
        self.unequal(a, b).any(|place| self.is_exact[place])
    }

    /// Whether they agree in all values that both have.
    pub fn agree(&self, a: &Row, b: &Row) -> bool {
        self.unequal(a, b).next().is_none()
    }

    /// The places of those in which they do not.
    pub fn unequal(&self, a: &Row, b: &Row) -> impl Iterator<Item = usize> {
        let differs = |(place, (a, b)): &(usize, (Field, Field))| {
            a != b && ![a, b].contains(&&Field::Unchanged) && {
                let [first, second] = [a, b].map(|own| normal(*own, &self.columns[*place], &Zone::utc()));
                let text =
                    |own: &Option<String>, field: &Field| own.as_ref().map_or(field.bytes(), String::as_bytes).to_vec();
                [a, b].contains(&&Field::Null) || text(&first, a) != text(&second, b)
            }
        };
        a.fields().zip(b.fields()).enumerate().filter(differs).map(|(place, _)| place)
    }

    /// For a row that starts with its identity.
    pub fn shown<'a>(&self, identity: impl Iterator<Item = Field<'a>>) -> String {
        shown(self.identity().into_iter().map(|place| &*self.columns[place].name).zip(identity))
    }

    pub fn json(&self, row: &Row) -> String {
        object(self.columns.iter().zip(row.fields()).map(|(column, field)| (&*column.name, column.ty, field)))
    }
}

/// Another server may round a time or a float, and lay out a value of a type that the gateway does not know.
pub fn is_exact(item: &Item, column: &Column, is_postgres: bool) -> bool {
    match column.ty {
        Type::Text | Type::Varchar(_) | Type::Bool | Type::Date | Type::Int2 | Type::Int4 | Type::Int8 => true,
        Type::Numeric(Some(digits)) if digits.precision <= FLOAT_DIGITS => true,
        // Each writing of XML may drop a line break.
        ty if !is_postgres || ty == Type::XML => false,
        _ if item.source.as_ref().is_some_and(|source| source.declared == column.declared) => true,
        ty => column.modifier.is_none() && (!ty.travels_as_text() || ty == Type::JSONB),
    }
}

/// `None` where it stays as it is. MySQL lays JSON out anew, and SQLite drops a number's last zeros.
fn normal(field: Field, column: &Column, utc: &Zone) -> Option<String> {
    let Field::Text(bytes) = field else { return None };
    match column.ty {
        Type::JSON | Type::JSONB => Json::normalize(Type::utf8(bytes).ok()?).ok(),
        ty if ty.travels_as_text() || ty == Type::Text => None,
        ty if ty.is_integer() && matches!(bytes, [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit)) => {
            None
        }
        ty => {
            let text = ty.to_text(&field.value(column, utc).ok()?, utc).ok()?;
            let is_padded = ty == Type::NUMERIC && text.contains('.');
            Some(if is_padded { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text })
        }
    }
}

/// `(id)=(5)`.
pub fn shown<'a, 'b>(fields: impl Iterator<Item = (&'a str, Field<'b>)>) -> String {
    let value = |field| match field {
        Field::Text(text) => format!("{:.100}", String::from_utf8_lossy(text)),
        _ => "null".to_owned(),
    };
    let (names, values): (Vec<_>, Vec<_>) = fields.map(|(name, field)| (name, value(field))).unzip();
    format!("({})=({})", names.join(", "), values.join(", "))
}

/// As JSON, without the values that are not known. One that is no number, boolean or JSON is its text.
pub fn object<'a>(fields: impl Iterator<Item = (&'a str, Type, Field<'a>)>) -> String {
    let member = |(name, ty, field): (&str, Type, Field)| {
        let text = String::from_utf8_lossy(field.bytes());
        let is_bare =
            ty.is_integer() || matches!(ty, Type::Numeric(_) | Type::Float4 | Type::Float8 | Type::JSON | Type::JSONB);
        let value = match field {
            Field::Unchanged => return None,
            Field::Null => "null".to_owned(),
            _ if ty == Type::Bool => (text == "t").to_string(),
            _ if is_bare && Json::validate(&text).is_ok() => text.into_owned(),
            _ => Json::quote(&text),
        };
        Some(format!("{}: {value}", Json::quote(name)))
    };
    format!("{{{}}}", Vec::from_iter(fields.filter_map(member)).join(", "))
}
