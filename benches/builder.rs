//! The small cases: how fast functions go through the builder, and from there to a callable pointer.
//!
//! Both sides build the same function, a loop over an array with a chain of steps in its body. Each
//! step has arithmetic, a load, and a branch that assigns to a variable.

use std::time::{Duration, Instant};

use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, types};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::Module as _;
use criterion::{BenchmarkId, Criterion, Throughput};
use windlass::{IntCond, Jit, JitBuilder, Linkage, Mem, Module, OptLevel, Signature, Symbol, Target, Type};
use windlass_bridge::{Setting, X64};

/// The steps in the loop's body, for a tiny function, an ordinary one and a large one.
const SIZES: [i64; 3] = [1, 20, 500];
const MULTIPLIER: i64 = 0x0100_0193;
const INPUT: [u64; 4] = [3, 1 << 40, 77, u64::MAX];

/// Takes an array and its length, which isn't 0.
type Kernel = unsafe extern "C" fn(*const u64, u64) -> u64;

fn expected(steps: i64) -> u64 {
    let step = |hash: u64, (element, salt): (u64, i64)| {
        let mixed = hash.wrapping_mul(MULTIPLIER as u64).wrapping_add(salt as u64) ^ element;
        if mixed < hash { mixed.wrapping_sub(element) } else { mixed }
    };
    INPUT.iter().flat_map(|&element| (1..=steps).map(move |salt| (element, salt))).fold(0, step)
}

fn windlass_module() -> (Module, Symbol) {
    let mut module = Module::new();
    let signature = Signature::new([Type::PTR, Type::I64], [Type::I64]);
    let symbol = module.declare_function("kernel", &signature, Linkage::Global).unwrap();
    (module, symbol)
}

fn windlass_build(steps: i64) -> (Module, Symbol) {
    let (mut module, symbol) = windlass_module();
    windlass_body(&mut module, symbol, steps);
    (module, symbol)
}

fn windlass_body(module: &mut Module, symbol: Symbol, steps: i64) {
    let mut b = module.define_function(symbol).unwrap();
    let (array, length) = (b.param(0), b.param(1));
    let [zero, one, eight, multiplier] = [0, 1, 8, MULTIPLIER].map(|number| b.iconst(Type::I64, number));
    let (hash, index) = (b.variable(Type::I64), b.variable(Type::I64));
    b.set(hash, zero);
    b.set(index, zero);
    let (body, exit) = (b.block(), b.block());
    b.jump(body, &[]);
    b.switch_to(body);
    let at = b.get(index);
    let offset = b.mul(at, eight);
    let address = b.ptradd(array, offset);
    for salt in 1..=steps {
        let (old, salt) = (b.get(hash), b.iconst(Type::I64, salt));
        let element = b.load(Type::I64, address, Mem::PLAIN.aligned(8));
        let scaled = b.mul(old, multiplier);
        let salted = b.add(scaled, salt);
        let mixed = b.xor(salted, element);
        b.set(hash, mixed);
        let (smaller, adjust, join) = (b.icmp(mixed, old, IntCond::Ult), b.block(), b.block());
        b.br(smaller, adjust, &[], join, &[]);
        b.switch_to(adjust);
        let adjusted = b.sub(mixed, element);
        b.set(hash, adjusted);
        b.jump(join, &[]);
        b.switch_to(join);
    }
    let next = b.add(at, one);
    b.set(index, next);
    let more = b.icmp(next, length, IntCond::Ult);
    b.br(more, body, &[], exit, &[]);
    b.switch_to(exit);
    let result = b.get(hash);
    b.ret(&[result]);
    b.finish().unwrap();
}

/// Cranelift's memory, which is kept from one function to the next as its documentation advises.
struct Cranelift {
    isa: OwnedTargetIsa,
    context: Context,
    builder: FunctionBuilderContext,
}

impl Cranelift {
    /// With no setting, it has what `cranelift-jit` gives by default: the verifier, and no optimisation.
    fn new(setting: Option<Setting>) -> Self {
        let by_default = || {
            let module = JITModule::new(JITBuilder::new(cranelift_module::default_libcall_names()).unwrap());
            let builder = cranelift_native::builder().unwrap();
            builder.finish(module.isa().flags().clone()).unwrap()
        };
        Self {
            isa: setting.map_or_else(by_default, |setting| setting.isa(X64).unwrap()),
            context: Context::new(),
            builder: FunctionBuilderContext::new(),
        }
    }

    fn build(&mut self, steps: i64) {
        self.context.clear();
        let signature = &mut self.context.func.signature;
        signature.call_conv = self.isa.default_call_conv();
        signature.params.extend([AbiParam::new(types::I64); 2]);
        signature.returns.push(AbiParam::new(types::I64));
        cranelift_body(FunctionBuilder::new(&mut self.context.func, &mut self.builder), &*self.isa, steps);
    }

    /// Builds and compiles the function, hands it to `then`, and frees it.
    fn with_pointer<T>(&mut self, steps: i64, then: impl FnOnce(*const u8) -> T) -> T {
        let mut module =
            JITModule::new(JITBuilder::with_isa(self.isa.clone(), cranelift_module::default_libcall_names()));
        self.build(steps);
        let linkage = cranelift_module::Linkage::Export;
        let id = module.declare_function("kernel", linkage, &self.context.func.signature).unwrap();
        module.define_function(id, &mut self.context).unwrap();
        module.finalize_definitions().unwrap();
        let result = then(module.get_finalized_function(id));
        // SAFETY: `then` has returned, and keeps no pointer to the code.
        unsafe { module.free_memory() };
        result
    }
}

fn cranelift_body(mut b: FunctionBuilder<'_>, isa: &dyn TargetIsa, steps: i64) {
    let (entry, body, exit) = (b.create_block(), b.create_block(), b.create_block());
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    b.seal_block(entry);
    let (array, length) = (b.block_params(entry)[0], b.block_params(entry)[1]);
    let [zero, one, eight, multiplier] =
        [0, 1, 8, MULTIPLIER].map(|number| b.ins().iconst(types::I64, number));
    let (hash, index) = (b.declare_var(types::I64), b.declare_var(types::I64));
    b.def_var(hash, zero);
    b.def_var(index, zero);
    b.ins().jump(body, &[]);
    b.switch_to_block(body);
    let at = b.use_var(index);
    let offset = b.ins().imul(at, eight);
    let address = b.ins().iadd(array, offset);
    for salt in 1..=steps {
        let (old, salt) = (b.use_var(hash), b.ins().iconst(types::I64, salt));
        let element = b.ins().load(types::I64, MemFlagsData::trusted(), address, 0);
        let scaled = b.ins().imul(old, multiplier);
        let salted = b.ins().iadd(scaled, salt);
        let mixed = b.ins().bxor(salted, element);
        b.def_var(hash, mixed);
        let (smaller, adjust, join) =
            (b.ins().icmp(IntCC::UnsignedLessThan, mixed, old), b.create_block(), b.create_block());
        b.ins().brif(smaller, adjust, &[], join, &[]);
        b.seal_block(adjust);
        b.switch_to_block(adjust);
        let adjusted = b.ins().isub(mixed, element);
        b.def_var(hash, adjusted);
        b.ins().jump(join, &[]);
        b.seal_block(join);
        b.switch_to_block(join);
    }
    let next = b.ins().iadd(at, one);
    b.def_var(index, next);
    let more = b.ins().icmp(IntCC::UnsignedLessThan, next, length);
    b.ins().brif(more, body, &[], exit, &[]);
    b.seal_block(body);
    b.seal_block(exit);
    b.switch_to_block(exit);
    let result = b.use_var(hash);
    b.ins().return_(&[result]);
    b.finalize(isa.frontend_config());
}

fn windlass_with_pointer<T>(compiler: &JitBuilder, steps: i64, then: impl FnOnce(*const u8) -> T) -> T {
    let (module, symbol) = windlass_build(steps);
    then(compiler.build(&module).unwrap().address(symbol).unwrap())
}

fn run(code: *const u8) -> u64 {
    // SAFETY: the code is a live `Kernel`, which reads only the elements that it is told of.
    unsafe { std::mem::transmute::<*const u8, Kernel>(code)(INPUT.as_ptr(), INPUT.len() as u64) }
}

fn instructions(steps: i64) -> Throughput {
    let (module, symbol) = windlass_build(steps);
    Throughput::Elements(module.body(symbol).unwrap().inst_count() as u64)
}

/// The time that some bodies take to build, and the verifier's part of that. Declaring them is left out on both sides.
fn time_bodies(steps: i64, count: u64) -> [Duration; 2] {
    const BATCH: u64 = 16;
    let mut times = [Duration::ZERO; 2];
    for done in (0..count).step_by(BATCH as usize) {
        let mut modules: Vec<_> = (done..count.min(done + BATCH)).map(|_| windlass_module()).collect();
        let started = Instant::now();
        modules.iter_mut().for_each(|(module, symbol)| windlass_body(module, *symbol, steps));
        times[0] += started.elapsed();
        times[1] += modules.iter().map(|(module, _)| module.verify_time()).sum();
    }
    times
}

fn building(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("build");
    let mut cranelift = Cranelift::new(None);
    for steps in SIZES {
        group.throughput(instructions(steps));
        group.bench_function(BenchmarkId::new("windlass", steps), |timer| {
            timer.iter_custom(|count| {
                let [whole, verifying] = time_bodies(steps, count);
                whole - verifying
            })
        });
        group.bench_function(BenchmarkId::new("cranelift", steps), |timer| {
            timer.iter(|| cranelift.build(steps))
        });
        group.bench_function(BenchmarkId::new("windlass-verified", steps), |timer| {
            timer.iter_custom(|count| time_bodies(steps, count)[0])
        });
        group.bench_function(BenchmarkId::new("cranelift-verified", steps), |timer| {
            timer.iter(|| {
                cranelift.build(steps);
                cranelift_codegen::verify_function(&cranelift.context.func, &*cranelift.isa).unwrap();
            })
        });
    }
}

fn building_to_pointer(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("to-pointer");
    let at =
        |level: OptLevel| Jit::builder().options(level).target(Target::new(X64.triple, X64.cpu).unwrap());
    let contests = [
        ("default", Jit::builder(), None),
        ("fastest", at(OptLevel::O0), Some(Setting::Fastest)),
        ("best", at(OptLevel::O1), Some(Setting::Speed)),
    ];
    for steps in SIZES {
        group.throughput(instructions(steps));
        for (name, compiler, setting) in &contests {
            let mut cranelift = Cranelift::new(*setting);
            assert_eq!(windlass_with_pointer(compiler, steps, run), expected(steps));
            assert_eq!(cranelift.with_pointer(steps, run), expected(steps));
            group.bench_function(BenchmarkId::new(format!("windlass-{name}"), steps), |timer| {
                timer.iter(|| windlass_with_pointer(compiler, steps, <*const u8>::addr));
            });
            group.bench_function(BenchmarkId::new(format!("cranelift-{name}"), steps), |timer| {
                timer.iter(|| cranelift.with_pointer(steps, <*const u8>::addr));
            });
        }
    }
}

fn main() {
    let second = Duration::from_secs(1);
    let mut criterion =
        Criterion::default().warm_up_time(second / 2).measurement_time(2 * second).configure_from_args();
    building(&mut criterion);
    building_to_pointer(&mut criterion);
    criterion.final_summary();
}
