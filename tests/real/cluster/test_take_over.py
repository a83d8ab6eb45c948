"""Sixty jobs that write, on three workers, while one worker and then the coordinator are killed."""

import json
import re
import threading
import time
from collections import defaultdict

from tests.support.model_server import call, openai_events, say, stream
from tests.support.project import CHECK, FIXED, wait_for

JOBS, WORKERS, USD_A_TOKEN = 60, ("a", "b", "c"), 1e-5
SETTINGS = {"settings.yaml": "prices: {'openai:m': {input: 0, output: 10}}"}


class Meter:
    """The model. Each reply is a quarter as long as it may be, and it notes where each job starts."""

    def __init__(self):
        self.usd = 0.0
        self.starts = defaultdict(list)
        self.stuck = []  # jobs whose call on worker a gets no reply
        self.released, self._lock = threading.Event(), threading.Lock()

    def on(self, worker):
        def reply(body):
            number = int(re.search(r"Write part (\d+)", json.dumps(body))[1])
            tokens = (body.get("max_completion_tokens") or body["max_tokens"]) // 4
            is_first = body["messages"][-1]["role"] == "user"
            with self._lock:
                self.usd += tokens * USD_A_TOKEN
                self.starts[number] += [(worker, time.monotonic())] * is_first
                begun = len(self.starts)
            if worker == "a" and begun >= 8:
                self.stuck.append(number)
                self.released.wait()
            if begun >= 24:  # so that the run is still far from its end, and from its cap, when it is killed
                self.released.wait()
            answer = (
                call("shell_run", command=f"echo 'PART = {number}' >> part{number}.py") if is_first else say("Done.")
            )
            *events, billed, end = openai_events(answer, [("call", *each) for each in answer.calls])
            billed["usage"]["completion_tokens"] = tokens
            return stream(*events, billed, end)

        return reply


def test_no_job_is_lost_or_merged_twice_and_the_cap_holds(project, cluster, provider):
    project.commit({"stats.py": FIXED})
    project.git("push", "-q", str(cluster.remote), "main")
    meter = Meter()
    for name in WORKERS:
        env = provider(default=meter.on(name)).env
        cluster.start_workers([name], "--engine", "openai:m", "--slots", 2, env=env, files=SETTINGS)
    parts = json.dumps([f"Write part {number}." for number in range(JOBS)])
    flags = ["--engine", "openai:m", "--check", CHECK, "--budget", 2.2, "--json", *cluster.flags]
    first = project.start("fuse", "--write", "--mode", "fanout", "--subtasks", parts, *flags)
    try:
        wait_for(lambda: len(meter.stuck) == 2, 120)
        cluster.workers["a"].kill()
        killed = time.monotonic()
        wait_for(lambda: all(len(meter.starts[number]) == 2 for number in meter.stuck), 120)
        take_over = max(meter.starts[number][1][1] for number in meter.stuck) - killed
        begun = len(meter.starts)
    finally:
        first.kill()
        first.communicate()
        meter.released.set()
    print(f"Take-over needed {take_over:.1f} s. The coordinator was killed with {begun} jobs begun.")
    assert take_over <= 30
    assert begun < JOBS

    capped = project.truefleet("run", "--resume", "--json")
    print(f"Under a cap of $2.20 the provider charged ${meter.usd:.2f}, and the bill says ${capped['cost_usd']:.2f}.")
    assert capped.outcome == ("paused", 3)
    assert "the budget of $2.2" in capped.reasons
    assert 1.5 < round(meter.usd, 6) <= capped["cost_usd"] <= 2.2
    assert sorted(number for number, starts in meter.starts.items() if len(starts) > 1) == sorted(meter.stuck)

    done = project.truefleet("run", "--resume", "--budget", 5, "--json")
    assert done.outcome == ("unbroken", 0), done
    assert [card["verdict"] for card in done["results"]] == ["unbroken"] * JOBS
    added = re.findall(r"^\+PART = (\d+)$", project.git("diff", "main", done["branch"]), re.MULTILINE)
    assert sorted(map(int, added)) == list(range(JOBS))
    assert meter.usd <= done["cost_usd"] <= 5
    assert "whose bill never came" in done.reasons
    said = [each for each in project.truefleet("transcript", "--json")["entries"] if each["kind"] == "said"]
    assert sum(each["text"] == "Done." for each in said) == JOBS
    assert project.truefleet("verify", done["run"]).code == 0
    assert not cluster.refs()
