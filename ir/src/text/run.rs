//! Run lines: comments that call a function and say what must come of it.

use super::lexer::{Cursor, start_of};
use crate::eval::is_nan;
use crate::{Module, Param, Result, Symbol, Type};

/// What a run line expects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    /// These results, each as the bits of its lanes.
    Results(Vec<Vec<u128>>),
    /// A trap.
    Trap,
}

/// A comment such as `; run: @f(1, <2, 3>) == [4, nan]` or `; run: @f(0) traps`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunLine {
    /// The number of the line, counted from 1.
    pub line: u32,
    /// The function to call.
    pub symbol: Symbol,
    /// The arguments, each as the bits of its lanes.
    pub args: Vec<Vec<u128>>,
    /// What must come of the call.
    pub expected: Expected,
}

impl RunLine {
    /// Whether these are the expected results. Where a NaN is expected, any NaN will do.
    pub fn accepts(&self, module: &Module, results: &[Vec<u128>]) -> bool {
        let (Expected::Results(expected), Some(id)) = (&self.expected, module[self.symbol].signature) else {
            return false;
        };
        let same_value = |ty: Type, a: &[u128], b: &[u128]| {
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| a == b || is_nan(ty, a) && is_nan(ty, b))
        };
        let mut pairs = module[id].results.iter().zip(expected.iter().zip(results));
        expected.len() == results.len() && pairs.all(|(result, (a, b))| same_value(result.ty, a, b))
    }
}

/// The run lines of `text`, which `module` was read from.
pub fn run_lines(text: &str, module: &Module) -> Result<Vec<RunLine>> {
    let mut end = start_of(text);
    let mut found = Vec::new();
    for (number, line) in (1..).zip(text[end..].split_inclusive('\n')) {
        end += line.len();
        let comment =
            line.trim_start().strip_prefix(';').map(|rest| rest.trim_start_matches([';', ' ', '\t']));
        if let Some(call) = comment.and_then(|comment| comment.strip_prefix("run:")) {
            found.push(run_line(&mut Cursor::new(&text[..end], end - call.len()), module, number)?);
        }
    }
    Ok(found)
}

fn run_line(cursor: &mut Cursor<'_>, module: &Module, line: u32) -> Result<RunLine> {
    let offset = cursor.token.offset;
    let symbol = cursor.symbol(module)?;
    let id = module[symbol].signature.ok_or_else(|| cursor.error(offset, "this is data, not a function"))?;
    let signature = &module[id];
    cursor.expect("(")?;
    let args = values(cursor, &signature.params, ")")?;
    let expected = if cursor.eat("traps") {
        Expected::Trap
    } else if signature.results.is_empty() && cursor.at_line_end() {
        Expected::Results(Vec::new())
    } else if !cursor.eat("==") {
        return Err(cursor.expected("`==` or `traps`"));
    } else if let ([only], false) = (&signature.results[..], cursor.is("[")) {
        Expected::Results(vec![value(cursor, only.ty)?])
    } else {
        cursor.expect("[")?;
        Expected::Results(values(cursor, &signature.results, "]")?)
    };
    cursor.end_line()?;
    Ok(RunLine { line, symbol, args, expected })
}

fn values(cursor: &mut Cursor<'_>, params: &[Param], close: &str) -> Result<Vec<Vec<u128>>> {
    let start = *cursor;
    let miscounted =
        || start.error(start.token.offset, format!("the signature has {} values here", params.len()));
    let mut types = params.iter().map(|param| param.ty);
    let values = cursor.list(close, |cursor| value(cursor, types.next().ok_or_else(miscounted)?))?;
    if values.len() == params.len() { Ok(values) } else { Err(miscounted()) }
}

/// One constant stands for every lane of a vector.
fn value(cursor: &mut Cursor<'_>, ty: Type) -> Result<Vec<u128>> {
    let offset = cursor.token.offset;
    if !cursor.eat("<") {
        return Ok(vec![cursor.lane(ty)?; ty.lanes() as usize]);
    }
    let lanes = cursor.list(">", |cursor| cursor.lane(ty))?;
    if lanes.len() != ty.lanes() as usize {
        return Err(cursor.error(offset, format!("{ty} hasn't {} lanes", lanes.len())));
    }
    Ok(lanes)
}
