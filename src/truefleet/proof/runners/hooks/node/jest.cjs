// A Jest reporter, which joins those of the project as Jest reads its settings.
'use strict';
const Module = require('module');
const { open, select, selectedFiles, selectedTitles } = require('../log.cjs');

let write;
const names = (test) => [...test.ancestorTitles, test.title];

function report(file, test) {
  const passed = test.status === 'passed' && !test.failing;
  const outcome = test.status === 'failed' ? 'failed' : passed ? 'passed' : 'skipped';
  write(outcome, file, names(test), test.failureMessages.join('\n'), test.duration);
}

module.exports = class {
  onTestFileStart({ path }) {
    write('begin', path);
  }

  onTestCaseStart({ path }, test) {
    write('begin', path, names(test));
  }

  onTestCaseResult({ path }, test) {
    report(path, test);
  }

  // The events above stand only if the file never ends, as they may lack skipped tests and include retries.
  onTestFileResult({ path }, result) {
    if (result.testResults.length) write('restart', path);
    for (const test of result.testResults) report(path, test);
    write(result.testExecError ? 'failed' : 'end', path, [], result.failureMessage ?? '');
  }
};

const recorded = (original) =>
  async function readConfigs(argv, ...rest) {
    if (process.env.TRUEFLEET_IN_TEST) return original(argv, ...rest);
    write = open('jest');
    const everything = { all: true, findRelatedTests: false, onlyFailures: false, shard: undefined };
    const narrow = () => ({ ...argv, ...everything, _: selectedFiles(), runTestsByPath: true });
    const configs = await original(select ? narrow() : argv, ...rest);
    const config = { ...configs.globalConfig };
    config.reporters = [...(config.reporters ?? [['default', {}]]), [__filename, {}]];
    if (select) {
      const testNamePattern = selectedTitles(config.testNamePattern);
      Object.assign(config, { bail: 0, collectCoverage: false, testNamePattern });
    }
    return { ...configs, globalConfig: Object.freeze(config) };
  };

const load = Module._load;
Module._load = function (request) {
  const loaded = Reflect.apply(load, this, arguments);
  if (request !== 'jest-config') return loaded;
  return new Proxy({}, { get: (_, key) => (key === 'readConfigs' ? recorded(loaded[key]) : loaded[key]) });
};
