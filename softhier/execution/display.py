"""A compiled program in a notebook."""

import numpy as np

from softhier.execution.executable import Executable
from softhier.execution.profile import reported_kernels
from softhier.execution.report import Report
from softhier.ir.text import title_of
from softhier.markup import Element, table, tag
from softhier.pictures.mesh import MeshPicture


def kernel_picture(executable: Executable, report: Report | None) -> Element:
    program = executable.program
    kernels, mesh = reported_kernels(program), MeshPicture(program.machine.mesh.shape, 240)
    rows, counts = [], np.zeros(program.machine.mesh.shape, int)
    for name, statement in kernels.items():
        mapping, (height, width) = program.target.mapping_of(name), statement.grid or (0, 0)
        cells = mapping.dataflow, f"{height}x{width}", "x".join(map(str, mapping.tile)), statement.unit
        rows.append((str(statement.source), tag("code", statement.source.text), *cells))
        counts[:height, :width] += 1
    mesh.add_clusters(counts.ravel() / max(1, len(kernels)), [str(count) for count in counts.ravel()])
    for edge in dict.fromkeys(controller.edge for controller in program.machine.controllers):
        mesh.add_hbm(edge)
    cycles = f": {report.cycles:,} cycles" if report else ""
    return tag(
        "div",
        tag("p", tag("b", title_of(program.name, program.machine.name, program.target.sizes)), cycles),
        table(rows, ("Line", "Code", "Dataflow", "Clusters", "Tile", "Unit")),
        mesh.picture("the mesh"),
        tag("p", "Each cluster shows how many kernels it is in the grid of."),
        tag("details", tag("summary", "Generated C"), tag("pre", executable.code)),
    )
