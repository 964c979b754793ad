"""Makes a failing case as small as it can be while it still fails."""


def smaller_cases(case):
    """First each tensor as the only output, then with fewer outputs, then each node turned into an input."""
    yield from (case.part([name]) for node in case.nodes for name in node.output)
    if len(case.outputs) > 2:
        yield from (case.part([x for x in case.outputs if x != name]) for name in case.outputs)
    for node in reversed(case.nodes):
        is_data = all(case.values[name][0].ndim > 1 or case.dtype(name) != "int64" for name in node.output)
        if is_data and not set(node.output) & set(case.outputs):
            yield case.part(case.outputs, without=node)


def shrink(case, fails):
    def size(each):
        return len(each.nodes), len(each.outputs)

    while smaller := next((x for x in smaller_cases(case) if size(x) < size(case) and fails(x)), None):
        case = smaller
    return case
