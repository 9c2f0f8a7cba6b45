"""Prints the scalar form, for those who work on the compiler."""

from collections.abc import Iterator

from jaxsurv._compiler.program import Address, Load, Region, Store
from jaxsurv._compiler.scalars import Scalar


def listing(kernel: Region) -> str:
    names: dict[Scalar, str] = {}

    def name(*scalars: Scalar) -> str:
        return ", ".join(
            names.setdefault(x, f"v{len(names)}") if x.value is None else str(x.value)
            for x in scalars
        )

    def place(address: Address) -> str:
        buffer, base, offset = address
        return f"{buffer.name}[{offset if base.value == 0 else f'{name(base)} + {offset}'}]"

    def lines(region: Region) -> Iterator[str]:
        for statement in region.body:
            match statement:
                case Scalar(operation=operation, operands=operands):
                    yield f"{name(statement)} = {operation} {name(*operands)}"
                case Load(address, targets):
                    yield f"{name(*targets)} = {place(address)}"
                case Store(address, values):
                    yield f"{place(address)} = {name(*values)}"
                case Region(kind=kind, counter=counter, condition=condition):
                    scalars = [x for x in (counter, condition) if x is not None]
                    yield f"{kind} {name(*scalars)}".strip() + ":"
                    yield from (f"  {line}" for line in lines(statement))

    return "\n".join(lines(kernel))
