// Logs each of the project's files that its own code reads or requires, with the source file that does so.
'use strict';
const fs = require('fs');
const { resolve } = require('path');
const { fileURLToPath } = require('url');

const { TRUEFLEET_ROOT: root, TRUEFLEET_OPENED: log } = process.env;
const { appendFileSync } = fs;
const SOURCE = /\.[cm]?[jt]sx?$/;
const seen = new Set();
const asPath = (file) => (String(file).startsWith('file:') ? fileURLToPath(String(file)) : resolve(String(file)));

function caller() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, sites) => sites, stackTraceLimit: 30 });
  try {
    const files = new Error().stack.map((site) => site.getFileName());
    const found = files.find((file) => file && !file.startsWith(__dirname) && !file.startsWith('node:'));
    return found ? asPath(found) : '';
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

function note(file, isLoaded) {
  const path = asPath(file);
  if (!path.startsWith(root) || path.includes('/node_modules/') || (SOURCE.test(path) && !isLoaded)) return;
  const reader = caller();
  const pair = `${reader}\0${path}\0`;
  if (!reader.startsWith(root) || reader.includes('/node_modules/') || seen.has(pair)) return;
  seen.add(pair);
  appendFileSync(log, pair);
}

// `position` is that of the path among the method's arguments.
function watch(owner, method, position = 0) {
  owner[method] = new Proxy(owner[method], {
    apply(read, self, args) {
      try {
        if (typeof args[position] === 'string' || args[position] instanceof URL) note(args[position], position > 0);
      } catch {} // such as a closed log, which is never the test's fault
      return Reflect.apply(read, self, args);
    },
  });
}

for (const method of ['readFileSync', 'readFile', 'createReadStream']) watch(fs, method);
watch(fs.promises, 'readFile');
for (const ending of ['.js', '.json']) watch(require('module')._extensions, ending, 1);
