//! Cases that only pick constants for one block need no branch: each constant is computed from the index.

use windlass_ir::{Edge, Mem, Opcode, Type, Value};

use super::Legaliser;
use crate::legalise::Values;

/// The most parameters that the block may have.
const MAX_PARAMS: usize = 8;

impl Legaliser<'_> {
    /// Ends the block with one jump that does what the edge at `index` in `entries` does, if there is one.
    pub(super) fn look_up(&mut self, entries: &[usize], index: Value) -> bool {
        let (function, edges) = (&*self.function, &self.state.original_edges);
        let first = edges[entries[0]];
        if first.args.len as usize > MAX_PARAMS
            || entries.iter().any(|&edge| edges[edge].target != first.target)
        {
            return false;
        }
        let column = |(place, &arg): (usize, &Value)| {
            let args = entries.iter().map(|&edge| function.list(edges[edge].args)[place]);
            let fits = !function.ty(arg).is_vector() && function.ty(arg).bits() <= 64;
            let constants = args.clone().map(|arg| Some(function.const_bits(arg).filter(|_| fits)? as u64));
            let is_shared = args.clone().all(|other| other == arg);
            Some((arg, if is_shared { Vec::new() } else { constants.collect::<Option<_>>()? }))
        };
        let columns: Option<Vec<_>> = function.list(first.args).iter().enumerate().map(column).collect();
        let Some(columns) = columns else { return false };
        let pick = |(arg, column): (Value, Vec<u64>)| match column.is_empty() {
            true => self.state.replacements[arg],
            false => self.pick(self.function.ty(arg), &column, index),
        };
        let args: Values = columns.into_iter().map(pick).collect();
        let args = self.edge_args(&args);
        self.branch(Opcode::Jump, &[], &[Edge { args, weight: 0, ..first }]);
        true
    }

    /// The constant at an index: by arithmetic, from one word that holds them all, or from memory.
    fn pick(&mut self, ty: Type, constants: &[u64], index: Value) -> Value {
        let step = |pair: &[u64]| u128::from(pair[1].wrapping_sub(pair[0])) & ty.mask();
        let width = constants.iter().fold(1, |all, bits| all | bits).ilog2() + 1;
        let word = if constants.windows(2).all(|pair| step(pair) == step(constants)) {
            let distance = self.binary_const(Opcode::Mul, index, step(constants));
            self.binary_const(Opcode::Add, distance, constants[0].into())
        } else if constants.len() * width as usize <= 64 {
            let packed = constants.iter().rfold(0, |packed, &bits| packed << width | u128::from(bits));
            let (packed, amount) = (
                self.function.constant(Type::I64, packed),
                self.binary_const(Opcode::Mul, index, width.into()),
            );
            let shifted = self.binary(Opcode::Lshr, packed, amount);
            self.binary_const(Opcode::And, shifted, (1 << width) - 1)
        } else {
            self.load_from_table(constants, width.div_ceil(8).next_power_of_two(), index)
        };
        let bits = self.resize(ty.as_int(), word);
        self.cast(if ty.is_ptr() { Opcode::Inttoptr } else { Opcode::Bitcast }, ty, bits)
    }

    fn load_from_table(&mut self, constants: &[u64], size: u32, index: Value) -> Value {
        let bytes: Vec<_> =
            constants.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size as usize)).collect();
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte));
        let words: Vec<_> =
            bytes.chunks(4).map(|bytes| self.function.constant(Type::I32, word(bytes))).collect();
        let table = self.function.make(Opcode::ConstantTable, Type::PTR, &words);
        let (table, offset) = (self.place(table), self.binary_const(Opcode::Shl, index, size.ilog2().into()));
        let address = self.binary(Opcode::Ptradd, table, offset);
        self.load(Type::int(8 * size).unwrap_or(Type::I64), address, 0, Mem::PLAIN)
    }
}
