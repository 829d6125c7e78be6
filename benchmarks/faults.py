"""Plant each fault in front of a real shim, and count those that the gate and stock Schemathesis catch.

python benchmarks/faults.py [--contract FOLDER] [--tool gate|stock] [FAULT ...]
"""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from functools import cache

import stock

from adx_conformance.operations.catalogue import PROFILES
from fault_proxy import planted, reported
from live_servers import aimed_at, gate, running_shim
from planted_faults import FAULTS

CAUGHT = "caught"


def run_gate(faults, options):
    with running_shim() as shim, planted(shim, *faults) as proxy, tempfile.TemporaryDirectory() as out:
        outcome = gate(*aimed_at(shim, proxy.url), *options, out=out)
    return outcome, proxy.altered.total()


def missed(altered):
    return "missed", f"{altered} messages altered"


def by_gate(faults, whole):
    """A narrowed run sends a subset of a whole run's requests, so it only ever understates the gate."""
    narrowed = [word for fault in faults for word in fault.only] if len(faults) < len(FAULTS) else []
    control, _ = run_gate([], narrowed)
    if control.code:
        sys.exit(f"the gate must pass through the proxy with no fault:\n{control.text}")
    for fault in faults:
        if operations_of(fault) - PROFILES["full"]:
            yield fault, "missed", "not an operation that it sends"
            continue
        outcome, altered = run_gate([fault], fault.only)
        if whole and not (outcome.code == 1 and fault.is_among(reported(outcome.record))):
            outcome, altered = run_gate([fault], [])
        if outcome.code == 0:
            yield fault, *missed(altered)
        elif outcome.code != 1 or not outcome.record:
            yield fault, "could not run", outcome.text.strip().splitlines()[-1]
        elif fault.is_among(found := reported(outcome.record)):
            yield fault, CAUGHT, " ".join(fault.finding)
        else:
            yield fault, "other finding", "; ".join(map(" ".join, sorted(found)))


def operations_of(fault):
    return PROFILES["full"] - set(stock.MANAGEMENT) if fault.on == ["invoke"] else set(fault.on)


def endpoints_of(fault):
    return (stock.INVOKE,) if fault.on == ["invoke"] else stock.endpoints(fault.on)


def batches(faults):
    """All actions are one endpoint to Schemathesis, so faults on different actions can share a run."""
    grouped = []
    for fault in faults:
        fitting = (
            batch
            for batch in grouped
            if endpoints_of(batch[0]) == endpoints_of(fault)
            and not any(operations_of(other) & operations_of(fault) for other in batch)
        )
        if batch := next(fitting, None):
            batch.append(fault)
        else:
            grouped.append([fault])
    return grouped


def by_stock(faults, contract):
    @cache
    def run_stock(endpoints, *batch):
        with running_shim() as shim, planted(shim, *batch) as proxy:
            return stock.run(contract, endpoints, shim, proxy.url), proxy.altered

    def judge(batch):
        if not (endpoints := endpoints_of(batch[0])):
            yield from ((fault, "missed", "not an operation that it is given") for fault in batch)
            return
        (control, _), (faulted, altered) = run_stock(endpoints), run_stock(endpoints, *batch)
        if len(batch) > 1 and faulted.exchanges < control.exchanges * 0.9:
            # One fault ended the run early, which must not hide the others.
            yield from judge(batch[::2])
            yield from judge(batch[1::2])
            return
        for fault in batch:
            new = sorted(faulted.failures - control.failures)
            new = [failure for failure in new if failure.partition(":")[0] in operations_of(fault)]
            yield (fault, CAUGHT, new[0]) if new and altered[fault] else (fault, *missed(altered[fault]))

    for batch in batches(faults):
        yield from judge(batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="FAULT", help="default: all of them")
    parser.add_argument("--tool", choices=["gate", "stock"], help="default: both")
    parser.add_argument(
        "--contract", metavar="FOLDER", help="upstream's yaml, which stock Schemathesis needs"
    )
    parser.add_argument("--whole", action="store_true", help="try a whole gate on what --only does not catch")
    options = parser.parse_args()
    # Schemathesis probes with a malformed header, which the proxy refuses and would log.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    if unknown := set(options.names) - {fault.name for fault in FAULTS}:
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    if options.tool != "gate" and not options.contract:
        parser.error("give --contract, or --tool gate")
    faults = [fault for fault in FAULTS if fault.name in options.names or not options.names]
    tools = {"gate": by_gate(faults, options.whole), "stock": by_stock(faults, options.contract)}
    counts = {tool: Counter() for tool in tools if options.tool in {tool, None}}
    for tool, verdicts in counts.items():
        for fault, verdict, detail in tools[tool]:
            verdicts[verdict] += 1
            print(f"{tool:5}  {fault.name:30}  {verdict:13}  {detail:.300}", flush=True)
    for tool, verdicts in counts.items():
        print(
            f"{tool}, of {len(faults)}:", ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common())
        )


if __name__ == "__main__":
    main()
