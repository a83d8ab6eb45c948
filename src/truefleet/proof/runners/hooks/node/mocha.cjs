// Records Mocha through the events of its suites and its runner, whatever reporter the project has chosen.
'use strict';
// Mocha may be the argument of a wrapper that runs it in this process, as under nyc before version 15.
const position = process.argv.slice(0, 3).findIndex((word, index) => index && /mocha/.test(word));
if (position < 0 || process.env.MOCHA_WORKER_ID) return;
const commandLine = [process.execPath, ...process.execArgv, ...process.argv.slice(position)];
const EventEmitter = require('events');
const { open, select, selectedFiles, selectedTitles } = require('../log.cjs');

let write;
let runner; // the outermost one, as a test may start Mocha itself
let loading;

function narrow() {
  const files = selectedFiles();
  const root = runner.suite;
  root.suites = root.suites.filter((suite) => files.includes(suite.file));
  root.tests = root.tests.filter((test) => files.includes(test.file));
  const unbail = (suite) => [suite.bail(false), suite.suites.forEach(unbail)];
  unbail(root);
  if (!runner._invert) runner.grep(new RegExp(selectedTitles(runner._grep)), false);
}

// Mocha has `titlePath` only since version 4.
const titles = (test) => (test && !test.root ? [...titles(test.parent), test.title] : []);

function record(type, test, error) {
  const outcome = { test: 'begin', pass: 'passed', fail: 'failed', pending: 'skipped', retry: 'end' }[type];
  if (!outcome) return;
  const output = type === 'fail' ? String(error?.stack ?? error) : '';
  write(outcome, test.file ?? test.parent?.file ?? '', titles(test), output, test.duration);
}

const emit = EventEmitter.prototype.emit;
EventEmitter.prototype.emit = function (type, ...details) {
  if (this === runner) {
    record(type, ...details);
  } else if (!runner && type === 'start' && this.suite?.root) {
    // If no file was loaded here, workers load them. Versions without workers refuse this option.
    write ??= open('mocha', [...commandLine, '--no-parallel']);
    runner = this;
    if (select) narrow();
  } else if (!runner && this.root === true && (type === 'pre-require' || type === 'post-require') && details[1]) {
    write ??= open('mocha', commandLine);
    loading = type === 'pre-require' ? details[1] : undefined;
    write(loading ? 'begin' : 'end', details[1]);
  }
  return Reflect.apply(emit, this, arguments);
};

// Mocha only prints the error of a file that it cannot load.
const print = console.error;
console.error = function (...words) {
  if (loading) lastError = require('util').format(...words);
  return Reflect.apply(print, this, words);
};
let lastError = '';
process.on('exit', () => loading && write('failed', loading, [], lastError));
