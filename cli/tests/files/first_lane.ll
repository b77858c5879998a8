; The vectoriser's way to find where a search loop would have stopped.
define i64 @first(<4 x i32> %v) {
  %found = icmp eq <4 x i32> %v, splat (i32 7)
  %lane = call i64 @llvm.experimental.cttz.elts.i64.v4i1(<4 x i1> %found, i1 false)
  ret i64 %lane
}
; run: @first(<7, 0, 7, 0>) == 0
; run: @first(<1, 2, 7, 7>) == 2
; run: @first(<1, 2, 3, 4>) == 4
