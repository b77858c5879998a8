//! Moves values that are only passed around into the cheaper bank of registers.
//!
//! Selects, bit casts and block parameters join scalars of one size into a *web*. Loads, stores and constants do as well
//! in either bank, and any other instruction anchors its web in the bank of its operand or result. A web with anchors in
//! one bank is retyped for that, and one with none for the integers, whose selects and constants cost less. Its bit casts
//! then need no instruction. The bits never change, so this is no business of the mid-end.

use windlass_ir::{Block, Function, Inst, Mem, Opcode, Table, Type, Value};

use crate::RegClass;

#[derive(Clone, Copy)]
struct Member {
    parent: Value,
    /// For the member that stands for a web: whether that has an anchor in each bank, and a select or a cast.
    anchors: [bool; 2],
    may_gain: bool,
}

#[derive(Default)]
pub(crate) struct Banks {
    members: Table<Value, Member>,
}

fn is_float(ty: Type) -> bool {
    matches!(ty, Type::F32 | Type::F64)
}

/// The type of the same size in a bank.
fn in_bank(ty: Type, bank: RegClass) -> Option<Type> {
    match ty {
        Type::I32 | Type::F32 => Some([Type::I32, Type::F32][bank as usize]),
        Type::I64 | Type::F64 => Some([Type::I64, Type::F64][bank as usize]),
        _ => None,
    }
}

fn may_gain(function: &Function, inst: &Inst) -> bool {
    match inst.op {
        Opcode::Select => is_float(inst.ty),
        Opcode::Bitcast => is_float(inst.ty) || is_float(function.ty(inst.arg(0))),
        _ => false,
    }
}

impl Banks {
    pub fn run(&mut self, function: &mut Function, blocks: &[Block]) {
        let insts = || blocks.iter().flat_map(|&block| function.insts(block));
        if !insts().any(|&value| may_gain(function, &function[value])) {
            return;
        }
        self.members.clear();
        self.members.extend(function.values().map(|parent| Member {
            parent,
            anchors: [false; 2],
            may_gain: false,
        }));
        function.params(Block::ENTRY).iter().for_each(|&param| self.anchor(function, param));
        insts().for_each(|&value| self.survey(function, value));
        for edge in blocks.iter().flat_map(|&block| function.edges(block)) {
            let pairs = function.params(edge.target).iter().zip(function.list(edge.args));
            pairs.for_each(|(&param, &arg)| self.join(function, param, arg));
        }
        blocks.iter().for_each(|&block| self.retype_block(function, block));
    }

    fn root(&mut self, mut value: Value) -> Value {
        while self.members[value].parent != value {
            self.members[value].parent = self.members[self.members[value].parent].parent;
            value = self.members[value].parent;
        }
        value
    }

    fn anchor(&mut self, function: &Function, value: Value) {
        let (root, ty) = (self.root(value), function.ty(value));
        // What has no counterpart in the other bank holds its web where it is.
        for bank in RegClass::ALL {
            self.members[root].anchors[bank as usize] |= in_bank(ty, bank).is_none_or(|own| own == ty);
        }
    }

    /// A number is shared by all its users, so it joins no web, and each gets it in the type that it needs.
    fn join(&mut self, function: &Function, value: Value, operand: Value) {
        if function.const_bits(operand).is_some() && in_bank(function.ty(operand), RegClass::Int).is_some() {
            return;
        }
        if function[operand].is_constant() || in_bank(function.ty(operand), RegClass::Int).is_none() {
            self.anchor(function, operand);
        }
        let (root, other) = (self.root(value), self.root(operand));
        let Member { anchors, may_gain, .. } = self.members[other];
        self.members[other].parent = root;
        let root = &mut self.members[root];
        root.anchors = [0, 1].map(|bank| root.anchors[bank] | anchors[bank]);
        root.may_gain |= may_gain;
    }

    fn survey(&mut self, function: &Function, value: Value) {
        let (inst, operands) = (&function[value], function.operands(value));
        let is_plain = matches!(inst.op, Opcode::Load | Opcode::Store) && inst.imm::<Mem>().is_plain();
        match inst.op {
            Opcode::Load | Opcode::Store if is_plain => {}
            Opcode::Select | Opcode::Bitcast if in_bank(inst.ty, RegClass::Int).is_some() => {
                let passed = &operands[usize::from(inst.op == Opcode::Select)..];
                passed.iter().for_each(|&operand| self.join(function, value, operand));
                let root = self.root(value);
                self.members[root].may_gain |= may_gain(function, inst);
                // A select of floats may be a branch, which one of integers mustn't become.
                self.members[root].anchors[RegClass::Int as usize] |=
                    inst.op == Opcode::Select && inst.ty.is_int();
            }
            _ => operands.iter().chain([&value]).for_each(|&other| self.anchor(function, other)),
        }
    }

    /// The type that a member of a web is to have, if the web moves.
    fn new_type(&mut self, function: &Function, value: Value) -> Option<Type> {
        let root = self.root(value);
        let bank = match self.members[root] {
            Member { may_gain: false, .. } | Member { anchors: [true, true], .. } => return None,
            Member { anchors: [_, false], .. } => RegClass::Int,
            _ => RegClass::Float,
        };
        in_bank(function.ty(value), bank)
    }

    fn retype_block(&mut self, function: &mut Function, block: Block) {
        let retyped = |function: &mut Function, value: Value, ty: Type| {
            function.const_bits(value).map_or(value, |bits| function.constant(ty, bits))
        };
        for value in [function.params(block), function.insts(block)].concat() {
            let Some(ty) = self.new_type(function, value) else { continue };
            let mut inst = function[value];
            inst.ty = ty;
            let passed = match inst.op {
                Opcode::Select => 1..3,
                Opcode::Bitcast => {
                    inst.op = Opcode::Opaque;
                    0..1
                }
                _ => 0..0,
            };
            inst.args_mut()[passed].iter_mut().for_each(|operand| *operand = retyped(function, *operand, ty));
            function[value] = inst;
        }
        for number in function.edge_span(block).range() {
            let edge = *function.edge(number as u32);
            let mut args = function.list(edge.args).to_vec();
            for (index, arg) in args.iter_mut().enumerate() {
                if let Some(ty) = self.new_type(function, function.params(edge.target)[index]) {
                    *arg = retyped(function, *arg, ty);
                }
            }
            // Edges may share a list.
            if args != function.list(edge.args) {
                function.edge_mut(number as u32).args = function.add_list(&args);
            }
        }
    }
}
