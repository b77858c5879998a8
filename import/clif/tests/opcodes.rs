//! Every opcode that only computes, at every type that Cranelift's verifier takes, against Cranelift's own code.
//!
//! Windlass must compile each one. Where Cranelift's back end for the host can too, the results must agree.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::{InstructionFormat as Format, ResolvedConstraint};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Opcode, Type, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Module, default_libcall_names};
use windlass::OptLevel;

const TYPES: [Type; 20] = [
    I8, I16, I32, I64, I128, F16, F128, F16X8, F32, F64, I8X8, I16X4, I32X2, F32X2, I8X16, I16X8, I32X4,
    I64X2, F32X4, F64X2,
];

/// Each operand and result has a cell.
type Cells = [u128; 3];

#[derive(Clone, Copy, Debug)]
struct Case {
    op: Opcode,
    controlling: Type,
    /// The type of an operand that the controlling type leaves open.
    free: Type,
    /// Which condition, for a comparison.
    cond: usize,
}

impl Case {
    fn all() -> Vec<Self> {
        let mut cases = Vec::new();
        for &op in Opcode::all().iter().filter(|op| !op.other_side_effects() && !op.can_load()) {
            let conds = match op.format() {
                Format::IntCompare => IntCC::all().len(),
                Format::FloatCompare => FloatCC::all().len(),
                Format::Unary | Format::Binary | Format::Ternary => 1,
                _ => 0,
            };
            let types = op.constraints().ctrl_typeset();
            for controlling in
                types.map_or(vec![INVALID], |set| TYPES.into_iter().filter(|&ty| set.contains(ty)).collect())
            {
                for cond in 0..conds {
                    let with = |free| Self { op, controlling, free, cond };
                    let is_open = with(INVALID).operand_types().is_some_and(|types| types.contains(&INVALID));
                    cases
                        .extend(if is_open { &TYPES[..] } else { &[INVALID] }.iter().map(|&free| with(free)));
                }
            }
        }
        cases
    }

    /// Cranelift panics at a type that has no wider or narrower one.
    fn operand_types(self) -> Option<Vec<Type>> {
        let constraints = self.op.constraints();
        let operand = |index| match constraints.value_argument_constraint(index, self.controlling) {
            ResolvedConstraint::Bound(ty) => ty,
            ResolvedConstraint::Free(_) => self.free,
        };
        catch_unwind(|| (0..constraints.num_fixed_value_arguments()).map(operand).collect()).ok()
    }

    /// A function from cells of operands to cells of results, and the types of those, if it is well formed.
    fn function(self, module: &impl Module) -> Option<(Function, Vec<Type>)> {
        let (mut function, mut scratch) = (module.make_context().func, FunctionBuilderContext::new());
        function.signature.params = vec![AbiParam::new(I64); 2];
        let mut b = FunctionBuilder::new(&mut function, &mut scratch);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let (input, output, flags) =
            (b.block_params(entry)[0], b.block_params(entry)[1], MemFlagsData::new());
        let load = |(index, ty)| b.ins().load(ty, flags, input, 16 * index);
        let args: Vec<Value> = (0..).zip(self.operand_types()?).map(load).collect();
        let (op, ty) = (self.op, self.controlling);
        let (inst, _) = match (op.format(), &args[..]) {
            (Format::IntCompare, &[x, y]) => b.ins().IntCompare(op, ty, IntCC::all()[self.cond], x, y),
            (Format::FloatCompare, &[x, y]) => b.ins().FloatCompare(op, ty, FloatCC::all()[self.cond], x, y),
            (_, &[x]) => b.ins().Unary(op, ty, x),
            (_, &[x, y]) => b.ins().Binary(op, ty, x, y),
            (_, &[x, y, z]) => b.ins().Ternary(op, ty, x, y, z),
            _ => return None,
        };
        let results = b.inst_results(inst).to_vec();
        (0..).zip(&results).for_each(|(index, &result)| _ = b.ins().store(flags, result, output, 16 * index));
        b.ins().return_(&[]);
        let results: Vec<_> = results.iter().map(|&result| function.dfg.value_type(result)).collect();
        cranelift_codegen::verify_function(&function, module.isa()).ok()?;
        // The verifier leaves it to the back ends that a conversion keeps the number of lanes.
        let is_conversion = op.to_string().contains("cvt") || op == Opcode::Bmask;
        (!is_conversion || self.free.lane_count() == ty.lane_count()).then_some((function, results))
    }

    /// Operands near the ends of their ranges and at random, on which it doesn't trap.
    fn operands(self, random: &mut impl FnMut() -> u128) -> Cells {
        let mut cells = [0; 3];
        for (cell, ty) in cells.iter_mut().zip(self.operand_types().unwrap_or_default()) {
            let bits = ty.lane_bits();
            for lane in 0..ty.lane_count() {
                let (top, any) = (1_u128 << (bits - 1), random());
                let small = (any % 600) as f64 / if self.op.can_trap() { 5.0 } else { 4.0 };
                let signed = if self.op.can_trap() || any & 1024 == 0 { small } else { -small };
                let number = match random() % 8 {
                    choice if ty.lane_type().is_float() && (choice > 3 || self.op.can_trap()) => {
                        if bits == 32 { (signed as f32).to_bits().into() } else { signed.to_bits().into() }
                    }
                    _ if self.op.can_trap() => any & !2 | 4,
                    choice => [0, 1, top, top - 1, u128::MAX, any % 300, any, any][choice as usize],
                };
                *cell |= (number & (top | (top - 1))) << (lane * bits);
            }
        }
        cells
    }
}

fn define(module: &mut impl Module, function: &Function) -> Result<FuncId, String> {
    let id = module.declare_anonymous_function(&function.signature).unwrap();
    let outcome = module.define_function(id, &mut Context::for_function(function.clone()));
    outcome.map(|()| id).map_err(|error| error.to_string())
}

/// The results' lanes, with `None` for a NaN.
fn call(function: *const u8, operands: &Cells, results: &[Type]) -> Vec<Option<u128>> {
    let mut cells = [0; 3];
    // SAFETY: that is its type, and it only reads and writes the cells.
    unsafe {
        std::mem::transmute::<*const u8, extern "C" fn(&Cells, &mut Cells)>(function)(operands, &mut cells)
    };
    let lanes = |(ty, cell): (&Type, u128)| {
        let (lane, bits) = (ty.lane_type(), ty.lane_bits());
        let is_nan = move |x| {
            lane == F32 && f32::from_bits(x as u32).is_nan()
                || lane == F64 && f64::from_bits(x as u64).is_nan()
        };
        (0..ty.lane_count()).map(move |index| {
            Some(cell >> (index * bits) & u128::MAX >> (128 - bits)).filter(|&x| !is_nan(x))
        })
    };
    results.iter().zip(cells).flat_map(lanes).collect()
}

#[test]
fn every_opcode_agrees_with_cranelift() {
    let mut theirs =
        cranelift_jit::JITModule::new(cranelift_jit::JITBuilder::new(default_libcall_names()).unwrap());
    let mut ours = [OptLevel::O0, OptLevel::O1].map(|level| {
        let mut builder = windlass_clif::JITBuilder::new(default_libcall_names()).unwrap();
        builder.options(level);
        windlass_clif::JITModule::new(builder)
    });
    let (mut state, mut compared, mut faults) = (1_u128, 0, Vec::new());
    let mut random = || {
        state = state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
        state ^ state >> 64
    };
    for case in Case::all() {
        let Ok(Some((function, results))) = catch_unwind(AssertUnwindSafe(|| case.function(&theirs))) else {
            continue;
        };
        let addresses = ours.each_mut().map(|module| {
            let id = define(module, &function).unwrap_or_else(|error| panic!("{case:?}: {error}"));
            module.finalize_definitions().unwrap_or_else(|error| panic!("{case:?}: {error}"));
            module.get_finalized_function(id)
        });
        // Cranelift has 64-bit vectors only on AArch64, and elsewhere may take them and make wrong code.
        let is_short = |ty: Type| ty.is_vector() && ty.bits() == 64;
        if !cfg!(target_arch = "aarch64") && (is_short(case.controlling) || is_short(case.free)) {
            continue;
        }
        let Ok(Ok(id)) = catch_unwind(AssertUnwindSafe(|| define(&mut theirs, &function))) else { continue };
        theirs.finalize_definitions().unwrap();
        compared += 1;
        faults.extend((0..200).map(|_| case.operands(&mut random)).find_map(|operands| {
            let expected = call(theirs.get_finalized_function(id), &operands, &results);
            let found = addresses.map(|address| call(address, &operands, &results));
            (found != [expected.clone(), expected.clone()])
                .then(|| format!("{case:?} of {operands:x?}: {found:x?}, not {expected:x?}"))
        }));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(compared > 900, "only {compared} cases were compared");
}
