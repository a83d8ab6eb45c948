from truefleet.proof.check import run_check

FILES = {
    "rows.txt": "1\n",
    "a.json": "1\n",
    "kit.js": "require(`./${'a'}.json`);\nrequire(`./${'b'}`);\n",
    "b.js": "",
    "main.mjs": "import './kit.js';\nimport { readFile } from 'node:fs/promises';\n"
    "await readFile(new URL('rows.txt', import.meta.url));\n",
}


async def test_node_tells_which_source_file_read_or_loaded_which(make_room):
    run = await run_check("node main.mjs", make_room(FILES), 60)
    assert run.opened == (("kit.js", "a.json"), ("kit.js", "b.js"), ("main.mjs", "rows.txt")), run.output
