//! Compiles Cranelift IR with Windlass.
//!
//! A front end that is written on `cranelift-module` takes its module from here, and changes nothing else:
//!
//! ```
//! use cranelift_codegen::ir::{AbiParam, InstBuilder, types};
//! use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
//! use cranelift_module::{Linkage, Module, default_libcall_names};
//! use windlass_clif::{JITBuilder, JITModule}; // This was `cranelift_jit`.
//!
//! let mut module = JITModule::new(JITBuilder::new(default_libcall_names())?);
//! let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
//! context.func.signature.returns.push(AbiParam::new(types::I32));
//! let id = module.declare_function("answer", Linkage::Export, &context.func.signature)?;
//!
//! let mut b = FunctionBuilder::new(&mut context.func, &mut scratch);
//! let entry = b.create_block();
//! b.switch_to_block(entry);
//! let answer = b.ins().iconst(types::I32, 42);
//! b.ins().return_(&[answer]);
//! b.seal_all_blocks();
//! b.finalize(module.target_config());
//!
//! module.define_function(id, &mut context)?;
//! module.finalize_definitions()?;
//! // SAFETY: that is the function's type, and it only returns.
//! let answer: extern "C" fn() -> i32 = unsafe { std::mem::transmute(module.get_finalized_function(id)) };
//! assert_eq!(answer(), 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`ObjectModule`] does the same for object files. Beneath both, a [`Translator`] adds a Cranelift function to a
//! [`windlass::Module`], and a [`File`] is a `.clif` file's functions and run lines.

mod modules;
mod text;
mod translate;

pub use modules::{JITBuilder, JITModule, ObjectBuilder, ObjectModule, ObjectProduct};
pub use text::{Check, Expected, File};
pub use translate::{HEAP_OUT_OF_BOUNDS, Name, Reference, THROW, Translator};

/// Adds to `options` what Cranelift's `flags` ask of the code's behaviour. The level stays as it is.
pub fn apply_flags(flags: &cranelift_codegen::settings::Flags, options: &mut windlass::Options) {
    options.canonical_nans |= flags.enable_nan_canonicalization();
    options.frame_pointer |= flags.preserve_frame_pointers();
    options.pinned_registers = options.pinned_registers.max(flags.enable_pinned_reg().into());
}
