//! Inline assembly without instructions, which C programs use to hold the optimiser back.

use windlass_ir::{Flags, Mem, Opcode, Result, Type, Value};

use super::{Body, Leaves, resize};
use crate::lexer::{Kind, Lexer};
use crate::literal;
use crate::types::Ty;

/// An output operand.
struct Output<'a> {
    constraint: &'a str,
    /// Where it is stored, if it isn't a result of the call.
    address: Option<Value>,
    /// The input that is in the same place, and so comes out again.
    tied: Option<Value>,
}

impl<'a> Body<'_, 'a> {
    /// Makes each input `opaque`, passes the tied ones to their outputs, and adds a `barrier` if the
    /// assembly may touch memory or has nothing else to keep it in place.
    pub(super) fn inline_assembly(&mut self, at: &Lexer<'a>, ty: Ty) -> Result<Leaves> {
        while let "sideeffect" | "alignstack" | "inteldialect" | "unwind" = self.lex.word() {
            self.lex.advance();
        }
        if !literal::unescape(self.lex.take(Kind::String, "the assembly")?).trim_ascii().is_empty() {
            return Err(at.unsupported("inline assembly that isn't empty"));
        }
        self.lex.expect(b',')?;
        let constraints = self.lex.take(Kind::String, "the constraints")?;
        let args = self.arguments()?.values;
        let inputs: Leaves = args.iter().map(|arg| self.b.opaque(arg.value)).collect();
        let outputs =
            outputs(constraints, &inputs).ok_or_else(|| at.invalid("the constraints need more arguments"))?;
        if inputs.is_empty() || constraints.contains("~{memory}") || constraints.contains('*') {
            self.b.barrier();
        }
        let mut results = outputs.iter().filter(|output| output.address.is_none());
        let mut leaves = Leaves::new();
        for (ty, _) in self.unit.types.flatten(ty, at)? {
            let output = results.next().ok_or_else(|| at.invalid("the constraints have too few outputs"))?;
            leaves.push(match output.tied {
                Some(input) => self.reinterpret(input, ty),
                None if output.constraint.contains('{') => {
                    return Err(at.unsupported("inline assembly that reads a named register"));
                }
                None => {
                    let anything = self.b.constant(ty, 0);
                    self.b.opaque(anything)
                }
            });
        }
        for (address, input) in outputs.iter().filter_map(|output| output.address.zip(output.tied)) {
            self.b.store(input, address, Mem::PLAIN);
        }
        Ok(leaves)
    }

    /// What a register that was given `value` holds when it is read as a `ty`.
    fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        let from = self.b.type_of(value);
        let op = match (from.is_ptr(), ty.is_ptr()) {
            (true, false) => Opcode::Ptrtoint,
            (false, true) => Opcode::Inttoptr,
            _ if from.is_int() && ty.is_int() && from.bits() != ty.bits() => {
                return resize(&mut self.b, value, ty, Opcode::Zext);
            }
            _ => Opcode::Bitcast,
        };
        self.convert(op, Flags::empty(), value, ty)
    }
}

/// Matches the constraints with the arguments, unless those run out.
fn outputs<'a>(constraints: &'a str, args: &[Value]) -> Option<Vec<Output<'a>>> {
    /// No compiler gives inline assembly more operands than this.
    const MAX_OUTPUTS: usize = 64;
    let mut args = args.iter().copied();
    let mut outputs: Vec<Output<'_>> = Vec::new();
    for constraint in constraints.split(',').filter(|text| !text.is_empty() && !text.starts_with('~')) {
        let constraint = constraint.split('|').next()?;
        if let Some(output) = constraint.strip_prefix('=') {
            let address = if output.starts_with('*') { Some(args.next()?) } else { None };
            outputs.push(Output { constraint: output.trim_start_matches(['*', '&']), address, tied: None });
            continue;
        }
        let input = args.next()?;
        let same_register =
            |output: &Output<'_>| constraint.starts_with('{') && output.constraint == constraint;
        let tied =
            constraint.parse().ok().or_else(|| outputs.iter().take(MAX_OUTPUTS).position(same_register));
        if let Some(output) = tied.and_then(|index| outputs.get_mut(index)) {
            output.tied = Some(input);
        }
    }
    Some(outputs)
}
