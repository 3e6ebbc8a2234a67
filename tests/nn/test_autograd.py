"""The graph: its order, its errors, and when it lets go of memory."""

import weakref

import pytest

from tcutils import nn


def leaf(*values):
    return nn.tensor(values, dtype=nn.float32, requires_grad=True)


def test_each_node_runs_once_however_many_paths_reach_it():
    y = x = leaf(1)
    for _ in range(100):  # 2**100 paths
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**100


def test_a_long_chain_needs_no_recursion():
    y = x = leaf(1)
    for _ in range(3000):
        y = -y
    y.backward()
    assert x.grad.item() == 1


def test_gradients_add_up_and_no_two_share_memory():
    x, y, seed = leaf(1, 2), leaf(3, 4), nn.ones(2)
    (x + y).backward(seed)
    ((x + y) * 2).sum().backward()
    x.grad.zero_()
    assert (y.grad.tolist(), seed.tolist()) == ([3, 3], [1, 1])
    x.grad = y.grad = None
    (x + y).sum().backward()
    x.grad.zero_()
    assert y.grad.tolist() == [1, 1]


def test_a_gradient_crosses_between_devices():
    x = leaf(1, 2)
    (x.cuda() * 3).cpu().sum().backward()
    assert (x.grad.device, x.grad.tolist()) == ("cpu", [3, 3])


def test_no_grad_records_nothing_and_ends_with_its_block():
    x = leaf(1)
    with pytest.raises(RuntimeError, match="made under no_grad"), nn.no_grad():
        (x * 2).backward()
    assert not nn.no_grad()(lambda: x * 2)().requires_grad
    assert not (x.detach() * 2).requires_grad
    assert (x * 2).requires_grad


def test_a_freed_graph_is_an_error_and_a_retained_one_is_not():
    x = leaf(3)
    y = x * x + x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match=r"(?s)mul has freed.*retain_graph"):
        y.backward()
    assert x.grad.item() == 14  # the failed pass added nothing


@pytest.mark.parametrize("changed", ["input", "view", "output"])
def test_changing_a_saved_tensor_is_an_error(changed):
    x = leaf(1, 2)
    y = (x * x).exp()
    with nn.no_grad():
        {"input": x, "view": x[1:], "output": y}[changed].add_(1)
    with pytest.raises(RuntimeError, match=r"shape \(2,\) for backward.*changed in place"):
        y.sum().backward()


def test_changing_a_tensor_that_was_not_needed_is_allowed():
    x, data = leaf(1), nn.ones(1)
    y = x * data
    with nn.no_grad():
        x += 1
    y.backward()
    assert x.grad.item() == 1


@pytest.mark.parametrize("statement", ["x += 1", "x[0] = 1", "plain += x", "plain[:] = x"])
def test_a_change_that_autograd_would_miss_is_refused(statement):
    with pytest.raises(RuntimeError, match="in place, which autograd cannot record"):
        exec(statement, {"x": leaf(1), "plain": nn.ones(1)})


def test_backward_of_many_numbers_needs_their_gradient():
    for gradient in (None, nn.ones(3)):
        with pytest.raises(ValueError, match=r"gradient of shape \(2,\)"):
            (leaf(1, 2) * 2).backward(gradient)


@pytest.mark.parametrize("run_backward", [False, True])
def test_memory_is_freed_at_once_with_no_garbage_collector(run_backward, no_collector):
    hidden = leaf(1, 2).exp()  # whose node saves its own output
    loss, memory = (hidden * hidden).sum(), weakref.ref(hidden.array)
    del hidden
    assert memory() is not None
    if run_backward:
        loss.backward()
    else:
        del loss
    assert memory() is None


class Cube(nn.Function):
    """Written as PyTorch would have it."""

    @staticmethod
    def forward(ctx, x, give):
        ctx.save_for_backward(x)
        ctx.give = give
        return x**3

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return ctx.give(3 * x * x * grad)


def test_a_function_of_ones_own():
    x = leaf(1, 2)
    Cube.apply(x, lambda grad: (grad, None)).sum().backward()
    assert x.grad.tolist() == [3, 12]


@pytest.mark.parametrize(
    ("give", "message"),
    [
        (lambda grad: (grad,) * 3, "3 gradients for 2 arguments"),
        (lambda grad: grad[:1], r"shape \(1,\) for an input of \(2,\)"),
        (lambda grad: grad.sum(), r"shape \(\) for an input of \(2,\)"),
        (lambda grad: grad.numpy(), "ndarray"),
    ],
)
def test_a_wrong_backward_is_named(give, message):
    with pytest.raises(RuntimeError, match=f"Cube.backward gave .*{message}"):
        Cube.apply(leaf(1, 2), give).sum().backward()


def test_a_saved_tensor_never_becomes_a_gradient():
    class Dot(nn.Function):
        def forward(self, x, c):
            self.save_for_backward(c)
            return (x * c).sum()

        def backward(self, grad):
            return self.saved_tensors[0]  # right, while grad is 1

    x, c = leaf(1, 2), nn.tensor([3.0, 4.0])
    for _ in range(2):
        Dot.apply(x, c).backward()
    assert (x.grad.tolist(), c.tolist()) == ([6, 8], [3, 4])


def test_a_weight_can_be_updated_through_its_data():
    x = leaf(1, 2)
    x.data = x * 3
    x.data -= 1
    assert (x.tolist(), x.requires_grad, x.grad_fn) == ([2, 5], True, None)
