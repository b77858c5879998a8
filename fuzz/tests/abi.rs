//! Random signatures against GCC and clang. `ABI_SIGNATURES` says how many for each test, and `ABI_SEED` which.

use proptest::test_runner::{Config, RngSeed, TestRunner};
use windlass_fuzz::abi::Compiler::{Clang, Gcc};
use windlass_fuzz::abi::{Abi, Peer, campaign};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} isn't a number")))
}

fn check(peer: Peer) {
    let count = setting("ABI_SIGNATURES", 150) as usize;
    let rng_seed = RngSeed::Fixed(setting("ABI_SEED", 0) << 8 | (peer.0 as u64) << 1 | peer.1 as u64);
    let mut random = TestRunner::new(Config { rng_seed, max_local_rejects: u32::MAX, ..Config::default() });
    campaign(peer, count, &mut random).unwrap_or_else(|failure| panic!("{failure}"));
    println!("{peer:?}: {count} signatures agree");
}

macro_rules! against {
    ($($name:ident: $abi:ident, $compiler:ident;)*) => {$(
        #[test]
        fn $name() {
            check(Peer(Abi::$abi, $compiler));
        }
    )*};
}

against! {
    system_v_gcc: SystemV, Gcc;
    system_v_clang: SystemV, Clang;
    system_v_avx_gcc: SystemVAvx, Gcc;
    system_v_avx_clang: SystemVAvx, Clang;
    windows_gcc: Windows, Gcc;
    windows_clang: Windows, Clang;
    aapcs64_gcc: Aapcs64, Gcc;
    aapcs64_clang: Aapcs64, Clang;
    apple_clang: Apple, Clang;
}
