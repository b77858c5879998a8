//! Entries, calls and returns: each piece goes where its plan puts it.

use windlass_ir::{Block, CallConv, FunctionAttrs, Opcode, Routine, SigId, Span, Value};

use super::{Selector, raw};
use crate::abi::{self, Convention, Piece, Place, Plan};
use crate::code::{Sparing, Transfer};
use crate::{Area, CallKind, Isa, McInst, Operand, PReg, RegClass, RegSet, pseudo};

fn convention<I: Isa>(isa: &I, conv: CallConv) -> &Convention {
    isa.convention(conv).expect("the legaliser has refused any other convention")
}

impl Selector<'_> {
    pub(super) fn plan_own_signature<I: Isa>(&mut self, isa: &I) {
        let signature = &self.module[self.function.signature];
        self.state.own_plan.compute(convention(isa, signature.conv), signature, []);
    }

    pub(super) fn select_entry<I: Isa>(&mut self, isa: &I) {
        // Such a function saves the usual scratch registers, and can then use them as any other does.
        if self.module[self.function.signature].conv == CallConv::PreserveAll {
            self.code.needs.clobbered_by_calls |= RegSet::ALL - convention(isa, CallConv::C).preserved;
        }
        let first = self.code.pinned.len();
        self.emit(McInst::new(pseudo::ENTRY, [Operand::NONE, self.next_transfer()]));
        for (index, &param) in self.function.params(Block::ENTRY).iter().enumerate() {
            self.receive(isa, Some(param), self.state.own_plan.pieces[index]);
        }
        self.add_transfer(first, first);
    }

    pub(super) fn select_return<I: Isa>(&mut self, isa: &I, ret: Value) {
        let first = self.code.pinned.len();
        // The last result is the first to go on the x87 stack.
        for (index, &value) in self.function.operands(ret).iter().enumerate().rev() {
            self.pass(isa, value, self.state.own_plan.result_pieces[index].place, Area::Outgoing);
        }
        self.emit(McInst::new(pseudo::RET, [Operand::NONE, self.next_transfer()]));
        self.add_transfer(first, self.code.pinned.len());
    }

    /// `following` is the rest of the block, which starts with the call's further results.
    pub(super) fn select_call<I: Isa>(&mut self, isa: &I, call: Value, following: &[Value]) {
        let (function, module) = (self.function, self.module);
        let (inst, operands) = (&function[call], function.operands(call));
        let signature = (inst.op != Opcode::CallRoutine).then(|| &module[inst.imm::<SigId>()]);
        let args = &operands[usize::from(signature.is_some())..];
        let mut fresh = self.state.call_plan.take().unwrap_or_default();
        let (conv, plan) = match (self.call_plans.get(&call), signature) {
            (Some((conv, plan)), _) => (*conv, plan),
            (None, Some(signature)) => {
                let extra = args[signature.params.len()..].iter().map(|&arg| function.ty(arg));
                fresh.compute(convention(isa, signature.conv), signature, extra);
                (signature.conv, &*fresh)
            }
            (None, None) => unreachable!("the legaliser plans every call to a routine"),
        };
        let convention = convention(isa, conv);

        let first = self.code.pinned.len();
        plan.pieces
            .iter()
            .zip(args)
            .for_each(|(piece, &arg)| self.pass(isa, arg, piece.place, Area::Outgoing));
        let callee = match signature {
            Some(_) => self.callee(operands[0], conv, convention),
            None if inst.imm::<Routine>() == Routine::Cmpxchg128 => {
                self.code.needs.borrowed = I::BORROWED;
                Routine::Cmpxchg128.into()
            }
            None => inst.imm::<Routine>().into(),
        };
        let catches = inst.op == Opcode::TryCall;
        let counts_floats = signature.is_some_and(|signature| signature.named_params.is_some())
            && convention.va_list.is_some();
        self.emit(McInst {
            mode: if counts_floats { CallKind::Variadic } else { CallKind::Plain } as u8,
            aux: plan.registers[RegClass::Float as usize] as u8,
            ..McInst::new(
                pseudo::CALL,
                [callee, self.next_transfer(), if catches { Operand::number(1) } else { Operand::NONE }],
            )
        });

        let middle = self.code.pinned.len();
        let mut further =
            following.iter().copied().take_while(|&value| function[value].op == Opcode::Result).peekable();
        for (index, &piece) in (0..).zip(&plan.result_pieces) {
            let value = if index == 0 {
                Some(call)
            } else {
                further.next_if(|&value| function[value].imm::<u32>() == index)
            };
            self.receive(isa, value, piece);
        }
        self.add_transfer(first, middle);
        self.note_call(convention, plan);
        if catches {
            // An unwinder puts back only what the system's own convention preserves.
            self.code.needs.catches = true;
            self.code.needs.clobbered_by_calls |= RegSet::ALL - self::convention(isa, CallConv::C).preserved;
        } else if conv == CallConv::PreserveAll {
            self.spare_registers(convention, first);
        }
        self.code.needs.calls_returns_twice |=
            signature.is_some() && module.call_attrs(function, call).contains(FunctionAttrs::RETURNS_TWICE);
        self.state.call_plan = Some(fresh);
    }

    pub(super) fn select_tail_call<I: Isa>(&mut self, isa: &I, call: Value) {
        let ((conv, plan), operands) = (&self.call_plans[&call], self.function.operands(call));
        let first = self.code.pinned.len();
        plan.pieces
            .iter()
            .zip(&operands[1..])
            .for_each(|(piece, &arg)| self.pass(isa, arg, piece.place, Area::Incoming));
        let callee = self.callee(operands[0], *conv, convention(isa, *conv));
        self.emit(McInst::new(pseudo::RET, [callee, self.next_transfer()]));
        self.add_transfer(first, self.code.pinned.len());
    }

    /// A symbol, or the register that the address is passed in. Binding a symbol lazily preserves only what C's convention does.
    fn callee(&mut self, address: Value, conv: CallConv, convention: &Convention) -> Operand {
        match self.function.as_symbol(address) {
            Some(symbol) if conv != CallConv::PreserveAll || self.is_near(symbol) => symbol.into(),
            _ => {
                let vreg = self.read_vreg(address);
                self.code.pinned.push((vreg, convention.callee));
                convention.callee.into()
            }
        }
    }

    /// Lets the last call spare what its convention preserves, other than its registers from `first` on.
    fn spare_registers(&mut self, convention: &Convention, first: usize) {
        let regs =
            self.code.pinned[first..].iter().fold(convention.preserved, |regs, pin| regs.without(pin.1));
        // The caller's own convention may be one that preserves those.
        self.code.needs.clobbered_by_calls |= RegSet::ALL - regs;
        let sparing = Sparing { regs, bytes: convention.preserved_float_bytes };
        self.code.transfers.last_mut().into_iter().for_each(|transfer| transfer.sparing = sparing);
    }

    /// On some systems this calls the C library, so on all it is treated as a call.
    pub(super) fn select_thread_local<I: Isa>(&mut self, isa: &I, address: Value) {
        let (convention, first) = (convention(isa, CallConv::C), self.code.pinned.len());
        let symbol: windlass_ir::Symbol = self.function[address].imm();
        let call = McInst::new(pseudo::CALL, [symbol.into(), self.next_transfer()]);
        self.emit(McInst { mode: CallKind::ThreadLocal as u8, ..call });
        self.pin_result(address, convention.results[0][0]);
        self.add_transfer(first, first);
        self.note_call(convention, &Plan::default());
    }

    fn note_call(&mut self, convention: &Convention, plan: &Plan) {
        let needs = &mut self.code.needs;
        needs.makes_calls = true;
        needs.clobbered_by_calls |= RegSet::ALL - convention.preserved;
        needs.outgoing_bytes = needs.outgoing_bytes.max(plan.stack_bytes);
        needs.outgoing_align = needs.outgoing_align.max(plan.stack_align).max(abi::STACK_ALIGN);
        needs.moves_stack_pointer |= plan.stack_align > abi::STACK_ALIGN;
    }

    fn pass<I: Isa>(&mut self, isa: &I, value: Value, place: Place, area: Area) {
        match place {
            Place::Reg(reg) => {
                let vreg = self.read_vreg(value);
                self.code.pinned.push((vreg, reg));
            }
            Place::Stack(offset) => isa.store_to_area(self, value, area, offset),
            Place::X87 => isa.store_to_area(self, value, Area::X87, 0),
        }
    }

    /// What is on the x87 stack is taken off it even if nothing wants it.
    fn receive<I: Isa>(&mut self, isa: &I, value: Option<Value>, piece: Piece) {
        let wanted = value.filter(|&value| self.state.usage[value].read);
        let result = match (piece.place, wanted) {
            (Place::X87, _) => isa.load_from_area(self, piece.part.ty, Area::X87, 0),
            (_, None) => return,
            (Place::Stack(offset), _) => isa.load_from_area(self, piece.part.ty, Area::Incoming, offset),
            (Place::Reg(reg), Some(value)) => return self.pin_result(value, reg),
        };
        wanted.into_iter().for_each(|value| self.define(value, result));
    }

    fn pin_result(&mut self, value: Value, reg: PReg) {
        self.give_register(value);
        self.code.pinned.push((raw(value), reg));
    }

    fn next_transfer(&self) -> Operand {
        Operand::number(self.code.transfers.len() as i32)
    }

    /// Of the pinned registers, those from `first` to `middle` are read, and the rest are written.
    fn add_transfer(&mut self, first: usize, middle: usize) {
        let (uses, defs) = (Span::new(first, middle), Span::new(middle, self.code.pinned.len()));
        self.code.transfers.push(Transfer { uses, defs, sparing: Sparing::default() });
    }
}
