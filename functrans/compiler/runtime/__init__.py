"""The last stage: from LLVM IR to a call in this process. All that needs CPython is here."""
