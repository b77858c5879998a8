//! Benchmarks of Windlass beside Cranelift and LLVM.
