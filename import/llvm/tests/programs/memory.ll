; Data, addresses and atomics.

%record = type { i8, i32, [3 x i16] }

@records = internal global [2 x %record] [%record zeroinitializer, %record { i8 1, i32 2, [3 x i16] [i16 3, i16 4, i16 -5] }]
@last = internal constant ptr getelementptr inbounds ([2 x %record], ptr @records, i64 0, i64 1, i32 2, i64 2)
@packed = internal constant <{ i8, float, <4 x i1> }> <{ i8 9, float 0x3FF8000000000000, <4 x i1> <i1 true, i1 false, i1 true, i1 true> }>
@0 = private unnamed_addr constant [4 x i8] c"a;\22\00"
@"caf\C3\A9" = private constant [3 x i8] c"}\\\00"
@second = internal alias %record, getelementptr (i8, ptr @records, i64 16)
@table = internal constant [2 x i32] [
  i32 trunc (i64 sub (i64 ptrtoint (ptr @0 to i64), i64 ptrtoint (ptr @table to i64)) to i32),
  i32 trunc (i64 sub (i64 ptrtoint (ptr @"caf\C3\A9" to i64), i64 ptrtoint (ptr @table to i64)) to i32)], align 4

define i16 @indexed(i32 %record, i8 %back) {
  %end = getelementptr inbounds %record, ptr @records, i32 %record, i32 2, i64 3
  %element = getelementptr inbounds i16, ptr %end, i8 %back
  %value = load i16, ptr %element
  ret i16 %value
}
; run: @indexed(1, -2) == 4
; run: @indexed(0, -1) == 0

define { i16, i32, float, i4, i64 } @initialisers() {
  %pointer = load ptr, ptr @last
  %a = load i16, ptr %pointer
  %b = load i32, ptr getelementptr (%record, ptr @second, i64 0, i32 1)
  %c = load float, ptr getelementptr (i8, ptr @packed, i64 1), align 1
  %mask = load <4 x i1>, ptr getelementptr (i8, ptr @packed, i64 5)
  %d = bitcast <4 x i1> %mask to i4
  %1 = insertvalue { i16, i32, float, i4, i64 } poison, i16 %a, 0
  %2 = insertvalue { i16, i32, float, i4, i64 } %1, i32 %b, 1
  %3 = insertvalue { i16, i32, float, i4, i64 } %2, float %c, 2
  %4 = insertvalue { i16, i32, float, i4, i64 } %3, i4 %d, 3
  %5 = insertvalue { i16, i32, float, i4, i64 } %4, i64 sub (i64 ptrtoint (ptr @second to i64), i64 ptrtoint (ptr @records to i64)), 4
  ret { i16, i32, float, i4, i64 } %5
}
; run: @initialisers() == [-5, 2, 1.5, 13, 16]

define i16 @relative(i32 %offset) {
  %string = call ptr @llvm.load.relative.i32(ptr @table, i32 %offset)
  %start = load i16, ptr %string, align 1
  ret i16 %start
}
; run: @relative(0) == 0x3b61
; run: @relative(4) == 0x5c7d

define internal i32 @consume(ptr byval(%record) align 4 %copy) {
  %field = getelementptr %record, ptr %copy, i32 0, i32 1
  %old = atomicrmw xchg ptr %field, i32 100 monotonic
  ret i32 %old
}

define i32 @on_the_stack(i32 %count) {
  %mark = call ptr @llvm.stacksave.p0()
  %array = alloca %record, i32 %count
  %copy = getelementptr %record, ptr %array, i32 2
  call void @llvm.memcpy.p0.p0.i32(ptr align 4 %copy, ptr @second, i32 16, i1 false)
  %a = call i32 @consume(ptr byval(%record) align 4 %copy)
  %b = call i32 @consume(ptr byval(%record) align 4 %copy)
  call void @llvm.stackrestore.p0(ptr %mark)
  %sum = add i32 %a, %b
  ret i32 %sum
}
; run: @on_the_stack(3) == 4

define { i32, i1 } @exchange(i32 %expected) {
  %cell = alloca i32
  store atomic i32 5, ptr %cell release, align 4
  %1 = atomicrmw max ptr %cell, i32 -1 seq_cst
  %2 = atomicrmw uinc_wrap ptr %cell, i32 9 acquire
  fence syncscope("singlethread") seq_cst
  %outcome = cmpxchg weak ptr %cell, i32 %expected, i32 7 release acquire
  ret { i32, i1 } %outcome
}
; run: @exchange(6) == [6, true]
; run: @exchange(5) == [6, false]

define float @add_atomically(float %x) {
entry:
  %cell = alloca float
  store float 2.0, ptr %cell
  %old = atomicrmw fadd ptr %cell, float %x seq_cst
  br label %next
next:
  %passed = phi float [ %old, %entry ]
  %new = load float, ptr %cell
  %product = fmul float %passed, %new
  ret float %product
}
; run: @add_atomically(0.5) == 5.0

define <4 x i32> @masked(i4 %bits) {
  %slot = alloca [3 x i32]
  %mask = bitcast i4 %bits to <4 x i1>
  call void @llvm.memset.p0.i64(ptr %slot, i8 0, i64 12, i1 false)
  call void @llvm.masked.store.v4i32.p0(<4 x i32> <i32 1, i32 2, i32 3, i32 4>, ptr align 4 %slot, <4 x i1> %mask)
  %addresses = getelementptr i32, ptr %slot, <4 x i64> <i64 2, i64 1, i64 0, i64 99>
  %lanes = call <4 x i32> @llvm.masked.gather.v4i32.v4p0(<4 x ptr> align 4 %addresses, <4 x i1> %mask, <4 x i32> splat (i32 9))
  ret <4 x i32> %lanes
}
; run: @masked(7) == <3, 2, 1, 9>
; run: @masked(3) == <0, 2, 9, 9>
