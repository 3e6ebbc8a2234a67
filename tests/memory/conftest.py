import pytest

import tcutils as tc


@pytest.fixture
def simulated(no_collector):
    """Arrays and streams are the simulator's, which reports any race between streams."""
    with tc.simulate(everything=True):
        yield
        tc.synchronize()


@pytest.fixture
def linger():
    """Keeps a GPU's stream busy for some tens of milliseconds."""
    module = tc.compile("""
        __global__ void linger() {
          for (long long start = clock64(); clock64() - start < 100'000'000;) {}
        }""")
    module.linger[1, 1]()  # loading a kernel can wait for the device
    tc.synchronize()
    return lambda stream: module.linger[1, 1, 0, stream]()
