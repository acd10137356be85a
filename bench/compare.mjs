// Runs Millrace and its peers in turns, and prints each ratio against its target as a Markdown table.
// Usage: node compare.mjs MILLRACE_BENCH PEERS_SCRIPT [--runs=N] [--chart=FILE] [workload ...]
import fs from 'node:fs';

import { chart } from './chart.mjs';
import { figure, linesFrom, printHead, printRow } from './report.mjs';
import { printTpch } from './tpch.mjs';
import { printWide } from './wide.mjs';

const [ours, peers, ...args] = process.argv.slice(2);
const option = (name) => args.find((arg) => arg.startsWith(`--${name}=`))?.slice(name.length + 3);
const runs = Number(option('runs') ?? 3);
const targets = JSON.parse(fs.readFileSync(new URL('targets.json', import.meta.url), 'utf8'));
const named = args.filter((arg) => !arg.startsWith('--'));
const workloads = named.length ? named : [...new Set(targets.map((row) => row.workload))];

const median = (items, by) => items.toSorted((a, b) => by(a) - by(b))[items.length >> 1];
const speed = (line) => line.ops_per_s ?? 1 / (line.ms ?? line.p50_us);
const label = (...parts) => parts.filter(Boolean).join(', ');

/** One turn each at a workload. For each of its rows: our line, and the best that the row is held against. */
function round(rows) {
  const printed = new Map();
  const linesOf = (...command) => {
    const key = command.join(' ');
    if (!printed.has(key)) printed.set(key, linesFrom(...command));
    return printed.get(key);
  };
  const lineOf = (row, peer, variant, workload = row.workload) => {
    const lines = peer === 'Millrace' ? linesOf(ours, `${workload}:${variant ?? ''}`) : linesOf(process.execPath, peers, `--only=${peer} ${variant ?? ''}`, workload);
    const line = lines.find((one) => one.variant === (variant ?? undefined) && (one.op === row.op || workload === 'limit'));
    if (!line) throw new Error(`${peer} gave no figure for ${workload}: ${JSON.stringify(lines)}`);
    return { ...line, name: label(peer, workload !== row.workload && `\`${workload}\``, variant) };
  };
  return rows.map((row) => {
    const mine = lineOf(row, 'Millrace', row.variant);
    const limit = row.limit && { ...lineOf(row, 'Millrace', row.limit, 'limit'), name: 'SQLite alone' };
    const rivals = row.against?.map((rival) => lineOf(row, ...rival)) ?? [limit];
    const best = rivals.reduce((a, b) => (speed(a) > speed(b) ? a : b));
    return { mine, best, limit, ratio: speed(mine) / speed(best) };
  });
}

const ownTable = new Map([['wide', printWide], ['tpch', printTpch]]).get(named[0]);
if (ownTable) {
  ownTable(ours);
  process.exit();
}

const bars = [];
printHead(['Workload', 'Millrace', 'Against', 'Its figure', 'Ratio', 'Range', 'Target', 'SQLite alone'], ['Against']);
for (const workload of workloads) {
  const rows = targets.filter((row) => row.workload === workload);
  const rounds = Array.from({ length: runs }, () => round(rows));
  rows.forEach((row, i) => {
    const results = rounds.map((one) => one[i]);
    const { mine, best, limit, ratio } = median(results, (result) => result.ratio);
    const range = [Math.min, Math.max].map((end) => end(...results.map((result) => result.ratio)).toFixed(2));
    printRow([
      label(`\`${workload}\``, row.op, row.variant), figure(mine), best.name, figure(best), `${ratio.toFixed(2)}×`,
      range.join('–'), row.target ? `${row.target}×${ratio < row.target ? ', missed' : ''}` : '', limit ? figure(limit) : '',
    ]);
    if (row.target) bars.push({ name: label(workload, row.op, row.variant), against: best.name.replaceAll('`', ''), ratio, target: row.target });
  });
}
if (option('chart')) fs.writeFileSync(option('chart'), chart(bars));
