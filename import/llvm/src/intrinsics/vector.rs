//! Intrinsics on vectors, which are expanded lane by lane.

use windlass_ir::{Flags, FunctionBuilder, IntCond, Mem, Opcode, Type, Value};

use super::{Intrinsic, float, one};
use crate::body::{Leaves, emit, offset_address};

pub fn expand(b: &mut FunctionBuilder<'_>, call: &Intrinsic<'_>) -> Option<Leaves> {
    if let Some(operation) = call.name.strip_prefix("vector.reduce.") {
        return one(reduce(b, operation, call)?);
    } else if let Some(access) = call.name.strip_prefix("masked.") {
        return masked(b, access, call);
    }
    let lanes = call.result.lanes();
    let mut shuffled =
        |x, y, pick: &dyn Fn(u32) -> u32| b.shuffle(x, y, &(0..lanes).map(pick).collect::<Vec<_>>());
    one(match (call.name, &call.values[..]) {
        ("vector.reverse", &[x]) => shuffled(x, x, &|lane| lanes - 1 - lane),
        ("vector.interleave2", &[x, y]) => shuffled(x, y, &|lane| lane / 2 + lane % 2 * lanes / 2),
        ("vector.deinterleave2", &[x]) => {
            return Some((0..2).map(|odd| shuffled(x, x, &|lane| lane * 2 + odd)).collect());
        }
        ("vector.extract", &[x, _]) => {
            let first = u8::try_from(call.literal(1)?).ok()?;
            shuffled(x, x, &|lane| u32::from(first) + lane)
        }
        ("vector.insert", &[whole, part, _]) => {
            let first = u32::from(u8::try_from(call.literal(2)?).ok()?);
            (0..b.type_of(part).lanes()).fold(whole, |whole, index| {
                let (value, index) = (lane(b, part, index), b.constant(Type::I32, (first + index).into()));
                b.insert_lane(whole, value, index)
            })
        }
        ("experimental.cttz.elts", &[x, _]) => first_set_lane(b, x, call.result),
        _ => return None,
    })
}

/// The number of the first lane that isn't 0, or of lanes if there is none.
fn first_set_lane(b: &mut FunctionBuilder<'_>, vector: Value, ty: Type) -> Value {
    let from = b.type_of(vector);
    let (zero, none) = (b.constant(from.lane(), 0), b.constant(ty, from.lanes().into()));
    (0..from.lanes()).rev().fold(none, |later, index| {
        let (value, here) = (lane(b, vector, index), b.constant(ty, index.into()));
        let is_set = b.icmp(value, zero, IntCond::Ne);
        b.select(is_set, here, later)
    })
}

fn lane(b: &mut FunctionBuilder<'_>, vector: Value, index: u32) -> Value {
    let index = b.constant(Type::I32, index.into());
    b.extract_lane(vector, index)
}

/// Combines the lanes in order, after the starting value that `fadd` and `fmul` have.
fn reduce(b: &mut FunctionBuilder<'_>, operation: &str, call: &Intrinsic<'_>) -> Option<Value> {
    let op = match operation {
        "add" | "mul" | "and" | "or" | "xor" | "smin" | "smax" | "umin" | "umax" | "fadd" | "fmul" => {
            Opcode::from_name(operation)?
        }
        "fmin" => Opcode::Fminnum,
        "fmax" => Opcode::Fmaxnum,
        _ => float::opcode(operation.strip_prefix('f')?)?,
    };
    let (&vector, start) = call.values.split_last()?;
    let lanes: Leaves = (0..b.type_of(vector).lanes()).map(|index| lane(b, vector, index)).collect();
    start
        .iter()
        .copied()
        .chain(lanes)
        .reduce(|sum, next| emit(b, op, call.flags & Flags::FAST, None, &[sum, next]))
}

/// Where the lanes of a masked access are.
#[derive(Clone, Copy, PartialEq)]
enum Addressing {
    /// Each at its own place in one vector.
    Contiguous,
    /// Each behind its own pointer.
    Scattered,
    /// The enabled ones one after another.
    Packed,
}

/// A branch around each lane's access, since a lane that is off mustn't touch memory.
fn masked(b: &mut FunctionBuilder<'_>, access: &str, call: &Intrinsic<'_>) -> Option<Leaves> {
    let (stores, addressing) = match access {
        "load" => (false, Addressing::Contiguous),
        "store" => (true, Addressing::Contiguous),
        "gather" => (false, Addressing::Scattered),
        "scatter" => (true, Addressing::Scattered),
        "expandload" => (false, Addressing::Packed),
        "compressstore" => (true, Addressing::Packed),
        _ => return None,
    };
    // Before LLVM 22, the alignment was an argument between the address and the mask.
    let (mut vector, base, mask) = match (stores, call.args) {
        (true, [vector, base, .., mask]) | (false, [base, .., mask, vector]) => {
            (vector.value, base, mask.value)
        }
        _ => return None,
    };
    let ty = Some(b.type_of(vector)).filter(|ty| ty.lane_bits().is_multiple_of(8))?;
    let stride = ty.lane().bytes();
    let mem = Mem::PLAIN.aligned((base.align.max(1) | stride).into());
    let mut cursor = base.value;
    for index in 0..ty.lanes() {
        let (enabled, next) = (b.block(), b.block());
        let is_on = lane(b, mask, index);
        b.br(is_on, enabled, &[], next, &[vector, cursor]);
        b.switch_to(enabled);
        let address = match addressing {
            Addressing::Contiguous => offset_address(b, base.value, (index * stride).into(), Flags::empty()),
            Addressing::Scattered => lane(b, base.value, index),
            Addressing::Packed => cursor,
        };
        if stores {
            let value = lane(b, vector, index);
            b.store(value, address, mem);
        } else {
            let (value, index) = (b.load(ty.lane(), address, mem), b.constant(Type::I32, index.into()));
            vector = b.insert_lane(vector, value, index);
        }
        if addressing == Addressing::Packed {
            cursor = offset_address(b, cursor, stride.into(), Flags::empty());
        }
        b.jump(next, &[vector, cursor]);
        b.switch_to(next);
        (vector, cursor) = (b.block_param(next, ty), b.block_param(next, b.type_of(cursor)));
    }
    if stores { Some(Leaves::new()) } else { one(vector) }
}
