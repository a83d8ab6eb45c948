// A Vitest reporter. It reads the tree of tasks, which has kept its shape while the reporter API changed.
'use strict';
if (!/vitest[^/]*$|\/vitest\/dist\/cli/.test(process.argv[1])) return;
const Module = require('module');
const { pathToFileURL } = require('url');
const { open, select, selectedFiles, selectedTitles } = require('../log.cjs');
const { patched } = require('../vitest_loader.cjs');

if (Module.registerHooks) Module.registerHooks({ load: (url, context, next) => patched(url, next(url, context)) });
else Module.register?.('../vitest_loader.cjs', pathToFileURL(__filename));

function narrow(vitest) {
  const start = vitest.start.bind(vitest);
  vitest.start = () => {
    const configs = [vitest, ...(vitest.projects ?? [])].map(({ config }) => config); // none before 0.30
    for (const config of configs) {
      Object.assign(config, { bail: 0, shard: undefined, changed: false, related: undefined });
      config.coverage.enabled = false;
    }
    for (const config of [...configs, vitest.configOverride]) {
      const pattern = config && selectedTitles(config.testNamePattern);
      if (pattern) config.testNamePattern = new RegExp(pattern);
    }
    return start(selectedFiles());
  };
}

globalThis[Symbol.for('truefleet')] = (vitest) => {
  const write = open('vitest');
  vitest.config.watch = false; // a check must end, and older versions wait for changes even with no terminal
  if (select) narrow(vitest);
  const names = (task) => (!task?.name || task.filepath ? [] : [...names(task.suite), task.name]);
  const begun = new Set();
  const ended = new Set();

  function note(task, isFinal) {
    const file = task.filepath ?? task.file.filepath;
    const { state, duration, errors = [] } = task.result ?? {};
    if (ended.has(task.id)) return;
    if (!isFinal && state !== 'pass' && state !== 'fail') {
      if (state === 'run' && !begun.has(task.id)) write('begin', file, names(task));
      if (state === 'run') begun.add(task.id);
      return;
    }
    if (state === 'run' && begun.has(task.id)) return; // its worker died
    ended.add(task.id);
    if (task.filepath) sweep(task.tasks); // no update tells of a skipped test
    const output = errors.map((error) => `${error.stack ?? error.message}\n${error.diff ?? ''}`).join('\n');
    const outcome = state === 'fail' ? 'failed' : state === 'pass' && !task.fails ? 'passed' : 'skipped';
    write(task.tasks ? (errors.length ? 'failed' : 'end') : outcome, file, names(task), output, duration);
  }

  function sweep(tasks = vitest.state.getFiles()) {
    for (const task of tasks) {
      sweep(task.tasks ?? []);
      note(task, true);
    }
  }

  return {
    onTaskUpdate(updates) {
      for (const [id] of updates) if (vitest.state.idMap.has(id)) note(vitest.state.idMap.get(id), false);
    },
    onTestModuleQueued({ task }) {
      begun.add(task.id);
      write('begin', task.filepath);
    },
    onTestRunEnd: () => sweep(),
    onFinished: () => sweep(), // before version 3
  };
};
