"""Puts the scalars that a program needs into its regions, in the order in which they were built."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from jaxsurv._compiler.program import Address, Buffer, Kind, Load, Region, Statement, Store
from jaxsurv._compiler.scalars import Scalar, constant

_COST_BY_LANE = 14  # of a load or a store with an address in each lane, in operations


def uses(statement: Statement) -> tuple[Scalar, ...]:
    """Return the scalars that a statement reads, without those that a region's body does."""
    match statement:
        case Scalar():
            return statement.operands
        case Load():
            return (statement.address.base,)
        case Store():
            return statement.address.base, *statement.values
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
        region.body = _stores_early(_loads_late(statements))
        for inner in statements:
            if isinstance(inner, Region):
                fill(inner, known | own)

    fill(kernel, set())
    for loop in [x for x, _ in kernel.walk() if isinstance(x, Region) and x.restarts is not None]:
        _work_ahead(loop)


def _loads_late(statements: list[Statement]) -> list[Statement]:
    """Put each load just before its first use, with its neighbours, to spare registers."""
    body: list[Statement] = []
    waiting: dict[Scalar, Address] = {}

    def load(scalar: Scalar) -> None:
        if (address := waiting.pop(scalar, None)) is None:
            return
        load(address.base)
        run = {address.offset: scalar}
        if address.base.varies:
            near = {at.offset: x for x, at in waiting.items() if at[:2] == address[:2]}
            for step in (1, -1):
                offset = address.offset + step
                while offset in near:
                    run[offset] = near[offset]
                    del waiting[near[offset]]
                    offset += step
        body.append(Load(address._replace(offset=min(run)), [run[i] for i in sorted(run)]))

    for statement in statements:
        if isinstance(statement, Scalar) and isinstance(statement.source, Address):
            waiting[statement] = statement.source
            continue
        written = statement.address.buffer if isinstance(statement, Store) else None
        due = [
            x for x, at in waiting.items() if at.buffer is written or isinstance(statement, Region)
        ]
        for scalar in (*uses(statement), *due):
            load(scalar)
        body.append(statement)
    for scalar in list(waiting):  # for a loop's condition
        load(scalar)
    return body


def _stores_early(statements: list[Statement]) -> list[Statement]:
    """Move each store up to what it has to follow, and join it to a neighbour before it."""
    body: list[Statement] = []
    for statement in statements:
        position = len(body)
        if isinstance(statement, Store):
            while position and not _has_to_follow(statement, body[position - 1]):
                position -= 1
            if earlier := _neighbour_in(body[:position], statement.address):
                statement = Store(earlier.address, earlier.values + statement.values)
                body.remove(earlier)
                position -= 1
        body.insert(position, statement)
    return body


def _neighbour_in(statements: list[Statement], address: Address) -> Store | None:
    """Return a store that ends just before an address, if it is the last use of that buffer."""
    accesses = (x for x in reversed(statements) if not isinstance(x, Scalar))
    uses_of_buffer = (x for x in accesses if _has_to_follow(Store(address, []), x))
    last = next(uses_of_buffer, None)
    if isinstance(last, Store) and last.address.plus(len(last.values)) == address:
        return last
    return None


def _has_to_follow(store: Store, earlier: Statement) -> bool:
    if isinstance(earlier, Load | Store) and earlier.address.buffer is store.address.buffer:
        return True
    made = earlier.targets if isinstance(earlier, Load) else [earlier]
    return isinstance(earlier, Region) or any(scalar in made for scalar in uses(store))


def _needs(region: Region) -> Iterator[tuple[Scalar, Region]]:
    """Yield the scalars that stores and conditions use, each with the region that does."""
    for statement in region.body:
        is_loop = isinstance(statement, Region) and statement.kind == "loop"
        yield from ((x, statement if is_loop else region) for x in uses(statement))  # type: ignore[misc]
        if isinstance(statement, Region):
            if statement.restarts is not None:
                yield statement.restarts, region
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
    """Have each turn of a loop work out, for the next turn, all that needs no load.

    That is mostly random numbers. The rest is a long chain of loads, and mixing the two gives a
    core something to do while it waits.
    """
    assert loop.counter is not None
    assert loop.parent is not None
    assert loop.restarts is not None
    late = {x for load, _ in loop.walk() if isinstance(load, Load) for x in load.targets}
    early: list[Scalar] = []
    for scalar in loop.body:
        if isinstance(scalar, Scalar):
            (late.add if late.intersection(scalar.operands) else early.append)(scalar)
    moved = {scalar for scalar in early if scalar.varies}
    rest = [statement for statement in loop.body if statement not in moved]
    loop.body = rest
    needed = moved & {scalar for statement, _ in loop.walk() for scalar in uses(statement)}
    zero, one = constant(0), constant(1)
    kept = {
        x: Address(Buffer("ahead", Kind.PRIVATE, x.dtype), zero, 0) for x in early if x in needed
    }

    def for_turn(turn: Scalar) -> tuple[list[Statement], list[Statement]]:
        copies = {loop.counter: turn}
        for x in early:
            copies[x] = Scalar(x.operation, x.dtype, *(copies.get(y, y) for y in x.operands))
        return [copies[x] for x in early], [Store(at, [copies[x]]) for x, at in kept.items()]

    for scalar, address in kept.items():
        users = (i for i, x in enumerate(rest) if isinstance(x, Region) or scalar in uses(x))
        rest.insert(next(users), Load(address, [scalar]))
    following = Scalar("add", loop.counter.dtype, loop.counter, one)
    work, stores = for_turn(following)
    loop.body = _stores_early([following, *_mixed(rest, work), *stores])
    first = Region("when", loop.parent, loop.depth, loop.restarts)
    first.body = [statement for part in for_turn(zero) for statement in part]
    loop.parent.body.insert(loop.parent.body.index(loop), first)


def _mixed(*lists: list[Statement]) -> list[Statement]:
    """Spread some lists evenly through each other, by the time that their statements take."""
    places: dict[Statement, float] = {}
    for statements in lists:
        by_lane = [isinstance(x, Load | Store) and x.address.base.varies for x in statements]
        ends = np.cumsum(np.where(by_lane, _COST_BY_LANE, 1))
        places.update(zip(statements, ends / ends[-1:], strict=True))
    return sorted(places, key=places.__getitem__)
