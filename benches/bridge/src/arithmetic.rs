//! Instructions without effects.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, types};
use windlass::ir::{Inst, Routine};
use windlass::{FloatCond, IntCond, Opcode, Type, Value};

use super::function::{FLOAT_PAIR, Translator, clif_type};
use super::{Bridged, unsupported};

const SAME_BITS: MemFlagsData = MemFlagsData::new().with_endianness(Endianness::Little);

/// The opcodes that keep an `i1` at 0 or 1 when they are done on a byte.
fn suits_truth_values(inst: &Inst) -> bool {
    use Opcode::*;
    matches!(inst.op, And | Or | Xor | Select | Freeze | Zext | Sext | Uitofp)
        || inst.op == Icmp && !inst.imm::<IntCond>().is_signed()
}

fn routine(op: Opcode, ty: Type) -> Option<Routine> {
    Some(match (op, ty) {
        (Opcode::Udiv, Type::I128) => Routine::UdivI128,
        (Opcode::Sdiv, Type::I128) => Routine::SdivI128,
        (Opcode::Urem, Type::I128) => Routine::UremI128,
        (Opcode::Srem, Type::I128) => Routine::SremI128,
        _ => return None,
    })
}

fn float_condition(cond: FloatCond) -> Option<FloatCC> {
    match cond {
        FloatCond::Une => Some(FloatCC::NotEqual),
        FloatCond::Ord | FloatCond::One => cond.name().parse().ok(),
        // Cranelift's other ordered conditions are LLVM's without the `o`.
        _ => cond.name().trim_start_matches('o').parse().ok(),
    }
}

impl Translator<'_> {
    pub fn arithmetic(&mut self, value: Value) -> Bridged<clif::Value> {
        let (inst, operands) = (&self.function[value], self.function.operands(value));
        let (from, args) = (self.function.ty(operands[0]), self.all(operands)?);
        if let Some(routine) = routine(inst.op, from) {
            return self.call_routine(routine, &args);
        }
        let to = clif_type(inst.ty)?;
        let made = match args[..] {
            _ if from == Type::I1 && !suits_truth_values(inst) => None,
            _ if from == FLOAT_PAIR => self.pair_lane(inst, &args),
            [x] => self.unary(inst.op, x, to).or_else(|| self.conversion(inst, from, x, to)),
            [x, y] => self.binary(inst, x, y),
            [x, y, z] => self.ternary(inst.op, x, y, z),
            _ => None,
        };
        made.map_or_else(|| unsupported(format_args!("with {} of {from}", inst.op.name())), Ok)
    }

    fn unary(&mut self, op: Opcode, x: clif::Value, to: clif::Type) -> Option<clif::Value> {
        let ins = self.b.ins();
        Some(match op {
            Opcode::Freeze | Opcode::Ptrtoint | Opcode::Inttoptr => x,
            Opcode::Bitcast => self.reinterpret(x, to),
            Opcode::Clz => ins.clz(x),
            Opcode::Ctz => ins.ctz(x),
            Opcode::Popcnt => ins.popcnt(x),
            Opcode::Bswap => ins.bswap(x),
            Opcode::Bitrev => ins.bitrev(x),
            Opcode::Abs => ins.iabs(x),
            Opcode::Fneg => ins.fneg(x),
            Opcode::Fabs => ins.fabs(x),
            Opcode::Sqrt => ins.sqrt(x),
            Opcode::Floor => ins.floor(x),
            Opcode::Ceil => ins.ceil(x),
            Opcode::Ftrunc => ins.trunc(x),
            Opcode::Nearest => ins.nearest(x),
            Opcode::Fpext => ins.fpromote(to, x),
            Opcode::Fptrunc => ins.fdemote(to, x),
            _ => return None,
        })
    }

    fn reinterpret(&mut self, x: clif::Value, to: clif::Type) -> clif::Value {
        if self.b.func.dfg.value_type(x) == to { x } else { self.b.ins().bitcast(to, SAME_BITS, x) }
    }

    fn resize(&mut self, x: clif::Value, to: clif::Type) -> clif::Value {
        match self.b.func.dfg.value_type(x).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Less => self.b.ins().uextend(to, x),
            std::cmp::Ordering::Equal => x,
            std::cmp::Ordering::Greater => self.b.ins().ireduce(to, x),
        }
    }

    fn conversion(&mut self, inst: &Inst, from: Type, x: clif::Value, to: clif::Type) -> Option<clif::Value> {
        let at_least_32 = if to.bits() < 32 { types::I32 } else { to };
        let converted = match inst.op {
            Opcode::Trunc if inst.ty == Type::I1 => self.b.ins().band_imm_u(x, 1),
            Opcode::Zext | Opcode::Trunc => x,
            Opcode::Sext if from == Type::I1 => self.b.ins().bmask(to, x),
            Opcode::Sext => self.b.ins().sextend(to, x),
            _ if from == Type::I128 || inst.ty == Type::I128 || inst.ty == Type::I1 => return None,
            Opcode::FptosiSat if to == at_least_32 => self.b.ins().fcvt_to_sint_sat(to, x),
            Opcode::FptouiSat if to == at_least_32 => self.b.ins().fcvt_to_uint_sat(to, x),
            Opcode::Sitofp => self.b.ins().fcvt_from_sint(to, x),
            Opcode::Uitofp => self.b.ins().fcvt_from_uint(to, x),
            // These forms can't trap, so Cranelift is free to move them.
            Opcode::Fptosi => self.b.ins().fcvt_to_sint_sat(at_least_32, x),
            Opcode::Fptoui => self.b.ins().fcvt_to_uint_sat(at_least_32, x),
            _ => return None,
        };
        Some(self.resize(converted, to))
    }

    fn binary(&mut self, inst: &Inst, x: clif::Value, y: clif::Value) -> Option<clif::Value> {
        let is_shift =
            matches!(inst.op, Opcode::Shl | Opcode::Lshr | Opcode::Ashr | Opcode::Rotl | Opcode::Rotr);
        let y = if is_shift && inst.ty == Type::I128 { self.resize(y, types::I64) } else { y };
        let ins = self.b.ins();
        Some(match inst.op {
            Opcode::Add | Opcode::Ptradd => ins.iadd(x, y),
            Opcode::Sub => ins.isub(x, y),
            Opcode::Mul => ins.imul(x, y),
            Opcode::Udiv => ins.udiv(x, y),
            Opcode::Sdiv => ins.sdiv(x, y),
            Opcode::Urem => ins.urem(x, y),
            Opcode::Srem => ins.srem(x, y),
            Opcode::And => ins.band(x, y),
            Opcode::Or => ins.bor(x, y),
            Opcode::Xor => ins.bxor(x, y),
            Opcode::Shl => ins.ishl(x, y),
            Opcode::Lshr => ins.ushr(x, y),
            Opcode::Ashr => ins.sshr(x, y),
            Opcode::Rotl => ins.rotl(x, y),
            Opcode::Rotr => ins.rotr(x, y),
            Opcode::Smin => ins.smin(x, y),
            Opcode::Smax => ins.smax(x, y),
            Opcode::Umin => ins.umin(x, y),
            Opcode::Umax => ins.umax(x, y),
            Opcode::UaddOverflows => ins.uadd_overflow(x, y).1,
            Opcode::SaddOverflows => ins.sadd_overflow(x, y).1,
            Opcode::UsubOverflows => ins.usub_overflow(x, y).1,
            Opcode::SsubOverflows => ins.ssub_overflow(x, y).1,
            Opcode::UmulOverflows => ins.umul_overflow(x, y).1,
            Opcode::SmulOverflows => ins.smul_overflow(x, y).1,
            Opcode::Icmp => ins.icmp(inst.imm::<IntCond>().name().parse::<IntCC>().ok()?, x, y),
            Opcode::Fadd => ins.fadd(x, y),
            Opcode::Fsub => ins.fsub(x, y),
            Opcode::Fmul => ins.fmul(x, y),
            Opcode::Fdiv => ins.fdiv(x, y),
            Opcode::Fmin => ins.fmin(x, y),
            Opcode::Fmax => ins.fmax(x, y),
            Opcode::Copysign => ins.fcopysign(x, y),
            Opcode::Fcmp => ins.fcmp(float_condition(inst.imm())?, x, y),
            _ => return None,
        })
    }

    fn ternary(&mut self, op: Opcode, x: clif::Value, y: clif::Value, z: clif::Value) -> Option<clif::Value> {
        let ins = self.b.ins();
        Some(match op {
            Opcode::Select => ins.select(x, y, z),
            Opcode::Fma => ins.fma(x, y, z),
            Opcode::Fshl if x == y => ins.rotl(x, z),
            Opcode::Fshr if x == y => ins.rotr(x, z),
            _ => return None,
        })
    }

    fn pair_lane(&mut self, inst: &Inst, args: &[clif::Value]) -> Option<clif::Value> {
        let lane = self.function.const_bits(*inst.args().last()?).filter(|&lane| lane < 2)? as u8;
        let wide = self.b.ins().scalar_to_vector(types::F64X2, args[0]);
        let lanes = self.reinterpret(wide, types::F32X4);
        match inst.op {
            Opcode::ExtractLane => Some(self.b.ins().extractlane(lanes, lane)),
            Opcode::InsertLane => {
                let changed = self.b.ins().insertlane(lanes, args[1], lane);
                let wide = self.reinterpret(changed, types::F64X2);
                Some(self.b.ins().extractlane(wide, 0))
            }
            _ => None,
        }
    }
}
