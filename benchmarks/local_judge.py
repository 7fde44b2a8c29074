"""LocalJudge's precision and recall on the first grey-zone cases of the BANKING77 stream.

An approval is right when the data set's classes agree. Totals are printed every hundred cases.
"""

import time

from benchmarks import datasets
from krites_core import Case, LocalJudge, Policy
from krites_core.reporting.evaluation.workload import by_protocol


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--cases", type=int, default=300)
    arguments = parser.parse_args()

    policy, judge = Policy(), LocalJudge()
    embedder = datasets.embedded("BANKING77", [], arguments.cache)
    workload = by_protocol(datasets.load("BANKING77", arguments.data), 0, embedder)
    entries, classes = workload.curated, workload.classes or {}
    vectors = embedder.embed([entry.question for entry in entries])

    cases = answerable = approved = right = 0
    cpu_seconds = 0.0
    for request in workload.stream:
        if not embedder.can_read(request.question):
            continue
        cosines = vectors @ embedder.embed([request.question])[0]
        if not policy.grey_floor <= cosines.max() < policy.static_threshold:
            continue
        shortlist = [entries[at] for at in (-cosines).argsort()[: policy.shortlist]]
        started = time.process_time()
        match = judge.judge(Case(request.question, shortlist)).match
        cpu_seconds += time.process_time() - started
        cases += 1
        answerable += any(classes[entry.id] == request.label for entry in shortlist)
        if match is not None:
            approved += 1
            right += classes[match] == request.label
        if cases % 100 == 0 or cases == arguments.cases:
            print(
                f"{cases} cases, {answerable} with a right candidate, {approved} approved, "
                f"{right} rightly: precision {right / max(approved, 1):.2f}, "
                f"recall {right / max(answerable, 1):.2f}, {cpu_seconds / cases:.2f} CPU s a case",
                flush=True,
            )
        if cases == arguments.cases:
            break


if __name__ == "__main__":
    main()
