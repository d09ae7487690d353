"""From typed IR to machine code, through LLVM."""
