from pathlib import Path

from semrecall import formats

CASES = Path(__file__).parents[1] / "cases" / "files"


def hits(path, **options):
    run = formats.read_rankings(path, **options).rankings()
    return {query_id: ranking.ids for query_id, ranking in run.items()}


def joined(folder, queries, corpus="corpus.tsv", run=None):
    folder = CASES / folder
    runs = [formats.read_rankings(run or folder / "a.run")]
    return formats.join(
        runs, formats.read_queries(folder / queries), formats.iter_corpus(folder / corpus)
    ).queries
