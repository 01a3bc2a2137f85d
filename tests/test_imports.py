from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    """Imports for types only, and those inside functions, count too."""
    graph = grimp.build_graph("aggregators", "logtop", "tui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    in_order = list(TopologicalSorter(imports).static_order())  # raises CycleError, which names the modules

    assert in_order.index("aggregators.columns.fields") < in_order.index("aggregators.columns.rows")
