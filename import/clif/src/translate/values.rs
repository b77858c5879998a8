//! Operands and results.
//!
//! Cranelift has neither truth values nor pointers: a comparison gives an `i8`, and an address is an `i64`. Such
//! a value is kept as the `i1` or the `ptr` that it came as, and is converted only where it is used as a number.
//! So a branch tests its comparison directly, and a stack slot that is only accessed isn't exposed.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self as clif, InstructionData};
use windlass::{IntCond, Opcode, TrapCode, Type, Value};

use super::{Body, types};

impl<'a> Body<'a, '_> {
    /// An operand in the form in which it is kept.
    #[inline]
    pub(super) fn kept(&mut self, value: clif::Value) -> Value {
        match self.state.values.get(value.index()) {
            Some(&kept) if kept != Value::NONE => kept,
            _ => self.follow_aliases(value),
        }
    }

    fn follow_aliases(&mut self, value: clif::Value) -> Value {
        let dfg = self.dfg;
        let original = |&alias: &clif::Value| {
            dfg.value_is_valid(alias).then(|| dfg.value_alias_dest_for_serialization(alias)).flatten()
        };
        // The limit ends a cycle.
        let chain = || std::iter::successors(Some(value), original).take(dfg.num_values());
        let values = &mut self.state.values;
        let known = |link: clif::Value| values.get(link.index()).copied().filter(|&kept| kept != Value::NONE);
        let Some((length, kept)) = chain().enumerate().find_map(|(index, link)| Some((index, known(link)?)))
        else {
            return self.invalid(format!("{value} isn't defined on every path to here"));
        };
        chain().take(length).for_each(|link| values[link.index()] = kept);
        kept
    }

    /// An operand with the type that Cranelift gives it.
    #[inline]
    pub(super) fn value(&mut self, value: clif::Value) -> Value {
        let kept = self.kept(value);
        match self.b.type_of(kept) {
            Type::I1 | Type::PTR => self.as_number(kept),
            _ => kept,
        }
    }

    fn as_number(&mut self, kept: Value) -> Value {
        if self.b.type_of(kept) == Type::PTR { self.b.ptrtoint(kept) } else { self.b.zext(Type::I8, kept) }
    }

    #[inline]
    pub(super) fn pair(&mut self, [x, y]: [clif::Value; 2]) -> [Value; 2] {
        [self.value(x), self.value(y)]
    }

    /// Whether an operand isn't 0.
    #[inline]
    pub(super) fn truth(&mut self, value: clif::Value) -> Value {
        let kept = self.kept(value);
        if self.b.type_of(kept) == Type::I1 { kept } else { self.compare_with_zero(kept, IntCond::Ne) }
    }

    pub(super) fn compare_with_zero(&mut self, x: Value, cond: IntCond) -> Value {
        let zero = self.like(x, 0);
        self.b.icmp(x, zero, cond)
    }

    /// An operand as a `ptr`.
    #[inline]
    pub(super) fn pointer(&mut self, value: clif::Value) -> Value {
        let kept = self.kept(value);
        if self.b.type_of(kept) == Type::PTR { kept } else { self.b.inttoptr(kept) }
    }

    /// The instruction that gives an operand.
    #[inline]
    pub(super) fn definition(&mut self, value: clif::Value) -> Option<&'a InstructionData> {
        let dfg = self.dfg;
        (self.kept(value) != Value::NONE)
            .then(|| dfg.value_def(value).inst())
            .flatten()
            .map(|inst| &dfg.insts[inst])
    }

    /// The number that an operand is, if it is a constant.
    #[inline]
    pub(super) fn number(&mut self, value: clif::Value) -> Option<i64> {
        match self.definition(value)? {
            InstructionData::UnaryImm { imm, .. } => Some(imm.bits()),
            _ => None,
        }
    }

    /// A constant of the same type as `model`.
    #[inline]
    pub(super) fn like(&mut self, model: Value, bits: u128) -> Value {
        self.b.constant(self.b.type_of(model), bits)
    }

    /// `x op bits`.
    pub(super) fn with_constant(&mut self, op: Opcode, x: Value, bits: u128) -> Value {
        let y = self.like(x, bits);
        self.apply(op, &[x, y])
    }

    #[inline]
    pub(super) fn apply(&mut self, op: Opcode, operands: &[Value]) -> Value {
        self.b.instruction(op, None, operands, 0)
    }

    #[inline]
    pub(super) fn convert(&mut self, op: Opcode, ty: Type, x: Value) -> Value {
        self.b.instruction(op, Some(ty), &[x], 0)
    }

    /// The same bits as another type, which may be the same.
    pub(super) fn cast(&mut self, ty: Type, x: Value) -> Value {
        if self.b.type_of(x) == ty { x } else { self.b.bitcast(ty, x) }
    }

    /// The bits of a float, or an integer as it is.
    pub(super) fn bits_of(&mut self, x: Value) -> Value {
        self.cast(self.b.type_of(x).as_int(), x)
    }

    /// An integer cut down or extended with zeros.
    pub(super) fn resize(&mut self, ty: Type, x: Value) -> Value {
        match self.b.type_of(x).lane_bits().cmp(&ty.lane_bits()) {
            std::cmp::Ordering::Less => self.b.zext(ty, x),
            std::cmp::Ordering::Equal => x,
            std::cmp::Ordering::Greater => self.b.trunc(ty, x),
        }
    }

    #[inline]
    pub(super) fn type_of(&mut self, value: clif::Value) -> Type {
        self.or_fail(types::type_of(self.dfg.value_type(value)))
    }

    /// The type of an instruction's first result.
    #[inline]
    pub(super) fn result_type(&mut self, inst: clif::Inst) -> Type {
        match self.dfg.inst_results(inst).first() {
            Some(&result) => self.type_of(result),
            None => self.invalid("it has no result"),
        }
    }

    #[inline]
    pub(super) fn set_results(&mut self, inst: clif::Inst, values: &[Value]) {
        for (result, &value) in self.dfg.inst_results(inst).iter().zip(values) {
            self.state.values[result.index()] = value;
        }
    }

    pub(super) fn trap_code(&mut self, code: clif::TrapCode) -> TrapCode {
        self.or_fail(types::trap_code(code))
    }
}
