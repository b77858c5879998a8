//! Intrinsics on vectors.

use windlass_ir::{Flags, FunctionBuilder, IntCond, Mem, Opcode, Reduction, Type, Value};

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

/// `fadd` and `fmul` have a starting value, and unless they may be reassociated, take the lanes in order after it.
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
    let lanes: Leaves = if start.is_empty() || call.flags.contains(Flags::REASSOC) {
        [b.promise(call.flags & Flags::FAST).reduce(vector, Reduction::from_name(op.name())?)].into()
    } else {
        (0..b.type_of(vector).lanes()).map(|index| lane(b, vector, index)).collect()
    };
    start
        .iter()
        .copied()
        .chain(lanes)
        .reduce(|sum, next| emit(b, op, call.flags & Flags::FAST, None, &[sum, next]))
}

fn masked(b: &mut FunctionBuilder<'_>, access: &str, call: &Intrinsic<'_>) -> Option<Leaves> {
    // Before LLVM 22, the alignment was an argument between the address and the mask.
    let stores = matches!(access, "store" | "scatter" | "compressstore");
    let (vector, base, mask) = match (stores, call.args) {
        (true, [vector, base, .., mask]) | (false, [base, .., mask, vector]) => {
            (vector.value, base, mask.value)
        }
        _ => return None,
    };
    let ty = Some(b.type_of(vector)).filter(|ty| ty.lane_bits().is_multiple_of(8))?;
    let mem = Mem::PLAIN.aligned((base.align.max(1) | ty.lane().bytes()).into());
    let address = match access {
        "load" | "store" | "gather" | "scatter" => base.value,
        "expandload" | "compressstore" => packed_addresses(b, base.value, mask, ty.lane()),
        _ => return None,
    };
    let loaded = match (stores, b.type_of(address).is_vector()) {
        (true, false) => b.masked_store(vector, address, mask, mem),
        (true, true) => b.scatter(vector, address, mask, mem),
        (false, false) => b.masked_load(ty, address, mask, mem),
        (false, true) => b.gather(ty, address, mask, mem),
    };
    if stores { Some(Leaves::new()) } else { one(b.select(mask, loaded, vector)) }
}

/// An address for each lane, such that those which are on lie one after another.
fn packed_addresses(b: &mut FunctionBuilder<'_>, mut cursor: Value, mask: Value, ty: Type) -> Value {
    let lanes = b.type_of(mask).lanes();
    let next = |index| {
        let (is_on, beyond) =
            (lane(b, mask, index), offset_address(b, cursor, ty.bytes().into(), Flags::empty()));
        let next = b.select(is_on, beyond, cursor);
        std::mem::replace(&mut cursor, next)
    };
    let addresses: Leaves = (0..lanes).map(next).collect();
    b.vector(&addresses)
}
