"""The native engine: from IR, through buffers and fused loop nests, to machine code."""
