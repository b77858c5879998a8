//! The checks on signatures, declarations and data.

use super::ensure;
use crate::{
    Data, DataRelocKind, EntityRef, Error, ErrorKind, Layout, Module, Param, Passing, Result, Signature,
    SymbolInfo, Type, limits,
};

pub(crate) fn signature(signature: &Signature) -> Result<()> {
    ensure!(
        signature.named_params.is_none()
            || !matches!(signature.conv, crate::CallConv::Tail | crate::CallConv::PreserveAll),
        "a `{}` function can't be variadic",
        signature.conv.name()
    );
    let count = signature.params.len();
    limits::check(count, limits::PARAMETERS, "parameters")?;
    limits::check(signature.results.len(), limits::PARAMETERS, "results")?;
    ensure!(
        signature.named_params.is_none_or(|named| named as usize <= count),
        "the signature names more parameters than its {count}"
    );
    for (number, param) in (1..).zip(&signature.params) {
        check_param("parameter", number, param)?;
        let returns = matches!(param.passing, Passing::AggregateResult(_));
        ensure!(
            !returns || number == 1 && signature.results.is_empty() && signature.named_params != Some(0),
            "only the first parameter of a function without results can be an aggregate result"
        );
        ensure!(
            param.passing != Passing::Sret
                || !matches!(signature.params[0].passing, Passing::AggregateResult(_)),
            "parameter {number} is `sret`, but the function already has an aggregate result"
        );
        if returns || matches!(param.passing, Passing::Aggregate(_)) {
            check_layout(number, signature.layout(param.passing))?;
        }
    }
    for (number, result) in (1..).zip(&signature.results) {
        check_param("result", number, result)?;
        let by_address = !matches!(result.passing, Passing::Direct | Passing::Zext | Passing::Sext);
        ensure!(
            !by_address,
            "result {number} is `byval`, `sret` or an aggregate, which only a parameter can be"
        );
    }
    Ok(())
}

fn check_layout(number: usize, layout: Option<&Layout>) -> Result<()> {
    let layout = layout
        .ok_or_else(|| Error::invalid(format!("the signature has no layout for parameter {number}")))?;
    let (size, align) = (layout.size(), layout.align());
    if size.max(align) > Layout::MAX_SIZE {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("the aggregate of parameter {number} is over 512 MiB"),
        ));
    }
    ensure!(
        align.is_power_of_two() && layout.natural_align().is_power_of_two() && size.is_multiple_of(align),
        "the alignment of parameter {number} isn't a power of two that divides its size"
    );
    let fits = |&(offset, ty): &(u32, Type)| ty != Type::VOID && offset.saturating_add(ty.bytes()) <= size;
    ensure!(
        layout.scalars().iter().all(fits),
        "a scalar of parameter {number} is void or outside its aggregate"
    );
    Ok(())
}

fn check_param(noun: &str, number: usize, &Param { ty, passing, facts }: &Param) -> Result<()> {
    ensure!(ty != Type::VOID, "{noun} {number} is void");
    match passing {
        Passing::Direct => {}
        Passing::Zext | Passing::Sext => {
            ensure!(ty.is_int() && !ty.is_vector(), "{noun} {number} is {ty}, which can't be extended")
        }
        Passing::ByVal { .. } | Passing::Sret | Passing::Aggregate(_) | Passing::AggregateResult(_) => {
            ensure!(ty == Type::PTR, "{noun} {number} is {ty}, but `byval`, `sret` and aggregates need a ptr")
        }
    }
    let copy_align = if let Passing::ByVal { align, .. } = passing { align } else { 1 };
    ensure!(
        copy_align.is_power_of_two() && facts.align.count_ones() <= 1,
        "the alignment of {noun} {number} isn't a power of two"
    );
    ensure!(
        facts.range.is_none_or(|(start, end)| ty.is_int() && start | end <= ty.mask()),
        "the range of {noun} {number} isn't one of {ty}"
    );
    Ok(())
}

pub(crate) fn declaration(module: &Module, info: &SymbolInfo) -> Result<()> {
    let is_name = |name: &str| !name.is_empty() && !name.contains('\0');
    ensure!(is_name(&info.name), "a symbol's name can't be empty or hold a NUL");
    ensure!(info.section.as_deref().is_none_or(is_name), "a section's name can't be empty or hold a NUL");
    match info.signature {
        Some(id) => {
            ensure!(id.index() < module.signature_count(), "the signature is from another module");
            ensure!(!info.thread_local, "a function can't be thread-local");
            ensure!(info.code_align.count_ones() <= 1, "the alignment isn't a power of two");
            limit_alignment(info.code_align, SymbolInfo::MAX_CODE_ALIGN)?;
        }
        None => ensure!(info.code_align == 0, "data takes its alignment from its definition"),
    }
    Ok(())
}

fn limit_alignment(align: u32, limit: u32) -> Result<()> {
    if align > limit {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("the alignment is {align}, and the limit is {limit}"),
        ));
    }
    Ok(())
}

/// Checks data whose relocations are sorted by offset.
pub(crate) fn data(module: &Module, info: &SymbolInfo, data: &Data) -> Result<()> {
    ensure!(info.signature.is_none(), "it is declared as a function, so it can't hold data");
    ensure!(data.align.is_power_of_two(), "the alignment is {}, not a power of two", data.align);
    limit_alignment(data.align, Data::MAX_ALIGN)?;
    ensure!(
        data.bytes.len() as u64 <= data.size,
        "it has {} bytes, but a size of {}",
        data.bytes.len(),
        data.size
    );
    let mut end = 0;
    for reloc in &data.relocs {
        let offset = reloc.offset;
        ensure!(offset >= end, "the address at offset {offset} overlaps the one before it");
        end = offset.saturating_add(reloc.kind.size());
        ensure!(end <= data.size, "the address at offset {offset} goes past the size of {}", data.size);
        ensure!(
            reloc.kind == DataRelocKind::Absolute || i32::try_from(reloc.addend).is_ok(),
            "what is added to the relative address at offset {offset} doesn't fit its 4 bytes"
        );
        let target = module.symbol(reloc.symbol)?;
        ensure!(!target.thread_local, "`{}` is thread-local, so its address isn't a constant", target.name);
    }
    if end.max(data.bytes.len() as u64) > Data::MAX_INITIALISED {
        return Err(Error::new(ErrorKind::Limit, "a data object has at most 2 GiB before its final zeros"));
    }
    Ok(())
}
