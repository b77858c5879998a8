//! Arrays as parameters, which is how clang passes small structures on AArch64.
//!
//! There an array goes all in registers or all on the stack. While it is sure to find registers, its
//! elements are ordinary parameters. Otherwise it is an aggregate, and goes through memory.

use windlass_ir::{Layout, Param, Passing, Result, Signature, Type};

use crate::Unit;
use crate::attributes::ValueAttrs;
use crate::lexer::Lexer;
use crate::types::Ty;

/// The argument registers of each class.
const REGISTERS: u32 = 8;

fn takes_float_register(ty: Type) -> bool {
    if ty.is_vector() { matches!(ty.bytes(), 8 | 16) } else { ty.is_float() }
}

/// Whether `count` registers of one class are certainly free after these parameters.
fn finds_registers(earlier: &[Param], floats: bool, count: u32) -> bool {
    let after = |used: u32, param: &Param| match (param.passing, param.ty) {
        (Passing::Sret, _) => used,
        (Passing::Aggregate(_), _) => REGISTERS,
        (_, ty) if takes_float_register(ty) != floats => used + u32::from(ty.is_vector()),
        (_, ty) if ty.is_int() && !ty.is_vector() && ty.bits() > 64 => used.next_multiple_of(2) + 2,
        _ => used + 1,
    };
    earlier.len() <= 2 * REGISTERS as usize && earlier.iter().fold(0, after) + count <= REGISTERS
}

impl Unit<'_> {
    /// Appends the parameters for a value of type `ty`, and gives its layout if that is one aggregate.
    #[inline]
    pub fn push_parameter<'s>(
        &self,
        signature: &'s mut Signature,
        ty: Ty,
        attrs: &ValueAttrs,
        at: &Lexer<'_>,
    ) -> Result<Option<&'s Layout>> {
        let may_be_array = self.is_aarch64 && matches!(ty, Ty::Compound(_));
        let Some(layout) = may_be_array.then(|| self.as_aggregate(signature, ty, attrs)).flatten() else {
            return attrs.push_params(ty, &self.types, at, &mut signature.params).map(|()| None);
        };
        signature.params.push(Param::new(Type::PTR, Passing::Aggregate(signature.layouts.len() as u32)));
        signature.layouts.push(layout);
        Ok(signature.layouts.last())
    }

    fn as_aggregate(&self, signature: &Signature, ty: Ty, attrs: &ValueAttrs) -> Option<Layout> {
        let Ty::Value(element) = self.types.element(ty)? else { return None };
        let (count, step) = (u32::try_from(self.types.leaf_count(ty)).ok()?, element.bytes());
        let floats = takes_float_register(element);
        let stands_for_structure = if floats { count <= 4 } else { count <= 2 && step == 8 };
        // Apple's unnamed arguments never get registers.
        let is_named = signature.named_params.is_none();
        if !stands_for_structure
            || count == 0
            || is_named && finds_registers(&signature.params, floats, count)
        {
            return None;
        }
        // Every stack argument is aligned to 8 anyway, where the attribute is used.
        let align = attrs.stack_align.filter(|&align| align.max(step) > 8).unwrap_or(step);
        Some(Layout::new(count * step, align, (0..count).map(|index| (index * step, element))))
    }
}
