//! Reads textual LLVM IR into a Windlass module.
