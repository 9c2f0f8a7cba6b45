"""Puts the scalars that a program needs into its regions, in the order in which they were built."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from jaxsurv._compiler.program import Address, Buffer, Kind, Load, Region, Statement, Store
from jaxsurv._compiler.scalars import Scalar


def uses(statement: Statement) -> tuple[Scalar, ...]:
    """Return the scalars that a statement reads, without those that a region's body does."""
    match statement:
        case Scalar():
            return statement.operands
        case Load():
            return (statement.address.base,)
        case Store():
            return statement.address.base, statement.value
    return () if statement.condition is None else (statement.condition,)


def schedule(kernel: Region) -> None:
    """Fill each region with its statements. Scalars that nothing uses are left out."""
    _fuse_multiplications(kernel)
    placed: dict[Region, set[Scalar]] = defaultdict(set)
    waiting = list(_needs(kernel))
    while waiting:
        scalar, region = waiting.pop()
        if scalar.operation not in ("constant", "counter", "group"):
            region = _home(scalar, region)
            if scalar not in placed[region]:
                placed[region].add(scalar)
                waiting += [(operand, region) for operand in scalar.operands]

    def fill(region: Region, known: set[Scalar]) -> None:
        own = placed[region] - known
        statements = sorted([*own, *region.body], key=lambda statement: statement.number)  # type: ignore[union-attr]
        region.body = [
            Load(x.source, x) if isinstance(x, Scalar) and isinstance(x.source, Address) else x
            for x in statements
        ]
        for inner in statements:
            if isinstance(inner, Region):
                fill(inner, known | own)

    fill(kernel, set())
    for loop in [x for x, _ in kernel.walk() if isinstance(x, Region) and x.works_ahead]:
        _work_ahead(loop)


def _needs(region: Region) -> Iterator[tuple[Scalar, Region]]:
    """Yield the scalars that stores and conditions use, each with the region that does."""
    for statement in region.body:
        is_loop = isinstance(statement, Region) and statement.kind == "loop"
        yield from ((x, statement if is_loop else region) for x in uses(statement))  # type: ignore[misc]
        if isinstance(statement, Region):
            yield from _needs(statement)


def _home(scalar: Scalar, region: Region) -> Region:
    """Move a scalar out of loops, but not out of a branch. A load stays where it was built."""
    is_fixed = isinstance(scalar.source, Address) and scalar.source.buffer.kind != Kind.INPUT
    while region.parent and region.depth > scalar.depth:
        if not (is_fixed or region.kind in ("loop", "usually")):
            break
        region = region.parent
    return region


def _fuse_multiplications(kernel: Region) -> None:
    """Fuse each sum with a product that has no other use, as XLA has LLVM do.

    Deciding it here makes the rounding the same for any width, any staging and any target.
    """
    counts: Counter[Scalar] = Counter()
    waiting = [scalar for scalar, _ in _needs(kernel)]
    while waiting:
        counts[scalar := waiting.pop()] += 1
        if counts[scalar] == 1:
            waiting += scalar.operands
    for total in counts:
        if total.operation in ("add", "sub") and total.dtype.kind == "f":
            for side, product in enumerate(total.operands):
                if product.operation == "mul" and counts[product] == 1:
                    terms = [*product.operands, total.operands[1 - side]]
                    if total.operation == "sub":
                        negated = 1 if side else 2
                        terms[negated] = Scalar("neg", total.dtype, terms[negated])
                        terms[negated].number = total.number - 0.5  # type: ignore[assignment]
                    total.operation, total.operands = "fma", tuple(terms)
                    break


def _work_ahead(loop: Region) -> None:
    """Move all that needs no earlier turn of a scheduled loop into a loop of its own, before it.

    That is mostly random numbers. Each of the two loops then has more of its values in registers,
    and the first has no long chain of loads to wait for.
    """
    assert loop.counter is not None
    assert loop.parent is not None
    parent, most_turns = loop.parent, loop.counter.range.high + 1
    late = {x.target for x, _ in loop.walk() if isinstance(x, Load)}
    early: list[Scalar] = []
    for scalar in loop.body:
        if isinstance(scalar, Scalar):
            (late.add if late.intersection(scalar.operands) else early.append)(scalar)
    moved = {scalar for scalar in early if scalar.varies}
    loop.body = [statement for statement in loop.body if statement not in moved]
    needed = {scalar for statement, _ in loop.walk() for scalar in uses(statement)}
    kept = [
        (Address(Buffer("ahead", Kind.PRIVATE, x.dtype, most_turns), loop.counter, 0), x)
        for x in early
        if x in moved and x in needed
    ]
    first = Region("loop", parent, loop.depth, loop.condition, loop.counter, loop.turns)
    first.body = [*early, *(Store(address, scalar) for address, scalar in kept)]
    loop.body[:0] = [Load(address, scalar) for address, scalar in kept]
    parent.body.insert(parent.body.index(loop), first)
