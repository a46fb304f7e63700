"""The pass's inner loops as machine code. Their tests hold the same sums in numpy."""
