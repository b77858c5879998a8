//! The numbers that instructions can hold, and their encodings.

/// Whether `add` and `sub` can hold a number.
#[inline]
pub(crate) fn is_imm12(number: i32) -> bool {
    number & !0xfff == 0 || number & !0xff_f000 == 0
}

/// Whether a load or a store of `bytes` bytes can hold an offset as a count of its size.
#[inline]
pub(crate) fn is_scaled_offset(offset: i32, bytes: u8) -> bool {
    offset & !(0xfff << bytes.trailing_zeros()) == 0
}

/// Whether it can hold one in bytes.
#[inline]
pub(crate) fn is_unscaled_offset(offset: i32) -> bool {
    (-256..256).contains(&offset)
}

/// The thirteen bits for a mask: a run of ones, rotated within an element that repeats through the register.
pub(crate) fn encode_mask(bits: u64, bytes: u8) -> Option<i32> {
    let bits = if bytes == 8 { bits } else { (bits & 0xffff_ffff) * 0x1_0000_0001 };
    if bits == 0 || bits == u64::MAX {
        return None;
    }
    let size = [2, 4, 8, 16, 32].into_iter().find(|&size| bits.rotate_left(size) == bits).unwrap_or(64);
    let start = (bits & !bits.rotate_left(1)).trailing_zeros();
    let ones = bits.rotate_right(start).trailing_ones();
    let (rotation, length) = ((size - start) % size, !(2 * size - 1) & 63 | (ones - 1));
    (ones * (64 / size) == bits.count_ones())
        .then_some((u32::from(size == 64) << 12 | rotation << 6 | length) as i32)
}

/// The inverse of [`encode_mask`].
pub(crate) fn decode_mask(encoded: i32, bytes: u8) -> u64 {
    let size = 1 << (encoded >> 6 & 64 | !encoded & 63).max(2).ilog2();
    let run = u64::MAX >> (63 - encoded % size);
    let repeated = (0..64).step_by(size as usize).fold(0, |bits, start| bits | run << start);
    repeated.rotate_right(encoded as u32 >> 6 & 63) & u64::MAX >> (64 - 8 * bytes)
}

/// The float that eight bits stand for.
pub(crate) fn decode_float(encoded: u8) -> f64 {
    let magnitude = f64::from(16 + encoded % 16) / 16.0 * 2f64.powi(i32::from((encoded >> 4 & 7) ^ 4) - 3);
    if encoded < 128 { magnitude } else { -magnitude }
}

/// The eight bits for a float, if it has them.
pub(crate) fn encode_float(number: f64) -> Option<u8> {
    let bits = number.to_bits();
    Some((bits >> 56 & 0x80 | bits >> 48 & 0x7f) as u8).filter(|&encoded| decode_float(encoded) == number)
}

/// How many of the low `bytes` bytes' halfwords differ from `filler`.
pub(crate) fn halfwords_other_than(bits: u64, bytes: u8, filler: u16) -> usize {
    (0..bytes / 2).filter(|index| (bits >> (16 * index)) as u16 != filler).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mask_has_its_encoding_and_no_other_number_has() {
        let masks: std::collections::BTreeSet<u64> =
            (0..1 << 13).map(|encoded| decode_mask(encoded, 8)).filter(|&mask| mask != u64::MAX).collect();
        assert_eq!(masks.len(), 5334);
        for &mask in &masks {
            assert_eq!(encode_mask(mask, 8).map(|encoded| decode_mask(encoded, 8)), Some(mask));
            assert_eq!(encode_mask(mask ^ 0x500, 8).is_some(), masks.contains(&(mask ^ 0x500)));
        }
    }

    #[test]
    fn every_float_immediate_has_its_encoding() {
        assert!((0..=255).all(|encoded| encode_float(decode_float(encoded)) == Some(encoded)));
        assert_eq!(
            [1.0, -0.125, 0.0, 0.1, 32.0].map(encode_float),
            [Some(0x70), Some(0xc0), None, None, None]
        );
    }
}
