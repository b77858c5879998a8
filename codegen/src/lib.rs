//! A code generator for compilers and JITs: build SSA, get machine code.
