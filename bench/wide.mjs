// The tables of work that no peer defines: each figure at ten times the usual size, and in brackets at that size.
import { figure, linesFrom, printHead, printRow, rounded } from './report.mjs';

function printWrites(ours) {
  const table = Map.groupBy(linesFrom(ours, 'wide'), (line) => line.variant.split(', ')[0]);
  const byWay = (lines) => Map.groupBy(lines, (line) => line.variant.split(', ')[1]);
  printHead(['Data', 'Writes', ...byWay([...table.values()][0]).keys()]);
  const shown = ([usual, large]) => `${figure(large)} (${figure(usual)}), ${large.program_rss_mb} MB (${usual.program_rss_mb})`;
  for (const [shape, lines] of table) printRow([shape, rounded(lines[1].n), ...byWay(lines).values().map(shown)]);
}

/** `units` names each figure's column and its unit. */
function printRows(ours, workload, title, units) {
  const [usual, large] = linesFrom(ours, workload).map((line) => line.rows);
  console.log();
  printHead([title, ...Object.values(units).map(([heading]) => heading)]);
  for (const name in large) {
    printRow([name, ...Object.entries(units).map(([key, [, unit]]) => `${rounded(large[name][key])}${unit} (${rounded(usual[name][key])})`)]);
  }
}

export function printWide(ours) {
  printWrites(ours);
  printRows(ours, 'requests', 'Request', { blocking: ['Blocking', '/s'], '64 callers': ['64 callers', '/s'], HTTP: ['HTTP', '/s'], CLI: ['CLI', ' ms'] });
  printRows(ours, 'chores', 'Chore', { seconds: ['Time', ' s'], rss_mb: ['Memory', ' MB'] });
}
