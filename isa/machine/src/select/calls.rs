//! Entries, calls and returns: pieces go where the convention puts them.
//!
//! The legaliser has already cut parameters, results and returned values into pieces, and copied
//! what is passed by value. An argument of several pieces is a `pair` or a `vector` of them, because
//! its own type decides where they go.

use smallvec::smallvec;
use windlass_ir::{EntityRef, FunctionAttrs, Opcode, Passing, Routine, Signature, Span, Type, Value};

use super::Selector;
use crate::abi::{self, Arguments, Convention, Piece, Pieces, Place};
use crate::code::Transfer;
use crate::{Area, Isa, McInst, Operand, RegClass, VReg, pseudo};

/// The pieces of the results, and whether a hidden first argument points to the real ones.
fn result_pieces(convention: &Convention, signature: &Signature) -> (Pieces, bool) {
    match convention.place_results(signature) {
        Some(pieces) => (pieces, false),
        None => (smallvec![Piece { ty: Type::PTR, place: Place::Reg(convention.results[0][0]) }], true),
    }
}

impl Selector<'_> {
    pub(super) fn select_entry<I: Isa>(&mut self, isa: &I) {
        let signature = self.module.signature(self.function.signature);
        let convention = isa.convention(signature.conv);
        let hidden = result_pieces(convention, signature).1.then(abi::result_pointer);
        let mut arguments = Arguments::new(convention);
        let pieces =
            hidden.iter().chain(&signature.params).flat_map(|p| arguments.place(p.ty, p.passing, true));

        let first = self.code.pinned.len();
        self.emit(McInst::new(pseudo::ENTRY, [Operand::NONE, self.next_transfer()]));
        for (piece, &param) in pieces.zip(self.function.params(windlass_ir::Block::ENTRY)) {
            let (ty, offset) = match piece.place {
                _ if !self.is_computed(param) => continue,
                Place::Reg(reg) => {
                    self.code.pinned.push((VReg::new(param.index()), reg));
                    continue;
                }
                Place::Stack(offset) => (piece.ty, offset),
                Place::Copied(offset) => (Type::VOID, offset),
            };
            let result = isa.load_from_area(self, ty, Area::Incoming, offset);
            self.define(param, result);
        }
        self.add_transfer(first, first);
    }

    pub(super) fn select_return<I: Isa>(&mut self, isa: &I, ret: Value) {
        let signature = self.module.signature(self.function.signature);
        let first = self.code.pinned.len();
        let convention = isa.convention(signature.conv);
        let mut pieces = result_pieces(convention, signature).0;
        if pieces.is_empty() {
            // The legaliser has made a function with an `sret` parameter return it.
            pieces.push(Piece { ty: Type::PTR, place: Place::Reg(convention.results[0][0]) });
        }
        for (piece, &value) in pieces.iter().zip(self.function.operands(ret)) {
            self.pass(isa, value, piece.place);
        }
        self.emit(McInst::new(pseudo::RET, [Operand::NONE, self.next_transfer()]));
        self.add_transfer(first, self.code.pinned.len());
    }

    /// `following` is the rest of the block, which starts with the call's further results.
    pub(super) fn select_call<I: Isa>(&mut self, isa: &I, call: Value, following: &[Value]) {
        let (function, module) = (self.function, self.module);
        let (inst, operands) = (&function[call], function.operands(call));
        let routine_signature;
        let (signature, args) = if inst.op == Opcode::Call {
            let attrs = module.call_promises(function, call).0;
            self.code.needs.calls_returns_twice |= attrs.contains(FunctionAttrs::RETURNS_TWICE);
            (module.signature(inst.imm()), &operands[1..])
        } else {
            routine_signature = inst.imm::<Routine>().signature();
            (&routine_signature, operands)
        };
        let convention = isa.convention(signature.conv);
        let (results, hidden) = result_pieces(convention, signature);

        let first = self.code.pinned.len();
        let arguments = self.pass_arguments(isa, signature, hidden, args);
        let callee = if inst.op == Opcode::CallRoutine {
            inst.imm::<Routine>().into()
        } else if let Some(symbol) = function.as_symbol(operands[0]) {
            symbol.into()
        } else {
            self.pass(isa, operands[0], Place::Reg(convention.callee));
            convention.callee.into()
        };
        self.emit(McInst {
            mode: signature.named_params.is_some().into(),
            aux: arguments.registers[RegClass::Float as usize] as u8,
            ..McInst::new(pseudo::CALL, [callee, self.next_transfer()])
        });

        let middle = self.code.pinned.len();
        let further = following.iter().copied().take_while(|&value| function[value].op == Opcode::Result);
        for value in std::iter::once(call).chain(further) {
            let index = if value == call { 0 } else { function[value].imm::<u32>() as usize };
            if let Some(&Piece { place: Place::Reg(reg), .. }) = results.get(index)
                && self.is_computed(value)
            {
                self.code.pinned.push((VReg::new(value.index()), reg));
            }
        }
        self.add_transfer(first, middle);

        let needs = &mut self.code.needs;
        needs.makes_calls = true;
        needs.outgoing_bytes = needs.outgoing_bytes.max(arguments.stack_bytes);
        needs.outgoing_align = needs.outgoing_align.max(arguments.stack_align);
        needs.frame_pointer |= arguments.stack_align > abi::STACK_ALIGN;
    }

    fn pass_arguments<'i, I: Isa>(
        &mut self,
        isa: &'i I,
        signature: &Signature,
        hidden: bool,
        args: &[Value],
    ) -> Arguments<'i> {
        let function = self.function;
        let mut arguments = Arguments::new(isa.convention(signature.conv));
        for (position, arg) in args.iter().enumerate() {
            let index = position.checked_sub(hidden.into());
            let listed =
                index.map(|index| signature.params.get(index).map_or(Passing::Direct, |param| param.passing));
            let named = index.zip(signature.named_params).is_none_or(|(index, named)| index < named as usize);
            let pieces = arguments.place(function.ty(*arg), listed.unwrap_or(Passing::Sret), named);
            let bundled = matches!(function[*arg].op, Opcode::Pair | Opcode::Vector);
            let values = if bundled { function.operands(*arg) } else { std::slice::from_ref(arg) };
            for (piece, &value) in pieces.iter().zip(values) {
                self.pass(isa, value, piece.place);
            }
        }
        arguments
    }

    fn pass<I: Isa>(&mut self, isa: &I, value: Value, place: Place) {
        match place {
            Place::Reg(reg) => {
                let vreg = self.read_vreg(value);
                self.code.pinned.push((vreg, reg));
            }
            Place::Stack(offset) => isa.store_to_area(self, value, Area::Outgoing, offset),
            Place::Copied(_) => {}
        }
    }

    fn next_transfer(&self) -> Operand {
        Operand::number(self.code.transfers.len() as i32)
    }

    /// Of the pinned registers, those from `first` to `middle` are read, and the rest are written.
    fn add_transfer(&mut self, first: usize, middle: usize) {
        let transfer =
            Transfer { uses: Span::new(first, middle), defs: Span::new(middle, self.code.pinned.len()) };
        self.code.transfers.push(transfer);
    }
}
