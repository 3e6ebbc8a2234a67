"""A kernel that Python can launch: `kernel[grid, block](arguments)`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from tcutils.runtime import backend, configuration
from tcutils.runtime.arguments import BadArgument, converter
from tcutils.runtime.backend import Entry, Launch, Launcher
from tcutils.runtime.devices import arch_of
from tcutils.runtime.errors import LaunchError
from tcutils.runtime.resources import Occupancy, Resources, assembler_report, occupancy, sm_limits
from tcutils.runtime.sass import disassemble
from tcutils.runtime.signature import Parameter

_FIRST_WITH_DEPENDENT_LAUNCH = 90
_MOST_CONFIGURATIONS = 64  # that one kernel keeps ready


@dataclass(frozen=True, slots=True)
class _Configured:
    launcher: Launcher
    on_current_stream: Callable[..., None]


class _Checker:
    """Everything about launching one kernel on one backend that can be worked out once."""

    def __init__(
        self, entry: Entry, target: backend.Backend, cooperative: bool, dependent: bool
    ) -> None:
        self.entry, self.target = entry, target
        self._dependent = dependent and target.device.capability >= _FIRST_WITH_DEPENDENT_LAUNCH
        if self._dependent and "griddepcontrol.wait" not in entry.binary.ptx:
            raise LaunchError(
                f"{entry.name}: a dependent launch may start early, so the kernel must call "
                "wait_for_previous_kernel(), from core/dependent_launch.cuh, before it touches "
                "global memory."
            )
        self._converters = [converter(p, target.array_type) for p in entry.parameters]
        self._cooperative = cooperative
        self.configured: dict[Hashable, _Configured] = {}

    def configure(self, key: Hashable, grid: Any, block: Any, shared_bytes: Any = 0) -> _Configured:
        entry, target, cooperative = self.entry, self.target, self._cooperative
        checked = configuration.check(entry, target.device, grid, block, shared_bytes, cooperative)
        if len(self.configured) >= _MOST_CONFIGURATIONS:
            self.configured.clear()
        launcher = target.launcher(Launch(entry, *checked, cooperative, self._dependent))
        self.configured[key] = found = _Configured(launcher, self.checking(launcher, None))
        return found

    def checking(self, launcher: Launcher, stream: Any) -> Callable[..., None]:
        """A function that checks and converts its arguments, and launches with them."""
        entry, converters, count = self.entry, self._converters, len(self._converters)
        if stream is not None and not hasattr(stream, "wait_event"):
            raise LaunchError(f"{entry.name}: the stream must be a tc.Stream, not {stream!r}.")

        def launch(*values: Any) -> None:
            if len(values) != count:
                raise LaunchError(
                    f"{_signature(entry)} takes {count} arguments, but got {len(values)}. "
                    "Pass one for each parameter, in that order."
                )
            arguments: list[Any] = []
            try:
                for value in values:
                    arguments.append(converters[len(arguments)](value))
            except BadArgument as problem:
                parameter = entry.parameters[len(arguments)]
                raise LaunchError(f"{entry.name}: {_title(parameter)} {problem}") from None
            launcher(arguments, stream)

        return launch


class Kernel:
    """A __global__ function. It is compiled for each architecture on first use."""

    def __init__(
        self,
        name: str,
        build: Callable[[str], Entry],
        cooperative: bool = False,
        dependent: bool = False,
    ) -> None:
        self.name = name
        self._build = functools.cache(build)
        self._cooperative, self._dependent = cooperative, dependent
        self._checker: _Checker | None = None

    def __getitem__(self, settings: Any) -> Callable[..., None]:
        """Configure a launch: [grid, block, shared_bytes, stream], the last two optional."""
        if type(settings) is not tuple or not 2 <= (count := len(settings)) <= 4:
            raise LaunchError(self._usage())
        target = backend.current()
        checker = self._checker
        if checker is None or checker.target is not target:
            entry = self._build(target.device.arch)
            checker = self._checker = _Checker(entry, target, self._cooperative, self._dependent)
        sizes = settings if count < 4 else settings[:3]
        plain = type(sizes[0]) is type(sizes[1]) is type(sizes[-1]) is int
        key = sizes if plain else repr(sizes)  # 4.0 == 4, but only one of them is a valid size
        found = checker.configured.get(key) or checker.configure(key, *sizes)
        if count < 4:
            return found.on_current_stream
        return checker.checking(found.launcher, settings[3])

    def __call__(self, *_: Any) -> None:
        raise LaunchError(self._usage())

    def _usage(self) -> str:
        return (
            f"A launch needs a grid and a block: {self.name}[grid, block](...), "
            "or [grid, block, shared_bytes, stream]."
        )

    @functools.cached_property
    def cooperative(self) -> Kernel:
        """This kernel, launched so that its whole grid may synchronise."""
        return Kernel(self.name, self._build, cooperative=True)

    @functools.cached_property
    def dependent(self) -> Kernel:
        """This kernel, launched so that from sm_90 on it may start before the last one ends."""
        return Kernel(self.name, self._build, dependent=True)

    def compiled(self, capability: int | None = None) -> Entry:
        """The kernel as compiled for the current device, or for a card of `capability`."""
        if capability is None:
            return self._build(backend.device().arch)
        sm_limits(capability)
        return self._build(arch_of(capability))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.compiled().parameters

    @property
    def ptx(self) -> str:
        """The PTX of the file that holds this kernel."""
        return self.compiled().binary.ptx

    def sass(self, capability: int | None = None) -> str:
        """The kernel's machine code, for this card or one of `capability`."""
        entry = self.compiled(capability)
        return disassemble(entry.binary, entry.symbol)

    def report(self, capability: int | None = None) -> str:
        """What the assembler, ptxas, says of the kernel."""
        entry = self.compiled(capability)
        return assembler_report(entry.binary, entry.symbol)

    def resources(self, capability: int | None = None) -> Resources:
        """Registers, static shared memory and spills, on this card or one of `capability`."""
        return self.compiled(capability).resources

    def occupancy(
        self, threads: int, shared_bytes: int = 0, capability: int | None = None
    ) -> Occupancy:
        """How many blocks of `threads` fit on one SM, and what limits them."""
        capability = capability or backend.device().capability
        return occupancy(self.resources(capability), threads, shared_bytes, capability)

    def __repr__(self) -> str:
        return f"<kernel {_signature(self.compiled())}>"


def _signature(entry: Entry) -> str:
    return f"{entry.name}({', '.join(p.declaration for p in entry.parameters)})"


def _title(parameter: Parameter) -> str:
    if parameter.name in parameter.declaration:
        return f"parameter `{parameter.declaration}`"
    return f"{parameter.name} (`{parameter.declaration}`)"
