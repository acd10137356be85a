// Runs Millrace and its peers in turns, and prints each ratio against its target as a Markdown table.
// Usage: node compare.mjs MILLRACE_BENCH PEERS_SCRIPT [--runs=N] [workload ...]
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';

const [ours, peers, ...args] = process.argv.slice(2);
const runs = Number(args.find((arg) => arg.startsWith('--runs='))?.slice(7) ?? 3);
const targets = JSON.parse(fs.readFileSync(new URL('targets.json', import.meta.url)));
const named = args.filter((arg) => !arg.startsWith('--'));
const workloads = named.length ? named : [...new Set(targets.map((row) => row.workload))];

const linesOf = (command, ...argv) =>
  execFileSync(command, argv, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] })
    .trim().split('\n').map((line) => JSON.parse(line));
const median = (items, by) => items.toSorted((a, b) => by(a) - by(b))[items.length >> 1];
const speed = (line) => line.ops_per_s ?? 1 / (line.ms ?? line.p50_us);
const figure = (line) =>
  line.ops_per_s ? `${Number(line.ops_per_s.toPrecision(3)).toLocaleString('en')}/s` : line.ms ? `${line.ms.toPrecision(3)} ms` : `${Math.round(line.p50_us)} µs`;

/** One turn each: our line, and the best of the peers' that the target names. */
function race(row, ourLines) {
  const rivals = row.against.map(([peer, variant]) =>
    linesOf(process.execPath, peers, `--only=${peer} ${variant ?? ''}`, row.workload)
      .find((line) => line.variant === variant && line.op === row.op));
  const mine = ourLines.find((line) => line.variant === row.variant && line.op === row.op);
  const best = rivals.reduce((a, b) => (speed(a) > speed(b) ? a : b));
  return { mine, best, ratio: speed(mine) / speed(best) };
}

console.log('| Workload | Millrace | Peer | Its figure | Ratio | Range | Target |\n|---|--:|---|--:|--:|--:|--:|');
for (const workload of workloads) {
  const rows = targets.filter((row) => row.workload === workload);
  const rounds = Array.from({ length: runs }, () => {
    const ourLines = linesOf(ours, workload);
    return rows.map((row) => race(row, ourLines));
  });
  rows.forEach((row, i) => {
    const results = rounds.map((round) => round[i]);
    const { mine, best, ratio } = median(results, (result) => result.ratio);
    const range = [Math.min, Math.max].map((end) => end(...results.map((result) => result.ratio)).toFixed(2));
    console.log(`| ${[
      [`\`${workload}\``, row.op, row.variant].filter(Boolean).join(', '), figure(mine),
      [best.peer, best.variant].filter(Boolean).join(', '), figure(best),
      `${ratio.toFixed(2)}×`, range.join('–'), `${row.target}×${ratio < row.target ? ', missed' : ''}`,
    ].join(' | ')} |`);
  });
}
