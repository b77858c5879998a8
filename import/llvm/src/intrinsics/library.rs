//! Intrinsics that become calls of the C library.

use windlass_ir::{FunctionAttrs, Linkage, Mem, MemoryEffects, Opcode, Result, Signature, Type, Value};

use super::Intrinsic;
use crate::body::{Body, Leaves, resize};

/// The intrinsics that are named after a function of libm, by its `double` form.
const LIBM: &[&str] = &[
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "pow",
    "ldexp",
    "round",
    "lround",
    "llround",
    "rint",
    "nearbyint",
    "lrint",
    "llrint",
    "frexp",
    "modf",
];

const SUFFIXES: [(Type, &str); 4] =
    [(Type::F32, "f"), (Type::F64, ""), (Type::F80, "l"), (Type::F128, "f128")];

const SIGTRAP: i64 = 5;

/// Whether an intrinsic in `text` may need the C library's function `name`, so that a local symbol can't have that name.
pub fn may_call(name: &str, text: &str) -> bool {
    let stems =
        SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix.1)).filter(|stem| LIBM.contains(stem));
    let mut intrinsics =
        stems.flat_map(|stem| [stem, if let "sin" | "cos" = stem { "sincos" } else { stem }]);
    intrinsics.any(|stem| text.contains(&format!(".{stem}.")))
        || name == "raise" && text.contains("@llvm.debugtrap")
}

impl Body<'_, '_> {
    pub(super) fn library_intrinsic(&mut self, call: &Intrinsic<'_>) -> Result<Option<Leaves>> {
        let takes_float = call.values.first().is_some_and(|&x| self.b.type_of(x).is_float());
        Ok(match (call.name, &call.values[..]) {
            ("debugtrap", []) => {
                let signal = self.b.iconst(Type::I32, SIGTRAP);
                self.call_library("raise", Type::I32, &[signal], MemoryEffects::all())?;
                Some(Leaves::new())
            }
            ("clear_cache", range @ [_, _]) => {
                Some(self.call_library("__clear_cache", Type::VOID, range, MemoryEffects::all())?)
            }
            ("sincos", x @ [_]) if takes_float => {
                let mut results = self.by_lanes("sin", call.result, x)?;
                results.extend(self.by_lanes("cos", call.result, x)?);
                Some(results)
            }
            ("frexp" | "modf", [_, _, ..]) => None,
            (name, values) if takes_float && LIBM.contains(&name) => {
                Some(self.by_lanes(name, call.result, values)?)
            }
            _ => None,
        })
    }

    /// Calls a function of libm once, or for each lane if the arguments are vectors.
    fn by_lanes(&mut self, name: &str, result: Type, args: &[Value]) -> Result<Leaves> {
        if !result.is_vector() {
            return self.call_libm(name, result, args);
        }
        let mut lanes = Vec::new();
        for lane in 0..result.lanes() {
            let index = self.b.constant(Type::I32, lane.into());
            let scalars: Leaves = args.iter().map(|&arg| self.b.extract_lane(arg, index)).collect();
            lanes.push(self.call_libm(name, result.lane(), &scalars)?);
        }
        let gather = |index: usize| self.b.vector(&lanes.iter().map(|lane| lane[index]).collect::<Leaves>());
        Ok((0..lanes[0].len()).map(gather).collect())
    }

    /// Calls the form of a libm function for its first argument's type. `f16` is computed as `f32`.
    fn call_libm(&mut self, name: &str, result: Type, args: &[Value]) -> Result<Leaves> {
        let widened = |ty| if ty == Type::F16 { Type::F32 } else { ty };
        let float = widened(self.b.type_of(args[0]));
        let promote = |&arg: &Value| match self.b.type_of(arg) {
            Type::F16 => self.b.fpext(Type::F32, arg),
            ty if ty.is_int() => resize(&mut self.b, arg, Type::I32, Opcode::Sext),
            _ => arg,
        };
        let mut args: Leaves = args.iter().map(promote).collect();
        // These two give their second result through a pointer.
        let second = [("frexp", Type::I32), ("modf", float)].into_iter().find(|known| known.0 == name);
        let second = second.map(|(_, ty)| (ty, self.b.stack_slot(16, 16)));
        args.extend(second.map(|(_, slot)| slot));
        let memory = match second {
            _ if self.strict_floats => MemoryEffects::all(),
            Some(_) => MemoryEffects::WRITE_ARGS,
            None => MemoryEffects::empty(),
        };
        let suffix = SUFFIXES.iter().find(|known| known.0 == float).map_or("", |known| known.1);
        let returned = if result.is_int() { Type::I64 } else { float };
        let mut results = self.call_library(&format!("{name}{suffix}"), returned, &args, memory)?;
        results.extend(second.map(|(ty, slot)| self.b.load(ty, slot, Mem::PLAIN.aligned(16))));
        let narrow = |value: Value| match self.b.type_of(value) {
            Type::F32 if result == Type::F16 => self.b.fptrunc(result, value),
            Type::I64 => resize(&mut self.b, value, result, Opcode::Sext),
            _ => value,
        };
        Ok(results.into_iter().map(narrow).collect())
    }

    /// Calls a function by name, declaring it unless the file has. Nothing is promised about the file's own definition.
    fn call_library(
        &mut self,
        name: &str,
        result: Type,
        args: &[Value],
        memory: MemoryEffects,
    ) -> Result<Leaves> {
        let results = Some(result).filter(|&ty| ty != Type::VOID);
        let mut signature = Signature::new(args.iter().map(|&arg| self.b.type_of(arg)), results);
        let module = self.b.module();
        let known = module.lookup(name);
        if memory != MemoryEffects::all() && !known.is_some_and(|symbol| self.unit.globals.has_body(symbol)) {
            (signature.attrs, signature.memory) =
                (FunctionAttrs::NOUNWIND | FunctionAttrs::WILLRETURN, memory);
        }
        let symbol = known.map_or_else(|| module.declare_function(name, &signature, Linkage::Global), Ok)?;
        let signature = module.intern_signature(&signature)?;
        let callee = self.b.symbol_addr(symbol);
        Ok(self.b.call_indirect(signature, callee, args)[..].into())
    }
}
