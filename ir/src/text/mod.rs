//! The `.wir` text form. A module prints through `Display`, and [`Module::parse`] reads it back.
//!
//! ```
//! let text = "
//!     func @twice(%x: i32) -> i32 {
//!         %sum = add %x, %x
//!         ret %sum
//!     }
//!     ; run: @twice(-4) == -8
//! ";
//! let module = windlass_ir::Module::parse(text)?;
//! let lines = windlass_ir::text::run_lines(text, &module)?;
//! assert_eq!(lines[0].args, [[0xffff_fffc]]);
//! # Ok::<(), windlass_ir::Error>(())
//! ```

mod debug;
mod lexer;
mod literal;
mod parse_body;
mod parse_module;
mod print_function;
mod print_module;
mod resolve;
mod run;

pub use literal::display_lanes;
pub use print_function::FunctionDisplay;
pub use run::{Expected, RunLine, run_lines};

use crate::{Function, Module, Opcode, SigId, Type, TypeRule};

/// The version of the text form that is printed, and the latest that is read.
const VERSION: u32 = 1;

/// The type that a constant has as operand `index` of an instruction, when none is written.
///
/// `ty` is the type of the result, and `first` and `second` are those of the first two operands.
fn implied_type(
    module: &Module,
    function: &Function,
    (op, imm): (Opcode, u32),
    index: usize,
    [ty, first, second]: [Type; 3],
) -> Option<Type> {
    let signature = |id: SigId| ((id.0 as usize) < module.signature_count()).then(|| &module[id]);
    let implied = match (op, op.info().operands.get(index)) {
        (Opcode::ExtractLane | Opcode::InsertLane, Some((_, TypeRule::Index))) | (Opcode::Shuffle, None) => {
            Type::I32
        }
        (Opcode::MaskedLoad, Some((_, TypeRule::Int))) => ty.with_lane(Type::I1),
        (_, Some((_, rule))) => rule.exact(first, second)?,
        (Opcode::Catch, None) => Type::PTR,
        (op, None) if op.is_call() => signature(SigId(imm))?.params.get(index - 1)?.ty,
        (Opcode::Ret, None) => signature(function.signature)?.results.get(index)?.ty,
        (Opcode::Switch, None) => first,
        (Opcode::Vector, None) => ty.lane(),
        _ => return None,
    };
    (implied != Type::VOID).then_some(implied)
}

/// Whether a block label such as `b7` only numbers its block, and doesn't name it.
fn is_numbered(label: &str, prefix: char) -> bool {
    label
        .strip_prefix(prefix)
        .is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()))
}
