// Reads the benchmarks' JSON lines, and writes Markdown tables.
import { execFileSync } from 'node:child_process';

export function linesFrom(program, ...args) {
  const text = execFileSync(program, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
  return text.trim().split('\n').map((line) => JSON.parse(line));
}

export const rounded = (number) => Number(number.toPrecision(3)).toLocaleString('en');

export function figure(line) {
  if (line.ops_per_s) return `${rounded(line.ops_per_s)}/s`;
  return line.ms ? `${line.ms.toPrecision(3)} ms` : `${Math.round(line.p50_us)} µs`;
}

export const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);

/** The first column, and any in `texts`, go to the left. */
export function printHead(names, texts = []) {
  printRow(names);
  console.log(`|${names.map((name, i) => (i === 0 || texts.includes(name) ? '---' : '--:')).join('|')}|`);
}
