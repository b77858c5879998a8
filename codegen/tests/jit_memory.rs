//! The JIT holds memory flat. These tests have a process to themselves, and take turns, so that they can measure that.
#![cfg(target_os = "linux")]

use std::sync::Mutex;

use windlass::{Data, Jit, Linkage, Mem, Module, OptLevel, Signature, Type};

static TURN: Mutex<()> = Mutex::new(());

fn resident_bytes() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * region::page::size()
}

/// A function that gives `value`, which it loads from data of its own. The sizes of both vary.
fn module(name: &str, value: u64) -> windlass::Result<Module> {
    let mut module = Module::new();
    let cell = module.declare_data("cell", Linkage::Local)?;
    module.define_data(cell, Data::variable(value.to_ne_bytes().repeat(1 + value as usize % 23), 8))?;
    let function = module.declare_function(name, &Signature::new([], [Type::I64]), Linkage::Global)?;
    let mut b = module.define_function(function)?;
    let address = b.symbol_addr(cell);
    let loads: Vec<_> = (0..=value % 5).map(|_| b.load(Type::I64, address, Mem::PLAIN.volatile())).collect();
    b.ret(&loads[..1]);
    b.finish()?;
    Ok(module)
}

#[test]
fn define_call_free_cycles_hold_memory_flat() -> windlass::Result<()> {
    const CYCLES: u64 = 1_000_000;
    const WARM_UP: u64 = 10_000;
    /// Each function outlives this many later ones, so that freeing leaves holes.
    const ALIVE: u64 = 100;
    let _turn = TURN.lock();
    let (jit, mut before) = (Jit::builder().empty(), 0);
    for cycle in 0..WARM_UP + CYCLES {
        if cycle == WARM_UP {
            before = resident_bytes();
        }
        let name = format!("f{cycle}");
        jit.add(&module(&name, cycle)?, OptLevel::O0)?;
        // SAFETY: the function only reads its data, and `jit` is alive.
        assert_eq!(unsafe { jit.function::<unsafe extern "C" fn() -> u64>(&name)?() }, cycle);
        if let Some(old) = cycle.checked_sub(ALIVE) {
            jit.remove(&format!("f{old}"))?;
            // SAFETY: nothing is running, and no address has been kept.
            unsafe { jit.garbage().free() };
        }
    }
    let after = resident_bytes();
    println!("{CYCLES} cycles took the resident memory from {before} to {after} bytes");
    assert!(after <= before + (256 << 10));
    Ok(())
}

#[test]
fn a_thread_takes_its_thread_local_data_with_it() -> windlass::Result<()> {
    const SIZE: usize = 1 << 16;
    let _turn = TURN.lock();
    let jit = Jit::new(&Module::parse(&format!("data thread_local @block writable = [zeros {SIZE}]"))?)?;
    // SAFETY: the thread's own copy is this large.
    let fill = || unsafe { jit.address("block").unwrap().cast_mut().write_bytes(1, SIZE) };
    let before = resident_bytes();
    (0..1000).for_each(|_| std::thread::scope(|scope| scope.spawn(fill).join().unwrap()));
    assert!(resident_bytes() <= before + 50 * SIZE);
    Ok(())
}
