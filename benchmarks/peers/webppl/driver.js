// One chain of WebPPL's MH, stopped on CPU time. See ../protocol.py.
'use strict';
const fs = require('fs');
const path = require('path');
const webppl = require('webppl/src/main');
const util = require('webppl/src/util');

const job = JSON.parse(fs.readFileSync(process.argv[2]));
const cpu = () => { const u = process.cpuUsage(); return (u.user + u.system) / 1e6; };
const buffer = new Float64Array(2e7);
let filled = 0, rows = 0, start;

function keep({value}) {
  for (const number of value) buffer[filled++] = number;
  if (++rows % 32 || (cpu() - start < job.seconds && filled < 0.95 * buffer.length)) return;
  const seconds = cpu() - start, file = path.join(job.folder, String(job.seeds[0]));
  fs.writeFileSync(file, buffer.subarray(0, filled));
  const report = {file, walkers: 1, steps: rows * job.thin, seconds, burn: 0.1};
  fs.writeSync(1, JSON.stringify([report]) + '\n');
  process.exit(0);
}

global.bench = {data: job.data, begin: () => { start = cpu(); }, callbacks: [{sample: keep}]};

const source = name => fs.readFileSync(path.join(__dirname, name + '.wppl'), 'utf8');
util.seedRNG(job.seeds[0]);
// onlyMAP skips WebPPL's histogram of samples, which is slow; the callback keeps them.
webppl.run(`${source('prelude')}\n${source(job.workload)}
  bench.begin();
  Infer({method: 'MCMC', model: model, samples: 1e9, lag: ${job.thin - 1}, onlyMAP: true,
         callbacks: bench.callbacks});`, () => {}, {debug: false});
