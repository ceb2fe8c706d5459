"""Each case marks the line that its error must name."""

import re

import dace
import numpy as np
import pytest

import softhier
from softhier import tile_tasks as tt
from softhier.errors import TileTaskError

CASES = []


def refused(message, arch="generic-4x4"):
    return lambda body: CASES.append(pytest.param(body, message, arch, id=body.__name__))


@refused("this compute reads elements of a that the load at .* writes on cluster 0, and neither waits")
def read_while_loaded(i, a, b, x):
    tt.load(a, x[i])
    tt.compute(b, a + 1)  # here


@refused("on cluster 3, this load writes elements of a")
def overlap_on_one_cluster_only(i, a, b, x):
    tt.load(a[8:], x[i, 8:])
    tt.load(a[2 * i : 2 * i + 3], x[i, :3])  # here


@refused(r"with k = 2, this load writes elements of b that the .* k = 0.*earlier\(2\)")
def slot_refilled_too_soon(i, a, b, x):
    for k in tt.loop(4):
        loaded = tt.load(b.slot(k), x[i, :16])  # here
        loaded.then(tt.store(x[4 + i, 4 * k : 4 * k + 4], b.slot(k)[:4])).earlier(3).then(loaded)


@refused("this receive writes elements of a that the send")
def received_into_what_is_sent(i, a, b, x):
    tt.send(a, (i + 1) % 4)
    tt.receive(a, (i - 1) % 4)  # here


@refused("elements of X .* give each cluster its own part")
def clusters_store_to_one_place(i, a, b, x):
    tt.store(x[i // 2], a)  # here


@refused("this load reads elements of X that the store .* put a barrier")
def a_neighbours_store_is_loaded(i, a, b, x):
    stored = tt.store(x[i], a)
    stored.then(tt.load(b, x[i + 1]))  # here


@refused("may still have to read")
def shifted_in_place(i, a, b, x):
    tt.compute(a[1:], a[:-1])  # here


@refused("the send from cluster 0 to cluster 1 has no receive")
def send_alone(i, a, b, x):
    tt.send(a, (i + 1) % 4)  # here


@refused("the send from cluster 0 to cluster 1 has no receive")
def wrong_neighbour(i, a, b, x):
    tt.send(a, (i + 1) % 4)  # here
    tt.receive(b, (i + 1) % 4)


@refused("the receive from cluster 3 to cluster 0 with k = 1 has no send")
def receive_alone(i, a, b, x):
    for k in tt.loop(2):
        with tt.when((i < 3) | (k == 0)):
            tt.send(a, (i + 1) % 4)
        tt.receive(b.slot(k), (i - 1) % 4)  # here


@refused("tell them apart with tag")
def two_messages_on_one_way(i, a, b, x):
    tt.send(a[:8], (i + 2) % 4)
    tt.send(a[8:], (i - 2) % 4)  # here


@refused(r"has the shape \(3,\) in float32, but the receive at .* takes \(2,\)")
def message_of_another_shape(i, a, b, x):
    tt.send(a[:3], (i + 1) % 4)  # here
    tt.receive(b[: 3 - i // 3], (i - 1) % 4)


@refused(r"on cluster 3, the shapes \(16,\) and \(13,\) do not match")
def tile_beyond_the_end(i, a, b, x):
    tt.load(a, x[0, i // 3 * 3 :])  # here


@refused(r"the shapes \(16,\) and \(8,\) do not match")
def operands_of_two_shapes(i, a, b, x):
    tt.compute(a, a + b[::2])  # here


@refused(r"the shapes \(2, 2\) \+= \(2, 4\) @ \(2, 2\) do not match")
def factors_of_two_depths(i, a, b, x):
    tt.matmul(a.packed(2, 2), b.packed(2, 4), b.packed(2, 2))  # here


@refused(r"on cluster 3, \(4,\) is no cluster of the grid 4")
def peer_beyond_the_grid(i, a, b, x):
    tt.send(a, i + 1)  # here


@refused("on cluster 0, the index -1 is not within the length 8")
def index_before_the_start(i, a, b, x):
    tt.load(a, x[i - 1])  # here


@refused("a cycle of waits: the load at .* waits for the store at .*, which waits for it")
def cycle_on_a_cluster(i, a, b, x):
    loaded = tt.load(a, x[i])  # here
    loaded.then(tt.store(x[i], a)).then(loaded)


@refused("a cycle of waits: .* on cluster .* A send also waits")
def all_send_before_they_receive(i, a, b, x):
    tt.send(a, (i + 1) % 4).then(tt.receive(b, (i - 1) % 4))  # here


@refused("a loop runs as a whole")
def task_between_a_loops_tasks(i, a, b, x):
    for k in tt.loop(2):  # here
        first, last = tt.load(b.slot(k), x[i]), tt.store(x[4 + i, k], a[k])
    first.then(tt.compute(a, b)).then(last)


@refused("recorded only once")
def buffers_swapped_in_python(i, a, b, x):
    for _ in tt.loop(2):
        tt.load(a, x[i])  # here
        a, b = b, a


@refused("in place of break")
def loop_left_early(i, a, b, x):
    for _ in tt.loop(2):  # here
        break


@refused("k is used outside its loop")
def variable_after_its_loop(i, a, b, x):
    for k in tt.loop(2):
        row = x[k]
    tt.load(a, row)  # here


@refused("in place of `if`")
def python_decides(i, a, b, x):
    if i == 0:  # here
        tt.load(a, x[0])


@refused("whole group must agree")
def multicast_by_the_root_alone(i, a, b, x):
    with tt.when(i == 0):
        tt.multicast(a, 0)  # here


@refused("needs 4000000 bytes of l1, but only")
def buffer_too_large(i, a, b, x):
    tt.reserve((1000, 1000), np.float32)  # here


@refused("no memory ub")
def memory_of_another_machine(i, a, b, x):
    tt.reserve(4, np.float32, "ub")  # here


@refused("no links between clusters", "cube-8")
def message_without_links(i, a, b, x):
    tt.send(a, 0)  # here


@refused("no route from l1 to l0c", "cube-8")
def move_without_a_route(i, a, b, x):
    tt.move(tt.reserve(16, np.float32, "l0c"), a)  # here


@refused("load needs a tile of a buffer")
def operands_swapped(i, a, b, x):
    tt.load(x[i], a)  # here


@refused("cannot turn float32 into float16")
def load_of_another_type(i, a, b, x):
    tt.load(tt.reserve(16, np.float16), x[i])  # here


@refused("variable count changes")
def counter_that_the_first_two_iterations_hide(i, a, b, x):
    count = 0
    for k in tt.loop(4):  # here
        tt.compute(a[k], count // 2)
        count = count + 1


@refused("variable total changes")
def expression_that_grows(i, a, b, x):
    total = a
    for _ in tt.loop(4):  # here
        total = total * 2


@refused("300 out of bounds")
def number_beyond_its_type(i, a, b, x):
    tt.compute(a, b.astype(np.uint8) + 300)  # here


@refused("AttributeError in the kernel")
def python_fails(i, a, b, x):
    a.sum()  # here


@pytest.mark.parametrize(("body", "message", "arch"), CASES)
def test_it_is_refused_with_its_line(body, message, arch):
    @tt.kernel
    def wrong(X: dace.float32[8, 16]):
        a, b = tt.reserve(16, X.dtype), tt.reserve(16, X.dtype, slots=2)
        body(tt.clusters(4), a, b, X)

    with pytest.raises(TileTaskError, match=re.compile(f"^test_refusals.py:\\d+: .*{message}.*# here$", re.DOTALL)):
        wrong.to_sdfg(arch)


def test_tiles_that_interleave_do_not_conflict():
    @tt.kernel
    def halves(X: dace.float32[4, 8]):
        a = tt.reserve((4, 8), X.dtype)
        for part in (np.s_[:, :4:2], np.s_[:, 1:4:2], np.s_[:2, 4:], np.s_[2:, 4:]):
            tt.load(a[part], X[part]).then(tt.compute(a[part], -a[part])).then(tt.store(X[part], a[part]))

    x = np.arange(32, dtype=np.float32).reshape(4, 8)
    softhier.compile(halves)(x)
    np.testing.assert_equal(x.ravel(), -np.arange(32))
