//! Peak heap memory, beside Cranelift.

use anyhow::Result;
use peak_alloc::PeakAlloc;
use windlass::{OptLevel, Options, Target};
use windlass_bridge::{Bridge, Setting};

use crate::corpus::{Program, without_locals};

#[cfg_attr(feature = "heap", global_allocator)]
static HEAP: PeakAlloc = PeakAlloc;

/// What `work` makes, with the megabytes that that holds and the most that the work took.
///
/// It has a thread to itself, so that it starts with no memory to reuse.
fn measure<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<(T, f64, f64)> {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let made = std::thread::scope(|scope| scope.spawn(work).join()).expect("the work doesn't panic")?;
    let [held, peak] =
        [HEAP.current_usage(), HEAP.peak_usage()].map(|bytes| bytes.saturating_sub(before) as f64 / 1e6);
    Ok((made, held, peak))
}

fn print_row(program: &Program) -> Result<()> {
    let text = without_locals(&std::fs::read_to_string(program.prepare()?)?);
    let (module, our_ir, _) = measure(|| Ok(windlass_llvm::parse(&text)?))?;
    let mut bridge = Bridge::new(module, program.machine)?;
    let (_, their_ir, _) = measure(|| bridge.translate_all())?;
    print!("| {} | {our_ir:.1} | {their_ir:.1} |", program.label());
    let target = Target::new(program.machine.triple, program.machine.cpu)?;
    for (level, setting) in [(OptLevel::O0, Setting::Fastest), (OptLevel::O1, Setting::Speed)] {
        let mut options = Options::from(level);
        // Cranelift makes no unwind tables here either.
        (options.threads, options.no_unwind_tables) = (1, true);
        let is_shared = |symbol| !bridge.left_out.contains_key(&symbol);
        let compile = || windlass::compile_only(&bridge.module, &target, &options, is_shared);
        let (_, _, ours) = measure(|| Ok(compile()?.without_data().to_object()?))?;
        bridge.free_contexts();
        let (_, _, theirs) = measure(|| bridge.compile(setting))?;
        print!(" {ours:.1} | {theirs:.1} |");
    }
    println!();
    Ok(())
}

pub fn print(programs: &[Program]) -> Result<()> {
    println!(
        "| MB | Windlass's IR | Cranelift's IR | Windlass O0 | Cranelift none | Windlass O1 | Cranelift speed |"
    );
    println!("|---|{}", "--:|".repeat(6));
    programs.iter().try_for_each(print_row)
}
