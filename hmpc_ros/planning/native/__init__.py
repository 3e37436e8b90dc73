"""The compiler, the code generator and the C kernels."""
