"""A model's conversation and its images go on from job to job. `real/clis` has the same for coding CLIs."""

import base64
import json
from itertools import pairwise

from tests.support.model_server import KEY, call, say
from tests.support.project import CHECK, FIXED

MODEL = ("--engine", "openai:m")
FIXES = call("write_file", path="stats.py", content=FIXED)
SHOT, LOGO = (b"\x89PNG\r\n\x1a\n" + pixels for pixels in (b"screenshot", b"logo"))


def is_shown(image, request):
    return base64.b64encode(image).decode() in json.dumps(request)


def stop(cluster, name):
    cluster.workers[name].terminate()
    cluster.workers[name].wait(30)


def test_a_retry_and_a_reply_on_another_worker_append_to_it(project, cluster, provider, tmp_path):
    ours, told = "correct horse battery staple", "purple monkey dishwasher 9"
    project.env |= {"SHOP_PASSWORD": ours, "MAIL_PASSWORD": told}
    project.commit({"shop.txt": f"We log in with {ours}\n", "logo.png": LOGO})
    (shot := tmp_path / "shot.png").write_bytes(SHOT)
    looks = call("read_file", path="shop.txt") + call("read_file", path="logo.png")
    comments = call("shell_run", command="echo '# fine' >> stats.py")
    fixes = FIXES + call("delete_file", path="shop.txt")
    model = provider(looks + comments, say("Done."), fixes, say("Fixed."), say("It is so already."))
    cluster.start_workers(["first"], *MODEL, env=model.env)
    flags = ["--check", CHECK, "--context-file", shot, "--json", *cluster.flags]
    done = project.truefleet("run", "Fix median().", *MODEL, *flags)
    assert [each["verdict"] for each in done["attempts"]] == ["refuted", "proven"], done

    stop(cluster, "first")
    cluster.start_workers(["second"], *MODEL, env=model.env)
    replied = project.truefleet("reply", done["run"], f"Keep it short. Mail is {told}", "--json")
    assert replied.outcome == ("proven", 0), replied
    sent = [request["messages"][1:] for request in model.requests]
    assert len(sent) == 5
    for earlier, later in pairwise(sent):
        assert later[: len(earlier)] == earlier
    assert "Why it was refused" in sent[2][-1]["content"] and "Keep it short." in sent[4][-1]["content"]
    assert is_shown(SHOT, sent[0]) and is_shown(SHOT, sent[4]) and is_shown(LOGO, sent[4])
    everything = json.dumps(model.requests)
    assert "We log in with" in everything and ours not in everything and told not in everything
    assert SHOT not in cluster.on_remote() + cluster.server.stored()
    assert KEY.encode() not in b"".join(file.read_bytes() for file in project.home.glob("journal.db*"))
    assert project.truefleet("verify", done["run"]).code == 0


def test_a_worker_whose_engine_is_external_gets_the_words_and_no_image(project, cluster, provider):
    project.commit({"logo.png": LOGO})
    model = provider(call("read_file", path="logo.png") + FIXES, say("Ask ann.lee@gmail.com about it."), say("Yes."))
    cluster.start_workers(["own"], *MODEL, env=model.env)
    flags = ["--sensitivity", "medium", "--enable-external", "--yes-metered", "--json", *cluster.flags]
    done = project.truefleet("run", "Fix median().", *MODEL, "--check", CHECK, *flags)
    assert done.code == 0 and is_shown(LOGO, model.requests[1]), done

    stop(cluster, "own")
    external = {"settings.yaml": "engine_options: {openai: {privacy: external}}"}
    cluster.start_workers(["rented"], *MODEL, env=model.env, files=external)
    assert project.truefleet("reply", done["run"], "Sure?", "--json")["answer"] == "Yes."
    sent = json.dumps(model.requests[2])
    assert "The images that you read" in sent and not is_shown(LOGO, sent)
    assert "about it." in sent and "ann.lee" not in sent
