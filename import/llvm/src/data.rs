//! Initialisers, which become bytes and relocations, and the aliases and constructors that are written like them.

use rustc_hash::FxHashMap;
use windlass_ir::{Data, DataReloc, DataRelocKind, ErrorKind, Module, Result, Symbol, Type};

use crate::lexer::{Kind, Lexer};
use crate::symbols::{StructorList, Variable};
use crate::types::Ty;
use crate::{MAX_DEPTH, Unit, literal};

/// The most bytes that a file's initialisers can spell out. Zeros at the end of a variable don't count.
const MAX_INITIALISED: u64 = 1 << 30;

/// A scalar that the linker can work out: `bits + plus - minus`.
#[derive(Clone, Copy, Default)]
struct Sum {
    bits: u128,
    plus: Option<Symbol>,
    minus: Option<Symbol>,
}

impl Sum {
    fn number(bits: u128) -> Self {
        Self { bits, ..Self::default() }
    }

    fn as_number(self) -> Option<u128> {
        (self.plus == self.minus).then_some(self.bits)
    }

    fn negated(self) -> Self {
        Self { bits: self.bits.wrapping_neg(), plus: self.minus, minus: self.plus }
    }

    fn add(self, other: Self) -> Option<Self> {
        let either = |a: Option<Symbol>, b: Option<Symbol>| a.and(b).is_none().then_some(a.or(b));
        let bits = self.bits.wrapping_add(other.bits);
        let sum =
            Self { bits, plus: either(self.plus, other.plus)?, minus: either(self.minus, other.minus)? };
        Some(sum.as_number().map_or(sum, Self::number))
    }
}

/// Evaluates constants.
struct Evaluator<'u, 'a> {
    unit: &'u mut Unit<'a>,
    lex: Lexer<'a>,
}

impl Evaluator<'_, '_> {
    fn typed(&mut self, depth: u32) -> Result<(Type, Sum)> {
        let ty = self.unit.types.parse_value(&mut self.lex)?;
        Ok((ty, self.scalar(ty, depth + 1)?))
    }

    fn scalar(&mut self, ty: Type, depth: u32) -> Result<Sum> {
        let at = self.lex;
        if depth > MAX_DEPTH {
            return Err(at.too_deep("constants"));
        }
        match at.word() {
            _ if at.kind == Kind::Global && ty == Type::PTR => {
                Ok(Sum { plus: Some(self.unit.globals.take(&mut self.lex)?), ..Sum::default() })
            }
            "zeroinitializer" | "undef" | "poison" => self.lex.skip().map(|()| Sum::default()),
            "dso_local_equivalent" | "no_cfi" => self.lex.skip().and_then(|()| self.scalar(ty, depth + 1)),
            "blockaddress" => {
                self.lex.advance();
                self.unit.globals.take_block_address(&mut self.lex).map(Sum::number)
            }
            "" | "true" | "false" | "null" => literal::scalar(&mut self.lex, ty).map(Sum::number),
            _ => self.expression(depth).map(|sum| Sum { bits: sum.bits & ty.mask(), ..sum }),
        }
    }

    fn expression(&mut self, depth: u32) -> Result<Sum> {
        let at = self.lex;
        self.lex.advance();
        while let word @ ("inbounds" | "nuw" | "nsw" | "nusw" | "inrange") = self.lex.word() {
            if word == "inrange" { self.lex.skip_with_arguments()? } else { self.lex.advance() }
        }
        if !self.lex.eat(b'(') {
            return Err(at.expected("a constant"));
        }
        let sum = match at.text {
            "getelementptr" => self.element_address(depth)?,
            "ptrtoint" | "ptrtoaddr" | "inttoptr" | "trunc" | "bitcast" => {
                let (from, sum) = self.typed(depth)?;
                self.lex.expect_word("to")?;
                let widens = self.unit.types.parse_value(&mut self.lex)?.bits() > from.bits();
                Some(sum).filter(|sum| !widens || sum.as_number().is_some())
            }
            "add" | "sub" | "mul" | "xor" => {
                let a = self.typed(depth)?.1;
                self.lex.expect(b',')?;
                let b = self.typed(depth)?.1;
                match (at.text, a.as_number().zip(b.as_number())) {
                    ("add", _) => a.add(b),
                    ("sub", _) => a.add(b.negated()),
                    ("mul", numbers) => numbers.map(|(a, b)| Sum::number(a.wrapping_mul(b))),
                    (_, numbers) => numbers.map(|(a, b)| Sum::number(a ^ b)),
                }
            }
            _ => None,
        };
        let sum = sum.ok_or_else(|| at.unsupported(format_args!("this `{}` in an initialiser", at.text)))?;
        self.lex.expect(b')').map(|()| sum)
    }

    fn element_address(&mut self, depth: u32) -> Result<Option<Sum>> {
        let source = self.unit.types.parse(&mut self.lex)?;
        self.lex.expect(b',')?;
        let mut address = self.typed(depth)?.1;
        let mut inside = None;
        while self.lex.eat(b',') {
            let at = self.lex;
            let (ty, index) = self.typed(depth)?;
            let Some(index) = index.as_number() else { return Ok(None) };
            let (next, offset) = self.unit.types.step(source, inside, ty.signed(index) as i64, &at)?;
            address.bits = address.bits.wrapping_add(offset as u128);
            inside = Some(next);
        }
        Ok(Some(address))
    }

    /// Takes the address of a symbol, perhaps with an offset.
    fn address(&mut self) -> Result<(Symbol, u64)> {
        let at = self.lex;
        self.lex.eat_word("ptr");
        match self.scalar(Type::PTR, 0)? {
            Sum { bits, plus: Some(symbol), minus: None } => Ok((symbol, bits as u64)),
            _ => Err(at.expected("the address of a symbol")),
        }
    }
}

/// Writes one variable's initialiser into its data.
struct Writer<'u, 'a> {
    constants: Evaluator<'u, 'a>,
    symbol: Symbol,
    data: Data,
    room: u64,
}

impl Writer<'_, '_> {
    /// The bytes at `offset`, which are zero until they are written.
    fn bytes(&mut self, offset: u64, length: usize) -> Result<&mut [u8]> {
        let end = offset.saturating_add(length as u64);
        if end > self.room {
            return Err(self
                .constants
                .lex
                .error(ErrorKind::Limit, "a file has at most 1 GiB of initialised data"));
        }
        if self.data.bytes.len() < end as usize {
            self.data.bytes.resize(end as usize, 0);
        }
        Ok(&mut self.data.bytes[offset as usize..end as usize])
    }

    fn value(&mut self, ty: Ty, offset: u64) -> Result<()> {
        let lex = &mut self.constants.lex;
        match ty {
            _ if matches!(lex.word(), "zeroinitializer" | "undef" | "poison") => lex.skip(),
            Ty::Value(ty) if ty.is_vector() => self.vector(ty, offset),
            Ty::Value(ty) => self.scalar(ty, offset),
            _ if lex.eat_word("c") => self.string(ty, offset),
            _ => self.aggregate(ty, offset),
        }
    }

    fn string(&mut self, ty: Ty, offset: u64) -> Result<()> {
        let Evaluator { unit, lex } = &mut self.constants;
        let at = *lex;
        let bytes = literal::unescape(lex.take(Kind::String, "a string")?);
        if unit.types.element(ty) != Some(Ty::Value(Type::I8)) || unit.types.size(ty) != bytes.len() as u64 {
            return Err(at.invalid(format!(
                "a string of {} bytes isn't a `{}`",
                bytes.len(),
                unit.types.describe(ty)
            )));
        }
        self.bytes(offset, bytes.len())?.copy_from_slice(&bytes);
        Ok(())
    }

    fn aggregate(&mut self, ty: Ty, offset: u64) -> Result<()> {
        let mut members = self.constants.unit.types.open_aggregate(ty, &mut self.constants.lex)?;
        while let Some(member) = members.next(&mut self.constants.unit.types, &mut self.constants.lex)? {
            self.value(member.ty, offset + member.offset)?;
        }
        Ok(())
    }

    fn scalar(&mut self, ty: Type, offset: u64) -> Result<()> {
        let at = self.constants.lex;
        let sum = self.constants.scalar(ty, 0)?;
        self.write(ty, sum, offset, &at)
    }

    fn write(&mut self, ty: Type, sum: Sum, offset: u64, at: &Lexer<'_>) -> Result<()> {
        let length = ty.bytes() as usize;
        let (kind, symbol, addend) = match (sum.plus, sum.minus, ty.bits()) {
            (None, None, _) if sum.bits == 0 => return Ok(()),
            (None, None, _) => {
                self.bytes(offset, length)?.copy_from_slice(&sum.bits.to_le_bytes()[..length]);
                return Ok(());
            }
            (Some(symbol), None, 64) => (DataRelocKind::Absolute, symbol, sum.bits as i64),
            // The relocation counts from the field, and the constant from the start of the variable.
            (Some(symbol), Some(base), 32) if base == self.symbol => {
                (DataRelocKind::Relative, symbol, i64::from(sum.bits as i32).wrapping_add(offset as i64))
            }
            _ => return Err(at.unsupported("an address in a form that no relocation expresses")),
        };
        self.bytes(offset, length)?;
        self.data.relocs.push(DataReloc { offset, kind, symbol, addend });
        Ok(())
    }

    fn vector(&mut self, ty: Type, offset: u64) -> Result<()> {
        let at = self.constants.lex;
        let splat = self.constants.lex.eat_word("splat");
        let (open, close) = if splat { (b'(', b')') } else { (b'<', b'>') };
        self.constants.lex.expect(open)?;
        let mut lanes = Vec::new();
        while self.constants.lex.next_item(lanes.is_empty(), close)? {
            lanes.push(self.constants.typed(0)?);
        }
        if splat {
            lanes = lanes.repeat(ty.lanes() as usize);
        }
        if lanes.len() != ty.lanes() as usize || lanes.iter().any(|lane| lane.0 != ty.lane()) {
            return Err(at.invalid(format!("these aren't the lanes of a `{ty}`")));
        }
        let width = ty.lane_bits() as usize;
        for (index, (lane, sum)) in lanes.into_iter().enumerate() {
            let Some(bits) = sum.as_number().filter(|_| !width.is_multiple_of(8)) else {
                self.write(lane, sum, offset + (index * width / 8) as u64, &at)?;
                continue;
            };
            let bytes = self.bytes(offset, ty.bytes() as usize)?;
            for (bit, to) in (index * width..).take(width).enumerate() {
                bytes[to / 8] |= ((bits >> bit) as u8 & 1) << (to % 8);
            }
        }
        Ok(())
    }
}

pub fn define_variables<'a>(
    unit: &mut Unit<'a>,
    module: &mut Module,
    variables: &[Variable<'a>],
) -> Result<()> {
    let mut room = MAX_INITIALISED;
    for &Variable { symbol, ty, align, writable, initialiser } in variables {
        let mut data = Data::zeroed(unit.types.size(ty), align);
        data.writable = writable;
        let mut writer = Writer { constants: Evaluator { unit, lex: initialiser }, symbol, data, room };
        writer.value(ty, 0).map_err(|error| error.in_symbol(&module[symbol].name))?;
        let rest = writer.constants.lex;
        if !matches!(rest.kind, Kind::End | Kind::Punct(b',') | Kind::Attachment | Kind::Hash) {
            return Err(rest.expected("the end of the initialiser"));
        }
        room -= writer.data.bytes.len() as u64;
        module.define_data(symbol, writer.data).map_err(|error| initialiser.place(error))?;
    }
    Ok(())
}

pub fn define_aliases<'a>(
    unit: &mut Unit<'a>,
    module: &mut Module,
    aliases: &[(Symbol, Lexer<'a>)],
) -> Result<()> {
    let mut targets = FxHashMap::default();
    for &(symbol, lex) in aliases {
        targets.insert(symbol, Evaluator { unit, lex }.address()?);
    }
    for (symbol, at) in aliases {
        let (mut target, mut offset, mut depth) = (*symbol, 0u64, 0);
        while let Some(&(next, further)) = targets.get(&target) {
            (target, offset, depth) = (next, offset.wrapping_add(further), depth + 1);
            if depth > MAX_DEPTH {
                return Err(at.too_deep("aliases"));
            }
        }
        module.define_alias(*symbol, target, offset).map_err(|error| at.place(error))?;
    }
    Ok(())
}

/// Reads an array of `{ i32 priority, ptr function, ptr key }`.
pub fn add_structors<'a>(unit: &mut Unit<'a>, module: &mut Module, list: StructorList<'a>) -> Result<()> {
    let mut reader = Evaluator { unit, lex: list.initialiser };
    if reader.lex.word() == "zeroinitializer" {
        return Ok(());
    }
    reader.lex.expect(b'[')?;
    let mut first = true;
    while reader.lex.next_item(std::mem::take(&mut first), b']')? {
        let at = reader.lex;
        reader.unit.types.parse(&mut reader.lex)?;
        reader.lex.expect(b'{')?;
        let priority = reader.typed(0)?.1.bits.try_into().unwrap_or(u16::MAX);
        reader.lex.expect(b',')?;
        let function = reader.address()?.0;
        while reader.lex.next_item(false, b'}')? {
            reader.lex.skip_item()?;
        }
        let add = if list.constructors { Module::add_constructor } else { Module::add_destructor };
        add(module, function, priority).map_err(|error| at.place(error))?;
    }
    Ok(())
}
