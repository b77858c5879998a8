//! Gives every symbol an address, and data its contents.

use super::memory::State;
use super::value::Lane;
use super::{Interpreter, Stop, libc};
use crate::{Data, DataRelocKind, Definition, Error, ErrorKind, Linkage, Result, Symbol, Type};

impl Interpreter<'_> {
    pub(super) fn place_symbols(&mut self) -> Result<()> {
        let module = self.module;
        let refusal = |stop: Stop, symbol: Symbol| {
            Error::new(ErrorKind::Limit, stop.cause()).in_symbol(&module[symbol].name)
        };
        for symbol in module.symbols() {
            let address = self.place(symbol).map_err(|stop| refusal(stop, symbol))?;
            self.addresses.push(address);
        }
        for symbol in module.symbols() {
            if let Definition::Alias { target, offset } = *module.definition(symbol) {
                self.addresses[symbol] = self.addresses[target].offset(offset);
            }
            // Other modules could have taken the address.
            if module[symbol].linkage != Linkage::Local {
                self.memory.expose(self.addresses[symbol]);
            }
        }
        for symbol in module.symbols() {
            if let Definition::Data(data) = module.definition(symbol) {
                self.initialise(self.addresses[symbol], data).map_err(|stop| refusal(stop, symbol))?;
            }
        }
        Ok(())
    }

    fn place(&mut self, symbol: Symbol) -> Result<Lane, Stop> {
        let info = &self.module[symbol];
        let address = match self.module.definition(symbol) {
            Definition::Data(data) => return self.memory.allocate(data.size, data.align, 0, State::Writable),
            Definition::Alias { .. } => return Ok(Lane::default()),
            Definition::None if info.signature.is_none() && libc::is_stream(&info.name) => {
                return self.stream_variable(&info.name);
            }
            Definition::None if info.linkage == Linkage::Weak && libc::lookup(&info.name).is_none() => {
                return Ok(Lane::default());
            }
            _ => self.memory.allocate(0, info.code_align.max(16), 0, State::Missing(info.name[..].into()))?,
        };
        if info.signature.is_some() {
            self.functions_by_address.insert(address.address(), symbol);
        }
        Ok(address)
    }

    fn initialise(&mut self, base: Lane, data: &Data) -> Result<(), Stop> {
        self.memory.write_bytes(base, &data.bytes)?;
        for reloc in &data.relocs {
            let (field, target) =
                (base.offset(reloc.offset), self.addresses[reloc.symbol].offset(reloc.addend as u64));
            match reloc.kind {
                DataRelocKind::Absolute => self.memory.store_scalar(Type::PTR, field, target)?,
                DataRelocKind::Relative => {
                    let distance = i32::try_from(target.address().wrapping_sub(field.address()) as i64);
                    let distance =
                        distance.map_err(|_| Stop::unsupported("a relative address doesn't fit 32 bits"))?;
                    self.memory.expose(target);
                    self.memory.write_bytes(field, &distance.to_le_bytes())?;
                }
            }
        }
        if let Some(id) = base.origin.filter(|_| !data.writable) {
            self.memory.object_mut(id).state = State::ReadOnly;
        }
        Ok(())
    }
}
