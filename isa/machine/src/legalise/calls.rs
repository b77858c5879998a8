//! Parameters, calls and returns are cut into the pieces that the convention passes, and `va_list`
//! operations become loads and stores.

use windlass_ir::{Block, Inst, IntCond, Mem, Opcode, Param, Passing, Routine, Signature, Type, Value};

use super::{Legaliser, Values};
use crate::abi::{self, Arguments, Convention, Place, is_legal_type};
use crate::{Area, RegClass};

/// The offsets of the fields of a System V `va_list`, and its size.
const NEXT_REGISTER: [u32; 2] = [0, 4];
const NEXT_ON_STACK: u32 = 8;
const SAVED_REGISTERS: u32 = 16;
const VA_LIST_BYTES: u32 = 24;
/// The bytes that each saved argument register of each class takes.
const SAVED_BYTES: [u32; 2] = [8, 16];

/// Whether every parameter and result is already the one piece that crosses the call.
#[inline]
pub(super) fn is_plain(convention: &Convention, signature: &Signature) -> bool {
    let is_plain = |param: &Param| is_legal_type(param.ty) && param.passing == Passing::Direct;
    signature.params.iter().chain(&signature.results).all(is_plain)
        && (signature.results.len() <= 1 || convention.place_results(signature).is_some())
}

/// Where each result lies in the memory for those that don't fit in registers, and then its size.
fn result_offsets(signature: &Signature) -> (Vec<u32>, u32) {
    let mut end = 0u32;
    let offset = |result: &Param| {
        let size = result.ty.bytes().next_power_of_two();
        end = end.next_multiple_of(size.min(abi::STACK_ALIGN)) + size;
        end - size
    };
    (signature.results.iter().map(offset).collect(), end)
}

impl<'a> Legaliser<'a> {
    fn own_signature(&self) -> (&'a Signature, &'a Convention) {
        let signature = self.module.signature(self.function.signature);
        (signature, self.target.convention(signature.conv))
    }

    fn area(&mut self, area: Area, offset: u32) -> Value {
        let start = self.place(Inst::new(Opcode::AreaAddr, Type::PTR, &[]).with_imm(area as u32));
        self.binary_const(Opcode::Ptradd, start, offset.into())
    }

    fn cut(&mut self, convention: &Convention, mut value: Value, passing: Passing, pieces: &mut Values) {
        let ty = self.function.ty(value);
        if ty.is_vector() {
            let (piece, count) = convention.cut(ty);
            let slot = self.new_slot(piece.bytes() * count);
            self.store(value, slot, 0, Mem::PLAIN);
            return pieces
                .extend((0..count).map(|index| self.load_register(piece, slot, index * piece.bytes())));
        }
        match passing {
            Passing::Zext if ty.is_int() => value = self.cast(Opcode::Zext, abi::promoted(ty), value),
            Passing::Sext if ty.is_int() => value = self.cast(Opcode::Sext, abi::promoted(ty), value),
            _ => {}
        }
        self.flatten(value, pieces);
    }

    /// The inverse of [`cut`](Self::cut).
    fn join(&mut self, convention: &Convention, ty: Type, pieces: &mut impl Iterator<Item = Value>) -> Value {
        if !ty.is_vector() {
            return self.unflatten(ty, &mut |_, _| pieces.next().unwrap_or_default());
        }
        let (piece, count) = convention.cut(ty);
        let slot = self.new_slot(piece.bytes() * count);
        (0..count)
            .zip(pieces)
            .for_each(|(index, value)| self.store_register(value, slot, index * piece.bytes()));
        self.load(ty, slot, 0, Mem::PLAIN)
    }

    pub(super) fn receive_arguments(&mut self) {
        let (signature, convention) = self.own_signature();
        if is_plain(convention, signature) {
            return;
        }
        let mut pieces = Values::new();
        if convention.place_results(signature).is_none() {
            self.result_pointer = Some(self.new_param(Type::PTR, &mut pieces));
        }
        for (original, param) in
            Values::from_slice(self.function.params(Block::ENTRY)).into_iter().zip(&signature.params)
        {
            let ((piece, count), first) = (convention.cut(param.ty), pieces.len());
            pieces.extend((0..count).map(|_| self.add(Inst::new(Opcode::Param, piece, &[]))));
            let value = self.join(convention, param.ty, &mut pieces[first..].iter().copied());
            self.state.replacements[original] = value;
            if param.passing == Passing::Sret && signature.results.is_empty() {
                self.result_pointer = Some(value);
            }
        }
        self.function.set_params(Block::ENTRY, &pieces);
    }

    pub(super) fn rewrite_return(&mut self, ret: Value) {
        let (signature, convention) = self.own_signature();
        let results = Values::from_slice(self.function.operands(ret));
        let mut pieces = Values::new();
        if let Some(pointer) = self.result_pointer {
            for (result, offset) in results.into_iter().zip(result_offsets(signature).0) {
                self.store(result, pointer, offset, Mem::PLAIN);
            }
            pieces.push(pointer);
        } else {
            for (result, param) in results.into_iter().zip(&signature.results) {
                self.cut(convention, result, param.passing, &mut pieces);
            }
        }
        self.branch(Opcode::Ret, &pieces, &[]);
    }

    pub(super) fn rewrite_call(&mut self, call: Value, following: &[Value]) {
        let (inst, operands) = (self.function[call], Values::from_slice(self.function.operands(call)));
        let results = self.emit_call(inst, self.module.signature(inst.imm()), &operands[..1], &operands[1..]);
        self.state.replacements[call] = results.first().copied().unwrap_or(Value::NONE);
        for &further in following.iter().take_while(|&&value| self.function[value].op == Opcode::Result) {
            self.state.replacements[further] = results[self.function[further].imm::<u32>() as usize];
        }
    }

    pub(super) fn call_routine(&mut self, routine: Routine, args: &[Value]) -> Value {
        let inst = Inst::new(Opcode::CallRoutine, Type::VOID, &[]).with_imm(routine);
        self.emit_call(inst, &routine.signature(), &[], args)[0]
    }

    /// Places a call with the opcode and immediate of `like`, and gives its results.
    fn emit_call(&mut self, like: Inst, signature: &Signature, callee: &[Value], args: &[Value]) -> Values {
        let convention = self.target.convention(signature.conv);
        let mut operands = Values::from_slice(callee);
        let mut arguments = Arguments::new(convention);
        let in_registers = convention.place_results(signature);
        let in_memory = in_registers.is_none().then(|| result_offsets(signature));
        if let Some((_, size)) = in_memory {
            operands.push(self.new_slot(size));
            arguments.place(Type::PTR, Passing::Sret, true);
        }
        for (index, &arg) in args.iter().enumerate() {
            let passing = signature.params.get(index).map_or(Passing::Direct, |param| param.passing);
            let named = signature.named_params.is_none_or(|named| index < named as usize);
            let place = arguments.place(self.function.ty(arg), passing, named)[0].place;
            operands.push(self.argument(convention, arg, passing, place));
        }

        let types = in_registers.iter().flatten().map(|piece| piece.ty);
        let call = self.function.make(like.op, types.clone().next().unwrap_or(Type::VOID), &operands);
        let call = self.place(call.with_imm(like.imm::<u32>()));
        if let Some((offsets, _)) = in_memory {
            let slot = operands[callee.len()];
            return signature
                .results
                .iter()
                .zip(offsets)
                .map(|(r, offset)| self.load(r.ty, slot, offset, Mem::PLAIN))
                .collect();
        }
        let further = (0u32..).zip(types).skip(1);
        let further: Values = further
            .map(|(index, ty)| self.place(Inst::new(Opcode::Result, ty, &[call]).with_imm(index)))
            .collect();
        let mut pieces = std::iter::once(call).chain(further);
        signature.results.iter().map(|result| self.join(convention, result.ty, &mut pieces)).collect()
    }

    /// One operand that stands for all the pieces of an argument.
    fn argument(&mut self, convention: &Convention, arg: Value, passing: Passing, place: Place) -> Value {
        if let (Passing::ByVal { size, .. }, Place::Copied(offset)) = (passing, place) {
            let args =
                [self.area(Area::Outgoing, offset), arg, self.function.constant(Type::I64, size.into())];
            self.copy_bytes(Opcode::Memcpy, args, Mem::PLAIN);
            return arg;
        }
        let (ty, mut pieces) = (self.function.ty(arg), Values::new());
        self.cut(convention, arg, passing, &mut pieces);
        match pieces[..] {
            _ if ty.is_vector() => self.join_lanes(ty, &pieces),
            [low, high] => self.pair(low, high),
            _ => pieces[0],
        }
    }

    pub(super) fn expand_variadic(&mut self, inst: Inst) -> Value {
        match inst.op {
            Opcode::VaStart => self.start_list(inst.arg(0)),
            Opcode::VaArg => {
                let address = self.next_argument(inst.ty, inst.arg(0));
                self.load(inst.ty, address, 0, Mem::PLAIN)
            }
            _ => {
                let size = self.function.constant(Type::I64, VA_LIST_BYTES.into());
                self.copy_bytes(Opcode::Memcpy, [inst.arg(0), inst.arg(1), size], Mem::PLAIN)
            }
        }
    }

    /// The offset of a saved argument register, counted within its class.
    fn saved_offset(convention: &Convention, class: usize, register: usize) -> u32 {
        let before = if class == 0 { 0 } else { convention.arguments[0].len() as u32 * SAVED_BYTES[0] };
        before + register as u32 * SAVED_BYTES[class]
    }

    fn start_list(&mut self, list: Value) -> Value {
        let (signature, convention) = self.own_signature();
        let mut arguments = Arguments::new(convention);
        let hidden = convention.place_results(signature).is_none().then(abi::result_pointer);
        for param in hidden.iter().chain(&signature.params) {
            arguments.place(param.ty, param.passing, true);
        }
        for (class, field) in NEXT_REGISTER.into_iter().enumerate() {
            let offset = Self::saved_offset(convention, class, arguments.registers[class]);
            let offset = self.function.constant(Type::I32, offset.into());
            self.store(offset, list, field, Mem::PLAIN);
        }
        let on_stack = self.area(Area::Incoming, arguments.stack_bytes);
        self.store(on_stack, list, NEXT_ON_STACK, Mem::PLAIN);
        let saved = self.area(Area::SavedArguments, 0);
        self.store(saved, list, SAVED_REGISTERS, Mem::PLAIN)
    }

    /// Steps a `va_list` over an argument of type `ty`, without branching, and gives its address.
    fn next_argument(&mut self, ty: Type, list: Value) -> Value {
        let convention = self.own_signature().1;
        let (piece, count) = convention.cut(ty);
        let (class, size) = (RegClass::of(piece) as usize, (piece.bytes() * count).next_multiple_of(8));
        let stack = self.load(Type::PTR, list, NEXT_ON_STACK, Mem::PLAIN);
        let on_stack = if size > 8 { self.align_up(stack, size.next_power_of_two()) } else { stack };
        let past = self.binary_const(Opcode::Ptradd, on_stack, size.into());
        if size > 16 {
            self.store(past, list, NEXT_ON_STACK, Mem::PLAIN);
            return on_stack;
        }
        let offset = self.load(Type::I32, list, NEXT_REGISTER[class], Mem::PLAIN);
        let last = Self::saved_offset(convention, class, convention.arguments[class].len() - count as usize);
        let fits = self.compare_const(IntCond::Ule, offset, last.into());
        let stepped = self.binary_const(Opcode::Add, offset, (count * SAVED_BYTES[class]).into());
        for (field, if_fits, if_not) in
            [(NEXT_REGISTER[class], stepped, offset), (NEXT_ON_STACK, stack, past)]
        {
            let new = self.select(fits, if_fits, if_not);
            self.store(new, list, field, Mem::PLAIN);
        }
        let (saved, offset) =
            (self.load(Type::PTR, list, SAVED_REGISTERS, Mem::PLAIN), self.resize(Type::I64, offset));
        let in_register = self.binary(Opcode::Ptradd, saved, offset);
        self.select(fits, in_register, on_stack)
    }
}
