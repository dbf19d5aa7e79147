//! Functions in FROM, and those that return a set in the select list.

use fedgate_api::types::Type;
use fedgate_api::{Error, Operation, Result, SqlState};

use super::{Binder, Field, Relation, refuse_if};
use crate::engine::ops::sets::RECORD;
use crate::engine::plan::{SetCall, Step, Term};
use crate::sql::ast::{self, TableAlias};
use crate::sql::fold;

impl<'a> Binder<'_, 'a> {
    /// `None` unless the function returns a set. A field without a name is to take the alias.
    pub(super) fn set_call(&mut self, name: &str, operands: &mut [Term]) -> Result<Option<(SetCall, Vec<Field>)>> {
        let stand_ins: Vec<_> = operands.iter().map(|operand| self.stand_in(operand)).collect();
        let function = self.planner.set_function(name, &stand_ins)?;
        let Some(function) = function else { return Ok(None) };
        operands.iter_mut().try_for_each(|operand| self.close_parameter(operand))?;
        let (mut results, mut fields) = (Vec::new(), Vec::new());
        for (own_name, ty) in function.columns {
            let like = Term { ty, collation: self.planner.fallback(ty, self.derived(ty, operands)), ..Term::null() };
            let id = self.planner.column_for(own_name.unwrap_or(name), &like);
            results.push(id);
            fields.push(Field::new(own_name.unwrap_or_default(), self.planner.reference(id)));
        }
        Ok(Some((SetCall { name: name.to_owned(), operands: operands.to_vec(), results }, fields)))
    }

    /// Calls are read side by side, except that one comes after those that are its operands.
    pub(super) fn in_select_list(&mut self, call: SetCall) -> Result<Term> {
        let level = self.level();
        refuse_if(!level.allows_sets || !level.guards.is_empty(), "a set-returning function in this place")?;
        let feeds =
            |(step, _): &(Step, _)| call.operands.iter().flat_map(Term::columns).any(|id| step.makes().0.contains(&id));
        let after = level.pending.iter().rposition(feeds).map_or(0, |last| last + 1);
        let is_set = |(step, _): &(Step, _)| matches!(step, Step::Expand(..));
        let beside = level.pending[after..].iter().position(is_set).map(|place| after + place);
        let unrelated = beside.is_none() && level.pending.iter().any(|pending| is_set(pending) && !feeds(pending));
        refuse_if(unrelated, "these set-returning functions together")?;
        let mut ids = call.results.clone();
        match beside.map(|place| &mut level.pending[place].0) {
            Some(Step::Expand(calls, _)) => {
                match calls.iter().find(|own| (&own.name, &own.operands) == (&call.name, &call.operands)) {
                    Some(same) => ids.clone_from(&same.results),
                    None => calls.push(call),
                }
            }
            _ => level.pending.push((Step::Expand(vec![call], None), None)),
        }
        let mut fields: Vec<_> = ids.into_iter().map(|id| self.planner.reference(id)).collect();
        if fields.len() == 1 {
            Ok(fields.remove(0))
        } else {
            self.operation(Operation::Function(RECORD.into()), fields)
        }
    }

    /// `(record).name`, where the record is a row of a function that returns a set.
    pub(super) fn field(&self, record: &Term, name: &str) -> Result<Term> {
        refuse_if(record.operation() != Some(&Operation::Function(RECORD.into())), "field selection")?;
        let is_named = |field: &&Term| field.column().is_some_and(|id| self.planner.columns[id].name == name);
        let missing =
            || Error::new(SqlState::UNDEFINED_COLUMN, format!("could not identify column \"{name}\" in record"));
        record.operands().iter().find(is_named).cloned().ok_or_else(missing)
    }

    pub(super) fn function_rows(
        &mut self,
        name: &str,
        arguments: Vec<&'a ast::Expr>,
        numbered: bool,
        alias: &Option<TableAlias>,
    ) -> Result<Relation> {
        let typed = alias.iter().flat_map(|alias| &alias.columns).any(|column| column.data_type.is_some());
        refuse_if(typed, "a column definition list")?;
        let (mut operands, level) = self.seeing_earlier_items(true, |binder| binder.exprs(arguments))?;
        let input = self.attach(self.planner.single_row(), level.pending);
        // unnest of several arrays is one call for each.
        let lists = if name == "unnest" { operands.chunks_mut(1).collect() } else { vec![&mut operands[..]] };
        let calls: Option<Vec<_>> =
            lists.into_iter().map(|operands| self.set_call(name, operands)).collect::<Result<_>>()?;
        let several = calls.as_ref().is_some_and(|calls| calls.len() > 1);
        let mut relation = match calls.filter(|calls| !calls.is_empty()) {
            Some(calls) => {
                let (calls, fields): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
                let (mut fields, number) =
                    (fields.concat(), numbered.then(|| self.planner.column("ordinality", Type::Int8)));
                fields.extend(number.map(|id| Field::new("ordinality", self.planner.reference(id))));
                Relation { node: self.planner.node(Step::Expand(calls, number), [input]), fields }
            }
            None => {
                let mut fields = vec![Field::new("", self.operation(Operation::Function(name.to_owned()), operands)?)];
                fields.extend(numbered.then(|| Field::new("ordinality", Term::bigint(1))));
                self.materialize(Relation { node: input, fields }, |_| true)?
            }
        };
        let only = relation.fields.len() == 1;
        for field in &mut relation.fields {
            (field.table, field.scalar) = (vec![name.to_owned()], only);
            if field.name.is_empty() {
                field.name =
                    alias.as_ref().filter(|_| !several).map_or_else(|| name.to_owned(), |alias| fold(&alias.name));
            }
        }
        Ok(relation)
    }
}
