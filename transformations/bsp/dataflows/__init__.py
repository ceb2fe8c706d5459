"""The built-in dataflows. Each gives its descriptions for a problem, and the cost model picks one."""

from softhier.transformations.bsp.dataflows.cannon import cannon
from softhier.transformations.bsp.dataflows.direct import direct
from softhier.transformations.bsp.dataflows.halo import halo
from softhier.transformations.bsp.dataflows.overlapped import overlapped
from softhier.transformations.bsp.dataflows.split_k import split_k
from softhier.transformations.bsp.dataflows.summa import summa
from softhier.transformations.bsp.dataflows.summa_systolic import summa_systolic
from softhier.transformations.bsp.dataflows.systolic import systolic
from softhier.transformations.bsp.dataflows.weight_stationary import weight_stationary
from softhier.transformations.bsp.problem import Dataflow

DATAFLOWS: dict[str, Dataflow] = {
    "direct": direct,
    "summa": summa,
    "split-k": split_k,
    "weight-stationary": weight_stationary,
    "cannon": cannon,
    "systolic": systolic,
    "summa-systolic": summa_systolic,
    "halo": halo,
    "overlapped": overlapped,
}
