//! Computes keys.
//!
//! Handles differ from module to module, so none is hashed. A symbol or a signature is hashed as a
//! digest of what it means, and an alias class by its path from the root.
//!
//! The optimiser reads constant data, and follows the addresses in it to any depth. So constants that
//! point to one another form a group, and each member's digest covers the whole group. A function's key
//! covers the keys of those that it may inline. What has been inferred of a symbol is part of its digest.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use windlass_ir::{
    AliasClass, Definition, Function, ImmKind, Mem, Module, Opcode, SigId, SourceLoc, Symbol, SymbolInfo,
    Table,
};

use windlass_mid::{Argument, Inferred, ModuleOptimiser};

use super::CacheKey;
use crate::target::with_isa;
use crate::{Options, Target};

type Digest = [u8; 32];

/// Gathers what is hashed, in a form that doesn't depend on the machine.
#[derive(Default)]
struct Transcript(Vec<u8>);

macro_rules! little_endian {
    ($($method:ident($ty:ty as $wide:ty))*) => {$(
        fn $method(&mut self, number: $ty) {
            self.write(&(number as $wide).to_le_bytes());
        }
    )*};
}

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    little_endian!(write_u16(u16 as u16) write_u32(u32 as u32) write_u64(u64 as u64) write_u128(u128 as u128));
    little_endian!(write_usize(usize as u64) write_isize(isize as i32));

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

fn digest(of: impl Hash) -> Digest {
    let mut transcript = Transcript::default();
    of.hash(&mut transcript);
    blake3::hash(&transcript.0).into()
}

/// What the keys of a module's functions are made from.
pub(crate) struct Digests {
    settings: Digest,
    signatures: Table<SigId, Digest>,
    symbols: Table<Symbol, Digest>,
    classes: Table<AliasClass, Digest>,
    /// For each location of the debug info, the call that the front end has inlined it for.
    copies: Vec<SourceLoc>,
    /// The keys of the functions that others may inline.
    inlined: Table<Symbol, Digest>,
}

impl Digests {
    pub(crate) fn new(
        module: &Module,
        mid_end: Option<&ModuleOptimiser<'_>>,
        target: &Target,
        options: &Options,
    ) -> Self {
        // The rest don't change the code, or keep the cache from being used.
        let Options {
            level,
            passes: _,
            remarks: _,
            frame_pointer,
            no_red_zone,
            debug_info,
            no_unwind_tables: _,
            pinned_registers,
            canonical_nans: _,
            listing: _,
            threads: _,
            time_passes: _,
            self_check: _,
            count_rewrites: _,
            fuel,
            cache: _,
        } = *options;
        let machine = (target.triple().to_string(), with_isa!(target, isa => isa.features().bits()));
        let passes = mid_end.map(|mid_end| mid_end.pipeline().to_string());
        let settings = digest((
            env!("CARGO_PKG_VERSION"),
            machine,
            level as u8,
            passes,
            frame_pointer,
            no_red_zone,
            debug_info,
            pinned_registers,
            fuel,
        ));
        let (mut signatures, mut symbols) = (Table::default(), Table::default());
        signatures
            .extend((0..module.signature_count() as u32).map(|id| digest(&module[SigId::from_u32(id)])));
        let inferred = mid_end.and_then(ModuleOptimiser::inferred);
        symbols.extend(module.symbols().map(|symbol| declaration(module, inferred, symbol, &signatures)));
        if mid_end.is_some() {
            add_contents(module, inferred, &mut symbols);
        }
        let mut digests = Self {
            settings,
            copies: copies(module),
            signatures,
            symbols,
            classes: classes(module),
            inlined: Table::default(),
        };
        if let Some(graph) = mid_end.and_then(ModuleOptimiser::graph) {
            digests.inlined.reset(module.symbols().len(), Digest::default());
            for &symbol in graph.bottom_up().iter().filter(|&&symbol| graph.is_candidate(symbol)) {
                let key = module.body(symbol).map(|body| *digests.key(mid_end, symbol, body).as_bytes());
                digests.inlined[symbol] = digest((key, digests.symbols[symbol], graph.has_one_use(symbol)));
            }
        }
        digests
    }

    pub(crate) fn key(
        &self,
        mid_end: Option<&ModuleOptimiser<'_>>,
        symbol: Symbol,
        function: &Function,
    ) -> CacheKey {
        let out = &mut Transcript::default();
        for argument in
            mid_end.and_then(ModuleOptimiser::inferred).map_or(&[][..], |known| known.arguments(symbol))
        {
            match *argument {
                Argument::Bits(bits) => (1_u8, bits).hash(out),
                Argument::Address(symbol) => (2_u8, self.symbols[symbol]).hash(out),
                Argument::Absent | Argument::Varies => 0_u8.hash(out),
            }
        }
        if let Some(graph) = mid_end.and_then(ModuleOptimiser::graph) {
            (graph.is_recursive(symbol), graph.candidates(symbol).len()).hash(out);
            graph.candidates(symbol).iter().for_each(|&callee| self.inlined[callee].hash(out));
        }
        // Two functions with one body differ in which of them it calls.
        function.values().position(|value| function.as_symbol(value) == Some(symbol)).hash(out);
        (self.settings, self.signatures[function.signature], function.heat, function.value_count()).hash(out);
        for value in function.values() {
            let inst = &function[value];
            (inst.op as u8, inst.ty, inst.flags().bits(), function.operands(value)).hash(out);
            match inst.op.info().imm {
                _ if inst.op == Opcode::Const => function.const_bits(value).hash(out),
                ImmKind::None => {}
                // An instruction that is in no block hasn't been verified.
                ImmKind::Symbol => self.symbols.lookup(inst.imm()).hash(out),
                ImmKind::SigId => self.signatures.lookup(inst.imm()).hash(out),
                ImmKind::Mem => {
                    let mem: Mem = inst.imm();
                    (mem.in_class(AliasClass::ANY), self.classes.lookup(mem.class())).hash(out);
                }
                _ => inst.imm::<u32>().hash(out),
            }
        }
        function.block_count().hash(out);
        for block in function.blocks() {
            (function.params(block), function.insts(block), function.edges(block).len()).hash(out);
            function
                .edges(block)
                .iter()
                .for_each(|edge| (edge.target, edge.weight, function.list(edge.args)).hash(out));
        }
        function.slots.iter().for_each(|slot| (slot.size, slot.align).hash(out));
        (function.origins(), function.history()).hash(out);
        if let Some(history) = function.history() {
            history.inlinings.iter().for_each(|call| self.symbols[call.callee].hash(out));
            history
                .assignments
                .iter()
                .for_each(|assignment| self.copies.get(assignment.loc.0 as usize).hash(out));
        }
        CacheKey(blake3::hash(&out.0))
    }
}

fn copies(module: &Module) -> Vec<SourceLoc> {
    let locations = (1..).map_while(|number| module.debug().location(SourceLoc(number)));
    [SourceLoc::default()].into_iter().chain(locations.map(|location| location.inlined_at)).collect()
}

/// Classes with one parent and one name are told apart by their order.
fn classes(module: &Module) -> Table<AliasClass, Digest> {
    let (mut classes, mut namesakes) = (Table::default(), FxHashMap::default());
    classes.push(Digest::default());
    while let Some((parent, name)) = module.alias_class(AliasClass::from_u32(classes.len() as u32)) {
        let earlier = *namesakes.entry((parent, name)).and_modify(|count| *count += 1).or_insert(0_u32);
        let own = digest((classes[parent], name, earlier));
        classes.push(own);
    }
    classes
}

fn declaration(
    module: &Module,
    inferred: Option<&Inferred>,
    symbol: Symbol,
    signatures: &Table<SigId, Digest>,
) -> Digest {
    let SymbolInfo { name, signature, linkage, visibility, preemptible, thread_local, code_align, .. } =
        &module[symbol];
    let definition = match module.definition(symbol) {
        Definition::Function(_) => (1, "", 0, 0, false),
        Definition::Data(data) => (2, "", data.size, data.align, data.writable),
        Definition::Alias { target, offset } => (3, module[*target].name.as_str(), *offset, 0, false),
        _ => (0_u8, "", 0, 0, false),
    };
    digest((
        name,
        signature.map(|id| signatures[id]),
        linkage,
        visibility,
        preemptible,
        thread_local,
        code_align,
        definition,
        inferred.map(|inferred| inferred.facts(symbol)),
    ))
}

fn add_contents(module: &Module, inferred: Option<&Inferred>, symbols: &mut Table<Symbol, Digest>) {
    let constant = |symbol| match module.definition(symbol) {
        Definition::Data(data)
            if !data.writable || inferred.is_some_and(|known| known.is_read_only(symbol)) =>
        {
            Some(data)
        }
        _ => None,
    };
    let constants = || module.symbols().filter_map(|symbol| Some((symbol, constant(symbol)?)));
    let mut leaders = Table::default();
    leaders.extend(module.symbols());
    for (symbol, data) in constants() {
        for reloc in data.relocs.iter().filter(|reloc| constant(reloc.symbol).is_some()) {
            let [one, other] = [symbol, reloc.symbol].map(|member| leader(&mut leaders, member));
            leaders[one] = other;
        }
    }
    let mut groups: Table<Symbol, Digest> = Table::default();
    groups.reset(symbols.len(), Digest::default());
    // The order of declaration mustn't matter.
    let mut by_name: Vec<_> = constants().collect();
    by_name.sort_unstable_by_key(|&(symbol, _)| &module[symbol].name);
    for (symbol, data) in by_name {
        let relocs: Vec<_> = data
            .relocs
            .iter()
            .map(|reloc| (reloc.offset, reloc.kind, reloc.addend, symbols[reloc.symbol]))
            .collect();
        let group = &mut groups[leader(&mut leaders, symbol)];
        *group = digest((*group, symbols[symbol], blake3::hash(&data.bytes).as_bytes(), relocs));
    }
    for (symbol, _) in constants() {
        symbols[symbol] = digest((symbols[symbol], groups[leader(&mut leaders, symbol)]));
    }
}

fn leader(leaders: &mut Table<Symbol, Symbol>, mut member: Symbol) -> Symbol {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}
