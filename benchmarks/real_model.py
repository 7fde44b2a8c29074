"""A local instruct model, behind a server with OpenAI's API, on the shop of benchmarks.shop.

First it is the app's model and the judge for the shop's first messages. Then `krites judge-check`
tries it on the shop's FAQ, whether or not Krites went on to use it. examples/local_model.py says
how to start the server.
"""

import tempfile

from benchmarks import datasets, shop
from examples.local_model import local_model
from krites_core import Krites, Policy
from krites_core.cli.judging import judge_check
from krites_langchain import KritesCache


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--messages", type=int, default=20)
    parser.add_argument("--calls", type=int, default=14, help="for judge-check")
    given = parser.parse_args()
    loaded = shop.load(given.data, given.cache)
    messages, policy = loaded.messages[: given.messages], Policy(judge_concurrency=1)
    with tempfile.TemporaryDirectory() as store:
        with Krites(store, curated=loaded.curated, judge=local_model(), policy=policy) as krites:
            # Only whose reply it is matters here, so the model may stop early.
            model, served = local_model(max_tokens=12), []
            model.cache = KritesCache(krites)
            for message in messages:
                krites.drain(600, wait_for_retries=False)
                provenance = model.invoke(message.text).response_metadata.get("krites", {})
                served.append(provenance.get("curated_id"))
            stats = krites.stats()
        given_answers = [got == at.label for at, got in zip(messages, served, strict=True) if got]
        print(
            f"{len(messages)} messages: {len(given_answers)} curated answers, of which"
            f" {given_answers.count(False)} wrong by the labels"
        )
        print(f"judge calls: {dict(stats.judge_calls)}; paused: {stats.judge_paused}", flush=True)
        judge_check(store, "examples.local_model:local_model", given.calls)


if __name__ == "__main__":
    main()
