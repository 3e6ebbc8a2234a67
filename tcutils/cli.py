"""The `tcutils` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from tcutils import doctor, generate, lab, train
from tcutils.bench import records, registry, results
from tcutils.bench.experiment import Experiment
from tcutils.bench.timing import require_gpu
from tcutils.ops import LADDERS, Mismatch
from tcutils.runtime import backend
from tcutils.runtime.errors import Error, KernelFault, Unsupported


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, extra = parser.parse_known_args(arguments)
    if extra and options.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
        if options.command == "doctor":
            return doctor.run()
        if options.command == "lab":
            return lab.run(options.folder, extra, start=not options.copy_only)
        if options.command == "train":
            return train.run(options)
        if options.command == "generate":
            return generate.run(options)
        if options.command == "ladder":
            return _ladder(options.operator)
        experiments = registry.select(options.names)
        if options.outdate:
            return _outdate(experiments) if options.names else parser.error("--outdate needs names")
        return _check(experiments) if options.check else _bench(experiments, options.record)
    except (Error, ValueError, OSError) as error:
        print(f"tcutils: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tcutils", description="Tools of the TensorCraft course.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="say what was found on this machine, and run a kernel")

    about = "open your own copy of the chapters in JupyterLab, which gets any other --options"
    command = commands.add_parser("lab", help=about, description=about)
    command.add_argument("folder", nargs="?", type=Path, default=Path("workbook"))
    command.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    command = commands.add_parser("ladder", help="check an operator's rungs and print their speeds")
    command.add_argument("operator", choices=LADDERS)

    command = commands.add_parser("bench", help="run experiments, or without a GPU show the record")
    command.add_argument("names", nargs="*", help="operators or experiments; all by default")
    mode = command.add_mutually_exclusive_group()
    mode.add_argument("--record", action="store_true", help="save the results (needs a GPU)")
    mode.add_argument("--check", action="store_true", help="list missing and stale records")
    mode.add_argument("--outdate", action="store_true", help="mark these records as stale")

    train.add_arguments(commands.add_parser("train", help=train.ABOUT, description=train.ABOUT))
    about = generate.ABOUT
    generate.add_arguments(commands.add_parser("generate", help=about, description=about))
    return parser


def _ladder(name: str) -> int:
    wrong = 0
    for operator in LADDERS[name]:
        print(f"Checking each rung of {operator.name} on the {backend.device().name}:")
        width = max(len(rung.idea) for rung in operator.ladder.values())
        for number, rung in enumerate(operator.ladder.values(), 1):
            try:
                verdict = operator.verify(rung).removeprefix(f"{rung.name}: ")
            except Unsupported as reason:
                verdict = f"not run: {reason}"
            except (Mismatch, KernelFault) as error:
                verdict, wrong = f"WRONG: {error}", wrong + 1
            print(f"{number:>4}  {rung.name:<18}{rung.idea:<{width}}  {verdict}", flush=True)
        print()
    groups = {name, *(operator.name for operator in LADDERS[name])}
    cases = [case for case in registry.COMPARISONS.values() if case.name.split("/")[0] in groups]
    return 1 if wrong else _bench(cases, record=False)


def _bench(experiments: list[Experiment], record: bool) -> int:
    if record:
        require_gpu()
        for experiment in experiments:
            records.check_replaceable(experiment.name, backend.device())
    found = []
    for experiment in (progress := tqdm(experiments, unit="case", leave=False, disable=None)):
        progress.set_description(experiment.name)
        if record:
            found.append(results.Result(records.measure(experiment), live=True))
            records.write(found[-1].record)
        else:
            found.append(results.obtain(experiment))
    print(results.report(found))
    if any("peers" in result.record.data for result in found):
        print("A ratio is the time in a table's last row over that row's: above 1 is faster.")
    return 0


def _outdate(experiments: list[Experiment]) -> int:
    for record in [records.read(experiment.name) for experiment in experiments]:
        records.write(record.outdated())
        print(f"stale    {record.name}")
    return 0


def _check(experiments: list[Experiment]) -> int:
    problems, unchecked = [], 0
    for experiment in tqdm(experiments, unit="case", leave=False, disable=None):
        if not records.path_of(experiment.name).is_file():
            problems.append(f"missing  {experiment.name}")
        elif not (record := records.read(experiment.name)).can_check(experiment):
            unchecked += 1
        elif record.is_stale(experiment):
            problems.append(f"stale    {experiment.name}")
    if unchecked:
        problems.append(f"{unchecked} records cannot be checked, as another NVRTC compiled them.")
    print("\n".join(problems) or f"All {len(experiments)} records are current.")
    return 1 if problems else 0
