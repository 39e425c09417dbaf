"""Fails if modules import each other in a cycle. Imports under TYPE_CHECKING and inside functions count."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("config", "tenants", "routerapp", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    TopologicalSorter(imports).prepare()
except CycleError as error:
    sys.exit("These modules import each other in a cycle:\n  " + "\n  ".join(reversed(error.args[1])))
