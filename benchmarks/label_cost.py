"""What each lever saves, in calls, characters and tokens, for 250 queries of 100 candidates.

    python -m benchmarks.label_cost FOLDER

FOLDER holds TREC Deep Learning passages in BEIR's layout, with their vectors and `model-labels/`.
A loopback provider replays the published labels. Tokens are GPT-2's, over messages, schema and
reply, and the counts are scaled from the folder's queries to 250. Needs faiss-cpu.
"""

import argparse
import asyncio
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.common import Collection, scratch_cluster
from semrecall.core.data.text import canonical
from semrecall.judges.config import JudgeConfig
from semrecall.judges.prices import TokenCounts, cost_usd
from tests.harness import judge_table
from tests.loopback import Provider, grades_for

SHOWN = JudgeConfig.model_fields["max_passage_chars"].default
MODELS = [
    ("openai", "gpt-6-luna"),
    ("anthropic", "claude-haiku-5-5"),
    ("gemini", "gemini-3.5-flash-lite"),
]


def replaying(queries, sources):
    """A pair that a source did not label is not relevant."""
    grades = {
        (name, canonical(query["text"]), canonical(c["text"])[:SHOWN]): labels.get(
            (query["id"], c["id"]), 0
        )
        for name, labels in sources.items()
        for query in queries
        for c in query["candidates"]
    }
    return lambda call: grades_for(call, [grades[call.model, call.query, p] for p in call.passages])


def report(title, provider, tokenizer, labels, scale, metrics):
    calls, provider.calls = provider.calls, []
    prompts = ["".join(message["content"] for message in call.body["messages"]) for call in calls]
    schemas = [
        json.dumps(c.body["response_format"]["json_schema"]["schema"], separators=(",", ":"))
        for c in calls
    ]
    replies = [provider.respond(call).content for call in calls]
    sent, received = (
        sum(len(tokenizer.encode(text).ids) for text in texts)
        for texts in (prompts + schemas, replies)
    )
    pairs, each = (
        sum(len(call.passages) for call in calls),
        TokenCounts(sent // len(calls), received // len(calls)),
    )
    dollars = [
        cost_usd(JudgeConfig(provider=name, model=model), each) * len(calls) * scale
        for name, model in MODELS
    ]
    print(
        f"{title:28} {pairs / labels:6.1%} of labels, {len(calls) * scale:6.0f} calls, "
        f"{sum(map(len, prompts)) / pairs:4.0f} characters a pair "
        f"({sum(map(len, prompts + schemas)) / pairs:4.0f} with the schema), "
        f"{sent * scale:8.0f} + {received * scale:6.0f} tokens, "
        f"${' / '.join(f'{cost:.2f}' for cost in dollars)}, "
        f"Semantic Recall {metrics['semantic_recall']['mean']:.4f}"
    )


async def main(folder):
    collection = Collection(folder)
    queries, run = collection.searched(nprobe=11)
    rows = map(str.split, (folder / "model-labels/llama3.3-70b.qrels").read_text().splitlines())
    sources = {"nist": collection.grades, "llama": {(q, d): int(g) for q, _, d, g in rows}}
    tokenizer = Tokenizer.from_file(
        hf_hub_download("openai-community/gpt2", "tokenizer.json")
    ).compile()
    labels, scale = 100 * len(queries), 250 / len(queries)
    print("Dollars are for", " / ".join(model for _, model in MODELS))
    with Provider(replaying(queries, sources)) as provider:
        levers = [("all", "nist", 1), ("all", "nist", 10), ("on_demand", "nist", 1)]
        levers += [("on_demand", "llama", 1), ("on_demand", "nist", 10), ("on_demand", "llama", 10)]
        toml = "".join(
            judge_table(f"j{n}", provider.url, f"pack = {pack}", f"revision = {n}", model=source)
            for n, (_, source, pack) in enumerate(levers)
        )
        with scratch_cluster(toml) as cluster:
            server = cluster.serve()
            for n, (strategy, source, pack) in enumerate(levers):
                settings = {"judges": [f"j{n}"], "strategy": strategy, "score_kind": "similarity"}
                await server.wait(await server.submit(queries, dataset=f"d{n}", **settings), 600)
                body = {"run": run, "judge_missing": True}
                metrics = await server.post(f"/v1/datasets/d{n}/metrics", body, wait=600)
                report(
                    f"{strategy}, {source}, pack {pack}",
                    provider,
                    tokenizer,
                    labels,
                    scale,
                    metrics,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    asyncio.run(main(parser.parse_args().folder))
