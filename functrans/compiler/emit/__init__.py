"""The second stage: from the loop IR to LLVM IR, as text."""
