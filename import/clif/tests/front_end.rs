//! One front end gives the same results on `cranelift-jit` and on Windlass.

mod language;

use cranelift_codegen::Context;
use cranelift_frontend::FunctionBuilderContext;
use cranelift_module::{FuncOrDataId, Module, default_libcall_names};
use language::programs::{ALGORITHMS, ONE_LOOP, generated};
use windlass::OptLevel;

/// The results of a program's `start`. The same text serves for both kinds of module.
macro_rules! results {
    ($module:expr, $text:expr) => {{
        let (mut module, mut memory) = ($module, (Context::new(), FunctionBuilderContext::new()));
        let cells = language::define_cells(&mut module);
        language::compile(&language::parse($text), &mut module, cells, &mut memory, |module, id, context| {
            module.define_function(id, context).unwrap()
        });
        module.finalize_definitions().unwrap();
        let Some(FuncOrDataId::Func(start)) = module.get_name("start") else { panic!("there is no `start`") };
        let start = module.get_finalized_function(start);
        // SAFETY: that is the type of `start`, the language is safe, and nothing runs once it has returned.
        unsafe {
            let start = std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(start);
            let results = [26, 0, 1, -1, 200, 1 << 40 | 77, i64::MIN].map(|n| start(n));
            module.free_memory();
            results
        }
    }};
}

fn agreed_results(text: &str) -> [i64; 7] {
    let builder = cranelift_jit::JITBuilder::new(default_libcall_names()).unwrap();
    let expected = results!(cranelift_jit::JITModule::new(builder), text);
    for level in [OptLevel::O0, OptLevel::O1, OptLevel::O2] {
        let mut builder = windlass_clif::JITBuilder::new(default_libcall_names()).unwrap();
        builder.options(level);
        assert_eq!(results!(windlass_clif::JITModule::new(builder), text), expected, "{level:?}: {text}");
    }
    expected
}

#[test]
fn written_programs_agree() {
    assert_eq!(agreed_results(ONE_LOOP)[0], 111);
    assert!(!agreed_results(ALGORITHMS).contains(&0));
}

#[test]
fn generated_programs_agree() {
    for seed in 0..12 {
        let results = agreed_results(&generated(seed, 4, 8));
        assert_ne!(results[0], results[4]);
    }
}
