; Intrinsics that don't map to one opcode.

define { i8, i1 } @multiply(i8 %a, i8 %b) {
  %product = call { i8, i1 } @llvm.smul.with.overflow.i8(i8 %a, i8 %b)
  ret { i8, i1 } %product
}
; run: @multiply(-16, 8) == [-128, false]
; run: @multiply(16, 8) == [-128, true]

define i8 @order(i32 %a, i32 %b) {
  %order = call i8 @llvm.scmp.i8.i32(i32 %a, i32 %b)
  ret i8 %order
}
; run: @order(-1, 1) == -1
; run: @order(1, 1) == 0
; run: @order(2, 1) == 1

define i8 @saturate(i8 %a) {
  %shifted = call i8 @llvm.sshl.sat.i8(i8 %a, i8 2)
  ret i8 %shifted
}
; run: @saturate(31) == 124
; run: @saturate(32) == 127
; run: @saturate(-33) == -128

; Each pair of masks takes every other class, the first with the signs alike and the second not.
define <2 x i1> @classes(float %x) {
  %symmetric = call i1 @llvm.is.fpclass.f32(float %x, i32 661)
  %lopsided = call i1 @llvm.is.fpclass.f32(float %x, i32 298)
  %1 = insertelement <2 x i1> poison, i1 %symmetric, i64 0
  %2 = insertelement <2 x i1> %1, i1 %lopsided, i64 1
  ret <2 x i1> %2
}
; run: @classes(bits(0x7fa00000)) == <true, false>
; run: @classes(bits(0xffc00000)) == <false, true>
; run: @classes(-inf) == <true, false>
; run: @classes(-1.0) == <false, true>
; run: @classes(bits(0x807fffff)) == <true, false>
; run: @classes(-0.0) == <false, true>
; run: @classes(0.0) == <false, false>
; run: @classes(bits(0x00800000)) == <false, true>

define double @power(double %x, i32 %n) {
  %power = call double @llvm.powi.f64.i32(double %x, i32 %n)
  ret double %power
}
; run: @power(3.0, 5) == 243.0
; run: @power(2.0, -3) == 0.125
; run: @power(nan, 0) == 1.0

define { <2 x float>, <2 x i32> } @split(<2 x float> %x) {
  %parts = call { <2 x float>, <2 x i32> } @llvm.frexp.v2f32.v2i32(<2 x float> %x)
  ret { <2 x float>, <2 x i32> } %parts
}
; run: @split(<12.0, -0.25>) == [<0.75, -0.5>, <4, -1>]

; The intrinsic must reach the C library's `exp2`, and not this one.
define internal double @exp2(double %x) {
  ret double 100.0
}

define double @powers(double %x) {
  %theirs = call double @llvm.exp2.f64(double %x)
  %own = call double @exp2(double %x)
  %sum = call double @llvm.fmuladd.f64(double %theirs, double 10.0, double %own)
  ret double %sum
}
; run: @powers(3.0) == 180.0

define float @away(float %x) {
  %whole = call float @llvm.round.f32(float %x)
  ret float %whole
}
; run: @away(0x1.fffffep-2) == 0.0
; run: @away(-0.25) == -0.0
; run: @away(-2.5) == -3.0
; run: @away(8388609.0) == 8388609.0
; run: @away(-inf) == -inf

define float @nearby(float %x) {
  %whole = call float @llvm.rint.f32(float %x)
  ret float %whole
}
; run: @nearby(-0.5) == -0.0
; run: @nearby(3.5) == 4.0
; run: @nearby(8388607.5) == 8388608.0
; run: @nearby(8388609.0) == 8388609.0
; run: @nearby(inf) == inf

define i64 @rounded(double %x) {
  %away = call i64 @llvm.lround.i64.f64(double %x)
  %even = call i64 @llvm.lrint.i64.f64(double %x)
  %tens = mul i64 %away, 10
  %both = add i64 %tens, %even
  ret i64 %both
}
; run: @rounded(2.5) == 32

define float @reduce(<4 x float> %x) {
  %mixed = shufflevector <4 x float> %x, <4 x float> splat (float 8.0), <3 x i32> <i32 3, i32 5, i32 0>
  %largest = call float @llvm.vector.reduce.fmax.v4f32(<4 x float> %x)
  %sum = call float @llvm.vector.reduce.fadd.v3f32(float %largest, <3 x float> %mixed)
  ret float %sum
}
; run: @reduce(<1.0, 16.0, nan, 2.0>) == 27.0

define internal i64 @second_unnamed(i32 %named, ...) {
  %list = alloca [24 x i8], align 16
  call void @llvm.va_start.p0(ptr %list)
  %first = va_arg ptr %list, double
  %second = va_arg ptr %list, i64
  call void @llvm.va_end.p0(ptr %list)
  ret i64 %second
}

define i64 @variadic(i64 %x) {
  %back = tail call i64 (i32, ...) @second_unnamed(i32 0, double 1.0, i64 noundef %x) nounwind
  ret i64 %back
}
; run: @variadic(77) == 77
