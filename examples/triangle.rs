//! Builds a function that sums the numbers below `n`, JIT-compiles it, and calls it.

use windlass::{Jit, Linkage, Module, Signature, Type};

fn sum_below(limit: i64) -> windlass::Result<i64> {
    let mut module = Module::new();
    let signature = Signature::new([Type::I64], [Type::I64]);
    let triangle = module.declare_function("triangle", &signature, Linkage::Global)?;

    let mut b = module.define_function(triangle)?;
    let (zero, n, sum) = (b.iconst(Type::I64, 0), b.param(0), b.variable(Type::I64));
    b.for_range(zero, n, |b, i, _| {
        let old = b.get(sum);
        let new = b.add(old, i);
        b.set(sum, new);
    });
    let result = b.get(sum);
    b.ret(&[result]);
    b.finish()?;

    let jit = Jit::new(&module)?;
    let triangle: unsafe extern "C" fn(i64) -> i64 = jit.function(triangle)?;
    // SAFETY: the function only computes, and `jit` is alive.
    Ok(unsafe { triangle(limit) })
}

fn main() -> windlass::Result<()> {
    println!("{}", sum_below(100)?);
    Ok(())
}

#[test]
fn sums() {
    assert_eq!(sum_below(100), Ok(4950));
}
