//! Type rules: those of the opcode table, then those that are particular to an opcode.

use super::ensure;
use crate::{
    EntityRef, Function, ImmKind, Inst, Mem, Module, Opcode, Ordering, Param, Result, SigId, Signature,
    StackSlot, TrapCode, Type, TypeRule, Value, limits,
};

/// One instruction, whose operands are known to be values of the function.
pub(super) struct Check<'a> {
    pub(super) module: &'a Module,
    pub(super) function: &'a Function,
    pub(super) inst: &'a Inst,
    pub(super) operands: &'a [Value],
}

#[inline(always)]
fn admits(rule: TypeRule, ty: Type, first: Type, second: Type) -> bool {
    match rule {
        TypeRule::Any => ty != Type::VOID,
        TypeRule::Int => ty.is_int(),
        TypeRule::Float => ty.is_float(),
        TypeRule::Ptr => ty.is_ptr(),
        TypeRule::IntOrPtr => ty.is_int() || ty.is_ptr(),
        TypeRule::Vector => ty.is_vector(),
        TypeRule::Scalar => !ty.is_vector() && ty != Type::VOID,
        TypeRule::Index => ty.is_int() && !ty.is_vector(),
        _ => rule.exact(first, second) == Some(ty),
    }
}

#[cold]
fn describe(rule: TypeRule, first: Type, second: Type) -> String {
    let kind = match rule {
        TypeRule::Int => "an integer",
        TypeRule::Float => "a float",
        TypeRule::Ptr => "a pointer",
        TypeRule::IntOrPtr => "an integer or a pointer",
        TypeRule::Vector => "a vector",
        TypeRule::Scalar => "a scalar",
        TypeRule::Index => "a scalar integer",
        _ => "a value",
    };
    rule.exact(first, second).map_or(kind.to_owned(), |ty| ty.to_string())
}

fn is_assigned(code: TrapCode) -> bool {
    code.as_user().is_some() || code.name().is_some()
}

impl Check<'_> {
    #[inline]
    fn operand_type(&self, index: usize) -> Type {
        self.operands.get(index).map_or(Type::VOID, |&value| self.function.ty(value))
    }

    #[inline]
    pub(super) fn against_table(&self) -> Result<()> {
        let (info, ty) = (self.inst.op.info(), self.inst.ty);
        ensure!(!info.internal, "only the back end may use this opcode");
        let (found, wanted) = (self.operands.len(), info.operands.len());
        ensure!(
            found == wanted || found > wanted && info.variadic,
            "it takes {wanted} operands, not {found}"
        );
        let (first, second) = (self.operand_type(0), self.operand_type(1));
        for (&(name, rule), &operand) in info.operands.iter().zip(self.operands) {
            let ty = self.function.ty(operand);
            ensure!(
                admits(rule, ty, first, second),
                "`{name}` is {ty}, not {}",
                describe(rule, first, second)
            );
        }
        ensure!(
            admits(info.result, ty, first, second) || matches!(self.inst.op, Opcode::Call | Opcode::TryCall),
            "the result is {ty}, not {}",
            describe(info.result, first, second)
        );
        match info.imm {
            ImmKind::Mem => self.access(self.inst.imm()),
            ImmKind::SigId if self.inst.op == Opcode::VaArgAggregate => {
                let id: crate::SigId = self.inst.imm();
                ensure!(id.index() < self.module.signature_count(), "the signature is from another module");
                let params = &self.module[id].params[..];
                ensure!(
                    matches!(params, [crate::Param { passing: crate::Passing::Aggregate(_), .. }]),
                    "the signature's one parameter must be an aggregate"
                );
                Ok(())
            }
            ImmKind::TrapCode => {
                ensure!(is_assigned(self.inst.imm()), "the trap code is reserved");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn access(&self, mem: Mem) -> Result<()> {
        use Ordering::*;
        ensure!(
            mem.class().index() < self.module.alias_class_count(),
            "the alias class is from another module"
        );
        let (op, ordering) = (self.inst.op, mem.ordering());
        if mem.is_plain() && matches!(op, Opcode::Load | Opcode::Store) {
            return Ok(());
        }
        if (Opcode::MaskedLoad..=Opcode::Scatter).contains(&op) {
            ensure!(mem.is_plain(), "a masked access can't be volatile, atomic or a trap");
            let ty = if self.inst.ty == Type::VOID { self.operand_type(0) } else { self.inst.ty };
            let mask = self.operand_type(self.operands.len() - 1);
            ensure!(mask == ty.with_lane(Type::I1), "`mask` is {mask}, not a mask for {ty}");
            ensure!(ty.lane_bits().is_multiple_of(8), "the lanes of {ty} aren't whole bytes");
            return Ok(());
        }
        ensure!(mem.trap().is_none_or(is_assigned), "the trap code is reserved");
        let (ty, allowed) = match op {
            Opcode::Load => (self.inst.ty, !matches!(ordering, Release | AcqRel)),
            Opcode::Store => (self.operand_type(0), !matches!(ordering, Acquire | AcqRel)),
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => (Type::VOID, ordering == Plain),
            _ => (self.inst.ty, ordering != Plain),
        };
        ensure!(allowed, "its ordering can't be `{}`", ordering.name());
        ensure!(
            ordering == Plain || !ty.is_vector() && matches!(ty.bits(), 8 | 16 | 32 | 64 | 128),
            "an atomic access is to a scalar of 8, 16, 32, 64 or 128 bits, not to {ty}"
        );
        Ok(())
    }

    #[inline]
    pub(super) fn particulars(&self) -> Result<()> {
        use Opcode::*;
        let (first, ty) = (self.operand_type(0), self.inst.ty);
        match self.inst.op {
            Zext | Sext | Fpext => self.conversion(ty.lane_bits() > first.lane_bits(), "wider")?,
            Trunc | Fptrunc => self.conversion(ty.lane_bits() < first.lane_bits(), "narrower")?,
            Sitofp | Uitofp | Fptosi | Fptoui | FptosiSat | FptouiSat => self.conversion(true, "")?,
            Bitcast => {
                ensure!(
                    !ty.is_ptr() && !first.is_ptr(),
                    "pointers convert only by `ptrtoint` and `inttoptr`"
                );
                ensure!(ty.bits() == first.bits(), "{first} and {ty} differ in width");
            }
            Inttoptr => ensure!(first.lane() == Type::I64, "`address` is {first}, not i64"),
            Bswap => ensure!(ty.lane_bits().is_multiple_of(8), "{ty} isn't a whole number of bytes"),
            Select => ensure!(
                first == Type::I1 || first == ty.with_lane(Type::I1),
                "`cond` is {first}, not i1 or a mask for {ty}"
            ),
            Splat => ensure!(first == ty.lane(), "`a` is {first}, not {}", ty.lane()),
            Vector => self.vector()?,
            Shuffle => self.shuffle()?,
            Reduce => {
                let op = self.inst.imm::<crate::Reduction>().opcode();
                ensure!(admits(op.info().operands[0].1, ty, ty, ty), "`{}` can't combine {ty}", op.name());
                ensure!(ty.is_float() || self.inst.flags().is_empty(), "only floats can have its promises");
            }
            Ret => {
                self.values_match("result", self.operands, &self.module[self.function.signature].results)?
            }
            Fence => {
                ensure!(self.inst.imm::<Ordering>() > Ordering::Relaxed, "a fence must acquire or release")
            }
            Alloca => ensure!(self.inst.imm::<u32>().is_power_of_two(), "the alignment isn't a power of two"),
            LifetimeStart | LifetimeEnd => {
                ensure!(
                    self.function[self.operands[0]].op == SlotAddr,
                    "`address` isn't that of a stack slot"
                )
            }
            Root => {
                let address = &self.function[self.operands[0]];
                ensure!(
                    address.op == SlotAddr
                        && self.function.slots[address.imm()] == StackSlot { size: 8, align: 8 },
                    "`address` isn't that of a stack slot of size and alignment 8"
                )
            }
            GetPinned | SetPinned => ensure!(
                self.inst.imm::<u32>() < limits::PINNED_REGISTERS,
                "there are only {} pinned registers",
                limits::PINNED_REGISTERS
            ),
            VaStart => ensure!(
                self.module[self.function.signature].named_params.is_some(),
                "the function isn't variadic"
            ),
            _ => {}
        }
        Ok(())
    }

    fn conversion(&self, width_is_right: bool, comparison: &str) -> Result<()> {
        let (from, to) = (self.operand_type(0), self.inst.ty);
        ensure!(from.with_lane(to) == to, "{from} and {to} differ in their number of lanes");
        ensure!(width_is_right, "{to} isn't {comparison} than {from}");
        Ok(())
    }

    fn vector(&self) -> Result<()> {
        let ty = self.inst.ty;
        ensure!(self.operands.len() == ty.lanes() as usize, "{ty} hasn't {} lanes", self.operands.len());
        for (index, &lane) in self.operands.iter().enumerate() {
            let found = self.function.ty(lane);
            ensure!(found == ty.lane(), "lane {index} is {found}, not {}", ty.lane());
        }
        Ok(())
    }

    fn shuffle(&self) -> Result<()> {
        let (from, to, picks) = (self.operand_type(0), self.inst.ty, &self.operands[2..]);
        ensure!(
            from.lane().by(picks.len() as u32) == Some(to),
            "{} lanes of {from} don't make {to}",
            picks.len()
        );
        let limit = u128::from(from.lanes() * 2);
        for (index, &pick) in picks.iter().enumerate() {
            ensure!(
                self.function.ty(pick) == Type::I32
                    && self.function.const_bits(pick).is_some_and(|lane| lane < limit),
                "the pick for lane {index} isn't an i32 constant below {limit}"
            );
        }
        Ok(())
    }

    pub(super) fn switch(&self, cases: &mut Vec<u128>) -> Result<()> {
        let ty = self.operand_type(0);
        cases.clear();
        for (number, &case) in (1..).zip(&self.operands[1..]) {
            cases.extend(self.function.const_bits(case).filter(|_| self.function.ty(case) == ty));
            ensure!(cases.len() == number, "case {number} isn't a constant of type {ty}");
        }
        cases.sort_unstable();
        for pair in cases.windows(2) {
            ensure!(pair[0] != pair[1], "two cases are {}", ty.signed(pair[0]));
        }
        Ok(())
    }

    /// Checks the arguments of any kind of call, and gives its signature.
    #[inline]
    pub(super) fn arguments(&self) -> Result<&Signature> {
        let id: SigId = self.inst.imm();
        ensure!(id.index() < self.module.signature_count(), "the signature is from another module");
        let (signature, mut args) = (&self.module[id], &self.operands[1..]);
        if signature.named_params.is_some() {
            limits::check(args.len(), limits::PARAMETERS, "arguments")?;
            args = &args[..args.len().min(signature.params.len())];
        }
        self.values_match("argument", args, &signature.params).map(|()| signature)
    }

    /// Checks the call `value`, given the instructions that follow it in its block.
    pub(super) fn call(&self, value: Value, following: &[Value]) -> Result<()> {
        let signature = self.arguments()?;
        let first = signature.results.first().map_or(Type::VOID, |result| result.ty);
        ensure!(self.inst.ty == first, "the result is {}, not {first}", self.inst.ty);
        for (index, result) in signature.results.iter().enumerate().skip(1) {
            let projection = Inst::new(Opcode::Result, result.ty, &[value]).with_imm(index as u32);
            ensure!(
                following.get(index - 1).is_some_and(|&next| self.function[next] == projection),
                "result {index}, of type {}, doesn't follow the call",
                result.ty
            );
        }
        Ok(())
    }

    /// Checks a `result`, given what stands as many places before it as its index says.
    pub(super) fn projection(&self, earlier: Option<Value>) -> Result<()> {
        let (call, index) = (&self.function[self.operands[0]], self.inst.imm::<u32>());
        ensure!(call.op.is_call(), "`call` isn't a call");
        // A call that comes before has been checked, and has checked the types of its results.
        ensure!(earlier == Some(self.operands[0]) && index > 0, "it isn't {index} places after its call");
        ensure!(
            (index as usize) < self.module[call.imm::<SigId>()].results.len(),
            "the call has no result {index}"
        );
        Ok(())
    }

    fn values_match(&self, noun: &str, values: &[Value], params: &[Param]) -> Result<()> {
        ensure!(
            values.len() == params.len(),
            "it has {} {noun}s, but the signature has {}",
            values.len(),
            params.len()
        );
        for (number, (&value, param)) in (1..).zip(values.iter().zip(params)) {
            let found = self.function.ty(value);
            ensure!(found == param.ty, "{noun} {number} is {found}, not {}", param.ty);
        }
        Ok(())
    }
}
