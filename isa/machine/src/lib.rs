//! What the Windlass back ends share: legaliser, selection driver, allocator and emission.
