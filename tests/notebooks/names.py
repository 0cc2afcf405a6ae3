"""Which global names a cell binds, and which it takes from other cells."""

import ast
import symtable


def bound(source):
    """Names that the cell assigns or defines. Imports never differ, and are left out."""
    return {name for name, is_store in _accesses(ast.parse(source), set()) if is_store}


def taken(source):
    """Names that the cell reads before it has bound them."""
    known, found = set(), set()
    for name, is_store in _accesses(ast.parse(source), set()):
        (known if is_store else found).update({name} - known)
    deferred = set().union(*read_by_functions(source).values())
    return found | (deferred - known)


def read_by_functions(source):
    """For each name bound to a function or to a table of them, the globals that a call reads."""
    reads = {}
    for statement in ast.parse(source).body:
        text = ast.unparse(statement)
        scopes = symtable.symtable(text, "cell", "exec").get_children()
        if any(isinstance(n, ast.FunctionDef | ast.Lambda) for n in ast.walk(statement)):
            names = {name for scope in scopes for name in _globals(scope)}
            reads |= dict.fromkeys(bound(text), names)
    return reads


def _globals(scope):
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for child in scope.get_children():
        yield from _globals(child)


def _accesses(node, local):
    """(name, whether it is stored) for the globals that running `node` touches, in order."""
    if isinstance(node, ast.Name):
        if node.id not in local:
            yield node.id, isinstance(node.ctx, ast.Store)
        return
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        parts = [*node.args.defaults, *getattr(node, "decorator_list", [])]
    elif isinstance(node, ast.Assign):
        parts = [node.value, *node.targets]
    elif isinstance(node, ast.AugAssign):
        parts = [ast.parse(ast.unparse(node.target)), node.value, node.target]
    elif isinstance(node, ast.For):
        parts = [node.iter, node.target, *node.body]
    else:
        parts = list(ast.iter_child_nodes(node))
        targets = [clause.target for clause in getattr(node, "generators", [])]
        local = local | {n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)}
    for part in parts:
        yield from _accesses(part, local)
    if isinstance(node, ast.FunctionDef):
        yield node.name, True
