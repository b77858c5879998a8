//! Sends each instruction to its translation, by its format.

use cranelift_codegen::ir::{self as clif, InstructionData as Data, Opcode as Op};
use windlass::{IntCond, Ordering, TrapCode, Type, Value};

use super::calls::Callee;
use super::{Body, types};

impl Body<'_, '_> {
    #[inline]
    pub(super) fn instruction(&mut self, inst: clif::Inst) {
        let dfg = self.dfg;
        let pool = &dfg.value_lists;
        let result = match dfg.insts[inst] {
            Data::UnaryImm { imm, .. } => {
                let ty = self.result_type(inst);
                self.b.iconst(ty, imm.bits())
            }
            Data::UnaryIeee16 { imm, .. } => self.b.constant(Type::F16, imm.bits().into()),
            Data::UnaryIeee32 { imm, .. } => self.b.constant(Type::F32, imm.bits().into()),
            Data::UnaryIeee64 { imm, .. } => self.b.constant(Type::F64, imm.bits().into()),
            Data::UnaryConst { constant_handle, .. } => self.pool_constant(inst, constant_handle),
            Data::NullAry { opcode } => self.nullary(opcode),
            Data::Unary { opcode, arg } => self.unary(inst, opcode, arg),
            Data::Binary { opcode, args } => self.binary(inst, opcode, args),
            Data::Ternary { opcode, args } => self.ternary(inst, opcode, args),
            Data::IntCompare { args, cond, .. } => {
                let [x, y] = self.pair(args);
                let holds = self.b.icmp(x, y, types::int_cond(cond));
                self.truth_or_mask(holds, x)
            }
            Data::FloatCompare { args, cond, .. } => {
                let [x, y] = self.pair(args);
                let holds = self.b.fcmp(x, y, types::float_cond(cond));
                self.truth_or_mask(holds, x)
            }
            Data::IntAddTrap { opcode: Op::InterruptPoll, args, code } => self.interrupt_poll(args[0], code),
            Data::IntAddTrap { args, code, .. } => self.add_or_trap(args, code),

            Data::BinaryImm8 { opcode: Op::ExtractVector, arg, imm } => match imm {
                0 => self.value(arg),
                _ => self.unsupported("a dynamic vector holds only one fixed vector"),
            },
            Data::BinaryImm8 { arg, imm, .. } => self.extract_lane(arg, imm),
            Data::TernaryImm8 { args, imm, .. } => self.insert_lane(args, imm),
            Data::Shuffle { args, imm, .. } => self.shuffle(args, imm),

            Data::StackAddr { stack_slot, offset, .. } => self.slot_address(stack_slot, offset.into()),
            Data::DynamicStackAddr { dynamic_stack_slot, .. } => {
                self.dynamic_slot_address(dynamic_stack_slot)
            }
            Data::UnaryGlobalValue { global_value, .. } => self.symbol_value(global_value),
            Data::FuncAddr { func_ref, .. } => self.function_address(func_ref),
            Data::Load { opcode, arg, flags, offset } => self.load(inst, opcode, (arg, offset.into()), flags),
            Data::Store { opcode, args: [x, address], flags, offset } => {
                return self.store(opcode, x, (address, offset.into()), flags);
            }
            Data::LoadNoOffset { opcode: Op::Bitcast, arg, flags } => self.bitcast(inst, arg, flags),
            Data::LoadNoOffset { opcode, arg, flags } => self.load(inst, opcode, (arg, 0), flags),
            Data::StoreNoOffset { opcode, args: [x, address], flags } => {
                return self.store(opcode, x, (address, 0), flags);
            }
            Data::AtomicRmw { args, flags, op, .. } => self.atomic_update(op, args, flags),
            Data::AtomicCas { args, flags, .. } => self.compare_and_swap(args, flags),

            Data::Jump { destination, .. } => return self.jump(destination, &[], &[]),
            Data::Brif { arg, blocks, .. } => return self.branch(arg, blocks),
            Data::BranchTable { arg, table, .. } => return self.branch_by_table(arg, table),
            Data::MultiAry { args, .. } => {
                let results = self.values(args.as_slice(pool));
                return self.b.ret(&results);
            }
            Data::Trap { code, .. } => {
                let code = self.trap_code(code);
                self.b.trap(code)
            }
            Data::CondTrap { opcode, arg, code } => {
                let (kept, code) = (self.kept(arg), self.trap_code(code));
                let cond = if opcode == Op::Trapz {
                    self.compare_with_zero(kept, IntCond::Eq)
                } else {
                    self.truth(arg)
                };
                self.b.trap_if(cond, code)
            }

            Data::Call { opcode, args, func_ref } => {
                return self.call(inst, opcode, Callee::Named(func_ref), args.as_slice(pool));
            }
            Data::CallIndirect { opcode, args, sig_ref } => {
                return self.call(inst, opcode, Callee::FirstArgument(sig_ref), args.as_slice(pool));
            }
            Data::TryCall { args, func_ref, exception, .. } => {
                return self.try_call(inst, Some(func_ref), args.as_slice(pool), exception);
            }
            Data::TryCallIndirect { args, exception, .. } => {
                return self.try_call(inst, None, args.as_slice(pool), exception);
            }
            Data::ExceptionHandlerAddress { .. } => {
                self.unsupported("only the system's unwinder can enter a handler, so it has no address")
            }
        };
        self.set_results(inst, &[result]);
    }

    fn nullary(&mut self, op: Op) -> Value {
        // An address that the machine gives may lead anywhere, as an integer can.
        let pointer = match op {
            Op::GetPinnedReg => self.b.get_pinned(0),
            Op::GetFramePointer => self.b.frame_address(),
            Op::GetStackPointer => self.b.stack_save(),
            Op::GetReturnAddress => self.b.return_address(),
            _ => {
                self.effect(op);
                return Value::NONE;
            }
        };
        self.b.ptrtoint(pointer)
    }

    fn effect(&mut self, op: Op) {
        match op {
            Op::Nop => {}
            Op::Fence => _ = self.b.fence(Ordering::SeqCst),
            Op::SequencePoint => _ = self.b.barrier(),
            Op::Debugtrap => {
                let always = self.b.iconst(Type::I1, 1);
                self.b.trap_if(always, TrapCode::ABORT);
            }
            _ => self.misplaced(op),
        }
    }

    #[cold]
    pub(super) fn misplaced<T: super::Placeholder>(&mut self, op: Op) -> T {
        self.invalid(format!("`{op}` doesn't take such operands"))
    }
}
