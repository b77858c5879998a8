//! Conditionals, loops and shorthands, all made of the builder's other methods.

use super::FunctionBuilder;
use crate::{Block, Flags, IntCond, Value};

/// Where a loop's body can jump to, besides running to its end. Neither block takes arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoopTargets {
    /// Starts the next iteration, as `continue` does.
    pub next: Block,
    /// Leaves the loop, as `break` does.
    pub exit: Block,
}

/// Structured control flow. Each method leaves the builder in the block that follows the construct.
/// An arm or a body may end with a terminator of its own.
///
/// ```
/// # use windlass_ir::*;
/// # let mut module = Module::new();
/// # let symbol = module.declare_function("f", &Signature::new([Type::I32], [Type::I32]), Linkage::Global)?;
/// let mut b = module.define_function(symbol)?;
/// let (zero, count) = (b.iconst(Type::I32, 0), b.param(0));
/// let total = b.variable(Type::I32);
/// b.for_range(zero, count, |b, index, _| {
///     let so_far = b.get(total);
///     let sum = b.add(so_far, index);
///     b.set(total, sum);
/// });
/// let result = b.get(total);
/// b.ret(&[result]);
/// b.finish()?;
/// # Ok::<(), Error>(())
/// ```
impl FunctionBuilder<'_> {
    /// Runs `then` if `cond` is true.
    pub fn if_then(&mut self, cond: Value, then: impl FnOnce(&mut Self)) {
        let after = self.block();
        self.continue_if(cond, after);
        then(self);
        self.fall_into(after);
    }

    /// Runs `then` if `cond` is true and `otherwise` if not, and gives the values of the one that ran.
    /// The values of an arm that ends with its own terminator are ignored.
    pub fn if_else<const N: usize>(
        &mut self,
        cond: Value,
        then: impl FnOnce(&mut Self) -> [Value; N],
        otherwise: impl FnOnce(&mut Self) -> [Value; N],
    ) -> [Value; N] {
        let (second, after) = (self.block(), self.block());
        self.continue_if(cond, second);
        let first_values = then(self);
        let first_arrives = self.jump_unless_terminated(after, &first_values);
        self.switch_to(second);
        let second_values = otherwise(self);
        self.jump_unless_terminated(after, &second_values);
        self.switch_to(after);
        let models = if first_arrives { first_values } else { second_values };
        models.map(|model| self.block_param(after, self.type_of(model)))
    }

    /// Runs `body` for as long as `cond` gives true.
    pub fn while_loop(
        &mut self,
        cond: impl FnOnce(&mut Self) -> Value,
        body: impl FnOnce(&mut Self, LoopTargets),
    ) {
        let targets = LoopTargets { next: self.block(), exit: self.block() };
        self.jump(targets.next, &[]);
        self.switch_to(targets.next);
        let cond = cond(self);
        self.continue_if(cond, targets.exit);
        body(self, targets);
        self.jump_unless_terminated(targets.next, &[]);
        self.switch_to(targets.exit);
    }

    /// Runs `body` for each integer from `start` up to but not including `end`, compared as signed.
    pub fn for_range(&mut self, start: Value, end: Value, body: impl FnOnce(&mut Self, Value, LoopTargets)) {
        let (header, ty) = (self.block(), self.type_of(start));
        let targets = LoopTargets { next: self.block(), exit: self.block() };
        let index = self.block_param(header, ty);
        self.jump(header, &[start]);
        self.switch_to(header);
        let in_range = self.icmp(index, end, IntCond::Slt);
        self.continue_if(in_range, targets.exit);
        body(self, index, targets);
        self.fall_into(targets.next);
        // In one bit, 1 is -1, and adding it does overflow.
        let (one, flags) = (self.constant(ty, 1), if ty.bits() > 1 { Flags::NSW } else { Flags::empty() });
        let next = self.promise(flags).add(index, one);
        self.jump(header, &[next]);
        self.switch_to(targets.exit);
    }

    /// Goes on in a new block if `cond` is true.
    fn continue_if(&mut self, cond: Value, otherwise: Block) {
        let then = self.block();
        self.br(cond, then, &[], otherwise, &[]);
        self.switch_to(then);
    }

    fn fall_into(&mut self, block: Block) {
        self.jump_unless_terminated(block, &[]);
        self.switch_to(block);
    }

    fn jump_unless_terminated(&mut self, target: Block, args: &[Value]) -> bool {
        let open = !self.is_terminated();
        if open {
            self.jump(target, args);
        }
        open
    }

    /// `0 - a`, wrapping.
    pub fn neg(&mut self, a: Value) -> Value {
        let zero = self.constant(self.type_of(a), 0);
        self.sub(zero, a)
    }

    /// Inverts every bit.
    pub fn not(&mut self, a: Value) -> Value {
        let ones = self.constant(self.type_of(a), u128::MAX);
        self.xor(a, ones)
    }
}
