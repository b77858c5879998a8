//! Intrinsics for memory, the stack and traps, and hints.

use windlass_ir::{Flags, FunctionBuilder, Immediate, Mem, Opcode, Ordering, TrapCode, Type, Value};

use super::{Intrinsic, one};
use crate::body::{Body, Expectation, Leaves, offset_address, resize};
use crate::metadata::Attachments;

/// The weights that LLVM gives the edges after `llvm.expect`.
const LIKELY: u32 = 2000;
const UNLIKELY: u32 = 1;

impl Body<'_, '_> {
    pub(super) fn runtime_intrinsic(&mut self, call: &Intrinsic<'_>) -> Option<Leaves> {
        let b = &mut self.b;
        match (call.name, &call.values[..]) {
            ("lifetime.start", &[.., slot]) if self.slots.contains(&slot) => b.lifetime_start(slot),
            ("lifetime.end", &[.., slot]) if self.slots.contains(&slot) => b.lifetime_end(slot),
            ("memcpy" | "memcpy.inline", _) => bulk(b, Opcode::Memcpy, call)?,
            ("memmove", _) => bulk(b, Opcode::Memmove, call)?,
            ("memset" | "memset.inline", _) => bulk(b, Opcode::Memset, call)?,
            ("assume", &[cond]) => b.assume(cond),
            ("va_start", &[list]) => b.va_start(list),
            ("va_copy", &[to, from]) => b.va_copy(to, from),
            ("stackrestore", &[mark]) => b.stack_restore(mark),
            ("prefetch", &[address, ..]) => b.prefetch(address),
            ("sideeffect" | "x86.sse2.pause", []) => b.barrier(),
            ("x86.sse2.mfence" | "x86.sse.sfence", []) => b.fence(Ordering::SeqCst),
            ("trap", []) => self.trap(TrapCode::ABORT),
            ("ubsantrap", [_]) => {
                self.trap(TrapCode::user(call.literal(0)? as u8).unwrap_or(TrapCode::ABORT))
            }
            ("expect" | "expect.with.probability", &[value, ..]) => {
                self.expectation = expectation(call);
                return one(value);
            }
            (
                "lifetime.start"
                | "lifetime.end"
                | "va_end"
                | "donothing"
                | "experimental.noalias.scope.decl"
                | "dbg.value"
                | "dbg.declare"
                | "dbg.assign"
                | "dbg.label"
                | "var.annotation"
                | "invariant.end"
                | "fake.use"
                | "pseudoprobe",
                _,
            ) => Value::NONE,
            _ => return one(value_intrinsic(b, call)?),
        };
        Some(Leaves::new())
    }

    /// LLVM's traps are calls. One replaces an `unreachable` that follows it, and anything else can't be reached.
    fn trap(&mut self, code: TrapCode) -> Value {
        let mut after = self.lex;
        if Attachments::parse(&mut after).is_ok() && after.eat_word("unreachable") {
            self.lex = after;
            return self.b.trap(code);
        }
        let (trap, rest) = (self.b.trap(code), self.b.block());
        self.b.switch_to(rest);
        trap
    }
}

fn value_intrinsic(b: &mut FunctionBuilder<'_>, call: &Intrinsic<'_>) -> Option<Value> {
    Some(match (call.name, &call.values[..]) {
        (
            "threadlocal.address"
            | "launder.invariant.group"
            | "strip.invariant.group"
            | "ssa.copy"
            | "annotation"
            | "ptr.annotation",
            &[value, ..],
        ) => value,
        ("arithmetic.fence", &[value]) => b.opaque(value),
        ("stacksave", []) => b.stack_save(),
        // Callers needn't keep frame pointers, so there is no chain to follow to an outer frame.
        ("frameaddress", [_]) if call.literal(0)? == 0 => b.frame_address(),
        ("returnaddress", [_]) if call.literal(0)? == 0 => b.return_address(),
        ("addressofreturnaddress", []) => {
            let frame = b.frame_address();
            offset_address(b, frame, 8, Flags::empty())
        }
        ("is.constant", [_]) => b.constant(Type::I1, call.literal(0).is_some().into()),
        // The size is unknown: 0 if the caller wants a lower bound, and all ones if an upper.
        ("objectsize", [_, _, ..]) => b.constant(call.result, if call.is_set(1) { 0 } else { u128::MAX }),
        ("invariant.start" | "get.dynamic.area.offset", _) => b.constant(call.result, 0),
        ("allow.runtime.check" | "allow.ubsan.check", _) => b.constant(Type::I1, 1),
        ("ptrmask", &[pointer, mask]) => {
            let address = b.ptrtoint(pointer);
            let masked = b.and(address, mask);
            let distance = b.sub(masked, address);
            b.ptradd(pointer, distance)
        }
        ("load.relative", &[table, offset]) => {
            let offset = resize(b, offset, Type::I64, Opcode::Sext);
            let entry = b.ptradd(table, offset);
            let distance = b.load(Type::I32, entry, Mem::PLAIN.aligned(4));
            // The result points into another object, so it can't keep the table's provenance.
            let (base, distance) = (b.ptrtoint(table), b.sext(Type::I64, distance));
            let address = b.add(base, distance);
            b.inttoptr(address)
        }
        _ => return None,
    })
}

fn bulk(b: &mut FunctionBuilder<'_>, op: Opcode, call: &Intrinsic<'_>) -> Option<Value> {
    let &[to, source, size, _] = call.args else { return None };
    let align = if op == Opcode::Memset { to.align } else { to.align.min(source.align) };
    let mem = Mem::PLAIN.aligned(align.into());
    let mem = if call.is_set(3) { mem.volatile() } else { mem };
    let size = match size.literal {
        Some(bytes) => b.constant(Type::I64, bytes),
        None => resize(b, size.value, Type::I64, Opcode::Zext),
    };
    Some(b.instruction(op, None, &[to.value, source.value, size], mem.to_word()))
}

fn expectation(call: &Intrinsic<'_>) -> Option<Expectation> {
    let (likely, unlikely) = call.literal(2).map_or((LIKELY, UNLIKELY), |probability| {
        let weight = |share: f64| (share * f64::from(1 << 20)).max(1.0) as u32;
        let probability = f64::from_bits(probability as u64);
        (weight(probability), weight(1.0 - probability))
    });
    Some(Expectation { bits: call.literal(1)?, likely, unlikely })
}
