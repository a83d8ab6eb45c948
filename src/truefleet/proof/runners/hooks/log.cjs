// One start of a JavaScript runner, in the form that events.py reads.
'use strict';
const { existsSync, openSync, readFileSync, writeFileSync, writeSync } = require('fs');

const MAX_TITLES = 500;
const started = { cwd: process.cwd(), env: { ...process.env } };
const commandLine = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
const folder = process.env.TRUEFLEET_REPORTS;
const { stringify } = JSON;
const whole = (key, value) => (typeof value === 'string' ? Buffer.from(value).toString() : value); // no lone surrogates

// What to run in place of everything: {tests: [{id, file}], canary}.
const chosen = `${folder}/select.json`;
exports.select = existsSync(chosen) ? JSON.parse(readFileSync(chosen, 'utf8')) : undefined;
exports.selectedFiles = () => [...new Set(exports.select.tests.map((test) => test.file))];
const withCanary = (pattern) =>
  pattern && exports.select.canary ? `${pattern.source ?? pattern}|${exports.select.canary}` : pattern;

// Return a pattern for the full names of the chosen tests. For a whole file or many tests, keep the project's `own`.
// An id has `.` or `~` for this copy's folders, and has lost a closing ` #12`, which may be part of the title.
exports.selectedTitles = (own) => {
  const ids = exports.select.tests.map((test) => test.id);
  const titles = [...new Set(ids.map((id) => id.split(' > ').pop().replace(/^.*[.~](?=\/)/s, '')))];
  if (titles.length > MAX_TITLES || ids.some((id) => !id.includes(' > '))) return withCanary(own);
  const escaped = titles.map((title) => title.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return withCanary(`(?:${escaped.join('|')})(?: #[0-9]+)?$`);
};

exports.open = (runner, argv = commandLine) => {
  const stem = `${folder}/${process.hrtime.bigint()}-${process.pid}`;
  writeFileSync(`${stem}.start`, '');
  const descriptor = openSync(`${stem}.${runner}`, 'a');
  const write = (fields) => writeSync(descriptor, `${stringify(fields, whole)}\n`);
  write({ runner, argv, ...started });
  process.env.TRUEFLEET_IN_TEST = '1';
  return (event, file, names = [], output = '', milliseconds = 0) => {
    const useful = output.replace(/^ *at .*(\bnode:|\(<anonymous>\)|\/node_modules\/|\/hooks\/[\w/]+\.cjs).*\n?/gm, '');
    write({ event, file, name: names.join(' > '), output: useful, seconds: milliseconds / 1000 || 0 });
  };
};
