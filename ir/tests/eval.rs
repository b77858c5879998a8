//! The meaning of scalar opcodes, against the host's own arithmetic and against cases worked out from the reference.

use proptest::prelude::*;
use windlass_ir::eval::{Outcome, scalar};
use windlass_ir::{Block, Inst, Module, Opcode, Type, text};

fn bits(op: Opcode, from: Type, to: Type, operands: &[u128]) -> u128 {
    match scalar(&Inst::new(op, to, &[]), from, &operands.iter().copied().map(Some).collect::<Vec<_>>()) {
        Outcome::Bits(bits) => bits,
        other => panic!("{op:?} gave {other:?}"),
    }
}

const CASES: &str = "
add nsw i8 127, 1 => poison
add nuw i8 127, 1 => -128
sub nuw i128 0, 1 => poison
mul nsw true, true => poison
shl i7 1, 8 => 2
shl inrange i7 1, 7 => poison
shl nsw i8 1, 7 => poison
ashr exact i8 -3, 1 => poison
fshr i12 0x123, 0x456, 4 => 837
smulh i128 -1, 5 => -1
umulh i100 -1, -1 => -2
bswap i24 0x010203 => 197121
clz i5 0 => 5
ctz inrange i5 0 => poison
sadd_sat i3 3, 1 => 3
ssub_sat i3 -4, 1 => -4
or disjoint i8 3, 1 => poison
icmp samesign ult i8 1, -1 => poison
trunc.i4 nsw i8 8 => poison
ptradd nuw ptr 8, -1 => poison
udiv i8 1, 0 => division_by_zero
udiv i8 poison, 0 => division_by_zero
udiv i8 poison, 2 => poison
udiv i8 1, poison => undefined
sdiv i8 -128, -1 => integer_overflow
sdiv i8 poison, -1 => undefined
sdiv exact i8 -7, 2 => poison
srem i8 -128, -1 => 0
srem notrap i8 -128, -1 => undefined
srem i8 -7, 2 => -1
select true, i8 1, poison => 1
fmin f32 0.0, -0.0 => -0.0
fmax f16 nan, 1.0 => nan
fmaxnum f80 nan, 1.5 => 1.5
fadd nnan f64 inf, -inf => poison
fdiv ninf f64 1.0, 0.0 => poison
frem f64 -4.0, 2.0 => -0.0
nearest f128 2.5 => 2
sqrt f16 -0.0 => -0
sqrt f128 2.0 => 1.41421356237309504880168872420969798
fneg f32 bits(0x7fa00001) => bits(0xffa00001)
fptrunc.f16 f64 65520.0 => inf
fptoui.i8 f32 -0.9 => 0
fptoui.i8 f32 256.0 => bad_conversion
fptosi.i8 inrange f32 128.0 => poison
fptosi.i8 f32 poison => undefined
fptosi_sat.i8 f64 -1e9 => -128
fptoui_sat.i128 f32 nan => 0
sitofp.f32 true => -1.0
";

#[test]
fn edge_cases_come_out_as_the_reference_says() {
    for (inst, expected) in CASES.trim().lines().map(|line| line.split_once(" => ").unwrap()) {
        let module = Module::parse(&format!("func @f() {{\n{inst}\nret\n}}")).unwrap();
        let function = module.functions().next().unwrap().1;
        let found = function[function.insts(Block::ENTRY)[0]];
        let operands: Vec<_> = found.args().iter().map(|&operand| function.const_bits(operand)).collect();
        let outcome = match scalar(&found, function.ty(found.arg(0)), &operands) {
            Outcome::Bits(bits) => text::display_lanes(found.ty, &[bits]).to_string(),
            Outcome::Poison => "poison".to_owned(),
            Outcome::Trap(code) => code.to_string(),
            Outcome::Undefined => "undefined".to_owned(),
        };
        assert_eq!(outcome, expected, "{inst}");
    }
}

proptest! {
    #[test]
    fn integers_agree_with_the_host(a: i32, b: i32) {
        use Opcode::*;
        let (x, y) = (a as u32, b as u32);
        let expected = [
            (Umulh, ((u64::from(x) * u64::from(y)) >> 32) as u32),
            (Smulh, ((i64::from(a) * i64::from(b)) >> 32) as u32),
            (Ashr, a.wrapping_shr(y) as u32),
            (Rotl, x.rotate_left(y)),
            (Rotr, x.rotate_right(y)),
            (Bitrev, x.reverse_bits()),
            (SaddSat, a.saturating_add(b) as u32),
            (UaddSat, x.saturating_add(y)),
            (SsubOverflows, a.checked_sub(b).is_none().into()),
            (UaddOverflows, x.checked_add(y).is_none().into()),
        ];
        for (op, result) in expected {
            prop_assert_eq!(bits(op, Type::I32, Type::I32, &[x.into(), y.into()]), result.into(), "{:?}", op);
        }
    }

    #[test]
    fn floats_agree_with_the_host(a: f64, b: f64, c: f64, number: i64) {
        use Opcode::*;
        let operands = [a, b, c].map(|float| float.to_bits().into());
        for (op, result) in [(Fma, a.mul_add(b, c)), (Frem, a % b), (Floor, a.floor()), (Nearest, a.round_ties_even())] {
            let expected = if result.is_nan() { f64::NAN } else { result };
            prop_assert_eq!(bits(op, Type::F64, Type::F64, &operands), expected.to_bits().into(), "{:?}", op);
        }
        prop_assert_eq!(bits(Fptrunc, Type::F64, Type::F32, &operands), (a as f32).to_bits().into());
        prop_assert_eq!(bits(FptosiSat, Type::F64, Type::I64, &operands), (a as i64 as u64).into());
        prop_assert_eq!(bits(Sitofp, Type::I64, Type::F32, &[(number as u64).into()]), (number as f32).to_bits().into());
    }

    /// Rounding a root twice does no harm when the first format has over twice the digits of the second.
    #[test]
    fn software_square_roots_agree_with_the_host(double: f64, half in 0..0x7c00u128) {
        let root_by_way_of = |ty, wide, number| {
            let root = bits(Opcode::Sqrt, wide, wide, &[bits(Opcode::Fpext, ty, wide, &[number])]);
            bits(Opcode::Fptrunc, wide, ty, &[root])
        };
        prop_assert_eq!(root_by_way_of(Type::F64, Type::F128, double.abs().to_bits().into()), double.abs().sqrt().to_bits().into());
        prop_assert_eq!(root_by_way_of(Type::F16, Type::F64, half), bits(Opcode::Sqrt, Type::F16, Type::F16, &[half]));
    }
}
