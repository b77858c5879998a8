//! What instructions do through their pointers, and with them.

use windlass_ir::{Function, Mem, MemoryEffects, Opcode, ParamAttrs, SigId, Signature, Type, Value};

use super::{Program, direct_callee};

/// How many `ptradd`s are looked through for the object.
const MAX_STEPS: usize = 8;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
    pub(crate) struct Touch: u8 {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
        /// A callee has the pointer until it returns.
        const PASS = 1 << 2;
        /// The pointer goes where [`root`] can't follow it, and so it has all the other flags too.
        const CAPTURE = 1 << 3;
    }
}

/// What a pointer is an offset from. If that is too far to follow, the result is still a `ptradd`.
#[inline]
pub(crate) fn root(function: &Function, mut pointer: Value) -> Value {
    for _ in 0..MAX_STEPS {
        if function[pointer].op != Opcode::Ptradd {
            break;
        }
        pointer = function[pointer].arg(0);
    }
    pointer
}

impl Program<'_> {
    /// Visits the [`root`] of each pointer that a function uses.
    pub(crate) fn for_each_root(&self, function: &Function, mut visit: impl FnMut(Value, Touch)) {
        let mut visit = |pointer, touch| visit(root(function, pointer), touch);
        for block in function.blocks() {
            for &value in function.insts(block) {
                self.touches(function, value, &mut visit);
            }
            for edge in function.edges(block) {
                pointers(function, function.list(edge.args)).for_each(|pointer| visit(pointer, Touch::all()));
            }
        }
    }

    /// Visits the pointers among the operands of an instruction.
    #[inline]
    pub(crate) fn touches(&self, function: &Function, value: Value, mut visit: impl FnMut(Value, Touch)) {
        use Opcode::*;
        let (inst, operands) = (&function[value], || function.operands(value));
        // An access that isn't plain is there because something else may change the memory.
        let or_unseen = |touch| if inst.imm::<Mem>().is_plain() { touch } else { Touch::READ | Touch::WRITE };
        let mut capture_all =
            |values: &[Value]| pointers(function, values).for_each(|pointer| visit(pointer, Touch::all()));
        match inst.op {
            Load => visit(inst.arg(0), or_unseen(Touch::READ)),
            Store => {
                capture_all(&[inst.arg(0)]);
                visit(inst.arg(1), or_unseen(Touch::WRITE));
            }
            Memset => visit(operands()[0], or_unseen(Touch::WRITE)),
            Memcpy | Memmove => {
                visit(operands()[0], or_unseen(Touch::WRITE));
                visit(operands()[1], or_unseen(Touch::READ));
            }
            Call => self.call_touches(function, value, visit),
            Ptradd if function[root(function, value)].op != Ptradd => {}
            Icmp | Prefetch | LifetimeStart | LifetimeEnd => {}
            _ => capture_all(operands()),
        }
    }

    fn call_touches(&self, function: &Function, call: Value, mut visit: impl FnMut(Value, Touch)) {
        visit(function.operands(call)[0], Touch::PASS);
        if pointers(function, &function.operands(call)[1..]).next().is_none() {
            return;
        }
        let (module, promises) = (self.module, self.promises(function, call));
        let site = &module[function[call].imm::<SigId>()];
        let declared = direct_callee(module, function, call).and_then(|callee| module[callee].signature);
        let attrs = |signature: &Signature, index: usize| {
            signature.params.get(index).map_or(ParamAttrs::empty(), |param| param.facts.attrs)
        };
        for (index, &arg) in function.operands(call)[1..].iter().enumerate() {
            if function.ty(arg) != Type::PTR {
                continue;
            }
            let attrs = attrs(site, index) | attrs(declared.map_or(site, |id| &module[id]), index);
            let is_copied = site.params.get(index).is_some_and(|param| site.copied(param.passing).is_some());
            let is_lent = attrs.contains(ParamAttrs::NOCAPTURE)
                || promises.uncaptured.unbounded_shr(index as u32) & 1 == 1;
            let mut touch = Touch::PASS;
            touch.set(Touch::READ, promises.memory.contains(MemoryEffects::READ_ARGS));
            touch.set(
                Touch::WRITE,
                promises.memory.contains(MemoryEffects::WRITE_ARGS) && !attrs.contains(ParamAttrs::READONLY),
            );
            visit(
                arg,
                if is_copied {
                    Touch::READ
                } else if is_lent {
                    touch
                } else {
                    Touch::all()
                },
            );
        }
    }
}

#[inline]
fn pointers(function: &Function, values: &[Value]) -> impl Iterator<Item = Value> {
    values.iter().copied().filter(|&value| function.ty(value) == Type::PTR)
}
