// The instruction table: a row for each instruction, under the form of its operands.
// `table.rs` says what the forms and the words of a row mean.
rows! {
    Shifted {
        Add "add" sf(0x0b00_0000);
        Adds "adds" sf(0x2b00_0000).sets_flags();
        Sub "sub" sf(0x4b00_0000);
        Subs "subs" sf(0x6b00_0000).sets_flags();
        And "and" sf(0x0a00_0000);
        Bic "bic" sf(0x0a20_0000);
        Orr "orr" sf(0x2a00_0000);
        Orn "orn" sf(0x2a20_0000);
        Eor "eor" sf(0x4a00_0000);
        Eon "eon" sf(0x4a20_0000);
        Ands "ands" sf(0x6a00_0000).sets_flags();
    }
    Extended {
        AddExt "add" sf(0x0b20_0000);
        SubExt "sub" sf(0x4b20_0000);
        SubsExt "subs" sf(0x6b20_0000).sets_flags();
    }
    ArithImm {
        AddImm "add" sf(0x1100_0000);
        AddsImm "adds" sf(0x3100_0000).sets_flags();
        SubImm "sub" sf(0x5100_0000);
        SubsImm "subs" sf(0x7100_0000).sets_flags();
    }
    LogicalImm {
        AndImm "and" sf(0x1200_0000);
        OrrImm "orr" sf(0x3200_0000);
        EorImm "eor" sf(0x5200_0000);
        AndsImm "ands" sf(0x7200_0000).sets_flags();
    }
    Bitfield {
        Sbfm "sbfm" sf_n(0x1300_0000);
        Ubfm "ubfm" sf_n(0x5300_0000);
    }
    Insert {
        Bfm "bfm" sf_n(0x3300_0000);
    }
    Extract {
        Extr "extr" sf_n(0x1380_0000);
    }
    Wide {
        Movn "movn" sf(0x1280_0000);
        Movz "movz" sf(0x5280_0000);
        Movk "movk" sf(0x7280_0000);
    }
    Unary {
        Rbit "rbit" sf(0x5ac0_0000);
        Rev16 "rev16" sf(0x5ac0_0400);
        Rev32 "rev" sf(0x5ac0_0800).only(4);
        Rev64 "rev" sf(0x5ac0_0c00).only(8);
        Clz "clz" sf(0x5ac0_1000);
    }
    Binary {
        Adc "adc" sf(0x1a00_0000).reads_flags();
        Sbc "sbc" sf(0x5a00_0000).reads_flags();
        Udiv "udiv" sf(0x1ac0_0800).takes(12);
        Sdiv "sdiv" sf(0x1ac0_0c00).takes(12);
        Lslv "lslv" sf(0x1ac0_2000);
        Lsrv "lsrv" sf(0x1ac0_2400);
        Asrv "asrv" sf(0x1ac0_2800);
        Rorv "rorv" sf(0x1ac0_2c00);
        Smulh "smulh" sf(0x1b40_7c00).only(8).takes(4);
        Umulh "umulh" sf(0x1bc0_7c00).only(8).takes(4);
    }
    Multiply {
        Madd "madd" sf(0x1b00_0000);
        Msub "msub" sf(0x1b00_8000);
        Smaddl "smaddl" sf(0x1b20_0000).only(8).operands(LONG_MULTIPLY);
        Umaddl "umaddl" sf(0x1ba0_0000).only(8).operands(LONG_MULTIPLY);
        Smsubl "smsubl" sf(0x1b20_8000).only(8).operands(LONG_MULTIPLY);
        Umsubl "umsubl" sf(0x1ba0_8000).only(8).operands(LONG_MULTIPLY);
    }
    Chained {
        Ccmp "ccmp" sf(0x7a40_0000).reads_flags().sets_flags();
        CcmpImm "ccmp" sf(0x7a40_0800).operands(&[int(N, 5), Field::Imm5, Field::Nzcv, Field::Cond(12)]).reads_flags().sets_flags();
    }
    Choose {
        Csel "csel" sf(0x1a80_0000).reads_flags();
        Csinc "csinc" sf(0x1a80_0400).reads_flags();
        Csinv "csinv" sf(0x5a80_0000).reads_flags();
        Csneg "csneg" sf(0x5a80_0400).reads_flags();
    }
    Load {
        Ldr "ldr#" sized(0x3840_0000, Sizing::Access);
        Ldrsb "ldrsb" sized(0x3880_0000, Sizing::SignedAccess).accesses(1);
        Ldrsh "ldrsh" sized(0x7880_0000, Sizing::SignedAccess).accesses(2);
        Ldrsw "ldrsw" fixed(0xb880_0000).only(8).accesses(4);
        LdrFloat "ldr" sized(0x3c40_0000, Sizing::FloatAccess).operands(&[float(D, 0), Field::Address]);
    }
    Store {
        Str "str#" sized(0x3800_0000, Sizing::Access);
        StrFloat "str" sized(0x3c00_0000, Sizing::FloatAccess).operands(&[float(A, 0), Field::Address]);
        Prefetch "prfm" fixed(0xf980_0000).operands(&[Field::Text("pldl1keep"), Field::Base]);
    }
    // Pairs are made after allocation, from accesses that lie close together.
    Pair {
        Ldp "ldp" sf(0x2840_0000);
        Ldpsw "ldpsw" fixed(0x6840_0000).only(8).accesses(4);
        Stp "stp" sf(0x2800_0000);
        LdpFloat "ldp" sized(0x2c40_0000, Sizing::FloatPair).operands(FLOAT_PAIR);
        StpFloat "stp" sized(0x2c00_0000, Sizing::FloatPair).operands(FLOAT_PAIR);
    }
    Ordered {
        Ldar "ldar#" sized(0x08df_fc00, Sizing::Access).operands(&[int(D, 0), Field::Base]);
        Stlr "stlr#" sized(0x089f_fc00, Sizing::Access).operands(&[int(A, 0), Field::Base]);
        Ldaxr "ldaxr#" sized(0x085f_fc00, Sizing::Access).operands(&[int(D, 0), Field::Base]);
        Stlxr "stlxr#" sized(0x0800_fc00, Sizing::Access).operands(&[w(D, 16), int(A, 0), Field::Base]);
        Ldaxp "ldaxp" fixed(0xc87f_8000).operands(&[x(D, 0), x(A, 10), Field::Base]);
        Stlxp "stlxp" fixed(0xc820_8000).operands(&[w(D, 16), x(M, 0), x(A, 10), Field::Base]);
        Casal "casal#" lse(0x08e0_fc00).operands(&[int(D, 16), int(M, 0), Field::Base]).tied(A);
    }
    Atomic {
        Ldaddal "ldaddal#" lse(0x38e0_0000);
        Ldclral "ldclral#" lse(0x38e0_1000);
        Ldeoral "ldeoral#" lse(0x38e0_2000);
        Ldsetal "ldsetal#" lse(0x38e0_3000);
        Ldsmaxal "ldsmaxal#" lse(0x38e0_4000);
        Ldsminal "ldsminal#" lse(0x38e0_5000);
        Ldumaxal "ldumaxal#" lse(0x38e0_6000);
        Lduminal "lduminal#" lse(0x38e0_7000);
        Swpal "swpal#" lse(0x38e0_8000);
    }
    // Loops round an exclusive load and store.
    Exclusive {
        /// Applies the `Shifted` row whose number is in the last slot; with `Orn`, exchanges.
        UpdateLoop "" pseudo();
        /// Stores the last register if memory holds the one before it, zero-extended.
        CompareLoop "" pseudo().sets_flags();
    }
    FloatUnary {
        Fabs "fabs" scalar(0x1e20_c000);
        Fneg "fneg" scalar(0x1e21_4000);
        Fsqrt "fsqrt" scalar(0x1e21_c000).takes(12);
        Frintn "frintn" scalar(0x1e24_4000);
        Frintp "frintp" scalar(0x1e24_c000);
        Frintm "frintm" scalar(0x1e25_4000);
        Frintz "frintz" scalar(0x1e25_c000);
        HalfToSingle "fcvt" fixed(0x1ee2_4000).operands(&[view(D, 0, 4), view(N, 5, 2)]);
        HalfToDouble "fcvt" fixed(0x1ee2_c000).operands(&[view(D, 0, 8), view(N, 5, 2)]);
        SingleToHalf "fcvt" fixed(0x1e23_c000).operands(&[view(D, 0, 2), view(N, 5, 4)]);
        SingleToDouble "fcvt" fixed(0x1e22_c000).operands(&[view(D, 0, 8), view(N, 5, 4)]);
        DoubleToHalf "fcvt" fixed(0x1e63_c000).operands(&[view(D, 0, 2), view(N, 5, 8)]);
        DoubleToSingle "fcvt" fixed(0x1e62_4000).operands(&[view(D, 0, 4), view(N, 5, 8)]);
        SignedToSingle "scvtf" sf(0x1e22_0000).operands(&[view(D, 0, 4), int(N, 5)]);
        SignedToDouble "scvtf" sf(0x1e62_0000).operands(&[view(D, 0, 8), int(N, 5)]);
        UnsignedToSingle "ucvtf" sf(0x1e23_0000).operands(&[view(D, 0, 4), int(N, 5)]);
        UnsignedToDouble "ucvtf" sf(0x1e63_0000).operands(&[view(D, 0, 8), int(N, 5)]);
        FloatOfBits "fmov" sf_n(0x1e27_0000).operands(&[float(D, 0), int(N, 5)]);
        Cnt "cnt" fixed(0x0e20_5800).operands(&[lanes(D, 0, "8b"), lanes(N, 5, "8b")]);
        Addv "addv" fixed(0x0e31_b800).operands(&[view(D, 0, 1), lanes(N, 5, "8b")]);
        FloatZero "movi" fixed(0x6f00_e400).operands(&[lanes(D, 0, "2d"), Field::Text("#0")]);
        FloatImm "fmov" scalar(0x1e20_1000).operands(&[float(D, 0), Field::FloatImm]);
    }
    FromFloat {
        SingleToSigned "fcvtzs" sf(0x1e38_0000).operands(&[int(D, 0), view(N, 5, 4)]);
        DoubleToSigned "fcvtzs" sf(0x1e78_0000).operands(&[int(D, 0), view(N, 5, 8)]);
        SingleToUnsigned "fcvtzu" sf(0x1e39_0000).operands(&[int(D, 0), view(N, 5, 4)]);
        DoubleToUnsigned "fcvtzu" sf(0x1e79_0000).operands(&[int(D, 0), view(N, 5, 8)]);
        BitsOfFloat "fmov" sf_n(0x1e26_0000);
    }
    FloatBinary {
        Fmul "fmul" scalar(0x1e20_0800);
        Fdiv "fdiv" scalar(0x1e20_1800).takes(12);
        Fadd "fadd" scalar(0x1e20_2800);
        Fsub "fsub" scalar(0x1e20_3800);
        Fmax "fmax" scalar(0x1e20_4800);
        Fmin "fmin" scalar(0x1e20_5800);
        Fnmul "fnmul" scalar(0x1e20_8800);
        Fcsel "fcsel" scalar(0x1e20_0c00).operands(&[float(D, 0), float(N, 5), float(M, 16), Field::Cond(12)]).reads_flags();
        /// As `fcsel` for a whole register, by a branch round a move.
        FloatPick "" pseudo().tied(M).reads_flags();
    }
    Fused {
        Fmadd "fmadd" scalar(0x1f00_0000);
        Fmsub "fmsub" scalar(0x1f00_8000);
    }
    FloatCompare {
        Fcmp "fcmp" scalar(0x1e20_2000).sets_flags();
        FcmpZero "fcmp" scalar(0x1e20_2008).operands(&[float(N, 5), Field::Text("#0.0")]).sets_flags();
    }
    // These refer to a label, and relaxation encodes them.
    Near {
        B "b" fixed(0x1400_0000).operands(&[Field::Target(26, 0)]);
        BCond "b.*" fixed(0x5400_0000).operands(&[Field::Cond(0), Field::Target(19, 5)]).reads_flags();
        Cbz "cbz" sf(0x3400_0000).operands(&[int(N, 0), Field::Target(19, 5)]);
        Cbnz "cbnz" sf(0x3500_0000).operands(&[int(N, 0), Field::Target(19, 5)]);
        Tbz "tbz" fixed(0x3600_0000).operands(&[Field::TestedBit, Field::Target(14, 5)]);
        Tbnz "tbnz" fixed(0x3700_0000).operands(&[Field::TestedBit, Field::Target(14, 5)]);
        Adr "adr" fixed(0x1000_0000).operands(&[x(D, 0), Field::Target(19, 5)]);
        LdrWordLiteral "ldr" fixed(0x5800_0000).operands(&[x(D, 0), Field::Target(19, 5)]);
        LdrLiteral "ldr" sized(0x1c00_0000, Sizing::FloatPair).operands(&[float(D, 0), Field::Target(19, 5)]);
    }
    Linked {
        Bl "bl" fixed(0x9400_0000).operands(&[Field::Symbol(Reference::Call)]);
        TailCall "b" fixed(0x1400_0000).operands(&[Field::Symbol(Reference::Call)]);
        Adrp "adrp" fixed(0x9000_0000).operands(&[x(D, 0), Field::Symbol(Reference::Page)]);
        AddLow "add" fixed(0x9100_0000).operands(&[int_or_sp(D, 0), int_or_sp(N, 5), Field::Symbol(Reference::Add)]);
        LdrLow "ldr" fixed(0xf940_0000).operands(&[x(D, 0), Field::Symbol(Reference::Load)]);
        BlrDescriptor "blr" fixed(0xd63f_0000).operands(&[x(N, 5), Field::Symbol(Reference::Mark)]);
    }
    Control {
        Br "br" fixed(0xd61f_0000).operands(&[x(N, 5)]);
        Blr "blr" fixed(0xd63f_0000).operands(&[x(N, 5)]);
        Ret "ret" fixed(0xd65f_03c0);
        Udf "udf #0" fixed(0);
        Nop "nop" fixed(0xd503_201f);
        Dmb "dmb ish" fixed(0xd503_3bbf);
        DmbLoads "dmb ishld" fixed(0xd503_39bf);
        ThreadPointer "mrs" fixed(0xd53b_d040).operands(&[x(D, 0), Field::Text("tpidr_el0")]);
    }
    // Each of these gives one register from the one in slot 1, if any, and the last two slots.
    Compute {
        /// The 64 bits in the last two slots, low half first.
        Constant "" pseudo();
        FloatConstant "" pseudo();
        /// A register or a place in the frame, plus the last slot.
        AddressOf "" pseudo();
        /// The symbol or the table entry in the last slot, plus the slot before.
        SymbolAddress "" pseudo();
        /// Takes as many bytes from the stack as its operand says, and gives their address.
        Alloca "" pseudo().sets_flags();
    }
    // The rest are on vectors, and their names start with `V`.
    Lanewise {
        Vadd "add" any_lanes(0x4e20_8400);
        Vsub "sub" any_lanes(0x6e20_8400);
        Vsqadd "sqadd" any_lanes(0x4e20_0c00);
        Vuqadd "uqadd" any_lanes(0x6e20_0c00);
        Vsqsub "sqsub" any_lanes(0x4e20_2c00);
        Vuqsub "uqsub" any_lanes(0x6e20_2c00);
        Vcmeq "cmeq" any_lanes(0x6e20_8c00);
        Vcmgt "cmgt" any_lanes(0x4e20_3400);
        Vcmge "cmge" any_lanes(0x4e20_3c00);
        Vcmhi "cmhi" any_lanes(0x6e20_3400);
        Vcmhs "cmhs" any_lanes(0x6e20_3c00);
        Vsshl "sshl" any_lanes(0x4e20_4400);
        Vushl "ushl" any_lanes(0x6e20_4400);
        Vaddp "addp" any_lanes(0x4e20_bc00);
        Vzip1 "zip1" any_lanes(0x4e00_3800);
        Vzip2 "zip2" any_lanes(0x4e00_7800);
        Vuzp1 "uzp1" any_lanes(0x4e00_1800);
        Vuzp2 "uzp2" any_lanes(0x4e00_5800);
        Vtrn1 "trn1" any_lanes(0x4e00_2800);
        Vtrn2 "trn2" any_lanes(0x4e00_6800);
        Vmul "mul" small_lanes(0x4e20_9c00);
        Vsmax "smax" small_lanes(0x4e20_6400);
        Vumax "umax" small_lanes(0x6e20_6400);
        Vsmin "smin" small_lanes(0x4e20_6c00);
        Vumin "umin" small_lanes(0x6e20_6c00);
        Vsabd "sabd" small_lanes(0x4e20_7400);
        Vuabd "uabd" small_lanes(0x6e20_7400);
        Vurhadd "urhadd" small_lanes(0x6e20_1400);
        Vand "and" bytes(0x4e20_1c00);
        Vbic "bic" bytes(0x4e60_1c00);
        Vorr "orr" bytes(0x4ea0_1c00);
        Vorn "orn" bytes(0x4ee0_1c00);
        Veor "eor" bytes(0x6e20_1c00);
        Vfadd "fadd" floats(0x4e20_d400);
        Vfsub "fsub" floats(0x4ea0_d400);
        Vfmul "fmul" floats(0x6e20_dc00);
        Vfdiv "fdiv" floats(0x6e20_fc00);
        Vfmax "fmax" floats(0x4e20_f400);
        Vfmin "fmin" floats(0x4ea0_f400);
        Vfcmeq "fcmeq" floats(0x4e20_e400);
        Vfcmge "fcmge" floats(0x6e20_e400);
        Vfcmgt "fcmgt" floats(0x6ea0_e400);
        Vext "ext" bytes(0x6e00_0000).operands(&[whole(D, 0), whole(N, 5), whole(M, 16), Field::ByteOffset]);
        Vtbl "tbl" bytes(0x4e00_0000).operands(&[whole(D, 0), Field::Table, whole(M, 16)]);
    }
    // These also read their result's register, from slot 3.
    Accumulate {
        Vmla "mla" small_lanes(0x4e20_9400);
        Vmls "mls" small_lanes(0x6e20_9400);
        Vfmla "fmla" floats(0x4e20_cc00);
        Vfmls "fmls" floats(0x4ea0_cc00);
        Vbsl "bsl" bytes(0x6e60_1c00);
        Vtbx "tbx" bytes(0x4e00_1000).operands(&[whole(D, 0), Field::Table, whole(M, 16)]);
    }
    ShiftAccumulate {
        Vssra "ssra" in_fields(0x4f00_1400);
        Vusra "usra" in_fields(0x6f00_1400);
    }
    LongAccumulate {
        Vsmlal "smlal^" small_lanes(0x0e20_8000);
        Vumlal "umlal^" small_lanes(0x2e20_8000);
    }
    // Into the lower half there is nothing to keep, and slot 3 is empty.
    Narrow {
        Vxtn "xtn^" small_lanes(0x0e21_2800);
        Vsqxtn "sqxtn^" small_lanes(0x0e21_4800);
        Vuqxtn "uqxtn^" small_lanes(0x2e21_4800);
        Vsqxtun "sqxtun^" small_lanes(0x2e21_2800);
        Vshrn "shrn^" in_fields(0x0f00_8400).lanes_of(1 | 2 | 4).operands(&[half(D, 0), wide(N, 5), Field::RightShift]);
        VfcvtnHalves "fcvtn^" in_fields(0x0e21_6800).lanes_of(2);
        Vfcvtn "fcvtn^" in_fields(0x0e61_6800).lanes_of(4);
    }
    LanesUnary {
        Vabs "abs" any_lanes(0x4e20_b800);
        Vneg "neg" any_lanes(0x6e20_b800);
        Vclz "clz" small_lanes(0x6e20_4800);
        Vrev64 "rev64" small_lanes(0x4e20_0800);
        Vrev32 "rev32" any_lanes(0x6e20_0800).lanes_of(1 | 2);
        Vrev16 "rev16" bytes(0x4e20_1800);
        Vcnt "cnt" bytes(0x4e20_5800);
        Vnot "not" bytes(0x6e20_5800);
        Vrbit "rbit" bytes(0x6e60_5800);
        Vfabs "fabs" floats(0x4ea0_f800);
        Vfneg "fneg" floats(0x6ea0_f800);
        Vfsqrt "fsqrt" floats(0x6ea1_f800);
        Vfrintn "frintn" floats(0x4e21_8800);
        Vfrintm "frintm" floats(0x4e21_9800);
        Vfrintp "frintp" floats(0x4ea1_8800);
        Vfrintz "frintz" floats(0x4ea1_9800);
        Vscvtf "scvtf" floats(0x4e21_d800);
        Vucvtf "ucvtf" floats(0x6e21_d800);
        Vfcvtzs "fcvtzs" floats(0x4ea1_b800);
        Vfcvtzu "fcvtzu" floats(0x6ea1_b800);
        Vuaddlp "uaddlp" small_lanes(0x6e20_2800).operands(&[wide(D, 0), whole(N, 5)]);
    }
    LanesShift {
        Vshl "shl" in_fields(0x4f00_5400).operands(&[whole(D, 0), whole(N, 5), Field::LeftShift]);
        Vsshr "sshr" in_fields(0x4f00_0400);
        Vushr "ushr" in_fields(0x6f00_0400);
    }
    Long {
        Vsaddl "saddl^" small_lanes(0x0e20_0000);
        Vuaddl "uaddl^" small_lanes(0x2e20_0000);
        Vssubl "ssubl^" small_lanes(0x0e20_2000);
        Vusubl "usubl^" small_lanes(0x2e20_2000);
        Vsmull "smull^" small_lanes(0x0e20_c000);
        Vumull "umull^" small_lanes(0x2e20_c000);
        Vuabdl "uabdl^" small_lanes(0x2e20_7000);
        Vsaddw "saddw^" small_lanes(0x0e20_1000).operands(&[wide(D, 0), wide(N, 5), half(M, 16)]);
        Vuaddw "uaddw^" small_lanes(0x2e20_1000).operands(&[wide(D, 0), wide(N, 5), half(M, 16)]);
    }
    Lengthen {
        Vsshll "sshll^" in_fields(0x0f00_a400).lanes_of(1 | 2 | 4).operands(&[wide(D, 0), half(N, 5), Field::LeftShift]);
        Vushll "ushll^" in_fields(0x2f00_a400).lanes_of(1 | 2 | 4).operands(&[wide(D, 0), half(N, 5), Field::LeftShift]);
        VfcvtlHalves "fcvtl^" in_fields(0x0e21_7800).lanes_of(2);
        Vfcvtl "fcvtl^" in_fields(0x0e61_7800).lanes_of(4);
    }
    Across {
        Vaddv "addv" small_lanes(0x4e31_b800);
        Vsmaxv "smaxv" small_lanes(0x4e30_a800);
        Vumaxv "umaxv" small_lanes(0x6e30_a800);
        Vsminv "sminv" small_lanes(0x4e31_a800);
        Vuminv "uminv" small_lanes(0x6e31_a800);
    }
    Fill {
        VmoviBytes "movi" bytes(0x4f00_e400);
        VmoviHalves "movi" in_fields(0x4f00_8400).lanes_of(2);
        VmoviWords "movi" in_fields(0x4f00_0400).lanes_of(4);
    }
    // Between lanes and scalars. Those that insert keep the register in slot 3.
    Move {
        Vdup "dup" in_fields(0x4e00_0c00).operands(&[whole(D, 0), int(N, 5), Field::LaneSize]);
        VdupLane "dup" in_fields(0x4e00_0400).operands(&[whole(D, 0), Field::Element(N, 5)]);
        VtakeLane "dup" in_fields(0x5e00_0400).operands(&[float(D, 0), Field::Element(N, 5)]);
        Vins "ins" in_fields(0x4e00_1c00).operands(&[Field::Element(D, 0), int(N, 5)]).tied(A);
        VinsLane "ins" in_fields(0x6e00_0400).operands(&[Field::Element(D, 0), Field::SourceElement]).tied(A);
        Vumov "umov" in_fields(0x0e00_3c00).lanes_of(1 | 2 | 4).operands(&[int(D, 0), Field::Element(N, 5)]);
        Vumov64 "umov" in_fields(0x4e00_3c00).lanes_of(8).operands(&[int(D, 0), Field::Element(N, 5)]);
        /// Gives the same bits a register of another size, and is no code if that is the same one.
        View "" pseudo().operands(&[whole(D, 0), whole(N, 5)]).tied(N);
    }
    Structures {
        Vld2 "ld2" in_fields(0x4c40_8000).operands(&[Field::Structure(2), Field::Base]).staged(None);
        Vld3 "ld3" in_fields(0x4c40_4000).operands(&[Field::Structure(3), Field::Base]).staged(None);
        Vld4 "ld4" in_fields(0x4c40_0000).operands(&[Field::Structure(4), Field::Base]).staged(None);
        Vst2 "st2" in_fields(0x4c00_8000).operands(&[Field::Structure(2), Field::Base]).staged(None);
        Vst3 "st3" in_fields(0x4c00_4000).operands(&[Field::Structure(3), Field::Base]).staged(None);
        Vst4 "st4" in_fields(0x4c00_0000).operands(&[Field::Structure(4), Field::Base]).staged(None);
    }
    // A record has one result, so these hand the fields over one by one. They are no code.
    Staging {
        Take0 "" pseudo().staged(Some((D, 0)));
        Take1 "" pseudo().staged(Some((D, 1)));
        Take2 "" pseudo().staged(Some((D, 2)));
        Take3 "" pseudo().staged(Some((D, 3)));
        Give0 "" pseudo().staged(Some((N, 0)));
        Give1 "" pseudo().staged(Some((N, 1)));
        Give2 "" pseudo().staged(Some((N, 2)));
        Give3 "" pseudo().staged(Some((N, 3)));
    }
}
