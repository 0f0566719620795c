"""A rank or a size that does not fit: the line where it went astray."""

from strain.tracing.causes.conflict import Side, conflict_in
from strain.tracing.causes.dims import call_operands, source_outside
from strain.tracing.causes.first_pass import Evidence, rank_maker, size_maker
from strain.tracing.causes.later_pass import rank_changer, size_changers
from strain.tracing.causes.twins import Twins, at_the_failing_line
from strain.tracing.diagnosis import Diagnosis
from strain.tracing.failure import Failure
from strain.tracing.history import way_between


def _outside(side: Side, call: int) -> Side:
    """The dim as the failing call was given it."""
    if side.value.step.call == call and (found := source_outside(side.value, side.dim, call)):
        return Side(*found, side.wanted)
    return side


def diagnose(failure: Failure) -> Diagnosis | None:
    conflict = conflict_in(failure)
    if conflict is None:
        return None
    call = failure.step.call if failure.step else 0
    sides = [_outside(each, call) for each in conflict.sides]
    operands = call_operands(conflict.ranks or failure.operands, call)
    given = call_operands(failure.operands, call)
    twins = Twins([conflict.peers] if conflict.peers else at_the_failing_line(failure, given, call))

    compared = list(filter(None, (rank_changer(each, twins) for each in operands)))[:1]
    if not compared and not conflict.ranks:
        compared = size_changers(sides, operands, twins)
    guessed = [*map(rank_maker, operands[:2] if conflict.ranks else []), *map(size_maker, sides)]
    guessed.sort(key=lambda each: (-each.evidence, -each.value.step.serial))
    suspects = compared or guessed
    if not suspects:
        return None
    if compared and compared[0].evidence == Evidence.INPUT:
        # Another input may only have exposed a mistake.
        suspects[:0] = [each for each in guessed[:1] if each.evidence >= Evidence.MOVED_THE_SIZE]

    first, site = suspects[0], suspects[0].value.step.site
    rivals = (each for each in suspects if each.value.step.site.place != site.place)
    others = {each.value.step.site: each.why.partition("\n")[0] for each in rivals}
    why = first.why
    if not compared:
        lines = "the other line or the failing one" if others else "the failing line"
        why += f"\nno earlier step shows what is right, so {lines} may be wrong instead"
    title = "a tensor has the wrong number of dims" if conflict.ranks else "the sizes do not fit"
    way = way_between(first.value, operands)
    return Diagnosis("shape", title, site, why, first.fix, way, list(others.items())[:2])
