//! Parameters, calls and returns are cut into the pieces that their plan passes.
//!
//! Afterwards the entry block's parameters, a call's arguments and results, and the operands of a
//! return are those pieces, one for one. What isn't simply its own pieces goes through a stack slot.

use windlass_ir::{
    Block, CallConv, Error, ErrorKind, Inst, Mem, Opcode, Param, Passing, Routine, SigId, Signature, Type,
    Value,
};

use super::{Legaliser, Values};
use crate::Area;
use crate::abi::{self, Convention, How, Item, Piece, Plan, Unnamed, is_plain_type};

/// Whether every parameter and result is already the one piece that crosses the call.
#[inline]
pub(super) fn is_plain(convention: &Convention, signature: &Signature) -> bool {
    let is_plain = |param: &Param| is_plain_type(param.ty) && param.passing == Passing::Direct;
    signature.params.iter().chain(&signature.results).all(is_plain)
        && signature.results.len() <= 1
        && (signature.named_params.is_none() || convention.unnamed != Unnamed::AlsoAsIntegers)
}

/// Where each result lies in the memory for those that don't fit in registers, and then its size and alignment.
fn result_offsets(signature: &Signature) -> (Vec<u32>, (u32, u32)) {
    let (layout, offsets) =
        windlass_ir::Layout::structure_with_offsets(signature.results.iter().map(|result| result.ty.into()));
    (offsets, (layout.size(), layout.align()))
}

/// The size and the alignment of the bytes that an argument stands for, and whether it points to them.
fn extent(signature: &Signature, ty: Type, passing: Passing) -> ((u32, u32), bool) {
    let pointed_to =
        signature.copied(passing).or(signature.layout(passing).map(|layout| (layout.size(), layout.align())));
    (pointed_to.unwrap_or(Item::Value(ty).extent()), pointed_to.is_some())
}

/// The size of memory that has room for `size` bytes, and for every piece.
fn room(size: u32, pieces: &[Piece]) -> u32 {
    pieces.iter().map(|piece| piece.part.offset + piece.part.ty.bytes()).fold(size, u32::max)
}

/// Whether the pieces of a value are simply what [`Legaliser::flatten`] gives.
fn is_flat(ty: Type, pieces: &[Piece]) -> bool {
    !ty.is_vector()
        && pieces.iter().all(|piece| !piece.part.ty.is_vector() && piece.part.ty.is_float() == ty.is_float())
}

fn obstacle_to_tail_call(own: &Plan, callee: &Plan) -> Option<String> {
    if callee.arguments.iter().any(|argument| argument.how == How::Reference)
        || callee.stack_align > abi::STACK_ALIGN
    {
        return Some(
            "on this target, one of its arguments would be kept in the frame that it frees".to_owned(),
        );
    }
    (callee.stack_bytes > own.stack_bytes).then(|| {
        let (needed, room) = (callee.stack_bytes, own.stack_bytes);
        format!("its arguments take {needed} bytes of stack, and this function's leave room for {room}")
    })
}

/// Values and their pieces.
impl<'a> Legaliser<'a> {
    pub(super) fn convention(&mut self, conv: CallConv) -> &'a Convention {
        self.target.convention(conv).unwrap_or_else(|| {
            let cause = format!("the target has no `{}` calling convention", conv.name());
            self.error.get_or_insert(Error::new(ErrorKind::Unsupported, cause));
            self.target.convention(CallConv::C).expect("every target has a C convention")
        })
    }

    pub(super) fn area(&mut self, area: Area, offset: u32) -> Value {
        let start = self.place(Inst::new(Opcode::AreaAddr, Type::PTR, &[]).with_imm(area as u32));
        self.binary_const(Opcode::Ptradd, start, offset.into())
    }

    pub(super) fn copy_memory(&mut self, to: Value, from: Value, size: u32) -> Value {
        let size = self.function.constant(Type::I64, size.into());
        self.copy_bytes(Opcode::Memcpy, [to, from, size], Mem::PLAIN)
    }

    fn read_pieces(&mut self, memory: Value, pieces: &[Piece], out: &mut Values) {
        out.extend(pieces.iter().map(|piece| self.load_register(piece.part.ty, memory, piece.part.offset)));
    }

    /// A new slot of this size and alignment, with the pieces stored in it.
    fn gather(&mut self, (size, align): (u32, u32), pieces: &[Piece], values: &[Value]) -> Value {
        let slot = self.new_slot(room(size, pieces), align);
        pieces
            .iter()
            .zip(values)
            .for_each(|(piece, &value)| self.store_register(value, slot, piece.part.offset));
        slot
    }

    /// The type of a vector's one piece, if that needs no trip through memory.
    fn whole_register(&self, ty: Type, pieces: &[Piece]) -> Option<Type> {
        let &[Piece { part, .. }] = pieces else { return None };
        let is_one_register = self.fits_registers(ty) && ty.lane() != Type::I1 && self.layout(ty).1 == 1;
        is_one_register.then_some(part.ty)
    }

    fn cut(&mut self, mut value: Value, passing: Passing, pieces: &[Piece], out: &mut Values) {
        let ty = self.function.ty(value);
        if let Some(piece) = self.whole_register(ty, pieces) {
            let register = self.registers(value)[0];
            return out.push(self.low_bytes(piece, register));
        } else if !is_flat(ty, pieces) {
            let slot = self.new_slot(room(ty.bytes(), pieces), 1);
            self.store(value, slot, 0, Mem::PLAIN);
            return self.read_pieces(slot, pieces, out);
        }
        // Packed on the stack, a narrow piece stays narrow.
        let wide = if pieces.len() == 1 { pieces[0].part.ty } else { Type::I128 };
        match passing {
            Passing::Zext => value = self.cast(Opcode::Zext, wide, value),
            Passing::Sext => value = self.cast(Opcode::Sext, wide, value),
            _ => {}
        }
        self.flatten(value, out);
    }

    /// The inverse of [`cut`](Self::cut).
    fn join(&mut self, ty: Type, pieces: &[Piece], values: &[Value]) -> Value {
        if self.whole_register(ty, pieces).is_some() {
            let register = self.with_low_bytes(self.layout(ty).0, values[0]);
            return self.join_registers(ty, &[register]);
        } else if !is_flat(ty, pieces) {
            let slot = self.gather((ty.bytes(), 1), pieces, values);
            return self.load(ty, slot, 0, Mem::PLAIN);
        }
        let mut values = values.iter().copied();
        self.unflatten(ty, &mut |this, ty| this.cast(Opcode::Trunc, ty, values.next().unwrap_or_default()))
    }
}

/// The function's own side.
impl Legaliser<'_> {
    pub(super) fn receive_arguments(&mut self) {
        let signature = &self.module[self.function.signature];
        let (convention, mut plan) =
            (self.convention(signature.conv), std::mem::take(&mut self.state.own_plan));
        plan.compute(convention, signature, []);
        if !is_plain(convention, signature) {
            let values: Values = plan
                .pieces
                .iter()
                .map(|piece| self.add(Inst::new(Opcode::Param, piece.part.ty, &[])))
                .collect();
            self.result_pointer = values.first().copied().filter(|_| plan.results_in_memory);
            for (index, original) in Values::from(self.function.params(Block::ENTRY)).into_iter().enumerate()
            {
                self.state.replacements[original] = self.receive(signature, &plan, index, &values);
            }
            self.function.set_params(Block::ENTRY, &values);
        }
        self.state.own_plan = plan;
    }

    fn receive(&mut self, signature: &Signature, plan: &Plan, index: usize, values: &[Value]) -> Value {
        let (Param { ty, passing, .. }, crossing) = (signature.params[index], plan.arguments[index]);
        let (pieces, values) = (&plan.pieces[crossing.pieces.range()], &values[crossing.pieces.range()]);
        let (extent, is_pointer) = extent(signature, ty, passing);
        let address = match crossing.how {
            How::Value => self.join(ty, pieces, values),
            How::Contents => self.gather(extent, pieces, values),
            How::Returned => self.new_slot(room(extent.0, &plan.result_pieces), extent.1),
            How::Reference => values[0],
            How::Copied(offset) => self.received_copy(offset, extent, is_pointer),
        };
        if matches!(passing, Passing::Sret | Passing::AggregateResult(_)) {
            self.result_pointer.get_or_insert(address);
        }
        if is_pointer || crossing.how == How::Value { address } else { self.load(ty, address, 0, Mem::PLAIN) }
    }

    /// A convention may align a stack argument less than its type asks, and then it is copied once more.
    fn received_copy(&mut self, offset: u32, (size, align): (u32, u32), is_pointer: bool) -> Value {
        let address = self.area(Area::Incoming, offset);
        if !is_pointer || offset.is_multiple_of(align) && align <= abi::STACK_ALIGN {
            return address;
        }
        let slot = self.new_slot(size, align);
        self.copy_memory(slot, address, size);
        slot
    }

    pub(super) fn rewrite_return(&mut self, ret: Value) {
        let (signature, plan) =
            (&self.module[self.function.signature], std::mem::take(&mut self.state.own_plan));
        let (results, mut pieces) = (Values::from(self.function.operands(ret)), Values::new());
        match self.result_pointer {
            Some(pointer) if plan.results_in_memory => {
                for (&result, offset) in results.iter().zip(result_offsets(signature).0) {
                    self.store(result, pointer, offset, Mem::PLAIN);
                }
            }
            Some(pointer) if plan.arguments[0].how == How::Returned => {
                self.read_pieces(pointer, &plan.result_pieces, &mut pieces)
            }
            _ => {
                for ((&result, param), span) in results.iter().zip(&signature.results).zip(&plan.results) {
                    self.cut(result, param.passing, &plan.result_pieces[span.range()], &mut pieces);
                }
            }
        }
        pieces.extend(self.result_pointer.filter(|_| plan.returns_pointer));
        self.state.own_plan = plan;
        self.branch(Opcode::Ret, &pieces, &[]);
    }
}

/// The caller's side.
impl Legaliser<'_> {
    pub(super) fn rewrite_call(&mut self, call: Value, following: &[Value]) {
        let (inst, operands) = (self.function[call], Values::from(self.function.operands(call)));
        let results = self.emit_call(inst, &self.module[inst.imm::<SigId>()], &operands[..1], &operands[1..]);
        self.state.replacements[call] = results.first().copied().unwrap_or(Value::NONE);
        for &further in following.iter().take_while(|&&value| self.function[value].op == Opcode::Result) {
            self.state.replacements[further] = results[self.function[further].imm::<u32>() as usize];
        }
    }

    /// The callee takes over this function's stack arguments, and any memory for its results.
    pub(super) fn rewrite_tail_call(&mut self, call: Value) {
        let (inst, given) = (self.function[call], Values::from(self.function.operands(call)));
        let (signature, mut plan) = (&self.module[inst.imm::<SigId>()], Plan::default());
        plan.compute(self.convention(signature.conv), signature, []);
        if let Some(obstacle) = obstacle_to_tail_call(&self.state.own_plan, &plan) {
            self.error
                .get_or_insert(Error::new(ErrorKind::Unsupported, obstacle).at_instruction("tail_call"));
        }
        let mut operands = Values::from(&given[..1]);
        operands.extend(self.result_pointer.filter(|_| plan.results_in_memory));
        for (index, &arg) in given[1..].iter().enumerate() {
            self.pass((signature, &plan), Area::Incoming, index, arg, &mut operands);
        }
        let inst = self.function.make(Opcode::TailCall, Type::VOID, &operands).with_imm(inst.imm::<u32>());
        let call = self.add(inst);
        self.end_block(call, &[]);
        self.state.call_plans.insert(call, (signature.conv, plan));
    }

    pub(super) fn call_routine(&mut self, routine: Routine, args: &[Value]) -> Value {
        let inst = Inst::new(Opcode::CallRoutine, Type::VOID, &[]).with_imm(routine);
        // A routine that is done in line takes its operands in the registers that suit it, whatever the system.
        let conv = if routine == Routine::Cmpxchg128 { self.target.inline_conv() } else { CallConv::C };
        let mut signature = routine.signature().with_conv(conv);
        let is_half_bits = |param: &Param| param.ty == Type::F16 && self.target.routines_pass_half_bits();
        if is_half_bits(&signature.params[0]) {
            signature.params[0] = Param::new(Type::I16, Passing::Zext);
            let bits = self.cast(Opcode::Bitcast, Type::I16, args[0]);
            self.emit_call(inst, &signature, &[], &[bits])[0]
        } else if is_half_bits(&signature.results[0]) {
            signature.results[0] = Type::I16.into();
            let bits = self.emit_call(inst, &signature, &[], args)[0];
            self.cast(Opcode::Bitcast, Type::F16, bits)
        } else {
            self.emit_call(inst, &signature, &[], args)[0]
        }
    }

    /// Places a call with the opcode and immediate of `like`, and gives its results.
    fn emit_call(&mut self, like: Inst, signature: &Signature, callee: &[Value], args: &[Value]) -> Values {
        let (convention, mut plan) = (self.convention(signature.conv), Plan::default());
        plan.compute(
            convention,
            signature,
            args[signature.params.len()..].iter().map(|&arg| self.function.ty(arg)),
        );
        let mut operands = Values::from(callee);
        let in_memory = plan.results_in_memory.then(|| result_offsets(signature));
        operands.extend(in_memory.as_ref().map(|&(_, (size, align))| self.new_slot(size, align)));
        for (index, &arg) in args.iter().enumerate() {
            self.pass((signature, &plan), Area::Outgoing, index, arg, &mut operands);
        }

        let first = plan.result_pieces.first().map_or(Type::VOID, |piece| piece.part.ty);
        let call = self.function.make(like.op, first, &operands).with_imm(like.imm::<u32>());
        let mut values = Values::from([self.place(call)]);
        for (index, piece) in (0u32..).zip(&plan.result_pieces).skip(1) {
            values.push(self.place(Inst::new(Opcode::Result, piece.part.ty, &values[..1]).with_imm(index)));
        }
        let results = if let Some((offsets, _)) = in_memory {
            let slot = operands[callee.len()];
            signature
                .results
                .iter()
                .zip(offsets)
                .map(|(result, offset)| self.load(result.ty, slot, offset, Mem::PLAIN))
                .collect()
        } else if plan.arguments.first().is_some_and(|first| first.how == How::Returned) {
            self.store_returned(
                args[0],
                extent(signature, Type::PTR, signature.params[0].passing).0.0,
                &plan,
                &values,
            );
            Values::new()
        } else {
            let spans = signature.results.iter().zip(&plan.results);
            spans
                .map(|(result, span)| {
                    self.join(result.ty, &plan.result_pieces[span.range()], &values[span.range()])
                })
                .collect()
        };
        self.state.call_plans.insert(values[0], (signature.conv, plan));
        results
    }

    fn pass(
        &mut self,
        (signature, plan): (&Signature, &Plan),
        area: Area,
        index: usize,
        arg: Value,
        operands: &mut Values,
    ) {
        let passing = signature.params.get(index).map_or(Passing::Direct, |param| param.passing);
        let (crossing, ((size, align), is_pointer)) =
            (plan.arguments[index], extent(signature, self.function.ty(arg), passing));
        let pieces = &plan.pieces[crossing.pieces.range()];
        let copy = match crossing.how {
            How::Returned => return,
            How::Value => return self.cut(arg, passing, pieces, operands),
            How::Contents if room(size, pieces) == size => return self.read_pieces(arg, pieces, operands),
            How::Contents => self.new_slot(room(size, pieces), 1),
            How::Reference => self.new_slot(size, align.max(abi::STACK_ALIGN)),
            How::Copied(offset) => self.area(area, offset),
        };
        if is_pointer {
            self.copy_memory(copy, arg, size)
        } else {
            self.store(arg, copy, 0, Mem::PLAIN)
        };
        match crossing.how {
            How::Contents => self.read_pieces(copy, pieces, operands),
            How::Reference => operands.push(copy),
            _ => {}
        }
    }

    /// Stores a returned aggregate, without touching the bytes after it.
    fn store_returned(&mut self, to: Value, size: u32, plan: &Plan, values: &[Value]) {
        if room(size, &plan.result_pieces) == size {
            return plan
                .result_pieces
                .iter()
                .zip(values)
                .for_each(|(piece, &value)| self.store_register(value, to, piece.part.offset));
        }
        let slot = self.gather((size, 1), &plan.result_pieces, values);
        self.copy_memory(to, slot, size);
    }
}
