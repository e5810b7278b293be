"""The `semrecall` command with judges that answer at once, which leaves only the queue's work."""

from semrecall.cli import app
from semrecall.core.data.answers import Grade, Usage
from semrecall.worker import main


class Instant:
    async def ask(self, pairs, rubric):
        return [Grade(0, "instant", usage) for usage in Usage(1, 100, 5, 1e-4).split(len(pairs))]

    async def aclose(self):
        pass


async def open_judge(config):
    return Instant()


main.open_judge = open_judge
app()
