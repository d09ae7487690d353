"""The LLVM for a machine operation: an instruction, an intrinsic or a C function."""

from lazymc.compiler.backend.assembler import LLVM, Assembler, Words, typed

BINARY = {"add", "sub", "mul", "sdiv", "srem", "and", "or", "xor", "shl", "ashr", "icmp"}
BINARY |= {"fadd", "fsub", "fmul", "fdiv", "frem", "fcmp"}
CASTS = ("fptosi", "bitcast", "ptrtoint")
LIBM = {"pow", "exp2", "log2", "log10", "sin", "cos"}  # intrinsics that any C library has too
INTRINSICS = {"fabs", "trunc", "floor", "ceil", "roundeven", "sqrt", "copysign", "fma"}
INTRINSICS |= {"exp", "log", *LIBM}
# LLVM would take these short cuts only where it had found the exponent, which changes the rounding.
POWER = """define internal double @power(double %x, double %y) nounwind alwaysinline {
%bits = bitcast double %y to i64
switch i64 %bits, label %any [i64 u0x4000000000000000, label %two
  i64 u0x3FE0000000000000, label %half  i64 u0xBFF0000000000000, label %minus_one]
two:
%square = fmul double %x, %x
ret double %square
minus_one:
%reciprocal = fdiv double 1.0, %x
ret double %reciprocal
half:
%positive = fcmp ogt double %x, 0.0
br i1 %positive, label %root, label %any
root:
%sqrt = call double @llvm.sqrt.f64(double %x)
ret double %sqrt
any:
%result = call double @pow(double %x, double %y) nobuiltin
ret double %result
}"""


def operation(a: Assembler, name: str, kinds: str, bare: Words, result_kind: str) -> str:
    operands, result = typed(kinds, bare), LLVM[result_kind]
    if name.partition(" ")[0] in BINARY:
        return a.let(f"{name} {operands[0]}, {bare[1]}")
    if name in CASTS:
        return a.let(f"{name} {operands[0]} to {result}")
    if name in ("fneg", "select", "getelementptr"):
        return a.let(f"{name} {'i64, ' if name == 'getelementptr' else ''}{', '.join(operands)}")
    if name == "call":  # the first operand is the address; a function ignores spare arguments
        function = a.let(f"inttoptr {operands[0]} to ptr")
        return a.let(f"call {result} {function}({', '.join(operands[1:])}, i32 0)")
    if name == "pow":
        a.part.externals["power"] = POWER
        declared(a, "pow", result, operands)
        declared(a, "llvm.sqrt.f64", result, operands[:1])
        return a.let(f"call double @power({', '.join(operands)})")
    symbol = declared(a, f"llvm.{name}.f64" if name in INTRINSICS else name, result, operands)
    return a.let(f"call {result} {symbol}({', '.join(arguments(name, operands))})")


def arguments(name: str, operands: Words) -> Words:
    """Cython's last argument is `skip_dispatch`."""
    return [*operands, "i32 0"] if name.startswith("special.") else operands


def declared(a: Assembler, name: str, result: str, operands: Words) -> str:
    return a.part.external(name, result, arguments(name, operands))


def address_of(a: Assembler, name: str, operands: Words) -> str:
    """The C function that carries out an operation on floats, for "call"; or 0 if none does."""
    own = name.partition(" ")[0] in BINARY or name == "fneg" or name.startswith("llvm.")
    if own or name in INTRINSICS - LIBM:
        return "0"
    return a.let(f"ptrtoint ptr {declared(a, name, 'double', operands)} to i64")
