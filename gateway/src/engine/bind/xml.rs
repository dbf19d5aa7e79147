//! The XML functions that are spelled with keywords. Each becomes a plain function of `ops/xml`, with its names and
//! keywords as constant operands.

use std::collections::HashSet;

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Operation, Result, SqlState};

use super::Binder;
use super::constants::literal;
use crate::engine::ops::cast::Coercion;
use crate::engine::ops::xml::escaped_name;
use crate::engine::plan::{Form, Term};
use crate::sql::{Mark, ast, fold, form_pieces};

/// The parts of a form of `sql/forms.rs`.
pub struct XmlForm<'a> {
    name: &'a str,
    /// Each with its name after AS.
    values: Vec<(&'a ast::Expr, Option<String>)>,
    /// The name after NAME.
    label: String,
    words: Vec<&'a str>,
}

impl<'a> XmlForm<'a> {
    pub fn of(expr: &'a ast::Expr) -> Option<Self> {
        let ast::Expr::Prefixed { prefix: ast::Ident { value: name, .. }, .. } = expr else { return None };
        let is_xml = name.starts_with("xml") || name.starts_with("XML") || name.ends_with("DOCUMENT");
        let mut form = Self { name, values: Vec::new(), label: String::new(), words: Vec::new() };
        for piece in form_pieces(expr).filter(|_| is_xml)? {
            let words = if let ast::Expr::Identifier(name) = piece { Mark::Words.of(name) } else { None };
            let label = words.and_then(|words| words.strip_prefix('"')?.strip_suffix('"'));
            match (words, label.map(|label| label.replace("\"\"", "\"")), form.values.last_mut()) {
                (None, ..) => form.values.push((piece, None)),
                (_, Some(label), Some(value)) => value.1 = Some(label),
                (_, Some(label), None) => form.label = label,
                (Some(words), None, _) => form.words.push(words),
            }
        }
        Some(form)
    }

    /// `None` for IS DOCUMENT.
    pub fn function(&self) -> Option<&'a str> {
        self.words.first()?.strip_suffix('(')
    }

    fn has(&self, words: &str) -> bool {
        self.words.contains(&words)
    }

    /// The type after AS, which only the parenthesis follows.
    fn type_name(&self) -> &str {
        self.words[self.words.len() - 2]
    }
}

impl<'a> Binder<'_, 'a> {
    pub(super) fn xml(&mut self, form: XmlForm<'a>) -> Result<Term> {
        let values: Vec<_> = form.values.iter().map(|value| value.0).collect();
        let (name, operands) = match (form.name, &values[..]) {
            ("xmlelement", _) => {
                let attributes = values.first().and_then(|first| XmlForm::of(first));
                let attributes = attributes.filter(|form| form.name == "xmlattributes");
                let content = &values[usize::from(attributes.is_some())..];
                let attributes = match attributes {
                    Some(attributes) => self.attributes(&attributes)?,
                    None => literal(""),
                };
                let start = vec![literal(&escaped_name(&form.label, false)), attributes];
                (form.name, [start, self.exprs(content.iter().copied())?].concat())
            }
            ("xmlforest", _) => (form.name, self.named_values(&form)?),
            ("xmlpi", [] | [_]) if form.label.eq_ignore_ascii_case("xml") => {
                return Err(syntax("an XML processing instruction cannot be named xml"));
            }
            ("xmlpi", [] | [_]) => {
                (form.name, [vec![literal(&escaped_name(&form.label, false))], self.exprs(values)?].concat())
            }
            ("xmlparse", [text]) => (form.name, vec![self.expr(text)?, Term::truth(form.has("DOCUMENT"))]),
            ("xmlserialize", [xml]) => {
                let like = self.named_cast(Term::null(), form.type_name())?;
                (form.name, vec![self.xml_value(xml)?, Term::truth(form.has("DOCUMENT")), like])
            }
            ("xmlroot", [xml, version @ ..]) => {
                let version = version.first().map_or(Ok(Term::null()), |version| self.expr(version))?;
                let standalone = form.words.iter().find_map(|words| words.strip_prefix("STANDALONE "));
                (form.name, vec![self.xml_value(xml)?, version, literal(standalone.unwrap_or_default())])
            }
            ("xmlexists", _) => ("xpath_exists", self.exprs(values)?),
            ("IS DOCUMENT" | "IS NOT DOCUMENT", [xml]) => {
                let xml = self.xml_value(xml)?;
                let test = self.function("xml_is_document", vec![xml])?;
                return Ok(if form.name == "IS DOCUMENT" { test } else { test.negated() });
            }
            ("xmlcast", [value]) => return self.xml_cast(value, form.type_name()),
            ("xmlquery", _) => (form.name, self.passed(&form)?),
            ("XMLEXISTS with variables", _) => ("xmlquery_exists", self.passed(&form)?),
            _ => return Err(syntax(format!("{} is out of place, or has too many arguments", form.name))),
        };
        self.function(name, operands)
    }

    fn function(&mut self, name: &str, operands: Vec<Term>) -> Result<Term> {
        self.operation(Operation::Function(name.to_owned()), operands)
    }

    fn xml_value(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        let term = self.expr(expr)?;
        self.coerce(term, Type::XML)
    }

    fn attributes(&mut self, form: &XmlForm<'a>) -> Result<Term> {
        let (operands, mut seen) = (self.named_values(form)?, HashSet::new());
        for name in operands.iter().step_by(2) {
            if let Form::Literal(Some(name)) = &name.form
                && !seen.insert(name)
            {
                return Err(syntax(format!("XML attribute name \"{name}\" appears more than once")));
            }
        }
        self.function(form.name, operands)
    }

    /// Names and values in turn. A column goes by its own name.
    fn named_values(&mut self, form: &XmlForm<'a>) -> Result<Vec<Term>> {
        let mut operands = Vec::new();
        for (value, label) in &form.values {
            let name = match (label, without_parentheses(value)) {
                (Some(label), _) => escaped_name(label, false),
                (None, ast::Expr::Identifier(column)) => escaped_name(&fold(column), true),
                (None, ast::Expr::CompoundIdentifier(parts)) => escaped_name(&fold(&parts[parts.len() - 1]), true),
                _ => {
                    return Err(syntax(format!("a value in {} that is no column needs a name", form.name))
                        .with_hint("Give it one with AS."));
                }
            };
            operands.extend([literal(&name), self.expr(value)?]);
        }
        Ok(operands)
    }

    /// An XQuery, then names and values in turn. The context item has an empty name.
    fn passed(&mut self, form: &XmlForm<'a>) -> Result<Vec<Term>> {
        let (mut operands, mut seen) = (vec![self.expr(form.values[0].0)?], HashSet::new());
        if !matches!((&operands[0].form, operands[0].value()), (Form::Literal(Some(_)), _) | (_, Some(Value::Text(_))))
        {
            return Err(syntax("an XQuery must be a string constant").with_hint("Give it its values with PASSING."));
        }
        for (value, label) in &form.values[1..] {
            let (name, value) = (label.as_deref().unwrap_or_default(), self.expr(value)?);
            if !seen.insert(name) {
                let what = if name.is_empty() { "a value without a name".to_owned() } else { format!("${name}") };
                return Err(Error::new(SqlState::DUPLICATE_ALIAS, format!("PASSING has {what} more than once")));
            }
            operands.extend([literal(name), self.settle(value, if name.is_empty() { Type::XML } else { Type::Text })?]);
        }
        Ok(operands)
    }

    fn xml_cast(&mut self, value: &'a ast::Expr, spelling: &str) -> Result<Term> {
        let spelling = match spelling.to_ascii_lowercase() {
            spelling if spelling == "double" => "float8".to_owned(),
            spelling if spelling.starts_with("clob") => "text".to_owned(),
            spelling => spelling,
        };
        let to = Type::from_name(&spelling);
        let text = match XmlForm::of(without_parentheses(value)) {
            // As XML, two items would run together, and an empty string would be no item.
            Some(query) if query.name == "xmlquery" && to != Some(Type::XML) => {
                let operands = self.passed(&query)?;
                self.function("xmlquery_value", operands)?
            }
            _ => match self.expr(value)? {
                value if to == Some(Type::XML) => return self.function("xmlcast", vec![value]),
                xml if xml.ty == Type::XML || xml.is_open() => self.function("xmlcast_value", vec![xml])?,
                other => {
                    let message = format!("XMLCAST cannot cast {} to {spelling}: one side must be xml", other.ty);
                    return Err(Error::new(SqlState::CANNOT_COERCE, message).with_hint("Use CAST."));
                }
            },
        };
        match to {
            Some(Type::Bytea) => self.function("decode", vec![text, literal("base64")]),
            Some(to) => self.cast(text, to, Coercion::Explicit),
            None => self.named_cast(text, &spelling),
        }
    }
}

fn without_parentheses(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

fn syntax(message: impl Into<String>) -> Error {
    Error::new(SqlState::SYNTAX_ERROR, message)
}
