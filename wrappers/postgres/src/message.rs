//! Single messages of PostgreSQL's protocol, to a source and from it.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use fedgate_api::types::Type;
use fedgate_api::{Format, Parameter, ResultColumn};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;

/// Writes messages about the unnamed statement, unless another is named.
pub struct Request<'a>(pub &'a mut BytesMut);

impl Request<'_> {
    pub fn describe(&mut self, sql: &str, parameter_types: &[u32]) -> std::io::Result<()> {
        frontend::parse("", sql, parameter_types.iter().copied(), self.0)?;
        frontend::describe(b'S', "", self.0)
    }

    /// Runs a statement that has no parameters, without asking for its columns.
    pub fn command(&mut self, sql: &str) -> std::io::Result<()> {
        self.bind("", sql, &[], &[])?;
        self.run("")
    }

    pub fn select(&mut self, sql: &str, parameters: &[Parameter], formats: &[Format]) -> std::io::Result<()> {
        self.bind("", sql, parameters, formats)?;
        self.execute("")
    }

    /// Describes a portal, and runs it.
    pub fn execute(&mut self, portal: &str) -> std::io::Result<()> {
        frontend::describe(b'P', portal, self.0)?;
        self.run(portal)
    }

    pub fn run(&mut self, portal: &str) -> std::io::Result<()> {
        frontend::execute(portal, 0, self.0)
    }

    pub fn close(&mut self, portal: &str) -> std::io::Result<()> {
        frontend::close(b'P', portal, self.0)
    }

    /// This is where the statement's names are resolved and it is planned.
    pub fn bind(
        &mut self,
        portal: &str,
        sql: &str,
        parameters: &[Parameter],
        formats: &[Format],
    ) -> std::io::Result<()> {
        self.prepare("", sql, parameters)?;
        self.bind_prepared(portal, "", parameters, formats)
    }

    /// In the place of any statement of that name.
    pub fn prepare(&mut self, name: &str, sql: &str, parameters: &[Parameter]) -> std::io::Result<()> {
        if !name.is_empty() {
            frontend::close(b'S', name, self.0)?;
        }
        frontend::parse(name, sql, parameters.iter().map(|parameter| parameter.oid), self.0)
    }

    pub fn bind_prepared(
        &mut self,
        portal: &str,
        statement: &str,
        parameters: &[Parameter],
        formats: &[Format],
    ) -> std::io::Result<()> {
        let write = |parameter: &Parameter, output: &mut BytesMut| {
            Ok(parameter.value.as_ref().map_or(IsNull::Yes, |value| {
                output.put_slice(value);
                IsNull::No
            }))
        };
        let parameter_formats = parameters.iter().map(|parameter| parameter.format as i16);
        let result_formats = formats.iter().map(|format| *format as i16);
        frontend::bind(portal, statement, parameter_formats, parameters, write, result_formats, self.0)
            .map_err(|_| std::io::Error::other("too many or too large parameters"))
    }
}

pub struct Message {
    pub tag: u8,
    pub body: Bytes,
}

impl Message {
    pub fn columns(&self) -> Option<Vec<ResultColumn>> {
        self.list(|rest| {
            let name = rest.split_off(..rest.iter().position(|byte| *byte == 0)?)?;
            // After the name's terminator come a table and a column number, which mean nothing outside the source.
            let mut fixed = &rest.split_off(..19)?[7..];
            let (oid, size, modifier) = (fixed.get_u32(), fixed.get_i16(), fixed.get_i32());
            Some(ResultColumn { name: Type::utf8(name).ok()?.to_owned(), oid, size, modifier, origin: None })
        })
    }

    pub fn parameter_types(&self) -> Option<Vec<u32>> {
        self.list(|rest| rest.try_get_u32().ok())
    }

    pub fn text_row(&self) -> Option<Vec<Option<String>>> {
        self.list(|rest| match usize::try_from(rest.try_get_i32().ok()?) {
            Ok(length) => Some(Some(Type::utf8(rest.split_off(..length)?).ok()?.to_owned())),
            Err(_) => Some(None),
        })
    }

    pub fn command_tag(&self) -> Option<&str> {
        Some(std::str::from_utf8(&self.body).ok()?.trim_end_matches('\0'))
    }

    pub fn row_count(&self) -> Option<u64> {
        self.command_tag()?.rsplit(' ').next()?.parse().ok()
    }

    fn list<T>(&self, mut item: impl FnMut(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
        let mut rest = &self.body[..];
        (0..rest.try_get_u16().ok()?).map(|_| item(&mut rest)).collect()
    }
}
